"""The system's libbpf (1.1 and later), through ctypes.

Handles close with `close`, or when they are collected. Hooks act in the calling thread's network namespace,
and what is attached to them outlives the process with no help from bpffs.
"""

from .library import BpfError, possible_cpus
from .maps import Map, MapShape, MapType, RingReader
from .objects import LoadedObject, load_object, object_path
from .programs import Program
from .tc import TcHook
from .xdp import XdpHook

__all__ = [
    "BpfError",
    "LoadedObject",
    "Map",
    "MapShape",
    "MapType",
    "Program",
    "RingReader",
    "TcHook",
    "XdpHook",
    "load_object",
    "object_path",
    "possible_cpus",
]
