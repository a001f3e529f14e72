"""`floodwall-lab demo`: the whole product, under real traffic."""

import time

from rich.console import Console

from floodwall_lab.run import read_scenario
from floodwall_lab.stack import Stack

# What an operator might keep in force on any day. It knows nothing of the attack to come.
STANDING_POLICY = {
    "version": 1,
    "name": "edge",
    "description": "Standing protection for the web servers.",
    "hosts": {"role": "web"},
    "rules": [
        {"name": "monitoring", "match": {"src": "198.18.4.0/29"}, "action": "pass"},
        {
            "name": "ntp-reflection",
            "match": {"protocol": "udp", "src_port": 123, "length": "400-65535"},
            "action": "drop",
        },
        {"name": "memcached-reflection", "match": {"protocol": "udp", "src_port": 11211}, "action": "drop"},
        {
            "name": "dns-per-client",
            "match": {"protocol": "udp", "dst_port": 53},
            "action": "rate_limit",
            "rate": {"pps": 200, "burst": 400, "per": "source"},
        },
    ],
}
# One thread sends every host's traffic, so the attack is smaller than the default thresholds expect.
DETECTION = {"default": {"pps": 2000, "baseline_factor": None}, "close_after": "1m"}
# What to say when the stream of that name starts.
NARRATION = {
    "web-clients": "Ordinary traffic: web clients, DNS and pings.",
    "ntp-reflection": "A small NTP reflection. The standing policy drops it, on each host's best layer.",
    "syn-flood": "An attack: DNS reflection and a SYN flood. Open the incident, and enforce its rules.",
}


def demo(console: Console, port: int) -> None:
    scenario = read_scenario("demo")
    console.print("Starting a server, its PostgreSQL and three lab hosts...")
    with Stack(port=port) as stack:
        stack.server.save_policy(STANDING_POLICY)
        stack.server.call("PUT", "/settings/detection", DETECTION)
        console.print(
            f"\n  Open      [bold]{stack.server.url}[/]\n"
            f"  User      {stack.user}\n"
            f"  Password  {stack.password}\n"
            f"  API token {stack.server.token}\n\n"
            f"The demo runs for {scenario.seconds / 60:g} minutes. Ctrl-C ends it, and nothing is kept.\n"
        )
        for member in stack.select():
            member.traffic.start(scenario.streams)
        began = time.monotonic()
        story = sorted((s.start, NARRATION[s.name]) for s in scenario.streams if s.name in NARRATION)
        announced: set[str] = set()
        while any(member.traffic.running for member in stack.select()):
            elapsed = time.monotonic() - began
            news = [text for start, text in story if start <= elapsed] + _incidents(stack)
            for text in (text for text in news if text not in announced):
                console.print(f"[dim]{int(elapsed) // 60}:{int(elapsed) % 60:02}[/]  {text}", soft_wrap=True)
            announced.update(news)
            time.sleep(1)
        clients = [c for m in stack.select() for c in m.traffic.counts().values() if c.served is not None]
        served, tried = sum(c.served or 0 for c in clients), sum(c.sent for c in clients)
        console.print(f"\nThe demo is over. {served:,} of {tried:,} real clients were served.")


def _incidents(stack: Stack) -> list[str]:
    return [
        f"The server opened an incident: {stack.server.url}/incidents/{incident['id']}"
        for incident in stack.server.call("GET", "/incidents")["items"]
    ]
