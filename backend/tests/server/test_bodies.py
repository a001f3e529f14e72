import json

from server_support.documents import policy, refused

from floodwall_policy import limits

JSON = {"Content-Type": "application/json"}


def put(api, content, headers=JSON):
    return api.put("/policies/edge", content=content, headers=headers)


def test_a_large_body_is_refused_whether_or_not_it_says_its_length(server, api):
    body = b" " * (limits.DOCUMENT_BYTES + 1)
    for reply in (put(api, body), put(api, iter([body]))):
        assert (reply.status_code, reply.json()["detail"]) == (
            413,
            "the body may hold at most 4,194,304 bytes",
        )
    assert server.client().post("/session", content=b" " * 100_000, headers=JSON).status_code == 413


def test_a_body_that_cannot_be_read_says_why(api):
    multiplying = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))
    for content, headers, cause in [
        ("[" * 17 + "]" * 17, JSON, "at most 16 deep"),
        ("[" * 1_000_000, JSON, "at most 16 deep"),
        ("[" * 1_000_000, {}, "16 deep"),
        (json.dumps(dict.fromkeys(range(1001))), JSON, "at most 1,000 keys"),
        (multiplying, {}, "1,000,000 values"),
        ('{"name": "a", "name": "b"}', JSON, "'name' is given twice"),
        ('{"description": "\\u0000"}', JSON, "NUL"),
        ('{"\\ud800": 1}', JSON, "surrogate"),
        ('{"name": ', JSON, "not valid JSON"),
        (b'{"name": "\xff"}', JSON, "not valid JSON"),
        ("a: 1\n---\nb: 2", {}, "several documents"),
        ("", JSON, "needs a body"),
    ]:
        assert cause in refused(put(api, content, headers))[1]


def test_json_is_read_under_the_type_that_curl_gives_it(api):
    content = json.dumps(policy())
    assert put(api, content, {"Content-Type": "application/x-www-form-urlencoded"}).status_code == 201
