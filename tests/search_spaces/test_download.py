import json

import pytest

from spectune.search_spaces.checkpoint import open_checkpoint
from spectune.search_spaces.download import download
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.weights import has_weights

SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]


def publish(hub, names, **details):
    return hub.add("a/model", {"vocab_size": 1}, {name: name.encode() for name in names}, **details).commit


def cached(folder):
    return {path.name for path in folder.glob("*/snapshots/*/**/*") if path.is_file()}


@pytest.mark.parametrize(
    ("wanted", "unwanted"),
    [
        (
            [*SHARDS, "tokenizer.json"],
            ["pytorch_model.bin", "onnx/model.onnx", "original/a.safetensors", "a.py"],
        ),
        (["pytorch_model.bin"], ["training_args.bin", "optimizer.pt", "model.gguf"]),
        (["consolidated.safetensors"], SHARDS),
    ],
)
def test_only_what_vllm_loads_is_fetched_and_quietly(hub, capfd, tmp_path, wanted, unwanted):
    download("a/model", publish(hub, wanted + unwanted), cache_dir=str(tmp_path / "elsewhere"))
    assert cached(tmp_path / "elsewhere") == {"config.json", *wanted}
    assert capfd.readouterr() == ("", "")


def test_a_folder_or_a_cached_repository_costs_no_request(hub, tmp_path):
    commit = publish(hub, SHARDS)
    download("a/model", commit)
    hub.requests.clear()
    download("a/model", commit)
    download(str(tmp_path), None)
    assert hub.requests == []


def test_a_partial_download_is_completed_online_and_reported_offline(hub):
    commit = publish(hub, SHARDS)
    for _ in range(2):
        download("a/model", commit)
        next(hub.cache.glob(f"*/snapshots/*/{SHARDS[1]}")).unlink()
    hub.stop()
    with pytest.raises(SpaceError, match="not all in the local cache"):
        download("a/model", commit)


@pytest.mark.parametrize(
    ("names", "details", "expected"),
    [
        (SHARDS, {"sizes": {SHARDS[0]: 2**60}}, "disk space"),
        (SHARDS, {"gated": True}, "gated"),
        (["model.onnx"], {}, "no safetensors"),
    ],
)
def test_a_download_that_cannot_succeed_fetches_nothing(hub, names, details, expected):
    with pytest.raises(SpaceError, match=expected):
        download("a/model", publish(hub, names, **details))
    assert cached(hub.cache) == set()


def index_of(shards):
    weight_map = {f"tensor{number}": shard for number, shard in enumerate(shards)}
    return {"model.safetensors.index.json": json.dumps({"weight_map": weight_map}).encode()}


MISCOUNTED = ["model-00000-of-00003.safetensors", "model-00001-of-00003.safetensors"]


@pytest.mark.parametrize("shards", [MISCOUNTED, ["tensors/a.safetensors"]])
def test_the_index_says_which_shards_there_are(hub, tmp_path, shards):
    files = dict.fromkeys([*shards, "stray.safetensors"], b"weights") | index_of(shards)
    commit = hub.add("a/model", {}, files).commit
    download("a/model", commit, cache_dir=str(tmp_path / "elsewhere"))
    assert cached(tmp_path / "elsewhere") == {"config.json", *(n.split("/")[-1] for n in files)} - {
        "stray.safetensors"
    }
    hub.requests.clear()
    download("a/model", commit, cache_dir=str(tmp_path / "elsewhere"))
    assert hub.requests == []


@pytest.mark.parametrize(
    ("present", "index", "complete"),
    [
        ([SHARDS[0], "mtp.safetensors"], index_of(SHARDS), False),
        (["layers-0.safetensors"], index_of(["layers-0.safetensors", "layers-1.safetensors"]), False),
        (MISCOUNTED, {}, False),
        (SHARDS, {"model.safetensors.index.json": b"{"}, True),
    ],
)
def test_a_missing_shard_is_seen_whatever_the_other_files_are_called(tmp_path, present, index, complete):
    for name, content in (dict.fromkeys(present, b"weights") | index).items():
        (tmp_path / name).write_bytes(content)
    assert has_weights(open_checkpoint(str(tmp_path))) == complete
