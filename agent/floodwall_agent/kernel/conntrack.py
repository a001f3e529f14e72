"""What is read from the table of tracked connections."""

import socket

from .messages import attribute, attributes
from .netfilter import NetfilterSocket

_GET = 1 << 8 | 1
_CTA_STATUS, _CTA_SYNPROXY, _CTA_STATUS_MASK = 3, 24, 26
_CTA_PROTOINFO, _PROTOINFO_TCP, _TCP_STATE = 4, 1, 1
_SEQUENCE_ADJUSTED = 1 << 6
_TIME_WAIT, _CLOSE = 7, 8


def has_proxied_connections(netfilter: NetfilterSocket) -> bool:
    """Whether a connection that synproxy opened may still be in use."""
    adjusted = _SEQUENCE_ADJUSTED.to_bytes(4)
    only = attribute(_CTA_STATUS, adjusted) + attribute(_CTA_STATUS_MASK, adjusted)
    try:
        entries = map(attributes, netfilter.ask(_GET, socket.AF_UNSPEC, only, dump=True))
    except OSError:  # Nothing shows that they have ended.
        return True
    proxied = (attributes(entry[_CTA_PROTOINFO]) for entry in entries if _CTA_SYNPROXY in entry)
    return any(
        attributes(info[_PROTOINFO_TCP])[_TCP_STATE][0] not in (_TIME_WAIT, _CLOSE) for info in proxied
    )
