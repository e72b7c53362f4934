"""A trial as something to deploy, and the files that a study leaves for that."""

import json
import re
import shlex
import textwrap
from pathlib import Path

import yaml

from spectune.engine.config_file import command_line, portable_config, render_config
from spectune.engine.secret_references import spelt
from spectune.errors import InputError
from spectune.output import deploy, verdict
from spectune.output.files import write_atomically
from spectune.output.result import Result, TrialResult
from spectune.planning.wrapper import wrapping_words
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.methods import refuse_lossy

FORMATS = ("yaml", "json", "shell", "compose", "kubernetes")
#: No option of vLLM's, so that it stops with an error which names this.
_GUARD = "secrets-are-missing-see-the-end-of-the-config-file"


class _Dumper(yaml.SafeDumper):
    """Also quotes text that Compose or Kubernetes would read as a number or a boolean: 1e3, 08, y."""


_Dumper.add_implicit_resolver("!ambiguous", re.compile(r"[-+.]?\d|[yYnN]$"), None)


def export(result: Result, format: str, *, trial: int | None = None, image: str | None = None) -> str:
    """The answer, or the trial of that number, as a document that needs no other file."""
    if format not in FORMATS:
        raise InputError(f"There is no format {format!r}. Choose from {', '.join(FORMATS)}.")
    if image is not None and format not in ("compose", "kubernetes"):
        raise InputError("--image applies only to --format compose and --format kubernetes.")
    chosen = _exportable(result, trial)
    if format == "yaml":
        lines = [*_description(result, chosen), *verdict.needs(result, chosen)]
        return _comments(lines) + render_config(chosen.server_config) + _guard(result)
    if format == "json":
        return _json(result, chosen)
    if format == "shell":
        return _script(result, chosen, [_shell_words(group) for group in command_line(chosen.server_config)])
    build = deploy.compose if format == "compose" else deploy.kubernetes
    documents, steps = build(result, chosen, image)
    manifest = yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=1000)
    if wrapping_words(result.vllm_command):
        steps.append(f"The study ran `{shlex.join(result.vllm_command)}`. The container runs plain `vllm`.")
    if image is None and "+" in result.machine.vllm_version:
        steps.append(
            "The image has the vLLM release measured. If its build differs from yours, give --image."
        )
    return _comments([*_description(result, chosen), *steps]) + manifest


def write_exports(result: Result, folder: Path) -> None:
    """Write the answer as vllm.yaml and serve.sh."""
    write_atomically(folder / "vllm.yaml", export(result, "yaml"))
    config = '--config "$(dirname -- "$(readlink -f -- "$0")")/vllm.yaml"'
    # vLLM fills in no variable in a config file.
    script = (
        export(result, "shell")
        if result.withheld_flags
        else _script(result, _exportable(result, None), [config])
    )
    write_atomically(folder / "serve.sh", script, executable=True)


def _exportable(result: Result, number: int | None) -> TrialResult:
    chosen = verdict.answer(result) if number is None else _numbered(result, number)
    if chosen is None:
        best = "" if result.winner is None else f", or export the best so far with --trial {result.winner}"
        raise InputError(f"The study has no answer yet. Run the same `spectune optimize` to resume it{best}.")
    if verdict.is_unusable(chosen):
        fate = "was rejected" if chosen.status == "rejected" else "failed"
        raise InputError(
            f"Trial {chosen.number} cannot be exported: {verdict.printable(chosen.label)} {fate} "
            f"({verdict.printable(chosen.reason or '')}). See {chosen.log}, and choose another trial."
        )
    try:
        refuse_lossy(portable_config(chosen.server_config).get("speculative-config") or {})
    except SpaceError as error:
        raise InputError(f"Trial {chosen.number} cannot be exported. {error}") from error
    return chosen


def _numbered(result: Result, number: int) -> TrialResult:
    for trial in verdict.launches(result):
        if trial.number == number:
            return trial
    if (sweep := verdict.sweep_of(result, number)) and sweep.set_aside:
        raise InputError(
            f"Trial {number} cannot be exported: its sweep was set aside "
            f"({verdict.printable(sweep.set_aside)}). The first column of trials.csv has the other trials."
        )
    raise InputError(f"The study has no trial {number}. The first column of trials.csv has the numbers.")


def _is_answer(result: Result, trial: TrialResult) -> bool:
    answer = verdict.answer(result)
    return answer is not None and (trial.server_config, trial.env) == (answer.server_config, answer.env)


def _description(result: Result, trial: TrialResult) -> list[str]:
    if _is_answer(result, trial):
        lines = [f"{verdict.headline(result)}.", *verdict.evidence(result)]
        warnings = verdict.warnings(result)
    else:
        lines = verdict.side_trial_evidence(result, trial)
        warnings = result.warnings
    return [
        *lines,
        *(f"{name}: {text}" for name, text in verdict.scope(result).items()),
        *(f"Warning: {warning}" for warning in warnings),
    ]


def _comments(paragraphs: list[str]) -> str:
    wrapper = textwrap.TextWrapper(
        100, initial_indent="# ", subsequent_indent="#   ", break_long_words=False, break_on_hyphens=False
    )
    return "".join(f"{wrapper.fill(verdict.printable(paragraph))}\n" for paragraph in paragraphs)


def _guard(result: Result) -> str:
    """As it stands, the file would start a server with a reference in place of a token."""
    if not result.withheld_flags:
        return ""
    flags = ", ".join(f"--{flag}" for flag in result.withheld_flags)
    advice = (
        f"This file lacks the secrets of {flags}, so vLLM refuses its last line. serve.sh has the same "
        "settings as flags, and does not read it. To use it, put each secret in place of its ${SECRET_...} "
        "and delete that line."
    )
    return f"{_comments([advice])}{_GUARD}: true\n"


def _shell_words(words: list[str]) -> str:
    return " ".join(spelt(word, shlex.quote, lambda name: f'"${{{name}}}"') for word in words)


def _json(result: Result, trial: TrialResult) -> str:
    document = {
        "trial": trial.number,
        "outcome": result.outcome,
        "confirmed": result.confirmed and _is_answer(result, trial),
        "description": _description(result, trial),
        "speculative_config": trial.speculative_config,
        "server_config": portable_config(trial.server_config),
        "env": trial.env,
        "secret_variables": result.secret_variables,
    }
    return json.dumps(document, indent=2) + "\n"


def _script(result: Result, trial: TrialResult, arguments: list[str]) -> str:
    lines = ["set -eu"]
    for name in result.secret_variables:
        message = shlex.quote(f"This deployment needs {name}. Export it and run this again.")
        lines.append(f'[ -n "$(printenv {shlex.quote(name)})" ] || {{ echo {message} >&2; exit 2; }}')
    lines += [f"export {shlex.quote(f'{name}={value}')}" for name, value in trial.env.items()]
    lines.append(" \\\n  ".join(["set -- serve", *arguments, '"$@"']))
    if result.vllm_command != ["vllm"]:
        is_here = f"command -v {shlex.quote(result.vllm_command[0])} >/dev/null"
        lines.append(f'[ -z "${{VLLM:-}}" ] && {is_here} && exec {_shell_words(result.vllm_command)} "$@"')
        if result.script_settings or wrapping_words(result.vllm_command):
            message = shlex.quote(f"{result.vllm_command[0]} is missing. Set VLLM to serve without it.")
            lines.append(f'[ -n "${{VLLM:-}}" ] || {{ echo {message} >&2; exit 2; }}')
    lines.append('exec "${VLLM:-vllm}" "$@"')
    usage = "Arguments are passed on to `vllm serve`. Set VLLM to the path of another vLLM to run that one."
    return "#!/bin/sh\n" + _comments([*_description(result, trial), usage]) + "\n".join(lines) + "\n"
