from dataclasses import replace

import pytest

from benchmarks.search import Search
from spectune.core.candidate import BASELINE
from spectune.core.causes import CAUSES, Cause
from spectune.decide.launch_counts import SAMPLERS
from spectune.decide.observation import Observation
from spectune.search_spaces.drafter import Drafter

EAGLE = Drafter("eagle3", "org/eagle", tuple(range(1, 16)))
BACKENDS = ({"attention_backend": "A"}, {"attention_backend": "B"}, {"attention_backend": "C"})


@pytest.fixture
def launches(measure, finish):
    """The speculative launches of a search in which `cause_of` says which candidates fail."""

    def run(cause_of, drafter=EAGLE, sampler="guided"):
        def observe(candidate):
            cause = candidate.drafter and cause_of(candidate)
            return Observation(candidate, "failed", cause=cause) if cause else measure(candidate)

        return [o.candidate for o in finish(Search([drafter], sampler=sampler), observe)[1:]]

    return run


def backend(candidate):
    return candidate.drafter and candidate.drafter.options.get("attention_backend")


@pytest.mark.parametrize(
    "cause",
    [
        "wrong_output",
        "missing_package",
        "missing_checkpoint",
        "broken_library",
        "never_accepted",
        "no_drafts",
        "short_context",
        "looping",
        "broken_structure",
        "failed_requests",
        "start_timeout",
    ],
)
def test_some_failures_condemn_the_drafter(cause, launches):
    assert len(launches(lambda _: cause)) == 1


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_remembers_failures(sampler, launches):
    assert len(launches(lambda _: "wrong_output", sampler=sampler)) == 1


@pytest.mark.parametrize(
    "cause", ["out_of_memory", "crash_at_start", "crash_under_load", "stalled", "unsupported"]
)
def test_other_failures_get_one_try_at_a_much_smaller_length(cause, launches):
    first, second = launches(lambda _: cause)
    assert second.length <= first.length / 2


def test_a_drafter_that_works_only_at_small_lengths_fails_at_most_twice(launches):
    lengths = [c.length for c in launches(lambda c: "out_of_memory" if c.length > 2 else None)]
    assert 2 in lengths
    assert sum(length > 2 for length in lengths) <= 2


@pytest.mark.parametrize("cause", ["port_taken", "worker_lost", "node_lost"])
def test_a_launch_that_was_lost_by_accident_is_made_again(cause, launches):
    causes = iter([cause])
    first, second, *_ = launches(lambda _: next(causes, None))
    assert first == second


def test_endless_accidents_end_the_search(launches):
    assert len(launches(lambda _: "node_lost")) == 3


def test_every_cause_has_its_handling():
    assert set(CAUSES) == set(Cause)


def test_a_baseline_on_a_lost_node_is_launched_again():
    search = Search([EAGLE])
    search.tell(Observation(search.ask(), "failed", cause="node_lost"))
    assert search.ask() == BASELINE


def test_fallbacks_are_tried_in_turn_and_the_working_one_is_searched(launches):
    launched = launches(lambda c: backend(c) != "B" and "wrong_output", replace(EAGLE, fallbacks=BACKENDS))
    assert [backend(c) for c in launched[:2]] == [None, "A"]
    assert {backend(c) for c in launched[2:]} == {"B"}
    assert len(launched) > 3


def test_collapsed_acceptance_brings_a_fallback(measure, finish):
    search = Search([replace(EAGLE, fallbacks=BACKENDS)])
    seen = finish(search, lambda c: measure(c, rate=0.8 if backend(c) else 0.1))
    assert backend(seen[1].candidate) is None
    assert {backend(o.candidate) for o in seen[2:]} == {"A"}


def test_a_rejected_score_does_not_discourage_the_search(measure, finish):
    def observe(candidate, score):
        if candidate.drafter and candidate.drafter.method == "mtp":
            return measure(candidate, status="rejected", cause="wrong_output", score=score)
        return measure(candidate)

    space = [replace(EAGLE, method="mtp"), EAGLE]
    fast, slow = (finish(Search(space), lambda c, s=s: observe(c, s)) for s in (9000, 1))
    assert [o.candidate for o in fast] == [o.candidate for o in slow]
