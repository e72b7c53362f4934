"""Logs in the shape of vLLM's, and the cause and advice that each must give."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.search_spaces.candidate import BASELINE, Candidate, Drafter
from spectune.trial.crash_log import CrashLog
from spectune.trial.failure_kinds import KINDS
from spectune.trial.launch import Launch
from spectune.trial.measurement import Failure, Measurement
from spectune.trust.verdict import judge

FROM = ["", "The above exception was the direct cause of the following exception:", ""]
DURING = ["", "During handling of the above exception, another exception occurred:", ""]
OUT_OF_MEMORY = "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB."
HSA = ":0:rocdevice.cpp :3020: 9 us: Callback: Queue 0x7f00 aborting with error : HSA_STATUS_ERROR_"
AITER_CHECK = "[AITER] /src/asm_mla.cu:193 no kernel for gqa:16 qseqlen:5"


def trace(*exception, through="forward", source="return op(x)", path="vllm/v1/spec_decode/eagle.py"):
    frame = [f'  File "/opt/lib/{path}", line 41, in {through}', f"    {source}", "    ^^^^^^^"]
    return ["Traceback (most recent call last):", *frame, *exception]


def logged(process, source, *lines, level="ERROR"):
    return [f"({process} pid={len(process)}) {level} 01-02 08:10:05 [{source}] {line}" for line in lines]


def engine(*lines):
    return logged("EngineCore", "core.py:1811", "EngineCore failed to start.", *lines)


def worker(rank, *lines):
    return logged(f"Worker_TP{rank}", "multiproc_executor.py:1282", "WorkerProc hit an exception.", *lines)


def front_end(*exception):
    return trace(*exception, path="bin/vllm", through="<module>")


def died(status):
    notice = f"Worker proc VllmWorker-1 died unexpectedly (exit code: {status}), shutting down executor."
    return [
        *logged("EngineCore", "multiproc_executor.py:403", notice),
        *engine(*trace("RuntimeError: cancelled")),
    ]


def child(path, exception):
    head, *frame = trace(path="multiprocessing/process.py", through="_bootstrap")
    return ["Process Process-1:", head, *frame, *trace(exception, path=path)[1:]]


LOADING = logged("Worker_TP0", "model_runner.py:432", "Loading model from scratch...", level="INFO")
HARMLESS = [
    logged("APIServer", "config.py:29", "Failed to import Triton kernels. Error: No module named 'harmless'"),
    logged("APIServer", "__init__.py:61", "Failed to load plugin x", *trace("ImportError: harmless")),
    logged(
        "APIServer",
        "serving.py:971",
        "Error in chat completion stream generator.",
        *trace("KeyError: 'harmless'"),
    ),
    logged("Worker_TP0", "rocm.py:40", *trace("RuntimeError: harmless, out of memory"), level="WARNING"),
    ["Failed to import harmless, so it is left out"],
    ["rocBLAS error: No hipBLASLt solution found, harmless", *LOADING],
    [*child("cpuinfo/cpuinfo.py", "OSError: harmless"), *LOADING],
    ["Exception ignored in: <function Engine.__del__>", *trace("AttributeError: harmless")],
    ["/opt/lib/x.py:3: UserWarning: harmless ImportError may run out of memory", "  import harmless"],
    [*trace("OSError: harmless, libx.so: cannot open shared object file"), *LOADING],
    [*logged("Worker_TP0", "tuner.py:7", "Tactic skipped", *trace(f"{OUT_OF_MEMORY} harmless")), *LOADING],
]
AFTERMATH = [
    worker(7, *trace("RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer")),
    worker(6, *trace("AttributeError: 'NoneType' object has no attribute 'aftermath'", through="shutdown")),
    [
        "[rank3]:[E102 08:20:05 ProcessGroupNCCL.cpp:688] Watchdog caught collective operation "
        "timeout: aftermath"
    ],
    ["terminate called without an active exception", "Fatal Python error: Aborted"],
    died(-9),
    front_end(
        "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}"
    ),
]

#: The log, its cause, words of the quote, and words of the advice.
CRASHES = {
    "kv cache": (
        engine(
            *trace("ValueError: 4 GiB KV cache is needed, which is larger than the available KV cache memory")
        ),
        "out_of_memory",
        "4 GiB KV cache",
        "Lower --max-model-len, or raise --gpu-memory-utilization",
    ),
    "kv cache of 0.36": (
        engine(
            *trace(
                "ValueError: No available memory for the cache blocks. The extensible KV cache "
                "already takes all device memory"
            )
        ),
        "out_of_memory",
        "cache blocks",
        "--max-num-seqs, or raise --tensor-parallel-size",
    ),
    "memory in use": (
        engine(
            *trace("ValueError: Free memory on device cuda:0 (9/192 GiB) on startup is less than desired")
        ),
        "out_of_memory",
        "9/192 GiB",
        "Stop whatever else",
    ),
    "weights": (
        worker(0, *trace(OUT_OF_MEMORY, through="load_model")),
        "out_of_memory",
        "2.00 GiB",
        "weights do not fit",
    ),
    "profile": (
        worker(0, *trace(OUT_OF_MEMORY, through="profile_run")),
        "out_of_memory",
        "2.00 GiB",
        "largest batch",
    ),
    "graphs, then their clean-up": (
        worker(
            0,
            *trace(OUT_OF_MEMORY),
            *DURING,
            *trace(
                "RuntimeError: HIP error: operation failed due to a previous error during capture",
                through="capture_model",
            ),
        ),
        "out_of_memory",
        "2.00 GiB",
        "--max-cudagraph-capture-size",
    ),
    "scratch memory": (
        [f"{HSA}OUT_OF_RESOURCES: Available Free mem : 4 MB"],
        "out_of_memory",
        "4 MB",
        "Lower --gpu-memory-utilization",
    ),
    "host memory": (
        engine(*trace("OSError: [Errno 12] Cannot allocate memory")),
        "out_of_memory",
        "Errno 12",
        "host's memory",
    ),
    "on-chip memory": (
        engine(
            *trace(
                "torch._inductor.exc.InductorError: OutOfMemoryError: out of resource: triton_mm "
                "Required: 131072"
            )
        ),
        "crash_at_start",
        "Required: 131072",
        "no memory setting",
    ),
    "hsa abort": (
        [f"{HSA}EXCEPTION: code: 0x1016", *died(None)],
        "crash_at_start",
        "EXCEPTION: code: 0x1016",
        "kernel faulted",
    ),
    "fault on a progress bar's line": (
        ["Capturing: 88%|###| 45/51Memory access fault by GPU node-2 on address 0x7e00."],
        "crash_at_start",
        ": Memory access fault by GPU node-2",
        "kernel faulted",
    ),
    "device-side assert": (
        [
            "Indexing.cu:1553: select: block: [3,0,0] Assertion `index < size` failed.",
            *worker(0, *trace("RuntimeError: CUDA error: device-side assert triggered")),
        ],
        "crash_at_start",
        "`index < size`",
        "kernel faulted",
    ),
    "c++ exception": (
        [
            "terminate called after throwing an instance of 'c10::Error'",
            "  what():  HIP error: invalid device function",
        ],
        "crash_at_start",
        "invalid device function",
        "no kernels for this GPU",
    ),
    "segfault": (
        ["Fatal Python error: Segmentation fault", *died(-11)],
        "crash_at_start",
        "Segmentation fault",
        "Native code",
    ),
    "killed": (
        died(-9),
        "crash_at_start",
        "VllmWorker-1 died unexpectedly (exit code: -9), killed by SIGKILL",
        "dmesg",
    ),
    "unknown last words": (
        ["hipModuleLoad gave 209", *died(None)],
        "crash_at_start",
        "hipModuleLoad gave 209",
        "left no error",
    ),
    "bare assert": (
        [
            *worker(1, *trace("AssertionError", source="assert k == 1")),
            *engine(*trace("RuntimeError: Worker failed with error '', please")),
        ],
        "crash_at_start",
        "AssertionError at v1/spec_decode/eagle.py:41 in forward: assert k == 1",
        "A check inside vLLM",
    ),
    "triton, in a kernel's helper": (
        engine(
            *trace(
                "triton.compiler.errors.CompilationError: at 3:8:",
                "def scale(x):",
                "    y = x.to(fp8)",
                "        ^",
                "ValueError('no fp8e4nv')",
            ),
            *FROM,
            *trace("triton.compiler.errors.CompilationError: at 90:4:", "    z = scale(x)", "    ^"),
        ),
        "crash_at_start",
        "no fp8e4nv",
        "did not compile",
    ),
    "triton's passes": (
        [
            "attn.py:40:0: error: 'tt.load' op operand is no pointer",
            *["  %1 = tt.load"] * 99,
            *engine(*trace("RuntimeError: PassManager::run failed")),
        ],
        "crash_at_start",
        "PassManager::run failed | attn.py:40:0: error: 'tt.load'",
        "did not compile",
    ),
    "inductor's wrapper": (
        engine(
            *trace(
                "torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:",
                "RuntimeError: stride 7",
                "",
                "Set TORCH_LOGS",
            )
        ),
        "crash_at_start",
        "stride 7",
        "--enforce-eager",
    ),
    "aiter's build": (
        worker(
            0,
            *trace("ModuleNotFoundError: No module named 'aiter.jit.module_moe'"),
            *DURING,
            *trace(
                "subprocess.CalledProcessError: Command '['ninja', '-v']' returned non-zero exit status 1."
            ),
            *FROM,
            *trace(
                "RuntimeError: Error building extension 'module_moe': [1/2] hipcc",
                "moe.cu:12:5: error: no matching function",
            ),
        ),
        "crash_at_start",
        "moe.cu:12:5: error: no matching function",
        "AITER could not build",
    ),
    "rccl without shared memory": (
        worker(
            0,
            *trace(
                "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, unhandled system error",
                "ncclSystemError: System call failed.",
                "Last error:",
                "Error while creating shared memory segment /dev/shm/nccl-a (size 9637888)",
            ),
        ),
        "disk_full",
        "/dev/shm/nccl-a",
        "--shm-size",
    ),
    "full disk": (
        engine(*trace("OSError: [Errno 28] No space left on device")),
        "disk_full",
        "Errno 28",
        "Free some",
    ),
    "pydantic": (
        front_end(
            "pydantic_core._pydantic_core.ValidationError: 1 validation error for SpeculativeConfig",
            "depth",
            "  Unexpected keyword argument [type=unexpected, input_value='harmless']",
        ),
        "unsupported",
        "SpeculativeConfig: depth Unexpected keyword argument.",
        "vllm serve --help",
    ),
    "a wrapper's times before each line": (
        [
            f"08:10:0{n} | (APIServer pid=1) {line}"
            for n, line in enumerate(front_end("ValueError: org/m contains custom code"))
        ],
        "unsupported",
        "settings: ValueError: org/m",
        "--trust-remote-code",
    ),
    "no AITER kernel for the shapes": (
        worker(0, *trace("RuntimeError: this GEMM is not supported", path="aiter/jit/core.py")),
        "crash_at_start",
        "this GEMM",
        "that part of AITER",
    ),
    "a check of AITER's aborts": (
        [AITER_CHECK, "Fatal Python error: Aborted"],
        "crash_at_start",
        "qseqlen:5",
        "that part of AITER",
    ),
    "a call that HIP refuses": (
        worker(0, *trace("torch.AcceleratorError: HIP error: operation not supported")),
        "crash_at_start",
        "HIP error",
        "runtime refused",
    ),
    "argparse": (
        ["usage: vllm [-h]", "vllm: error: unrecognized arguments: --fast"],
        "unsupported",
        "--fast",
        "vllm serve --help",
    ),
    "missing package": (
        front_end("ImportError:", "The model requires the timm library"),
        "missing_package",
        "timm",
        "Install it",
    ),
    "broken library, in the registry's subprocess": (
        [
            *logged(
                "APIServer",
                "registry.py:912",
                "Error in inspecting model architecture 'M'",
                *trace(
                    "subprocess.CalledProcessError: Command '['python']' returned non-zero exit status 1."
                ),
                *FROM,
                *trace(
                    "RuntimeError: Error raised in subprocess:",
                    *trace("ImportError: _C.so: undefined symbol: _Z3op"),
                ),
            ),
            *front_end(
                "pydantic.ValidationError: 1 validation error for ModelConfig",
                "  Value error, Model architectures ['M'] failed to be inspected.",
            ),
        ],
        "broken_library",
        "load: ImportError: _C.so: undefined symbol",
        "built for each other",
    ),
    "gated": (
        [
            *trace("httpx.HTTPStatusError: Client error '401'"),
            *FROM,
            *front_end("OSError: You are trying to access a gated repo."),
        ],
        "missing_checkpoint",
        "'401' | OSError: You are trying to access a gated repo",
        "HF_TOKEN",
    ),
    "wrong weights": (
        engine(*trace("KeyError: 'fc.weight'", through="load_weights")),
        "crash_at_start",
        "'fc.weight'",
        "Check the checkpoint",
    ),
}


def read(lines):
    log = CrashLog()
    for line in lines:
        log.read(line)
    return log


def reason_for(failure, candidate=BASELINE):
    return " ".join(judge(Launch(0, "search", candidate, Measurement(failure=failure)), []).reason.split())


@pytest.mark.parametrize("name", CRASHES)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    before=st.lists(st.sampled_from(HARMLESS), max_size=3),
    after=st.lists(st.sampled_from(AFTERMATH), max_size=3),
)
def test_the_cause_is_quoted_with_fitting_advice_whatever_comes_before_and_after(name, before, after):
    lines, cause, quoted, advice = CRASHES[name]
    failure = read(line for part in (*before, lines, *after) for line in part).cause_of_exit(
        "crash_at_start", 1
    )
    reason = reason_for(failure)
    assert failure.cause == cause
    assert quoted in reason
    assert advice in reason
    assert not any(words in reason for words in ("harmless", "aftermath", "root cause", "cancelled", "draft"))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=False))
def test_the_lines_of_workers_that_fail_together_are_not_mixed_up(random):
    waiting = [
        worker(rank, *trace("AssertionError", source=f"assert r{rank}", through=f"f{rank}"))
        for rank in range(4)
    ]
    lines = []
    while any(waiting):
        lines.append(random.choice(list(filter(None, waiting))).pop(0))
    rank = next(line for line in lines if line.endswith("AssertionError"))[len("(Worker_TP")]
    assert read(lines).cause("crash_at_start").detail.endswith(f"in f{rank}: assert r{rank}")


PIECES = sorted({line for lines, *_ in CRASHES.values() for line in lines})


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(PIECES) | st.text() | st.sampled_from(PIECES).map(lambda line: line * 300),
        max_size=30,
    )
)
def test_any_log_gives_a_short_quote(lines):
    assert 0 < len(read(lines).cause_of_exit("crash_at_start", 1).detail) <= 500


def test_the_cause_outlasts_thousands_of_lines_after_it():
    lines = [*worker(0, *trace(OUT_OF_MEMORY)), *AFTERMATH[1] * 2000]
    assert read(lines).cause("crash_under_load").detail == OUT_OF_MEMORY


@pytest.mark.parametrize("lines", HARMLESS)
def test_an_error_that_the_server_survived_is_no_cause_even_when_there_is_no_other(lines):
    log = read([*LOADING, *lines])
    assert (log.cause("crash_at_start"), log.seems_dead) == (None, False)
    log = read([*LOADING, *lines, *AFTERMATH[-1]])
    assert log.cause_of_exit("crash_at_start", 1) == Failure(
        "crash_at_start", "exit status 1 | last logged: Loading model from scratch..."
    )


def test_a_server_that_became_ready_survived_all_that_it_logged_before():
    log = read(["Fatal Python error: Aborted", "INFO:     Application startup complete."])
    assert (log.cause("crash_under_load"), log.seems_dead) == (None, False)


def test_a_requests_error_is_not_quoted_for_an_engine_that_vanishes_later():
    parser = logged("APIServer", "parser.py:9", "Cannot parse: a reply", *trace("ValueError: a reply"))
    notice = logged("APIServer", "core_client.py:887", "engine core exited unexpectedly", level="WARNING")
    failure = read(["INFO:     Application startup complete.", *parser, *notice]).cause("crash_under_load")
    assert failure.kind == "vanished"
    assert "reply" not in failure.detail


def test_a_stall_quotes_an_error_that_no_work_followed():
    log = read([*LOADING, "Exception in thread Copier:", *trace("ValueError: no buffer")])
    assert log.with_last_error(Failure("stalled", "silence")) == Failure(
        "stalled", "silence | ValueError: no buffer"
    )


def test_a_killed_front_end_is_told_by_its_exit_status():
    assert [read(LOADING).cause_of_exit("crash_at_start", s).kind for s in (-9, 137, 1)] == [
        "killed",
        "killed",
        None,
    ]


def test_only_a_launch_with_a_draft_is_advised_about_it():
    eagle = Candidate(Drafter("eagle3", "org/draft"), 3)
    for name, kind in KINDS.items():
        failure = Failure(kind.cause or "crash_at_start", "x", name)
        assert "draft" not in reason_for(failure)
        assert ("draft" in reason_for(failure, eagle)) == bool(kind.draft_advice)


@pytest.mark.parametrize(
    ("lines", "seems_dead"),
    [
        (["rocBLAS error: No hipBLASLt solution found"], False),
        (["rocBLAS error: Could not initialize Tensile host"], True),
        (child("cpuinfo/cpuinfo.py", "OSError: no cpuid"), False),
        (child("vllm/v1/engine/coordinator.py", "OSError: no socket"), True),
        (["Segmentation fault (core dumped)"], True),
        (["Segmentation fault (core dumped)", "Loading shards:   2% Completed | 3/163"], False),
        (["Segmentation fault (core dumped)", "[aiter] start build [module_moe] under /b"], False),
    ],
)
def test_a_quiet_server_is_given_up_only_if_nothing_shows_that_it_lives(lines, seems_dead):
    assert read([*LOADING, *lines]).seems_dead == seems_dead


def test_a_check_of_aiters_is_the_cause_only_if_a_process_ends_after_it():
    lines = [*LOADING, AITER_CHECK, "[aiter] another worker goes on"]
    assert not read(lines).seems_dead
    assert read([*lines, *died(-6)]).cause("crash_at_start").detail == AITER_CHECK
