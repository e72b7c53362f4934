"""A sweep's settings give each K the GPU graphs of a launch at that K, by vLLM's own sizing and dispatch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from scripts.vllm_check.engine import Unset, engine, parallel_config
from scripts.vllm_check.probes import disagreement
from scripts.vllm_check.release import Release
from scripts.vllm_check.source import Source
from spectune.search_spaces import graphs
from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter
from spectune.search_spaces.runtime import Runtime
from spectune.search_spaces.sweep import V2_LOWERS_K, sweep_settings
from spectune.search_spaces.token_budget import batch_limits

_LENGTHS = range(9)
#: A device, its deployment and the loads. Longer K outgrow their graphs at the highest loads.
_CASES: list[tuple[str, dict[str, Any], list[int]]] = [
    ("MI300X", {}, [1, 2, 4, 8, 16, 32]),
    ("MI300X", {"max-num-seqs": 160}, [3, 13, 50, 100, 128]),
    ("MI300X", {"max-num-seqs": 24, "performance-mode": "interactivity"}, [1, 7]),
    ("B200", {}, [1, 13, 200]),
]
#: How many times the full graphs of one launch a sweep of nine lengths may capture.
_MOST_GROWTH, _MOST_GROWTH_WITH_SHARED_SIZES = 1.5, 5


def check(release: Release) -> Iterator[str]:
    if not release.has(V2_LOWERS_K):
        return
    sources = {device: _source(release, is_blackwell=device == "B200") for device in ("MI300X", "B200")}
    for device, flags, loads in _CASES:
        platform = "cuda" if device == "B200" else "rocm"
        runtime = release.runtime(platform=platform, device=device, server_args=flags)
        findings = _compare(release, _Vllm(sources[device], runtime), loads)
        yield from (f"{device} with {flags}: {finding}" for finding in findings)


def _compare(release: Release, vllm: "_Vllm", loads: list[int]) -> Iterator[str]:
    runtime = vllm.runtime
    schedule, settings = sweep_settings(Drafter("eagle3"), runtime, _LENGTHS, loads)
    sizes = settings[graphs.CONFIG_FLAG]
    for name in sizes.keys() - release.fields("config/compilation.py", "CompilationConfig"):
        yield f"the compilation config has no {name}"
    swept = vllm.manager(_LENGTHS[-1], [tuple(tier) for tier in schedule], sizes)
    for length in _LENGTHS:
        static = vllm.manager(length, None, {})
        for load in loads:
            theirs, ours = _padded(static, length, load), _padded(swept, length, load)
            what = f"{load} requests at K={length}"
            yield from disagreement(
                f"the graph of {what}", graphs.padded_batch(runtime, length, load), theirs
            )
            if (ours is None) != (theirs is None) or (ours or 0) > (theirs or 0):
                yield f"{what} get a graph of {ours} in a sweep, and of {theirs} in a launch at that K"

    prefill, static_prefill = _captured(swept, "PIECEWISE"), _captured(static, "PIECEWISE")
    if release.has(graphs.SEPARATE_SIZES):
        yield from disagreement("the prefill graphs of a sweep", prefill, static_prefill)
    yield from disagreement("the largest prefill graph of a sweep", max(prefill), max(static_prefill))
    count, static_count = len(_captured(swept, "FULL")), len(_captured(static, "FULL"))
    growth = _MOST_GROWTH if release.has(graphs.SEPARATE_SIZES) else _MOST_GROWTH_WITH_SHARED_SIZES
    if count > growth * static_count:
        yield f"a sweep captures {count} full graphs, and a launch at one K {static_count}"


def _padded(manager: Any, length: int, requests: int) -> int | None:
    graph = manager.dispatch(requests, requests * (length + 1), length + 1, 0)
    return graph.num_reqs if graph.cg_mode.name == "FULL" else None


def _captured(manager: Any, mode: str) -> list[int]:
    by_name = {key.name: captured for key, captured in manager._capture_descs.items()}
    return [graph.num_tokens for graph in by_name[mode]]


def _source(release: Release, *, is_blackwell: bool) -> Source:
    stand_ins = dict(engine(release).stand_ins)
    source = Source(release.tree, stand_ins)
    kinds = [source.module("vllm.platforms.interface").methods_of("Platform")]
    if is_blackwell:
        kinds.insert(0, source.module("vllm.platforms.cuda").methods_of("CudaPlatformBase"))
    capability = {"is_device_capability_family": lambda _, family: is_blackwell and family == 100}
    stand_ins["current_platform"] = type("Platform", tuple(kinds), capability)()
    return source


@dataclass(frozen=True)
class _Vllm:
    source: Source
    runtime: Runtime

    def manager(self, length: int, schedule: Any, sizes: Mapping[str, Any]) -> Any:
        """The target model's graph manager, as it is once the graphs are captured."""
        config = self._config(length, schedule, sizes)
        config._set_cudagraph_sizes()
        manager = _class(self.source, "vllm.v1.worker.gpu.cudagraph_utils", "CudaGraphManager")()
        widths = config.get_decode_cudagraph_query_lens
        vars(manager).update(
            vllm_config=config,
            compilation_config=config.compilation_config,
            cudagraph_mode=config.compilation_config.cudagraph_mode,
            max_num_reqs=config.scheduler_config.max_num_seqs,
            decode_query_len=length + 1,
            decode_max_reqs=widths and widths(length + 1),
            lora_capture_cases=[0],
            _graphs_captured=True,
            **{name: {} for name in ("_candidates", "_capture_descs", "_decode_descs")},
        )
        manager._init_candidates()
        return manager

    def _config(self, length: int, schedule: Any, sizes: Mapping[str, Any]) -> Any:
        tokens, sequences = batch_limits(self.runtime)
        mode = self.source.get("vllm.config.compilation.CUDAGraphMode").FULL_AND_PIECEWISE
        speculative = Unset(
            num_speculative_tokens=length,
            uses_dynamic_speculative_decoding=lambda: schedule is not None,
            speculator_config=Unset(one_token_draft_decodes=True),
            **{SCHEDULE_KEY: schedule},
        )
        config = _class(self.source, "vllm.config.vllm", "VllmConfig")()
        vars(config).update(
            model_config=Unset(max_model_len=4096),
            cache_config=Unset(),
            parallel_config=parallel_config(),
            scheduler_config=Unset(max_num_seqs=sequences, max_num_batched_tokens=tokens),
            speculative_config=speculative if length else None,
            performance_mode=self.runtime.server_args.get("performance-mode"),
            compilation_config=Unset(
                cudagraph_mode=mode, pass_config=Unset(), post_init_cudagraph_sizes=lambda: None, **sizes
            ),
        )
        return config


@cache
def _class(source: Source, module: str, name: str) -> type:
    """One of vLLM's, whose attributes are all unset at first."""
    return type(name, (Unset, source.module(module).methods_of(name)), {})
