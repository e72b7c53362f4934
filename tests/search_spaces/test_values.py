import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.search_spaces.values import parse_number, parse_ranges


@pytest.mark.parametrize(
    ("text", "number"),
    [(0.8, 0.8), (".5", 0.5), ("8k", 8000), ("8K", 8192), ("1.5m", 1_500_000), ("2G", 2**31), ("auto", None)],
)
def test_numbers_are_read_as_vllm_reads_them(text, number):
    assert parse_number(text) == number


@settings(derandomize=True, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 5)), min_size=1))
def test_ranges_give_each_number_once_and_in_order(spans):
    text = ", ".join(f"{first}-{first + more}" if more else str(first) for first, more in spans)
    numbers = [number for first, more in spans for number in range(first, first + more + 1)]
    assert parse_ranges(text) == sorted(set(numbers), key=numbers.index)
