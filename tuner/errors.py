"""Errors that end a run with a message for the user."""

import contextlib
from collections.abc import Iterator

from spectune.profiles.profile import ProfileError
from spectune.search_spaces.errors import SpaceError
from spectune.storage.errors import StorageError


class InputError(ValueError):
    """An option, a file or the machine's state is wrong. The command exits with status 2."""


class NoAnswerError(RuntimeError):
    """No answer could be measured. The command exits with status 1."""


@contextlib.contextmanager
def as_input_errors() -> Iterator[None]:
    """The lower packages cannot import this one, so each has an error of its own."""
    try:
        yield
    except (ProfileError, SpaceError, StorageError) as error:
        raise InputError(str(error)) from None
