"""Which server certificate to accept."""

import hashlib
import ssl
from collections.abc import Iterator

from ..errors import AgentError
from ..state.identity import Server

_VERSION_TAG = 0xA0
# In a certificate, after its version: serial number, algorithm, issuer, validity, subject, and then the key.
_KEY_POSITION = 5


def tls_context(server: Server) -> ssl.SSLContext | None:
    if not server.url.startswith("https:"):
        return None
    context = ssl.create_default_context(cadata=server.authority)
    context.check_hostname = not server.pinned
    return context


def unverified_context() -> ssl.SSLContext:
    """For fetching the authority, which is checked against the token. No secret is sent under it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def pinned_authority(pem: bytes, pin: str) -> str:
    """The one certificate in `pem`, if its key is the one that the token names."""
    try:
        certificate = ssl.PEM_cert_to_DER_cert(pem.decode().strip())
        matches = hashlib.sha256(_public_key(certificate)).hexdigest() == pin.lower()
    except (ValueError, IndexError):
        matches = False
    if not matches:
        raise AgentError("the server's certificate is not the one that the token names: check --server")
    return ssl.DER_cert_to_PEM_cert(certificate)


def _public_key(certificate: bytes) -> bytes:
    """The SubjectPublicKeyInfo. The ssl module does not give it, and hosts have no X.509 library."""
    [(_, signed)] = _elements(certificate)
    (_, fields), *_ = _elements(signed)
    return [whole for whole, _ in _elements(fields)][_KEY_POSITION + (fields[0] == _VERSION_TAG)]


def _elements(der: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each element whole, and its content."""
    while der:
        tag, size = der[0], der[1]
        start = 2 + (size & 0x7F if size > 0x80 else 0)
        end = start + (int.from_bytes(der[2:start]) if size > 0x80 else size)
        if tag & 0x1F == 0x1F or size == 0x80 or end > len(der):
            raise ValueError("not DER")
        yield der[:end], der[start:end]
        der = der[end:]
