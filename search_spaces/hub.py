"""Requests to the Hugging Face Hub.

The Hub client raises the errors of whichever HTTP library its version uses, and those share no
base class, so calls to it catch Exception.
"""

import errno
import re
from collections.abc import Collection
from pathlib import Path

from huggingface_hub import HfApi, constants, errors, get_session, hf_hub_download
from huggingface_hub.utils import build_hf_headers, validate_repo_id  # type: ignore[attr-defined]

from spectune.search_spaces.errors import SpaceError

TIMEOUT_S = 10


def check_name(name: str) -> None:
    try:
        validate_repo_id(name)
    except errors.HFValidationError:
        raise SpaceError(
            f"{name!r} is neither a folder nor a Hugging Face repository name (owner/model). Check the path."
        ) from None


def describe(name: str, revision: str | None) -> tuple[str | None, dict[str, int], dict[str, str]]:
    """A repository's commit, its files' sizes by name, and its base models by relation."""
    try:
        info = HfApi().model_info(name, revision=revision, files_metadata=True, timeout=TIMEOUT_S)
    except Exception as error:
        raise _explain(error, name, revision) from None
    relations = (re.fullmatch(r"base_model:(\w+):(.+)", tag) for tag in info.tags or ())
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
    return info.sha, sizes, {match[1]: match[2] for match in relations if match}


def fetch(name: str, revision: str | None, filename: str, cache_dir: str | None = None) -> Path:
    try:
        return Path(hf_hub_download(name, filename, revision=revision, cache_dir=cache_dir))
    except Exception as error:
        raise _explain(error, name) from None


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
        f"{name} is not a folder here, it is not in the local cache, and {_cause(error)}. "
        "Try again when the Hub is available, or name a local folder."
    )
