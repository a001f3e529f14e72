"""Schemathesis sends each operation requests that do and do not fit the OpenAPI document."""

import os
import socket

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance
from server_support.agent import FakeAgent
from server_support.documents import drop, policy, save

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "6"))

# The first never ends. The other gives the server a URL to call.
LEFT_OUT = {"stream_live", "put_notification_channel"}
EXISTING = {"name": "edge", "rule": "flood", "revision": 1, "id": 1}


@pytest.fixture
def names_looked_up(monkeypatch):
    """Every outbound request begins with a look-up, so refusing those keeps the server on this machine."""
    names, look_up = [], socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            names.append(host)
            raise socket.gaierror("this test allows only loopback")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    return names


def make_harmless(case):
    if isinstance(case.body, dict):
        case.body.pop("feed", None)
    if isinstance(case.query, dict):
        case.query.pop("wait", None)


def fuzz(operation, server, session):
    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode), st.booleans())
    def send(case, aim_at_what_exists):
        make_harmless(case)
        if aim_at_what_exists and case.path_parameters:
            case.path_parameters = {
                key: EXISTING.get(key, value) for key, value in case.path_parameters.items()
            }
        case.call_and_validate(
            base_url=server.url,
            session=session,
            timeout=120,
            headers=session.headers,
            checks=[not_a_server_error, response_schema_conformance],
        )

    send()


def test_no_request_gets_a_500_or_a_reply_that_the_document_does_not_describe(names_looked_up, server, api):
    api.put("/lists/edge", json={"entries": ["192.0.2.0/24"]})
    api.post("/users", json={"name": "edge", "role": "viewer"})
    save(api, policy(drop()))
    schema = schemathesis.openapi.from_dict(server.app.openapi())
    operations = [result.ok() for result in schema.get_all_operations()]
    with FakeAgent(server, "edge"), requests.Session() as session:
        session.trust_env = False
        session.headers = {"Authorization": server.client_as("admin", "fuzzer").headers["Authorization"]}
        for operation in sorted(operations, key=lambda operation: operation.method.upper() == "DELETE"):
            if operation.definition.raw["operationId"] not in LEFT_OUT:
                fuzz(operation, server, session)
    assert names_looked_up == []
