"""Reading checkpoints from a folder, the Hugging Face Hub or its local cache.

The Hub client raises the errors of whichever HTTP library its version uses, and those share no
base class, so calls to it catch Exception.
"""

import errno
import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, constants, errors, get_session, hf_hub_download
from huggingface_hub.utils import build_hf_headers, validate_repo_id  # type: ignore[attr-defined]

from spectune.search_spaces.errors import SpaceError

TIMEOUT_S = 10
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

    def read_json(self, filename: str) -> dict[str, Any]:
        """The object in a JSON file, or an empty one if the checkpoint has no such file."""
        if filename not in self.files:
            return {}
        path = self.folder / filename if self.folder else fetch(self, filename)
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
    try:
        validate_repo_id(name)
    except errors.HFValidationError:
        raise SpaceError(
            f"{name!r} is neither a folder nor a Hugging Face repository name (owner/model). Check the path."
        ) from None
    try:
        info = HfApi().model_info(name, revision=revision, files_metadata=True, timeout=TIMEOUT_S)
    except Exception as error:
        if cached := cached_checkpoint(name, revision, cache_dir):
            return cached
        raise _explain(error, name, revision) from None
    relations = (re.fullmatch(r"base_model:(\w+):(.+)", tag) for tag in info.tags or ())
    return Checkpoint(
        name,
        info.sha,
        {file.rfilename: file.size or 0 for file in info.siblings or ()},
        parents={match[1]: match[2] for match in relations if match},
    )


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


def fetch(checkpoint: Checkpoint, filename: str, cache_dir: str | None = None) -> Path:
    try:
        return Path(
            hf_hub_download(checkpoint.name, filename, revision=checkpoint.revision, cache_dir=cache_dir)
        )
    except Exception as error:
        raise _explain(error, checkpoint.name) from None


def search(text: str, author: str | None = None) -> Collection[str]:
    """Repositories whose name contains the text, most downloaded first."""
    query = {"search": text, "sort": "downloads", "limit": "500"} | ({"author": author} if author else {})
    try:
        # HfApi.list_models takes no timeout.
        response = get_session().get(
            f"{constants.ENDPOINT}/api/models", params=query, headers=build_hf_headers(), timeout=TIMEOUT_S
        )
        response.raise_for_status()
        return [str(model["id"]) for model in response.json()]
    except Exception as error:
        raise SpaceError(_cause(error)) from None


def _list_files(folder: Path) -> dict[str, int]:
    # A draft can ship one level down; anything deeper is not vLLM's.
    paths = (path for pattern in ("*", "*/*.json") for path in folder.glob(pattern))
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in paths if path.is_file()}


def _status(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _cause(error: BaseException) -> str:
    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set"
    if status := _status(error):
        return f"the Hub answered HTTP {status}"
    return f"the Hub cannot be reached: {type(error).__name__}"


def _explain(error: BaseException, name: str, revision: str | None = None) -> SpaceError:
    if isinstance(error, errors.LocalEntryNotFoundError):
        error = error.__cause__ or error
    if isinstance(error, errors.GatedRepoError):
        return SpaceError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then set HF_TOKEN."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return SpaceError(f"{name} has no revision {revision!r}. Give one of its branches, tags or commits.")
    if _status(error) in (401, 403, 404):
        return SpaceError(
            f"{name} was not found: it is not a folder here, and {_cause(error)}. "
            "Check the spelling, or set HF_TOKEN if the repository is private."
        )
    if isinstance(error, OSError) and (error.filename or error.errno == errno.ENOSPC):
        return SpaceError(
            f"{name} cannot be written to the cache ({error}). Set HF_HOME to a writable folder with room."
        )
    return SpaceError(
        f"{name} is not in the local cache, and {_cause(error)}. "
        "Try again when the Hub is available, or name a local folder."
    )
