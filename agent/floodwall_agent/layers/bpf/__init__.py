"""The layers that run the BPF classifier. docs/classifier.md explains the design."""

from .tc import TcLayer
from .xdp import XdpLayer

__all__ = ["TcLayer", "XdpLayer"]
