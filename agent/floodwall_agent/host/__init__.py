"""The host's policies, from the server and from its own operator, and what became of them."""
