"""Making in a bundle's site the edit that leads from one site file to another."""

import math
from collections.abc import Collection
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from motefuse.changes.units import conversion_factor, converted, scaled
from motefuse.errors import MotefuseError
from motefuse.readings.units import unit_factor
from motefuse.site.default_nodes import with_nodes
from motefuse.site.schema import Channel, DecisionRule, Node, Site

_STRICTER = {"alarm_below": max, "alarm_above": min}
_NEED_TRAINING = ("resolution", "kind", "turn")


def differences(old: Struct, new: Struct) -> dict[str, Any]:
    return {key: value for key, value in asdict(new).items() if value != getattr(old, key)}


def _for_model(policy: DecisionRule | None) -> DecisionRule:
    return replace(policy or DecisionRule(), clear_seconds=0.0)


class Merge:
    """The three sites must have the same names for the same channels. `learned` are the model's inputs.

    Attributes:
        site: The bundle's site with the edit.
        learned: The model's inputs that it still has.
        postponed: The parts of the edit that only training can put in force.
    """

    def __init__(self, base: Site, old: Site, new: Site, learned: Collection[str]) -> None:
        self.learned, self.postponed = set(learned), list[str]()
        self._base, self._old, self._new = base, old, new
        self._factors: dict[str, float] = {}  # of the learned channels whose unit is converted
        kept = [name for name in base.channels if name in new.channels or name not in old.channels]
        channels = {name: base.channels[name] for name in kept}
        for name in sorted(new.channels, key=lambda name: bool(new.channels[name].sum)):
            if name in channels:
                channels[name] = self._edited(name)
        for name, channel in new.channels.items():
            before = old.channels.get(name)
            if name not in channels and (not before or (channel.has_limits and channel != before)):
                channels[name] = channel
        for name in [name for name in channels if channels[name].sum and name not in new.channels]:
            if followed := self._own_sum(name, channels):
                channels[name] = followed
            else:
                del channels[name]
        self.learned &= channels.keys()
        self.site = self._with_settings(channels)

    def _edited(self, name: str) -> Channel:
        base, new = self._base.channels[name], self._new.channels[name]
        old = self._old.channels.get(name, Channel())
        if old != new and old.unit == new.unit != "" and unit_factor(new.unit, base.unit) not in (None, 1):
            raise MotefuseError(f"It has {name!r} in {base.unit}, and the edit is in {new.unit}.")
        if name in self.learned and (factor := self._factor(name, base, old, new)) != 1:
            self._factors[name] = factor
            base, old = converted(base, factor), converted(old, factor)
            if base.sum and not new.unit:
                base = replace(base, unit="")
        changes = differences(old, new)
        if name in self.learned:
            self._postpone(name, base, changes)
        elif base.sum != new.sum and "sum" in changes:
            return new
        for key, stricter in _STRICTER.items():
            # A limit that came with the bundle, and not from the old file, is not the file's to loosen.
            if key in changes and (own := getattr(base, key)) not in (None, getattr(old, key)):
                changes[key] = own if changes[key] is None else stricter(own, changes[key])
        if changes.keys() & {"source", "cluster"}:
            changes |= {key: getattr(new, key) for key in ("sensor", "source", "cluster", "on_change")}
        earlier = list(dict.fromkeys([*base.earlier_names, *new.earlier_names]))
        changes["renamed_from"] = base.renamed_from if earlier == base.earlier_names else earlier
        try:
            return Channel(**asdict(base) | changes)
        except ValueError as error:
            raise MotefuseError(f"The edit does not fit the channel {name!r}: {error}.") from error

    def _factor(self, name: str, base: Channel, old: Channel, new: Channel) -> float:
        """By how much a learned channel's readings grow. A sum that becomes another is no longer learned."""
        if not (base.sum or new.sum):
            return 1.0 if new.unit in (old.unit, base.unit) else conversion_factor(name, base, new)
        weights = base.sum if new.sum == old.sum else new.sum
        if weights.keys() == base.sum.keys():
            ratios = [weights[one] * self._factors.get(one, 1) / base.sum[one] for one in weights]
            if ratios[0] > 0 and all(math.isclose(ratio, ratios[0]) for ratio in ratios):
                return 1.0 if math.isclose(ratios[0], 1) else ratios[0]
        self.learned.remove(name)
        return 1.0

    def _postpone(self, name: str, base: Channel, changes: dict[str, Any]) -> None:
        in_force = {"resolution": base.resolution, "kind": base.kind or "level", "turn": base.full_turn}
        for key in _NEED_TRAINING:
            if (wanted := changes.pop(key, None)) and wanted != in_force[key]:
                self.postponed.append(f"the {key} of {name!r}")

    def _own_sum(self, name: str, channels: dict[str, Channel]) -> Channel | None:
        """A sum that no file lists, as it must be after the edit. None if its inputs no longer meet."""
        channel = channels[name]
        weights = {one: scaled(weight, 1 / self._factors.get(one, 1)) for one, weight in channel.sum.items()}
        inputs = [channels[one] for one in weights if one in channels]
        places = {(one.is_foreign, "" if one.is_foreign else one.node) for one in inputs}
        if channel.has_limits or (len(inputs) == len(weights) and len(places) == 1):
            return replace(channel, sum=weights)
        return None

    def _with_settings(self, channels: dict[str, Channel]) -> Site:
        base, old, new = self._base, self._old, self._new
        settings = differences(old, new)
        settings.pop("period_seconds", None)
        if self.learned:
            trained = self._trained_settings(channels)
            if "classes" in settings and new.classes != trained["classes"]:
                self.postponed.append("the change to [classes]")
            if "policy" in settings and _for_model(new.policy) != _for_model(trained["policy"]):
                self.postponed.append("the change to [policy]")
            settings |= trained
        names = sorted(old.nodes.keys() | new.nodes.keys())
        nodes = base.nodes | {
            name: self._edited_node(name) for name in names if old.nodes.get(name) != new.nodes.get(name)
        }
        channels = {name: replace(one, node="") if one.sum else one for name, one in channels.items()}
        outputs = settings.get("outputs", base.outputs)
        placed = with_nodes(Site(channels=channels, lorawan=settings.get("lorawan", base.lorawan))).channels
        used = {one.node for one in (*placed.values(), *outputs.values())}
        nodes = {
            name: one for name, one in nodes.items() if name in used and (one != Node() or name in new.nodes)
        }
        settings |= {"channels": placed, "nodes": nodes}
        return Site(**asdict(base) | settings)

    def _edited_node(self, name: str) -> Node:
        """A LoRaWAN node keeps a heartbeat that `train` chose, as its airtime depends on that."""
        base, old, new = (site.nodes.get(name, Node()) for site in (self._base, self._old, self._new))
        is_given = old.heartbeat_ticks or new.heartbeat_ticks
        if base.lorawan and new.lorawan and not is_given:
            return replace(new, heartbeat_ticks=base.heartbeat_ticks)
        return new

    def _trained_settings(self, channels: dict[str, Channel]) -> dict[str, Any]:
        """The classes and the policy that the model was trained with, in the channels and units of now."""

        def size(name: str, reading: float) -> float:
            return scaled(reading, self._factors.get(name, 1))

        classes, policy = dict(self._base.classes), self._base.policy
        for label, one in classes.items():
            intervals = {
                name: (size(name, low), size(name, high))
                for name, (low, high) in one.intervals.items()
                if name in channels
            }
            classes[label] = replace(one, intervals=intervals)
        if policy and policy.confirm_above is not None:
            if policy.confirm_channel not in self.learned:
                raise MotefuseError(
                    f"The detector confirms its alarms by {policy.confirm_channel!r}, so it cannot do "
                    "without it. Make a bundle with `retrain --site`, and push that."
                )
            policy = replace(policy, confirm_above=size(policy.confirm_channel, policy.confirm_above))
        return {"classes": classes, "policy": policy}
