"""Running a network over a timeline: the firmware's rule on every node, then the head's engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Protocol

import numpy as np

from motefuse.arrays import Codes, Ints, Longs
from motefuse.codes import ABSENT, ALARM, OFF, SILENT
from motefuse.engine import Engine
from motefuse.jit import inlined, kernel
from motefuse.models.base import Model
from motefuse.network import Network
from motefuse.rules import Rule, rule_table
from motefuse.site.schema import Site
from motefuse_node.lorawan.slots import is_slot, step_slot
from motefuse_node.rule.fields import STATE_SIZE, WORD
from motefuse_node.rule.step import step_node
from motefuse_node.rule.warm_up import count_silence
from motefuse_trainer.parallel import THREADS, map_on_cores, one_ahead
from motefuse_trainer.replay.causes import Causes
from motefuse_trainer.replay.uploads import count_uploads

_BLOCK_CELLS = 1 << 18  # small enough for a block to stay in the processor's cache
_LEAST_SHARED_CELLS = 1 << 14  # fewer take less time to run than threads take to start

inlined(is_slot)
inlined(step_slot)


class Reporting(Protocol):
    """What a replay needs of the nodes."""

    @property
    def messages(self) -> Longs: ...

    def run(self, counts: Ints) -> Iterator[tuple[slice, Ints, Ints]]: ...


@dataclass(frozen=True, eq=False)
class Replay:
    """What happened in each tick."""

    decisions: Codes
    probability: Ints
    class_probabilities: Ints  # of the network's `graded_classes`, if it has any
    messages: Ints
    node_messages: Longs  # each node's total
    causes: Causes  # empty unless the replay was asked to explain
    nodes: Reporting


def replay(
    network: Network,
    counts: Ints,
    model: Model | None = None,
    explain: bool = False,
    nodes: Reporting | None = None,
) -> Replay:
    ticks = counts.shape[1]
    nodes = nodes or Nodes(network.site, network.rules)
    engine = Engine(network, model=model)
    decisions, probability = np.empty(ticks, np.int8), np.empty(ticks, np.int32)
    class_probabilities = np.empty((ticks, len(network.graded_classes)), np.int32)
    messages = np.empty(ticks, np.int32)
    causes = Causes()
    blocks = nodes.run(counts)
    for block, reports, sent in one_ahead(blocks) if counts.size > _BLOCK_CELLS else blocks:
        engine.do_without(counts[:, block.start] == ABSENT)
        outcome = engine.advance(reports[:, None])
        decisions[block] = outcome.decisions[:, 0]
        probability[block] = outcome.probability[:, 0]
        if network.graded_classes:
            class_probabilities[block] = outcome.class_probabilities[:, 0]
        messages[block] = sent
        if explain:
            causes.add(engine, block.start, decisions[block] == ALARM, outcome.held[:, 0])
    uploads = count_uploads(network.site, counts, decisions, messages)
    totals = nodes.messages + uploads
    return Replay(decisions, probability, class_probabilities, messages, totals, causes, nodes)


class Nodes:
    """Simulates all of a site's nodes, starting from power-on."""

    def __init__(self, site: Site, rules: Sequence[Rule]) -> None:
        by_node = site.node_channels()
        self._channels = np.concatenate(list(by_node.values()))
        self._starts = np.cumsum([0, *map(len, by_node.values())])
        self._rules = rule_table(rules)[self._channels]
        self._states = np.zeros((len(rules), STATE_SIZE), np.int32)
        self._heartbeats = np.array([site.node_heartbeat_ticks(node) for node in by_node])
        self._quiet_ticks = self._heartbeats.copy()
        self._slot_ticks = np.array([link.slot_ticks if link else 1 for link in map(site.node_link, by_node)])
        self._reported = np.zeros(len(rules), np.int32)
        self._kept = np.zeros(len(rules) + len(by_node), np.int32)  # each node's has one more than channels
        self._ticks = 0  # that have been run
        self._groups = np.array_split(np.arange(len(by_node)), min(THREADS, len(by_node)))
        self.messages = np.zeros(len(by_node), np.int64)

    def run(self, counts: Ints) -> Iterator[tuple[slice, Ints, Ints]]:
        """Blocks of ticks, each with its reports `[ticks, channels]` and its messages in each tick."""
        for block in _blocks(counts):
            reports = np.full((block.stop - block.start, len(counts)), SILENT, np.int32)
            run_group = partial(self._run_group, counts[self._channels, block], reports)
            each = map if reports.size < _LEAST_SHARED_CELLS else map_on_cores
            sent = np.sum(list(each(run_group, self._groups)), axis=0, dtype=np.int32)
            self._ticks += len(reports)
            yield block, reports, np.asarray(sent)

    def _run_group(self, counts: Ints, reports: Ints, nodes: Longs) -> Ints:
        sent = np.zeros(len(reports), np.int32)
        _run_nodes(
            nodes, counts, self._channels, self._starts, self._rules, self._states, self._heartbeats,
            self._quiet_ticks, self._slot_ticks, self._reported, self._kept, self._ticks, reports, sent,
            self.messages, np.empty(len(counts), np.int32),
        )  # fmt: skip
        return sent


def _blocks(counts: Ints) -> Iterator[slice]:
    """Blocks of ticks. A channel is absent for the whole of a block, or for none of it."""
    channels, ticks = counts.shape
    block_ticks = max(256, _BLOCK_CELLS // channels)
    for start in range(0, ticks, block_ticks):
        absent = counts[:, start : start + block_ticks] == ABSENT
        changes = np.flatnonzero(np.diff(absent).any(axis=0)) + 1
        for first, after in pairwise([0, *changes.tolist(), absent.shape[1]]):
            yield slice(start + first, start + after)


@kernel
def _run_nodes(
    nodes: Longs,
    counts: Ints,
    channels: Longs,
    starts: Longs,
    rules: Ints,
    states: Ints,
    heartbeats: Longs,
    quiet_ticks: Longs,
    slot_ticks: Longs,
    reported: Ints,
    kept: Ints,
    ticks_before: int,
    reports: Ints,
    sent: Ints,
    node_messages: Longs,
    scratch: Ints,
) -> None:
    for node in nodes:
        first, end = starts[node], starts[node + 1]
        own_rules, own_states = rules[first:end], states[first:end]
        now = scratch[first:end]
        quiet, own_slot_ticks = quiet_ticks[node], slot_ticks[node]
        own_reported, own_kept = reported[first:end], kept[first + node : end + node + 1]
        for tick in range(len(reports)):
            running = False
            for place in range(end - first):
                now[place] = max(counts[first + place, tick], OFF)
                running |= now[place] != OFF
            if not running:
                quiet = heartbeats[node]  # so that it reports as soon as it is back
                for place in range(end - first):
                    count_silence(own_rules[place], own_states[place], 1)
                continue
            quiet = step_node(own_rules, own_states, now, quiet, heartbeats[node])  # type: ignore[arg-type]
            if own_slot_ticks > 1:
                in_slot = is_slot(ticks_before + tick + 1, own_slot_ticks)
                if step_slot(own_states, own_reported, own_kept, quiet == 0, in_slot):  # type: ignore[arg-type]
                    sent[tick] += 1
                    node_messages[node] += 1
                    for place in range(end - first):
                        reports[tick, channels[first + place]] = own_reported[place]
            elif quiet == 0:
                sent[tick] += 1
                node_messages[node] += 1
                for place in range(end - first):
                    reports[tick, channels[first + place]] = own_states[place, WORD]
        quiet_ticks[node] = quiet
