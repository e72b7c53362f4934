"""Fetching the files that vLLM will load, ahead of any timed window."""

import sys

from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

from spectune.search_spaces import hub
from spectune.search_spaces.checkpoint import cached_checkpoint, local_folder, open_checkpoint
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.weights import has_weights, lacks_room, missing_files


def download(repository: str, revision: str | None, *, cache_dir: str | None = None) -> None:
    if local_folder(repository):
        return
    cached = cached_checkpoint(repository, revision, cache_dir)
    if cached and cached.revision == revision and has_weights(cached):
        return
    checkpoint = open_checkpoint(repository, revision, cache_dir)
    if not has_weights(checkpoint):
        raise SpaceError(
            f"The weights of {repository} are not all in the local cache, and the Hub does not supply them. "
            "Try again when the Hub is available, or name a local folder."
            if checkpoint.folder
            else f"{repository} has no safetensors or PyTorch weights, or lacks some of their shards. "
            "Name a checkpoint that has them."
        )
    missing = missing_files(checkpoint, cache_dir)
    if reason := lacks_room(sum(missing.values()), cache_dir):
        raise SpaceError(f"{repository} cannot be downloaded: {reason}.")
    hide_bars = not sys.stderr.isatty() and not are_progress_bars_disabled()
    if hide_bars:
        disable_progress_bars()
    try:
        for filename in missing:
            hub.fetch(repository, checkpoint.revision, filename, cache_dir)
    finally:
        if hide_bars:
            enable_progress_bars()
