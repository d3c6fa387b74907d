"""Keeping a node's rules and state through a reboot, with few writes to the flash."""

import json

from motefuse_node import flash_files
from motefuse_node.channels import RAISED
from motefuse_node.rule import GUARD, RISE_TICKS, WORD
from motefuse_node.ruleset import load_rules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motefuse_node.node import Node

FORMAT = 1
_ROUTINE_MS = 3_600_000
_SOONEST_MS = 300_000  # for a bit or a limit, which a reboot soon finds again; a guard is saved at once
_WARM_TICKS = 10  # after which a new node has baselines worth keeping


class Keeper:
    def __init__(self, node: "Node") -> None:
        self.stored = True  # whether the last write worked
        self._node = node
        self._age_ms = 0
        self._save_when_warm()
        self._saved_flags: list[int] = []
        node.on_rules = self._store_rules

    def restore(self, asleep: "dict[str, Any] | None") -> None:
        """From what `snapshot` gave just before a deep sleep, or else from the flash."""
        node = self._node
        try:
            rulesets = load_rules(flash_files.load(flash_files.RULES) or b"")
        except ValueError:
            return
        try:
            saved = asleep or json.loads(flash_files.load(flash_files.STATE) or b"")
            node.use(rulesets, saved["sets"] if saved["format"] == FORMAT else [])
        except (ValueError, KeyError, TypeError):
            node.use(rulesets, [])
            asleep = None
        if asleep:
            node.boot, node.sequence, node.muted_ticks, has_news, self._age_ms, self._saved_flags = asleep[
                "node"
            ]
            node.muted_ticks = max(1, node.muted_ticks)
            if node.recorder:
                node.recorder.restore(asleep["recorder"])
            if has_news:
                node.report_again()
        else:
            # The flash may be older than an event, whose bit must have time to rise before it is reported.
            node.muted_ticks = max(rule[RISE_TICKS] for rule in rulesets[0].rules)
            node.report_again()

    def snapshot(self) -> "dict[str, Any]":
        node = self._node
        saved: dict[str, Any] = {"format": FORMAT, "sets": [channels.save() for channels in node.sets]}
        saved["node"] = [
            node.boot,
            node.sequence,
            node.muted_ticks,
            node.has_news,
            self._age_ms,
            self._saved_flags,
        ]
        return saved

    def after_tick(self) -> None:
        if (channels := self._node.channels) is None:
            return
        self._age_ms += min(self._node.period_ms, _ROUTINE_MS)
        flags = [state[WORD] & RAISED for state in channels.states]
        changed = 0
        for now, saved in zip(flags, self._saved_flags or [0] * len(flags)):
            changed |= now ^ saved
        if changed & GUARD or self._age_ms >= (_SOONEST_MS if changed else _ROUTINE_MS):
            self._age_ms, self._saved_flags = 0, flags
            self.stored = flash_files.save(flash_files.STATE, json.dumps(self.snapshot()).encode())

    def _store_rules(self, payload: bytes) -> None:
        self.stored = flash_files.save(flash_files.RULES, payload)
        self._save_when_warm()

    def _save_when_warm(self) -> None:
        self._age_ms = _ROUTINE_MS - _WARM_TICKS * min(self._node.period_ms, _ROUTINE_MS // _WARM_TICKS)
