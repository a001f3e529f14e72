"""An interface's XDP and tc ingress hooks.

Nothing here uses a BPF link, which would come off the hook when its last descriptor closes.
"""

import ctypes as c
import errno
from functools import cached_property

from .library import BpfError, Options, call
from .programs import Program

_XDP_IF_FREE, _XDP_GENERIC, _XDP_NATIVE, _XDP_REPLACE = 1, 2, 4, 16
_TCX_INGRESS, _TCX_REPLACE, _TCX_BEFORE, _TCX_MOST = 46, 4, 8, 64
_CLSACT_INGRESS, _FILTER_REPLACE = 1, 1
# "fw", so that the filter is told from others at its priority.
_FILTER_HANDLE = 0x6677


class _XdpAttach(Options):
    _fields_ = [("old_fd", c.c_int)]


class _XdpQuery(Options):
    _fields_ = [
        *((name, c.c_uint32) for name in ("any", "native", "offloaded", "generic")),
        ("mode", c.c_uint8),
    ]


class _TcxAttach(Options):
    _fields_ = [("flags", c.c_uint32), ("old_fd", c.c_int)]


class _Qdisc(Options):
    _fields_ = [("ifindex", c.c_int), ("attach_point", c.c_int), ("parent", c.c_uint32)]


class _Filter(Options):
    _fields_ = [("fd", c.c_int), *((name, c.c_uint32) for name in ("flags", "id", "handle", "priority"))]


class XdpHook:
    """Native XDP, unless `generic`. A change fails unless the hook holds what the caller expects."""

    def __init__(self, ifindex: int, *, generic: bool = False) -> None:
        self._ifindex = ifindex
        self._mode = _XDP_GENERIC if generic else _XDP_NATIVE

    def current(self) -> Program | None:
        """Whoever's program is there, in either mode: the two exclude each other."""
        query = _XdpQuery()
        call("read the XDP hook", "bpf_xdp_query", self._ifindex, 0, c.byref(query))
        found = query.native or query.generic
        return Program.by_id(found) if found else None

    def attach(self, program: Program, replacing: Program | None = None) -> None:
        self._set("attach to XDP", program.fd, replacing)

    def detach(self, program: Program) -> None:
        self._set("detach from XDP", -1, program)

    def _set(self, doing: str, fd: int, old: Program | None) -> None:
        flags = self._mode | (_XDP_REPLACE if old else _XDP_IF_FREE)
        call(
            doing,
            "bpf_xdp_attach",
            self._ifindex,
            fd,
            flags,
            c.byref(_XdpAttach(old_fd=old.fd if old else 0)),
        )


class TcHook:
    """The place of the program called `name` at tc ingress, among any others there.

    Where the kernel has tcx it is used, since tcx programs run before every filter. Elsewhere the program is
    a filter of the clsact qdisc. Priority 1 goes first; in tcx, any other goes behind the programs there.
    A program hands a packet on by returning TC_ACT_UNSPEC.
    """

    def __init__(self, ifindex: int, name: str, priority: int = 1) -> None:
        self.ifindex, self._name, self._priority = ifindex, name[:15], priority
        self._qdisc = c.byref(_Qdisc(ifindex=ifindex, attach_point=_CLSACT_INGRESS))

    @cached_property
    def tcx(self) -> bool:
        try:
            self.tcx_programs()
        except BpfError as error:
            if error.errno != errno.EINVAL:
                raise
            return False
        return True

    def tcx_programs(self) -> list[Program]:
        """Everyone's, in the order that they run."""
        ids, count = (c.c_uint32 * _TCX_MOST)(), c.c_uint32(_TCX_MOST)
        flags = c.byref(c.c_uint32())
        call("read the tc hook", "bpf_prog_query", self.ifindex, _TCX_INGRESS, 0, flags, ids, c.byref(count))
        return [Program.by_id(found) for found in ids[: count.value]]

    def current(self) -> Program | None:
        found = self.tcx_programs() if self.tcx else self._filter_programs()
        return next((program for program in found if program.name == self._name), None)

    def attach(self, program: Program, replacing: Program | None = None) -> None:
        if self.tcx:
            place = _TCX_BEFORE if self._priority == 1 else 0
            options = (
                _TcxAttach(flags=_TCX_REPLACE, old_fd=replacing.fd) if replacing else _TcxAttach(flags=place)
            )
            call(
                "attach to tc",
                "bpf_prog_attach_opts",
                program.fd,
                self.ifindex,
                _TCX_INGRESS,
                c.byref(options),
            )
            return
        try:
            call("add the clsact qdisc", "bpf_tc_hook_create", self._qdisc)
        except BpfError as error:
            if error.errno != errno.EEXIST:
                raise
        added = self._filter(fd=program.fd, flags=_FILTER_REPLACE if replacing else 0)
        call("attach to tc", "bpf_tc_attach", self._qdisc, c.byref(added))

    def detach(self, program: Program) -> None:
        """The qdisc stays, since others may use it."""
        if self.tcx:
            call("detach from tc", "bpf_prog_detach2", program.fd, self.ifindex, _TCX_INGRESS)
        else:
            call("detach from tc", "bpf_tc_detach", self._qdisc, c.byref(self._filter()))

    def _filter(self, **fields: int) -> _Filter:
        return _Filter(handle=_FILTER_HANDLE, priority=self._priority, **fields)

    def _filter_programs(self) -> list[Program]:
        found = self._filter()
        try:
            call("read the tc hook", "bpf_tc_query", self._qdisc, c.byref(found))
        except BpfError as error:
            # EINVAL: there is no qdisc, or no BPF filter at this priority.
            if error.errno not in (errno.ENOENT, errno.EINVAL):
                raise
            return []
        return [Program.by_id(found.id)]
