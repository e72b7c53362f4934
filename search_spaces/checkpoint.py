"""Reading a checkpoint from a folder, the Hugging Face Hub or its local cache.

`hub` is imported where a repository is first met: its client takes longer to load than a plan of
local folders takes to make.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from spectune.search_spaces.errors import SpaceError

#: Mistral's own format has only the second.
CONFIG_FILES = ("config.json", "params.json")


@dataclass(frozen=True)
class Checkpoint:
    #: A repository, or the absolute path of a folder.
    name: str
    #: The commit; None for a folder.
    revision: str | None
    #: Sizes in bytes by name, 0 where the Hub gives none.
    files: Mapping[str, int]
    #: Where the files are, if the Hub is not needed or did not answer.
    folder: Path | None = None
    #: Base models by relation (quantized, finetune, ...), from the model card.
    parents: Mapping[str, str] = field(default_factory=dict)

    def holds(self, filename: str) -> bool:
        """Unlike `files`, this sees into a folder at any depth."""
        return (self.folder / filename).is_file() if self.folder else filename in self.files

    def read_json(self, filename: str) -> dict[str, Any]:
        """The object in a JSON file, or an empty one if the checkpoint has no such file."""
        if filename not in self.files:
            return {}
        if self.folder:
            path = self.folder / filename
        else:
            from spectune.search_spaces import hub

            path = hub.fetch(self.name, self.revision, filename)
        try:
            content = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise SpaceError(f"{path} cannot be read as JSON ({error}). Repair or replace it.") from None
        if not isinstance(content, dict):
            raise SpaceError(f"{path} does not hold a JSON object. Repair or replace it.")
        return content

    def read_config(self, subfolder: str | None = None) -> dict[str, Any]:
        prefix = f"{subfolder}/" if subfolder else ""
        for filename in CONFIG_FILES:
            if config := self.read_json(prefix + filename):
                return config
        raise SpaceError(
            f"{self.name} has no {prefix}config.json. Name a checkpoint in Hugging Face format: "
            "the repository or the folder that holds that file."
        )


def local_folder(name: str) -> Path | None:
    # Links are kept: the export should name the path that the user knows.
    path = Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111
    return path if name and os.path.isdir(path) else None  # noqa: PTH112


def open_checkpoint(name: str, revision: str | None = None, cache_dir: str | None = None) -> Checkpoint:
    if folder := local_folder(name):
        return Checkpoint(str(folder), None, _list_files(folder), folder)
    from spectune.search_spaces import hub

    hub.check_name(name)
    try:
        commit, files, parents = hub.describe(name, revision)
    except SpaceError:
        if cached := cached_checkpoint(name, revision, cache_dir):
            return cached
        raise
    return Checkpoint(name, commit, files, parents=parents)


def cache_root(cache_dir: str | None) -> Path:
    return Path(cache_dir or constants.HF_HUB_CACHE).expanduser().absolute()


def cached_checkpoint(name: str, revision: str | None, cache_dir: str | None) -> Checkpoint | None:
    name_in_cache = "--".join(["models", *name.split("/")])
    repository = cache_root(cache_dir) / name_in_cache
    reference = repository / "refs" / (revision or "main")
    if reference.is_file():
        snapshots = [repository / "snapshots" / reference.read_text().strip()]
    elif revision:
        snapshots = [repository / "snapshots" / revision]
    else:  # Downloads by commit, ours among them, leave no reference.
        snapshots = sorted(repository.glob("snapshots/*"), key=lambda path: path.stat().st_mtime)
    if not snapshots or not snapshots[-1].is_dir():
        return None
    return Checkpoint(name, snapshots[-1].name, _list_files(snapshots[-1]), snapshots[-1])


def _list_files(folder: Path) -> dict[str, int]:
    # A draft can ship one level down; anything deeper is not vLLM's.
    paths = (path for pattern in ("*", "*/*.json") for path in folder.glob(pattern))
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in paths if path.is_file()}
