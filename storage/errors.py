class StorageError(ValueError):
    """The database cannot be used. The message names the cause, and never holds a password."""


class DamagedRowError(StorageError):
    """The database works, but what a row holds cannot be read."""
