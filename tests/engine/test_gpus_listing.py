import os
import threading

import pytest

from spectune.engine import amd_smi, nvidia_smi
from spectune.engine.gpus import cpu_name, list_gpus, visibility_env, wait_for_memory
from spectune.engine.smi import Gpu
from spectune.errors import InputError
from tests.stand_in.smi import H100, FakeGpu, Machine, uuid

# amd-smi's GPU 0 is HIP's GPU 3, as on real eight-GPU boards.
SHUFFLED = Machine([FakeGpu(hip_id=hip_id) for hip_id in (3, 2, 0, 1)])
NVIDIA = Machine([H100] * 4, "nvidia-smi")
MIXED = Machine([H100, FakeGpu("NVIDIA L4", "8.9", 23_034)], "nvidia-smi")


@pytest.fixture(autouse=True)
def install(monkeypatch, tmp_path):
    """A machine with no driver, tool or visibility variable, and a function that adds them."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(amd_smi, "RENDER_NODES", tmp_path)
    for module in (amd_smi, nvidia_smi):
        monkeypatch.setattr(module, "DRIVER", tmp_path / f"{module.TOOL}.driver")
    for name in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)

    def install(machine, driver=True, **visible):
        machine.install(tmp_path / "bin")
        if driver:
            (tmp_path / f"{machine.tool}.driver").touch()
        for name, value in visible.items():
            monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)

    return install


def ordinals():
    return {gpu.index: gpu.ordinal for gpu in list_gpus()}


def test_a_machine_without_gpus_lists_none():
    assert list_gpus() == []


@pytest.mark.parametrize("wraps_lists", [True, False])
@pytest.mark.parametrize("warning", ["", "WARNING: User is missing the following required groups: [video]"])
def test_amd_gpus_have_name_architecture_and_memory(install, wraps_lists, warning):
    gpus = [FakeGpu(), FakeGpu("AMD Radeon Graphics", "gfx950", 294_896, 1000, product_name="MI355 OAM")]
    install(Machine(gpus, wraps_lists=wraps_lists, warning=warning))
    assert list_gpus() == [
        Gpu(0, "rocm", "AMD Instinct MI300X", "gfx942", 196_592, 196_309, 0),
        Gpu(1, "rocm", "MI355 OAM", "gfx950", 294_896, 293_896, 1),
    ]


def test_nvidia_gpus_have_name_architecture_and_memory(install):
    install(Machine([H100], "nvidia-smi"))
    assert list_gpus() == [Gpu(0, "cuda", "NVIDIA H100 80GB HBM3", "sm_90", 81_559, 81_079, 0)]


@pytest.mark.parametrize("tool", ["amd-smi", "nvidia-smi"])
def test_a_gpu_without_memory_figures_is_listed_and_not_waited_for(install, tool):
    install(Machine([FakeGpu(total_mib=None)], tool))
    gpus = list_gpus()
    assert [(gpu.total_mib, gpu.free_mib) for gpu in gpus] == [(0, 0)]
    assert wait_for_memory(gpus, 0)


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        ({}, {0: 3, 1: 2, 2: 0, 3: 1}),
        ({"HIP": "0,3"}, {2: 0, 0: 3}),
        ({"CUDA": "1"}, {3: 1}),
        ({"HIP": "0", "CUDA": "1"}, {2: 0}),
        ({"ROCR": "3,1"}, {0: 0, 3: 1}),
        ({"ROCR": "3,1", "HIP": "1"}, {3: 1}),
        ({"ROCR": f"{uuid(1)}, 0"}, {1: 0, 2: 1}),
        ({"HIP": uuid(0)}, {0: 3}),
        ({"HIP": "0,9,1"}, {2: 0}),
        ({"HIP": "0,0"}, {2: 0}),
        ({"HIP": ""}, {}),
        ({"HIP": "-1"}, {}),
        ({"ROCR": "", "HIP": "0"}, {}),
    ],
)
def test_rocm_visibility_counts_in_hip_order(install, visible, expected):
    install(SHUFFLED, **visible)
    assert ordinals() == expected


@pytest.mark.parametrize(
    ("visible", "expected"),
    [("2,1", [1, 2]), (uuid(3), [3]), (uuid(2)[:8], [2]), ("1,-1,2", [1]), ("", []), ("NoDevFiles", [])],
)
def test_cuda_visibility_takes_numbers_and_uuids(install, visible, expected):
    install(NVIDIA, CUDA=visible, HIP="0")
    assert [gpu.index for gpu in list_gpus()] == expected


@pytest.mark.parametrize(
    ("machine", "visible", "named"),
    [
        (SHUFFLED, {"ROCR": "2,3", "HIP": "2,3"}, "HIP_VISIBLE_DEVICES=2,3 .* from 0 to 1"),
        (SHUFFLED, {"HIP": "0-3"}, "HIP_VISIBLE_DEVICES=0-3"),
        (NVIDIA, {"CUDA": "GPU-0"}, "CUDA_VISIBLE_DEVICES=GPU-0"),
    ],
)
def test_a_variable_that_selects_nothing_by_mistake_is_named(install, machine, visible, named):
    install(machine, **visible)
    with pytest.raises(InputError, match=named):
        list_gpus()


def test_a_container_with_some_of_the_gpus_numbers_them_from_zero(install, tmp_path):
    install(Machine([FakeGpu(render_node=f"renderD{128 + 8 * index}") for index in range(4)]))
    with pytest.raises(InputError, match="--device /dev/dri"):
        list_gpus()
    (tmp_path / "renderD136").touch()
    (tmp_path / "renderD152").touch()
    assert ordinals() == {1: 0, 3: 1}


def test_a_gpu_that_hip_does_not_know_is_left_out(install):
    install(Machine([FakeGpu(hip_id="N/A"), FakeGpu(hip_id=0xFFFFFFFF), FakeGpu(hip_id=0)]))
    assert ordinals() == {2: 0}


def test_numbers_are_ambiguous_among_unlike_nvidia_gpus(install, monkeypatch):
    install(MIXED, CUDA=uuid(1))
    assert ordinals() == {1: 1}
    install(MIXED, CUDA="1")
    with pytest.raises(InputError, match="CUDA_DEVICE_ORDER=PCI_BUS_ID"):
        list_gpus()
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert ordinals() == {1: 1}


@pytest.mark.parametrize(
    ("machine", "visible"),
    [(SHUFFLED, {}), (SHUFFLED, {"ROCR": "3,1,2", "CUDA": "2,0"}), (NVIDIA, {"CUDA": "3,1"}), (MIXED, {})],
)
def test_under_its_variables_a_server_sees_just_its_group(install, monkeypatch, machine, visible):
    install(machine, **visible)
    for gpu in list_gpus():
        with monkeypatch.context() as server:
            for name, value in visibility_env([gpu]).items():
                server.setenv(name, value)
            assert list_gpus() == [gpu]
            assert os.environ.get("HIP_VISIBLE_DEVICES") in (None, os.environ["CUDA_VISIBLE_DEVICES"])


@pytest.mark.parametrize("tool", ["amd-smi", "nvidia-smi"])
def test_a_failing_tool_is_an_error_only_beside_its_driver(install, tool):
    broken = Machine(tool=tool, error="Driver/library version mismatch")
    install(broken, driver=False)
    assert list_gpus() == []
    install(broken)
    with pytest.raises(InputError, match=f"`{tool} .*version mismatch"):
        list_gpus()


@pytest.mark.parametrize("tool", ["amd-smi", "nvidia-smi"])
@pytest.mark.parametrize("output", ["", "hello", '{"error": "no", "code": 2}', "[1]"])
def test_unreadable_output_is_an_error(install, tmp_path, tool, output):
    install(Machine(tool=tool))
    (tmp_path / "bin" / tool).write_text(f"#!/bin/sh\necho '{output}'\n")
    with pytest.raises(InputError, match="not a list of GPUs"):
        list_gpus()


def test_a_driver_without_its_tool_is_an_error_unless_other_gpus_are_there(install):
    amd_smi.DRIVER.touch()
    with pytest.raises(InputError, match="amd-smi is not on PATH"):
        list_gpus()
    install(NVIDIA)
    assert len(list_gpus()) == 4


def test_accelerators_win_over_the_other_makers_integrated_gpu(install):
    install(Machine([FakeGpu("AMD Radeon Graphics", "gfx1036", 512, 20)]))
    install(NVIDIA)
    assert {gpu.platform for gpu in list_gpus()} == {"cuda"}


@pytest.mark.parametrize("tool", ["amd-smi", "nvidia-smi"])
def test_the_wait_ends_when_the_groups_own_memory_is_back(install, tool):
    install(Machine([FakeGpu(), FakeGpu()], tool))
    first, second = list_gpus()
    install(Machine([FakeGpu(used_mib=300), FakeGpu(used_mib=1000)], tool))
    assert wait_for_memory([first], 0)
    assert not wait_for_memory([first, second], 0)

    install(Machine(tool=tool, error="GPU is resetting"))
    release = threading.Timer(0.2, install, [Machine([FakeGpu(), FakeGpu()], tool)])
    release.start()
    assert wait_for_memory([first, second], 30)
    release.join()


def test_the_cpu_needs_no_variables_and_no_wait():
    assert visibility_env(()) == {}
    assert wait_for_memory((), 0)
    assert cpu_name()
