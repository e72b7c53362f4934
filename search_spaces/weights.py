"""Which of a checkpoint's files vLLM loads, and whether they fit on the disk."""

import re
import shutil
from collections.abc import Collection
from fnmatch import fnmatch

from spectune.search_spaces.checkpoint import Checkpoint, cache_root, cached_checkpoint

WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt")
#: vLLM loads the first of these that the checkpoint has.
_WEIGHT_FORMATS = ("consolidated*.safetensors", "*.safetensors", "*.bin", "*.pt")
_TRAINING_STATE = ("training_args.bin", "optimizer*", "scheduler*", "scaler.pt", "trainer_state.json")
_SMALL_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken")


def has_weights(files: Collection[str]) -> bool:
    """Whether there are weights, with no shard missing."""
    weights = _weights(files)
    totals = (re.search(r"-of-(\d+)\.", name) for name in weights)
    return bool(weights) and all(int(total[1]) <= len(weights) for total in totals if total)


def missing_files(checkpoint: Checkpoint, cache_dir: str | None) -> dict[str, int]:
    """Sizes by name of the files to fetch. Weights come last, so having them all means having the rest."""
    if checkpoint.folder:
        return {}
    cached = cached_checkpoint(checkpoint.name, checkpoint.revision, cache_dir)
    small = [name for pattern in _SMALL_FILES for name in _matching(checkpoint.files, pattern)]
    wanted = small + _weights(checkpoint.files)
    return {name: checkpoint.files[name] for name in wanted if not (cached and name in cached.files)}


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


def _weights(files: Collection[str]) -> list[str]:
    return next(filter(None, (_matching(files, pattern) for pattern in _WEIGHT_FORMATS)), [])


def _matching(files: Collection[str], pattern: str) -> list[str]:
    return [
        name
        for name in files
        if "/" not in name and fnmatch(name, pattern) and not any(fnmatch(name, p) for p in _TRAINING_STATE)
    ]
