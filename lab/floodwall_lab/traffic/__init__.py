"""Floods and real clients for lab hosts."""
