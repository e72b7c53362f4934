"""Logs written in the shape of real ones: crashes, and what can come before and after them."""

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
