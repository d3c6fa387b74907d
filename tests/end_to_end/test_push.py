import dataclasses
import hashlib
import io
import json
import random
import signal
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest
from msgspec.structs import replace

from boards import DEEP_SLEEP, Board
from command import attempt, motefuse, refusal
from hand_network import hand_network
from motefuse.alarm_policy import Policy
from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.head import requests
from motefuse.mqtt.address import parse_address
from motefuse.rules import NEVER, Rule, node_rules
from motefuse_deploy.local.mosquitto import loopback_broker
from motefuse_deploy.operating import pushing
from motefuse_deploy.operating.connection import Operator
from ports import reserved_port
from simulation.head import VirtualHead
from subscriber import Subscriber, wait_until

NODES = {"ph": "tank", "flow": "pipe"}
TIMING = {"period_seconds": 0.02, "heartbeat_ticks": 1_000_000}
STEPS = ["part sent", "being checked", "staged", "reporting under both", "switched"]
QUICK = "mqtt.FIRST_PAUSE_MS = mqtt.LONGEST_PAUSE_MS = 50"


def version(number):
    """Odd ones send 1 for calm, so a bit that is read under its neighbour's rules is a wrong decision."""
    network = hand_network(NODES, high=100 + number, **TIMING)
    if number % 2:
        rule = Rule(low=-NEVER, high=100 + number, inside=True, rise_ticks=15)
        tables = network.tables | {"weights": np.int32([[0, -32]] * 2), "bias": np.int32([64])}
        policy = Policy(high=5000, low=4000, reliance=[1 << 16] * 2)
        network = dataclasses.replace(network, rules=(rule, rule), tables=tables, policy=policy)
    # Large enough to come in parts.
    return Bundle.of(dataclasses.replace(network, graph=random.Random(number).randbytes(100_000)))


class Site(ExitStack):
    """A broker, a head, two nodes and a subscriber, any of which can be killed and started again."""

    def __init__(self, folder, head, network):
        super().__init__()
        self._head, self._network, self._port, self.parts = head, network, reserved_port(), {}
        self.boards = {
            node: Board(folder / node, self._port, network, node=node, channel=name)
            for name, node in NODES.items()
        }
        self._stacks = {
            part: self.enter_context(ExitStack()) for part in ("broker", "head", "client", *self.boards)
        }

    def start(self, part):
        (stack := self._stacks[part]).close()
        if part == "head":
            self.parts[part] = self._head(self.parts["broker"], self._network).process
            stack.callback(self.parts[part].wait)
            stack.callback(self.parts[part].kill)
        elif part == "broker":
            self.parts[part] = stack.enter_context(loopback_broker(self._port))
            self.start("client")
        elif part == "client":
            self.parts[part] = stack.enter_context(Subscriber(self.parts["broker"], "motefuse/main/decision"))
        else:
            self.parts[part] = stack.enter_context(self.boards[part].running(QUICK))

    def retained(self, topic):
        with Subscriber(self.parts["broker"], f"motefuse/main/{topic}") as client:
            return json.loads(client.next(lambda message: message.payload != b"offline").payload)

    def push_until(self, step, bundle):
        content = bundle.content()
        digest = hashlib.sha256(content).hexdigest()
        with Operator(parse_address(self.parts["broker"].url), ["main"]) as operator:
            if step in STEPS[:2]:
                for offset in range(0, len(content) if step == "being checked" else 1, requests.PART_BYTES):
                    part = content[offset : offset + requests.PART_BYTES]
                    operator.ask("main", requests.Push(digest, len(content), offset, part), dict)
                return
            if step != "switched":
                self.parts["pipe"].send_signal(signal.SIGSTOP)
            pushing.send(operator, "main", content)
        if step == "switched":
            wait_until(lambda: self.retained("status")["model"] == bundle.id)
        elif step == "reporting under both":
            wait_until(
                lambda: self.retained("status")["pushing"]["nodes"] == {"tank": "ready", "pipe": "waiting"}
            )

    def settled_on(self, *bundles):
        """The one that the head and every node have come to run."""
        status = wait_until(lambda: not (now := self.retained("status"))["pushing"] and now)
        (running,) = (bundle for bundle in bundles if bundle.id == status["model"])
        wanted = {
            node: rules.id for node, rules in node_rules(running.network.site, running.network.rules).items()
        }
        wait_until(lambda: {node: self.retained(f"node/{node}/status")["rules"] for node in wanted} == wanted)
        assert not any("next" in self.retained(f"node/{node}/rules") for node in wanted)
        return running


@pytest.mark.parametrize("victim", ["head", "broker", "tank"])
def test_a_push_that_is_cut_at_any_step_ends_on_one_bundle_and_misses_no_event(victim, tmp_path, head):
    running = version(0)
    with Site(tmp_path, head, running.network) as site:
        for part in ("broker", "head", "tank", "pipe"):
            site.start(part)
        for number, step in enumerate(STEPS, 1):
            wait_until(
                lambda: (
                    not site.retained("status")["missing"]
                    and site.retained("decision")["decision"] == "clear"
                )
            )
            site.start("client")
            new = version(2 * number + (not running.network.rules[0].inside))
            site.push_until(step, new)
            assert {one["decision"] for one in site.parts["client"].drain()} <= {"clear"}, step
            site.boards["tank"].set_reading(20)
            site.start(victim)
            site.parts["client"].next_decision("alarm")
            site.parts["pipe"].send_signal(signal.SIGCONT)
            if step == "being checked" and victim != "head":
                wait_until(lambda new=new: site.retained("status")["model"] == new.id)
            running = site.settled_on(
                *{"part sent": [running], "being checked": [running, new]}.get(step, [new])
            )
            site.boards["tank"].set_reading(7)


def test_a_switch_has_no_blind_spell_and_a_node_that_was_away_catches_up(tmp_path, broker, head, subscribe):
    client, old, new = subscribe(broker, "motefuse/main/decision"), version(0), version(2)
    new.save(tmp_path / "new.mfb")
    tank, pipe = (
        Board(tmp_path / node, broker.port, old.network, node=node, channel=name)
        for name, node in NODES.items()
    )
    head(broker, old.network)
    with tank.running():
        with pipe.running():
            wait_until(lambda: "silent" not in motefuse("watch", "--once", "--broker", broker.url))
        client.drain()
        result = attempt("push", tmp_path / "new.mfb", "--broker", broker.url)
        assert result.status == 0 and "node pipe is away" in result.err
        with pipe.running():
            wait_until(lambda: "silent" not in motefuse("watch", "--once", "--broker", broker.url))
            pipe.set_reading(20)
            alarm = client.next_json(lambda one: one["decision"] != "clear")
    assert (alarm["decision"], alarm["model"]) == ("alarm", new.id)


def test_a_sleeping_node_is_awaited_and_its_recorder_outlasts_the_sleep(tmp_path, broker, head, subscribe):
    timing = {"period_seconds": 0.5, "heartbeat_ticks": 4, "grace_ticks": 100, "recorder_ticks": 50}
    old, new = (hand_network({"ph": "tank"}, high=high, **timing) for high in (100, 200))
    Bundle.of(new).save(tmp_path / "new.mfb")
    client, uploads = (
        subscribe(broker, "motefuse/main/decision"),
        subscribe(broker, "motefuse/main/node/tank/upload"),
    )
    board = Board(tmp_path / "tank", broker.port, old, sleep=True)
    head(broker, old)
    with board.running(DEEP_SLEEP):
        client.next_decision("clear")
        result = attempt("push", tmp_path / "new.mfb", "--broker", broker.url)
        assert result.status == 0 and "node tank is awaited" in result.err
        calm_samples = board.samples()
        board.set_reading(30)
        assert client.next_json(lambda one: one["decision"] != "clear")["decision"] == "alarm"
        readings = np.frombuffer(uploads.next().payload.partition(b"\n")[2], "<f4").tolist()
    assert readings.count(7) >= calm_samples and readings[-1] == 30
    assert board.events("radio on") > 2


def test_a_restart_keeps_a_push_unless_the_file_has_changed_and_rollback_goes_back_in_turn(
    tmp_path, broker, head, subscribe
):
    bundles, child = [version(number) for number in (0, 2, 4, 6)], None
    client = subscribe(broker, "none")
    for node in NODES.values():
        client.publish(f"motefuse/main/node/{node}/status", "offline", retain=True)

    def restart(bundle):
        nonlocal child
        if child:
            child.process.kill()
            child.process.wait()
        child = head(broker, bundle.network)
        return subscribe(broker, "motefuse/main/status").next_json()["model"]

    def push(*arguments):
        return motefuse("push", *arguments, "--broker", broker.url).split()[-1].rstrip(".")

    restart(bundles[0])
    assert "none to return to" in refusal("push", "--rollback", "--broker", broker.url)
    for bundle in bundles[1:3]:
        bundle.save(tmp_path / "new.mfb")
        assert push(tmp_path / "new.mfb") == bundle.id
    assert restart(bundles[0]) == bundles[2].id
    assert restart(bundles[3]) == bundles[3].id
    assert [push("--rollback") for _ in range(3)] == [bundle.id for bundle in bundles[2::-1]]


def test_an_alarm_that_the_new_bundle_would_end_holds_a_push_up_until_it_is_forced(
    tmp_path, broker, head, subscribe
):
    old, new = (hand_network({"ph": "tank"}, high=high, **TIMING) for high in (100, 300))
    Bundle.of(new).save(tmp_path / "new.mfb")
    client, push = (
        subscribe(broker, "motefuse/main/decision"),
        ("push", tmp_path / "new.mfb", "--broker", broker.url),
    )
    head(broker, old)
    client.publish("motefuse/main/reading/ph", "20")
    client.next_decision("alarm")
    result = attempt(*push, "--wait", "1s")
    assert result.status == 3 and "an alarm is in force" in result.err and not client.has_news()
    motefuse(*push, "--force")
    assert client.next_json()["decision"] == "clear"


def test_two_bundles_can_be_pushed_at_once():
    head, bundles = VirtualHead(version(0), clusters=("east", "west")), [version(n) for n in (2, 4)]
    for cluster, bundle in zip(head.parts.clusters, bundles, strict=True):
        assert head.parts.rollout.offer(cluster, bundle.content(), False).bundle_id == bundle.id
    assert [head.ask("status", name)["pushing"]["bundle"] for name in ("east", "west")] == [
        one.id for one in bundles
    ]


def test_a_bad_bundle_is_refused_and_the_running_one_is_untouched(tmp_path, broker, head, subscribe):
    plain = version(0).network
    limited = {name: replace(channel, alarm_above=50.0) for name, channel in plain.site.channels.items()}
    good = Bundle.of(dataclasses.replace(plain, site=replace(plain.site, channels=limited)))
    client, child = subscribe(broker, "motefuse/main/decision"), head(broker, good.network)

    def zipped(members):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, member in members.items():
                archive.writestr(name, member)
        return content.getvalue()

    checked = Bundle.of(good.network, np.ones((1, 1, 2), np.int32))
    cases = {
        "damaged": version(2).content()[:-200],
        "over the limit of 32 MB": zipped(good.members | {"tables.json": bytes(400 << 20)}),
        "over the limit of 16 MB": bytes(17 << 20),
        "no manifest.json": zipped({"../escaped": b"x", str(tmp_path / "escaped"): b"x"}),
        "other results": zipped(
            checked.members | {"check.json": checked.members["check.json"].replace(b"9900", b"9899")}
        ),
        "lacks the alarm_above": Bundle.of(hand_network(NODES, **TIMING)).content(),
        "ticks every 5 s": Bundle.of(hand_network(NODES, period_seconds=5)).content(),
        "which the cluster does not have": Bundle.of(hand_network({"level": "tank"}, **TIMING)).content(),
        "the cluster has it on tank": Bundle.of(hand_network({"ph": "pipe"}, **TIMING)).content(),
    }
    before = psutil.Process(child.process.pid).memory_info().rss >> 10
    for cause, content in cases.items():
        (tmp_path / "bad.mfb").write_bytes(content)
        assert cause in refusal("push", tmp_path / "bad.mfb", "--broker", broker.url)
    with Operator(parse_address(broker.url), ["main"]) as operator:
        for cause, request in (
            ("up to 16 MB", requests.Push("", 1 << 40, 0, b"x")),
            ("on its way", requests.Push("0", 1, 0, b"x")),
        ):
            with pytest.raises(MotefuseError, match=cause):
                operator.ask("main", request, dict)
    peak = Path(f"/proc/{child.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    assert int(peak) - before < 150_000
    assert not list(tmp_path.rglob("escaped")) and not Path("../escaped").exists()
    client.publish("motefuse/main/reading/ph", "20")
    assert client.next_decision("alarm")["model"] == good.id
