class StorageError(ValueError):
    """The database cannot be used. The message names the cause, and never holds a password."""
