"""The daemon against real mosquitto, with each test driving its ticks."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
from paho.mqtt.client import MQTTv5

from hand_network import hand_network, report
from motefuse.bundle import Bundle
from motefuse.codes import CLEAR, UNKNOWN
from motefuse.errors import MotefuseError
from motefuse.head.decisions.publisher import MOST_WILLS
from motefuse.head.service import run_head
from motefuse_deploy.local.mosquitto import loopback_broker
from motefuse_node.rule.word import KNOWN, LIMIT
from ports import reserved_port
from subscriber import wait_until

BUNDLE = Bundle.of(hand_network())
CALM = report(BUNDLE.network, "tank", KNOWN, KNOWN)


def deliver(daemon, client, frame, cluster="main"):
    before = daemon.reports
    client.publish(f"motefuse/{cluster}/node/tank/report", frame)
    wait_until(lambda: (daemon.listen(0), daemon.reports > before)[1])


def test_decisions_have_their_fields_and_a_stopped_head_leaves_unknown(broker, subscribe):
    client = subscribe(broker, "motefuse/main/decision")

    def drive(daemon):
        assert subscribe(broker, "motefuse/head/pi/status").next().payload == b"online"
        deliver(daemon, client, CALM)
        daemon.tick()
        deliver(daemon, client, report(BUNDLE.network, "tank", KNOWN | LIMIT, KNOWN))

    run_head(BUNDLE, broker.url, ["main"], "pi", drive)
    heard = [json.loads(client.next().payload) for _ in range(4)]
    for decision in heard:
        time, expires = (datetime.fromisoformat(decision.pop(field)) for field in ("time", "expires"))
        assert time.tzinfo == UTC and expires - time == timedelta(seconds=12)
        assert (decision.pop("head"), decision.pop("model"), decision.pop("late")) == ("pi", BUNDLE.id, False)
    fields = ("seq", "tick", "decision", "probability", "missing", "because")
    assert heard == [
        dict(zip(fields, values, strict=True))
        for values in [
            (1, None, "unknown", None, ["ph", "chlorine", "flow"], []),
            (2, 0, "clear", 0.01, ["flow"], []),
            (3, 1, "alarm", 1.0, ["flow"], ["ph"]),
            (4, None, "unknown", None, ["ph", "chlorine", "flow"], []),
        ]
    ]
    late = subscribe(broker, "motefuse/main/decision").next()
    assert (late.retain, late.qos, json.loads(late.payload)["seq"]) == (True, 1, 4)
    assert subscribe(broker, "motefuse/head/pi/status").next().payload == b"offline"


def test_with_many_clusters_decisions_expire_at_the_broker(broker, subscribe):
    def drive(daemon):
        deliver(daemon, subscribe(broker, "nothing"), CALM, "c7")
        daemon.tick()
        client = subscribe(broker, "motefuse/c7/decision", protocol=MQTTv5)
        message = client.next(lambda message: b'"clear"' in message.payload)
        assert 0 < message.properties.MessageExpiryInterval <= 13

    run_head(BUNDLE, broker.url, [f"c{number}" for number in range(MOST_WILLS + 1)], drive=drive)


def test_after_a_broker_restart_the_head_trusts_nothing_old_and_hears_again(subscribe):
    with ExitStack() as first_broker:
        broker = first_broker.enter_context(loopback_broker(reserved_port()))

        def drive(daemon):
            deliver(daemon, subscribe(broker, "nothing"), CALM)
            daemon.tick()
            first_broker.close()
            with loopback_broker(broker.port):
                status = subscribe(broker, "motefuse/head/+/status")
                wait_until(lambda: (daemon.listen(0), status.has_news())[1])
                client = subscribe(broker, "motefuse/main/decision")
                assert daemon.tick().decisions.item() == UNKNOWN
                deliver(daemon, client, CALM)
                assert daemon.tick().decisions.item() == CLEAR
                assert subscribe(broker, "motefuse/main/node/pipe/rules").next().retain
                client.next(lambda message: json.loads(message.payload)["tick"] == 2)

        run_head(BUNDLE, broker.url, ["main"], drive=drive)


def test_a_missing_broker_is_named(monkeypatch):
    monkeypatch.setattr("motefuse.head.service.START_SECONDS", 0.2)
    port = reserved_port()
    with pytest.raises(MotefuseError, match=f"127.0.0.1:{port}: Connection refused"):
        run_head(BUNDLE, f"mqtt://127.0.0.1:{port}", ["main"])


@pytest.mark.parametrize("clusters", [[], ["a/b"], ["+"], ["head"]])
def test_a_cluster_needs_a_name_that_fits_a_topic(clusters, broker):
    with pytest.raises(MotefuseError, match="cluster"):
        run_head(BUNDLE, broker.url, clusters)


def test_the_password_comes_from_the_environment(password_settings, monkeypatch):
    connected = []
    with loopback_broker(settings=password_settings) as broker:
        url = f"mqtt://me@127.0.0.1:{broker.port}"
        monkeypatch.setenv("MOTEFUSE_PASSWORD", "wrong")
        with pytest.raises(MotefuseError, match=r"refused.*MOTEFUSE_PASSWORD"):
            run_head(BUNDLE, url, ["main"], drive=connected.append)
        monkeypatch.setenv("MOTEFUSE_PASSWORD", "right")
        run_head(BUNDLE, url, ["main"], drive=connected.append)
    assert len(connected) == 1


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_needs_a_certificate_that_the_system_trusts(tmp_path, monkeypatch, subscribe):
    key, certificate, port = tmp_path / "key", tmp_path / "certificate", reserved_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with loopback_broker(
        settings=f"listener {port} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}"
    ) as broker:
        with monkeypatch.context() as impatient, pytest.raises(MotefuseError, match="certificate"):
            impatient.setattr("motefuse.head.service.START_SECONDS", 0.3)
            run_head(BUNDLE, f"mqtts://127.0.0.1:{port}", ["main"])
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        client = subscribe(broker, "motefuse/main/decision")

        def drive(daemon):
            deliver(daemon, client, CALM)
            daemon.tick()

        run_head(BUNDLE, f"mqtts://127.0.0.1:{port}", ["main"], drive=drive)
        client.next_decision("clear")


def test_the_head_imports_nothing_from_the_workstation():
    source = "import sys, motefuse.head.service; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", source], text=True).split())
    assert "paho" in loaded
    assert not loaded & {
        "motefuse_trainer",
        "onnx",
        "onnxruntime",
        "platformdirs",
        "polars",
        "rattler",
        "sklearn",
    }
