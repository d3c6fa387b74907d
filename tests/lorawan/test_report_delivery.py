import msgspec
import numpy as np
import pytest

from lorawan.link_bench import Bench, radio_network, site_traffic
from motefuse.codes import ALARM, CLEAR, UNKNOWN
from motefuse.lorawan.node_link import LinkState, NodeLink
from motefuse.lorawan.packets import decode_report_packet
from motefuse.lorawan.regions import airtime_seconds
from motefuse.rules import node_rules
from motefuse_node.flash_files import RULES
from motefuse_node.lorawan.packets import REPORT_PORT
from motefuse_trainer.replay.network import replay

KINDS = ["bits", "evidence", "limits"]


def eventful_counts(ticks=700):
    """Events of 1 to 12 ticks, and some invalid readings."""
    random = np.random.default_rng(1)
    counts = random.integers(0, 20, (2, ticks), np.int32)
    for start in random.integers(20, ticks - 150, 14):
        counts[random.integers(2), start : start + random.integers(1, 13)] = random.choice([200, 600, 20_000])
    return counts


def play(bench, counts, after_tick=lambda: None):
    for a, b in counts.T.tolist():
        bench.run(1, a=a / 10, b=b / 10)
        after_tick()
    return bench


def report_ticks(bench):
    return [tick for tick, port, _ in bench.packets if port >= REPORT_PORT]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("period_seconds", "slot_ticks"), [(60, 1), (10, 4)])
def test_a_perfect_link_gives_the_replays_decisions_and_traffic(kind, period_seconds, slot_ticks):
    network, counts = radio_network(kind, period_seconds), eventful_counts()
    assert network.site.node_link("n").slot_ticks == slot_ticks
    bench = play(Bench(network), counts)
    assert {ALARM, CLEAR} <= set(bench.decisions)
    assert bench.decisions == replay(network, counts).decisions.tolist()

    traffic = site_traffic(network.site, network.rules, counts)["n"]
    assert traffic.packet_ticks == [tick for tick, _, _ in bench.packets]
    assert traffic.downlinks == len(bench.downlink_ticks) > 0
    for (tick, port, payload), seconds in zip(bench.packets, traffic.packet_seconds, strict=True):
        assert tick % slot_ticks == 0
        assert 100 * airtime_seconds(len(payload), 9) <= slot_ticks * period_seconds
        assert port < REPORT_PORT or airtime_seconds(len(payload), 9) == seconds


def test_a_trip_between_two_slots_is_reported():
    bench = Bench(radio_network("bits", 10))
    bench.run(21)
    decisions = bench.run(1, a=20) + bench.run(8, a=0)
    assert decisions == [CLEAR] * 3 + [ALARM] * 4 + [CLEAR] * 2


@pytest.mark.parametrize("period_seconds", [60, 10])
def test_deep_sleeps_change_no_packet(period_seconds):
    network, counts = radio_network("evidence", period_seconds), eventful_counts(300)
    sleeper = Bench(network)
    play(sleeper, counts, sleeper.sleep_deeply)
    assert sleeper.packets == play(Bench(network), counts).packets


@pytest.mark.parametrize("kind", KINDS)
def test_no_event_is_missed_with_losses_duplicates_and_delays(kind):
    bench = Bench(radio_network(kind), loss=0.3, seed=2)
    bench.copies = lambda: bench.random.choice([[], [], [], [0], [0], [0], [0], [0, 0], [0, 5], [7]])
    bench.run(100)
    for event in range(12):
        assert ALARM in bench.run(1 + event % 3, a=20) + bench.run(200, a=0), event
        assert bench.decisions[-1] != ALARM
    days = np.array(bench.downlink_ticks)
    assert len(days) > 10 and (days[10:] - days[:-10] >= 1440).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("power_cut", [False, True])
def test_an_event_whose_packets_were_all_lost_raises_one_late_alarm(kind, power_cut):
    bench = Bench(radio_network(kind))
    bench.run(100)
    bench.loss = 1
    assert ALARM not in bench.run(3, a=20) + bench.run(20, a=0)
    if power_cut:
        bench.boot(2)
    bench.loss = 0
    assert (np.diff(np.array([CLEAR, *bench.run(300)]) == ALARM)).sum() == 2
    assert not any(backlog.changes for backlog in bench.node.outbox.every_backlog())


def test_a_stronger_event_that_is_unconfirmed_does_not_hide_a_lost_one():
    bench = Bench(radio_network("evidence", names="abcdefghi"))
    bench.run(100)
    bench.link.state.downlink_times[:] = [bench.ticks * 60.0] * 9  # only the reserve is left
    assert ALARM in bench.run(3, a=40, b=40)
    bench.run(100, a=0, b=0)
    assert bench.node.outbox.backlogs[0].changes
    bench.loss = 1
    assert ALARM not in bench.run(3, c=20) + bench.run(20, c=0)
    bench.loss = 0
    assert ALARM in bench.run(300)


def test_late_packets_neither_give_nor_prolong_a_clear():
    bench = Bench(radio_network())
    assert bench.run(130)[-1] == CLEAR
    timeout, last_tick = bench.site.node_timeout_ticks("n"), report_ticks(bench)[-1]
    bench.copies = lambda: [30]
    bench.run(400)
    assert set(bench.decisions[last_tick + timeout + 1 :]) == {UNKNOWN}
    assert ALARM in bench.run(40, a=20)


def test_the_servers_time_shows_that_a_first_packet_is_late():
    bench = Bench(radio_network())
    bench.run(1)
    for received_at, is_late in (1000, False), (0, True):
        report = NodeLink(bench.site, "n").take_uplink(*bench.packets[0][1:], 1000, received_at).report
        assert bool(report[0] & 0x80) == is_late


def test_a_packet_of_a_superseded_boot_does_not_end_an_alarm():
    bench = Bench(radio_network())
    bench.run(60)
    bench.copies = lambda: [2]
    bench.run(1)
    bench.copies = lambda: [0]
    bench.boot(2)
    assert set(bench.run(30, a=20)) == {ALARM}
    assert not bench.cluster.has_twin("n")


def test_a_report_that_the_modem_refuses_goes_in_the_next_slot():
    bench = Bench(radio_network())
    bench.run(100)
    bench.refuses = True
    assert bench.run(1, a=20) == [CLEAR]
    bench.refuses = False
    assert bench.run(1) == [ALARM]


def test_the_budget_of_downlinks_outlasts_a_restart_of_the_head():
    bench = Bench(radio_network(downlinks_a_day=3))
    for _ in range(8):
        bench.run(20, a=20)
        bench.run(20, a=0)
        saved = msgspec.json.decode(msgspec.json.encode(bench.link.state), type=LinkState)
        bench.link = NodeLink(bench.site, "n", saved)
    assert len(bench.downlink_ticks) == 3
    airtime = sum(airtime_seconds(len(payload), 9) for _, _, payload in bench.packets)
    assert bench.link.airtime_seconds(bench.ticks * 60) == pytest.approx(airtime)


@pytest.mark.parametrize(("loss", "rejoins"), [(0, 0), (1, 2)])
def test_only_a_node_that_is_never_answered_joins_again_and_it_backs_off(loss, rejoins):
    bench = Bench(radio_network(period_seconds=600), loss)
    bench.run(9 * 144)
    assert bench.modem.rejoins == rejoins


def test_a_node_with_no_rules_sends_its_status_and_is_given_them():
    bench = Bench(radio_network("evidence"), has_rules=False)
    assert bench.node.needs_ram()
    assert bench.run(200)[-1] == CLEAR
    assert bench.statuses[0]["rules"] is None
    assert bench.statuses[-1]["rules"] == bench.cluster.node_rules()["n"].id
    assert bench.link.rules.is_done and not bench.node.needs_ram()


def test_two_sets_of_rules_share_the_slots_and_an_accept_is_heard():
    bench, pushed = Bench(radio_network()), radio_network(high=200)
    running, coming = bench.cluster.node_rules()["n"], node_rules(pushed.site, pushed.rules)["n"]
    bench.link.want_rules(both := msgspec.structs.replace(running.with_next(coming), fresh={"a": 3}))
    bench.run(200)
    assert bench.files[RULES] == msgspec.json.encode(both)
    bench.packets.clear()
    for _ in range(6):
        bench.run(1, a=30)
        bench.run(1, a=0)
    packets = [decode_report_packet(*one[1:]) for one in bench.packets]
    assert [one.rule_id for one in packets] == [running.id, running.id, coming.id] * 4
    assert {one.epoch for one in packets} == {3}


def test_micropython_sends_the_same_packets(micropython):
    network, counts = radio_network("evidence", 10), eventful_counts(300)
    bench = play(Bench(network, loss=1), counts)
    output = micropython(f"""
from motefuse_node.lorawan.node import LorawanNode
from motefuse_node.persistence import Persistence
from motefuse_node.sleep.snapshot import decode, encode

class Everything:
    ready, busy = True, False
    def load(self, name):
        return {bench.files[RULES]} if name == "rules.json" else None
    def send(self, port, payload):
        print(tick, port, payload.hex())
    def attach(self, *arguments):
        return 0
    serve = ticks_ms = ticks_diff = attach

one, snapshot = Everything(), None
for tick, (a, b) in enumerate({counts.T.tolist()}):
    sensors = dict(a=lambda: a / 10, b=lambda: b / 10)
    node = LorawanNode(lambda: one, sensors, 1, 10_000, (4, 51, 0), one, one)
    persistence = Persistence(node, one)
    persistence.restore(snapshot)
    node.transport.serve(0)
    node.tick()
    snapshot = decode(encode(persistence.snapshot()))
""")
    assert output.splitlines() == [f"{tick} {port} {payload.hex()}" for tick, port, payload in bench.packets]


def test_an_unconfirmed_event_outlasts_a_power_cut_at_a_period_too_short_to_wait_for_a_receipt():
    bench = Bench(radio_network("limits", period_seconds=1))
    bench.persistence.save_unconfirmed = lambda: None  # no tick is long enough to call it
    bench.run(120)
    bench.loss = 1
    bench.run(5, a=20)
    bench.run(120, a=0)
    bench.loss = 0
    bench.boot(2)
    assert ALARM not in bench.decisions and ALARM in bench.run(300)
