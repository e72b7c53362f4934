"""Logs in the shape of vLLM's, and the cause and advice that each must give."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.launch import Launch
from spectune.core.measurement import Failure, Measurement
from spectune.decide.judging import judge
from spectune.engine.crash_log import CrashLog
from spectune.engine.failure_kinds import KINDS
from spectune.search_spaces.drafter import Drafter
from tests.engine.crash_logs import (
    AFTERMATH,
    AITER_CHECK,
    CRASHES,
    HARMLESS,
    LOADING,
    OUT_OF_MEMORY,
    child,
    died,
    logged,
    trace,
    worker,
)


def read(lines):
    log = CrashLog()
    for line in lines:
        log.read(line)
    return log


def reason_for(failure, candidate=BASELINE):
    return " ".join(judge(Launch(0, "search", candidate, Measurement(failure=failure))).reason.split())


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


def test_a_warning_that_the_file_limit_could_not_be_raised_is_no_shortage():
    log = CrashLog()
    log.read(
        "(APIServer pid=7) WARNING 01-04 19:05:37 [system_utils.py:255] Found ulimit of 20000 and failed to "
        "increase it. This can cause errors like `OSError: [Errno 24] Too many open files`.\n"
    )
    assert log.shortage is None
    log.read("OSError: [Errno 24] Too many open files\n")
    assert log.shortage
