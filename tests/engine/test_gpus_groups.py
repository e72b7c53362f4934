from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.engine.gpus import choose_groups
from spectune.engine.smi import Gpu
from spectune.errors import InputError


def node(count=8, busy=()):
    return [
        Gpu(index, "rocm", "MI300X", "gfx942", 196_592, 16_000 if index in busy else 196_309, index)
        for index in range(count)
    ]


def display_adapter(index):
    return Gpu(index, "rocm", "Radeon 610M", "gfx1036", 512, 490, index)


def indices(groups):
    return [[gpu.index for gpu in group] for group in groups]


@pytest.mark.parametrize(
    ("gpus", "selection", "size", "expected"),
    [
        (node(), None, 4, [[0, 1, 2, 3], [4, 5, 6, 7]]),
        (node(6, busy=[1]), None, 2, [[0, 2], [3, 4]]),
        (node(), "0-2,6", 2, [[0, 1], [2, 6]]),
        (node(), " 7, 2 - 3 ,2", 1, [[7], [2], [3]]),
        ([*node(1), display_adapter(1), display_adapter(2)], None, 1, [[0]]),
        ([*node(1, busy=[0]), display_adapter(1)], "1", 1, [[1]]),
        ([], None, 2, [[]]),
    ],
)
def test_groups(gpus, selection, size, expected):
    assert indices(choose_groups(gpus, selection, size)) == expected


@pytest.mark.parametrize(
    ("gpus", "selection", "size", "message"),
    [
        (node(busy=[3]), "2-3", 1, "busy: GPU 3 has 176.4 of 192 GiB in use"),
        (node(2, busy=[0, 1]), None, 1, "Every visible GPU is busy"),
        (node(4, busy=[0]), None, 4, "needs 4 GPUs, and too many are busy: GPU 0"),
        ([*node(1, busy=[0]), display_adapter(1)], None, 1, "needs 1 GPU, and too many are busy"),
        (node(2), None, 4, r"needs 4 GPUs of one type.* 0,1 \(MI300X\)"),
        (node(), "0-2", 2, "needs 2 GPUs, and --gpus names 3"),
        (node(), "0", 2, "needs 2 GPUs, and --gpus names 1"),
        (node(), "6-8", 1, "GPU 8, which was not found"),
        ([], "0", 1, "GPU 0, which was not found.*none"),
        ([*node(1), display_adapter(1)], "0,1", 1, "different types"),
        ([*node(1), replace(node(2)[1], total_mib=24_574, free_mib=24_500)], "0,1", 1, "different types"),
        *(
            (node(), text, 1, "Cannot read --gpus")
            for text in ("", "3-1", "-1", "a", "0,,1", "0-99999999999")
        ),
    ],
)
def test_refusals_name_the_cause(gpus, selection, size, message):
    with pytest.raises(InputError, match=message):
        choose_groups(gpus, selection, size)


def test_a_hidden_gpu_is_refused_with_the_variable_that_hides_it(monkeypatch):
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0,1")
    with pytest.raises(InputError, match=r"GPU 5, which was not found.*HIP_VISIBLE_DEVICES=0,1"):
        choose_groups(node(2), "5", 1)


@settings(derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 7), max_size=4), st.integers(1, 4))
def test_default_groups_are_full_disjoint_free_and_as_many_as_fit(busy, size):
    groups = indices(choose_groups(node(busy=busy), None, size))
    used = [index for group in groups for index in group]
    assert {len(group) for group in groups} == {size}
    assert len(set(used) - busy) == len(used) == (8 - len(busy)) // size * size


@settings(derandomize=True, deadline=None)
@given(st.text("0123456789,- x²", max_size=8))
def test_any_selection_gives_groups_or_an_input_error(selection):
    try:
        groups = choose_groups(node(), selection, 1)
    except InputError as error:
        assert "--gpus" in str(error)
    else:
        assert 1 <= len(groups) == len(set(groups))
