"""What the stand-in vLLM does. Every figure that it produces is simulated.

    scenario = Scenario(drafters=[Behaviour("ngram", acceptance=0.8), Behaviour("mtp", fault="corrupt")])
    monkeypatch.setenv("STAND_IN_SCENARIO", str(scenario.write(tmp_path / "scenario.json")))
    spectune.optimize(..., vllm=COMMAND)

The file is JSON with the fields below. It is read at each launch, and any field may be left out.
"""

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

COMMAND = shlex.join([sys.executable, str(Path(__file__).with_name("vllm.py"))])

FAULTS = {
    "hang_at_start": "keeps logging and never answers",
    "engine_dies_unnoticed": "the engine dies at start, and the server waits for it for ever",
    "aiter_at_start": "builds a kernel under `aiter_lock`, or waits for as long as that file exists",
    "aiter_under_load": "the same, at the first stream",
    "out_of_memory": "exits at start",
    "disk_full": "exits at start",
    "missing_package": "exits at start",
    "unsupported_config": "exits at start",
    "port_taken": "exits at start, on the first launch of this speculative config only",
    "short_context": "serves with a quarter of the context limit",
    "piecewise_graphs": "warns at start that it gives up full graphs, and serves as usual",
    "no_sweep_hook": "vLLM's scheduler has no `dynamic_sd_lookup`, so its subclass fails to start",
    "ignores_sweep_hook": "it has one and ignores it, so under a subclass every step has the launch's K",
    "ignores_sigterm": "the server and its engine yield only to SIGKILL",
    "escaped_child": "the engine leaves the process group, and the server does not stop it",
    "crash": "the engine dies in mid-reply and the server exits",
    "stall": "a stream goes silent in mid-reply and stays open",
    "hiccup": "the engine stands still for `hiccup_s`, once",
    "late_compile": "logs, once, that a kernel was compiled during inference",
    "counter_reset": "the counters go back to zero, once",
    "http_500": "a request fails, with its prompt in the message",
    "error_event": "a stream ends with an error event after HTTP 200",
    "corrupt": "replies hold tokens that the target finds most unlikely",
    "corrupt_when_sampling": "the same, above temperature 0 only",
    "corrupt_when_long": "the same, beyond 4,000 tokens of context only",
    "corrupt_with_images": "the same, for a request with an image only",
    "fails_when_sampling": "a request above temperature 0 gets HTTP 500",
    "ignores_temperature": "every temperature above 0 is taken as 1",
    "never_samples": "every temperature is taken as 0",
    "accepts_unverified": "one token in 25 is the target's second choice",
    "damaged_target": "replies score well, but prompt tokens score worse than on a healthy server",
    "looping": "replies repeat a phrase up to the output limit, and score well",
    "broken_tool_calls": "tool arguments are {}",
    "broken_json": "JSON replies are cut off",
    "never_accepted": "drafts are made and none is accepted",
    "no_drafts": "no draft is made",
    "scores_overwritten": "prompt_logprobs are wrong where a request's last chunk fits in a graph",
    "scoring_fails": "requests with prompt_logprobs get HTTP 500",
    "scoring_crashes": "a request with prompt_logprobs runs the engine out of memory",
}


@dataclass(frozen=True)
class Behaviour:
    """How the launches that match behave. The first match in `Scenario.drafters` wins.

    Under a `scheduler-cls`, costs and acceptance are those that match the K of each step. Faults are
    those that match the launch.
    """

    #: vLLM's method name, or "none" for the baseline.
    method: str
    draft: str | None = None
    min_length: int = 0
    max_length: int = 1000
    #: Values that the speculative config must hold. None matches a key that is absent.
    options: Mapping[str, Any] = field(default_factory=dict)
    #: 2 matches from the second launch of one speculative config on, as in a confirmation.
    from_launch: int = 1

    #: The chance that a draft token is accepted, given that those before it were.
    acceptance: float = 0.7
    #: Takes the place of `acceptance` in steps that `fault_from_streams` requests or more share.
    crowded_acceptance: float | None = None
    #: What each draft token adds to a step, as a share of `step_ms`.
    draft_cost: float = 0.08
    #: The share of steps in which a lookup finds a match. V1 drafts only then, and V2 always.
    drafted_share: float = 1.0
    #: Multiplies the time of every step.
    slowdown: float = 1.0
    #: The same, under a `scheduler-cls` only: in full at the launch's K, and to the power K / that K below.
    sweep_slowdown: float = 1.0

    #: A key of FAULTS.
    fault: str | None = None
    #: A fault of a reply needs this many requests in flight when the request arrives.
    fault_from_streams: int = 1
    #: `crash`, `stall`, `http_500` and `error_event` strike every this-many-th request.
    #: What happens once strikes the first of those.
    fault_every: int = 5
    hiccup_s: float = 1.0

    def __post_init__(self) -> None:
        if self.fault is not None and self.fault not in FAULTS:
            raise ValueError(f"Unknown fault {self.fault!r}. Choose from {', '.join(FAULTS)}.")

    def matches(self, speculative: Mapping[str, Any], launch: int) -> bool:
        return (
            self.method == speculative.get("method", "none")
            and self.draft in (None, speculative.get("model"))
            and self.min_length <= speculative.get("num_speculative_tokens", 0) <= self.max_length
            and all(speculative.get(key) == value for key, value in self.options.items())
            and launch >= self.from_launch
        )


@dataclass(frozen=True)
class Scenario:
    #: A launch that matches none of these gets the defaults of `Behaviour`.
    drafters: Sequence[Behaviour] = ()

    #: "steps": requests share engine steps, which last `step_s`.
    #: "paced": each stream gets a token every `step_ms`, so the true rate is streams / step,
    #: less the client's gaps between requests, which long replies make small.
    #: "flat_out": one token a chunk, with no waiting.
    mode: str = "steps"
    step_ms: float = 4.0
    #: What each token verified in a step adds, as a share of `step_ms`. At 0.05, speculation
    #: pays at one stream and loses at 32.
    token_cost: float = 0.005
    prefill_ms_per_1000_tokens: float = 2.0
    #: Requests beyond this many wait in a queue. `max-num-seqs` overrides it.
    capacity: int = 256
    #: Multiplies every time on that GPU, by its index in CUDA_VISIBLE_DEVICES. A group runs at its slowest.
    gpu_slowdowns: Sequence[float] = ()
    start_delay_s: float = 0.0
    #: A path that ends in build/lock_MODULE.
    aiter_lock: str | None = None
    aiter_build_s: float = 0.0

    #: The mean natural length of a reply. Each prompt has its own, from 0.4 to 1.6 times this.
    reply_tokens: int = 48
    #: Each prompt's acceptance lies within this of its drafter's.
    acceptance_spread: float = 0.1
    #: The share of a chat reply that arrives in `delta.reasoning`.
    reasoning_share: float = 0.0

    #: From 0.34 it behaves as model runner V2 does, and before that as V1.
    version: str = "0.36.0"
    #: The model's own limit. `max-model-len` overrides it.
    max_model_len: int = 8192
    #: A draft checkpoint takes a tenth of this away.
    kv_cache_tokens: int = 400_000
    #: `attention-backend` overrides it.
    attention_backend: str = "TRITON_ATTN"
    #: Only logged. `max-cudagraph-capture-size` overrides it.
    graph_tokens: int = 512
    has_chat_template: bool = True
    #: Messages that hold this text get HTTP 400, as from a chat template that objects to them.
    refused_text: str | None = None

    #: Gets a JSON line for each launch: pid, child_pid, config, argv, env and start_time.
    launch_log: str | None = None
    #: Gets a JSON line for each POST: pid, path, time and body.
    request_log: str | None = None

    def __post_init__(self) -> None:
        if self.mode not in ("steps", "paced", "flat_out"):
            raise ValueError(f"Unknown mode {self.mode!r}.")

    @classmethod
    def read(cls, path: Path) -> "Scenario":
        fields = json.loads(path.read_text())
        return cls(**{**fields, "drafters": [Behaviour(**entry) for entry in fields.get("drafters", ())]})

    def write(self, path: Path) -> Path:
        path.write_text(json.dumps(asdict(self), default=str))
        return path

    def behaviour(self, speculative: Mapping[str, Any], launch: int = 1) -> Behaviour:
        matching = (entry for entry in self.drafters if entry.matches(speculative, launch))
        return next(matching, Behaviour(speculative.get("method", "none")))

    def step_s(self, behaviour: Behaviour, draft_tokens: float, running: int) -> float:
        """The time of a decode step in which `running` requests have `draft_tokens` each, on average."""
        return self.verify_s(behaviour, draft_tokens, running) + self.draft_s(behaviour, draft_tokens)

    def verify_s(self, behaviour: Behaviour, draft_tokens: float, running: int) -> float:
        return self.step_ms / 1000 * (1 + self.token_cost * running * (1 + draft_tokens)) * behaviour.slowdown

    def draft_s(self, behaviour: Behaviour, draft_tokens: float) -> float:
        return self.step_ms / 1000 * behaviour.draft_cost * draft_tokens * behaviour.slowdown


def append_line(path: str | Path, record: Any) -> None:
    with Path(path).open("a") as file:
        file.write(json.dumps(record, sort_keys=True) + "\n")


def read_lines(path: str | Path) -> list[Any]:
    """The records of a launch or request log."""
    path = Path(path)
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
