"""Random revisions that all stop the flood, and all let the good traffic through."""

FLOOD_PORT, GOOD_PORT = 9000, 9001
# Every lab host has these, so no pinned rule fails.
PINS = ("auto", "auto", "nft_ingress", "raw")


def random_revision(chance, number):
    def rule(name, action, **match):
        return {"name": name, "action": action, "match": {"protocol": "udp", **match}}

    shapes = [
        [rule("flood", "drop", dst_port=FLOOD_PORT)],
        [rule("flood", "drop", dst_port=FLOOD_PORT, src="@forged")],
        [rule("good", "pass", dst_port=GOOD_PORT), rule("flood", "drop", dst_port="8000-9999")],
        [rule("flood", "drop") | {"except": {"dst_port": GOOD_PORT}}],
    ]
    rules = chance.choice(shapes)
    rules[-1]["layer"] = chance.choice(PINS)
    for port in chance.sample(range(1000, 1100), chance.randrange(12)):
        other = rule(f"other-{port}", chance.choice(("drop", "pass")), dst_port=port)
        rules.insert(chance.randrange(len(rules) + 1), other)
    rules.append(rule(f"edit-{number}", "drop", dst_port=7))
    return {"version": 1, "name": "edge", "hosts": {}, "rules": rules}
