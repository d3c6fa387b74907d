"""A site on LoRaWAN keeps its promises. `python -m simulation lorawan SEED` tells a seed's story."""

import pytest

from motefuse.head.lorawan.arrivals import Arrival, Arrivals
from motefuse.lorawan.node_link import NodeLink
from motefuse.lorawan.streams import Streams
from motefuse_node.lorawan.sender import Sender
from simulation.lorawan.runs import run_seed
from simulation.lorawan.scenario import draw_scenario

SEEDS_A_TEST = 200
RARE_SEEDS = {
    105: "reports fill every slot during a push",
    141: "late packets come together after a stall of the head",
    182: "rules are taken back after every status was lost",
    381: "the head starts while only the server's broker is up",
    744: "the first packet of an event to arrive is a heartbeat",
}


def failures(seeds, folder):
    return {seed: breaches for seed in seeds if (breaches := run_seed(seed, folder).breaches)}


def test_twenty_seeds_keep_every_promise(tmp_path):
    assert failures(range(20), tmp_path) == {}


@pytest.mark.parametrize("seed", RARE_SEEDS, ids=RARE_SEEDS.get)
def test_a_seed_with_a_rare_order_of_faults_keeps_every_promise(seed, tmp_path):
    assert run_seed(seed, tmp_path).breaches == []


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 600, SEEDS_A_TEST))
def test_six_hundred_seeds_keep_every_promise(first, tmp_path):
    assert failures(range(first, first + SEEDS_A_TEST), tmp_path) == {}


def forget_news_once_it_is_sent(monkeypatch):
    count_packet = Sender.count_packet

    def count_and_forget(sender, *settings):
        count_packet(sender, *settings)
        sender.backlog.changes.clear()

    monkeypatch.setattr(Sender, "count_packet", count_and_forget)


def take_a_late_packet_as_fresh(monkeypatch):
    take = Streams.take
    monkeypatch.setattr(Arrivals, "judge", lambda *_: Arrival.FRESH)
    monkeypatch.setattr(Streams, "_is_late", lambda *_: False)
    monkeypatch.setattr(Streams, "take", lambda *arguments: take(*arguments[:-1], is_late=False))


def count_no_downlinks(monkeypatch):
    monkeypatch.setattr(NodeLink, "downlinks_left", lambda *_: 10)


@pytest.mark.parametrize(
    ("plant", "needed_fault", "breach"),
    [
        (forget_news_once_it_is_sent, "gateway outage", "lost event"),
        (take_a_late_packet_as_fresh, "late", "false clear"),
        (count_no_downlinks, "no downlinks", "overspent"),
    ],
)
def test_the_simulation_finds_a_planted_fault(plant, needed_fault, breach, tmp_path, monkeypatch):
    def is_found(seed):
        return any(one.startswith(breach) for one in run_seed(seed, tmp_path).breaches)

    def is_relevant(seed):
        """Long faults are the likeliest to show it."""
        scenario = draw_scenario(seed)
        least_seconds = 20 * scenario.design.period_seconds
        return any(
            one.kind == needed_fault and one.end - one.start > least_seconds for one in scenario.faults
        )

    with monkeypatch.context() as patches:
        plant(patches)
        seed = next(filter(is_found, filter(is_relevant, range(600))), None)
    assert seed is not None
    assert run_seed(seed, tmp_path).breaches == []
