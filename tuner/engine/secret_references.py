"""`${SECRET_...}`, which stands in a setting for a secret that only trials and the user's own server get."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from spectune.search_spaces.secrets import without_secrets
from spectune.search_spaces.values import leaves, with_leaves

_REFERENCE = re.compile(r"\$\{(SECRET_[A-Z0-9_]+)\}")


@dataclass
class Withholder:
    """Takes secrets out of settings, and keeps each under the name of the variable that will give it back."""

    #: Secret under any name.
    known: Sequence[str] = field(repr=False)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)

    def setting(self, name: str, value: Any) -> Any:
        return without_secrets(name, value, lambda key, secret: self._keep([name, key], secret), self.known)

    def command(self, words: Sequence[str]) -> tuple[str, ...]:
        def keep(key: str, secret: str) -> str:
            return self._keep(["command", key], secret)

        return tuple(
            without_secrets(_flag_of(word, before), word, keep, self.known)
            for before, word in zip(["", *words], words, strict=False)
        )

    def _keep(self, names: list[str], secret: str) -> str:
        variable = stem = "_".join(
            re.findall("[A-Z0-9]+", " ".join(["secret", *dict.fromkeys(names)]).upper())
        )
        while variable in self.secrets:
            variable = f"{stem}_{sum(name.startswith(stem) for name in self.secrets) + 1}"
        self.secrets[variable] = secret
        return f"${{{variable}}}"


def _flag_of(word: str, before: str) -> str:
    return before.lstrip("-") if re.fullmatch(r"-[\w.-]+", before) and not word.startswith("-") else ""


def references_in(value: Any) -> list[str]:
    return [name for _, leaf in leaves("", value) for name in _REFERENCE.findall(str(leaf))]


def spelt(text: str, literal: Callable[[str], str], reference: Callable[[str], str]) -> str:
    """The text in another syntax, given how that writes plain text and how it refers to a variable."""
    pieces = enumerate(_REFERENCE.split(text))
    return "".join((reference if n % 2 else literal)(piece) for n, piece in pieces if piece) or literal("")


def revealed(value: Any, secrets: Mapping[str, str]) -> Any:
    def reveal(_: str, leaf: Any) -> Any:
        if not isinstance(leaf, str):
            return leaf
        return _REFERENCE.sub(lambda found: secrets.get(found[1], found[0]), leaf)

    return with_leaves("", value, reveal)
