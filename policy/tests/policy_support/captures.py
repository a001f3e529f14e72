"""Builds classic pcap files."""

import struct


def pcap(frames, link_type=1, *, order="<", snap=65535, step=0.001):
    """A frame may be a pair of its time and its bytes."""
    data = struct.pack(f"{order}IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap, link_type)
    records = []
    for index, item in enumerate(frames):
        time, frame = item if isinstance(item, tuple) else (index * step, item)
        seconds, microseconds = divmod(round(time * 1e6), 1_000_000)
        kept = frame[:snap]
        records.append(struct.pack(f"{order}IIII", seconds, microseconds, len(kept), len(frame)) + kept)
    return data + b"".join(records)
