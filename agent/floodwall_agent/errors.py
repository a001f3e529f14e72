class AgentError(Exception):
    """A failure that the operator can act on. Its message is the whole of what a command prints."""
