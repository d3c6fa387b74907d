"""Real nodes and a whole head in virtual time: events that are held up, missed or reported twice."""

import dataclasses
import json

import msgspec
import pytest
from msgspec.structs import replace

from hand_network import hand_network, report
from memory_node import Files, MemoryNode, run
from motefuse import recordings
from motefuse.alarm_policy import Policy
from motefuse.bundle import Bundle
from motefuse.mqtt import topics
from motefuse.rules import Rule, node_rules
from motefuse_node.rule.fields import DISTANCE
from motefuse_node.rule.word import BIT, KNOWN, LIMIT
from simulation.head import VirtualHead

CALM, HIGH, PAST_LIMIT = 7, 20, 60
AT_ONCE = hand_network({"ph": "tank"}, heartbeat_ticks=30)
CONFIRMED = dataclasses.replace(AT_ONCE, policy=Policy(high=9999, low=4000, confirm_ticks=4, reliance=[0]))
GUARDED = dataclasses.replace(
    AT_ONCE, rules=(Rule(feature=DISTANCE, baseline_shift=2, guard_home=70, guard_width=30, guard_ticks=3),)
)


class Board:
    """A node, and its way to the broker. While it is `stalled`, its messages wait."""

    def __init__(self, site, files=None, boot=1, reading=CALM):
        rules = node_rules(site.network.site, site.network.rules)["tank"]
        self.files = files or Files({"rules.json": msgspec.json.encode(rules)})
        self.node = MemoryNode(self.files, reading, boot)
        self.stalled, self._broker, self._read_to = False, site.head.broker, len(site.head.broker.log)
        if retained := self._broker.retained(topics.rules("main", "tank")):
            self.node.node.on_rules(retained, True)

    def tick(self):
        self.node.loop.step()
        self.node.clock.now += 1000

    def exchange(self):
        if self.stalled:
            return
        log, self._read_to = self._broker.log[self._read_to :], len(self._broker.log)
        for _, topic, payload in log:
            if payload.startswith(b'{"receipt"'):
                self.node.node.on_receipt(json.loads(payload)["receipt"])
            elif topic == topics.rules("main", "tank"):
                self.node.node.on_rules(payload, False)
            elif topic.endswith("/record"):
                self.node.node.on_record_signal(payload)
        self.node.node.send()
        for messages, topic in (
            (self.node.link.reports, topics.report),
            (self.node.link.uploads, topics.upload),
        ):
            while messages:
                self._broker.publish(topic("main", "tank"), messages.pop(0))


class Site:
    def __init__(self, network, folder=None):
        self.network, self._folder = network, folder
        self.head = VirtualHead(network, folder)
        self.head_is_up, self.boards = True, []
        self.boards.append(Board(self))
        assert self.run(8)[-1] == "clear"

    def run(self, ticks, reading=None):
        decisions = []
        if reading is not None:
            self.boards[0].node.reading = reading
        for _ in range(ticks):
            for board in self.boards:
                board.tick()
            for _ in range(3):
                for board in self.boards:
                    board.exchange()
                if self.head_is_up:
                    self.head.serve()
            if self.head_is_up:
                decisions += self.head.tick()
            else:
                self.head.clock.sleep(1)
        return decisions

    def stop_head(self):
        self.head.close()
        self.head_is_up = False

    def start_head(self, network=None):
        self.head = VirtualHead(network or self.network, self._folder, broker=self.head.broker)
        self.head_is_up = True

    def alarms(self):
        """Whether each alarm was late, and its causes."""
        published = self.head.decisions()
        pairs = zip(published[1:], published, strict=False)
        return [
            (one["late"], one["because"])
            for one, last in pairs
            if one["decision"] == "alarm" != last["decision"]
        ]

    def messages(self, kind):
        return sum(topic.endswith(kind) for _, topic, _ in self.head.broker.log)


@pytest.mark.parametrize(("ticks", "alarms"), [(3, []), (4, [(True, ["ph"])])])
@pytest.mark.parametrize("fault", ["restart", "stall"])
def test_a_missed_event_alarms_exactly_if_it_would_have_in_time(fault, ticks, alarms, tmp_path):
    site = Site(CONFIRMED, tmp_path)
    if fault == "restart":
        site.stop_head()
    site.boards[0].stalled = fault == "stall"
    site.run(ticks, HIGH)
    site.run(5, CALM)
    if fault == "restart":
        site.start_head()
    site.boards[0].stalled = False
    assert site.run(40)[-1] == "clear"
    assert site.alarms() == alarms and not site.boards[0].node.node.awaits_receipt()


def test_an_event_whose_start_alone_is_held_up_keeps_its_length():
    site = Site(CONFIRMED)
    site.boards[0].stalled = True
    site.run(3, HIGH)
    site.boards[0].stalled = False
    site.run(1)
    site.run(10, CALM)
    assert len(site.alarms()) == 1


def test_an_event_that_alarmed_in_time_does_not_alarm_again_when_its_end_comes_late(tmp_path):
    site = Site(CONFIRMED, tmp_path)
    site.run(6, HIGH)
    site.boards[0].stalled = True
    assert site.run(50, CALM)[-1] == "unknown"
    site.stop_head()
    site.run(20)
    site.start_head()
    site.boards[0].stalled = False
    assert site.run(40)[-1] == "clear" and site.alarms() == [(False, ["ph"])]


def test_an_event_outlasts_a_power_cut_of_its_node_while_the_head_is_down(tmp_path):
    site = Site(AT_ONCE, tmp_path)
    site.stop_head()
    site.run(1, PAST_LIMIT)
    site.run(3, CALM)
    site.boards = [Board(site, site.boards[0].files, boot=2)]
    site.run(5)
    site.start_head()
    site.run(10)
    site.boards = [Board(site, site.boards[0].files, boot=3)]
    assert site.run(10)[-1] == "clear" and site.alarms() == [(True, ["ph"])]


def test_an_event_is_in_the_flash_two_seconds_after_it_went_unconfirmed():
    network = hand_network({"ph": "tank"}, period_seconds=60)
    files = Files({"rules.json": msgspec.json.encode(node_rules(network.site, network.rules)["tank"])})
    node = MemoryNode(files, HIGH)
    run([node], 2500)
    rebooted = MemoryNode(files, CALM, boot=2)
    run([rebooted], 1000)
    assert rebooted.words() == [KNOWN | BIT, KNOWN]


def test_an_event_of_an_earlier_boot_alarms_though_the_head_missed_its_ticks(tmp_path):
    site = Site(AT_ONCE, tmp_path)
    site.stop_head()
    site.run(40)
    site.run(3, HIGH)
    site.run(3, CALM)
    site.boards = [Board(site, site.boards[0].files, boot=2)]
    site.start_head()
    assert site.run(10)[-1] == "clear" and site.alarms() == [(True, ["ph"])]


def test_an_earlier_boot_does_not_hide_the_event_of_a_later_one(tmp_path):
    site = Site(AT_ONCE, tmp_path)
    site.stop_head()
    site.run(40)
    site.boards = [Board(site, site.boards[0].files, boot=2)]
    site.run(3, HIGH)
    site.run(3, CALM)
    site.start_head()
    assert site.run(10)[-1] == "clear" and site.alarms() == [(True, ["ph"])]


def test_an_event_that_could_not_be_sent_at_first_keeps_its_length():
    site = Site(CONFIRMED)
    link = site.boards[0].node.link
    link.connected = False
    site.run(1, HIGH)
    link.connected = True
    site.run(3)
    site.run(10, CALM)
    assert site.alarms() == [(True, ["ph"])]


@pytest.mark.parametrize("ticks_to_restart", [0, 2, 20])
@pytest.mark.parametrize("missed_ticks", [0, 4])
def test_a_rollback_does_not_revive_the_event_in_which_its_rules_were_left(
    missed_ticks, ticks_to_restart, tmp_path
):
    site = Site(CONFIRMED, tmp_path)
    pushed = Bundle.of(dataclasses.replace(CONFIRMED, rules=(replace(CONFIRMED.rules[0], high=150),)))
    site.run(6, HIGH)
    offer = site.head.parts.rollout.offer(site.head.cluster, pushed.content(), False)
    site.head.daemon._dispatcher.dispatch(offer.events)
    assert site.run(20)[-1] == "alarm" and site.head.cluster.bundle.id == pushed.id
    site.run(60, CALM)
    site.head.ask("rollback")
    site.run(ticks_to_restart)
    site.stop_head()
    site.run(missed_ticks, HIGH)
    site.run(3, CALM)
    site.start_head()
    assert site.run(40)[-1] == "clear" and site.head.cluster.bundle.id == Bundle.of(CONFIRMED).id
    assert site.alarms() == [(False, ["ph"])] + [(True, ["ph"])] * bool(missed_ticks)


def test_an_older_twin_is_noticed_when_it_only_repeats_its_report():
    site = Site(AT_ONCE)
    site.boards.append(Board(site, boot=2))
    site.run(3)
    site.boards[0].node.node.on_connect()
    assert site.run(2)[-1] == "unknown"


def test_a_paused_channel_is_missing_from_an_alarm_between_ticks():
    network = hand_network()
    head = VirtualHead(network)
    head.ask("pause", channel="ph")
    head.send(topics.report("main", "tank"), report(network, "tank", KNOWN, KNOWN | LIMIT))
    assert (head.decisions()[-1]["decision"], head.decisions()[-1]["missing"]) == ("alarm", ["ph", "flow"])


def test_a_brief_limit_survives_a_long_outage_full_of_other_changes(tmp_path):
    site = Site(CONFIRMED, tmp_path)
    site.stop_head()
    for number in range(300):
        site.run(1, PAST_LIMIT if number == 20 else HIGH)
        site.run(9, CALM)
    site.start_head()
    site.run(5)
    assert site.alarms() == [(True, ["ph"])]


def test_quiet_time_costs_only_heartbeats_and_an_event_two_receipts():
    site = Site(AT_ONCE)
    before = site.messages("/report"), site.messages("/rules")
    site.run(300)
    assert (site.messages("/report") - before[0], site.messages("/rules") - before[1]) == (10, 0)
    site.run(5, HIGH)
    site.run(5, CALM)
    assert (site.messages("/report") - before[0], site.messages("/rules") - before[1]) == (12, 2)


def test_uploads_that_were_sent_while_the_head_was_down_are_recorded_once_at_their_times(tmp_path):
    site = Site(hand_network({"ph": "tank"}, recorder_ticks=20, upload_ticks=20), tmp_path)
    for tick in range(8, 80):
        if tick == 15:
            site.stop_head()
        elif tick == 35:
            site.start_head()
        site.run(1, tick / 10)
    site.stop_head()
    with recordings.opened(tmp_path / "recordings" / "recordings.db") as file:
        batches = [
            recordings.unpack(row[0])
            for row in file.execute("SELECT content FROM entries WHERE kind = 'batch'")
        ]
    uploads = [upload for batch in batches for upload in batch.uploads]
    assert [round(value * 10) for one in uploads for value in one.columns()[0]][8:] == list(range(8, 80))
    starts = [one.time - 10 * one.columns()[0][-1] for one in uploads]
    assert max(starts) - min(starts) < 1.5


def test_either_of_two_boards_with_one_name_can_alarm_and_neither_is_clear(caplog):
    site = Site(AT_ONCE)
    site.boards.append(Board(site, boot=2))
    assert site.run(40)[-1] == "unknown"
    assert site.head.ask("status")["nodes"] == {"tank": "two boards"} and "two boards" in caplog.text
    assert set(site.run(70, HIGH)) == {"alarm"}
    site.boards.pop()
    assert site.run(120, CALM)[-1] == "clear" and site.head.ask("status")["nodes"] == {"tank": "ok"}


def test_held_up_reports_of_the_first_firmware_do_not_overwrite_an_event():
    head = VirtualHead(CONFIRMED)
    for sequence, word in enumerate((KNOWN, KNOWN | BIT, KNOWN)):
        head.send(topics.report("main", "tank"), report(CONFIRMED, "tank", word, sequence=sequence))
    assert (head.decisions()[-1]["decision"], head.decisions()[-1]["late"]) == ("alarm", True)


def test_the_grounds_of_a_decision_are_published_when_they_change():
    head = VirtualHead(hand_network(heartbeat_ticks=1000))
    for readings, because, missing in (
        ({"ph": 20, "chlorine": 7, "flow": 7}, ["ph"], []),
        ({"ph": 7, "flow": 20}, ["flow"], []),
        ({"chlorine": "nan"}, ["flow"], ["chlorine"]),
    ):
        for name, reading in readings.items():
            head.send(topics.reading("main", name), str(reading).encode())
        assert head.tick() == ["alarm"]
        assert (head.decisions()[-1]["because"], head.decisions()[-1]["missing"]) == (because, missing)
    published = len(head.decisions())
    head.tick(5)
    assert len(head.decisions()) == published


def test_an_event_that_begins_in_a_pause_alarms_when_the_pause_ends():
    site = Site(GUARDED)
    site.head.ask("pause", seconds=20)
    assert set(site.run(20, HIGH)) == {"unknown"}
    assert set(site.run(60)[2:]) == {"alarm"}


def test_an_event_within_a_pause_raises_no_late_alarm(tmp_path):
    site = Site(AT_ONCE, tmp_path)
    site.head.ask("pause", seconds=20)
    site.stop_head()
    site.run(5, PAST_LIMIT)
    site.run(30, CALM)
    site.start_head()
    assert site.run(10)[-1] == "clear" and site.alarms() == []


def test_a_pause_does_not_forget_the_limit_of_a_dead_node_and_accept_does():
    site = Site(AT_ONCE)
    site.run(2, PAST_LIMIT)
    site.boards.clear()
    site.head.ask("pause", seconds=50)
    assert (site.run(50)[-1], site.run(5)[-1]) == ("unknown", "alarm")
    site.head.ask("accept", channel="ph")
    assert site.run(2)[-1] == "unknown"


def test_accept_takes_one_level_once_and_is_recorded(tmp_path):
    site = Site(GUARDED, tmp_path)
    assert site.run(10, HIGH)[-1] == "alarm"
    assert site.head.ask("accept", id="a")["accepting"] == ["tank"]
    assert site.run(30)[-1] == "clear" and site.head.ask("status")["accepting"] == []
    site.boards = [Board(site, site.boards[0].files, boot=2, reading=HIGH)]
    assert "alarm" not in site.run(20)
    site.head.ask("accept", id="a")  # as when the answer was lost
    site.boards = [Board(site, boot=3, reading=68)]
    assert site.run(20)[-1] == "alarm"
    site.stop_head()
    with recordings.opened(tmp_path / "recordings" / "recordings.db") as file:
        (entry,) = [
            recordings.unpack(row[0])
            for row in file.execute("SELECT content FROM entries WHERE kind = 'pause'")
        ]
    assert entry.accepted


def test_accept_works_on_a_bare_reading_and_leaves_a_hard_limit_in_force():
    head = VirtualHead(
        dataclasses.replace(GUARDED, rules=(msgspec.structs.replace(GUARDED.rules[0], limit_high=500),))
    )
    for reading, before, after in (
        (CALM, "clear", "clear"),
        (HIGH, "alarm", "clear"),
        (PAST_LIMIT, "alarm", "alarm"),
    ):
        head.send(topics.reading("main", "ph"), str(reading).encode())
        assert head.tick(10)[-1] == before
        head.ask("accept")
        assert head.tick(10)[-1] == after
