"""What a trial brings back: raw numbers, with no prompt or reply text unless the user asks for it."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal

from spectune.core.causes import CAUSES, Blame, Cause
from spectune.core.sweep import Sweep
from spectune.profiles.profile import Load

#: A reply that was timed, one to the longest prompt of a band, or one from a mixed or an all-greedy batch.
Source = Literal["timed", "band", "probe", "greedy probe"]


@dataclass(frozen=True, slots=True)
class Sample:
    """One request. Latencies count from when it was due."""

    conversation: int
    turn: int
    due_s: float
    ttft_ms: float
    e2e_ms: float
    #: 0 where the reply was not read.
    longest_gap_ms: float
    prompt_tokens: int
    output_tokens: int
    cut_short: bool = False
    #: None where the reply was not read.
    looping: bool | None = None
    #: Whether a valid tool call or JSON came back. None where the request offered neither.
    well_formed: bool | None = None

    @property
    def tpot_ms(self) -> float | None:
        return (self.e2e_ms - self.ttft_ms) / (self.output_tokens - 1) if self.output_tokens > 1 else None


@dataclass(frozen=True, slots=True)
class ReplySteps:
    """The acceptance of one reply: what was delivered after the first token, and in how many steps."""

    conversation: int
    turn: int
    tokens: int
    #: Not a whole number where a sweep estimates it.
    steps: int | float


@dataclass(frozen=True)
class Counters:
    """vLLM's counters, or their growth over a stretch of load."""

    drafts: int = 0
    draft_tokens: int = 0
    accepted: int = 0
    accepted_per_position: tuple[int, ...] = ()
    generated: int = 0
    requests: int = 0
    prefix_hits: int = 0
    prefix_queries: int = 0
    preemptions: int = 0


@dataclass(frozen=True)
class Refusal:
    """A request answered with HTTP 400. It counts against a candidate if the baseline served it."""

    conversation: int
    turn: int
    detail: str


@dataclass(frozen=True)
class LoadRun:
    """One load level of one launch."""

    load: Load
    samples: tuple[Sample, ...]
    counters: Counters = Counters()
    #: Stopped early because it could not beat the leader.
    lost: bool = False
    overloaded: bool = False
    client_saturated: bool = False
    refusals: tuple[Refusal, ...] = ()
    #: One for each sample. Empty without speculation, and from a vLLM that does not count for each request.
    acceptance: tuple[ReplySteps, ...] = ()
    #: What spoiled the timing, if measuring again did not help or was not possible.
    disturbance: str | None = None
    #: How often the load was measured before this, and thrown away as disturbed.
    retakes: int = 0
    #: For one length of a sweep: the relative standard error of its step time.
    step_error: float = 0.0


@dataclass(frozen=True)
class Burst:
    """Replies that were made many at once and not timed, for their acceptance alone."""

    acceptance: tuple[ReplySteps, ...] = ()
    counters: Counters = Counters()


@dataclass(frozen=True)
class ReplyScore:
    """How likely the target finds one reply. A gap is how far a token's log-probability is from the top."""

    conversation: int
    turn: int
    temperature: float
    tokens: int
    mean_gap: float
    #: Tokens so unlikely that neither rounding nor sampling explains them.
    wild_tokens: int
    #: How likely the target finds the prompt. None where another launch has nothing to hold it to.
    prompt_logprob: float | None
    #: None in studies of release 0.1.0.
    prompt_tokens: int | None = None
    source: Source = "timed"
    has_media: bool = False
    #: Written under a penalty or a grammar, so a sound server too leaves the top choice.
    is_constrained: bool = False
    #: Tokens that the temperature rules out even by the odds that the server gave as it wrote them.
    forbidden_tokens: int = 0
    #: One for each of `token_odds.MISFITS`. Empty for a reply that was not freely sampled.
    misfits: tuple[float, ...] = ()


@dataclass(frozen=True)
class Failure:
    cause: Cause
    #: The decisive log line or server message.
    detail: str
    #: A key of `failure_kinds.KINDS`, where the log showed more than the cause says.
    kind: str | None = None

    @property
    def blame(self) -> Blame:
        return CAUSES[self.cause].blame


class TrialError(Exception):
    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.failure = Failure(cause, detail)


class RefusedError(TrialError):
    pass


@dataclass
class Measurement:
    runs: list[LoadRun] = field(default_factory=list)
    burst: Burst = field(default_factory=Burst)
    #: Set for a sweep, even one that failed. Its runs and its burst are a mix of all its lengths.
    sweep: Sweep | None = None
    failure: Failure | None = None
    scores: list[ReplyScore] = field(default_factory=list)
    #: Why scoring failed, if it did.
    scoring_error: str | None = None
    #: Scores of sampled and greedy replies that were made in one batch.
    probe_scores: list[ReplyScore] = field(default_factory=list)
    #: Why the server could not produce those replies, if it could not.
    probe_error: str | None = None
    #: With --keep-evidence: requests and replies, by their score or by what they show. Never stored.
    exchanges: dict[Any, dict[str, Any]] = field(default_factory=dict, repr=False)
    max_model_len: int | None = None
    #: (conversation, turn, tokens left for the reply) of requests that the context limit cuts into.
    tight_requests: list[tuple[int, int, int]] = field(default_factory=list)
    kv_cache_tokens: int | None = None
    attention_backends: list[str] = field(default_factory=list)
    #: The most tokens that a step can have and still run as a captured graph. None without graphs.
    graph_tokens: int | None = None
    #: vLLM's warnings that it gave up a graph mode.
    graph_downgrades: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    gpu_memory_held: bool = False
    began_at: float = field(default_factory=time.time)

    @property
    def cause(self) -> Cause | None:
        return self.failure.cause if self.failure else None

    @property
    def blame(self) -> Blame | None:
        return self.failure.blame if self.failure else None

    @property
    def duration_s(self) -> float:
        return sum(self.seconds.values())

    @property
    def disturbance(self) -> str | None:
        if any(run.client_saturated for run in self.runs):
            return "the load client was saturated"
        return next(filter(None, (run.disturbance for run in self.runs)), None)

    @property
    def refusals(self) -> list[Refusal]:
        return [refusal for run in self.runs for refusal in run.refusals]

    @property
    def pruned(self) -> bool:
        return bool(self.runs) and all(run.lost for run in self.runs)

    @property
    def samples(self) -> list[Sample]:
        return [sample for run in self.runs for sample in run.samples]
