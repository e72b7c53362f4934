from dataclasses import replace

import pytest

from benchmarks.search import Search
from spectune.core.candidate import BASELINE, Candidate
from spectune.search_spaces.drafter import Drafter

LENGTHS = tuple(range(1, 16))
EAGLE = Drafter("eagle3", "org/eagle", LENGTHS)
MTP = Drafter("mtp", None, LENGTHS)
DFLASH = Drafter("dflash", None, LENGTHS)
VARIANTS = ({"draft_sample_method": "probabilistic"}, {"rejection_sample_method": "block"})


def best(observations):
    return max(observations, key=lambda observation: observation.score)


@pytest.mark.parametrize("slope", [0.005, 0.05, 0.2, 0.5, 1.2])
@pytest.mark.parametrize(("method", "share"), [("mtp", 1), ("dflash", 1), ("ngram", 0.3), ("unheard_of", 1)])
def test_finds_the_best_length_in_few_launches(method, share, slope, measure, finish):
    drafter = Drafter(method, None, LENGTHS)
    seen = finish(Search([drafter]), lambda c: measure(c, slope=slope, share=share))
    grid = [measure(Candidate(drafter, length), slope=slope, share=share) for length in LENGTHS]
    assert best(seen).score >= 0.98 * best(grid).score
    assert len(seen) - 1 <= 5


def test_searches_without_acceptance(measure, finish):
    seen = finish(Search([MTP]), lambda c: replace(measure(c, slope=0.3), acceptance=()))
    assert best(seen).score >= 0.97 * max(measure(Candidate(MTP, k), slope=0.3).score for k in LENGTHS)


def test_a_clearly_worse_drafter_is_launched_once(measure, finish):
    seen = finish(Search([EAGLE, MTP]), lambda c: measure(c, rate=0.5 if c.drafter == EAGLE else 0.9))
    assert sum(o.candidate.drafter == EAGLE for o in seen) == 1


def test_a_pruned_trial_teaches_acceptance(measure):
    def next_length(rate):
        pruned = measure(Candidate(MTP, 5), rate=rate, status="pruned")
        return Search([MTP], history=[measure(BASELINE), pruned]).ask().length

    assert next_length(0.5) < 5 < next_length(0.95)


def test_noise_stops_the_search_sooner(measure, finish):
    precise, noisy = (
        finish(Search([EAGLE, MTP]), lambda c, error=error: measure(c, score_error=error))
        for error in (0, 0.1)
    )
    assert len(noisy) <= 5 < len(precise)


def test_noise_does_not_hide_a_length_that_is_far_too_long(measure, finish):
    seen = finish(Search([MTP]), lambda c: measure(c, rate=0.7, slope=0.4, score_error=0.08))
    assert best(seen).candidate.length in (1, 2, 3)


def test_idle_slots_get_each_drafter_once_and_then_wait():
    search = Search([EAGLE, MTP])
    assert [candidate.drafter for candidate in iter(search.ask, None)] == [None, EAGLE, MTP]


def test_launches_in_flight_lower_the_worth_of_their_neighbours(measure):
    search = Search([MTP], history=[measure(BASELINE), measure(Candidate(MTP, 15))])
    assert 2 <= len(list(iter(search.ask, None))) <= 6


def test_goodput_of_zero_is_searched_like_any_score(measure, finish):
    seen = finish(Search([MTP]), lambda c: measure(c) if c.drafter else measure(c, score=0))
    assert best(seen).score >= 0.97 * max(measure(Candidate(MTP, k)).score for k in LENGTHS)
    assert len(finish(Search([MTP]), lambda c: measure(c, score=0))) <= 4


def test_only_the_leader_tries_its_variants_last_and_at_its_best_length(measure, finish):
    space = [replace(drafter, variants=VARIANTS) for drafter in (EAGLE, MTP)]
    seen = finish(Search(space), lambda c: measure(c, rate=0.8 if c.drafter and c.drafter.draft else 0.6))
    length = best(seen[:-2]).candidate.length
    assert [o.candidate for o in seen[-2:]] == [Candidate(EAGLE.with_options(v), length) for v in VARIANTS]
    assert not any(o.candidate.drafter.options for o in seen[1:-2])


def test_variants_wait_for_the_length_search(measure):
    search = Search([replace(MTP, variants=VARIANTS)], history=[measure(BASELINE)])
    search.tell(measure(search.ask()))
    waiting = list(iter(search.ask, None))
    assert waiting
    assert not any(candidate.drafter.options for candidate in waiting)


def test_no_variants_when_the_baseline_wins(measure, finish):
    seen = finish(Search([replace(MTP, variants=VARIANTS)]), lambda c: measure(c, slope=2))
    assert not any(o.candidate.drafter.options for o in seen[1:])


def test_looks_between_two_lengths_that_a_cliff_divides(measure, finish):
    def observe(candidate):
        free = measure(candidate, slope=0)
        return replace(free, score=free.score / (1 + 0.8 * max(candidate.length - 2, 0)))

    assert best(finish(Search([MTP]), observe)).candidate.length == 2


def test_a_rough_launch_that_was_cut_short_does_not_end_the_search(measure):
    pruned = measure(Candidate(DFLASH, 8), rate=0.6, slope=1.0, status="pruned", score_error=0.15)
    assert Search([DFLASH], history=[measure(BASELINE), pruned]).ask().length <= 2


def test_looks_beside_the_leader_where_cost_may_jump(measure):
    short, leader, long = (measure(Candidate(DFLASH, length), slope=0.08) for length in (3, 4, 8))
    history = [measure(BASELINE), replace(long, score=long.score / 3.5), short, leader]
    assert Search([DFLASH], history=history).ask() == Candidate(DFLASH, 5)
