import socket
from contextlib import closing, suppress

import pytest

from floodwall_lab.net import LabHost
from floodwall_lab.net.relay import SERVER_ADDRESS, Relay

pytestmark = pytest.mark.kernel


class Link:
    def __init__(self, host, listener, relay):
        self.host, self.listener, self.relay = host, listener, relay

    def dial(self):
        agent = self.host.socket()
        agent.settimeout(30)
        agent.connect((SERVER_ADDRESS, self.listener.getsockname()[1]))
        return agent

    def accept(self):
        server = self.listener.accept()[0]
        server.settimeout(30)
        return server


@pytest.fixture
def link():
    with LabHost(discovery=True) as host, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        with closing(Relay(host, listener.getsockname()[1])) as relay:
            yield Link(host, listener, relay)


def assert_carries(agent, server):
    agent.sendall(b"up")
    server.sendall(b"down")
    assert (server.recv(9), agent.recv(9)) == (b"up", b"down")


def assert_ended(connection):
    with suppress(ConnectionResetError):
        assert connection.recv(9) == b""


def test_a_cut_ends_connections_and_refuses_new_ones_until_it_is_restored(link):
    with link.dial() as agent, link.accept() as server:
        assert_carries(agent, server)
        link.relay.cut()
        assert_ended(agent)
        assert_ended(server)
    with link.dial() as refused:
        assert_ended(refused)
    link.relay.restore()
    with link.dial() as agent, link.accept() as server:
        assert_carries(agent, server)


def test_a_silent_cut_holds_data_back_and_loses_none(link):
    with link.dial() as agent, link.accept() as server:
        link.relay.cut(silently=True)
        agent.sendall(b"late")
        server.settimeout(0.2)
        with pytest.raises(TimeoutError):
            server.recv(9)
        link.relay.restore()
        server.settimeout(30)
        assert server.recv(9) == b"late"
