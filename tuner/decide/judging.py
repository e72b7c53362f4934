"""Judging a launch against the baseline: complete, pruned, rejected or failed, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.causes import CAUSES, Cause
from spectune.core.launch import Launch, Status
from spectune.core.measurement import Failure, LoadRun, Measurement, ReplyScore
from spectune.engine.failure_kinds import KINDS
from spectune.search_spaces.methods import drafting_style
from spectune.stats import output_check
from spectune.stats.counters import total

_FEWEST_DRAFTS = 20
_LEAST_ACCEPTANCE = 0.01
_GREEDY_ONLY = (
    "Greedy replies by themselves passed, but one client that samples would meet this fault, and can "
    "spoil other users' replies. If no client ever samples, say so with --greedy-only."
)

#: "none" is the user's word, given with --greedy-only.
SamplingClients = Literal["in the traffic", "possible", "none"]


@dataclass(frozen=True)
class Judged:
    launch: Launch
    status: Status
    output_check: Literal["passed", "failed", "unchecked"]
    fault: Failure | None = None
    #: The reply that best shows wrong output.
    worst_reply: ReplyScore | None = None
    #: What went wrong once sampled requests were mixed in, where the traffic itself has none.
    sampling_fault: str | None = None
    why_unchecked: str | None = None

    @property
    def candidate(self) -> Candidate:
        return self.launch.candidate

    @property
    def runs(self) -> list[LoadRun]:
        return self.launch.measurement.runs

    @property
    def usable(self) -> bool:
        return self.fault is None

    @property
    def reason(self) -> str | None:
        if self.fault is None:
            return "Cut short: it could not beat the leader." if self.status == "pruned" else None
        heading, advice = CAUSES[self.fault.cause].heading, CAUSES[self.fault.cause].advice
        drafter = self.candidate.drafter
        if self.fault.cause == Cause.NEVER_ACCEPTED and drafter and drafting_style(drafter) == "lookup":
            # Runner V2 pads a lookup that finds nothing, where V1 drafts nothing.
            advice = "The replies repeat too little of their context for a lookup."
        if kind := KINDS.get(self.fault.kind or ""):
            advice = (kind.draft_advice if drafter and drafter.draft else None) or kind.advice or advice
        advice += f" {_GREEDY_ONLY}" if self.sampling_fault else ""
        return f"{heading}: {self.fault.detail.rstrip('.')}. {advice}"


# The evidence is built anew after every launch, and what was judged before has not changed.
@lru_cache(maxsize=4096)
def judge(
    launch: Launch,
    *references: Launch,
    sampling: SamplingClients = "in the traffic",
    trusts_old_check: bool = False,
) -> Judged:
    """`references` are the launches of the baseline to hold this one to. The baseline itself has none."""
    measurement, baselines = launch.measurement, [reference.measurement for reference in references]
    if failure := measurement.failure:
        rejected = failure.cause == Cause.FAILED_REQUESTS and launch.candidate != BASELINE
        if failure.cause == Cause.PROMPTS_TOO_LONG and (fault := _short_context(measurement, baselines)):
            return Judged(launch, "rejected", "unchecked", fault)
        return Judged(launch, "rejected" if rejected else "failed", "unchecked", failure)

    doubt = _why_unchecked(measurement, baselines, trusts_old_check)
    status: Status = "pruned" if measurement.pruned else "complete"
    sound = Judged(launch, status, "unchecked" if doubt else "passed", why_unchecked=doubt)
    if not baselines:
        return sound
    if wrong := output_check.wrong_output(measurement.scores, [s for b in baselines for s in b.scores]):
        return Judged(launch, "rejected", "failed", Failure(Cause.WRONG_OUTPUT, wrong.words), wrong.reply)
    if launch.candidate.drafter and (fault := _other_fault(measurement, baselines)):
        return Judged(launch, "rejected", sound.output_check, fault)
    fault, reply = _fault_of_mixed_batch(measurement, baselines)
    if fault is None:
        return sound
    if sampling == "none":
        return replace(sound, sampling_fault=fault.detail)
    if reply is None and not any(baseline.probe_scores for baseline in baselines):
        # The deployment itself may be unable to serve such a batch.
        return replace(sound, output_check="unchecked", why_unchecked=fault.detail)
    sampling_fault = fault.detail if sampling == "possible" else None
    return Judged(launch, "rejected", "failed", fault, reply, sampling_fault)


def _why_unchecked(own: Measurement, baselines: Sequence[Measurement], trusts_old_check: bool) -> str | None:
    if own.scoring_error or not own.scores:
        return own.scoring_error or "it was not run"
    if own.scores[0].prompt_tokens is None and not trusts_old_check:
        return "spectune 0.1.0 did not check all of this traffic"
    if not baselines:
        return output_check.spoiled_reference([*own.scores, *own.probe_scores])
    doubts = [_why_unchecked(baseline, (), trusts_old_check) for baseline in baselines]
    return doubts[-1] if all(doubts) else None


def _fault_of_mixed_batch(
    measurement: Measurement, baselines: Sequence[Measurement]
) -> tuple[Failure | None, ReplyScore | None]:
    known = [score for baseline in baselines for score in baseline.probe_scores]
    if wrong := output_check.wrong_output(measurement.probe_scores, known):
        return Failure(Cause.WRONG_OUTPUT, wrong.words), wrong.reply
    if measurement.probe_error:
        words = f"in a batch of greedy and sampled requests, {measurement.probe_error}"
        return Failure(Cause.FAILED_REQUESTS, words), None
    return None, None


def _short_context(measurement: Measurement, baselines: Sequence[Measurement]) -> Failure | None:
    usual = min((baseline.max_model_len or 0 for baseline in baselines), default=0)
    if (measurement.max_model_len or usual) >= usual:
        return None
    return Failure(Cause.SHORT_CONTEXT, f"{measurement.max_model_len} tokens, against the baseline's {usual}")


def _other_fault(measurement: Measurement, baselines: Sequence[Measurement]) -> Failure | None:
    if fault := _short_context(measurement, baselines):
        return fault
    known = [sample for baseline in baselines for sample in baseline.samples]
    served = {(sample.conversation, sample.turn) for sample in known}
    served |= {(score.conversation, score.turn) for baseline in baselines for score in baseline.scores}
    if refusal := next((r for r in measurement.refusals if (r.conversation, r.turn) in served), None):
        return Failure(Cause.FAILED_REQUESTS, refusal.detail)
    if loops := output_check.looping(measurement.samples, known):
        return Failure(Cause.LOOPING, loops)
    if broken := output_check.broken_structure(measurement.samples, known):
        return Failure(Cause.BROKEN_STRUCTURE, broken)
    counters = total(run.counters for run in measurement.runs)
    if counters.generated and not counters.drafts:
        return Failure(Cause.NO_DRAFTS, f"no draft in {counters.generated} generated tokens")
    if counters.drafts >= _FEWEST_DRAFTS and counters.accepted < _LEAST_ACCEPTANCE * counters.drafts:
        return Failure(
            Cause.NEVER_ACCEPTED, f"{counters.accepted} tokens accepted from {counters.drafts} drafts"
        )
    return None
