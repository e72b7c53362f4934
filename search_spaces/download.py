"""Fetching the files that vLLM will load, ahead of any timed window."""

import re
import shutil
import sys
from collections.abc import Collection
from fnmatch import fnmatch

from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

from spectune.search_spaces import hub
from spectune.search_spaces.errors import SpaceError

WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt")
#: vLLM loads the first of these that the checkpoint has.
_WEIGHT_FORMATS = ("consolidated*.safetensors", "*.safetensors", "*.bin", "*.pt")
_TRAINING_STATE = ("training_args.bin", "optimizer*", "scheduler*", "scaler.pt", "trainer_state.json")
_SMALL_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken")


def download(repository: str, revision: str | None, *, cache_dir: str | None = None) -> None:
    if hub.local_folder(repository):
        return
    cached = hub.cached_checkpoint(repository, revision, cache_dir)
    if cached and cached.revision == revision and has_weights(cached.files):
        return
    checkpoint = hub.open_checkpoint(repository, revision, cache_dir)
    if not has_weights(checkpoint.files):
        raise SpaceError(
            f"The weights of {repository} are not all in the local cache, and the Hub does not supply them. "
            "Try again when the Hub is available, or name a local folder."
            if checkpoint.folder
            else f"{repository} has no safetensors or PyTorch weights. Name a checkpoint that has them."
        )
    missing = missing_files(checkpoint, cache_dir)
    if reason := lacks_room(sum(missing.values()), cache_dir):
        raise SpaceError(f"{repository} cannot be downloaded: {reason}.")
    hide_bars = not sys.stderr.isatty() and not are_progress_bars_disabled()
    if hide_bars:
        disable_progress_bars()
    try:
        for filename in missing:
            hub.fetch(checkpoint, filename, cache_dir)
    finally:
        if hide_bars:
            enable_progress_bars()


def has_weights(files: Collection[str]) -> bool:
    """Whether there are weights, with no shard missing."""
    weights = _weights(files)
    totals = (re.search(r"-of-(\d+)\.", name) for name in weights)
    return bool(weights) and all(int(total[1]) <= len(weights) for total in totals if total)


def missing_files(checkpoint: hub.Checkpoint, cache_dir: str | None) -> dict[str, int]:
    """Sizes by name of the files to fetch. Weights come last, so having them all means having the rest."""
    if checkpoint.folder:
        return {}
    cached = hub.cached_checkpoint(checkpoint.name, checkpoint.revision, cache_dir)
    small = [name for pattern in _SMALL_FILES for name in _matching(checkpoint.files, pattern)]
    wanted = small + _weights(checkpoint.files)
    return {name: checkpoint.files[name] for name in wanted if not (cached and name in cached.files)}


def lacks_room(size: int, cache_dir: str | None) -> str | None:
    """Why this many bytes do not fit in the cache, if they do not."""
    root = hub.cache_root(cache_dir)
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
