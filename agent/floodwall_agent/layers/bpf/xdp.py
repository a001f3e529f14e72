"""The classifier in native XDP."""

from contextlib import closing

from ...kernel.libbpf import BpfError, XdpHook
from ..base import Interface, LayerError
from .layer import BpfLayer

_TAG_STRIPPING = ("rx-vlan-hw-parse", "rx-vlan-stag-hw-parse")


class XdpLayer(BpfLayer):
    name = "xdp"

    def __init__(self, interface: Interface) -> None:
        super().__init__(interface)
        self._hook = XdpHook(interface.index)

    def _obstacle(self) -> str | None:
        if not self.interface.ethernet:
            return f"{self.interface.name} has no Ethernet header, which XDP needs"
        for program in self._hook.programs():
            return f"{self.interface.name} already has an XDP program ({program.name or f'id {program.id}'})"
        return None

    def _refusal(self, error: BpfError) -> str:
        return f"{self.interface.name} refuses native XDP: {error.reason}"

    def _no_vlan(self) -> str | None:
        from pyroute2.ethtool.ioctl import IoctlEthtool, NoSuchDevice

        name = self.interface.name
        with closing(IoctlEthtool(name)) as ethtool:
            try:
                features = ethtool.get_features()
            except NoSuchDevice:
                raise LayerError(f"there is no interface {name}") from None
        cure = " ".join(f"{feature} off" for feature in _TAG_STRIPPING if features.is_active(feature))
        return f"{name} strips VLAN tags before XDP (ethtool -K {name} {cure} stops that)" if cure else None
