"""The command line. Each command imports what it needs, so that `--help` is instant."""

import contextlib
import io
import json
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import spectune
from spectune.errors import InputError, NoAnswerError, as_input_errors

app = typer.Typer(
    help="Find the fastest speculative-decoding config for a vLLM model on your own traffic.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The --out folder of a study.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Storage = Annotated[
    str | None,
    typer.Option(
        metavar="URL", envvar="SPECTUNE_STORAGE", help="A shared database, instead of DIR/study.db."
    ),
]


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"spectune {version('spectune')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command("plan", help="Show what `optimize` would try, and what it leaves out and why. Launches nothing.")
@app.command("optimize", help="Measure candidates on real vLLM servers, confirm the best, and export it.")
def _tune(
    context: typer.Context,
    model: Annotated[str, _option("REPO|DIR", "The model to serve.")],
    server_args: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- VLLM SERVE ARGS]", help="Your deployment. Every launch and export gets them."
        ),
    ] = None,
    profile: Annotated[str, _option("NAME|FILE", "A prompt file, a profile YAML or a built-in.")] = "starter",
    out: Annotated[Path | None, _option("DIR", "Where results go. [default: spectune-runs/MODEL]")] = None,
    vllm: Annotated[str, _option("COMMAND", "How to run vLLM.")] = "vllm",
    concurrency: Annotated[str | None, _option("N[,N...]", "Streams. [default: 1,32; on a CPU 1]")] = None,
    request_rate: Annotated[str | None, _option("R[,R...]", "Poisson arrivals a second.")] = None,
    temperature: Annotated[float | None, _option("T", "[default: each request's, else the server's]")] = None,
    max_tokens: Annotated[
        int | None, _option("N", "Output limit. [default: each request's, else 1024]")
    ] = None,
    method: Annotated[list[str] | None, _option("NAME", "Try only this method. Repeatable.")] = None,
    draft: Annotated[list[str] | None, _option("REPO|DIR", "Try this draft checkpoint. Repeatable.")] = None,
    space: Annotated[Path | None, _option("FILE", "A YAML file of drafters, lengths and options.")] = None,
    objective: Annotated[str | None, _option("NAME", "throughput, latency, or (with --slo) goodput.")] = None,
    slo: Annotated[list[str] | None, _option("LIMIT", "Such as 'ttft_p95<500ms'. Repeatable.")] = None,
    budget: Annotated[str | None, _option("TIME", "A hard limit on the run, such as 2h.")] = None,
    sampler: Annotated[str, _option("NAME", "guided, tpe, random or grid.")] = "guided",
    gpus: Annotated[str | None, _option("LIST", "Such as 0-3,6. [default: all that are free]")] = None,
    ray: Annotated[str | None, _option("ADDRESS", "Run trials on this Ray cluster.")] = None,
    storage: Storage = None,
    start_timeout: Annotated[str | None, _option("TIME", "For a server to start. [default: 90m]")] = None,
    stall_timeout: Annotated[str | None, _option("TIME", "For a silent stream. [default: 5m]")] = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Forget earlier failures.")] = False,
    env: Annotated[list[str] | None, _option("NAME", "Export this variable too. Repeatable.")] = None,
    greedy_only: Annotated[
        bool, typer.Option("--greedy-only", help="No client samples, so sampled output may be wrong.")
    ] = False,
    no_sweep: Annotated[
        bool, typer.Option("--no-sweep", help="Launch each K by itself, with vLLM's own scheduler.")
    ] = False,
    keep_evidence: Annotated[
        bool, typer.Option("--keep-evidence", help="Save one bad prompt and reply for each rejection.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    given = {name: value for name, value in context.params.items() if name != "as_json"}
    (_plan if context.command.name == "plan" else _optimize)(given, as_json)


def _plan(given: dict[str, Any], as_json: bool) -> None:
    from spectune.output.plan_view import plan_as_json, plan_as_lines
    from spectune.planning.options import read_options
    from spectune.planning.plan import make_plan

    plan = make_plan(read_options(**given))
    print(json.dumps(plan_as_json(plan), indent=2) if as_json else "\n".join(plan_as_lines(plan)))


def _optimize(given: dict[str, Any], as_json: bool) -> None:
    from rich.console import Console

    from spectune.output.summary import print_summary
    from spectune.planning.options import read_options

    for number in (signal.SIGTERM, signal.SIGHUP):
        # `nohup` has set SIGHUP to be ignored, and then the run should go on.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        result = spectune.optimize(**given)
    except KeyboardInterrupt:
        _complain("Interrupted. Run the same command again to resume.")
        raise typer.Exit(130) from None
    folder, console = read_options(**given).folder, Console()
    try:
        # Rich would meet a closed pipe by exiting without a word.
        with console.capture() as summary:
            print_summary(result, folder, console)
        print(f"{result.model_dump_json(indent=2)}\n" if as_json else summary.get(), end="", flush=True)
    except OSError as error:
        _complain(f"The answer could not be printed ({error.strerror}). It is in {folder}.")
        _discard_unwritten()
        raise typer.Exit(0 if isinstance(error, BrokenPipeError) else 2) from None


@app.command("profile")
def _profile(
    source: Annotated[str | None, typer.Argument(metavar="[NAME|FILE]")] = None, as_json: AsJson = False
) -> None:
    """List the built-in profiles, or show what is read from one or from a file."""
    from spectune.profiles.summary import builtin_profiles, describe, summarise

    if source is None:
        profiles = builtin_profiles()
        print(
            json.dumps(profiles, indent=2)
            if as_json
            else "\n".join(f"{n:10} {t}" for n, t in profiles.items())
        )
    else:
        summary = summarise(source)
        print(json.dumps(summary, indent=2) if as_json else describe(summary))


@app.command("export")
def _export(
    folder: Folder,
    trial: Annotated[int | None, _option("N", "A trial's number. [default: the winner]")] = None,
    format: Annotated[str, _option("NAME", "yaml, json, shell, compose or kubernetes.")] = "yaml",
    image: Annotated[str | None, _option("NAME", "[default: vLLM's image for what was measured]")] = None,
) -> None:
    """Print the winner, or any sound trial, ready to deploy."""
    from spectune.output.export import export
    from spectune.output.result import read_result

    print(export(read_result(folder), format, trial=trial, image=image), end="")


@app.command("report")
def _report(folder: Folder) -> None:
    """Write DIR/report.html, also while a study is running."""
    from spectune.output.report import write_report
    from spectune.output.result import read_result

    print(write_report(read_result(folder), folder))


@app.command("dashboard")
def _dashboard(
    folder: Folder, port: Annotated[int, _option("N", "On 127.0.0.1.")] = 8080, storage: Storage = None
) -> None:
    """Serve the Optuna dashboard for a study."""
    from spectune.output.dashboard import serve_dashboard

    serve_dashboard(folder, storage, port)


def _complain(message: str) -> None:
    with contextlib.suppress(OSError):
        print(message, file=sys.stderr)


def _discard_unwritten() -> None:
    """Python would try to write it once more as it exits, and change the exit status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Line by line, so that a failed write is raised where it can be explained.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        with as_input_errors():
            app(prog_name="spectune")
    except (InputError, NoAnswerError) as error:
        _complain(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        _discard_unwritten()
