"""Which bundle decides each cluster, and changing that with no blind spell. No I/O.

A pushed bundle is first *staged*: it gets a core of its own, nodes report under both bundles' rules, and each
report goes to the core whose rule id it carries. Only when the staged core sees all that the running one does
can the cluster switch.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from motefuse.arrays import Floats
from motefuse.bundle import Bundle
from motefuse.codes import ALARM, UNKNOWN
from motefuse.engine import Outcome
from motefuse.head.detection.detector import OTHER_RULES, Head, Verdict
from motefuse.head.detection.report_order import ReportOrder
from motefuse.rules import NodeRules
from motefuse.site.schema import Channel
from motefuse_node.frame import decode_header
from motefuse_node.rule import WARM_UP_READINGS

_MOST_SETTLING_TICKS = 60

Fresh = Mapping[str, Mapping[str, int]]


class Core(NamedTuple):
    bundle: Bundle
    head: Head


@dataclass
class _Staging:
    core: Core
    forced: bool
    heard: set[str] = field(default_factory=set)  # the nodes that have reported under its rules
    ready_ticks: int = 0


class Cores:
    def __init__(self, bundles: Sequence[Bundle]) -> None:
        """Each cluster's bundle. They share one period."""
        self.order = ReportOrder()
        self.strangers: set[tuple[int, str]] = set()  # nodes whose last report was under other rules
        self.shifted = set(range(len(bundles)))  # clusters whose status may have changed
        self._clusters = len(bundles)
        self._cores = {key: self.build(bundle) for key, bundle in {one.id: one for one in bundles}.items()}
        self.running = [self._cores[bundle.id] for bundle in bundles]
        for cluster, core in enumerate(self.running):
            core.head.served.add(cluster)
        self._staged: dict[int, _Staging] = {}
        self._retired: dict[int, set[int]] = {}  # rule ids that nodes may still be reporting under
        self._pauses: dict[int, tuple[Collection[str], Fresh]] = {}
        self._gone: set[tuple[int, str]] = set()  # nodes whose last will has come
        self._attentive_ticks = 0  # since messages may last have been missed

    @property
    def bundles(self) -> list[Bundle]:
        return [core.bundle for core in self._cores.values()]

    def build(self, bundle: Bundle) -> Core:
        """Slow, and safe from another thread."""
        head = Head(bundle.network, self._clusters, self.order)
        head.served.clear()
        return Core(bundle, head)

    def staged(self, cluster: int) -> Core | None:
        return self._staged[cluster].core if cluster in self._staged else None

    def channels(self, cluster: int) -> dict[str, Channel]:
        cores = self._of(cluster)
        return {
            name: channel for core in cores for name, channel in core.bundle.network.site.channels.items()
        }

    def node_rules(self, cluster: int) -> dict[str, NodeRules]:
        fresh, by_node = self._pauses.get(cluster, ((), {}))[1], dict[str, NodeRules]()
        for core in self._of(cluster):
            for node in core.bundle.network.site.own_nodes():
                rules = core.head.node_rules[node]
                if node not in by_node:
                    by_node[node] = replace(rules, fresh=dict(fresh.get(node, {})))
                elif rules.id != by_node[node].id:
                    by_node[node] = replace(by_node[node], next=rules)
        return by_node

    def take_report(self, cluster: int, node: str, frame: bytes) -> Verdict | None:
        """Raises ValueError if the frame is old, or cannot be read under this head's rules."""
        head = self.running[cluster].head
        if self._gone:
            self._gone.discard((cluster, node))
        if (cluster in self._staged or cluster in self._retired) and not self._pass_on(cluster, node, frame):
            return None
        try:
            verdict = head.take_report(cluster, node, frame)
        except ValueError as error:
            if error.args == (OTHER_RULES,):
                self._note_stranger(cluster, node, True)
            raise
        if self.strangers:
            self._note_stranger(cluster, node, False)
        return verdict

    def take_will(self, cluster: int, node: str) -> None:
        if not (heads := [core.head for core in self._of(cluster) if node in core.head.node_rules]):
            raise ValueError("the bundle has no such node")
        self._gone.add((cluster, node))
        self._note_stranger(cluster, node, False)
        for head in heads:
            head.take_will(cluster, node)

    def take_reading(self, cluster: int, name: str, reading: float) -> Verdict | None:
        verdict = None
        for core in self._of(cluster):
            if (channel := core.head.positions.get(name)) is not None:
                found = core.head.take_reading(cluster, channel, reading)
                verdict = found if core is self.running[cluster] else verdict
        return verdict

    def see(self, cluster: int, name: str, readings: Floats) -> None:
        head = self.running[cluster].head
        if name in head.positions:
            head.see(cluster, head.positions[name], readings)

    def pause(self, cluster: int, names: Collection[str], fresh: Fresh) -> Verdict | None:
        """An empty name stands for every channel."""
        self._pauses[cluster] = (names, fresh)
        self.shifted.add(cluster)
        verdicts = [core.head.pause(cluster, self.paused(cluster), fresh) for core in self._of(cluster)]
        return verdicts[0]

    def paused(self, cluster: int) -> Collection[str]:
        names = self._pauses[cluster][0] if cluster in self._pauses else ()
        return self.channels(cluster) if "" in names else names

    def lose_inputs(self) -> None:
        self._attentive_ticks = 0
        self._gone.clear()
        for staging in self._staged.values():
            staging.heard.clear()
        for core in self._cores.values():
            core.head.lose_inputs()

    def tick(self, attentive: bool) -> tuple[Outcome, list[Verdict]]:
        """The outcome is that of the first cluster's core. `attentive` is whether messages can arrive."""
        self._attentive_ticks += attentive
        outcomes, verdicts = {}, []
        for key, core in self._cores.items():
            outcomes[key], own = core.head.tick()
            verdicts += own
        for cluster, staging in self._staged.items():
            staging.ready_ticks = 0 if self.awaited(cluster) or not attentive else staging.ready_ticks + 1
            self.shifted.add(cluster)
        return outcomes[self.running[0].bundle.id], verdicts

    def take_shifts(self) -> set[int]:
        shifted, self.shifted = self.shifted, set()
        return shifted.union(*(core.head.take_shifts() & core.head.served for core in self._cores.values()))

    def stage(self, cluster: int, core: Core | None, forced: bool = False) -> None:
        """None gives up the one that is staged."""
        if core and (staging := self._staged.get(cluster)) and staging.core.bundle.id == core.bundle.id:
            staging.forced = forced
            return
        if dropped := self._staged.pop(cluster, None):
            self._retire(cluster, dropped.core)
        if core:
            running = self.running[cluster].head
            core = self._cores.setdefault(core.bundle.id, core)
            core.head.ticks = running.ticks
            core.head.take_over(cluster, running)
            self._staged[cluster] = _Staging(core, forced)
            core.head.pause(cluster, self.paused(cluster), self._pauses.get(cluster, ((), {}))[1])
        self.shifted.add(cluster)

    def awaited(self, cluster: int) -> list[str]:
        """The nodes that hold a switch up. One that is known to be away does not: it is lost to both."""
        staging, old = self._staged[cluster], self.running[cluster]
        site, paused = staging.core.bundle.network.site, set(self.paused(cluster))
        missing = set(staging.core.head.missing(cluster))
        known_before = old.head.positions.keys() - old.head.missing(cluster)
        own_nodes, awaited = site.own_nodes(), []
        for node, names in site.node_channel_names().items():
            own = names - paused
            patience = old.bundle.network.site.node_heartbeat_ticks(node) + site.grace_ticks
            may_be_asleep = self._attentive_ticks <= patience and (cluster, node) not in self._gone
            unheard = node in own_nodes and node not in staging.heard and own <= missing
            if own and unheard and (own & known_before or may_be_asleep):
                awaited.append(node)
        return awaited

    def objection(self, cluster: int) -> str | None:
        """What a switch would lose, even with every node ready."""
        staging = self._staged[cluster]
        old, new = self.running[cluster].head.decisions[cluster], staging.core.head.decisions[cluster]
        if staging.forced or old == new:
            return None
        if new == UNKNOWN and (missing := staging.core.head.missing(cluster)):
            return f"the new bundle would be unknown, without {', '.join(missing[:10])}"
        return "an alarm is in force that the new bundle does not raise" if old == ALARM else None

    def ready(self) -> list[int]:
        """The clusters whose staged bundle has seen everything for long enough to have raised an alarm."""
        ready = []
        for cluster, staging in self._staged.items():
            network = staging.core.bundle.network
            ticks = max(rule.rise_ticks for rule in network.rules) + network.policy.confirm_ticks
            ticks += WARM_UP_READINGS * bool(staging.core.head.missing(cluster))
            if staging.ready_ticks >= min(ticks, _MOST_SETTLING_TICKS) and not self.objection(cluster):
                ready.append(cluster)
        return ready

    def switch(self, cluster: int) -> Verdict:
        old, new = self.running[cluster], self._staged.pop(cluster).core
        old.head.served.discard(cluster)
        new.head.served.add(cluster)
        self.running[cluster] = new
        self._retire(cluster, old)
        return new.head.verdict(cluster)

    def _of(self, cluster: int) -> tuple[Core, ...]:
        running = self.running[cluster]
        return (running, self._staged[cluster].core) if cluster in self._staged else (running,)

    def _retire(self, cluster: int, core: Core) -> None:
        self._retired[cluster] = {rules.id for rules in core.head.node_rules.values()}
        self.shifted.add(cluster)
        if not core.head.served and all(one.core is not core for one in self._staged.values()):
            self._cores = {key: other for key, other in self._cores.items() if other is not core}

    def _pass_on(self, cluster: int, node: str, frame: bytes) -> bool:
        """Give the staged core a report under its rules. Returns whether the running one needs it."""
        rule_id, boot, sequence = decode_header(frame)

        def is_for(core: Core) -> bool:
            return node in core.head.node_rules and core.head.node_rules[node].id == rule_id

        if (staging := self._staged.get(cluster)) and is_for(staging.core):
            staging.core.head.take_report(cluster, node, frame)
            staging.heard.add(node)
        elif (
            rule_id not in self._retired.get(cluster, ()) or node not in self.running[cluster].head.node_rules
        ):
            return True
        else:
            self.order.admit(cluster, node, boot, sequence)
        return is_for(self.running[cluster])

    def _note_stranger(self, cluster: int, node: str, is_one: bool) -> None:
        if is_one != ((cluster, node) in self.strangers):
            self.strangers ^= {(cluster, node)}
            self.shifted.add(cluster)
