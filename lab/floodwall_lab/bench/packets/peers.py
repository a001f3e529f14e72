"""Other XDP filters, driven through their own commands."""

import re
import subprocess
from collections.abc import Callable, Sequence

from floodwall_lab.bench.packets.costs import Filter, Install
from floodwall_lab.bench.packets.workloads import FLOOD_PORT, TypicalRule
from floodwall_lab.bench.rig import Rig
from floodwall_lab.errors import LabError


def _with_bpffs(rig: Rig) -> Callable[..., str]:
    """Runs commands that share a private bpffs, in which both peers keep their state."""
    script = "mount -t bpf bpf /sys/fs/bpf && echo mounted && exec sleep infinity"
    keeper = rig.spawn("sh", "-c", script, stdout=subprocess.PIPE)
    assert keeper.stdout is not None
    with keeper.stdout:
        if not keeper.stdout.readline():
            raise LabError("cannot mount a BPF file system for the peers")
    return lambda *command, **options: (
        rig.run("nsenter", "--mount", f"--target={keeper.pid}", *command, **options).stdout
    )


def xdp_filter(rig: Rig) -> Filter:
    """It has no rules, only sets of ports and addresses: this is one port."""
    run = _with_bpffs(rig)
    run("xdp-filter", "load", rig.interface, "--mode", "native")
    run("xdp-filter", "port", str(FLOOD_PORT), "--proto", "udp")
    return Filter(lambda: int(re.findall(r"XDP_DROP\s+(\d+) pkts", run("xdp-filter", "status"))[0]))


def bpfilter(rules: Sequence[TypicalRule]) -> Install:
    def header(address: str) -> str:
        return "ip6" if ":" in address else "ip4"

    def spell(rule: TypicalRule) -> str:
        tests = [
            f"{rule.protocol}.dport range {rule.match['dst_port']}"
            if rule.dst_port
            else f"meta.l4_proto eq {rule.protocol}",
            rule.src_port and f"{rule.protocol}.sport eq {rule.src_port}",
            rule.src and f"{header(rule.src)}.snet eq {rule.src}",
            rule.dst and f"{header(rule.dst)}.daddr eq {rule.dst}",
        ]
        return f"rule {' '.join(test for test in tests if test)} counter DROP"

    def install(rig: Rig) -> Filter:
        run = _with_bpffs(rig)
        chain = "\n".join([f"chain bench BF_HOOK_XDP{{ifindex={rig.index}}} ACCEPT", *map(spell, rules)])
        run("bfcli", "chain", "set", "--from-file", "/dev/stdin", input=chain)
        return Filter(
            lambda: int(
                re.findall(r"counters (\d+) packets", run("bfcli", "chain", "get", "--name", "bench"))[-1]
            )
        )

    return install
