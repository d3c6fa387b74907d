"""Which of a node's outputs are on and why, on their pins and in the flash."""

import json

from motefuse_node.flash_files import OUTPUTS
from motefuse_node.outputs import ALARM, LIMIT, SILENT_MS, UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from motefuse_node.flash_files import FileStore

_LONGEST_MS = 100_000_000  # over a day, and a small integer on a board
# A change that ends a reason is saved at once this often in a row, and then only once in each _SAVE_MS.
_MOST_QUICK_SAVES, _SAVE_MS = 30, 60_000


class Switches:
    def __init__(
        self, settings: "dict[str, Any]", files: "FileStore", drive: "Callable[[int, bool], object]"
    ) -> None:
        """`settings` has each flashed output's, by its name. `drive(pin, high)` sets a pin."""
        self.settings = self._flashed = settings
        self._files, self._drive = files, drive
        try:
            saved = json.loads(files.load(OUTPUTS) or b"")
            self._reasons: set[str] = set(saved["reasons"])
            self._silenced: set[str] = set(saved["silenced"])
            self.settings = saved.get("wiring", settings)
        except (ValueError, KeyError, TypeError):
            self._reasons, self._silenced = set(), set()
        self._saved = self._shown = (set(self._reasons), set(self._silenced))
        self.tripped = [reason[len(LIMIT) :] for reason in self._reasons if reason.startswith(LIMIT)]
        self.stored = True  # whether the last write worked
        self._paused: list[str] = []
        self._unheard_ms = self._unknown_ms = 0
        self._allowance_ms = _MOST_QUICK_SAVES * _SAVE_MS
        for name, output in self.settings.items():
            if output["at_boot"] == "on":
                self._reasons.add(UNKNOWN + name)
                self._silenced.discard(UNKNOWN + name)
        self._set_pins()

    def rewire(self, settings: "dict[str, Any] | None") -> bool:
        """Take the outputs that the rules give, or else the flashed ones. Returns whether that is news."""
        before, self.settings = self.settings, self._flashed if settings is None else settings
        if before == self.settings:
            return False
        pins = [output["pin"] for output in self.settings.values()]
        for output in before.values():
            if output["pin"] not in pins:
                self._drive(output["pin"], not output["active_high"])
        if not self.settings:
            self._reasons.clear()  # no head commands a node that has no outputs
        self.update(0)
        self._set_pins()
        self._save()
        return True

    def status(self) -> "dict[str, Any]":
        states = {name: [one["kind"], self._state(name)] for name, one in self.settings.items()}
        return {"reasons": sorted(self._reasons), "states": states}

    def take_command(self, command: "dict[str, Any]", is_fresh: bool) -> None:
        """A command that is not known to be fresh can turn an output on, but never off."""
        decision = command["decision"]
        if decision == "alarm":
            self._reasons.add(ALARM)
        if is_fresh:
            self._unheard_ms, self._paused = 0, list(command["paused"])
            self._follow_limits()
            if decision != "unknown":
                self._unknown_ms = 0
            if decision == "clear":
                self._reasons = {reason for reason in self._reasons if reason.startswith(LIMIT)}
            self._silenced.update(command["silence"])
        if command["unacknowledged"]:
            self._silenced.discard(ALARM)

    def update(self, passed_ms: int) -> bool:
        """Act on `tripped`, the commands and the time since the last call. Returns whether that is news."""
        self._unheard_ms = min(self._unheard_ms + passed_ms, _LONGEST_MS)
        self._unknown_ms = min(self._unknown_ms + passed_ms, _LONGEST_MS)
        self._allowance_ms = min(self._allowance_ms + passed_ms, _MOST_QUICK_SAVES * _SAVE_MS)
        if self._unheard_ms > SILENT_MS:
            self._paused = []  # a lost head cannot end a pause
        self._follow_limits()
        for name, output in self.settings.items():
            if 0 < output["unknown_ms"] <= self._unknown_ms:
                self._reasons.add(UNKNOWN + name)
        self._silenced &= self._reasons
        if changed := (self._reasons, self._silenced) != self._shown:
            self._shown = (set(self._reasons), set(self._silenced))
            self._set_pins()
        if self._shown != self._saved:
            self._save_if_due()
        return changed

    def _follow_limits(self) -> None:
        limits = {LIMIT + name for name in self.tripped if name not in self._paused}
        for reason in [one for one in self._reasons if one.startswith(LIMIT) and one not in limits]:
            self._reasons.remove(reason)
            # A pause does not show that the danger is over, so only a `clear` may end what it interrupts.
            if reason[len(LIMIT) :] in self._paused and ALARM not in self._reasons:
                self._reasons.add(ALARM)
                if reason in self._silenced:
                    self._silenced.add(ALARM)
        self._reasons.update(limits)

    def _state(self, name: str) -> str:
        own = {one for one in self._reasons if one == UNKNOWN + name or not one.startswith(UNKNOWN)}
        if not own:
            return "off"
        return "silenced" if self.settings[name]["kind"] == "siren" and own <= self._silenced else "on"

    def _set_pins(self) -> None:
        for name, output in self.settings.items():
            self._drive(output["pin"], (self._state(name) == "on") == output["active_high"])

    def _save_if_due(self) -> None:
        """What turns an output on is always saved at once. A limit that flaps must not wear the flash out."""
        (reasons, silenced), (old_reasons, old_silenced) = self._shown, self._saved
        if self._allowance_ms >= _SAVE_MS:
            self._allowance_ms -= _SAVE_MS
        elif reasons <= old_reasons and reasons - silenced <= old_reasons - old_silenced:
            return
        self._save()

    def _save(self) -> None:
        # main.py reads `on` and `wiring`, to set the pins before anything else is loaded.
        on = [name for name in self.settings if self._state(name) == "on"]
        self._saved = self._shown
        content: dict[str, Any] = {"on": on, "reasons": list(self._reasons), "silenced": list(self._silenced)}
        if self.settings != self._flashed:
            content["wiring"] = self.settings
        self.stored = self._files.save_json(OUTPUTS, content)
