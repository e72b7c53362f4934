"""What `--vllm` does to a server beside starting it."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from shutil import which
from string import Template

from spectune.search_spaces.secrets import masked

#: These say where vLLM is installed, and its version already counts.
_PROGRAM = re.compile(r"[^=]*/[^=]*|\S+\.(py|sh)|env|(ba)?sh|python[\d.]*|-m|vllm[\w.]*")
#: So do an environment's `activate`, pyenv's shims, and what pip writes for a long interpreter path.
_INSTALLERS_PATH, _INSTALLERS_CODE = re.compile(r"/bin/activate$|/shims/"), "'''exec'"
_ARGUMENTS = re.compile(r"\$\{?[@*]\}?")
_WITH_DEFAULT = re.compile(r"\$\{(\w+):?-([^{}]*)\}")
_QUOTED = r""""(?:\\.|[^"\\])*"|'[^']*'"""
#: Anything else counts, so what is not understood errs towards measuring again.
_HARMLESS = re.compile(
    r"set( -[eux]+| -[eux]*o pipefail)+|\[ .* \]|echo( ([^>]|>>|>&)*)?|(export )?(PATH|HF_TOKEN)=\S*"
    r"|(\.|source) \S*/bin/activate|(exec )?\$\S+ \$\{?[@*]\}?"
)
_LONGEST_SCRIPT = 2**16


def shell_code(command: Sequence[str]) -> list[str]:
    """The statements of the command's shell scripts, inline or in files, and of those they source or run."""
    seen: set[Path] = set()
    variables = dict(os.environ)

    def in_code(code: str, folder: Path) -> Iterator[str]:
        code = re.sub(rf"({_QUOTED})|(?<!\S)#.*|\\\n", r"\1", code)
        for statement in re.findall(rf"(?:{_QUOTED}|\$\(.*?\)|>&|[^\n;&|])+", code):
            if not (words := _words(statement)):
                continue
            yield statement.strip()
            words = [_WITH_DEFAULT.sub(lambda m: variables.get(m[1]) or m[2], word) for word in words]
            words = [Template(word).safe_substitute(variables) for word in words]
            variables.update(re.findall(r"(?m)^(\w+)=(.*)", "\n".join(words)))
            for before, word in zip(["", *words], words, strict=False):
                is_sourced = before in (".", "source")
                if is_sourced or _ARGUMENTS.search(statement):
                    # What only the shell can work out, as `$(dirname "$0")`, is mostly the script's folder.
                    yield from in_file(re.sub(r".*[)}`]", lambda _: str(folder), word), is_sourced)

    def in_file(word: str, is_sourced: bool = False) -> Iterator[str]:
        with suppress(OSError, RuntimeError):
            path = Path(which(word) or word).expanduser().absolute()
            if path in seen or _INSTALLERS_PATH.search(str(path)) or not path.is_file():
                return
            seen.add(path)
            is_readable = is_sourced or path.stat().st_size < _LONGEST_SCRIPT
            text = path.read_text(errors="replace") if is_readable else ""
            if is_sourced or (_ARGUMENTS.search(text) and "\0" not in text and _INSTALLERS_CODE not in text):
                yield from in_code(text, path.parent)

    scripts = (in_code(word, Path()) if _ARGUMENTS.search(word) else in_file(word) for word in command)
    return [statement for script in scripts for statement in script]


def script_settings(command: Sequence[str]) -> list[str]:
    """A digest of its scripts, unless they only start vLLM. Their text could hold an unrecognised secret."""
    statements = shell_code(command)
    if all(map(_is_harmless, statements)):
        return []
    text = "\n".join(masked("", statement) for statement in statements)
    return [f"script {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"]


def wrapping_words(command: Sequence[str]) -> list[str]:
    """Such as `numactl -N 0`."""
    return [word for word in command if not _PROGRAM.fullmatch(word)]


def _words(statement: str) -> list[str]:
    return [re.sub("[\"']", "", word) for word in re.findall(rf"(?:{_QUOTED}|\$\(.*?\)|\S)+", statement)]


def _is_harmless(statement: str) -> bool:
    words = _words(statement)
    only_starts = _ARGUMENTS.fullmatch(words[-1]) and wrapping_words(words[:-1]) in ([], ["exec"])
    return bool(only_starts or _HARMLESS.fullmatch(" ".join(words)))
