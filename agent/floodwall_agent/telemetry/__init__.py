"""What the host measures for the server: one report a second, and packet samples on request."""
