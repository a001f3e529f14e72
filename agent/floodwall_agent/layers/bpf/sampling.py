"""Takes the classifier's samples, and sets how many it draws in the next round."""

import struct
from collections.abc import Mapping
from math import ceil, log2
from typing import Literal

from ...kernel.libbpf import Map, RingReader, possible_cpus
from ..base import FrameSample
from .layout import SAMPLE_BYTES, Control, Sample, Verdict

# For each verdict, in a steady flood.
SAMPLES_PER_ROUND = 256
_NAMES: dict[int, Literal["passed", "dropped", "answered"]] = {
    Verdict.PASSED: "passed",
    Verdict.DROPPED: "dropped",
    Verdict.ANSWERED: "answered",
}
_MACS = 12
_FEWEST_QUOTA_BITS = 3


def quota_bits() -> int:
    """The CPUs share two rounds' worth before they back off, which keeps a sudden flood within the ring."""
    return max(_FEWEST_QUOTA_BITS, (2 * SAMPLES_PER_ROUND // possible_cpus()).bit_length() - 1)


class Sampler:
    def __init__(self, maps: Mapping[str, Map], control: Control) -> None:
        self._reader = RingReader(maps["fw_samples"])
        self._control = control

    def take(self) -> list[FrameSample]:
        samples = [self._decode(Sample.from_buffer_copy(record)) for record in self._reader.drain()]
        for verdict, name in _NAMES.items():
            packets = sum(sample.weight for sample in samples if sample.verdict == name)
            self._control.sample_bits[verdict] = ceil(log2(max(1.0, packets / SAMPLES_PER_ROUND)))
        self._control.round += 1
        return samples

    def _decode(self, sample: Sample) -> FrameSample:
        kept = frame = bytes(sample.frame)[: sample.wire_length]
        if not self._control.ethernet:
            frame = bytes(_MACS) + sample.ethertype.to_bytes(2) + frame
        if sample.vlan_type:
            frame = frame[:_MACS] + struct.pack("!HH", sample.vlan_type, sample.vlan_tci) + frame[_MACS:]
        wire_length = sample.wire_length + len(frame) - len(kept)
        return FrameSample(frame[:SAMPLE_BYTES], wire_length, 1 << sample.weight_bits, _NAMES[sample.verdict])
