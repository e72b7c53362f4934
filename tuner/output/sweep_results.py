"""The sweeps of a study as result.json holds them, and what is said of one that was set aside."""

from collections.abc import Iterator
from dataclasses import replace

from spectune.decide.evidence import Evidence
from spectune.output import verdict
from spectune.output.result import SweepResult


def sweep_results(evidence: Evidence) -> Iterator[SweepResult]:
    """Those with a length in today's space."""
    for launch in sorted((each.launch for each in evidence.judged_servers), key=lambda each: each.number):
        sweep, candidate = launch.measurement.sweep, launch.candidate
        if sweep is None or candidate.drafter is None:
            continue
        if any(evidence.question.allows(replace(candidate, length=length)) for length in sweep.lengths):
            aside = evidence.sweeps_set_aside.get(launch)
            yield SweepResult(
                number=launch.number,
                drafter=candidate.drafter.label,
                lengths=list(sweep.lengths),
                trials=list(sweep.numbers),
                set_aside=aside.reason if aside else None,
                seconds={phase: round(seconds, 2) for phase, seconds in launch.measurement.seconds.items()},
                log=launch.log,
            )


def set_aside_notes(evidence: Evidence) -> Iterator[str]:
    for sweep in (each for each in sweep_results(evidence) if each.set_aside):
        yield (
            f"The sweep of {verdict.at_lengths(sweep.drafter, sweep.lengths)} was set aside"
            f"{_what_followed(evidence, sweep)}. {sweep.set_aside} Log: {sweep.log}"
        )


def _what_followed(evidence: Evidence, sweep: SweepResult) -> str:
    others = (candidate for candidate in evidence.search if candidate != evidence.question.incumbent)
    own = [each for each in others if each.drafter and each.drafter.label == sweep.drafter]
    if any(map(evidence.is_swept, own)):
        return ", and the drafter's other sweep still counts"
    return ", and static launches took over" if own else ", and is not held against the drafter"
