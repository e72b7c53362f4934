import pytest

from spectune.core.candidate import BASELINE
from spectune.engine.vllm_command import read_command
from spectune.errors import InputError
from spectune.planning.deployment import counted_variables, read_deployment
from spectune.planning.site import survey
from tests.stand_in.scenario import COMMAND

TUNING = """
    AITER_MOE_SORT_BACKEND AMDGCN_USE_BUFFER_OPS AMD_SERIALIZE_KERNEL CUBLAS_WORKSPACE_CONFIG
    CUDA_LAUNCH_BLOCKING DEBUG_HIP_DYNAMIC_QUEUES FLASH_ATTENTION_TRITON_AMD_ENABLE GPU_MAX_HW_QUEUES
    HIPBLASLT_WORKSPACE_SIZE HIP_FORCE_DEV_KERNARG HSA_OVERRIDE_GFX_VERSION K31_KDA8 K_SCALE_CONSTANT
    LD_PRELOAD MC_SLICE_SIZE MIOPEN_FIND_MODE MORI_SHMEM_HEAP_SIZE OMP_NUM_THREADS PYTHONHASHSEED
    PYTORCH_TUNABLEOP_ENABLED RCCL_MSCCL_ENABLE ROCBLAS_USE_HIPBLASLT SAFETENSORS_FAST_GPU
    TORCHINDUCTOR_MAX_AUTOTUNE TORCH_BLAS_PREFER_HIPBLASLT TRITON_HIP_USE_ASYNC_COPY UCX_TLS VLLM_PORT
    TORCH_CUDA_ARCH_LIST VLLM_DP_SESSION_AFFINITY_KEY VLLM_FLASH_ATTN_VERSION
"""
OF_THE_MACHINE = """
    CUDA_DEVICE_ORDER CUDA_HOME CUDA_VERSION CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL HIP_DEVICE_LIB_PATH
    HIP_VISIBLE_DEVICES LD_LIBRARY_PATH NCCL_VERSION PYTORCH_ROCM_ARCH ROCM_PATH ROCR_VISIBLE_DEVICES
    TRITON_SERVER_SERVICE_PORT_HTTP VLLM_BUILD_COMMIT VLLM_PORT_8000_TCP_ADDR VLLM_SERVICE_HOST
"""


def test_what_tunes_is_exported_and_what_describes_the_machine_is_not(monkeypatch):
    for name in (TUNING + OF_THE_MACHINE).split():
        monkeypatch.setenv(name, "on-2")
    monkeypatch.setenv("VLLM_API_KEY", "")
    exported = read_deployment("m", []).env.keys()
    assert exported >= set(TUNING.split())
    assert not exported & {*OF_THE_MACHINE.split(), "VLLM_API_KEY"}


def test_the_port_of_a_kubernetes_service_reaches_no_trial_and_no_export(monkeypatch):
    monkeypatch.setenv("VLLM_PORT", "tcp://10.0.0.1:8000")
    assert "VLLM_PORT" not in read_deployment("m", []).env
    assert survey(COMMAND, None, 1).places[0].command[:3] == ("env", "-u", "VLLM_PORT")


def test_named_variables_are_added_and_their_secrets_asked_for(monkeypatch):
    named = {"MY_KNOB": "2", "MY_TOKEN": "hush-1", "MY_URL": "redis://:hush-2@host"}
    for name, value in named.items():
        monkeypatch.setenv(name, value)
    deployment = read_deployment("m", [], "env HF_TOKEN=hush-3 OTHER=3 vllm", list(named))
    assert deployment.env.items() >= {"MY_KNOB": "2", "OTHER": "3"}.items()
    assert deployment.secret_variables == ("MY_TOKEN", "MY_URL", "HF_TOKEN")
    assert deployment.trial_env(BASELINE).items() >= {**named, "HF_TOKEN": "hush-3"}.items()
    assert {"hush-1", "hush-2", "hush-3"} <= set(deployment.secret_values)
    assert "hush" not in repr(deployment)


def test_a_variable_that_the_command_unsets_is_not_exported(monkeypatch):
    monkeypatch.setenv("GPU_MAX_HW_QUEUES", "1")
    assert "GPU_MAX_HW_QUEUES" not in read_deployment("m", [], "env -u GPU_MAX_HW_QUEUES vllm").env


@pytest.mark.parametrize(
    ("vllm", "names", "message"),
    [
        ("vllm", ["NOT_SET_HERE"], "NOT_SET_HERE, which is not set"),
        ("vllm", ["MY_TOKEN=hush"], "with no value"),
        ("vllm", ["hush"], "not set"),
        ("env HIP_VISIBLE_DEVICES=1 vllm", [], "--gpus"),
        ("env -i A=hush vllm", [], "env -i"),
    ],
)
def test_a_variable_that_cannot_be_carried_is_refused(vllm, names, message):
    with pytest.raises(InputError, match=message) as error:
        read_deployment("m", [], vllm, names)
    assert "hush" not in str(error.value)


@pytest.mark.parametrize(
    ("command", "words", "variables"),
    [
        ("env A=1 'B=x y' vllm", "vllm", {"A": "1", "B": "x y"}),
        ("numactl -N 0 /usr/bin/env A=b=c vllm", "numactl -N 0 vllm", {"A": "b=c"}),
        ("env -u B A=1 PATH=/bin wrapper C=2", "env -u B PATH=/bin wrapper C=2", {"A": "1"}),
    ],
)
def test_variables_are_taken_out_of_the_command(command, words, variables):
    assert read_command(command) == (tuple(words.split()), variables)


@pytest.mark.parametrize(
    "name",
    [
        *("MIOPEN_USER_DB_PATH", "TRITON_HOME", "TORCH_HOME", "TORCH_EXTENSIONS_DIR"),
        *("FLASHINFER_WORKSPACE_BASE", "CUDA_MPS_PIPE_DIRECTORY", "AITER_LOG_LEVEL", "AMD_LOG_LEVEL"),
        *("VLLM_NIXL_SIDE_CHANNEL_HOST", "VLLM_DP_MASTER_IP", "VLLM_HOST_IP"),
    ],
)
def test_a_jobs_own_paths_addresses_and_log_levels_are_exported_and_do_not_count(monkeypatch, name):
    monkeypatch.setenv(name, "of-this-job")
    env = read_deployment("m", []).env
    assert name in env.keys() - counted_variables(env).keys()
