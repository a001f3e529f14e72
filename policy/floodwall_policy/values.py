"""The spellings of single values in a document."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from . import limits
from .ranges import Range

NAME_PATTERN = r"^[a-z0-9][a-z0-9._-]{0,62}$"

PROTOCOLS = {
    "icmp": 1,
    "igmp": 2,
    "ipip": 4,
    "tcp": 6,
    "udp": 17,
    "dccp": 33,
    "ipv6": 41,
    "gre": 47,
    "esp": 50,
    "ah": 51,
    "icmpv6": 58,
    "ospf": 89,
    "pim": 103,
    "vrrp": 112,
    "l2tp": 115,
    "sctp": 132,
    "udplite": 136,
}
PROTOCOL_NAMES = {number: name for name, number in PROTOCOLS.items()}
TCP_FLAGS = {"fin": 1, "syn": 2, "rst": 4, "psh": 8, "ack": 16, "urg": 32, "ece": 64, "cwr": 128}

_NUMBER_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_DURATION_PART = re.compile(r"([0-9]{1,9})\s*([smhdw])\s*")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def storable(text: str) -> str:
    if _UNSTORABLE.search(text):
        raise ValueError("text may not hold NUL or half of a surrogate pair")
    return text


Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Description = Annotated[str, Field(max_length=limits.DESCRIPTION_CHARACTERS), AfterValidator(storable)]
InterfaceName = Annotated[str, Field(pattern=r"^[^\x00-\x20/:\x7f]{1,15}$")]
LabelKey = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._/-]{0,62}$")]
LabelValue = Annotated[str, Field(max_length=63, coerce_numbers_to_str=True), AfterValidator(storable)]
Labels = Annotated[dict[LabelKey, LabelValue], Field(max_length=64)]


class DocumentPart(BaseModel):
    """A part of a policy document. It keeps what was written, and refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True, allow_inf_nan=False)

    def document(self) -> dict[str, Any]:
        """The part as JSON, without the defaults that its author left out."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def parse_number_range(value: object, highest: int) -> Range:
    found = None if isinstance(value, bool) else _NUMBER_RANGE.fullmatch(str(value))
    if not found:
        raise ValueError(f"{str(value)[:40]!r} is not a number, or a range such as 10-20")
    first, last = int(found[1]), int(found[2] or found[1])
    if first > last:
        raise ValueError(f"the range {value!r} ends before it starts")
    if last > highest:
        raise ValueError(f"{last} is too large: the highest value is {highest}")
    return first, last


def parse_protocol(value: object) -> Range:
    name = str(value).strip().lower()
    if name in PROTOCOLS:
        return PROTOCOLS[name], PROTOCOLS[name]
    if not name[:1].isdigit():
        raise ValueError(f"unknown protocol {name[:40]!r}: use a number, or one of {', '.join(PROTOCOLS)}")
    return parse_number_range(value, 255)


def parse_duration(text: str) -> int:
    """Seconds in a text such as `90s`, `5m` or `1h30m`."""
    spelled = text.strip().lower()
    seconds = sum(int(count) * _SECONDS[unit] for count, unit in _DURATION_PART.findall(spelled))
    if _DURATION_PART.sub("", spelled) or not 0 < seconds <= 3650 * 86400:
        raise ValueError(f"{text[:40]!r} is not a duration from 1s to ten years, such as 90s, 5m, 1h or 7d")
    return seconds
