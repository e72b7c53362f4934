import pytest

from spectune.core.candidate import Candidate
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.incumbent import drafter_from_config
from tests.search_spaces import checkpoints as c

K = "num_speculative_tokens"


@pytest.fixture
def space(hub):
    hub.add("a/target", c.model(model_type="deepseek_v3", num_nextn_predict_layers=2))
    hub.add("a/head", c.speculator("eagle3", "a/target"))
    return c.space_for("a/target", methods=["ngram", "mtp", "suffix"], drafts=["a/head"])


@pytest.mark.parametrize(
    ("config", "method", "length"),
    [
        ({"model": "a/head"}, "eagle3", 3),
        ({"method": "eagle3", "model": "a/head", K: 20, "draft_sample_method": "greedy"}, "eagle3", 20),
        ({"method": "deepseek_mtp", "model": None}, "mtp", 2),
        ({"model": "[ngram]", K: "4", "prompt_lookup_max": 4, "prompt_lookup_min": 2}, "ngram", 4),
        ({"method": "suffix"}, "suffix", 8),
        ({"method": "EAGLE-3", "model": "a/head", K: 2}, "eagle3", 2),
    ],
)
def test_the_same_launch_in_other_words_shares_the_drafter_of_the_space(space, config, method, length):
    candidate = Candidate(*drafter_from_config(config, space))
    assert candidate.drafter in space.drafters
    assert (candidate.drafter.method, candidate.length) == (method, length)


@pytest.mark.parametrize(
    "config",
    [
        {"method": "ngram", K: 5},
        {"method": "ngram", K: 5, "prompt_lookup_max": 4},
        {"method": "eagle3", "model": "a/head", K: 3, "revision": "older"},
        {"method": "eagle3", "model": "a/head", K: 3, "num_speculative_tokens_per_batch_size": [[1, 8, 3]]},
        {"method": "medusa", "model": "a/private", K: 2},
    ],
)
def test_any_other_config_launches_exactly_as_given(space, config):
    candidate = Candidate(*drafter_from_config(config, space))
    assert candidate.speculative_config == config
    assert candidate.drafter not in space.drafters


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"method": "ngram"}, K),
        ({"method": "ngram", K: 0}, K),
        ({K: 3}, "method"),
        ({"method": "eagle3", K: 3}, 'no "model"'),
        ({"method": "mtp", "draft_load_config": {"extra": {"s3_secret": "hush"}}}, "like a secret"),
        ({"model": "a/private", K: 3}, "a/private was not found"),
        ({"method": "mtp", "rejection_sample_method": "synthetic"}, "synthetic"),
    ],
)
def test_an_incomplete_or_lossy_config_is_refused(space, config, expected):
    with pytest.raises(SpaceError, match=expected):
        drafter_from_config(config, space)
