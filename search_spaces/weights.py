"""Which of a checkpoint's files vLLM loads, and whether they fit on the disk."""

import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatch

from spectune.search_spaces.checkpoint import Checkpoint, cache_root, cached_checkpoint
from spectune.search_spaces.errors import SpaceError

WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt")
#: vLLM loads the first of these that the checkpoint has. Each has an index, which lists its shards.
_WEIGHT_FORMATS = {
    "consolidated*.safetensors": "consolidated.safetensors.index.json",
    "*.safetensors": "model.safetensors.index.json",
    "*.bin": "pytorch_model.bin.index.json",
    "*.pt": "",
}
_TRAINING_STATE = ("training_args.bin", "optimizer*", "scheduler*", "scaler.pt", "trainer_state.json")
_SMALL_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken")


def has_weights(checkpoint: Checkpoint) -> bool:
    """Whether there are weights, with no shard missing."""
    weights, is_from_index = _weights(checkpoint)
    if is_from_index:  # The total in a shard's name can be wrong, so it counts only without an index.
        return all(map(checkpoint.holds, weights))
    totals = (re.search(r"-of-(\d+)\.", name) for name in weights)
    return bool(weights) and all(int(total[1]) <= len(weights) for total in totals if total)


def missing_files(checkpoint: Checkpoint, cache_dir: str | None) -> dict[str, int]:
    """Sizes by name of the files to fetch. Weights come last, so having them all means having the rest."""
    if checkpoint.folder:
        return {}
    cached = cached_checkpoint(checkpoint.name, checkpoint.revision, cache_dir)
    small = [name for pattern in _SMALL_FILES for name in _matching(checkpoint.files, pattern)]
    wanted = small + list(filter(checkpoint.holds, _weights(checkpoint)[0]))
    return {name: checkpoint.files[name] for name in wanted if not (cached and cached.holds(name))}


def lacks_room(size: int, cache_dir: str | None) -> str | None:
    """Why this many bytes do not fit in the cache, if they do not."""
    root = cache_root(cache_dir)
    free = shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
    if size <= free:
        return None
    return (
        f"{size / 2**30:.1f} GiB of disk space is needed and {root} has {free / 2**30:.1f} GiB free; "
        "make room, or set HF_HOME to a larger disk"
    )


def _weights(checkpoint: Checkpoint) -> tuple[list[str], bool]:
    """The files of weights that vLLM loads, and whether an index names them."""
    for pattern, index in _WEIGHT_FORMATS.items():
        present, indexed = _matching(checkpoint.files, pattern), _shards(checkpoint, index)
        if any(map(checkpoint.holds, indexed)) or present:
            return (indexed, True) if indexed else (present, False)
    return [], False


def _shards(checkpoint: Checkpoint, index: str) -> list[str]:
    with suppress(SpaceError):
        if isinstance(weight_map := checkpoint.read_json(index).get("weight_map"), dict):
            return sorted(set(map(str, weight_map.values())))
    return []


def _matching(files: Collection[str], pattern: str) -> list[str]:
    return [
        name
        for name in files
        if "/" not in name and fnmatch(name, pattern) and not any(fnmatch(name, p) for p in _TRAINING_STATE)
    ]
