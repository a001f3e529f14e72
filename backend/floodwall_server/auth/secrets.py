"""Tokens are long and random, so a plain hash keeps them safe in the database."""

import hashlib
import secrets


def new_secret(prefix: str) -> str:
    """The prefix tells people and secret scanners what kind of token this is."""
    return f"{prefix}_{secrets.token_hex(24)}"


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def csrf_token_of(cookie: str) -> str:
    return digest_of(f"csrf {cookie}")
