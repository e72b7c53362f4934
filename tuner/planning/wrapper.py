"""What `--vllm` does to a server beside starting it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from shutil import which

from spectune.planning.variables import has_effect, is_tuning
from spectune.search_spaces.secrets import is_secret_name, masked

#: These say where vLLM is installed, and its version already counts.
_PROGRAM = re.compile(r"[^=]*/[^=]*|\S+\.(py|sh)|env|(ba)?sh|python[\d.]*|-m|vllm[\w.]*")
_ASSIGNMENT = re.compile(r"""(?<![\w${])([A-Z][A-Z0-9_]*)=("[^"\n]*"|'[^'\n]*'|[^\s;]*)""")
_ADDED_FLAGS = re.compile(r'(?:"\$@"|\$@)[ \t]+(-(?:\\\n|[^\n;&|>#])*)')
_LONGEST_SCRIPT = 2**16


def shell_code(command: Sequence[str]) -> Iterator[str]:
    """The command's shell scripts, given inline or as files, without their comments."""
    for word in command:
        if "$@" in word:
            yield word
            continue
        path = Path(which(word) or word)
        with suppress(OSError):
            if path.is_file() and path.stat().st_size < _LONGEST_SCRIPT:
                text = path.read_text(errors="replace")
                if "$@" in text:
                    yield re.sub(r"(?m)^\s*#.*", "", text)


def script_settings(command: Sequence[str]) -> list[str]:
    """The variables that its scripts set and the flags that they add, which only the command itself gets."""
    found = []
    for code in shell_code(command):
        found += [
            f"{name}={value}"
            for name, value in _ASSIGNMENT.findall(code)
            if is_tuning(name, value) and has_effect(name) and not is_secret_name(name)
        ]
        found += [" ".join(flags.replace("\\\n", " ").split()) for flags in _ADDED_FLAGS.findall(code)]
    return [masked("", setting) for setting in found]


def wrapping_words(command: Sequence[str]) -> list[str]:
    """Such as `numactl -N 0`."""
    return [word for word in command if not _PROGRAM.fullmatch(word)]
