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


@pytest.mark.parametrize(
    ("variant", "window"),
    [("prompt_lookup_max: 8", (2, 8)), ("prompt_lookup_min: 3", (3, 4)), ("prompt_lookup_min: 6", (6, 6))],
)
def test_a_variant_keeps_the_other_lookup_bound_where_it_fits(space, variant, window):
    (drafter,) = space(f"{{method: ngram, variants: [{{{variant}}}]}}").drafters
    options = drafter.with_options(drafter.variants[0]).options
    assert (options["prompt_lookup_min"], options["prompt_lookup_max"]) == window


@pytest.mark.parametrize("lengths", ["[3, 4, 5]", "3-5", "3, 4, 5", "[3-4, 5]", "['3', '4', '5']"])
def test_lengths_may_be_typed_as_ranges(path, lengths):
    path.write_text(f"drafters:\n- method: ngram\n  lengths: {lengths}")
    assert read_space_file(path)[0].lengths == (3, 4, 5)


def test_text_that_looks_like_a_number_stays_as_typed(path):
    path.write_text("drafters: [{draft: 2024, revision: 0123456, env: {MASK: 0xff, N: 010, PAIR: 1:30}}]")
    (entry,) = read_space_file(path)
    assert (entry.draft, entry.revision) == ("2024", "0123456")
    assert entry.env == {"MASK": "0xff", "N": "010", "PAIR": "1:30"}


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
        ("{method: ngram, lengths: [0]}", "whole numbers from 1"),
        *((f"{{method: ngram, lengths: {k}}}", "[3, 5, 7]") for k in ("[3 5]", "7-1", "[]", "[2.5]", "true")),
        ("{method: ngram, num_speculative_tokens: 3}", "did you mean 'lengths'?"),
        ("{model: a/b}", "did you mean 'draft'?"),
        ("{method: ngram, server_args: --max-num-seqs 8}", "such as max-num-seqs: 64"),
        ("{method: ngram, env: [A=1]}", "such as VLLM_ROCM_USE_AITER: 1"),
        ("{method: ngram, server_args: {loader: {s3_secret: hush}}}", "like a secret"),
        ("{method: ngram, server_args: {loader.token: hush}}", "like a secret"),
        ("""{method: ngram, server_args: {loader: '{"token": "hush"}'}}""", "like a secret"),
        ("{method: ngram, server_args: {otlp-traces-endpoint: 'http://me:hush@host'}}", "like a secret"),
        ("{method: ngram, variants: [{draft_load_config: {extra: {password: hush}}}]}", "like a secret"),
        ("{method: ngram, server_args: {prefill-context-parallel-size: 2}}", "is not allowed here"),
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
    [
        (None, "check the path"),
        (b"", "drafters"),
        (b"\x80\x81", "UTF-8"),
        (b"#" * (MAX_BYTES + 1), "larger"),
        (b"drafters: []\n---\ndrafters: []", "line 2: expected a single document"),
        (b"drafters: &own [*own]", "nested too deeply"),
        (
            b"a0: &a0 1\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(20)),
            "aliases",
        ),
    ],
    ids=["missing", "empty", "binary", "huge", "two documents", "endless", "expanding"],
)
def test_a_file_that_is_no_space_file_is_refused(path, content, expected):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SpaceError, match=expected):
        read_space_file(path)
