"""A drafter that someone proposes, before its checkpoint is read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Entry:
    #: None leaves it to the draft's config.
    method: str | None
    draft: str | None = None
    source: str = ""
    #: The user asked for it, so only a certain fault leaves it out.
    named: bool = False
    revision: str | None = None
    #: None means those that suit the checkpoint.
    lengths: tuple[int, ...] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    #: None means the method's own.
    variants: tuple[Mapping[str, Any], ...] | None = None
    server_args: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    #: The pairing is vouched for, whichever target the draft names.
    any_target: bool = False
    #: Why it is left out unless the user names it.
    doubt: str | None = None
