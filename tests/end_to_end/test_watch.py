"""`watch` and `doctor` believe a decision only when its head shows that it is alive."""

import pytest

from command import attempt
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.codes import CLEAR
from motefuse.head.decisions.payload import write_decision
from motefuse.head.detection.verdict import Verdict
from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from motefuse_deploy.provisioning.users import password_line
from subscriber import wait_until

NETWORK = hand_network({"ph": "tank"}, period_seconds=0.05, heartbeat_ticks=1_000_000)


def test_a_retained_clear_with_no_head_is_unknown(broker, subscribe, monkeypatch):
    monkeypatch.setattr("motefuse_deploy.operating.watcher.REPLY_SECONDS", 0.3)
    monkeypatch.setattr("motefuse_deploy.operating.check_permissions._ANSWER_SECONDS", 0.3)
    client = subscribe(broker, "nothing")
    decision = write_decision(Bundle.of(NETWORK), "pi", Verdict(1, CLEAR, 0, [], []), 1, 4e9)
    client.publish("motefuse/main/decision", decision, retain=True)
    client.publish("motefuse/head/pi/status", b"online", retain=True)
    for command in (["watch", "--once"], ["doctor"]):
        shown = attempt(*command, "--broker", broker.url).out
        assert "the head pi has not answered" in shown and "clear" not in shown


@pytest.mark.parametrize(
    "asking", ["topic write motefuse/+/request/status", pytest.param("", marks=pytest.mark.slow)]
)
def test_a_reader_sees_a_live_heads_clear(asking, tmp_path, head, subscribe, monkeypatch):
    (tmp_path / "passwords").write_text(password_line("reader", "secret"))
    (tmp_path / "acl").write_text(
        f"topic #\nuser reader\ntopic read motefuse/+/decision\ntopic read motefuse/+/status\n{asking}\n"
    )
    with loopback_broker(settings=f"password_file {tmp_path}/passwords\nacl_file {tmp_path}/acl") as broker:
        head(broker, NETWORK)
        client = subscribe(broker, "motefuse/main/decision")
        client.publish("motefuse/main/reading/ph", "7")
        wait_until(lambda: any(one["decision"] == "clear" for one in client.drain()))
        monkeypatch.setenv("MOTEFUSE_PASSWORD", "secret")
        url = f"mqtt://reader@{HOST}:{broker.port}"
        assert attempt("watch", "--once", "--broker", url).out.startswith("clear")
        assert "may not pause" in attempt("doctor", "--broker", url).out
