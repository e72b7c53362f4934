"""The schema of result.json, from which the report and every export are made."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from spectune.core.goal import Objective
from spectune.core.interval import Interval
from spectune.core.launch import Status
from spectune.core.machine import Machine
from spectune.core.outcome import Outcome
from spectune.errors import InputError
from spectune.output.released import brought_up_to_date


class Percentiles(BaseModel):
    p50: float
    p95: float
    p99: float


class Acceptance(BaseModel):
    mean_accepted_length: float
    rate: float
    #: Unconditional rates, from the first drafted position.
    per_position: list[float]
    #: Share of decode steps that had a draft. N-gram drafting skips steps with no match.
    drafted_share: float


class LoadResult(BaseModel):
    load: str
    requests: int
    output_tokens_per_s: float
    #: Output tokens a second from requests within the latency limits. Null without limits.
    goodput_tokens_per_s: float | None
    #: Against the baseline of the same stage, at this load.
    speedup: Interval | None
    ttft_ms: Percentiles
    tpot_ms: Percentiles | None
    e2e_ms: Percentiles
    longest_gap_ms: float
    acceptance: Acceptance | None
    prefix_cache_hit_rate: float | None
    preemptions: int
    overloaded: bool
    client_saturated: bool
    #: A decode step as requests see it, and the tokens that it gives, pooled over the launch's replies.
    step_time_ms: float | None = None
    tokens_per_step: float | None = None
    #: What spoiled the timing, if measuring again did not help.
    disturbance: str | None = None
    #: How often this load was measured again, because something disturbed it.
    retakes: int = 0
    #: For a swept length: the relative standard error of its step time. Its latencies are then computed from
    #: steps and not observed, and its longest gap, prefix-cache hits and preemptions are the whole sweep's.
    step_time_error: float | None = None


class TrialResult(BaseModel):
    """One launch, or one length of a sweep."""

    #: What `spectune export --trial` takes. Unless it was swept, the prefix of the log's name.
    number: int
    label: str
    #: The label without K, shared by the trials of one drafter.
    drafter: str
    speculative_config: dict[str, Any] | None
    status: Status
    #: A short name for why it was rejected or failed, such as `out_of_memory`.
    cause: str | None
    reason: str | None
    #: Against the baseline of the same stage, over all loads.
    speedup: Interval | None
    acceptance: Acceptance | None
    loads: list[LoadResult]
    #: Null without latency limits.
    meets_limits: bool | None
    output_check: Literal["passed", "failed", "unchecked"]
    #: Its drafter's sampled output is wrong, which --greedy-only excused.
    greedy_only: bool = False
    kv_cache_tokens: int | None
    attention_backends: list[str]
    #: Seconds by phase: launch, warm-up, measure, check, stop. A swept length has an equal share.
    seconds: dict[str, float]
    #: Relative to the study's folder.
    log: str
    #: The whole `vllm serve --config` mapping and the environment that serve this candidate.
    server_config: dict[str, Any]
    env: dict[str, str]
    #: Launches of one round of confirmation follow each other on the same GPUs and prompts.
    round: str | None = None
    #: The GPUs that it ran on.
    place: str = ""
    #: The number of the launch that it was swept in. Null for a launch of its own.
    sweep: int | None = None


class SweepResult(BaseModel):
    """One launch that took turns through several lengths of a drafter."""

    number: int
    drafter: str
    lengths: list[int]
    #: The trial number of each length. A sweep that failed has only the first.
    trials: list[int]
    #: Why it does not count, as a sentence. Then none of its lengths is among the result's trials.
    set_aside: str | None
    seconds: dict[str, float]
    log: str


class Prediction(BaseModel):
    """What the search's model expects of a candidate. Never a measurement."""

    drafter: str
    length: int
    speedup: Interval


class Challenger(BaseModel):
    """The best sound candidate that is not the answer, in a study with no gain to show."""

    trial: int
    label: str
    #: Over what the user has: from fresh pairs of launches, or from the search if `pairs` is 0.
    speedup: Interval
    pairs: int


class Unsettled(BaseModel):
    """Why a study is inconclusive, and what would settle it. Each is a sentence for the user."""

    reason: str
    remedy: str


class Untried(BaseModel):
    """Lengths of a drafter that were not launched. With no lengths, the drafter was left out of the plan."""

    drafter: str
    lengths: list[int]
    reason: str


class Traffic(BaseModel):
    profile: str
    #: True for a built-in profile, which is not the user's own traffic.
    is_sample: bool
    conversations: int
    loads: list[str]
    limits: list[str]
    #: The temperatures that requests ran at, stated or inherited from the server.
    temperatures: list[float]
    #: The server's defaults, which apply where a request states no sampling.
    default_sampling: dict[str, Any]
    too_long: int


class Result(BaseModel):
    model: str
    #: The answer. Null when the baseline wins, or when there is no answer yet.
    speculative_config: dict[str, Any] | None
    #: The answer's speed over the baseline's: from fresh pairs of launches if `pairs`, else from the search.
    speedup: Interval
    #: Null until the study has finished, and for a change that spectune 0.1.0 advised without confirming it.
    outcome: Outcome | None = None
    #: Whether the outcome is `gain` or `no_gain`.
    confirmed: bool
    #: How many pairs of fresh launches `speedup` comes from.
    pairs: int = 0
    #: The relative standard deviation between launches of one config. Null until one was launched twice.
    launch_noise: float | None = None
    challenger: Challenger | None = None
    unsettled: Unsettled | None = None
    #: The folder, within the study's, of an earlier answer that vllm.yaml and serve.sh still hold.
    kept_export: str | None = None
    #: Servers, so a sweep counts once.
    launches: int
    #: Null unless the deployment already had a speculative config.
    versus_incumbent: Interval | None
    decision: Literal["keep", "change"] | None
    #: False while the study is running, and after it was interrupted or ended without an answer.
    finished: bool
    #: The number of the trial that is the answer; in an unfinished study, the best so far.
    winner: int | None
    #: The winner did not pass the check of sampled output, so its export defaults to temperature 0.
    greedy_only: bool
    #: Limits on the answer, each a sentence for the user.
    warnings: list[str]
    #: Other things learned, each a sentence for the user.
    notes: list[str]
    objective: Objective
    traffic: Traffic
    machine: Machine
    #: The words before `serve` in the command that was measured.
    vllm_command: list[str] = ["vllm"]
    #: A digest of that command's shell scripts, if they do more than start vLLM.
    script_settings: list[str] = []
    #: Names of variables, such as VLLM_API_KEY, that the deployment needs and exports never hold.
    secret_variables: list[str]
    #: Flags whose secrets a config file would lack. In `server_config`, `${SECRET_...}` stands for each.
    withheld_flags: list[str] = []
    #: The search's static launches, and each length of its sweeps.
    trials: list[TrialResult]
    #: The fresh launches that the speed-up comes from, numbered in one series with `trials`.
    confirmation: list[TrialResult]
    sweeps: list[SweepResult] = []
    #: None for a swept drafter, whose lengths were all measured.
    predictions: list[Prediction]
    untried: list[Untried] = []
    spectune_version: str


def read_result(folder: Path) -> Result:
    path = folder / "result.json"
    try:
        result = Result.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give the --out folder of `spectune optimize`."
        ) from error
    except ValidationError as error:
        raise InputError(
            f"{path} is not a spectune result. Run the same `spectune optimize` again to rewrite it."
        ) from error
    if "outcome" in result.model_fields_set:
        return result
    return Result.model_validate(brought_up_to_date(result.model_dump()))
