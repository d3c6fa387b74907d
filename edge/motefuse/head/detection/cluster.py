"""A cluster: one group of sensors with one decision.

It has a running detector and, during a push, a staged one.
"""

from collections.abc import Collection

from msgspec.structs import replace

from motefuse.bundle import Bundle
from motefuse.head.detection.batch import Batch
from motefuse.head.detection.detector import Detector, FreshStarts, OtherRulesError
from motefuse.head.detection.report_order import ReportOrder
from motefuse.head.detection.staging import Staging
from motefuse.head.detection.verdict import Verdict
from motefuse.rules import NodeRules
from motefuse.site.schema import Channel
from motefuse_node.frame import decode_header

EVERY_CHANNEL = ""  # in place of a channel's name, in a pause


class Cluster:
    def __init__(self, name: str, slot: int, batch: Batch) -> None:
        self.name, self.slot = name, slot
        self.order = ReportOrder()
        self.running = Detector(batch, slot, self.order)
        self.staging: Staging | None = None
        self.on_other_rules: set[str] = set()  # the nodes whose last report could not be read
        self.gone: set[str] = set()  # the nodes whose last will has come
        self.problem = ""  # why it may not be `clear`, whatever its readings
        self._retired_rule_ids: set[int] = set()  # nodes may still be reporting under these
        self._pauses: Collection[str] = ()
        self._fresh: FreshStarts = {}

    @property
    def bundle(self) -> Bundle:
        return self.running.bundle

    @property
    def detectors(self) -> tuple[Detector, ...]:
        return (self.running, self.staging.detector) if self.staging else (self.running,)

    def channels(self) -> dict[str, Channel]:
        """The channels of the running bundle, and of any staged one."""
        return {name: channel for one in self.detectors for name, channel in one.site.channels.items()}

    def paused(self) -> Collection[str]:
        return self.channels() if EVERY_CHANNEL in self._pauses else self._pauses

    def node_rules(self) -> dict[str, NodeRules]:
        by_node: dict[str, NodeRules] = {}
        for detector in self.detectors:
            for node in detector.site.own_nodes():
                rules = detector.batch.node_rules[node]
                if node not in by_node:
                    by_node[node] = replace(rules, fresh=dict(self._fresh.get(node, {})))
                elif rules.id != by_node[node].id:
                    by_node[node] = replace(by_node[node], next=rules)
        return by_node

    def take_report(self, node: str, frame: bytes) -> Verdict | None:
        """Raises ValueError if the frame is old, or cannot be read under this cluster's rules."""
        self.gone.discard(node)
        if (self.staging or self._retired_rule_ids) and not self._share_report(node, frame):
            return None
        try:
            verdict = self.running.take_report(node, frame)
        except OtherRulesError:
            self.on_other_rules.add(node)
            raise
        self.on_other_rules.discard(node)
        return verdict

    def take_will(self, node: str) -> None:
        if not (detectors := [one for one in self.detectors if node in one.batch.layouts]):
            raise ValueError("the bundle has no such node")
        self.gone.add(node)
        self.on_other_rules.discard(node)
        for detector in detectors:
            detector.take_will(node)

    def take_reading(self, name: str, reading: float) -> Verdict | None:
        if self.staging:
            self.staging.detector.take_reading(name, reading)
        return self.running.take_reading(name, reading)

    def pause(self, names: Collection[str], fresh: FreshStarts) -> Verdict | None:
        self._pauses, self._fresh = names, fresh
        if self.staging:
            self.staging.detector.pause(self.paused(), fresh)
        return self.running.pause(self.paused(), fresh)

    def withhold_clear(self, problem: str) -> None:
        """Decide `unknown` in place of `clear`, for this reason. An empty one ends that."""
        self.problem = problem
        self.running.batch.never_clear[self.slot] = bool(problem)

    def forget_who_is_there(self) -> None:
        """Call this when messages may have been missed."""
        self.gone.clear()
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
            detector = Detector(batch, self.slot, self.order)
            detector.take_over(self.running)
            self.staging = Staging(self.running, detector, forced)
            detector.pause(self.paused(), self._fresh)

    def switch(self) -> Verdict:
        """Let the staged bundle decide from now on."""
        assert self.staging is not None
        self._retire(self.running)
        self.running, self.staging = self.staging.detector, None
        return self.running.verdict()

    def _retire(self, detector: Detector) -> None:
        self._retired_rule_ids = {rules.id for rules in detector.batch.node_rules.values()}

    def _share_report(self, node: str, frame: bytes) -> bool:
        """Give the staged detector a report under its rules. Returns whether the running one needs it."""
        rule_id, boot, sequence = decode_header(frame)
        if self.staging and self.staging.detector.reads(node, rule_id):
            self.staging.detector.take_report(node, frame)
            self.staging.heard.add(node)
        elif rule_id in self._retired_rule_ids and node in self.running.batch.layouts:
            self.order.admit(node, boot, sequence)
        else:
            return True
        return self.running.reads(node, rule_id)
