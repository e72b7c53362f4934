"""The end of a run, in the terminal."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from spectune.output import comparison, verdict
from spectune.output.result import Result, TrialResult

MOST_ROWS = 10
#: Or one drafter's sweep would fill the table.
MOST_ROWS_OF_A_SWEEP = 3


def print_summary(result: Result, folder: Path, console: Console) -> None:
    """Details first, so that the verdict and the command stay on the screen."""
    _print_trials(result, console)
    if reasons := comparison.reasons(result):
        console.print()
        console.print(_text(" ".join(reasons)))
    _print_unusable(result, folder, console)
    if costs := comparison.costs(result):
        rows = ([cost.name, cost.baseline, cost.winner, cost.change] for cost in costs)
        _print_table(console, ["What speculation cost", "Baseline", "Winner", "Change"], rows)
    if result.notes:
        console.print()
    for note in result.notes:
        console.print(_text(f"Note: {note}"))

    answer = verdict.answer(result)
    console.print()
    trusted = answer is not None and result.confirmed
    console.print(_text(verdict.headline(result), "bold green" if trusted else "bold yellow"))
    for sentence in verdict.evidence(result):
        console.print(_text(sentence))
    for name, text in verdict.scope(result).items():
        console.print(_text(f"{name}: {text}"))
    for warning in verdict.warnings(result):
        console.print(_text(f"Warning: {warning}", "yellow"))

    console.print()
    if kept := verdict.kept_export(result):
        console.print(_text(kept, "bold"))
    _print_unbroken(console, f"Report:   {folder / 'report.html'}")
    if answer:
        # A bare name would be looked up on PATH, and a leading dash read as an option.
        script = folder / "serve.sh" if folder.is_absolute() else f"./{folder / 'serve.sh'}"
        secrets = "".join(f"{name}=... " for name in result.secret_variables)
        _print_unbroken(console, f"Serve it: {secrets}{shlex.quote(str(script))}", "bold")


def _print_trials(result: Result, console: Console) -> None:
    ranked = verdict.ranked_trials(result)
    leading = {trial.number for trial in _without_slow_lengths(ranked)[:MOST_ROWS]} | {result.winner}
    shown = [trial for trial in ranked if trial.number in leading or trial.speculative_config is None]
    if not shown:
        return
    headings = ["Drafter", "K", "Speed-up (95%)", "Trial", "Status"]
    _print_table(console, headings, (_trial_row(result, trial) for trial in shown))
    if len(ranked) > len(shown):
        noun = "other trial" if result.sweeps else "slower trial"
        console.print(_text(f"{verdict.count(len(ranked) - len(shown), noun)} in trials.csv."))


def _without_slow_lengths(ranked: Sequence[TrialResult]) -> list[TrialResult]:
    swept: dict[str, list[int]] = {}
    for trial in (trial for trial in ranked if trial.sweep is not None):
        swept.setdefault(trial.drafter, []).append(trial.number)
    slow = {number for numbers in swept.values() for number in numbers[MOST_ROWS_OF_A_SWEEP:]}
    return [trial for trial in ranked if trial.number not in slow]


def _trial_row(result: Result, trial: TrialResult) -> list[str]:
    return [
        trial.drafter,
        str(verdict.length(trial) or "-"),
        verdict.trial_ratio(trial),
        str(trial.number),
        verdict.standing(result, trial),
    ]


def _print_unusable(result: Result, folder: Path, console: Console) -> None:
    faults = verdict.faults(result)
    if faults:
        console.print()
    for launches in faults[:MOST_ROWS]:
        numbers, last = verdict.spans(launch.number for launch in launches), launches[-1]
        noun = "Trials" if len(launches) > 1 else "Trial"
        label = verdict.shared_label(launches)
        console.print(_text(f"{noun} {numbers}, {label}, {last.status}: {last.reason}"))
        _print_unbroken(console, f"  Log: {folder / last.log}")
    if len(faults) > MOST_ROWS:
        console.print(_text(f"{len(faults) - MOST_ROWS} more were rejected or failed: see the report."))


def _print_table(console: Console, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*map(_text, row))
    console.print()
    console.print(table)


def _print_unbroken(console: Console, line: str, style: str = "") -> None:
    """For paths and commands, which must survive being copied."""
    console.print(_text(line, style), soft_wrap=True)


def _text(text: str, style: str = "") -> Text:
    return Text(verdict.printable(text), style)
