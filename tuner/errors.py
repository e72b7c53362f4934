"""Errors that end a run with a message for the user."""

import contextlib
import errno
from collections.abc import Iterator

from spectune.profiles.profile import ProfileError
from spectune.search_spaces.errors import SpaceError
from spectune.storage.errors import StorageError

_REMEDIES = {
    errno.ENOSPC: "Free some space on that disk",
    errno.EDQUOT: "Free some space on that disk",
    errno.EFBIG: "Raise the limit on a file's size (ulimit -f)",
    errno.EMFILE: "Raise the open-file limit (ulimit -n)",
}


class InputError(ValueError):
    """An option, a file or the machine's state is wrong. The command exits with status 2."""


class NoAnswerError(RuntimeError):
    """No answer could be measured. The command exits with status 1."""


@contextlib.contextmanager
def as_input_errors() -> Iterator[None]:
    """The lower packages cannot import this one, so each has an error of its own, as the system does."""
    try:
        yield
    except (ProfileError, SpaceError, StorageError) as error:
        raise InputError(str(error)) from None
    except OSError as error:
        cause = ": ".join(str(part) for part in (error.strerror or error, error.filename) if part)
        remedy = _REMEDIES.get(error.errno or 0, "Mend that")
        raise InputError(f"{cause}. {remedy}, then run the same command again.") from error
