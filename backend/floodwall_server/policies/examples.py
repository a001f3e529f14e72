"""The documents that the OpenAPI document shows."""

RULE = {
    "name": "ntp-reflection",
    "match": {"protocol": "udp", "src_port": 123, "length": "400-65535"},
    "action": "drop",
}

POLICY = {
    "version": 1,
    "name": "edge",
    "hosts": {"role": "web"},
    "rules": [
        RULE,
        {"name": "web", "match": {"protocol": "tcp", "dst_port": [80, 443]}, "action": "syn_cookie"},
    ],
}
