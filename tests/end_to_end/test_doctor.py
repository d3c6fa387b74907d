import json

import pytest
import trustme

from boards import Board
from command import attempt, motefuse
from hand_network import hand_network, report
from motefuse.bundle import Bundle
from motefuse.rules import node_rules
from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from motefuse_node.rule.word import KNOWN
from ports import reserved_port
from subscriber import wait_until

NETWORK = hand_network({"ph": "tank", "flow": "pipe"}, period_seconds=0.02, heartbeat_ticks=1_000_000)


@pytest.fixture
def faults(tmp_path, monkeypatch):
    Bundle.of(NETWORK).save(tmp_path / "site.mfb")
    monkeypatch.setattr("motefuse_deploy.operating.connection.CONNECT_SECONDS", 1.5)

    def examine(url, *flags):
        result = attempt("doctor", tmp_path / "site.mfb", "--broker", url, *flags)
        failures = [line for line in result.out.splitlines() if line.startswith("FAIL")]
        assert result.status == bool(failures), result.err
        return "\n".join(failures)

    return examine


def test_no_broker(faults):
    assert "No broker is listening" in faults(f"mqtt://{HOST}:{reserved_port()}")


def test_a_wrong_password_and_a_broker_that_wants_one(faults, password_settings, monkeypatch):
    monkeypatch.setenv("MOTEFUSE_PASSWORD", "wrong")
    with loopback_broker(settings=f"{password_settings}\nallow_anonymous false") as broker:
        assert "refused the user 'me' or its password" in faults(f"mqtt://me@{HOST}:{broker.port}")
        assert "no user and password" in faults(broker.url)


@pytest.mark.parametrize(("access", "named"), [("read", "publish to"), ("write", "read")])
def test_a_forbidden_topic(access, named, faults, tmp_path):
    others = ("main/node/#", "main/answer", "main/request/#", "main/status", "main/values", "head/#")
    (tmp_path / "acl").write_text(
        f"topic {access} motefuse/main/decision\n" + "".join(f"topic motefuse/{one}\n" for one in others)
    )
    with loopback_broker(settings=f"acl_file {tmp_path / 'acl'}") as broker:
        found = faults(broker.url)
    assert f"forbids this user to {named} motefuse/main/decision" in found and found.count("forbids") == 1


def test_an_untrusted_certificate_and_the_wrong_scheme(faults, tmp_path):
    authority, port = trustme.CA(), reserved_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(tmp_path / "broker.pem")
    with loopback_broker(
        settings=f"listener {port} {HOST}\ncertfile {tmp_path}/broker.pem\nkeyfile {tmp_path}/broker.pem"
    ):
        assert "certificate is not trusted" in faults(f"mqtts://{HOST}:{port}")
        assert "certificate" not in faults(f"mqtts://{HOST}:{port}", "--ca", tmp_path / "ca.pem")
        assert "A TLS port needs mqtts://" in faults(f"mqtt://{HOST}:{port}")


def test_a_silent_node_and_one_on_other_rules(faults, tmp_path, broker, head, subscribe):
    other = hand_network({"ph": "tank", "flow": "pipe"}, high=55, period_seconds=0.02)
    client = subscribe(broker, "motefuse/main/node/tank/status")
    with Board(tmp_path / "tank", broker.port, other).running():
        client.next()
        found = faults(broker.url)
        assert "No head decides main" in found and "Node tank is on other rules" in found
        head(broker, NETWORK)
        assert "This head started with no state, and node tank" in faults(broker.url)
        motefuse("push", "--rollback", "--force", "--broker", broker.url)
        wait_until(lambda: "tank" not in faults(broker.url))
        assert faults(broker.url).startswith("FAIL  Node pipe is silent. It has never connected.")
        client.publish("motefuse/main/node/pipe/report", report(other, "pipe", KNOWN))
        wait_until(lambda: "Node pipe is on other rules" in faults(broker.url))
        with Board(tmp_path / "pipe", broker.port, node="pipe", channel="flow").running():
            wait_until(lambda: not faults(broker.url))
        wait_until(lambda: "Node pipe is silent. The broker has lost it." in faults(broker.url))


@pytest.mark.parametrize(
    ("words", "finding"), [((KNOWN, 0), "has a channel that is unknown"), ((0, 0), "is silent")]
)
def test_a_failing_sensors_reason_is_shown(words, finding, faults, broker, head, subscribe):
    network = hand_network({"ph": "tank", "flow": "tank"}, period_seconds=0.02, heartbeat_ticks=1_000_000)
    decisions = subscribe(broker, "motefuse/main/decision")
    head(broker, network)
    decisions.next()
    status = json.dumps(
        {
            "rules": node_rules(network.site, network.rules)["tank"].id,
            "faults": {"flow": "OSError: no answer"},
        }
    )
    decisions.publish("motefuse/main/node/tank/status", status, retain=True)
    decisions.publish("motefuse/main/node/tank/report", report(network, "tank", *words))
    wait_until(lambda: finding in faults(broker.url))
    assert "Channel 'flow' failed with 'OSError: no answer'." in faults(broker.url)


def test_a_warning_is_shown_by_doctor_and_watch_and_fails_nothing(broker, head, subscribe):
    client = subscribe(broker, "motefuse/main/status")
    head(broker, NETWORK)
    client.next()
    for node in ("tank", "pipe"):
        client.publish(f"motefuse/main/node/{node}/report", report(NETWORK, node, KNOWN))
    client.publish("motefuse/main/node/tank/status", '{"rules": null, "battery_volts": 2.9}', retain=True)
    client.next_json(lambda status: status["warnings"] and not status["missing"])
    result = attempt("doctor", "--broker", broker.url)
    assert result.status == 0 and "warn  Node tank has a low battery, at 2.9 V." in result.out
    assert "warning: Node tank has a low battery" in attempt("watch", "--once", "--broker", broker.url).out


def test_a_head_says_when_its_decisions_go_nowhere(tmp_path, head):
    (tmp_path / "acl").write_text("topic motefuse/east/#\n")
    with loopback_broker(settings=f"acl_file {tmp_path / 'acl'}") as broker:
        child = head(broker, NETWORK, "--cluster", "east", "--cluster", "west")
        wait_until(lambda: "has not sent motefuse/west/decision back" in child.log.read_text())
