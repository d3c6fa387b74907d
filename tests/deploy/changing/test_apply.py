"""`apply` against a whole head in virtual time. The detector alarms on any reading above 10."""

import dataclasses
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from hand_network import hand_network, report
from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.head.integrations.home_assistant import HomeAssistant
from motefuse.head.requests import verb
from motefuse.limits_bundle import limits_bundle
from motefuse.mqtt import topics
from motefuse.mqtt.address import parse_address
from motefuse.rules import given_checks
from motefuse.site.outputs import Output
from motefuse.site.schema import Channel, Node, Site
from motefuse.site.sensors import Adc, File
from motefuse.site.sources import Mqtt
from motefuse_deploy.changing.plan import make_plan, plan_change
from motefuse_deploy.operating import pushing
from motefuse_node.rule.word import KNOWN
from simulation.head import RecordingQueue, VirtualHead

PH, FLOW = Channel(node="tank", alarm_above=50), Channel(node="pipe", unit="W", sensor=Adc(pin=34))
LEAK = Channel(node="floor", alarm_above=8)


def site(**channels):
    channels = {name: one for name, one in ({"ph": PH, "flow": FLOW} | channels).items() if one}
    return Site(period_seconds=1, channels=channels)


def detector(written=None):
    written = written or site()
    channels = {name: replace(one, resolution=0.1) for name, one in written.channels.items()}
    network = hand_network({name: one.node for name, one in channels.items()})
    rules = tuple(replace(given_checks(one, 1), high=100) for one in channels.values())
    return Bundle.of(dataclasses.replace(network, site=replace(written, channels=channels), rules=rules))


class Rig:
    """It is also the operator's connection."""

    def __init__(self, folder, given):
        self.folder, self.head, self.readings = folder, None, {"ph": 7, "flow": 7}
        self.notices = RecordingQueue()
        self.restart(given)

    def restart(self, given):
        if self.head:
            self.head.close()
        settings = {"webhooks": [self.notices], "home_assistant": HomeAssistant("problem")}
        self.head = VirtualHead(given, self.folder, **settings)
        return self.head.cluster.bundle.id

    def ask(self, cluster, request, kind):
        answer = self.head.attempt(verb(type(request)), cluster, **msgspec.to_builtins(request))
        if answer["error"]:
            raise MotefuseError(answer["error"])
        return msgspec.convert(answer["result"], kind)

    def settle(self):
        pass

    def decoded(self, topic, kind):
        return None

    def decide(self, **readings):
        for _ in range(14):
            for name, reading in (self.readings | readings).items():
                self.head.send(topics.reading("main", name), str(reading).encode())
            (decision,) = self.head.tick()
        return decision

    def plan(self, wanted):
        return make_plan(self, "main", wanted, Path("site.toml"), parse_address("mqtt://127.0.0.1", None))

    def send(self, plan):
        pushing.send(self, "main", plan.bundle.content(), base=plan.base)

    def apply(self, wanted):
        """Returns what it said."""
        self.send(plan := self.plan(wanted))
        self.decide()
        assert self.head.cluster.bundle.id == plan.bundle.id != plan.base
        assert self.plan(wanted).lines[0].startswith("Nothing changes")
        return "\n".join(plan.lines)

    def roll_back(self):
        pushing.send_back(self, "main", False)
        self.decide()
        return self.head.cluster.bundle.id


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path, detector())
    rig.decide()
    yield rig
    rig.head.close()


def test_the_file_that_it_was_trained_with_changes_nothing(rig):
    assert rig.plan(site()).lines == [f"Nothing changes: bundle {detector().id} stays."]


def test_limits_are_tightened_loosened_and_dropped(rig):
    assert "alarm_above of the channel 'ph' from 50 to 9" in rig.apply(site(ph=replace(PH, alarm_above=9)))
    assert [rig.decide(ph=9.5), rig.decide(ph=2)] == ["alarm", "clear"]
    for limit in (60, None):
        rig.apply(site(ph=replace(PH, alarm_above=limit)))
        assert [rig.decide(ph=9.5), rig.decide(flow=11), rig.decide()] == ["clear", "alarm", "clear"]


def test_a_new_node_with_a_limit_is_announced_and_unknown_until_it_reports(rig):
    assert "`unknown` in place of `clear`" in rig.apply(site(leak=LEAK))
    assert [rig.decide(), rig.decide(flow=11)] == ["unknown", "alarm"]
    assert [rig.decide(leak=one) for one in (0, 9, 0)] == ["clear", "alarm", "clear"]
    assert rig.head.ask("status")["nodes"]["floor"] == "ok"
    assert "node_floor" in rig.head.published(HomeAssistant("problem").topic("main"))[-1]["components"]
    assert rig.head.broker.retained("motefuse/main/record").startswith(b"on")
    assert rig.roll_back() == detector().id


def test_new_channels_with_no_limit_are_never_missed(rig):
    rig.apply(site(**{name: Channel(node="roof") for name in "abc"}))
    assert [rig.decide(), rig.decide(a=99), rig.decide(ph=11)] == ["clear", "clear", "alarm"]


def test_a_removed_channel_is_named_and_the_rest_still_alarm(rig):
    said = rig.apply(site(ph=None))
    assert "weaker without 'ph'" in said and "Remove the node tank" in said
    del rig.readings["ph"]
    assert [rig.decide(), rig.decide(flow=11)] == ["clear", "alarm"]


def test_home_assistant_is_told_to_remove_the_entities_of_a_removed_channel(rig):
    topic = HomeAssistant("problem").topic("main")
    before = rig.head.published(topic)[-1]["components"]
    rig.apply(site(ph=None))
    removing, after = (config["components"] for config in rig.head.published(topic)[-2:])
    gone = before.keys() - after.keys()
    assert {before[key]["name"] for key in gone} == {"ph", "Node tank"}
    assert removing == after | {key: {"platform": before[key]["platform"]} for key in gone}


def test_a_detector_that_needs_a_channel_to_alarm_is_not_kept_without_it():
    network = detector().network
    both = dataclasses.replace(
        network, tables=network.tables | {"sigmoid": network.tables["sigmoid"][[0, 0, 1]]}
    )
    with pytest.raises(MotefuseError, match="could not raise its alarm"):
        plan_change(Bundle.of(both), site(ph=None), "ann", "")


def test_an_inferred_rename_keeps_the_alarm_and_the_history(rig):
    rig.decide(flow=11)
    rig.head.ask("acknowledge")
    rig.readings["flow"] = 11  # under its old name still
    assert "taken for the same channel" in rig.apply(site(flow=None, power=FLOW))
    (alarm,) = rig.head.ask("alarms")["alarms"]
    assert (alarm["because"], alarm["end"], alarm["unacknowledged"]) == (["power"], None, False)
    assert len(rig.notices.texts()) == 1
    start, end = (datetime.fromtimestamp(rig.head.clock.time() + one, UTC).isoformat() for one in (-99, 1))
    assert min(rig.head.ask("history", start=start, end=end)["channels"]["power"]["low"]) == 7


def test_a_renamed_channel_stays_paused_also_when_it_is_rolled_back(rig):
    rig.head.ask("pause", channel="flow")
    rig.readings["flow"] = 11
    rig.apply(site(flow=None, power=replace(FLOW, sensor=Adc(pin=35), renamed_from="flow")))
    assert list(rig.head.ask("status")["paused"]) == ["power"]
    rig.roll_back()
    assert list(rig.head.ask("status")["paused"]) == ["flow"]
    assert rig.head.ask("alarms")["alarms"] == []


def test_another_quantity_on_the_same_pin_is_no_rename():
    plan = plan_change(detector(), site(flow=None, level=replace(FLOW, unit="m")), "ann", "")
    assert plan.bundle.network.site.renames() == {}


def test_a_converted_unit_raises_the_same_alarms_and_none_during_the_switch(tmp_path):
    meter = Channel(unit="kW", source=Mqtt(topic="meter"), node="meter")
    rig = Rig(tmp_path, detector(site(flow=meter)))
    rig.readings = {"ph": 7}
    rig.head.send("meter", b"7")
    rig.send(rig.plan(site(flow=replace(meter, unit="W", source=Mqtt(topic="meter", scale=1000)))))
    for reading, decision in ((7, "clear"), (11, "alarm")):
        rig.head.send("meter", str(reading).encode())
        assert rig.decide() == decision
    assert rig.head.cluster.running.site.channels["flow"].resolution == 100
    assert len(rig.head.ask("alarms")["alarms"]) == 1
    rig.head.close()


@pytest.mark.parametrize(
    ("flow", "error"),
    [
        (replace(FLOW, unit="kW"), "scale = 0.001"),
        (replace(FLOW, unit="V"), "would misread"),
        (replace(FLOW, alarm_above=1e9), "counts only to"),
    ],
)
def test_a_change_that_the_trained_rule_would_misread_is_refused(flow, error):
    with pytest.raises(MotefuseError, match=error):
        plan_change(detector(), site(flow=flow), "ann", "")


def test_what_only_reaches_a_board_by_an_update_is_said():
    wanted = replace(
        site(flow=replace(FLOW, sensor=File(path="meter.py"))),
        nodes={"pipe": Node(sleep=True)},
        outputs={"horn": Output("tank", "siren", 5)},
    )
    said = "\n".join(plan_change(detector(), wanted, "ann", "").lines)
    assert "pipe gets its sleep and the driver file meter.py only from `motefuse update pipe --site" in said
    assert "Add the siren 'horn' on pin 5 of node tank" in said


def test_a_heartbeat_that_was_applied_goes_back_to_the_default_with_its_line(rig):
    rig.apply(replace(site(), nodes={"tank": Node(heartbeat_ticks=5)}))
    assert rig.head.cluster.node_rules()["tank"].heartbeat_ticks == 5
    rig.apply(site())
    assert rig.head.cluster.node_rules()["tank"].heartbeat_ticks == 60


def test_of_two_applies_at_once_the_second_is_refused(rig):
    first, second = rig.plan(site(leak=LEAK)), rig.plan(site(ph=replace(PH, alarm_above=9)))
    rig.send(first)
    for _ in ("while it is staged", "once it runs"):
        with pytest.raises(MotefuseError, match="Someone else"):
            rig.send(second)
        rig.decide()
    assert rig.head.cluster.bundle.id == first.bundle.id


def test_a_stale_file_does_not_undo_another_operators_change_unasked():
    first = plan_change(detector(), site(leak=LEAK), "ann@desk", "a.toml").bundle
    stale = site(ph=replace(PH, alarm_above=9))
    plan = plan_change(first, stale, "bob@shed", "b.toml")
    assert (
        "--force" in plan.objection and "ann@desk applied from a.toml: the channel 'leak'." in plan.lines[-1]
    )
    assert not plan_change(first, stale, "ann@desk", "a.toml").objection
    assert not plan_change(
        first, replace(stale, channels=stale.channels | {"leak": LEAK}), "bob", ""
    ).objection


@pytest.mark.parametrize("is_trained", [False, True])
def test_a_restart_keeps_it_on_any_of_the_files_and_a_rollback_still_undoes_it(tmp_path, is_trained):
    rig = Rig(tmp_path, limits_bundle(site()))
    if is_trained:
        pushing.send(rig, "main", detector().content())
        rig.decide()
    files = [site(), site(ph=replace(PH, alarm_above=9), leak=LEAK)]
    files.append(site(ph=replace(PH, alarm_above=70), flow=None, power=FLOW))
    ids = []
    for wanted in files[1:]:
        rig.apply(wanted)
        ids.append(rig.head.cluster.bundle.id)
    assert [rig.restart(limits_bundle(one)) for one in files] == [ids[1]] * 3
    if is_trained:
        assert rig.restart(detector()) == ids[1]
    assert rig.restart(limits_bundle(files[2])) == ids[1]
    rig.readings["leak"] = 0
    assert rig.roll_back() == ids[0] == rig.restart(limits_bundle(files[2]))
    rig.head.close()


def test_an_edit_after_an_apply_is_carried_over_at_a_restart(tmp_path):
    rig = Rig(tmp_path, limits_bundle(site()))
    rig.apply(site(leak=LEAK))
    rig.restart(limits_bundle(site(ph=replace(PH, alarm_above=9))))
    readings = [{"leak": 9}, {"leak": 0}, {"leak": 0, "ph": 9.5}]
    assert [rig.decide(**one) for one in readings] == ["alarm", "clear", "alarm"]
    rig.head.close()


def test_a_healthy_push_calls_no_node_away_while_its_rules_warm_up():
    old, new = hand_network(), hand_network(high=200)
    head, seen = VirtualHead(old), []
    head.parts.rollout.offer(head.cluster, Bundle.of(new).content(), forced=False)
    for tick in range(9):
        for node, count in (("tank", 2), ("pipe", 1)):
            for network, word in ((old, KNOWN), (new, KNOWN if tick > 4 else 0)):
                head.send(topics.report("main", node), report(network, node, *[word] * count, sequence=tick))
            seen.append(head.ask("status")["pushing"])
        head.tick()
    assert seen[0] and not seen[-1]
    assert not any(one["objection"] or "away" in one["nodes"].values() for one in seen if one)
    head.close()
