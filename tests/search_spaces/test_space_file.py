from dataclasses import replace

import pytest

from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.space_file import MAX_BYTES, read_space_file
from tests.search_spaces import checkpoints as c
from tests.search_spaces.checkpoints import ROCM, offered, reason, space_for
from tests.tiny_checkpoints import write_config


@pytest.fixture
def path(tmp_path):
    return tmp_path / "space.yaml"


@pytest.fixture
def space(hub, path):
    hub.add("a/target", c.model())
    hub.add("a/block", c.dflash(block_size=8))

    def build(drafters, runtime=ROCM, **choices):
        path.write_text(f"drafters: [{drafters}]")
        return space_for("a/target", runtime, space_file=path, **choices)

    return build


def test_a_drafter_keeps_its_lengths_options_arguments_and_environment(space):
    (drafter,) = space(
        "{draft: a/block, lengths: [7, 3, 3], options: {moe_backend: triton}, variants: [],"
        " server_args: {--max_num_seqs: 8}, env: {VLLM_ROCM_USE_AITER: true, VLLM_MAX_TOKENS: 4}}"
    ).drafters
    assert (drafter.method, drafter.lengths, drafter.variants) == ("dflash", (3, 7), ())
    assert (drafter.options, drafter.server_args) == ({"moe_backend": "triton"}, {"max-num-seqs": 8})
    assert drafter.env == {"VLLM_ROCM_USE_AITER": "1", "VLLM_MAX_TOKENS": "4"}


@pytest.mark.parametrize(("lengths", "kept"), [("[3, 8]", [(3,)]), ("8", [])])
def test_an_illegal_length_is_left_out_with_the_reason(space, lengths, kept):
    built = space(f"{{draft: a/block, lengths: {lengths}}}")
    assert [drafter.lengths for drafter in built.drafters] == kept
    assert reason(built, "a/block") == "K=8 is not legal: its block holds at most K=7"


def test_a_repeated_drafter_is_one_with_all_its_lengths(space):
    (drafter,) = space("{method: ngram, lengths: [5]}, {method: ngram, lengths: [2]}").drafters
    assert drafter.lengths == (2, 5)


def test_one_lookup_bound_sets_both_as_in_vllm(space):
    (drafter,) = space("{method: ngram, options: {prompt_lookup_min: 6}}").drafters
    assert drafter.options == {"prompt_lookup_min": 6, "prompt_lookup_max": 6}


def test_what_the_checkpoint_or_this_vllm_rules_out_is_skipped(space):
    assert "dflash draft" in reason(space("{method: eagle3, draft: a/block}"), "a/block")
    old = replace(ROCM, vllm_version="0.24.0")
    assert "vLLM 0.26" in reason(space("{draft: a/block, options: {kv_cache_dtype: fp8}}", old), "a/block")
    assert "must be 1" in reason(
        space("{draft: a/block, options: {draft_tensor_parallel_size: 2}}"), "a/block"
    )
    assert "--method" in reason(space("{draft: a/block}, {method: ngram}", methods=["ngram"]), "a/block")


def test_a_draft_beside_the_file_is_found_and_can_be_forced_on_another_target(space, tmp_path):
    head = str(write_config(tmp_path / "head", c.speculator("eagle3", "a/other")))
    assert "any_target: true" in reason(space("{draft: head}"), head)
    assert offered(space("{draft: head, any_target: true}")) == {("eagle3", head)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(path, encoding):
    path.write_text("drafters:\r\n  - method: ngram\r\n    options:\r\n", encoding=encoding)
    assert [entry.method for entry in read_space_file(path)] == ["ngram"]


@pytest.mark.parametrize(
    ("drafter", "expected"),
    [
        ("{method: ngram, lenghts: [1]}", "entry 1: unknown key 'lenghts' (did you mean 'lengths'?)"),
        ("{method: ngram, options: {prompt_lookup_mx: 3}}", "unknown key 'prompt_lookup_mx'"),
        ("{method: ngram, options: {num_speculative_tokens: 3}}", "'lengths'"),
        ("{method: ngram, options: {prompt_lookup_min: 4, prompt_lookup_max: 2}}", "lookup window"),
        ("{method: ngram, options: {rejection_sample_method: synthetic}}", "changes what the model says"),
        ("{method: ngram, variants: [{fly_window_size: 2}]}", "fly_window_size"),
        ("{method: ngram, lengths: [0]}", "greater than or equal to 1"),
        ("{method: ngram, lengths: 1-7}", "valid list"),
        ("{method: ngram, method: mtp}", "given twice"),
        ("{method: ngram, draft: a/b}", "takes no draft"),
        ("{method: eagle3}", "needs one draft"),
        ("{method: medusa}", "Unknown method"),
        ("ngram", "expected a mapping"),
        ("", "at least 1 item"),
        ("{method: ngram, env: {HF_TOKEN: hush}}", "HF_TOKEN looks like a secret"),
        ("{method: ngram, env: {PROXY: 'http://me:hush@proxy'}}", "PROXY looks like a secret"),
        ("{method: ngram, env: {HF_TOKEN: 'hush}}", "line 1"),
        ("{method: ngram, env: {HIP_VISIBLE_DEVICES: 1}}", "--gpus"),
        ("{method: ngram, server_args: {max-num-seqs 8}}", "a name and a value"),
        *(
            (f"{{method: ngram, server_args: {{{key}: hush}}}}", "is not allowed here")
            for key in ("host", "--port", "model", "speculative_config.method", "api-key", "trust-remote")
        ),
    ],
)
def test_a_bad_file_is_refused_with_the_cause_and_without_secrets(path, drafter, expected):
    path.write_text(f"drafters: [{drafter}]")
    with pytest.raises(SpaceError) as error:
        read_space_file(path)
    assert expected in str(error.value)
    assert str(path) in str(error.value) and "hush" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "expected"),
    [(None, "check the path"), (b"", "drafters"), (b"\x80\x81", "UTF-8"), (b"#" * (MAX_BYTES + 1), "larger")],
    ids=["missing", "empty", "binary", "huge"],
)
def test_a_file_that_is_no_space_file_is_refused(path, content, expected):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SpaceError, match=expected):
        read_space_file(path)
