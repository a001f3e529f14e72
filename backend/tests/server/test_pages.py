import re

import jsonschema_rs
import pytest
from server_support.documents import drop, policy
from server_support.replica import Replica


@pytest.fixture
def site(database_url, tmp_path):
    (tmp_path / "static/assets").mkdir(parents=True)
    (tmp_path / "static/index.html").write_text('<meta property="csp-nonce" nonce="__CSP_NONCE__">')
    (tmp_path / "static/assets/app-1234.js").write_text("export {};" * 100)
    (tmp_path / "private.txt").write_text("private")
    with Replica(database_url, static=tmp_path / "static") as replica:
        client = replica.client()
        client.base_url = replica.url
        yield client


def test_every_page_is_the_dashboard_under_a_nonce_of_its_own(site):
    nonces = set()
    paths = [
        "/",
        "/index.html",
        "/hosts/web.example.com",
        "/assets",
        "/%2e%2e/private.txt",
        "/%00",
        "/" + "a" * 999,
    ]
    for path in paths:
        reply = site.get(path)
        nonce = re.search('nonce="(.+)"', reply.text)[1]
        assert (
            f"script-src 'self'; style-src 'self' 'nonce-{nonce}';"
            in reply.headers["content-security-policy"]
        )
        nonces.add(nonce)
    assert len(nonces) == len(paths)


def test_assets_are_compressed_and_cached_and_what_is_missing_is_a_problem(site):
    asset = site.get("/assets/app-1234.js").headers
    assert (asset["content-encoding"], "immutable" in asset["cache-control"]) == ("gzip", True)
    assert site.get("/api/v1/health").headers["cache-control"] == "no-store"
    for reply in (site.get("/assets/old.js"), site.get("/api/v1/nothing"), site.post("/hosts")):
        assert (reply.status_code, reply.headers["content-type"]) == (404, "application/problem+json")
    assert site.post("/api/v1/health").json()["status"] == 405


def test_the_reference_has_every_operation_and_links_only_to_the_server(site):
    html, document = site.get("/docs").text, site.get("/openapi.json").json()
    anchors = set(re.findall('id="(.+?)"', html))
    assert {
        operation["operationId"] for path in document["paths"].values() for operation in path.values()
    } <= anchors
    assert set(re.findall('href="#(.+?)"', html)) <= anchors
    assert not re.search('(href|src)="(https?:)?//', html)


def test_the_json_schema_tells_a_policy_from_a_mistyped_one(site):
    schema = jsonschema_rs.validator_for(site.get("/policy.schema.json").json())
    assert schema.is_valid(policy({**drop(), "except": {"src": ["192.0.2.1"]}}))
    assert not schema.is_valid(policy(drop(dport=53)))
