"""A cluster: one group of sensors with one decision.

It has a running detector and, during a push, a staged one. It also keeps the history of its nodes' reports,
from which it raises a late alarm for an event that the running detector did not see in time.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from motefuse.bundle import Bundle
from motefuse.changes.renames import same_channels
from motefuse.codes import ALARM
from motefuse.head.detection.batch import Batch
from motefuse.head.detection.detector import Detector
from motefuse.head.detection.history import History, Receipt
from motefuse.head.detection.late_alarms import PastEvent, Replayer
from motefuse.head.detection.power_cuts import PowerCuts
from motefuse.head.detection.report import Report, decode_report, decode_words
from motefuse.head.detection.staging import Staging
from motefuse.head.detection.switch_replay import end_last_words, replay_history
from motefuse.head.detection.verdict import Verdict
from motefuse.head.storage.history_state import HistoryState
from motefuse.head.storage.state_db import ROUTINE_SAVE_SECONDS, ClusterState, Lookout
from motefuse.rules import NodeRules
from motefuse.site.schema import Channel

EVERY_CHANNEL = ""  # in place of a channel's name, in a pause
_MOST_EARLIER_BUNDLES = 5


class UnknownNodeError(ValueError):
    pass


class Reception(NamedTuple):
    """What came of a report."""

    verdict: Verdict | None
    receipt: Receipt | None
    epoch: int
    present: Report | None = None  # the report, unless it is late


class Cluster:
    def __init__(self, name: str, slot: int, batch: Batch) -> None:
        self.name, self.slot = name, slot
        self.running = Detector(batch, slot)
        self.staging: Staging | None = None
        self.history = History()
        self.earlier: list[Replayer] = []  # for the bundles that ran before, under which a node may be late
        self.on_other_rules: set[str] = set()  # the nodes whose last report could not be read
        self.gone: set[str] = set()  # the nodes whose last will has come
        self.problem = ""  # why it may not be `clear`, whatever its readings
        self.accepting: Mapping[str, Mapping[str, int]] = {}  # by node and channel, the number of an `accept`
        self.lookout: Lookout | None = None
        self.lost_rules: Mapping[str, NodeRules] = {}  # by node, those of a bundle that the head lacks
        self._retired_rule_ids: set[int] = set()  # nodes may still be reporting under these
        self._pauses: Collection[str] = ()
        self._power_cuts = PowerCuts()
        self._ticks_before = 0  # that the history had counted when the head started

    @property
    def bundle(self) -> Bundle:
        return self.running.bundle

    @property
    def detectors(self) -> tuple[Detector, ...]:
        return (self.running, self.staging.detector) if self.staging else (self.running,)

    @property
    def now(self) -> int:
        """The history's number for the next tick."""
        return self._ticks_before + self.running.batch.ticks

    def channels(self) -> dict[str, Channel]:
        """The channels of the running bundle, and of any staged one."""
        return {name: channel for one in self.detectors for name, channel in one.site.channels.items()}

    def paused(self) -> Collection[str]:
        if EVERY_CHANNEL in self._pauses:
            return self.channels()
        return self.staging.with_other_names(self._pauses) if self.staging else self._pauses

    def present_name(self, name: str) -> str:
        """What the running bundle calls a channel that had this name before."""
        site = self.running.site
        if name in site.channels:
            return name
        before = same_channels(self.earlier[0].bundle.network.site, site) if self.earlier else {}
        return (site.renames() | before).get(name, name)

    def may_upload(self, node: str, name: str) -> bool:
        """Whether the running bundle, a staged one or one that ran before has this channel on this node."""
        sites = [one.site for one in self.detectors] + [one.bundle.network.site for one in self.earlier]
        return any(name in site.channels and site.channels[name].node == node for site in sites)

    def has_channels_on(self, node: str) -> bool:
        return any(node in detector.batch.timeouts for detector in self.detectors)

    def has_twin(self, node: str) -> bool:
        """Whether two boards report under this node's name."""
        return self.history.has_twin(node, self.now)

    def node_rules(self) -> dict[str, NodeRules]:
        by_node: dict[str, NodeRules] = {}
        for detector in self.detectors:
            for node in detector.site.own_nodes():
                rules = detector.batch.replayer.node_rules[node]
                if node not in by_node:
                    by_node[node] = replace(rules, fresh=dict(self.accepting.get(node, {})))
                elif rules.id != by_node[node].id:
                    by_node[node] = by_node[node].with_next(rules)
        for node, lost in self.lost_rules.items():
            # The node keeps these, and what it has learned under them, and also reports under the head's own.
            if (own := by_node.get(node)) and not own.next and _can_run_beside(lost, own):
                by_node[node] = replace(lost, fresh=own.fresh).with_next(replace(own, fresh={}))
        return by_node

    def restore(self, saved: ClusterState, now_seconds: float) -> None:
        self.running.restore(
            saved.alarm, {self.present_name(name): one for name, one in saved.channels.items()}
        )
        # A head that crashed may have run for up to ROUTINE_SAVE_SECONDS after its last save.
        down_seconds = max(0, now_seconds - saved.saved_at - ROUTINE_SAVE_SECONDS) if saved.saved_at else 0
        down_ticks = self.running.site.ticks(down_seconds)
        self.running.batch.bare_readings.miss_ticks(self.slot, down_ticks)
        self._power_cuts.restore(saved.history, down_ticks)
        self.history.restore(saved.history)
        self._ticks_before = saved.history.tick + 1
        self.history.follow_decision(self.now, saved.alarm)

    def history_state(self) -> HistoryState:
        self.history.state.tick = self.now
        return self.history.state

    def take_report(self, node: str, content: bytes) -> Reception:
        """Raises ValueError if the report is malformed, out of date, or from a node that no bundle has."""
        report, running = decode_report(content), self.running
        timeout_ticks = self._timeout_ticks(node)
        readers = [detector for detector in self.detectors if detector.reads(node, report.rule_id)]
        words = decode_words(report.words, readers[0].rules(node)) if readers else []
        if report.late and report.tick is None:
            # Firmware 0.1.0 sends only the most alarming words of an outage, and not when they held.
            return Reception(
                running.try_words(node, words) if running in readers else None, None, report.epoch
            )
        receipt = self.history.take(node, report, self.now, timeout_ticks)
        if report.late:
            return Reception(None, receipt, 0)
        self.gone.discard(node)
        twins = self.history.twins(node, self.now, timeout_ticks)
        verdict = None
        for detector in readers:
            if twins:
                words = detector.alarming_words(
                    node, [one.words for one in twins if one.rule_id == report.rule_id]
                )
            found = detector.take_words(node, words, timed=report.tick is not None)
            if detector is running:
                verdict = found
            elif self.staging:
                self.staging.heard.add(node)
        self._check_rules(node, report, readers)
        if verdict:
            self.history.follow_decision(self.now, True)
        return Reception(verdict, receipt, report.epoch, report)

    def long_outage_ticks(self, node: str, boot: int, last_tick: int) -> int:
        """The ticks since a node's earlier boot ended, or 0 unless that is long enough to matter to it."""
        ended = self._power_cuts.last_running(self.history.state, node, boot, last_tick)
        if ended is None or node not in self.running.batch.layouts or self.has_twin(node):
            return 0
        ticks, rules = self.now - ended, self.bundle.network.rules
        channels = self.running.batch.layouts[node].channels
        return ticks if any(0 < rules[channel].forget_ticks <= ticks for channel in channels) else 0

    def take_will(self, node: str) -> None:
        self._timeout_ticks(node)
        self.gone.add(node)
        self.on_other_rules.discard(node)
        self.history.lose_node(node)
        for detector in self.detectors:
            detector.lose_node(node)

    def take_reading(self, name: str, reading: float) -> Verdict | None:
        if self.staging:
            name, reading = self.staging.take_reading(name, reading)
        if verdict := self.running.take_reading(name, reading):
            self.history.follow_decision(self.now, True)
        return verdict

    def after_tick(self) -> None:
        """Note in the history what the tick that has just ended changed."""
        self.history.follow_decision(self.now - 1, self.running.decision == ALARM)
        if self.history.state.streams and (words := self.running.bare_words()):
            self.history.add_bare_words(self.now - 1, words)

    def judge_history(self) -> Verdict | None:
        """After a tick, raise an alarm if the history holds an event for which none was raised."""
        state, last_tick = self.history.state, self.now - 1
        if (since := state.unjudged) is None:
            return None
        since = min(since, last_tick)
        events, is_open = replay_history(state, self.running.batch.replayer, self.earlier, since, last_tick)
        state.unjudged = since if is_open else None
        missed: PastEvent | None = None
        for event in events:
            if not self.history.has_alarmed(event.span):
                self.history.add_alarm(event.span)
                missed = event
        if missed is None:
            return None
        verdict = self.running.raise_alarm(list(map(self.present_name, missed.because)), late=missed.over)
        if missed.over:
            self.history.follow_late_alarm(self.now)
        else:
            self.history.follow_decision(self.now, True)
        return verdict

    def pause(self, names: Collection[str]) -> Verdict | None:
        """Ignore these channels from now, and no others."""
        self._pauses = names
        if self.staging:
            self.staging.detector.pause(self.paused())
        return self.running.pause(self.paused())

    def withhold_clear(self, problem: str) -> None:
        """Decide `unknown` in place of `clear`, for this reason. An empty one ends that."""
        self.problem = problem
        self.running.batch.never_clear[self.slot] = bool(problem)

    def lose_inputs(self) -> None:
        """Call this when messages may have been missed."""
        self.gone.clear()
        self.history.interrupt(self.now)
        if self.staging:
            self.staging.heard.clear()

    def stage(self, batch: Batch | None, forced: bool) -> None:
        """Stage a batch's bundle, in place of any that is staged. None only gives that one up."""
        if self.staging and self.staging.detector.batch is batch:
            self.staging.forced = forced
            return
        if self.staging:
            self._retire(self.staging.detector)
            self.staging = None
        if batch:
            running, staged = self.running.batch.replayer, batch.replayer
            end_last_words(self.history.state, running, staged, self.earlier, self.now - 1)
            detector = Detector(batch, self.slot)
            self.staging = Staging(self.running, detector, forced)
            detector.pause(self.paused())

    def switch(self) -> Verdict:
        """Let the staged bundle decide from now on."""
        assert self.staging is not None
        self._retire(self.running)
        self.earlier = [self.running.batch.replayer, *self.earlier][:_MOST_EARLIER_BUNDLES]
        self.running, self.staging = self.staging.detector, None
        self.history.state.switched = self.now
        self.after_tick()
        return self.running.verdict()

    def _timeout_ticks(self, node: str) -> int:
        for detector in self.detectors:
            if node in detector.batch.timeouts:
                return detector.batch.timeouts[node]
        if any(node in replayer.layouts for replayer in self.earlier):
            return 0
        raise UnknownNodeError("the bundle has no such node")

    def _check_rules(self, node: str, report: Report, readers: list[Detector]) -> None:
        if self.running in readers:
            self.on_other_rules.discard(node)
        elif node in self.lost_rules and report.rule_id == self.lost_rules[node].id:
            return
        elif not readers and not self._is_retired(node, report):
            # The node has moved on, so its last readable report no longer stands.
            self.on_other_rules.add(node)
            self.running.lose_node(node)

    def _is_retired(self, node: str, report: Report) -> bool:
        """Whether a report is under rules that the head has left, which a node may hold beside the new."""
        if report.rule_id in self._retired_rule_ids:
            return True
        # A LoRaWAN node may hold both for days, through restarts of the head, rollbacks and further pushes.
        return node in self.running.site.modems() and any(
            stream.boot == report.boot
            and self.running.reads(node, stream.rule_id)
            and self.now - stream.heard <= self._timeout_ticks(node)
            for stream in self.history.state.streams.get(node, ())
        )

    def _retire(self, detector: Detector) -> None:
        self._retired_rule_ids = {layout.rule_id for layout in detector.batch.replayer.layouts.values()}


def _can_run_beside(lost: NodeRules, own: NodeRules) -> bool:
    same_channels = {one.name for one in lost.channels} == {one.name for one in own.channels}
    return lost.id != own.id and lost.period_ms == own.period_ms and same_channels
