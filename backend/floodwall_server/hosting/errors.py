class StartError(Exception):
    """The server cannot start. The text is one line that says why, and what to do."""
