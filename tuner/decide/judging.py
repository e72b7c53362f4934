"""Judging a launch against the baseline: complete, pruned, rejected or failed, and why."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from spectune.core.candidate import Candidate
from spectune.core.launch import Launch, Status
from spectune.core.measurement import Failure, LoadRun, Measurement
from spectune.engine.failure_kinds import KINDS
from spectune.search_spaces.methods import drafting_style
from spectune.stats import output_check
from spectune.stats.counters import total

_OTHER_STACK = "Try another attention backend or vLLM version."
#: Each cause's heading, and the next step unless the failure's kind has its own.
_CAUSES = {
    "start_timeout": ("The server hung at start", "If it was still loading, raise --start-timeout."),
    "crash_at_start": ("The server crashed at start", "Its log has the full trace."),
    "crash_under_load": ("The server crashed under load", _OTHER_STACK),
    "stalled": ("A stream stalled", "If requests really wait that long, raise --stall-timeout."),
    "out_of_memory": ("Out of memory", "Lower --max-model-len or --max-num-seqs, after `--`."),
    "port_taken": ("The port was taken", "Stop whatever is claiming local ports, then use --retry-failed."),
    "missing_package": ("A package is missing", "Install it beside vLLM, then use --retry-failed."),
    "broken_library": (
        "A library does not load",
        "Install versions of vLLM, PyTorch and that library that were built for each other.",
    ),
    "missing_checkpoint": (
        "A checkpoint cannot be read",
        "Check its name, and for a gated one that HF_TOKEN has access. Then use --retry-failed.",
    ),
    "stale_lock": (
        "AITER waits for a build that is not running",
        "Delete that file, unless another machine is building there, and run the same command again.",
    ),
    "disk_full": ("No space is left", "Free some on that disk, then run the same command again."),
    "unsupported": ("vLLM refused the settings", "Check them against `vllm serve --help`."),
    "overloaded": ("The server was overloaded", "Lower --request-rate."),
    "prompts_too_long": ("The prompts are too long", "Raise --max-model-len, after `--`."),
    "worker_lost": ("The trial was killed", "Check the machine's memory, then use --retry-failed."),
    "node_lost": ("The Ray node was lost", "Nothing is held against the candidate."),
    "failed_requests": ("A request failed", "Check that the server's settings allow what the requests ask."),
    "wrong_output": ("The output is wrong", f"{_OTHER_STACK} Greedy traffic may be unaffected."),
    "looping": ("Replies loop", _OTHER_STACK),
    "broken_structure": ("Structured output is broken", _OTHER_STACK),
    "short_context": (
        "The context limit shrank",
        "If the shorter one will do, set --max-model-len after `--`.",
    ),
    "no_drafts": ("Nothing was drafted", "The method does not suit this traffic or this vLLM."),
    "never_accepted": ("Drafts are never accepted", "Check that the draft was trained for this target."),
}
_FEWEST_DRAFTS = 20
_LEAST_ACCEPTANCE = 0.01


@dataclass(frozen=True)
class Judged:
    launch: Launch
    status: Status
    output_check: Literal["passed", "failed", "unchecked"]
    fault: Failure | None = None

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
        heading, advice = _CAUSES[self.fault.cause]
        drafter = self.candidate.drafter
        if self.fault.cause == "never_accepted" and drafter and drafting_style(drafter) == "lookup":
            # Runner V2 pads a lookup that finds nothing, where V1 drafts nothing.
            advice = "The replies repeat too little of their context for a lookup."
        if kind := KINDS.get(self.fault.kind or ""):
            advice = (kind.draft_advice if drafter and drafter.draft else None) or kind.advice or advice
        return f"{heading}: {self.fault.detail.rstrip('.')}. {advice}"


def judge(launch: Launch, baselines: Sequence[Measurement]) -> Judged:
    """`baselines` are the sound baseline launches to hold this one to; the first baseline has none."""
    measurement = launch.measurement
    if failure := measurement.failure:
        rejected = failure.cause == "failed_requests" and launch.candidate.drafter is not None
        if failure.cause == "prompts_too_long" and (fault := _short_context(measurement, baselines)):
            return Judged(launch, "rejected", "unchecked", fault)
        return Judged(launch, "rejected" if rejected else "failed", "unchecked", failure)

    known_scores = [score for baseline in baselines for score in baseline.scores]
    checked = bool(measurement.scores and (known_scores or not baselines)) and not measurement.scoring_error
    if wrong := output_check.wrong_output(measurement.scores, known_scores):
        return Judged(launch, "rejected", "failed", Failure("wrong_output", wrong))
    check: Literal["passed", "unchecked"] = "passed" if checked else "unchecked"
    if launch.candidate.drafter and (fault := _other_fault(measurement, baselines)):
        return Judged(launch, "rejected", check, fault)
    return Judged(launch, "pruned" if measurement.pruned else "complete", check)


def _short_context(measurement: Measurement, baselines: Sequence[Measurement]) -> Failure | None:
    usual = min((baseline.max_model_len or 0 for baseline in baselines), default=0)
    if (measurement.max_model_len or usual) >= usual:
        return None
    return Failure("short_context", f"{measurement.max_model_len} tokens, against the baseline's {usual}")


def _other_fault(measurement: Measurement, baselines: Sequence[Measurement]) -> Failure | None:
    if fault := _short_context(measurement, baselines):
        return fault
    known = [sample for baseline in baselines for sample in baseline.samples]
    served = {(sample.conversation, sample.turn) for sample in known}
    if refusal := next((r for r in measurement.refusals if (r.conversation, r.turn) in served), None):
        return Failure("failed_requests", refusal.detail)
    if loops := output_check.looping(measurement.samples, known):
        return Failure("looping", loops)
    if broken := output_check.broken_structure(measurement.samples, known):
        return Failure("broken_structure", broken)
    counters = total(run.counters for run in measurement.runs)
    if counters.generated and not counters.drafts:
        return Failure("no_drafts", f"no draft in {counters.generated} generated tokens")
    if counters.drafts >= _FEWEST_DRAFTS and counters.accepted < _LEAST_ACCEPTANCE * counters.drafts:
        return Failure("never_accepted", f"{counters.accepted} tokens accepted from {counters.drafts} drafts")
    return None
