"""Keeping a node's rules and state through a reboot, with few writes to the flash."""

import json

from motefuse_node.channels import RAISED
from motefuse_node.flash_files import RULES, STATE
from motefuse_node.rule import GUARD, RISE_TICKS, WORD
from motefuse_node.ruleset import load_rules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motefuse_node.flash_files import FileStore
    from motefuse_node.node import Node

FORMAT = 1
_ROUTINE_MS = 3_600_000  # between writes while no flag changes
# Between writes for a changed bit or limit, which a reboot soon finds again. A guard is saved at once.
_SOONEST_MS = 300_000
_WARM_TICKS = 10  # after this many, a new node has baselines that are worth keeping
_LISTED_FIELDS = ("boot", "sequence", "muted_ticks", "pending", "age_ms", "flags")


class Persistence:
    def __init__(self, node: "Node", files: "FileStore") -> None:
        self.stored = True  # whether the last write worked
        self._node, self._files = node, files
        self._age_ms = 0  # of the state in the flash
        self._save_when_warm()
        self._saved_flags: list[int] = []  # each channel's, as the flash has them
        node.store_rules = self._store_rules

    def restore(self, snapshot: "dict[str, Any] | None" = None) -> None:
        """Load the rules. Take the state from the `snapshot` of a deep sleep, or else from the flash."""
        node = self._node
        try:
            rulesets = load_rules(self._files.load(RULES) or b"")
        except ValueError:
            return
        try:
            saved = snapshot or json.loads(self._files.load(STATE) or b"")
            node.use_rules(rulesets, saved["sets"] if saved["format"] == FORMAT else [])
        except (ValueError, KeyError, TypeError):
            node.use_rules(rulesets, [])
            snapshot = None
        if snapshot:
            self._resume(snapshot)
        else:
            # The flash may be older than an event, whose bit must have time to rise before it is reported.
            node.outbox.mute(max(rule[RISE_TICKS] for rule in rulesets[0].rules))
            node.report_again()

    def snapshot(self) -> "dict[str, Any]":
        """All that the node needs to carry on after a deep sleep, for JSON."""
        snapshot, recorder = self._state(), self._node.recorder
        snapshot["node"] = self._node.outbox.save()
        snapshot["node"].update(age_ms=self._age_ms, flags=self._saved_flags)
        snapshot["recorder"] = recorder and recorder.save()
        return snapshot

    def after_tick(self) -> None:
        """Write the state to the flash if it is time to."""
        if (channels := self._node.channels) is None:
            return
        self._age_ms += min(self._node.period_ms, _ROUTINE_MS)
        flags = [state[WORD] & RAISED for state in channels.states]
        changed = 0
        for now, saved in zip(flags, self._saved_flags or [0] * len(flags)):
            changed |= now ^ saved
        if changed & GUARD or self._age_ms >= (_SOONEST_MS if changed else _ROUTINE_MS):
            self._age_ms, self._saved_flags = 0, flags
            self.stored = self._files.save(STATE, json.dumps(self._state()).encode())

    def _state(self) -> "dict[str, Any]":
        return {"format": FORMAT, "sets": [channels.save() for channels in self._node.sets]}

    def _resume(self, snapshot: "dict[str, Any]") -> None:
        node, saved = self._node, snapshot["node"]
        if isinstance(saved, list):  # firmware 0.1.0 saved these without their names
            saved = dict(zip(_LISTED_FIELDS, saved))
        self._age_ms, self._saved_flags = saved["age_ms"], saved["flags"]
        node.outbox.restore(saved)
        node.outbox.mute(1)
        if node.recorder:
            node.recorder.restore(snapshot["recorder"])
        if node.outbox.pending:
            node.report_again()

    def _store_rules(self, payload: bytes) -> None:
        self.stored = self._files.save(RULES, payload)
        self._save_when_warm()

    def _save_when_warm(self) -> None:
        """Bring the next routine write forward, to _WARM_TICKS from now."""
        self._age_ms = _ROUTINE_MS - _WARM_TICKS * min(self._node.period_ms, _ROUTINE_MS // _WARM_TICKS)
