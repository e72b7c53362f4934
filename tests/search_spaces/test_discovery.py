import json
from dataclasses import replace

import pytest

from spectune.search_spaces.errors import SpaceError
from tests.search_spaces import checkpoints as c
from tests.search_spaces.checkpoints import ROCM, offered, reason, space_for
from tests.tiny_checkpoints import write_config

TARGET = "acme/Fox-8B"
LOOKUPS = {("ngram", None), ("suffix", None)}


@pytest.fixture(autouse=True)
def _target(hub):
    hub.add(TARGET, c.model())


def test_smaller_siblings_are_found_without_hub_search(hub):
    names = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")]
    for name in names:
        hub.add(name, c.model())
    hub.allows_search = False
    space = space_for(names[2])
    assert offered(space) == LOOKUPS | {("draft_model", name) for name in names[:2]}
    assert space.notes == (
        "Hub search is unavailable (the Hub answered HTTP 403); using the catalog and named drafts.",
    )
    assert offered(space_for(names[0])) == LOOKUPS


def test_search_launches_only_trusted_publishers_and_suggests_the_rest(hub):
    launched = {"z-lab/Fox-8B-DFlash-b16": c.dflash(), "deepseek-ai/dspark_fox_8b_block7": c.dspark()}
    launched |= {"acme/Fox-8B-eagle3": c.eagle3(), "acme/Fox-1B": c.model()}
    suggested = {"stranger/Fox-8B-eagle3": c.eagle3(), "RedHatAI/Fox-8B-Coder-speculator.eagle3": c.eagle3()}
    ignored = dict.fromkeys(
        ["stranger/Fox-2B", "acme/Fox-2B-FP8", "acme/Fox-7B", "z-lab/Fox-80B-DFlash"], c.model()
    )
    for name, config in (launched | suggested | ignored).items():
        hub.add(name, config)
    space = space_for(TARGET)
    assert {drafter.draft for drafter in space.drafters} == {*launched, None}
    assert set(space.suggestions) == set(suggested)
    assert not [request for request in hub.requests if "stranger" in request]


@pytest.mark.parametrize(
    ("name", "tags"),
    [("RedHatAI/Qwen3-8B-FP8-dynamic", ()), ("acme/squeezed", ("base_model:quantized:Qwen/Qwen3-8B",))],
)
def test_a_quantised_copy_inherits_the_drafts_of_its_base(hub, name, tags):
    hub.add(name, c.model(quantization_config={}), tags=tags)
    hub.add("z-lab/Qwen3-8B-DFlash-b16", c.dflash())
    hub.allows_search = False
    assert ("dflash", "z-lab/Qwen3-8B-DFlash-b16") in offered(space_for(name))


def test_a_private_folder_name_is_not_sent_to_the_hub(hub, tmp_path):
    assert offered(space_for(write_config(tmp_path / "unreleased-8b", c.model()))) == LOOKUPS
    assert hub.requests == []


@pytest.mark.parametrize(
    ("methods", "expected"),
    [([], {"eagle3", "dflash"}), (["ngram"], {"eagle3", "dflash", "ngram"}), (["EAGLE-3"], {"eagle3"})],
)
def test_named_drafts_are_the_whole_space_beside_named_methods(hub, methods, expected):
    hub.add("a/one", c.eagle3())
    hub.add("a/two", c.dflash())
    space = space_for(TARGET, methods=methods, drafts=["a/one", "a/two", "a/one"])
    assert sorted(drafter.method for drafter in space.drafters) == sorted(expected)
    assert [skipped.draft for skipped in space.skipped] == ([] if "dflash" in expected else ["a/two"])


def test_a_method_with_no_draft_says_so():
    space = space_for(TARGET, methods=["eagle3", "ngram"])
    assert offered(space) == {("ngram", None)}
    assert "--draft" in reason(space, "eagle3")


def test_an_unknown_method_lists_the_known_ones():
    with pytest.raises(SpaceError, match=r"'eagel'.*eagle3"):
        space_for(TARGET, methods=["eagel"])


def test_a_local_draft_gets_an_absolute_path_and_its_method_from_its_config(tmp_path, monkeypatch):
    write_config(tmp_path / "head", c.dflash())
    monkeypatch.chdir(tmp_path)
    space = space_for(TARGET, drafts=["head/"])
    assert offered(space) == {("dflash", str(tmp_path / "head"))}
    assert "weights" in space.notes[0]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (c.speculator("eagle3", "acme/Owl-8B"), "another target, acme/Owl-8B"),
        (c.eagle3(hidden_size=32), "hidden size of 32, and this model has 64"),
        (c.assistant(backbone_hidden_size=128), "hidden size of 128"),
        (c.dflash(num_target_layers=36), "36 layers"),
        (c.dflash(dflash_config={"target_layer_ids": [1, 32]}), "reads layer 32"),
        (c.model(vocab_size=999), "vocabulary of 999, and this model has 1000"),
        (c.eagle3(vocab_size=999), "vocabulary of 999"),
        (c.model(max_position_embeddings=2048), "--max-model-len 2048"),
        (
            c.eagle3(rope_scaling={"type": "yarn", "factor": 2, "original_max_position_embeddings": 512}),
            "1024",
        ),
        (c.eagle3(architectures=["Qwen3Eagle3Model"]), "does not load"),
        (c.speculator("peagle", TARGET), "P-EAGLE"),
    ],
)
def test_a_draft_that_cannot_work_is_left_out_with_the_reason(hub, config, expected):
    hub.add("a/draft", config)
    space = space_for(TARGET, drafts=["a/draft"])
    assert space.drafters == ()
    assert expected in reason(space, "a/draft")


def test_a_draft_that_the_catalog_gives_to_a_model_of_the_same_shape_is_refused(hub):
    hub.add("z-lab/Qwen3.5-27B-DFlash", c.dflash())
    space = space_for(TARGET, drafts=["z-lab/Qwen3.5-27B-DFlash"])
    assert "another target, Qwen/Qwen3.5-27B" in reason(space, "z-lab/Qwen3.5-27B-DFlash")


def test_a_fine_tune_or_an_unnamed_folder_may_use_a_head_of_its_base(hub, tmp_path):
    hub.add("a/draft", c.speculator("eagle3", TARGET))
    hub.add("a/tuned", c.model(), tags=(f"base_model:finetune:{TARGET}",))
    for target in ("a/tuned", write_config(tmp_path / "weights", c.model())):
        assert offered(space_for(target, drafts=["a/draft"])) == {("eagle3", "a/draft")}


def test_a_head_trained_on_a_folder_fits_a_link_to_it_and_no_other_folder(hub, tmp_path):
    trained_on, other = (write_config(tmp_path / name, c.model()) for name in ("v3", "v4"))
    (tmp_path / "current").symlink_to(trained_on)
    hub.add("a/draft", c.speculator("eagle3", str(trained_on)))
    assert offered(space_for(tmp_path / "current", drafts=["a/draft"])) == {("eagle3", "a/draft")}
    assert "another target" in reason(space_for(other, drafts=["a/draft"]), "a/draft")


def test_a_draft_model_must_divide_among_the_gpus(hub, tmp_path):
    hub.add("a/nine", c.model(num_attention_heads=9))
    hub.add("a/eight", c.model(num_attention_heads=8))
    runtime = replace(ROCM, server_args={"tensor-parallel-size": 2})
    space = space_for(TARGET, runtime, drafts=["a/nine", "a/eight"])
    assert offered(space) == {("draft_model", "a/eight")}
    assert "9 attention heads cannot be divided among 2 GPUs" in reason(space, "a/nine")
    path = tmp_path / "space.yaml"
    path.write_text("drafters: [{draft: a/nine, options: {draft_tensor_parallel_size: 1}}]")
    assert offered(space_for(TARGET, runtime, space_file=path)) == {("draft_model", "a/nine")}


def test_methods_may_be_joined_by_commas():
    assert offered(space_for(TARGET, methods=["ngram, suffix"])) == LOOKUPS


def test_a_short_context_is_no_fault_when_the_deployment_fits_or_vllm_stretches_it(hub):
    hub.add("a/small", c.model(max_position_embeddings=2048))
    hub.add("a/head", c.eagle3(max_position_embeddings=512))
    runtime = replace(ROCM, server_args={"max-model-len": "2K"})
    assert len(space_for(TARGET, runtime, drafts=["a/small", "a/head"]).drafters) == 2


def test_gated_missing_and_oversized_drafts_are_left_out(hub):
    hub.add("a/gated", c.eagle3(), gated=True)
    hub.add("a/huge", c.eagle3(), sizes={"model.safetensors": 2**60})
    hub.add("a/fine", c.eagle3())
    space = space_for(TARGET, drafts=["a/gated", "a/missing", "a/huge", "./nowhere", "a/fine"])
    assert offered(space) == {("eagle3", "a/fine")}
    assert "HF_TOKEN" in reason(space, "a/gated") and "gated." in reason(space, "a/gated")
    assert "not found" in reason(space, "a/missing")
    assert "disk space" in reason(space, "a/huge")
    assert "Check the path" in reason(space, "./nowhere")


@pytest.mark.parametrize(
    ("version", "platform", "expected"),
    [
        ("0.24.0", "rocm", {"ngram", "ngram_gpu"}),
        ("0.32.0", "cuda", {"ngram", "dspark"}),
        ("0.32.0+cpu", "cpu", {"ngram"}),
        ("0.36.0+cpu", "cpu", {"ngram", "dspark", "suffix"}),
        ("0.36.0rc1.dev5+g1", "rocm", {"ngram", "dspark", "suffix"}),
        ("1.2.0", "rocm", {"ngram", "dspark", "suffix"}),
        ("0.1.dev1+g1", "rocm", {"ngram", "dspark", "suffix"}),
    ],
)
def test_methods_are_gated_by_version_and_platform(hub, version, platform, expected):
    hub.add("a/embedded", c.model(dspark_block_size=5, num_nextn_predict_layers=1))
    space = space_for("a/embedded", replace(ROCM, vllm_version=version, platform=platform))
    assert {drafter.method for drafter in space.drafters} == expected
    assert len({skipped.method for skipped in space.skipped} | expected) == 9


def test_a_doubtful_method_is_tried_when_asked_for_by_name():
    assert offered(space_for(TARGET, replace(ROCM, vllm_version="0.24.0"), methods=["suffix"])) == {
        ("suffix", None)
    }


@pytest.mark.parametrize(
    ("model_type", "tensor", "expected"),
    [
        ("glm4_moe", "model.layers.32.eh_proj.weight", None),
        ("glm4_moe", "model.layers.31.mlp.weight", "no weights"),
        ("kimi_k3", "mtp.fc.weight", "needs vLLM 0.27"),
        ("unheard_of", "mtp.fc.weight", "not known"),
    ],
)
def test_native_mtp_needs_a_known_family_and_shipped_weights(hub, model_type, tensor, expected):
    index = {"model.safetensors.index.json": json.dumps({"weight_map": {tensor: "a"}}).encode()}
    hub.add("a/native", c.model(model_type=model_type, num_nextn_predict_layers=1), index)
    space = space_for("a/native", replace(ROCM, vllm_version="0.24.0"))
    assert ("mtp", None) in offered(space) if expected is None else expected in reason(space, "mtp")


def test_a_built_in_head_follows_the_revision_of_its_target(hub):
    commit = hub.add("a/native", c.model(model_type="glm4_moe", num_nextn_predict_layers=1)).commit
    (drafter,) = space_for(
        "a/native", replace(ROCM, server_args={"revision": commit}), methods=["mtp"]
    ).drafters
    assert drafter.revision == commit


def test_a_draft_in_a_subfolder_of_the_target_is_read_from_there(hub):
    name = "XiaomiMiMo/MiMo-V2.6-Pro-RL"
    hub.add(name, c.model(), {"dflash/config.json": json.dumps(c.dflash(block_size=4)).encode()})
    (drafter,) = space_for(name, methods=["dflash"]).drafters
    assert (drafter.draft, drafter.options, drafter.lengths) == (None, {"subfolder": "dflash"}, (1, 2, 3))
    assert "0.35" in reason(space_for(name, replace(ROCM, vllm_version="0.32.0")), "dflash")
