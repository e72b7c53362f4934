import pytest

from spectune.engine import server_log
from tests.stand_in.launch import Launch
from tests.stand_in.log import Log
from tests.stand_in.scenario import Behaviour, Scenario

OVERRIDE = (
    "Found incompatible backend(s) [ROCM_AITER_UNIFIED_ATTN] with decoder. "
    "Overriding with TRITON_ATTN out of potential backends: ['TRITON_ATTN']."
)


def test_backends_are_read_as_each_platform_logs_them():
    lines = [
        "Using ROCM_ATTN backend out of potential backends: ['ROCM_ATTN', 'TRITON_ATTN'].",
        "Using TRITON_ATTN backend (selected via --attention-backend).",
        "Using AttentionBackendEnum.FLASH_ATTN backend.",
        "Using FLASHINFER attention backend out of potential backends: [].",
        "Using TRITON backend for Unquantized MoE",
        "Using backend AttentionBackendEnum.TORCH_SDPA for vit attention",
    ]
    assert server_log.attention_backends(lines) == ["ROCM_ATTN", "TRITON_ATTN", "FLASH_ATTN", "FLASHINFER"]


def test_an_eager_server_has_no_graphs_to_outgrow_or_give_up():
    lines = [
        "WARNING 01-02 08:10:04 [vllm.py:1703] Enforce eager set, disabling torch.compile and CUDAGraphs. "
        "This is equivalent to setting -cc.mode=none -cc.cudagraph_mode=none",
        "INFO 01-02 08:10:05 [core.py:133] Initializing a V1 LLM engine (v0.32.0) with config: "
        "compilation_config={'max_cudagraph_capture_size': 0, 'local_cache_dir': None}",
    ]
    assert (server_log.graph_tokens(lines), server_log.graph_downgrades(lines)) == (None, [])


@pytest.mark.parametrize(("version", "backends"), [("0.34.0", ["TRITON_ATTN"]), ("0.36.0+rocm723", [])])
def test_an_override_counts_only_where_the_targets_choice_is_logged_before_it(version, backends):
    lines = [f"Initializing a V1 LLM engine (v{version}) with config: model='m'", OVERRIDE]
    assert server_log.attention_backends(lines) == backends


def test_the_tables_give_the_target_first_and_leave_out_its_vision_tower():
    rows = [
        "  attention |    27 | FLASH_ATTN               | visual.blocks.[0-26].attn.attn",
        "  attention |    36 | ROCM_ATTN [kv_cache=fp8] | model.layers.[0-35].self_attn.attn",
        "  moe       |    36 | TRITON                   | model.layers.[0-35].mlp.experts",
        OVERRIDE,
        "  attention |     5 | TRITON_ATTN              | model.layers.[0-4].self_attn.attn",
    ]
    lines = [f"(Worker pid=3) INFO 01-02 08:10:05 [utils.py:486] {row}" for row in rows]
    assert server_log.attention_backends(lines) == ["ROCM_ATTN", "TRITON_ATTN"]


@pytest.mark.parametrize(
    ("version", "backends"), [("0.24.0", ["TRITON_ATTN"]), ("0.36.0", ["TRITON_ATTN", "ROCM_ATTN"])]
)
def test_the_lines_that_are_kept_give_all_that_a_server_chose(capsys, version, backends):
    config = {"model": "m", "speculative-config": {"model": "d", "attention_backend": "ROCM_ATTN"}}
    log = Log(Launch(Scenario(version=version), Behaviour("eagle3", fault="piecewise_graphs"), config, 1), 2)
    log.starting()
    log.loaded()
    lines = list(filter(server_log.tells_of_start_up, capsys.readouterr().out.splitlines()))
    assert server_log.attention_backends(lines) == backends
    assert (server_log.kv_cache_tokens(lines), server_log.graph_tokens(lines)) == (360_000, 512)
    [downgrade] = server_log.graph_downgrades(lines)
    assert downgrade.startswith("CUDAGraphMode.FULL_AND_PIECEWISE is not supported")


@pytest.mark.parametrize(
    ("line", "compiles"),
    [
        ("Triton kernel JIT compilation during inference: _topk_kernel. This causes a latency spike;", True),
        ("FlyDSL JIT compilation during inference: gemm. This causes a latency spike;", True),
        ("Triton autotuning for function chunk_fwd_kernel_o,", True),
        ("[aiter] finish build [module_moe], cost 41.2s", True),
        (
            "Kernel JIT monitor activated; monitored JIT compilations during inference will use mode=warn.",
            False,
        ),
    ],
)
def test_a_late_compile_is_recognised(line, compiles):
    assert server_log.tells_of_compile(line) == compiles
