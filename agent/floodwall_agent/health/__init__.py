"""How the host bears its traffic, what would slow it in an attack, and what it must not be cut off from."""
