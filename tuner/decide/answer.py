"""What a study concludes once nothing more is worth a launch."""

from dataclasses import dataclass

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.causes import Blame
from spectune.core.outcome import Outcome
from spectune.decide.confirmation import has_time
from spectune.decide.contest import Contest
from spectune.decide.evidence import Evidence
from spectune.decide.judging import judge
from spectune.decide.standing import FEWEST_CONVERSATIONS, Standing

_AGAIN = "Run the same command again to add evidence."
_MORE_PROMPTS = "Give --profile more conversations."


@dataclass(frozen=True)
class Answer:
    candidate: Candidate
    outcome: Outcome
    #: Without a gain: the best of the others, against what the user has.
    challenger: Contest | None = None
    #: When inconclusive: why, and what would settle it.
    unsettled: tuple[str, str] | None = None
    #: Why the search ended while launches were still worth making.
    cut_short: str | None = None


def conclude(standing: Standing, cut_short: str | None) -> Answer:
    evidence = standing.evidence
    if winner := standing.winner:
        return Answer(winner, "gain", cut_short=cut_short)
    unsettled = _unsettled(standing, cut_short)
    challenger = next(iter(standing.open or standing.challengers), None)
    return Answer(
        evidence.current,
        "inconclusive" if unsettled else "no_gain",
        standing.contest(challenger) if challenger else None,
        unsettled,
        cut_short,
    )


def _unsettled(standing: Standing, cut_short: str | None) -> tuple[str, str] | None:
    evidence = standing.evidence
    if all(each.candidate == BASELINE or each.status == "failed" for each in evidence.search.values()):
        if cut_short or len(evidence.search) == 1:
            return "No speculative config was measured.", "Run the same command again to go on."
        return "Every speculative config failed.", "Mend the cause, then run the command with --retry-failed."
    searched = {each.drafter_key for each in evidence.search.keys() - {evidence.question.incumbent}}
    if cut_short and any(each.candidate.drafter_key not in searched for each in evidence.sweeps_set_aside):
        return "A sweep was set aside, and the search stopped before it could make up for that.", _AGAIN
    if not evidence.is_checked(evidence.current):
        return _unchecked(evidence, evidence.current)
    if standing.challengers and standing.conversations < FEWEST_CONVERSATIONS:
        few = f"{standing.conversations} of the {FEWEST_CONVERSATIONS} distinct conversations"
        return f"The profile has only {few} that it takes to rule a gain out.", _MORE_PROMPTS
    return _why_open(standing, standing.open[0]) if standing.open else None


def _why_open(standing: Standing, candidate: Candidate) -> tuple[str, str]:
    evidence, contest = standing.evidence, standing.contest(candidate)
    if standing.is_unverifiable(candidate):
        return _unchecked(evidence, candidate)
    setbacks = filter(None, map(standing.setback, (candidate, evidence.current, BASELINE)))
    machine_faults = (each for each in evidence.launches if each.measurement.blame is Blame.MACHINE)
    failed = next(machine_faults, None) or next(setbacks, None)
    if (failed and failed.measurement.blame is Blame.BUDGET) or not has_time(standing, launches=2):
        return f"The budget ran out before {candidate.label} was confirmed or ruled out.", _AGAIN
    if failed:
        return f"A launch of {failed.candidate.label} failed, so {candidate.label} is still open.", judge(
            failed
        ).reason or _AGAIN
    if not standing.situation.free:
        return f"No GPU or node was left to confirm {candidate.label} on.", _AGAIN
    if contest.disturbance:
        remedy = "Give spectune more CPUs or a quieter machine, and run the same command again."
        return f"In each launch of {candidate.label}, {contest.disturbance}.", remedy
    if len(set(contest.coping)) > 1:
        return f"{candidate.label} or {evidence.current.label} is too near a latency limit to tell.", _AGAIN
    if contest.pairs and contest.prompts_limit_it:
        return f"The gain of {candidate.label} varies too much from prompt to prompt to tell.", _MORE_PROMPTS
    if not contest.pairs:
        return (
            f"The pairs of launches that one run makes were used up before {candidate.label} had its turn.",
            _AGAIN,
        )
    reason = f"Launches vary too much on this machine to tell whether {candidate.label} is better."
    return reason, f"{_AGAIN} Stop other work on the machine first, if you can."


def _unchecked(evidence: Evidence, candidate: Candidate) -> tuple[str, str]:
    launches = [*reversed(evidence.usable[candidate]), *evidence.usable[BASELINE]]
    why = next(filter(None, (each.why_unchecked for each in launches)), "it was not run")
    remedy = "Mend that, then run the same command again."
    return f"The output of {candidate.label} could not be checked ({why}).", remedy
