import socket

import psutil
import pytest

from motefuse.errors import MotefuseError
from motefuse_deploy.local.mosquitto import free_port, loopback_broker


def test_the_broker_listens_only_on_loopback_and_ends_with_its_block():
    with pytest.raises(KeyError), loopback_broker() as broker:
        listening = [tuple(connection.laddr) for connection in psutil.Process(broker.pid).net_connections()]
        assert listening == [("127.0.0.1", broker.port)]
        raise KeyError
    assert not psutil.pid_exists(broker.pid)


def test_a_port_that_is_taken_meanwhile_is_given_up(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as rival:
        taken = rival.getsockname()[1]
        ports = iter([taken])
        monkeypatch.setattr(
            "motefuse_deploy.local.mosquitto.free_port", lambda: next(ports, None) or free_port()
        )
        with loopback_broker() as broker:
            assert broker.port != taken


def test_a_broker_that_cannot_start_says_why():
    with pytest.raises(MotefuseError, match="no_such_setting"), loopback_broker(settings="no_such_setting 1"):
        pass
