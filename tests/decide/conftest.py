import pytest

from spectune.decide.observation import Observation


@pytest.fixture
def measure():
    """A noiseless server: geometric acceptance, and a step cost that is linear in K."""

    def observe(candidate, rate=0.8, slope=0.12, share=1.0, **fields):
        acceptance = tuple(rate ** (position + 1) for position in range(candidate.length))
        cost = 1.1 + share * slope * candidate.length if candidate.drafter else 1
        measured = {"status": "complete", "score": 100 * (1 + share * sum(acceptance)) / cost}
        return Observation(candidate, acceptance=acceptance, drafted_share=share, **measured | fields)

    return observe


@pytest.fixture
def finish():
    """Run a search to its end, one launch at a time, and return what it observed."""

    def run(search, observe):
        observations = []
        while candidate := search.ask():
            observations.append(observe(candidate))
            search.tell(observations[-1])
            assert len(observations) < 100, "the search does not stop"
        return observations

    return run
