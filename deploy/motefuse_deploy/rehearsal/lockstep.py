"""Keeps a rehearsal's nodes and head in step, so that each report reaches the head in its own tick."""

import dataclasses
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Flags
from motefuse.bundle import Bundle
from motefuse.codes import DECISION_NAMES, UNKNOWN
from motefuse.errors import MotefuseError
from motefuse.network import Network
from motefuse.site.schema import Node, Site
from motefuse_deploy.local import find_programs
from motefuse_deploy.local.mosquitto import loopback_broker
from motefuse_deploy.local.processes import Child, running
from motefuse_deploy.rehearsal import head_process
from motefuse_deploy.rehearsal.cell_texts import misread_ticks
from motefuse_deploy.rehearsal.losses import compare_links
from motefuse_deploy.rehearsal.observer import observing
from motefuse_deploy.rehearsal.radio_network import RadioNetwork, serving_radios
from motefuse_deploy.rehearsal.result import Rehearsal, mismatched_ticks
from motefuse_deploy.rehearsal.start_nodes import NodeProcess, RadioProcess, allow_connections, running_nodes
from motefuse_trainer.dataset.classes import is_alarm, tick_classes
from motefuse_trainer.dataset.timeline import Timeline
from motefuse_trainer.logs.log import UNLABELLED, Log
from motefuse_trainer.replay.airtime import every_reading_seconds_a_day
from motefuse_trainer.replay.network import replay
from motefuse_trainer.replay.uploads import wanted_ticks

_CLUSTER = "main"


def rehearse(
    bundle: Bundle,
    timeline: Timeline,
    on_decision: Callable[[int, dict[str, Any]], None] | None = None,
    log: Log | None = None,
    loss: float = 0.0,
    seed: int = 0,
) -> Rehearsal:
    """Play a timeline through live nodes, broker and head, and compare with the trainer's replay.

    `on_decision` is called with the tick and the published JSON each time that the decision changes.
    `log` is the timeline's own, read with `keep_cells`. With it, the reading of its cells is compared too.
    `loss` is the share of LoRaWAN packets to lose in each direction, and `seed` says which.
    """
    _check_loss(loss, bundle.network)
    labels = _labels(log, timeline, bundle.network) if loss else None
    for find in (find_programs.mosquitto, find_programs.micropython):
        find()  # download now if need be, so that it does not count in the rehearsal's time
    started = time.monotonic()
    network = _on_this_machine(bundle.network)
    site = network.site
    allow_connections(len(site.node_channels()))
    results = bytearray()
    published: list[dict[str, Any]] = []

    def take_published() -> None:
        for message in observer.new_decisions():
            if message["tick"] is not None:
                before = published[-1]["decision"] if published else DECISION_NAMES[UNKNOWN]
                published.append(message)
                if on_decision and message["decision"] != before:
                    on_decision(message["tick"], message)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="motefuse-rehearsal-")))
        (bundle if site == bundle.network.site else Bundle.of(network)).save(folder / "bundle.mfb")
        broker = stack.enter_context(loopback_broker())
        command = [
            sys.executable,
            "-P",
            head_process.__file__,
            str(folder / "bundle.mfb"),
            broker.url,
            _CLUSTER,
        ]
        head = stack.enter_context(running("The head", command, folder / "head.log"))
        # A node that stands in for another maker's sensor makes uploads, which that sensor does not.
        observer = stack.enter_context(observing(broker, _CLUSTER, bundle.network.site.own_nodes()))
        expected = replay(bundle.network, timeline.counts)
        wanted = wanted_ticks(site, expected.decisions)
        misread, first_misread = misread_ticks(bundle, log, timeline) if log else (False, None)
        head.receive(1)
        air = stack.enter_context(serving_radios(site, broker, loss, seed)) if site.modems() else None
        on_wifi, on_radio = stack.enter_context(
            running_nodes(network, timeline.counts, wanted, broker, _CLUSTER, folder)
        )
        conductor = _Conductor(head, on_wifi, on_radio, air)
        for answer in conductor.run(timeline.ticks):
            results += answer
            take_published()
        head.finish()
        observer.catch_up()
        take_published()

    decisions, probability = np.frombuffer(results, "<i4").reshape(-1, 2).T
    wrong = np.flatnonzero(mismatched_ticks(expected, decisions, probability, published) | misread)
    result = Rehearsal(
        ticks=timeline.ticks,
        mismatches=len(wrong),
        first_mismatch_tick=int(wrong[0]) if len(wrong) else None,
        messages=observer.reports + conductor.radio_reports,
        expected_messages=int(expected.messages.sum()),
        seconds=time.monotonic() - started,
        first_misread=first_misread,
        losses=compare_links(site, expected.decisions, decisions, published, labels) if loss else None,
    )
    return _with_radio_use(result, site, air, on_radio) if air else result


def _check_loss(loss: float, network: Network) -> None:
    if not 0 <= loss < 1:
        raise MotefuseError("--loss is the share of packets that are lost, such as 0.2. It must be below 1.")
    if loss and not network.site.modems():
        raise MotefuseError(
            "--loss drops the packets of LoRaWAN nodes, and this site has none. Leave it out."
        )


def _labels(log: Log | None, timeline: Timeline, network: Network) -> tuple[Flags, Flags] | None:
    """The ticks that are in an event, and those that have a label."""
    if log is None or log.labels is None:
        return None
    classes = tick_classes(log, timeline, network.classes, network.horizon_ticks)
    return is_alarm(classes, network.classes), classes != UNLABELLED


def _with_radio_use(
    result: Rehearsal, site: Site, air: RadioNetwork, ended: Sequence[RadioProcess]
) -> Rehearsal:
    measured = dict(sorted(each for process in ended for each in process.packet.items()))
    busiest = max((air.use(*each) for each in measured.items()), key=lambda one: one.airtime_seconds_a_day)
    return dataclasses.replace(
        result,
        busiest_node=busiest.node,
        airtime_seconds_a_day=busiest.airtime_seconds_a_day,
        every_reading_airtime_seconds_a_day=every_reading_seconds_a_day(site, busiest.node),
        downlinks_a_day=busiest.downlinks_a_day,
        violations=air.violations(measured),
    )


def _on_this_machine(network: Network) -> Network:
    """The network with nothing that is elsewhere.

    Third-party sensors' channels move onto nodes, since the head applies the same rule to both kinds. The
    LoRaWAN server moves to the head's own broker, so that the real one is never reached.
    """
    site = network.site
    foreign = dict.fromkeys(site.node_channels().keys() - site.own_nodes(), Node())
    nodes = {
        name: replace(node, recorder_ticks=0) if name in foreign else node
        for name, node in (foreign | site.nodes).items()
    }
    channels = {name: replace(channel, source=None, cluster="") for name, channel in site.channels.items()}
    lorawan = replace(site.lorawan, broker="") if site.lorawan else None
    return dataclasses.replace(network, site=replace(site, nodes=nodes, channels=channels, lorawan=lorawan))


class _Conductor:
    def __init__(
        self,
        head: Child,
        on_wifi: Sequence[NodeProcess],
        on_radio: Sequence[RadioProcess],
        air: RadioNetwork | None,
    ) -> None:
        self.radio_reports = 0  # that the head has taken from uplinks
        self._head, self._on_wifi, self._on_radio, self._air = head, on_wifi, on_radio, air
        self._reports = 0  # that have been sent by Wi-Fi

    def run(self, ticks: int) -> Iterator[bytes]:
        """Step the nodes and the head together, and yield the head's results.

        Each step runs from a tick in which some node sends up to the next such tick.
        """
        processes: list[NodeProcess | RadioProcess] = [*self._on_wifi, *self._on_radio]
        for process in processes:
            process.take_notice()
        tick = 0
        self._hear_radios(tick)
        while tick < ticks:
            due = [process for process in processes if process.tick == tick]
            self._deliver(tick)
            for process in due:
                process.take_notice()
            next_tick = min(process.tick for process in processes)
            self._order(next_tick - tick)
            if next_tick < ticks:
                self._hear_radios(next_tick)  # so these nodes go on while the head catches up
            yield self._results(next_tick - tick)
            tick = next_tick

    def _hear_radios(self, tick: int) -> None:
        """Answer this tick's uplinks with what the head queued after earlier ones."""
        for process in self._on_radio:
            if self._air and process.tick == tick:
                process.answer(self._air.hear(tick, process.packet))

    def _deliver(self, tick: int) -> None:
        """Send the head this tick's reports and uplinks, and give the server its downlinks."""
        due = [process for process in self._on_wifi if process.tick == tick]
        for process in due:
            self._reports += process.reports
            process.release()
        if self._air is None:
            return
        if due:
            self._order(0)
            self._results(0)
        if self._air.publish_uplinks():
            self._order(0)
            self._results(0)
            self._air.take_commands()

    def _order(self, ticks: int) -> None:
        self._head.send(head_process.ORDER.pack(self._reports, self._air.uplinks if self._air else 0, ticks))

    def _results(self, ticks: int) -> bytes:
        (self.radio_reports,) = head_process.COUNT.unpack(self._head.receive(head_process.COUNT.size))
        return self._head.receive(ticks * head_process.RESULT.size)
