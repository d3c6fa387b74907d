"""The very configuration that `provision` writes, under mosquitto."""

import getpass
import json
import os
import shlex
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import trustme
from cryptography import x509
from paho.mqtt import client as mqtt

from boards import ENVIRONMENT
from command import attempt, motefuse, refusal
from deploy.web.visitor import Visitor
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse_deploy.local import find_programs
from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from motefuse_deploy.local.processes import running
from ports import reserved_port
from subscriber import wait_until

NODES = {"ph": "tank", "flow/in #1": "pipe"}


@pytest.fixture
def provision(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    port = reserved_port()

    def run(*flags, nodes=NODES):
        Path("secure").mkdir(exist_ok=True)
        Bundle.of(hand_network(nodes, period_seconds=0.05)).save("secure/site.mfb")
        place = ("--host", HOST, "--bind", HOST, "--port", port, "--install-dir", tmp_path / "secure")
        motefuse("provision", "secure/site.mfb", "-o", "secure", *place, *flags)
        return port

    return run


@contextmanager
def broker():
    # Started by root, mosquitto would change to a user that cannot read this test's files.
    Path("test.conf").write_text(Path("secure/mosquitto.conf").read_text() + f"user {getpass.getuser()}\n")
    with running("mosquitto", [find_programs.mosquitto(), "-c", "test.conf"], Path("broker.log")):
        wait_until(lambda: " running" in Path("broker.log").read_text())
        yield


def password(user):
    return tomllib.loads(Path(f"secure/secrets/{user}.toml").read_text())["password"]


class User:
    """On MQTT 5, where the broker says why it refuses."""

    def __init__(self, port, name=None, secret=None):
        self.answers, self.messages = [], []
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        self.client.on_connect = self.client.on_publish = lambda client, _, __, reason, ___: (
            self.answers.append(reason)
        )
        self.client.on_message = lambda client, _, message: self.messages.append(message)
        self.client.tls_set("secure/ca.pem")
        if name:
            self.client.username_pw_set(name, secret or password(name))
        self.client.connect(HOST, port)
        self.admitted = self._answer()

    def _answer(self):
        wait_until(lambda: (self.client.loop(0.01), self.answers)[1])
        return not self.answers.pop().is_failure

    def may_publish(self, topic):
        self.client.publish(f"motefuse/{topic}", b"", qos=1)
        return self._answer()

    def hears(self, decision):
        wait_until(
            lambda: (
                self.client.loop(0.01),
                any(json.loads(one.payload)["decision"] == decision for one in self.messages),
            )[1]
        )


def test_the_broker_unit_leaves_an_existing_mosquitto_as_it_was(provision, password_settings, subscribe):
    port = provision()
    unit = Path("secure/motefuse-broker.service").read_text()
    assert f"ExecStart=/usr/sbin/mosquitto -c {Path.cwd()}/secure/mosquitto.conf\n" in unit
    with loopback_broker(settings=f"{password_settings}\nallow_anonymous false") as existing, broker():
        mine = subscribe(existing, "home/#", login=("me", "right"))
        mine.publish("home/lamp", "on")
        assert mine.next().payload == b"on"
        assert "no user and password" in attempt("doctor", "--broker", existing.url).out
        assert User(port, "head").admitted and not User(port, "me", "right").admitted


def test_each_user_can_do_its_own_job_and_no_other(provision):
    port = provision()
    with broker():
        assert not User(port).admitted
        assert not User(port, "head", "wrong").admitted
        pipe, reader = User(port, "node.main.pipe"), User(port, "reader")
        assert all(map(pipe.may_publish, ["main/node/pipe/report", "main/reading/flow/in %231"]))
        others = [
            "main/node/tank/report",
            "main/node/tank/status",
            "main/reading/ph",
            "main/decision",
            "main/node/pipe/rules",
            "head/pi/status",
            "main/record",
            "main/status",
            "main/answer",
            "main/answer/reader",
        ]
        operator, requests = (
            User(port, "operator"),
            [f"main/request/{verb}" for verb in ("pause", "acknowledge", "push", "label", "fetch", "read")],
        )
        assert all(map(operator.may_publish, requests)) and not any(map(operator.may_publish, others))
        assert not any(map(User(port, "head").may_publish, requests))
        others += requests
        assert not any(map(pipe.may_publish, others))
        assert not any(map(reader.may_publish, others))


def check_a_readers_answers(reader):
    """It has been subscribed to every answer while an operator fetched and paused."""
    now = datetime.now(UTC)
    span = {
        "start": (now - timedelta(minutes=1)).isoformat(),
        "end": (now + timedelta(minutes=1)).isoformat(),
    }
    reader.client.publish("motefuse/main/request/history", json.dumps({"id": "chart", **span}), qos=1)
    wait_until(
        lambda: (reader.client.loop(0.01), any(b'"chart"' in one.payload for one in reader.messages))[1]
    )
    heard = [one for one in reader.messages if not one.topic.endswith("/decision")]
    assert {one.topic for one in heard} == {"motefuse/main/answer/reader"}
    alarms, chart = (json.loads(one.payload)["result"] for one in heard)
    assert alarms == {"alarms": []} and chart["channels"]["ph"]["high"] and len(chart["pauses"]) == 1


def test_the_units_head_and_a_flashed_node_work_and_another_authority_does_not(provision, monkeypatch):
    port = provision(nodes={"ph": "tank"})
    Path("site.toml").write_text('[channels.ph]\nsensor = { driver = "adc", pin = 34 }')
    monkeypatch.setenv("MOTEFUSE_WIFI_PASSWORD", "wifi secret")
    access = (
        "--broker",
        f"mqtts://node.main.tank@{HOST}:{port}",
        "--ca",
        "secure/ca.pem",
        "--secrets",
        "secure/secrets/node.main.tank.toml",
    )
    motefuse(
        "flash",
        "tank",
        "--site",
        "site.toml",
        "--bundle",
        "secure/site.mfb",
        "--wifi",
        "home",
        *access,
        "--output",
        "board",
    )
    start = next(
        line
        for line in Path("secure/motefuse.service").read_text().splitlines()
        if line.startswith("ExecStart=")
    )
    arguments = shlex.split(start)[1:]
    monkeypatch.setenv(*Path("secure/head.env").read_text().strip().split("="))
    with (
        broker(),
        running("head", [sys.executable, "-m", "motefuse_deploy", *arguments], Path("head.log"), os.environ),
        subprocess.Popen([find_programs.micropython(), "main.py"], cwd="board", env=ENVIRONMENT) as node,
    ):
        try:
            reader = User(port, "reader")
            reader.client.subscribe("motefuse/main/decision")
            reader.hears("clear")

            def as_user(user, *command):
                monkeypatch.setenv("MOTEFUSE_PASSWORD", password(user))
                return attempt(*command, "--broker", f"mqtts://{user}@{HOST}:{port}", "--ca", "secure/ca.pem")

            assert (
                "forbids this user to publish to motefuse/main/request/pause"
                in as_user("reader", "pause").err
            )
            wait_until(lambda: as_user("operator", "doctor", "secure/site.mfb").status == 0)
            found = as_user("reader", "doctor")
            assert found.status == 0 and "may not pause" in found.out
            assert "may ask for the history" in found.out
            assert "may pause" in as_user("operator", "doctor").out
            reader.client.subscribe([("motefuse/main/answer/#", 1), ("motefuse/main/request/#", 1)])
            assert reader.may_publish("main/request/alarms")
            assert as_user("operator", "collect", "--for", "1h").status == 0
            wait_until(
                lambda: as_user("operator", "fetch").status == attempt("inspect", "recordings.db").status == 0
            )
            assert as_user("operator", "pause").status == 0
            check_a_readers_answers(reader)
            assert as_user("head", "watch", "--once").out.startswith("unknown")
        finally:
            node.kill()
        trustme.CA().cert_pem.write_to_path("other.pem")
        monkeypatch.setattr("motefuse.head.daemon.START_SECONDS", 0.2)
        assert "certificate verify failed" in refusal(*arguments, "--ca", "other.pem", "--state-dir", "other")
    assert password("head") not in Path("head.log").read_text()


def test_running_again_adds_a_node_keeps_the_rest_and_remembers_a_revocation(provision):
    provision()
    kept = {
        path: path.read_bytes() for path in [*Path("secure/secrets").iterdir(), *Path("secure").glob("*.pem")]
    }
    stolen, more = password("node.main.pipe"), NODES | {"level": "well"}
    provision(nodes=more)
    assert {path: path.read_bytes() for path in kept} == kept
    provision("--revoke", "pipe", nodes=more)
    port = provision(nodes=more)
    with broker():
        assert [User(port, f"node.main.{node}").admitted for node in ("tank", "well")] == [True, True]
        assert not User(port, "node.main.pipe", stolen).admitted
    provision("--restore", "pipe", nodes=more)
    assert password("node.main.pipe") != stolen
    private = [
        *Path("secure/secrets").iterdir(),
        *Path("secure").glob("*.key"),
        Path("secure/passwords"),
        Path("secure/head.env"),
    ]
    assert {path.stat().st_mode & 0o777 for path in private} == {0o600}


def test_text_that_would_change_a_configuration_file_is_refused(provision):
    provision()
    assert "not a host" in refusal(
        "provision", "secure/site.mfb", "-o", "new", "--host", "pi\nallow_anonymous true"
    )
    Path("empty.toml").touch()
    assert "no channels" in refusal("provision", "empty.toml", "-o", "new", "--host", "pi")
    assert not Path("new").exists()


def test_running_again_keeps_where_the_broker_listens(provision):
    provision()
    before = Path("secure/mosquitto.conf").read_text()
    motefuse("provision", "secure/site.mfb", "-o", "secure", "--host", "localhost")
    assert Path("secure/mosquitto.conf").read_text() == before
    assert "--port" in refusal("provision", "secure/site.mfb", "-o", "secure", "--host", "localhost:8883")


def test_the_web_unit_serves_a_login_over_tls_with_no_password_and_no_compiler(provision, start, monkeypatch):
    provision("--web-port", web_port := reserved_port())
    unit = Path("secure/motefuse-web.service").read_text()
    assert "EnvironmentFile" not in unit and "head@" not in unit
    command = next(line for line in unit.splitlines() if line.startswith("ExecStart="))
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with broker():
        web = start(*shlex.split(command.replace("%d", "secure"))[1:])
        assert web.process.stdout.readline().decode() == f"The page is at https://{HOST}:{web_port}/\n"
        visitor = Visitor(f"https://{HOST}:{web_port}/", "secure/ca.pem")
        assert visitor.get("/api/events").status == 401
        reply = visitor.log_in("operator", password("operator"))
        assert reply.body["user"] == "operator" and visitor.cookie.startswith("__Host-")
        attributes = set(reply.headers["Set-Cookie"].split("; "))
        assert {"Secure", "HttpOnly", "SameSite=Strict", "Path=/", "Max-Age=2592000"} < attributes
    # The unit forbids the executable memory and the cache that numba needs.
    assert "aiohttp" in web.log.read_text() and "numba" not in web.log.read_text()
    assert password("operator") not in web.log.read_text()


def test_the_web_certificate_meets_apples_rules_follows_the_hosts_and_is_renewed(provision, monkeypatch):
    def certificate():
        return x509.load_pem_x509_certificate(Path("secure/web.pem").read_bytes())

    provision()
    provision("--host", "pi.test")
    first = certificate()
    extension = first.extensions.get_extension_for_class
    assert first.not_valid_after_utc - first.not_valid_before_utc < timedelta(days=825)
    assert x509.ExtendedKeyUsageOID.SERVER_AUTH in extension(x509.ExtendedKeyUsage).value
    assert [str(name.value) for name in extension(x509.SubjectAlternativeName).value] == [HOST, "pi.test"]
    monkeypatch.setattr("motefuse_deploy.provisioning.certificates._WEB_RENEWAL", timedelta(days=900))
    provision()
    assert certificate() != first
    assert "--host pi.test" in Path("secure/motefuse-web.service").read_text()
    # A folder from the first release has no such certificate, and its authority's key may be kept elsewhere.
    for name in ("web.pem", "ca.key"):
        Path("secure", name).unlink()
    assert "put ca.key back" in motefuse("provision", "secure/site.mfb", "-o", "secure", "--host", HOST)
