class SpaceError(ValueError):
    """Bad input about a model, a draft or a space file. The message gives the cause and the next step."""
