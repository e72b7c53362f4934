"""Errors that end a run with a message for the user."""


class InputError(ValueError):
    """An option, a file or the machine's state is wrong. The command exits with status 2."""


class NoAnswerError(RuntimeError):
    """No answer could be measured. The command exits with status 1."""
