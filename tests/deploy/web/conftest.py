"""A broker with `provision`'s access list, and a real head, that the tests of a file share."""

import os
import signal
import sys
from contextlib import ExitStack

import pytest

from deploy.web.visitor import Visitor, serving
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.mqtt.address import Address
from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from motefuse_deploy.local.processes import running
from motefuse_deploy.provisioning.users import password_line, permissions
from motefuse_deploy.web.settings import Settings
from ports import reserved_port
from subscriber import wait_until

NETWORK = hand_network({"ph": "tank"}, period_seconds=0.05, heartbeat_ticks=1_000_000)
CLUSTERS = ("main", "east")


class Site:
    """A user's password is its name backwards. `neighbour` has only `east`, and `blind` reads no answer."""

    def __init__(self, folder):
        self.folder, self.port = folder, reserved_port()
        self.brokers, self.heads = ExitStack(), ExitStack()
        self.allowed = permissions(NETWORK.site, CLUSTERS)
        self.allowed["neighbour"] = ["readwrite motefuse/east/#", "read motefuse/head/+/status"]
        self.allowed["blind"] = [line for line in self.allowed["reader"] if "/answer" not in line]
        self.allowed["anything"] = ["readwrite #"]
        self.write_users()
        Bundle.of(NETWORK).save(folder / "site.mfb")

    def write_users(self, without=""):
        lines = (password_line(user, user[::-1]) for user in self.allowed if user != without)
        (self.folder / "passwords").write_text("".join(lines))
        entries = (f"user {user}\ntopic " + "\ntopic ".join(own) for user, own in self.allowed.items())
        (self.folder / "acl").write_text("\n".join(entries) + "\n")

    def reload_users(self, without=""):
        self.write_users(without)
        os.kill(self.broker.pid, signal.SIGHUP)

    def start_broker(self):
        files = f"password_file {self.folder}/passwords\nacl_file {self.folder}/acl\nallow_anonymous false"
        self.broker = self.brokers.enter_context(loopback_broker(self.port, files))

    def start_head(self):
        command = [sys.executable, "-m", "motefuse_deploy", "run", self.folder / "site.mfb", "--name", "pi"]
        command += ["--broker", f"mqtt://head@{HOST}:{self.port}", "--state-dir", self.folder / "state"]
        command += [f"--cluster={cluster}" for cluster in CLUSTERS]
        environment = os.environ | {"MOTEFUSE_PASSWORD": "daeh"}
        head = self.heads.enter_context(running("the head", command, self.folder / "head.log", environment))
        wait_until(lambda: "is connected" in head.log.read_text() or head.process.poll() is not None)

    def address(self, user=None):
        return Address(HOST, self.port, user=user, password=user and user[::-1])


@pytest.fixture
def stopped_site(tmp_path):
    site = Site(tmp_path)
    with site.brokers, site.heads:
        yield site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    with site.brokers, site.heads:
        site.start_broker()
        site.start_head()
        yield site


@pytest.fixture
def url(site):
    """Of a server with a login. The powerful user in its --broker must never be used."""
    with serving(Settings(site.address("anything"), 0, login=True)) as url:
        yield url


@pytest.fixture
def logged_in(url):
    def log_in(user):
        visitor = Visitor(url)
        assert visitor.log_in(user, user[::-1]).status == 200
        return visitor

    return log_in


@pytest.fixture
def client(site, subscribe):
    """An MQTT client that may do anything, and hears every request."""
    return subscribe(site.broker, "motefuse/+/request/#", login=("anything", "gnihtyna"))
