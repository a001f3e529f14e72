"""The host's own firewall and NAT rules, read as far as they bear on a TCP handshake."""
