"""The stand-in's /metrics page."""

import json
import time
from collections.abc import Iterator

from tests.stand_in.engine import BLOCK_TOKENS, Engine

_COUNTERS = [
    "prompt_tokens",
    "generation_tokens",
    "num_preemptions",
    "prefix_cache_queries",
    "prefix_cache_hits",
]
_CREATED = time.time()


def metrics_page(engine: Engine) -> str:
    lines = list(_family("process_start_time_seconds", "gauge", [({}, _CREATED)]))
    if not engine.launch.config.get("disable-log-stats"):
        lines += _engine_lines(engine)
    return "\n".join(lines) + "\n"


def _engine_lines(engine: Engine) -> Iterator[str]:
    launch = engine.launch
    labels = {"engine": 0, "model_name": launch.names[0]}
    held = sum(len(job.prompt) + job.done for job in engine.running)
    gauges = {
        "num_requests_running": len(engine.running),
        "num_requests_waiting": len(engine.waiting),
        "kv_cache_usage_perc": min(held / launch.kv_cache_tokens, 1),
    }
    for name, value in gauges.items():
        yield from _family(f"vllm:{name}", "gauge", [(labels, value)])

    names, by_position = list(_COUNTERS), {}
    if launch.speculative:
        by_position["spec_decode_num_accepted_tokens"] = engine.accepted_per_position
        if launch.release >= (0, 35):
            by_position["spec_decode_num_verified_tokens"] = engine.verified_per_position
        names += ["spec_decode_num_drafts", "spec_decode_num_draft_tokens", *by_position]
    counters = {name: [(labels, engine.counters[name])] for name in names}
    for name, counts in by_position.items():
        counters[f"{name}_per_pos"] = [({**labels, "position": n}, count) for n, count in enumerate(counts)]
    for name, samples in counters.items():
        yield from _family(f"vllm:{name}_total", "counter", samples)
        yield from _family(f"vllm:{name}_created", "gauge", [(labels, _CREATED) for labels, _ in samples])
    # Of this histogram, spectune reads only the count.
    first_tokens = [(labels, engine.counters["first_tokens"])]
    yield from _family("vllm:time_to_first_token_seconds_count", "gauge", first_tokens)

    cache = {
        "block_size": BLOCK_TOKENS,
        "enable_prefix_caching": launch.caches_prefixes,
        "engine": 0,
        "gpu_memory_utilization": launch.config.get("gpu-memory-utilization", 0.92),
        "kv_cache_size_tokens": launch.kv_cache_tokens,
        "num_gpu_blocks": launch.kv_cache_tokens // BLOCK_TOKENS,
    }
    yield from _family("vllm:cache_config_info", "gauge", [(cache, 1)])


def _family(name: str, kind: str, samples: list[tuple[dict, float]]) -> Iterator[str]:
    yield f"# HELP {name} Simulated."
    yield f"# TYPE {name} {kind}"
    for labels, value in samples:
        pairs = ",".join(f"{key}={json.dumps(str(text), ensure_ascii=False)}" for key, text in labels.items())
        yield f"{name}{{{pairs}}} {float(value)}" if pairs else f"{name} {float(value)}"
