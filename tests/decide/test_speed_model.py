from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.core.candidate import BASELINE, Candidate
from spectune.decide.observation import Observation
from spectune.decide.speed_model import predict
from spectune.search_spaces.drafter import Drafter

MTP = Drafter("mtp", None, tuple(range(1, 11)))
EAGLE = Drafter("eagle3", "org/eagle", tuple(range(1, 11)))


@pytest.mark.parametrize("share", [1, 0.3])
def test_two_launches_predict_the_other_lengths(share, measure):
    seen = [measure(c, share=share) for c in (BASELINE, Candidate(MTP, 2), Candidate(MTP, 7))]
    forecasts = predict([MTP, EAGLE], seen)
    assert list(forecasts) == [Candidate(MTP, length) for length in MTP.lengths]
    for candidate, forecast in forecasts.items():
        truth = measure(candidate, share=share).score / 100
        assert forecast.low < truth < forecast.high
        assert forecast.value == pytest.approx(truth, rel=0.06)


def test_intervals_widen_with_distance_and_with_noise(measure):
    def width(length, error):
        seen = [measure(c, score_error=error) for c in (BASELINE, Candidate(MTP, 3))]
        forecast = predict([MTP], seen)[Candidate(MTP, length)]
        return forecast.high / forecast.low

    assert width(3, 0) < width(4, 0) < width(10, 0)
    assert width(3, 0) < 1.1 < 1.4 < width(3, 0.1)


def test_one_drafter_teaches_the_cost_of_verifying_to_another(measure):
    def forecast(slope):
        eagle = [measure(Candidate(EAGLE, length), slope=slope) for length in (1, 4, 10)]
        seen = [measure(BASELINE), measure(Candidate(MTP, 1)), *eagle]
        return predict([MTP, EAGLE], seen)[Candidate(MTP, 10)].value

    assert forecast(0.01) > 1.3 * forecast(0.25)


def test_nothing_is_predicted_without_a_baseline_or_from_a_rejected_launch(measure):
    assert predict([MTP], [measure(Candidate(MTP, 3))]) == {}
    assert predict([MTP], [measure(BASELINE), measure(Candidate(MTP, 3), status="rejected")]) == {}


def test_a_measured_fallback_is_predicted(measure):
    drafter = replace(MTP, fallbacks=({"attention_backend": "TRITON_ATTN"},))
    fallback = drafter.with_options(drafter.fallbacks[0])
    forecasts = predict([drafter], [measure(BASELINE), measure(Candidate(fallback, 3))])
    assert set(forecasts) == {Candidate(fallback, length) for length in MTP.lengths}


launch = st.builds(
    Observation,
    candidate=st.builds(Candidate, st.just(MTP), st.integers(1, 24)),
    status=st.just("complete"),
    score=st.floats(1e-3, 1e4),
    score_error=st.floats(0, 2),
    acceptance=st.lists(st.floats(0, 1), max_size=24).map(tuple),
    drafted_share=st.floats(0, 1),
)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(launch, min_size=1, max_size=4), st.sampled_from([(1,), (3, 7), MTP.lengths]))
def test_any_measurements_give_finite_ordered_forecasts(launches, lengths):
    forecasts = predict([replace(MTP, lengths=lengths)], [Observation(BASELINE, "complete", 100), *launches])
    assert len(forecasts) == len(lengths)
    assert all(0 < f.low < f.value < f.high < float("inf") for f in forecasts.values())
