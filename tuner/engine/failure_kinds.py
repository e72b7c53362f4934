"""The kinds of crash that call for advice of their own, each with the words that give it away."""

import re
from collections.abc import Set
from dataclasses import dataclass, replace

from spectune.core.causes import Cause
from spectune.core.measurement import Failure
from spectune.engine.tracebacks import quote

_OUT_OF_MEMORY = (
    r"OutOfMemory|[Oo]ut of memory|STATUS_ERROR_OUT_OF_RESOURCES|ALLOC_FAILED|Failed to CUDA calloc"
)


@dataclass(frozen=True)
class Kind:
    sign: str
    #: None leaves it a crash.
    cause: Cause | None = None
    #: None leaves the advice to the cause.
    advice: str | None = None
    #: Takes the place of `advice` for a launch with a draft checkpoint.
    draft_advice: str | None = None
    #: If any are given, the traceback must pass through one of these functions or packages.
    within: tuple[str, ...] = ()
    #: One process's death brings this about in the others.
    spreads: bool = False


_WRONG_WEIGHTS = Kind(
    r"Attempted to load weight|size mismatch for|no module or parameter named|not initialized from check",
    advice="The weights do not fit the model as vLLM builds it. Check the checkpoint, or try another vLLM.",
    draft_advice="Check that the draft was trained for this target and this method.",
)
_AITER_KERNEL = Kind(
    r"\[AITER\] ",
    advice="An AITER kernel failed, or there is none for these shapes. Try another attention backend, or "
    "turn off that part of AITER, as with VLLM_ROCM_USE_AITER_MOE=0.",
)
#: What the machine can run short of. Libraries survive that, and then fail in ways that do not name it.
_SHORTAGES = {
    "shared_memory": Kind(
        r"Insufficient space in /dev/shm|creating shared memory segment|(?:/dev/shm|</torch_).*No space left",
        Cause.DISK_FULL,
        "Give /dev/shm more room (in Docker, --shm-size or --ipc=host), then run the same command again.",
    ),
    "disk": Kind(
        r"No space left on device|(?:Disk q|Q)uota exceeded|[Nn]ot enough free disk space|or disk is full",
        Cause.DISK_FULL,
    ),
    "file_size": Kind(
        r"File too large|File size limit exceeded|SIGXFSZ",
        Cause.DISK_FULL,
        "Raise the limit on a file's size (ulimit -f), then run the same command again.",
    ),
    "open_files": Kind(r"[Tt]oo many open files|^socket\.accept\(\) out of system", Cause.OPEN_FILE_LIMIT),
}
#: The first that fits counts. Studies store the names.
KINDS = {
    "port": Kind(r"[Aa]ddress already in use|EADDRINUSE", Cause.PORT_TAKEN),
    **_SHORTAGES,
    "read_only": Kind(r"OSError: \[Errno 30\] Read-only file system", Cause.MACHINE_ERROR),
    # Before the GPU's memory, because Inductor raises this as an OutOfMemoryError.
    "kernel_limit": Kind(
        r"out of resource: |OutOfResources",
        advice="A Triton kernel needs more on-chip resources than this GPU has, which no memory "
        "setting changes. "
        "Try another attention backend or vLLM version.",
    ),
    # From 0.36 the default --gpu-memory-utilization is 1, and vLLM says when it cannot be raised.
    "kv_cache_at_limit": Kind(
        r"KV cache already takes all device memory",
        Cause.OUT_OF_MEMORY,
        "Lower --max-model-len or --max-num-seqs, or raise --tensor-parallel-size, after `--`.",
    ),
    "kv_cache": Kind(
        r"larger than the available KV cache|can be stored in KV cache",
        Cause.OUT_OF_MEMORY,
        "Lower --max-model-len, or raise --gpu-memory-utilization, after `--`.",
    ),
    "no_kv_cache": Kind(
        r"No available memory for the cache|to serve even a single token|leaving none for the KV cache",
        Cause.OUT_OF_MEMORY,
        "Raise --gpu-memory-utilization or --tensor-parallel-size, or lower "
        "--max-num-batched-tokens, after `--`.",
    ),
    "state_cache": Kind(
        r"exceeds available Mamba cache blocks",
        Cause.OUT_OF_MEMORY,
        "Lower --max-num-seqs, or raise --gpu-memory-utilization if it is below 1, after `--`.",
    ),
    "memory_in_use": Kind(
        r"on startup is less than",
        Cause.OUT_OF_MEMORY,
        "Stop whatever else holds that memory, or lower --gpu-memory-utilization, after `--`.",
    ),
    "host_memory": Kind(
        r"[Cc]an(?:not|'t) allocate memory|\b_?(?:Array)?MemoryError|bad_alloc|Available memory on node",
        Cause.OUT_OF_MEMORY,
        "The host's memory ran out. Free some, or raise the container's limit.",
    ),
    "weights_memory": Kind(
        _OUT_OF_MEMORY,
        Cause.OUT_OF_MEMORY,
        "The weights do not fit. Raise --tensor-parallel-size, after `--`, or use a quantized checkpoint.",
        "The draft's weights do not fit beside the target's. Raise --tensor-parallel-size, after `--`.",
        within=("load_model", "load_weights", "create_weights"),
    ),
    "graph_memory": Kind(
        _OUT_OF_MEMORY,
        Cause.OUT_OF_MEMORY,
        "The graphs do not fit. Lower --max-cudagraph-capture-size or --gpu-memory-utilization, after `--`.",
        within=("capture_model", "profile_cudagraph_memory"),
    ),
    # The KV cache does not exist yet, so its share makes no difference.
    "batch_memory": Kind(
        _OUT_OF_MEMORY,
        Cause.OUT_OF_MEMORY,
        "The largest batch does not fit. Lower --max-num-batched-tokens or --max-num-seqs, after `--`.",
        within=("determine_available_memory", "profile_run"),
    ),
    "working_memory": Kind(
        _OUT_OF_MEMORY,
        Cause.OUT_OF_MEMORY,
        "Lower --gpu-memory-utilization to leave room beside the KV cache, or lower --max-num-seqs or "
        "--max-model-len, after `--`.",
    ),
    "aiter_build": Kind(
        r"\[aiter\] build|aiter\.jit\.module_|building extension 'module_",
        advice="AITER could not build a kernel. Check that it fits this ROCm and GPU, or set "
        "VLLM_ROCM_USE_AITER=0.",
    ),
    "no_compiler": Kind(
        r"Failed to find C compiler|InvalidCxxCompiler|Python\.h: No such file",
        advice="vLLM compiles kernels as it starts. Install a C and C++ compiler and Python's "
        "headers beside it.",
    ),
    "broken_library": Kind(
        r"undefined symbol|cannot open shared object|cannot import name|version `\w+[\d.]+' not found"
        r"|No module named 'vllm\.|'_OpNamespace' '\w+' object has no",
        Cause.BROKEN_LIBRARY,
    ),
    "missing_package": Kind(
        r"ModuleNotFoundError|ImportError|PackageNotFoundError|[Pp]lease install", Cause.MISSING_PACKAGE
    ),
    "missing_checkpoint": Kind(
        r"[Gg]ated ?[Rr]epo|(?:Repository|Revision|Entry)NotFound|Invalid repository ID|Repo id must"
        r"|is not a local folder|does not appear to have a file|Cannot find any model weights",
        Cause.MISSING_CHECKPOINT,
    ),
    "damaged_checkpoint": Kind(
        r"SafetensorError", advice="A weights file is damaged or incomplete. Download the checkpoint again."
    ),
    "wrong_gpu": Kind(
        r"no kernel image|invalid device function|NoBinaryForGpu|INVALID_ISA|kernel image is invalid"
        r"|TensileLibrary",
        advice="This build has no kernels for this GPU. Use a vLLM image or wheel that was made for it.",
    ),
    "no_gpu": Kind(
        r"No (?:HIP|CUDA) GPUs|no GPU is found|Failed to infer device type|invalid device ordinal|/dev/kfd",
        advice="vLLM cannot reach the GPUs. Check the driver, and the devices that its container is given.",
    ),
    "kernel_build": Kind(
        r"CompilationError|CompileTimeAssertion|PassManager|LLVM ERROR|PTXASError|[Nn]inja"
        r"|building extension",
        advice="A kernel did not compile. Try another attention backend or vLLM version.",
    ),
    "torch_compile": Kind(
        r"torch\._(?:dynamo|inductor)\.",
        advice="torch.compile failed. Try another vLLM version, or --enforce-eager after `--`, which "
        "is slower.",
    ),
    "gpu_fault": Kind(
        r"Memory access fault|HSA_STATUS_ERROR|HW Exception|illegal (?:memory access|instruction was)"
        r"|device-side assert|launch failure|misaligned address|hipErrorIllegal|hipErrorLaunch",
        advice="A GPU kernel faulted. Try another attention backend or vLLM version.",
    ),
    "collective": Kind(
        r"[NR]CCL [Ee]rror|Watchdog caught|DistBackendError|DistNetworkError|DistStoreError",
        advice="The workers could not reach each other. Run again with NCCL_DEBUG=INFO, and read the log.",
        spreads=True,
    ),
    "hung_worker": Kind(
        r"RPC call to \w+ timed out",
        advice="A worker hung. Try another attention backend, or raise "
        "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS if it "
        "was compiling.",
        spreads=True,
    ),
    "killed": Kind(
        r"killed by SIGKILL",
        advice="That is usually the kernel, when the host's memory runs out. Check dmesg and the "
        "container's limit.",
    ),
    "bus_error": Kind(
        r"SIGBUS|Bus error",
        advice="That is usually a full /dev/shm. In Docker, set --shm-size or --ipc=host.",
    ),
    # These say "not supported" of a kernel, which is no refusal of the settings.
    "aiter_check": _AITER_KERNEL,
    "aiter_call": replace(_AITER_KERNEL, sign=".", within=("aiter",), spreads=True),
    "gpu_call": Kind(
        r"(?:HIP|CUDA) error: operation not (?:supported|permitted)|BLAS_STATUS_",
        advice="The GPU's runtime refused a call. Try another attention backend or vLLM version.",
        spreads=True,
    ),
    "native_crash": Kind(
        r"Segmentation fault|Segfault|killed by SIG(?:SEGV|ABRT|ILL|FPE)|Fatal Python error",
        advice="Native code crashed. Try another attention backend or vLLM version.",
        spreads=True,
    ),
    "vanished": Kind(
        r"(?:died|exited) unexpectedly",
        advice="It left no error. Check dmesg for a GPU reset, or for a kill when the host's memory ran out.",
    ),
    "custom_code": Kind(
        r"contains custom code",
        Cause.UNSUPPORTED,
        "If you trust that code, add --trust-remote-code after `--`.",
    ),
    "new_architecture": Kind(
        r"does not recognize this architecture|architectures .* are not supported",
        Cause.UNSUPPORTED,
        "This checkpoint may need a newer vLLM or Transformers.",
    ),
    "unsupported": Kind(
        r"NotImplementedError|validation errors? for|: error: (?:unrecognized|argument)|not supported"
        r"|[Uu]nsupported"
        r"|does not support|is not valid for this configuration|No valid attention backend",
        Cause.UNSUPPORTED,
    ),
    "wrong_weights": _WRONG_WEIGHTS,
    "unloadable_weights": replace(
        _WRONG_WEIGHTS, sign=r"AssertionError|KeyError|size|shape", within=("load_weights",)
    ),
    "assertion": Kind(
        r"AssertionError",
        advice="A check inside vLLM or a library failed. Try another attention backend or vLLM version.",
        spreads=True,
    ),
}


def _name_of(parts: list[str], visited: Set[str]) -> str | None:
    text = "\n".join(parts)
    fitting = (name for name, kind in KINDS.items() if not kind.within or not visited.isdisjoint(kind.within))
    return next((name for name in fitting if re.search(KINDS[name].sign, text)), None)


def kind_of(parts: list[str], visited: Set[str]) -> Kind | None:
    return KINDS.get(_name_of(parts, visited) or "")


def shortage_in(text: str) -> Failure | None:
    for name, kind in _SHORTAGES.items():
        if kind.cause and re.search(kind.sign, text):
            return Failure(kind.cause, quote([text.strip()]), name)
    return None


def classify(crash: Cause, parts: list[str], visited: Set[str]) -> Failure:
    name = _name_of(parts, visited)
    return Failure((KINDS[name].cause if name else None) or crash, quote(parts), name)
