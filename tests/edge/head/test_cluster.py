import numpy as np
import pytest

from hand_network import hand_network, report
from motefuse.bundle import Bundle
from motefuse.codes import ALARM, CERTAIN, CLEAR, UNKNOWN
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.head.detection.verdict import Verdict
from motefuse_node.rule.counts import FAILED
from motefuse_node.rule.word import BIT, KNOWN, LIMIT
from motefuse_trainer.replay.network import replay

NETWORK = hand_network()
CALM = report(NETWORK, "tank", KNOWN, KNOWN)
OVER_LIMIT = report(NETWORK, "tank", KNOWN, KNOWN | LIMIT)


class TwoClusters:
    """The tests use the second. Nothing is ever heard of the first."""

    def __init__(self, network):
        self.group = ClusterGroup(dict.fromkeys(("first", "second"), Bundle.of(network)))
        self.cluster = self.group.by_name["second"]
        self.take_will = self.cluster.take_will
        self.take_reading, self.verdict = self.cluster.take_reading, self.cluster.running.verdict

    def take_report(self, node, content):
        return self.cluster.take_report(node, content).verdict

    def tick(self):
        outcome, verdicts = self.group.tick(True)
        return outcome, [verdict for _, verdict in verdicts]


@pytest.fixture
def head():
    """One tick old, and clear."""
    head = TwoClusters(NETWORK)
    head.take_report("tank", CALM)
    assert head.tick()[1] == [Verdict(0, CLEAR, 100, ["flow"], [])]
    return head


def decisions(head, ticks=1):
    return [head.tick()[0].decisions[0, 1] for _ in range(ticks)]


def test_a_bit_waits_for_the_tick(head):
    assert head.take_report("tank", report(NETWORK, "tank", KNOWN, KNOWN | BIT)) is None
    assert head.tick()[1] == [Verdict(1, ALARM, 9000, ["flow"], ["chlorine"])]


def test_a_hard_limit_is_an_alarm_on_arrival_and_is_announced_once(head):
    alarm = Verdict(1, ALARM, CERTAIN, ["flow"], ["chlorine"])
    assert head.take_report("tank", OVER_LIMIT) == alarm == head.verdict()
    assert head.take_report("tank", OVER_LIMIT) is None
    assert head.tick()[1] == []


def test_only_a_tick_ends_an_alarm(head):
    head.take_report("tank", OVER_LIMIT)
    assert head.take_report("tank", CALM) is None
    assert head.verdict().decision == ALARM
    assert [verdict.decision for verdict in head.tick()[1]] == [CLEAR]


def test_every_cluster_is_repeated_on_the_heartbeat(head):
    verdicts = [verdict for _ in range(10) for verdict in head.tick()[1]]
    assert [verdict[:2] for verdict in verdicts] == [(9, UNKNOWN), (9, CLEAR)]


def test_silence_is_unknown_after_heartbeat_and_grace(head):
    assert decisions(head, 13) == [CLEAR] * 12 + [UNKNOWN]


def test_a_will_is_unknown_at_the_next_tick_unless_the_node_is_back(head):
    head.take_will("tank")
    head.take_report("tank", CALM)
    assert decisions(head) == [CLEAR]
    head.take_report("tank", CALM)
    head.take_will("tank")
    assert decisions(head) == [UNKNOWN]


def test_a_limit_outlives_a_node_that_dies_in_the_same_tick(head):
    head.take_report("tank", OVER_LIMIT)
    head.take_will("tank")
    assert decisions(head, 30) == [ALARM] * 30


def test_a_report_under_other_rules_is_never_read(head):
    head.take_report("tank", report(hand_network(high=99), "tank", KNOWN | LIMIT, KNOWN | BIT))
    assert head.cluster.on_other_rules == {"tank"}
    assert decisions(head) == [UNKNOWN]


def test_old_reports_are_dropped_and_lost_ones_counted(head):
    def take(boot, sequence, word=KNOWN):
        head.take_report("tank", report(hand_network(), "tank", word, KNOWN, boot=boot, sequence=sequence))

    take(5, 65_534)
    take(5, 1, KNOWN | BIT)
    take(5, 1, KNOWN | BIT)
    with pytest.raises(ValueError, match="newer"):
        take(5, 65_535)
    assert (decisions(head), head.cluster.history.lost) == ([ALARM], 2)
    take(9, 0)
    assert decisions(head) == [CLEAR]


def test_nothing_is_trusted_after_messages_may_have_been_missed(head):
    head.take_reading("flow", 1.0)
    head.group.lose_inputs()
    assert head.tick()[1] == [Verdict(1, UNKNOWN, 100, ["ph", "chlorine", "flow"], [])]


def test_bare_readings_decide_as_the_replay_does():
    counts = np.random.default_rng(0).choice(
        [0, 99, 101, 600, 20_000, FAILED], (3, 400), p=[0.6] + [0.08] * 5
    )
    expected = replay(NETWORK, counts.astype(np.int32))
    head = TwoClusters(NETWORK)
    for tick, row in enumerate(counts.T):
        for channel, now in zip(NETWORK.site.channels, row, strict=True):
            head.take_reading(channel, np.nan if now == FAILED else now / 10)
        outcome, _ = head.tick()
        assert outcome.decisions.tolist() == [[UNKNOWN, expected.decisions[tick]]]
        assert outcome.probability[0, 1] == expected.probability[tick]
    assert set(expected.decisions) == {UNKNOWN, CLEAR, ALARM}


def test_a_bare_reading_is_held_for_its_timeout_and_then_a_node_may_take_over():
    network = hand_network({"ph": "tank"})
    head = TwoClusters(network)
    head.take_reading("ph", 1.0)
    assert decisions(head, 14) == [CLEAR] * 13 + [UNKNOWN]
    head.take_report("tank", report(network, "tank", KNOWN))
    assert decisions(head) == [CLEAR]


def test_a_bare_reading_beyond_a_limit_is_an_alarm_on_arrival_unless_invalid(head):
    assert head.take_reading("flow", 50.0) is None
    assert head.take_reading("flow", 2000.0) is None
    assert head.take_reading("flow", 50.1) == Verdict(1, ALARM, CERTAIN, [], ["flow"])
