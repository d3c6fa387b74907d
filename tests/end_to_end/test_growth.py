"""Many clusters, several heads, two tiers, and floods."""

import json
import os
import random
import re
import signal
import sys
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.network import Network
from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from motefuse_deploy.local.processes import running
from ports import reserved_port
from subscriber import Subscriber, wait_until

NETWORK = hand_network({"ph": "tank"}, period_seconds=0.05, heartbeat_ticks=10, grace_ticks=30)
STEADY = hand_network({"ph": "tank"}, period_seconds=0.05, heartbeat_ticks=1_000_000)


@pytest.fixture
def head(tmp_path):
    with ExitStack() as stack:

        def start(broker, name, network, *flags):
            Bundle.of(network).save(tmp_path / f"{name}.mfb")
            command = [
                sys.executable,
                "-m",
                "motefuse_deploy",
                "run",
                tmp_path / f"{name}.mfb",
                "--broker",
                broker.url,
            ]
            command += ["--name", name, "--state-dir", tmp_path / name, *map(str, flags)]
            child = stack.enter_context(running(name, command, tmp_path / f"{name}.log"))
            wait_until(lambda: "is connected" in child.log.read_text())
            return child

        yield start


def metrics(port):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://{HOST}:{port}/metrics"
    ) as page:
        lines = [line.split() for line in page.read().decode().splitlines() if not line.startswith("#")]
    return {name.removeprefix("motefuse_"): float(value) for name, value in lines}


def test_a_cluster_can_have_its_own_bundle(tmp_path, head, broker, subscribe):
    keen, port = (
        Bundle.of(hand_network({"ph": "tank"}, high=50, period_seconds=0.03, heartbeat_ticks=100_000)),
        reserved_port(),
    )
    keen.save(tmp_path / "keen.mfb")
    child = head(
        broker,
        "pi",
        STEADY,
        "--cluster",
        "main",
        "--cluster",
        f"east={tmp_path / 'keen.mfb'}",
        "--metrics-port",
        port,
    )
    wait_until(lambda: child.log.read_text().count("is connected") == 2)
    for cluster, decision, bundle in (("main", "clear", Bundle.of(STEADY)), ("east", "alarm", keen)):
        client = subscribe(broker, f"motefuse/{cluster}/decision")
        client.publish(f"motefuse/{cluster}/reading/ph", "7")
        assert client.next_decision(decision)["model"] == bundle.id
    assert [metrics(port)[f'clusters{{decision="{each}"}}'] for each in ("alarm", "clear", "unknown")] == [
        1,
        1,
        0,
    ]
    child.process.terminate()
    assert child.process.wait() == 0


def test_two_heads_that_claim_one_cluster_are_noticed_and_two_that_split_them_are_not(head, broker):
    first, apart = head(broker, "one", NETWORK), head(broker, "apart", NETWORK, "--cluster", "east")
    second = head(broker, "two", NETWORK)
    wait_until(lambda: all("another head also" in child.log.read_text() for child in (first, second)))
    assert "another head" not in apart.log.read_text()


def test_two_tiers_through_a_bridge_outage(head, subscribe):
    page = (Path(__file__).parents[2] / "docs" / "head.md").read_text()
    bridge = re.search(r"```conf\n(.*?)```", page, re.DOTALL)[1]
    base = hand_network({"east": "east"}, high=5, period_seconds=0.05, heartbeat_ticks=100_000)
    channel = replace(base.site.channels["east"], cluster="east", timeout_seconds=3)
    upper_network = Network(
        replace(base.site, channels={"east": channel}), base.rules, base.model, base.tables, base.policy
    )
    patient = replace(NETWORK.site.channels["ph"], timeout_seconds=1e6)
    lower_network = Network(
        replace(NETWORK.site, channels={"ph": patient}),
        NETWORK.rules,
        NETWORK.model,
        NETWORK.tables,
        NETWORK.policy,
    )
    with ExitStack() as upstream:
        upper = upstream.enter_context(loopback_broker(reserved_port()))
        with loopback_broker(settings=bridge.replace("UPSTREAM:PORT", f"{HOST}:{upper.port}")) as lower:
            head(lower, "low", lower_network, "--cluster", "east")
            head(upper, "high", upper_network)
            sensor, above, leaked = (
                subscribe(lower, "none"),
                subscribe(upper, "motefuse/main/decision"),
                subscribe(upper, "motefuse/east/+/#"),
            )
            sensor.publish("motefuse/east/reading/ph", "7")
            above.next_decision("clear")
            assert leaked.next().topic == "motefuse/east/decision"

            os.kill(lower.pid, signal.SIGSTOP)
            above.next_decision("unknown")
            upstream.close()
            os.kill(lower.pid, signal.SIGCONT)
            sensor.publish("motefuse/east/reading/ph", "20")
            with loopback_broker(upper.port) as upper, Subscriber(upper, "motefuse/main/decision") as above:
                assert (
                    json.loads(above.next(lambda message: b'"unknown"' not in message.payload).payload)[
                        "decision"
                    ]
                    == "alarm"
                )


def test_a_hundred_thousand_malformed_messages_leave_memory_flat_and_other_clusters_served(
    head, broker, subscribe
):
    port, choices = reserved_port(), random.Random(0)
    child = head(broker, "pi", STEADY, "--cluster", "main", "--cluster", "east", "--metrics-port", port)
    client, sizes = subscribe(broker, "motefuse/east/decision"), []
    for part in range(1, 11):
        for _ in range(10_000):
            topic = choices.choice(
                ["node/tank/report", f"node/{choices.random()}/report", f"reading/{choices.random()}"]
            )
            client._client.publish(
                f"motefuse/main/{topic}", b"\xff" + choices.randbytes(choices.randrange(200))
            )
        client.publish("motefuse/east/reading/ph", "20" if part % 2 else "7")
        client.next_decision("alarm" if part % 2 else "clear")
        sizes.append(psutil.Process(child.process.pid).memory_info().rss)
    assert metrics(port)["messages_refused_total"] == 100_000
    assert sizes[-1] - sizes[1] < 2 << 20
    assert len(child.log.read_text().splitlines()) < 80


def test_a_huge_message_is_dropped_without_being_held(head, broker, subscribe):
    child = head(broker, "pi", STEADY)

    def peak_kb():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.process.pid}/status").read_text())[1])

    client, before = subscribe(broker, "motefuse/main/decision"), peak_kb()
    client.publish("motefuse/main/reading/ph", b"7" * (60 << 20))
    client.publish("motefuse/main/reading/ph", "20")
    client.next_decision("alarm")
    assert peak_kb() - before < 10_000
