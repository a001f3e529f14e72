"""Small policies for tests."""


def drop(name="flood", **match):
    return {"name": name, "match": match or {"protocol": "udp", "dst_port": 9000}, "action": "drop"}


def policy(*rules, name="edge", **fields):
    return {"version": 1, "name": name, "hosts": {}, "rules": list(rules), **fields}


def save(api, document, **params):
    """Create or replace, and give the reply's body."""
    reply = api.put(f"/policies/{document['name']}", json=document, headers={"If-Match": "*"}, params=params)
    assert reply.is_success, reply.text
    return reply.json()


def refused(reply, status=422):
    """The field and the message of a problem's first error."""
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), (
        reply.text
    )
    first = reply.json()["errors"][0]
    return first["field"], first["message"]
