"""What a node has yet to deliver, and whether it may send it now."""

from motefuse_node.backlog import Backlog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_SAVED = ("boot", "tick", "muted_ticks", "pending", "left_in_order", "ran_until")
_MOST_OLD_BACKLOGS = 4


class Outbox:
    """A message is due, then queued on the transport, then taken by the network. `pending` spans all that."""

    def __init__(self, boot: int) -> None:
        self.boot = boot  # with `tick`, it lets the head put reports in order
        self.tick = 0  # counted from this boot
        self.pending = False
        self.left_in_order = False  # the last connection ended with all acknowledged, and with no last will
        self.ran_until: list[int] | None = None  # the boot before a power cut, and its last possible tick
        self.backlogs: list[Backlog] = []  # one for each set of rules in force, in the same order
        self.old_backlogs: list[Backlog] = []  # with urgent changes from earlier boots or rules
        self.readings: list[tuple[str, float | None]] = []  # raw readings that are due, with their channels
        self.muted_ticks = 0  # reports and uploads wait this long, as the words cannot be trusted yet

    @property
    def needs_transport(self) -> bool:
        return self.pending and not self.muted_ticks

    def every_backlog(self) -> "list[Backlog]":
        return self.old_backlogs + self.backlogs

    def use_rules(self, rule_ids: "Sequence[int]") -> None:
        """Have a backlog for each of these rules. Any other that awaits a receipt becomes an old one."""
        before = {backlog.rule_id: backlog for backlog in self.backlogs}
        self.backlogs = [before.get(rule_id) or Backlog(rule_id, self.boot) for rule_id in rule_ids]
        for backlog in before.values():
            if backlog not in self.backlogs:
                self.keep_old(backlog)

    def keep_old(self, backlog: Backlog) -> None:
        if backlog.urgent_tick >= 0:
            backlog.due = self.pending = True
            self.old_backlogs = (self.old_backlogs + [backlog])[-_MOST_OLD_BACKLOGS:]

    def take_receipt(self, rule_id: int, boot: int, tick: int, gap: bool) -> None:
        for backlog in self.every_backlog():
            if (backlog.rule_id, backlog.boot) == (rule_id, boot):
                backlog.take_receipt(tick, gap)
                self.pending |= backlog.due
        self.old_backlogs = [backlog for backlog in self.old_backlogs if backlog.urgent_tick >= 0]

    def mute(self, ticks: int) -> None:
        self.muted_ticks = max(ticks, self.muted_ticks)

    def save(self) -> "dict[str, Any]":
        """What must outlast a deep sleep, for JSON."""
        saved = {name: getattr(self, name) for name in _SAVED}
        saved["backlogs"] = [backlog.save() for backlog in self.backlogs]
        saved["old"] = [backlog.save() for backlog in self.old_backlogs]
        return saved

    def restore(self, saved: "dict[str, Any]") -> None:
        """A field that an earlier release did not save keeps its default."""
        for name in _SAVED:
            if name in saved:
                setattr(self, name, saved[name])
        rule_ids = [backlog.rule_id for backlog in self.backlogs]
        self.backlogs = [Backlog.restore(one) for one in saved.get("backlogs", ())]
        self.old_backlogs += [Backlog.restore(one) for one in saved.get("old", ())]
        self.use_rules(rule_ids)
