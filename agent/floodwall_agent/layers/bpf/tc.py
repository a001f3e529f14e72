"""The classifier at tc ingress."""

from ...kernel.libbpf import BpfError, TcHook
from ..base import Interface
from .layer import BpfLayer


class TcLayer(BpfLayer):
    name = "tc"
    _hook: TcHook

    def __init__(self, interface: Interface) -> None:
        super().__init__(interface)
        self._hook = TcHook(interface.index, self._program_name)

    def _refusal(self, error: BpfError) -> str:
        return f"{self.interface.name} refuses a BPF program in first place at tc ingress: {error.reason}"

    def _overtaken(self) -> str | None:
        leader = self._hook.leader()
        return None if leader in (None, self._program_name) else f"{leader} was put in front of it"
