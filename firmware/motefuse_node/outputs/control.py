"""A node's outputs follow its own hard limits, and the head's commands.

Its status says what they are doing, with a token that is new after each change and on each connection. The
head answers each status with a command, as a receipt, and sends another whenever it has news. Only a command
with the present token can turn an output off, so no message from before can, whoever has kept it.
"""

from motefuse_node.channels import Channels
from motefuse_node.flash_files import LIMITS
from motefuse_node.outputs import STATUS_MS
from motefuse_node.outputs.switches import Switches
from motefuse_node.rule.fields import WORD
from motefuse_node.rule.word import LIMIT
from motefuse_node.ruleset import load_rules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from motefuse_node.flash_files import FileStore
    from motefuse_node.loop import Clock
    from motefuse_node.outbox import Outbox

_KEYS = {"kind", "pin", "active_high", "at_boot", "unknown_ms"}


def check_settings(settings: "dict[str, Any]", find_pin: "Callable[[int], object]") -> None:
    """Raise ValueError unless each output can be set up. No pin is driven yet."""
    for name, output in settings.items():
        try:
            if set(output) != _KEYS:
                raise ValueError("it has other keys than this firmware knows")
            find_pin(output["pin"])
        except ValueError as error:
            raise ValueError(f"the output {name} cannot be set up: {error}")  # noqa: B904


class Outputs:
    def __init__(
        self,
        outbox: "Outbox",
        settings: "dict[str, Any]",
        files: "FileStore",
        clock: "Clock",
        drive: "Callable[[int, bool], object]",
        safe_mode: bool = False,
    ) -> None:
        """`settings` are those of node.json."""
        self._outbox, self._safe_mode = outbox, safe_mode
        self._switches = Switches(settings.get("outputs", {}), files, drive)
        self._clock, self._updated_at = clock, clock.ticks_ms()
        self._until_status_ms = STATUS_MS
        self._changes, self._judged_tick = 0, outbox.tick
        self._site_limits: Channels | None = None  # they stand in until there are rules
        if settings.get("site_limits") and not safe_mode:
            self._site_limits = Channels(load_rules(files.load(LIMITS) or b"")[0])
            self._trip_again(self._site_limits)

    def step(self, channels: "Channels | None") -> bool:
        """Call this in each step, and in a tick once it has read the sensors. Returns if a status is due."""
        if self._judged_tick != self._outbox.tick:
            self._judged_tick = self._outbox.tick
            self._judge_limits(channels)
        self._update()
        return self._until_status_ms <= 0 and bool(self._switches.settings)

    def use_rules(self, sets: "list[Channels]", are_first: bool) -> None:
        """A pin has one level, so during a push the outputs stay those of the rules in force."""
        self._site_limits = None
        if self._switches.rewire(sets[0].ruleset.wiring.get("outputs")):
            self._changes += 1
        if are_first:
            for channels in sets:
                self._trip_again(channels)

    def on_connect(self) -> None:
        self._changes += 1

    def take_command(self, command: "dict[str, Any]") -> None:
        """Raises KeyError or TypeError if it lacks a field."""
        self._update()
        is_fresh = command["token"] == self._token()
        if not is_fresh:
            self._until_status_ms = 0  # this is also how a head that has just started gets the token
        self._switches.take_command(command, is_fresh)
        self._update()

    def add_status(self, status: "dict[str, Any]") -> None:
        self._until_status_ms = STATUS_MS
        if self._switches.settings:
            status["outputs"] = dict(self._switches.status(), token=self._token())
        if not self._switches.stored:
            status["stored"] = False

    def _token(self) -> str:
        return f"{self._outbox.boot}.{self._changes}"

    def _update(self) -> None:
        now = self._clock.ticks_ms()
        passed_ms, self._updated_at = self._clock.ticks_diff(now, self._updated_at), now
        self._until_status_ms = max(0, self._until_status_ms - passed_ms)
        if self._switches.update(passed_ms):
            self._changes += 1
            self._until_status_ms = 0

    def _judge_limits(self, channels: "Channels | None") -> None:
        if self._safe_mode:
            return  # nothing can show that a reading is back inside its limit
        if self._site_limits:
            self._site_limits.sample(dict(self._outbox.readings))
            self._site_limits.decide()
        channels = channels or self._site_limits
        each = zip(channels.ruleset.names, channels.states) if channels else ()
        self._switches.tripped = [name for name, state in each if state[WORD] & LIMIT]

    def _trip_again(self, channels: Channels) -> None:
        """The channels' own state may be older than the outputs'. Only a reading may end a limit's alarm."""
        for name, state in zip(channels.ruleset.names, channels.states):
            if name in self._switches.tripped:
                state[WORD] |= LIMIT
