"""The broker refuses a topic, or another head wants the cluster, and the head carries on."""

import dataclasses
import os
import signal

import msgspec
import pytest

from command import attempt, motefuse
from fake_broker import relay
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.head.name_claim import NameClaim, RivalError
from motefuse.site.sources import Zigbee2Mqtt
from motefuse_deploy.local.mosquitto import loopback_broker
from simulation.broker import VirtualBroker, VirtualClock
from simulation.head_network import VirtualNetwork
from subscriber import wait_until

NETWORK = hand_network({"ph": "tank"}, period_seconds=0.05, heartbeat_ticks=40)


def test_a_refused_subscription_is_named_and_can_be_rolled_back(tmp_path, broker, head, subscribe):
    channels = {"ph": msgspec.structs.replace(NETWORK.site.channels["ph"], source=Zigbee2Mqtt("den", "ph"))}
    pushed = Bundle.of(
        dataclasses.replace(NETWORK, site=msgspec.structs.replace(NETWORK.site, channels=channels))
    )
    pushed.save(tmp_path / "new.mfb")
    statuses, named = subscribe(broker, "motefuse/main/status"), "let the head read zigbee2mqtt/den."
    with relay(broker, refused=[b"zigbee2mqtt/den"]) as strict:
        child = head(strict, NETWORK)
        motefuse("push", tmp_path / "new.mfb", "--force", "--broker", broker.url)
        status = statuses.next_json(lambda status: status["model"] == pushed.id and status["broker_problems"])
        assert status["missing"] == ["ph"] and named in status["broker_problems"][0]
        child.process.terminate()
        assert child.process.wait() == 0 and child.log.read_text().count(named) == 1
        head(strict, NETWORK)
        wait_until(lambda: named in attempt("doctor", "--broker", broker.url).out)
        motefuse("push", "--rollback", "--force", "--broker", broker.url)
        assert named not in attempt("doctor", "--broker", broker.url).out


def test_a_forbidden_alarm_is_kept_until_the_broker_takes_it(tmp_path, head, subscribe):
    (tmp_path / "acl").write_text("topic #\ntopic deny motefuse/main/decision\n")
    with loopback_broker(settings=f"acl_file {tmp_path / 'acl'}") as broker:
        child, client = head(broker, NETWORK), subscribe(broker, "motefuse/main/status")
        client.publish("motefuse/main/reading/ph", "60")
        wait_until(lambda: "is alarm" in child.log.read_text())
        client.next_json(lambda status: "publish to motefuse/main/decision" in str(status["broker_problems"]))
        child.process.terminate()
        child.process.wait()
        assert child.log.read_text().count("let the head publish to") == 1
    with loopback_broker() as broker:
        client = subscribe(broker, "motefuse/main/decision")
        head(broker, NETWORK)
        first = client.next_json()
        assert (first["decision"], first["because"]) == ("alarm", ["ph"]) and first["seq"] < 1000


def test_a_second_head_with_the_same_name_stops_and_disturbs_nothing(tmp_path, broker, head, subscribe):
    first, presence = head(broker, NETWORK), subscribe(broker, "motefuse/head/pi/status")
    flags = ("--broker", broker.url, "--name", "pi", "--state-dir", tmp_path / "other")
    second = attempt("run", tmp_path / "site.mfb", *flags)
    assert second.status and "another head named pi" in second.err
    wait_until(lambda: "another head, named pi" in attempt("doctor", "--broker", broker.url).out)
    assert "another head" in first.log.read_text() and "No connection" not in first.log.read_text()
    while presence.has_news():
        assert presence.next().payload == b"online"


def test_a_head_that_started_while_the_first_was_frozen_gives_way(tmp_path, broker, head, start, subscribe):
    first = head(broker, NETWORK)
    os.kill(first.process.pid, signal.SIGSTOP)
    second = start("run", tmp_path / "site.mfb", "--broker", broker.url, "--name", "pi")
    os.kill(first.process.pid, signal.SIGCONT)
    assert second.process.wait(60) and "another head named pi" in second.log.read_text()
    client = subscribe(broker, "motefuse/main/decision")
    wait_until(
        lambda: (
            client.publish("motefuse/main/reading/ph", "7"),
            any(one["decision"] == "clear" for one in client.drain()),
        )[1]
    )
    subscribe(broker, "motefuse/head/pi/status").next(lambda message: message.payload == b"online")
    assert first.process.poll() is None


def test_a_head_with_the_same_name_and_other_clusters_runs_and_leaves_it_online(
    tmp_path, broker, head, start, subscribe
):
    head(broker, NETWORK)
    other = start("run", tmp_path / "site.mfb", "--broker", broker.url, "--name", "pi", "--cluster", "east")
    presence = subscribe(broker, "motefuse/head/pi/status")
    other.process.terminate()
    presence.next(lambda message: message.payload == b"offline")
    assert presence.next().payload == b"online"


def test_a_dead_heads_leftovers_are_no_rival_and_a_running_head_beats_an_earlier_clock():
    broker = VirtualBroker(VirtualClock())

    def claim():
        return NameClaim(VirtualNetwork(broker), "pi", ["main"], broker.clock)

    claim().establish(5)  # its connection stays half open
    broker.publish("motefuse/head/pi/status", b"online", retain=True)
    restarted = claim()
    restarted.establish(5)
    broker.clock.wall_offset -= 1000
    newcomer = claim()
    newcomer.connection.maintain()
    newcomer.take_events()
    broker.deliver()
    restarted.connection.receive()
    assert restarted.take_events() == ["main"]
    with pytest.raises(RivalError):
        newcomer.establish(5)
