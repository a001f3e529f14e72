"""Hosts, clients and hand-made handshakes for the tests of SYN cookies."""
