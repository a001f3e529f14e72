"""Each option under `cookie:` has its effect on each engine, or the rule fails with the reason."""

import socket
import time

import pytest
from cookie_support.connections import FAMILIES, add_guest, connect, exchange, listen, terms
from cookie_support.site import (
    BPF_ENGINES,
    ENGINES,
    FIRST_CHOICE,
    KERNEL,
    LISTENER_TC,
    LISTENER_XDP,
    OWN_ENGINES,
    SYNPROXY,
    cookie_rule,
    until,
)
from cookie_support.wire import Wire

from floodwall_agent.cookies.nft_chains import HOLD_SECONDS, SETS

pytestmark = pytest.mark.kernel

OFFERING = bytes.fromhex("0402 080a 00000007 00000000 01 030307")
ANSWERING = [*BPF_ENGINES, SYNPROXY]


def reply(site, family, port):
    wire = Wire(site)
    wire.cookie(8000, port, family, tcp_options=OFFERING)
    found = wire.reply_to(port)
    return found.mss, found.window_scale, found.ttl


@pytest.mark.parametrize("engine", ANSWERING, ids=str)
def test_defaults_are_what_the_host_would_say_and_options_replace_them(make_site, engine):
    site = make_site(engine, mtu=1400)
    site.host.sysctl("net.ipv4.ip_default_ttl", 99)
    site.host.sysctl("net.ipv6.conf.eth0.hop_limit", 77)
    listener = listen(site, 8000)
    scaled = engine.name != "listener_cookie"
    scale = reply(site, 4, 40000)[1] if scaled else None

    site.protect()
    assert [reply(site, 4, 40001), reply(site, 6, 40002)] == [(1360, scale, 99), (1340, scale, 77)]

    site.protect(mss={"ipv4": 1000, "ipv6": 1250}, window_scale=5, ttl=33)
    scale = 5 if scaled else None
    assert [reply(site, 4, 40003), reply(site, 6, 40004)] == [(1000, scale, 33), (1250, scale, 33)]
    client, server = connect(site, listener)
    exchange(client, server)
    assert terms(client).send_mss == 1000 - 12 * scaled
    if engine in OWN_ENGINES:
        assert terms(server).scales[1] == terms(client).scales[0] == 5


def test_the_kernels_cookies_take_a_ttl_and_refuse_what_they_cannot_do(make_site):
    site = make_site(KERNEL).protect(ttl=33)
    listen(site, 8000)
    assert [reply(site, family, 40000 + family)[2] for family in (4, 6)] == [33, 33]
    for options in ({"mss": {"ipv4": 1000}}, {"window_scale": 0}, {"validate_acks": True}):
        site.apply(cookie_rule(**options))
        assert site.status().state == "failed"
        assert "--allow-sysctl" in site.status().reason


@pytest.mark.parametrize("engine", [*OWN_ENGINES[:1], SYNPROXY], ids=str)
def test_nothing_is_offered_that_the_host_has_switched_off(make_site, engine):
    site = make_site(engine).protect()
    listener = listen(site, 8000)
    for name in ("sack", "window_scaling", "timestamps"):
        site.host.sysctl(f"net.ipv4.tcp_{name}", 0)
        site.check()
        client, server = connect(site, listener)
        exchange(client, server)
        assert terms(client)[:2] == terms(server)[:2]
        assert not terms(client).sack
    assert terms(client)[:3] == terms(server)[:3] == (False, False, None)
    assert site.counts().handshakes_completed == 3


@pytest.mark.parametrize("engine", ANSWERING, ids=str)
def test_validation_drops_an_ack_flood_and_no_real_traffic(make_site, engine):
    site = make_site(engine)
    listener, wire = listen(site, 8000), Wire(site)
    earlier = connect(site, listener)
    site.protect(validate_acks=True)
    wire.send(
        *(wire.ack(port, 12345 * n, 40000 + n, f) for port in (8000, 8001) for f in (4, 6) for n in range(25))
    )
    assert site.counts().acks_rejected == site.status().dropped.packets == site.traffic().dropped[0] == 100
    assert "OutRsts" not in site.host.run("nstat", "-as").stdout

    outward = listen(site, 9000, within=site.host.peer)
    exchange(*earlier)
    exchange(*connect(site, outward, to=site.host.peer_ipv4, within=site.host, from_port=8005))
    for family in FAMILIES:
        exchange(*connect(site, listener, family))
    assert (site.counts().acks_rejected, site.counts().handshakes_completed) == (100, 2)


@pytest.mark.parametrize("engine", [LISTENER_XDP, LISTENER_TC], ids=str)
def test_validation_passes_a_guests_masqueraded_connection(make_site, engine):
    site = make_site(engine)
    guest, wire = add_guest(site), Wire(site)
    site.host.nft(
        "table inet nat { chain out { type nat hook postrouting priority 100; oif eth0 masquerade; }; }"
    )
    listen(site, 8005)
    site.protect(validate_acks=True)
    outside = listen(site, 9000, within=site.host.peer)
    for family, peer in zip(FAMILIES, (site.host.peer_ipv4, site.host.peer_ipv6), strict=True):
        client, server = connect(site, outside, family, to=peer, within=guest, from_port=8005)
        assert server.getpeername()[1] == 8005
        exchange(client, server)
    wire.send(wire.ack(8005, 1))
    assert site.counts().acks_rejected == 1


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_replies_are_capped(make_site, engine):
    site = make_site(engine).protect(max_replies_pps=20)
    listen(site, 8000)
    wire = Wire(site)
    flood, start = [wire.syn(8000, 40000 + n) for n in range(500)], time.monotonic()
    wire.send(*flood)
    allowed = 20 + 20 * (time.monotonic() - start)
    counts = site.counts()
    assert 20 <= counts.cookies_sent == len(wire.syn_acks()) <= allowed + 1
    assert counts.cookies_sent + site.status().dropped.packets == counts.syns_seen == 500


@pytest.mark.parametrize("engine", ANSWERING, ids=str)
def test_cookies_engage_only_above_the_rate_and_let_go_again(make_site, engine, monkeypatch):
    monkeypatch.setitem(SETS["engaged"], "timeout", 3)
    site = make_site(engine).protect(above_pps=5)
    listener, wire = listen(site, 8000, backlog=1024), Wire(site)
    exchange(*connect(site, listener))
    assert site.counts().syns_seen == 1
    assert site.status().answered.packets == 0

    wire.send(*(wire.syn(8000, 40000 + n) for n in range(200)))
    ends = connect(site, listener, socket.AF_INET6)
    assert site.counts().cookies_sent > 1
    assert site.counts().handshakes_completed == 1

    if engine.in_bpf:
        site.let_time_pass(HOLD_SECONDS + 1)
    else:
        engaged = f"set inet floodwall_cookies_{site.host.index} engaged"
        until(lambda: "elements" not in site.host.nft(f"list {engaged}"), "synproxy lets go")
    sent = site.counts().cookies_sent
    exchange(*connect(site, listener))
    assert site.counts().cookies_sent == sent
    exchange(*ends)


def test_an_observing_rule_answers_nothing(make_site):
    site = make_site(FIRST_CHOICE)
    site.apply({**cookie_rule(), "mode": "observe"})
    exchange(*connect(site, listen(site, 8000)))
    status = site.status()
    assert (status.state, status.engine, status.answered) == ("observing", None, None)
    assert status.matched.packets > 0
