"""Which environment variables are part of a deployment."""

import re
from collections.abc import Mapping, Sequence

from spectune.errors import InputError
from spectune.search_spaces.secrets import is_secret, is_secret_name

#: Prefixes, by what reads them. From vLLM's source, Dockerfiles and recipes.
_FAMILIES = {
    "vLLM": "VLLM|LMCACHE|SAFETENSORS|TOKENIZERS|RUNAI_STREAMER|XGRAMMAR|LLGUIDANCE",
    "ROCm": "AITER|AMD|AMDGCN|CK|DEBUG_CLR|DEBUG_HIP|FLYDSL|GPU|HIP[A-Z]*|HSA|MIOPEN|TENSILE"
    "|ROC(M|R|P|BLAS|SHMEM|PROFILER)?",
    "CUDA": "CUDA|CUBLAS(LT)?|CUDNN|CUTE_DSL|DG|FLASHINFER|TRTLLM|TILELANG",
    "PyTorch, Triton": "PYTORCH|TORCH[A-Z]*|TRITON|FLASH_ATTENTION|FLA",
    "collectives": "[HNPR]CCL|MSCCL(PP)?|CCL|GLOO|MORI|UMBP|NIXL|NVSHMEM|DEEPEP|UCX|FI_EFA",
    "Mooncake": "MOONCAKE|MC(?!_SID|_TMPDIR)",
    "TPUs": "TPU",
    "CPUs": "OMP|GOMP|KMP|MKL|DNNL|ONEDNN|ZENDNN|MALLOC|TCMALLOC",
    "single models": "B12X|GDN|INKLING|K31|LAMPORT|MONO_(DN|PTPC|R2|SPLIT|UG)|TOKENSPEED|XHS|ZAYA",
}
_NAMES = (
    r"[KQV]_SCALE_CONSTANT|\w+_NUM_THREADS|DISABLE_ADDMM_(HIP|CUDA)_LT|EP_DISABLE_GIN|FI_PROVIDER"
    r"|FORCE_NUM_KV_SPLITS|LD_PRELOAD|NVIDIA_TF32_OVERRIDE|OPTIMIZE_EPILOGUE|PYTHONHASHSEED"
    r"|THP_MEM_ALLOC_ENABLE|USE_DEFAULT_FLA_NORM|WITH_NVIDIA_PEERMEM|KV_OFFLOAD_BACKEND|PYTHONNOUSERSITE"
    r"|TASK_QUEUE_ENABLE|TP_SOCKET_IFNAME"
)
_TUNING = re.compile(rf"({'|'.join(_FAMILIES.values())})_\w+|{_NAMES}", re.ASCII)
_GPU_SELECTION = re.compile(r"\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL")
#: These describe the machine or the image, and would be wrong in another.
_INSTALLATION = re.compile(
    r"(?!HSA_OVERRIDE|VLLM_)[A-Z_]+_(VERSION|BRANCH|COMMIT|REPO)"
    r"|VLLM_(BUILD_\w+|IMAGE_TAG|USAGE_SOURCE|(MAIN_CUDA_)?VERSION)"
    r"|\w+_ROCM_ARCH|GPU_(ARCHS|TARGETS)|CUDA_DEVICE_ORDER"
    r"|(ROCM|ROCSHMEM|HIP|HIP_CLANG|HIP_DEVICE_LIB|HSA|CUDA|CUDNN|NCCL|NVSHMEM|UCX|MORI)_(PATH|HOME|ROOT|DIR)"
)
#: Kubernetes sets these in every pod, for a Service named such as `vllm` or `triton-server`.
_SERVICE_LINK = re.compile(r"\w+_(SERVICE_(HOST|PORT\w*)|PORT_\d+_(TCP|UDP|SCTP)\w*)=.*|\w+_PORT=\w+://.*")
#: spectune reads vLLM's log, so trials get these values in place of the user's.
_DEFAULT_LOGGING = {
    "VLLM_CONFIGURE_LOGGING": "1",
    "VLLM_LOGGING_CONFIG_PATH": "",
    "VLLM_LOGGING_LEVEL": "INFO",
    "VLLM_LOGGING_PREFIX": "",
    "VLLM_LOGGING_STREAM": "ext://sys.stdout",
}
#: Logging, addresses and caches, which often differ from one job to the next.
_WITHOUT_EFFECT = re.compile(
    r"VLLM_(CONFIGURE_LOGGING|LOGGING_\w+|LOG_STATS_INTERVAL|DISABLE_LOG_LOGO|NO_USAGE_STATS|DO_NOT_TRACK"
    r"|RPC_BASE_PATH|CACHE_ROOT|ASSETS_CACHE)|NCCL_DEBUG\w*|(TRITON|TORCH)_HOME|MIOPEN_USER_DB_PATH"
    r"|\w+_(PORT|(HOST|MASTER)_IP|SIDE_CHANNEL_HOST|LOG_LEVEL|CACHE_PATH|WORKSPACE_BASE"
    r"|(CACHE|JIT|EXTENSIONS|LOG|PIPE)_DIR(ECTORY)?)"
)


def is_tuning(name: str, value: str) -> bool:
    """Whether an inherited variable is exported without being asked for."""
    is_of_machine = (
        _GPU_SELECTION.fullmatch(name)
        or _INSTALLATION.fullmatch(name)
        or _SERVICE_LINK.fullmatch(f"{name}={value}")
    )
    # An empty VLLM_API_KEY, once exported, would undo the key that the server is given.
    return bool(_TUNING.fullmatch(name)) and not is_of_machine and bool(value or not is_secret_name(name))


def has_effect(name: str) -> bool:
    """Whether a variable of the deployment can change what a trial measures."""
    return not _WITHOUT_EFFECT.fullmatch(name)


def with_default_logging(env: Mapping[str, str]) -> dict[str, str]:
    return {name: _DEFAULT_LOGGING.get(name, value) for name, value in env.items()}


def chosen_variables(
    inherited: Mapping[str, str], names: Sequence[str], in_command: Mapping[str, str]
) -> dict[str, str]:
    """The variables that the user named with --env, or set inside --vllm."""
    for name in names:
        # What is no name may be a secret, so it is not repeated.
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise InputError("--env takes one variable's name, with no value. Set the value in your shell.")
        if name not in inherited and name not in in_command:
            shown = name if name.isupper() and not is_secret("", name) else "a variable"
            raise InputError(f"--env names {shown}, which is not set. Export it first.")
    chosen = {name: inherited[name] for name in names if name in inherited} | dict(in_command)
    if selection := next(filter(_GPU_SELECTION.fullmatch, chosen), None):
        raise InputError(
            f"{selection} cannot be given with --env or in --vllm, because each trial gets GPUs of its own. "
            "Choose them with --gpus, or export it in your shell."
        )
    return {name: value for name, value in chosen.items() if value or not is_secret_name(name)}
