"""The files that settings and variables point to."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from spectune.search_spaces.secrets import is_secret_name, masked
from spectune.search_spaces.values import leaves, with_leaves

_PATH_NAME = re.compile(
    r"(template|tokenizer|[-_](dir|path|plugin|certs|folder|root)|^path|file(name)?|generation-config|lora-modules)$",
    re.I,
)
_LOOKS_LIKE_PATH = re.compile(r"/|\w\.[A-Za-z]\w{0,5}$")
#: What the server writes would differ after every launch.
_WRITTEN = re.compile(r"(^|[-_.])(logs?|dump|trace|debug|output|results?)([-_.]|$)", re.I)
#: Of folders, only those known to be inputs count: most are caches.
_INPUT_FOLDER = re.compile(r"tokenizer|template|config[-_]?(path|dir|folder)?$", re.I)
#: What vLLM reads from a model's folder beside the config and the weights.
_PROMPT_FILES = re.compile(
    r"(chat_template|tokenizer|special_tokens|added_tokens|\w*processor_config)|.*\.py$"
)
_LARGEST_MASKED_BYTES, _LARGEST_READ_BYTES = 2**18, 2**26


def anchored(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With relative paths made absolute, so that an export works from any directory."""
    return dict(with_leaves("", settings, _anchored))


def _anchored(name: str, value: Any) -> Any:
    if not isinstance(value, str) or value in ("auto", "vllm") or name in ("served-model-name", "root-path"):
        return value
    label, path = _labelled(name, value)
    # Unlike Path.exists, this takes a whole inline template without raising.
    is_path = (_PATH_NAME.search(name) or _LOOKS_LIKE_PATH.search(path)) and os.path.exists(path)  # noqa: PTH110
    return label + str(Path(path).absolute()) if is_path else value


def _labelled(name: str, value: str) -> tuple[str, str]:
    """A LoRA module is written NAME=PATH."""
    label, equals, path = value.rpartition("=") if name == "lora-modules" else ("", "", value)
    return label + equals, path


def named_paths(settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each absolute path, with the name nearest to it. A variable may list several, as LD_PRELOAD does."""
    for name, value in leaves("", settings):
        if isinstance(value, str) and name != "root-path":
            paths = re.split(r"[: ](?=/)", value) if name.isupper() else [_labelled(name, value)[1]]
            yield from ((name, path) for path in paths if path.startswith("/") and not path.startswith("//"))


def input_digests(settings: Mapping[str, Any]) -> dict[str, str]:
    """By path, for the files that a server with these settings or variables would read."""
    files: list[Path] = []
    for name, text in named_paths(settings := anchored(settings)):
        # The digest of a file that holds only a short secret would give it away.
        if _WRITTEN.search(name) or is_secret_name(re.sub(r"(?i)[-_]?(file|path)$", "", name)):
            continue
        path = Path(text)
        is_input = _INPUT_FOLDER.search(name) or text in str(settings.get("lora-modules"))
        with suppress(OSError):
            files += path.iterdir() if is_input and path.is_dir() else [path]
        if name == "PYTORCH_TUNABLEOP_FILENAME" and settings.get("PYTORCH_TUNABLEOP_TUNING") == "0":
            # PyTorch puts the GPU's number into the name, and writes the file while tuning is on.
            files += path.parent.glob(f"{path.stem.replace('%d', '')}[0-9]*{path.suffix}")
    return _digests(files)


def prompt_file_digests(model_folder: Path) -> dict[str, str]:
    return _digests([path for path in model_folder.iterdir() if _PROMPT_FILES.match(path.name)])


def _digests(paths: list[Path]) -> dict[str, str]:
    digests = {}
    for path in sorted(paths):
        with suppress(OSError):
            if path.is_file():
                digests[str(path)] = hashlib.sha256(_content(path)).hexdigest()[:16]
    return digests


def _content(path: Path) -> bytes:
    status = path.stat()
    if status.st_size > _LARGEST_READ_BYTES:
        return f"{status.st_size} {status.st_mtime_ns}".encode()
    if status.st_size > _LARGEST_MASKED_BYTES:
        return path.read_bytes()
    return str(masked("", path.read_bytes().decode("latin-1"))).encode()
