"""Taking sensors from the rules. Only a node whose rules have, or had, a `wiring` imports this.

A `wiring` lists the channels that were renamed or rewired. Any other channel reads the sensor that was
flashed under its name, so rules with no `wiring` return a node to how it was flashed.
"""

from motefuse_node.rule.fields import STATE_SIZE, WORD
from motefuse_node.rule.warm_up import start_afresh
from motefuse_node.rule.word import LIMIT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motefuse_node.channels import Channels
    from motefuse_node.ruleset import Ruleset

_PUSHED = " (pushed)"  # ends the key of a channel whose next sensor is not its present one


class Rewiring:
    """The sensors for some rules. Those in use are untouched until `finish`.

    A *source* is a sensor's wiring or, if the sensors are only functions, the name of one of them.
    A *mark* is a source as text, which is saved with a state to show what that state describes.
    """

    def __init__(self, rulesets: "list[Ruleset]", flashed: "Any", in_use: "Any") -> None:
        self.keys: list[list[str]] = []  # for each set of rules, where in `sensors` its channels are
        self._rulesets, self._flashed, self._in_use = rulesets, flashed, in_use
        self._wirings = getattr(flashed, "wirings", None)
        self._problem = ""
        self._sources = [self._sources_of(ruleset) for ruleset in rulesets]
        by_key: dict[str, Any] = {}
        for ruleset, sources in zip(rulesets, self._sources):
            self.keys.append([])
            for name in ruleset.names:
                source = sources.get(name)
                self.keys[-1].append(name if by_key.get(name, source) == source else name + _PUSHED)
                by_key[self.keys[-1][-1]] = source
        by_key = {key: source for key, source in by_key.items() if source}
        if not any(ruleset.wiring for ruleset in rulesets):
            self.sensors = flashed
        elif self._wirings is None:
            self.sensors = {key: flashed[name] for key, name in by_key.items()}
        else:
            self.sensors = flashed.rewired(by_key, in_use)

    def try_sensors(self) -> None:
        """Set the new sensors up, or raise ValueError. One that does not answer may yet be plugged in."""
        if self._problem:
            raise ValueError(self._problem)
        known = _devices(self._flashed) | _devices(self._in_use)
        for key, device in getattr(self.sensors, "devices", {}).items():
            try:
                if device not in known:
                    device.set_up()
            except OSError:
                pass
            except Exception as error:  # noqa: BLE001 (drivers raise anything)
                _close_others(self.sensors, self._in_use)
                raise ValueError(f"the sensor of {key} cannot be set up: {error}")  # noqa: B904

    def finish(self) -> None:
        _close_others(self._in_use, self.sensors)

    def marks(self, ruleset: "Ruleset") -> "dict[str, str]":
        """The mark of each channel that the rules' wiring lists, by name."""
        sources = self._sources[self._rulesets.index(ruleset)]
        return {
            name: _mark(sources.get(name) or (earlier + [name])[0]) for name, earlier, _ in _rewired(ruleset)
        }

    def changes_a_unit(self, old: "Channels", new: "Channels") -> bool:
        """Rules name no units, but a new one changes both a sensor's scale and the size of a count."""
        return (old.marks or {}) != (new.marks or {}) and old.ruleset.resolutions != new.ruleset.resolutions

    def carry_state(self, ruleset: "Ruleset", saved: "dict[str, Any]") -> "dict[str, Any]":
        """Fit to these rules what `Channels.save` gave under others.

        A renamed channel keeps its state. One with another sensor or correction takes its first readings as
        normal, since a step from the old level is no event, and keeps only a hard limit's alarm.
        """
        old = {one[0]: one for one in saved["channels"]}
        marks, old_marks = self.marks(ruleset), saved.get("marks", {})
        earlier = {name: names for name, names, _ in _rewired(ruleset)}
        gone = {
            old_marks.get(name) or self._flashed_mark(name): name for name in old if name not in ruleset.names
        }
        channels, changed = {}, []
        for place, name in enumerate(ruleset.names):
            mark = marks.get(name) or self._flashed_mark(name)
            # The rules of a rollback do not know the later name, but the mark is the same.
            for before in [name] + earlier.get(name, []) + [gone.get(mark)]:
                if before in old:
                    channels[place] = [name] + old[before][1:]
                    old_mark = old_marks.get(before) or self._flashed_mark(before)
                    if name in ruleset.measured and mark != old_mark:
                        changed.append(place)
                    break
        changed += [place for place, terms in ruleset.sums if any(at in changed for at in list(terms)[1::2])]
        for place, channel in channels.items():
            if place in changed:
                state = [0] * STATE_SIZE
                start_afresh(state)
                state[WORD] = channel[3][WORD] & LIMIT
                channel[1], channel[3] = f"{ruleset.resolutions[place]:.5e}", state
        return dict(saved, channels=list(channels.values()))

    def _flashed_source(self, name: str) -> "Any":
        if name not in self._flashed:
            return None
        return name if self._wirings is None else self._wirings[name]

    def _flashed_mark(self, name: str) -> str:
        return _mark(self._flashed_source(name) or name)

    def _sources_of(self, ruleset: "Ruleset") -> "dict[str, Any]":
        sources = {name: self._flashed_source(name) for name in ruleset.measured}
        for name, earlier, sensor in _rewired(ruleset):
            if name not in sources:
                continue  # a sum
            try:
                sources[name] = self._checked(sensor) if sensor else self._renamed(earlier + [name])
            except ValueError as error:
                sources[name], self._problem = None, f"the channel {name} {error}"
        return sources

    def _renamed(self, names: "list[str]") -> "Any":
        for name in names:
            if name in self._flashed:
                return self._flashed_source(name)
        raise ValueError("has no sensor here under any of its names")

    def _checked(self, sensor: "dict[str, Any]") -> "dict[str, Any]":
        if self._wirings is None:
            raise ValueError("needs a driver, and this node has none")
        driver = sensor.get("driver")
        if driver == "file":  # rules never name a module, so they can run only code that was flashed
            for flashed in self._wirings.values():
                if flashed["driver"] == "file" and flashed.get("path") == sensor.get("path"):
                    return dict(sensor, module=flashed["module"])
            raise ValueError(f"needs the file {sensor.get('path')}, which only flash or update can bring")
        if self._flashed.sleeps and (
            driver == "pulse" or (driver == "digital" and sensor.get("latch", True))
        ):
            raise ValueError("needs interrupts, and this node sleeps")
        return sensor


def _rewired(ruleset: "Ruleset") -> "list[Any]":
    """Each renamed or rewired channel's name, its earlier names, and its sensor or None."""
    listed: list[Any] = ruleset.wiring.get("channels", [])
    return listed


def _mark(source: "Any") -> str:
    if isinstance(source, str):
        return source
    # A limit decides the `alarm_state`, which changes no reading.
    return " ".join([f"{key}={source[key]}" for key in sorted(source) if key not in ("alarm_state", "path")])


def _devices(sensors: "Any") -> "set[Any]":
    return set(getattr(sensors, "devices", {}).values())


def _close_others(leaving: "Any", staying: "Any") -> None:
    """A device that stays is set up again if one that leaves may have put its pin in another mode."""
    kept = _devices(staying)
    for device in _devices(leaving) - kept:
        device.close()
        for other in kept:
            own, theirs = device.wiring, other.wiring
            if _pins(own) & _pins(theirs) and any(
                own.get(key) != theirs.get(key) for key in ("driver", "pull")
            ):
                other.close()


def _pins(wiring: "dict[str, Any]") -> "set[int]":
    return {wiring[key] for key in ("pin", "sda", "scl") if key in wiring}
