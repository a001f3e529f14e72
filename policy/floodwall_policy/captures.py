"""Capture files: reading pcap and pcapng, and writing pcapng."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, BinaryIO, NamedTuple

from scapy.error import Scapy_Exception
from scapy.utils import RawPcapNgReader, RawPcapNgWriter, RawPcapReader

from .errors import InputError
from .packet import ETHERTYPES, Packet, Unparsed, parse_ip, parse_tagged

_ETHERNET = 1
# The upper bits of a pcap file's link type describe the frame check sequence.
_LINK_TYPE_BITS = 0xFFFF
# Where the EtherType is, for link types that put the packet right behind it: Ethernet and Linux cooked.
_ETHERTYPE_OFFSETS = {_ETHERNET: 12, 113: 14}
_LINUX_COOKED_2 = 276
# Where the IP header is, for link types without an EtherType: BSD loopback and raw IP.
_IP_OFFSETS = {0: 4, 108: 4, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0}
_PROGRESS_EVERY = 8192


class CaptureError(InputError):
    pass


class Captured(NamedTuple):
    time: float
    packet: Packet | Unparsed


class _Complaints(logging.Handler):
    """The reader takes damage for the end of the file, and tells only its log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages[:] = [record.getMessage()]


class Capture:
    """The packets of a file, read one at a time. Afterwards `warning` says whether the file was damaged."""

    def __init__(self, path: Path, progress: Callable[[int], None] = lambda position: None) -> None:
        self.path = path
        self.progress = progress
        self.warning: str | None = None

    def __iter__(self) -> Iterator[Captured]:
        log, complaints = logging.getLogger("scapy.runtime"), _Complaints()
        log.addHandler(complaints)
        log.propagate = False
        try:
            with self.path.open("rb") as file:
                yield from self._read(file)
        except OSError as error:
            raise CaptureError(f"{self.path}: cannot be read: {error.strerror}") from None
        except Scapy_Exception:
            raise CaptureError(f"{self.path}: not a pcap or pcapng file") from None
        finally:
            log.removeHandler(complaints)
        if complaints.messages:
            self.warning = (
                f"{self.path} is damaged or cut short, and was read that far: {complaints.messages[0]}"
            )

    def _read(self, file: BinaryIO) -> Iterator[Captured]:
        reader = RawPcapReader(file)
        classic = not isinstance(reader, RawPcapNgReader)
        link_type = reader.linktype & _LINK_TYPE_BITS if classic else _ETHERNET
        ticks = 1e9 if classic and reader.nano else 1e6
        self._check(link_type)
        time = 0.0
        for count, (frame, about) in enumerate(reader):
            if classic:
                time = about.sec + about.usec / ticks
            else:
                if about.linktype != link_type:
                    link_type = self._check(about.linktype)
                if about.tshigh is not None:
                    time = (about.tshigh << 32 | about.tslow) / about.tsresol
            if count % _PROGRESS_EVERY == 0:
                self.progress(file.tell() if file.seekable() else 0)
            yield Captured(time, _parse(link_type, frame, about.wirelen))

    def _check(self, link_type: int) -> int:
        if link_type not in (*_ETHERTYPE_OFFSETS, _LINUX_COOKED_2, *_IP_OFFSETS):
            known = "Ethernet, Linux cooked (SLL and SLL2), raw IP and BSD loopback"
            raise CaptureError(f"{self.path}: link type {link_type} is not read, only {known}")
        return link_type


def _parse(link_type: int, frame: bytes, wire_length: int) -> Packet | Unparsed:
    if link_type in _ETHERTYPE_OFFSETS:
        packet = parse_tagged(frame, _ETHERTYPE_OFFSETS[link_type], wire_length)
    elif link_type == _LINUX_COOKED_2:
        packet = parse_tagged(frame[:2] + frame[20:], 0, wire_length - 18)
    else:
        offset = _IP_OFFSETS[link_type]
        version = int.from_bytes(frame[offset : offset + 1]) >> 4
        if version not in ETHERTYPES.values():
            return "not_ip"
        packet = parse_ip(frame, offset, 4 if version == 4 else 6, wire_length)
    return packet


def write_pcapng(frames: Iterable[tuple[float, bytes, int, str]]) -> bytes:
    """Each item is a Unix time, the start of an Ethernet frame, its length on the wire, and a comment."""
    with NamedTemporaryFile() as file:
        writer: Any = RawPcapNgWriter(file.name)
        writer.linktype = _ETHERNET
        with writer:
            writer.write_header(None)
            for time, frame, wire_length, comment in frames:
                writer._write_packet(
                    frame, _ETHERNET, time, wirelen=max(wire_length, len(frame)), comments=[comment.encode()]
                )
        return file.read()
