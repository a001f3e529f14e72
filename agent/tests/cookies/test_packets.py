"""Which SYNs get a cookie, and what the reply looks like."""

import select

import pytest
from cookie_support.connections import FAMILIES, accept, connect, exchange, listen, terms
from cookie_support.site import BPF_ENGINES, ENGINES, OWN_ENGINES, Site, cookie_rule
from cookie_support.wire import Wire
from policy_support.frames import DESTINATION, HOP_BY_HOP, ROUTING

pytestmark = pytest.mark.kernel

LINUX_OPTIONS = bytes.fromhex("0402 080a 00000007 00000000 01 030307")
ANSWERED = {
    "ecn": {"tcp_flags": ["syn", "ece", "cwr"]},
    "ip-options": {"ip_options": b"\x01" * 39},
    "extension-headers": {"family": 6, "extensions": [HOP_BY_HOP, DESTINATION]},
    "no-options": {"tcp_mss": None},
    "all-options": {"tcp_options": LINUX_OPTIONS + b"\x01" * 20},
    "padded": {"pad_to": 100, "pad_with": b"\xff"},
    "data": {"payload": bytes(range(251)) * 5},
    "data-ipv6": {"family": 6, "payload": b"x"},
    "priority-tag": {"vlans": [0]},
}


@pytest.fixture(scope="module")
def listener(site):
    return listen(site, 8000, backlog=128)


@pytest.mark.parametrize("case", ANSWERED)
def test_an_unusual_syn_gets_a_cookie_that_works(site, listener, case):
    wire, fields, port = Wire(site), ANSWERED[case], 41000 + list(ANSWERED).index(case)
    before = site.counts().cookies_sent
    cookie = wire.cookie(8000, port, **fields)
    reply = wire.reply_to(port)
    assert reply.has_good_checksums
    assert reply.acknowledged == 1001
    assert site.counts().cookies_sent == before + 1
    assert not site.half_open()
    wire.send(wire.ack(8000, cookie, port, fields.get("family", 4)))
    assert accept(site, listener).getpeername()[1] == port


def test_a_syn_with_a_bad_checksum_gets_no_cookie(site, listener):
    wire, before = Wire(site), site.counts().cookies_sent

    def damaged(frame, at):
        return frame[:at] + bytes([frame[at] ^ 1]) + frame[at + 1 :]

    wire.send(
        damaged(wire.syn(8000, 42000), 50),
        damaged(wire.syn(8000, 42001), 24),
        damaged(wire.syn(8000, 42002, ip_options=b"\x01" * 8), 24),
        damaged(wire.syn(8000, 42003, 6), 70),
        damaged(wire.syn(8000, 42004, payload=bytes(1201)), 1258),
    )
    wire.cookie(8000, 42005)
    assert [reply.port for reply in wire.syn_acks() if 42000 <= reply.port < 43000] == [42005]
    assert site.counts().cookies_sent == before + 1


def test_nothing_answers_for_another_address_or_a_fragment(site, listener):
    wire, before = Wire(site), site.counts().cookies_sent
    wire.send(
        wire.syn(8000, 43000, dst="198.18.0.77"),
        wire.syn(8000, 43001, 6, dst="fd00::77"),
        wire.syn(8000, 43002, fragment="first", payload=bytes(8)),
        wire.syn(8000, 43003, tcp_flags=["syn", "rst"]),
        wire.syn(8000, 43004, tcp_flags=["syn", "ack"]),
    )
    wire.cookie(8000, 43005)
    assert site.counts().cookies_sent == before + 1


@pytest.mark.parametrize("engine", BPF_ENGINES, ids=str)
def test_bpf_keeps_the_tags_and_leaves_odd_syns_to_the_kernel(make_site, engine):
    site = make_site(engine).protect()
    listener, wire = listen(site, 8000), Wire(site)
    signed = wire.syn(8000, 44000, tcp_options=b"\x13\x12" + bytes(16) + b"\x01\x01")
    wire.send(signed, wire.syn(8000, 44001, src=site.host.ipv4))
    assert (site.counts().syns_seen, site.counts().cookies_sent) == (2, 0)

    wire.cookie(8000, 44002, 6, extensions=[HOP_BY_HOP, ROUTING, DESTINATION])
    for port, tags in ((44003, [(0x8100, 7)]), (44004, [(0x88A8, 7), (0x8100, 9)])):
        wire.send(wire.syn(8000, port, vlans=tags))
    # Beneath two tags only the listener's cookie can be completed, and that waits for a full SYN queue.
    assert wire.reply_to(44003).tags == [7]
    site.host.sysctl("net.ipv4.tcp_syncookies", 2)
    wire.send(wire.syn(8000, 44005, vlans=[(0x88A8, 7), (0x8100, 9)]))
    assert wire.reply_to(44005).tags == [7, 9]
    assert not select.select([listener], [], [], 0)[0]


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_jumbo_frames(make_site, engine):
    site = make_site(engine, mtu=9000).protect()
    listener, wire = listen(site, 8000), Wire(site)
    wire.cookie(8000, payload=bytes(range(256)) * 34)
    assert wire.reply_to(40000).has_good_checksums
    for family, mss in zip(FAMILIES, (8960, 8940), strict=True):
        client, server = connect(site, listener, family)
        exchange(client, server, 1_000_000)
        stamps = 12 * terms(client).timestamps
        # The kernel's cookie, which the other engines use, has no step for a client above 1,460 or 8,940.
        kept = mss if engine in OWN_ENGINES or mss == 8940 else 1460
        assert terms(server).send_mss == kept - stamps
        assert terms(client).send_mss == mss - stamps
    assert site.counts().cookies_sent == 3


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_each_packet_is_counted_once_and_drops_come_first(engine):
    with Site(engine) as site:
        drop = {"name": "bad", "match": {"src": "198.19.9.0/24"}, "action": "drop"}
        allow = {"name": "friend", "match": {"src": "198.19.8.0/24"}, "action": "pass"}
        only_syns = {"dst_port": 8000, "tcp_flags": {"set": ["syn"], "clear": ["ack"]}}
        site.apply(allow, cookie_rule(match=only_syns), cookie_rule("other", {"dst_port": 8001}), drop)
        listeners, wire = [listen(site, port) for port in (8000, 8001)], Wire(site)
        wire.send(*(wire.syn(8000, 45000 + n) for n in range(100)))
        wire.send(*(wire.syn(8001, 45000 + n, src="198.19.9.1") for n in range(7)))
        wire.send(wire.syn(8002, src="198.19.8.1"))
        traffic = site.traffic()
        assert (traffic.received[0], traffic.answered, traffic.dropped[0]) == (108, (100, 4400), 7)
        assert len(wire.syn_acks()) == 100
        assert not site.half_open()

        # A rule that matches only SYNs still has its handshakes completed, and counted as its own.
        exchange(*connect(site, listeners[0]))
        assert (site.counts().handshakes_completed, site.counts("other").handshakes_completed) == (1, 0)
        assert (site.counts().cookies_sent, site.counts("other").cookies_sent) == (101, 0)
