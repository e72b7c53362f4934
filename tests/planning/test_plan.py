from dataclasses import replace

import pytest

from spectune.core.candidate import BASELINE, Candidate
from spectune.planning.options import read_options
from spectune.planning.plan import make_plan, remembers_replies
from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter
from tests.stand_in.scenario import COMMAND

FALLBACK, VARIANT = {"attention_backend": "TRITON_ATTN"}, {"prompt_lookup_max": 8}


def test_a_stored_launch_counts_only_if_the_space_still_holds_it(study):
    study.set_space({"method": "ngram", "lengths": [3, 5], "variants": [VARIANT]})
    plan = make_plan(read_options(model=study.model, vllm=COMMAND, space=study.root / "space.yaml"))
    drafter = replace(plan.space.drafters[0], fallbacks=(FALLBACK,))
    plan = replace(plan, space=replace(plan.space, drafters=(drafter,)))

    assert plan.allows(BASELINE)
    for changes in ({}, VARIANT, FALLBACK, FALLBACK | VARIANT, {SCHEDULE_KEY: [[1, 2, 5], [3, 64, 3]]}):
        assert plan.allows(Candidate(drafter.with_options(changes), 5))
    assert not plan.allows(Candidate(drafter, 4))
    for dropped in (
        drafter.with_options({"prompt_lookup_max": 6}),
        replace(drafter, env={"VLLM_ROCM_USE_AITER": "1"}),
        replace(drafter, server_args={"kv-cache-dtype": "fp8"}),
    ):
        assert not plan.allows(Candidate(dropped, 5))


@pytest.mark.parametrize("limit", ["suffix_decoding_max_cached_requests", "suffix_decoding_corpus_tokens"])
def test_either_limit_at_zero_makes_suffix_decoding_forget_replies(limit):
    assert [remembers_replies(Drafter("suffix", options={limit: size})) for size in (0, 9)] == [False, True]
