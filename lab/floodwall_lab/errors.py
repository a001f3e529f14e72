class LabError(Exception):
    """A failure that the command reports as one line."""
