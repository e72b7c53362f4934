"""One launch's settings, read from the command line and `--config` as vLLM reads them."""

import contextlib
import json
import os
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from tests.stand_in.scenario import Behaviour, Scenario, append_line, read_lines

_SCHEDULE = "num_speculative_tokens_per_batch_size"


@dataclass(frozen=True)
class Launch:
    scenario: Scenario
    behaviour: Behaviour
    #: Keyed as in a `--config` file, with the command line laid over it.
    config: dict[str, Any]
    #: 1 on the first launch of this speculative config. Launches with a `scheduler-cls` are counted apart.
    number: int

    @property
    def fault(self) -> str | None:
        return self.behaviour.fault

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.scenario.version)[:2]))

    @property
    def on_runner_v2(self) -> bool:
        """Earlier releases are simulated on V1, as the CPU build of 0.32 runs."""
        return self.release >= (0, 34)

    @property
    def speculative(self) -> dict[str, Any]:
        return self.config.get("speculative-config") or {}

    @property
    def length(self) -> int:
        return self.speculative.get("num_speculative_tokens", 0)

    @property
    def schedule(self) -> list[list[int]]:
        return self.speculative.get(_SCHEDULE) or []

    @property
    def capacity(self) -> int:
        return self.config.get("max-num-seqs", self.scenario.capacity)

    @property
    def names(self) -> list[str]:
        return _as_list(self.config.get("served-model-name") or self.config["model"])

    @property
    def api_keys(self) -> list[str]:
        return _as_list(self.config.get("api-key") or os.environ.get("VLLM_API_KEY") or [])

    @property
    def max_model_len(self) -> int:
        asked = self.config.get("max-model-len")
        limit = asked if isinstance(asked, int) and asked > 0 else self.scenario.max_model_len
        return limit // 4 if self.fault == "short_context" else limit

    @property
    def kv_cache_tokens(self) -> int:
        return int(self.scenario.kv_cache_tokens * (0.9 if "model" in self.speculative else 1))

    @property
    def step_tokens(self) -> int:
        return self.config.get("max-num-batched-tokens", 8192)

    @property
    def caches_prefixes(self) -> bool:
        return self.config.get("enable-prefix-caching", not self.config.get("no-enable-prefix-caching"))

    @cached_property
    def slowdown(self) -> float:
        """What this launch's GPUs multiply its times by."""
        scenario = self.scenario
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        own = [factor for index, factor in enumerate(scenario.gpu_slowdowns) if str(index) in visible]
        return max(own, default=1.0)

    def length_at(self, running: int) -> int:
        """K for a step of this many requests. A gap in the schedule inherits the range before it."""
        reached = [length for first, _, length in sorted(self.schedule) if first <= running]
        return min(reached[-1], self.length) if reached else self.length

    def behaviour_at(self, length: int) -> Behaviour:
        """That of a static launch of this drafter at another K."""
        static = {**self.speculative, "num_speculative_tokens": length, _SCHEDULE: None}
        return self.scenario.behaviour(static, self.number)


def read_launch(arguments: list[str], scenario: Scenario, scenario_path: Path | None) -> Launch:
    config = _read_flags(arguments)
    if path := config.pop("config", None):
        if Path(path).suffix not in (".yaml", ".yml"):
            sys.exit(f"ValueError: Config file must be of a yaml/yml type. {Path(path).suffix[1:]} supplied")
        in_file = yaml.safe_load(Path(path).read_text())
        config = {key.replace("_", "-"): _decoded(value) for key, value in in_file.items()} | config
    config.setdefault("model", "Qwen/Qwen3-0.6B")
    speculative = config.get("speculative-config") or {}
    number = 1
    if scenario_path:
        seen = scenario_path.with_suffix(".seen")
        kind = [config["scheduler-cls"], speculative] if "scheduler-cls" in config else speculative
        number += read_lines(seen).count(kind)
        append_line(seen, kind)
    return Launch(scenario, scenario.behaviour(speculative, number), config, number)


def _read_flags(arguments: list[str]) -> dict[str, Any]:
    values: dict[str, list[str]] = {}
    current = values.setdefault("model", [])
    for argument in arguments:
        if argument.startswith("--"):
            name, *attached = argument[2:].split("=", 1)
            current = values[name.replace("_", "-")] = attached
        else:
            current.append(argument)
    if not values["model"]:
        del values["model"]
    return {name: _decoded(given[0]) if len(given) == 1 else given or True for name, given in values.items()}


def _decoded(value: Any) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return json.loads(value)
    return value


def _as_list(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value])]
