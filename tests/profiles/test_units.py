import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spectune.profiles.profile import LatencyLimit, Load, ProfileError
from spectune.profiles.units import MAX_SECONDS, parse_duration, parse_limit, parse_loads
from tests.profiles.prompt_files import seeded


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("2h", 7200), ("1h30m", 5400), ("90s", 90), ("500ms", 0.5), (" 1.5 H ", 5400), ("1 hour 5 min", 3900)],
)
def test_durations_are_seconds(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text",
    ["", "90", "0s", "-5s", "nan", "infs", "1e9s", "1h30", "1m30m", "1,5h", "2 weeks", "400d", "9" * 400],
)
def test_unclear_or_absurd_durations_are_refused(text):
    with pytest.raises(ProfileError, match="duration"):
        parse_duration(text)


@seeded
@given(st.integers(0, 999), st.integers(0, 99), st.integers(0, 99), st.integers(1, 9999))
def test_a_duration_is_the_sum_of_its_parts(hours, minutes, seconds, milliseconds):
    total = parse_duration(f"{hours}h{minutes}m{seconds}s{milliseconds}ms")
    assert total == pytest.approx(hours * 3600 + minutes * 60 + seconds + milliseconds / 1000, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("ttft_p95<500ms", LatencyLimit("ttft", 95, 500)),
        (" TPOT_P99.9 <= 0.05 s", LatencyLimit("tpot", 99.9, 50)),
        ("e2el_p50<1m", LatencyLimit("e2e", 50, 60_000)),
    ],
)
def test_limits_are_milliseconds(text, limit):
    assert parse_limit(text) == limit


@pytest.mark.parametrize(
    "text",
    [
        "ttft_p95",
        "ttft<1s",
        "ttft_p95>1s",
        "itl_p95<1s",
        "ttft_p0<1s",
        "ttft_p999<1s",
        "e2e_p95<500",
        "e2e_p9<0s",
    ],
)
def test_unclear_limits_are_refused(text):
    with pytest.raises(ProfileError):
        parse_limit(text)


@seeded
@given(st.sampled_from(["ttft", "tpot", "e2e"]), st.integers(1, 1000), st.integers(1, 999_999))
def test_a_limit_reads_back_from_its_label(metric, tenths, milliseconds):
    limit = LatencyLimit(metric, tenths / 10, milliseconds)
    assert parse_limit(limit.label) == limit


@seeded
@given(st.lists(st.sampled_from([*"0159.,-e <", "ms", "s", "h", "nan", "²"]), max_size=6).map("".join))
def test_any_text_gives_a_value_in_range_or_a_message(text):
    with contextlib.suppress(ProfileError):
        assert 0 < parse_duration(text) <= MAX_SECONDS
    with contextlib.suppress(ProfileError):
        assert parse_limit(f"ttft_p95<{text}").limit_ms > 0
    with contextlib.suppress(ProfileError):
        assert all(load.request_rate > 0 for load in parse_loads(None, text))


def test_loads_keep_their_order():
    assert parse_loads("8, 1", None) == (Load(concurrency=8), Load(concurrency=1))
    assert parse_loads(None, "0.5,4") == (Load(request_rate=0.5), Load(request_rate=4))
    assert parse_loads(None, None) == ()


@pytest.mark.parametrize(
    ("concurrency", "rate"),
    [
        ("1", "1"),
        *((text, None) for text in ["", "0", "-1", "1.5", "8,8", "1,,8", "1,024", "1000000"]),
        *((None, text) for text in ["0", "nan", "inf", "-2", "2,2.0", "99999999"]),
    ],
)
def test_bad_loads_are_refused(concurrency, rate):
    with pytest.raises(ProfileError):
        parse_loads(concurrency, rate)
