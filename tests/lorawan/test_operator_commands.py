"""The operator's commands on a cluster with a LoRaWAN node, against a whole head in virtual time.

The node's reports are given to the cluster as the head translates them.
"""

import dataclasses
import json
from unittest import mock

import msgspec
import pytest
from msgspec.structs import replace

from command import attempt, motefuse, refusal
from hand_network import hand_network, report
from motefuse.bundle import Bundle
from motefuse.changes.site_edit import apply_edit
from motefuse.errors import MotefuseError
from motefuse.head.health import checks
from motefuse.head.requests import ClusterStatus, Status, verb
from motefuse.mqtt import topics
from motefuse.site.lorawan import Lorawan, Modem
from motefuse.site.schema import Node
from motefuse.site.sensors import Digital
from motefuse_deploy.changing.plan import plan_change
from motefuse_deploy.flashing.rewiring import check_rewiring
from motefuse_deploy.operating import doctor
from motefuse_deploy.operating.cluster_state import ClusterState
from motefuse_deploy.updating.fleet import choose_nodes
from motefuse_node.rule.word import KNOWN
from simulation.head import VirtualHead

MODEM = Modem(dev_eui="01" * 8, tx=0, rx=1)
LORAWAN = Lorawan(server="chirpstack", application="a", region="EU868")


def network(channels=None, high=100, modem=MODEM):
    plain = hand_network(
        channels or {"level": "river", "door": "shed"}, period_seconds=600, heartbeat_ticks=6
    )
    site = replace(plain.site, lorawan=LORAWAN, nodes={"river": Node(lorawan=modem)})
    rules = (replace(plain.rules[0], high=high), *plain.rules[1:])
    return dataclasses.replace(plain, site=site, rules=rules)


OLD, NEW = network(), network(high=200)


class Rig:
    """It is also the operator's connection."""

    cluster = "main"

    def __init__(self, folder):
        self.head, self.latest, self._sequence = VirtualHead(OLD, folder), {}, 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def ask(self, cluster, request, kind):
        answer = self.head.attempt(verb(type(request)), cluster, **msgspec.to_builtins(request))
        if answer["error"]:
            raise MotefuseError(answer["error"])
        return msgspec.convert(answer["result"], kind)

    def settle(self):
        pass

    def decoded(self, topic, kind):
        return msgspec.json.decode(self.latest[topic], type=kind) if topic in self.latest else None

    def wait(self, condition, seconds):
        self.run(1)

    def run(self, ticks, river=OLD):
        for _ in range(ticks):
            self._sequence += 1
            for node, under in ("shed", OLD), ("river", river):
                if under:
                    self.head.cluster.take_report(node, report(under, node, KNOWN, sequence=self._sequence))
            decisions = self.head.tick()
        return decisions[0]

    @property
    def status(self):
        return self.ask("main", Status(), ClusterStatus)


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    rig.run(3)
    with mock.patch("motefuse_deploy.operating.connection.Operator", lambda *arguments: rig):
        yield rig


def push(tmp_path, new, *flags):
    Bundle.of(new).save(tmp_path / "new.mfb")
    return attempt("push", tmp_path / "new.mfb", "--broker", "mqtt://127.0.0.1", *flags)


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_a_push_says_how_long_it_takes_and_the_head_awaits_the_node(rig, tmp_path, flags):
    result = push(tmp_path, NEW, *flags)
    assert result.status == 0 and "will switch" in result.out
    assert "take 2 downlinks and about 6 hours" in result.err and "stay unknown" in result.err
    assert rig.run(150) == "clear" and rig.status.model == Bundle.of(OLD).id
    assert rig.run(3, river=NEW) == "clear" and rig.status.model == Bundle.of(NEW).id


def test_a_push_outlasts_a_run_of_lost_packets_but_not_a_dead_node(rig, tmp_path):
    push(tmp_path, NEW)
    timeout_ticks = OLD.site.node_timeout_ticks("river")
    rig.run(4 * timeout_ticks)
    rig.run(3 * timeout_ticks, river=None)
    assert rig.status.pushing.nodes["river"] == "waiting"
    rig.run(timeout_ticks + 60, river=None)
    assert rig.status.model == Bundle.of(NEW).id


@pytest.mark.parametrize("modem", [None, replace(MODEM, dev_eui="02" * 8)])
def test_a_push_cannot_move_a_node_to_another_link(rig, tmp_path, modem):
    result = push(tmp_path, network(modem=modem))
    assert result.status == 1 and "only from `flash`" in result.err


def test_an_accept_waits_for_a_day_of_spent_downlinks_but_not_for_ever(rig):
    assert "hears of it in about 3 hours" in motefuse("accept", "level", "--broker", "mqtt://127.0.0.1")
    rig.run(27 * 6)
    assert rig.status.accepting == ["river"]
    rig.run(12 * 6)
    assert rig.status.accepting == []


def test_collect_and_read_say_what_cannot_be_asked(rig, tmp_path_factory):
    assert "river is left out" in motefuse("collect", "--broker", "mqtt://127.0.0.1")
    rig.latest[topics.values("main")] = b"{}"
    assert "river is on LoRaWAN, so it is not asked" in attempt("read", "--broker", "mqtt://127.0.0.1").err
    rig.head = VirtualHead(network({"level": "river"}), tmp_path_factory.mktemp("alone"))
    assert "cannot carry uploads" in refusal("collect", "--broker", "mqtt://127.0.0.1")


def test_an_update_refuses_the_node_and_goes_on_with_the_others(rig):
    rig.latest, said = {topics.node_status("main", node): b"{}" for node in ("river", "shed")}, []
    assert choose_nodes([rig], None, said.append) == ["shed"]
    with pytest.raises(MotefuseError, match="river is on LoRaWAN") as refused:
        choose_nodes([rig], "river", said.append)
    assert said == [str(refused.value)]


def test_doctor_points_to_the_network_server_and_not_to_a_login(rig):
    rig.run(30, river=None)
    state = ClusterState("main", None, rig.status, "", "pi", False)
    (fault,) = (one.text for one in doctor._nodes(rig, state, None) if not one.passed)
    assert "network server" in fault and "password" not in fault


def test_a_signal_that_is_weak_for_wifi_is_good_for_lora():
    assert checks.signal("river", checks.NodeHealth(signal_dbm=-100), True) == checks.FINE
    assert "weak LoRaWAN signal" in checks.signal("river", checks.NodeHealth(signal_dbm=-122), True)


def test_the_status_of_a_cluster_on_wifi_says_nothing_of_lorawan():
    assert "lorawan" not in json.dumps(VirtualHead(hand_network({"door": "shed"})).ask("status"))


@pytest.mark.parametrize(
    ("edit", "flashed"),
    [
        ({"lorawan": replace(LORAWAN, loss=0.4, downlinks_a_day=50, airtime_seconds_a_day=60.0)}, None),
        ({"lorawan": replace(LORAWAN, spreading_factor=9, sub_band=1)}, None),
        ({"lorawan": replace(LORAWAN, spreading_factor=11)}, "its spreading_factor"),
        ({"lorawan": replace(LORAWAN, region="IN865")}, "its region"),
        ({"nodes": {"river": Node(lorawan=replace(MODEM, tx=4))}}, "its modem's pins"),
        ({"nodes": {"river": Node(lorawan=replace(MODEM, dev_eui="02" * 8))}}, "its dev_eui"),
        ({"nodes": {"river": Node(lorawan=MODEM, sleep=True)}}, "its sleep"),
        ({"nodes": {}, "lorawan": None}, "its move to Wi-Fi"),
    ],
)
def test_apply_and_a_restart_make_an_edit_and_apply_says_what_needs_a_flash(edit, flashed):
    written = replace(OLD.site, **edit)
    plan = plan_change(Bundle.of(OLD), written, "me", "site.toml")
    for bundle in plan.bundle, apply_edit(Bundle.of(OLD), OLD.site, written).bundle:
        assert (bundle.network.site.lorawan, bundle.network.site.nodes) == (written.lorawan, written.nodes)
    expected = [f"Node river gets {flashed} only from `motefuse flash river --site FILE`."] if flashed else []
    assert [line for line in plan.lines if "only from" in line] == expected


def test_an_edit_of_a_node_keeps_the_heartbeat_that_training_chose():
    trained = replace(OLD.site, nodes={"river": Node(lorawan=MODEM, heartbeat_ticks=12)})
    written = replace(OLD.site, nodes={"river": Node(lorawan=replace(MODEM, tx=4))})
    edited = apply_edit(Bundle.of(dataclasses.replace(OLD, site=trained)), OLD.site, written)
    assert edited.bundle.network.site.node_heartbeat_ticks("river") == 12


def test_apply_keeps_a_sensor_off_the_modems_pins():
    level = replace(OLD.site.channels["level"], sensor=Digital(pin=MODEM.rx))
    rewired = replace(OLD.site, channels=OLD.site.channels | {"level": level}, rewired_channels=["level"])
    with pytest.raises(MotefuseError, match="the modem's rx"):
        check_rewiring(rewired, OLD.site, {})


@pytest.mark.parametrize(("heartbeat_ticks", "is_over"), [(1, True), (3, False)])
def test_apply_says_when_heartbeats_alone_are_over_the_airtime(heartbeat_ticks, is_over):
    # 15 bytes at a spreading factor of 9 take 226 ms, so one packet in each 10 minutes takes 33 s a day.
    site = replace(OLD.site, nodes={"river": Node(lorawan=MODEM, heartbeat_ticks=heartbeat_ticks)})
    said = " ".join(plan_change(Bundle.of(OLD), site, "ann", "site.toml").lines)
    assert ("airtime" in said) == is_over
    assert ("about 33 s of airtime a day" in said and "heartbeat_ticks = 3," in said) == is_over
