"""The alarm policy, which turns any model's probability into a decision.

- A hard limit, a guard, or a probability of `high` or more is an alarm at once.
- A probability above `low` for `confirm_ticks` in a row is an alarm. With a `confirm_channel`, it is that
  channel which must have been above its level for so long.
- An alarm ends after `clear_ticks` in a row at or below `low`.
- With no alarm, the decision is `clear` only if enough inputs are known, and otherwise `unknown`.
"""

from collections.abc import Collection
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from motefuse.arrays import Codes, Flags, Ints
from motefuse.codes import ALARM, CERTAIN, CLEAR, UNKNOWN
from motefuse.jit import kernel
from motefuse.rules import Counts
from motefuse.site.schema import Ticks
from motefuse_node.rule.word import FLAG_BITS, KNOWN, TRIPPED

Probability = Annotated[int, Meta(ge=0, le=CERTAIN + 1)]  # nothing reaches CERTAIN + 1
ESSENTIAL = 1 << 16

_ALARMED, _RAISED_FOR, _CALM_FOR, _STATE_SIZE = range(4)
_LATCHED = 2  # an alarm from before a restart, which only enough fresh inputs can end


class Policy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    high: Probability
    low: Probability
    confirm_ticks: Ticks = 1
    clear_ticks: Ticks = 1
    confirm_channel: Annotated[int, Meta(ge=-1)] = -1  # a position, or -1 for none
    confirm_above: Counts = 0
    # How much the model relies on each channel. The decision cannot be `clear` if the missing channels'
    # reliance adds up to ESSENTIAL, or if over half of the channels are missing.
    reliance: list[Annotated[int, Meta(ge=0, le=ESSENTIAL)]]

    def __post_init__(self) -> None:
        if self.low >= self.high:
            raise ValueError("the policy's low probability must be below its high one")
        if self.confirm_channel >= len(self.reliance):
            raise ValueError("the policy's confirming channel does not exist")


class Decider:
    """Applies a policy to several clusters, and keeps each one's alarm state."""

    def __init__(self, policy: Policy, clusters: int, uncounted: Collection[int] = ()) -> None:
        """Half of the channels must be known, apart from the `uncounted`: sums, and what no model reads."""
        self._settings = (
            policy.high,
            policy.low,
            policy.confirm_ticks,
            policy.clear_ticks,
            policy.confirm_channel,
            policy.confirm_above,
        )
        self._reliance = self._whole_reliance = np.array(policy.reliance, np.int32)
        self._sensors = self._all_sensors = np.ones(len(policy.reliance), np.int32)
        self._sensors[list(uncounted)] = 0
        self.state = np.zeros((clusters, _STATE_SIZE), np.int32)

    def do_without(self, channels: Flags) -> None:
        """Count these channels, and no others, as neither known nor missing."""
        self._reliance = np.where(channels, np.int32(0), self._whole_reliance)
        self._sensors = np.where(channels, np.int32(0), self._all_sensors)

    def decide(self, held: Ints, probability: Ints) -> Codes:
        """Decisions, `[ticks, clusters]`. Where a limit or guard overrides, `probability` becomes certain."""
        decisions = np.empty(probability.shape, np.int8)
        _decide(held, probability, self._reliance, self._sensors, self.state, decisions, *self._settings)
        return decisions

    def raise_alarm(self, cluster: int, latched: bool = False) -> None:
        self.state[cluster, _ALARMED] = _LATCHED if latched else 1
        self.state[cluster, _CALM_FOR] = 0

    def unlatch(self, cluster: int) -> None:
        self.state[cluster, _ALARMED] = min(1, self.state[cluster, _ALARMED])


@kernel
def _decide(
    held: Ints,
    probability: Ints,
    reliance: Ints,
    sensors: Ints,
    state: Ints,
    decisions: Codes,
    high: int,
    low: int,
    confirm_ticks: int,
    clear_ticks: int,
    confirm_channel: int,
    confirm_above: int,
) -> None:
    ticks, clusters, channels = held.shape
    all_sensors = 0
    for channel in range(channels):
        all_sensors += sensors[channel]
    for tick in range(ticks):
        for cluster in range(clusters):
            flags = known = lost_reliance = 0
            for channel in range(channels):
                word = held[tick, cluster, channel]
                flags |= word
                known += word & KNOWN & sensors[channel]
                if not word & KNOWN:
                    lost_reliance += reliance[channel]
            # With no inputs a model gives only its prior, which is no evidence.
            chance = probability[tick, cluster] if known else 0
            if flags & TRIPPED:
                probability[tick, cluster] = CERTAIN
            blind = lost_reliance >= ESSENTIAL or 2 * known < all_sensors or not all_sensors
            confirming = chance > low
            if confirm_channel >= 0:
                word = held[tick, cluster, confirm_channel]
                # A confirming sensor that has failed must not be able to hold an alarm back.
                confirming = word >> FLAG_BITS > confirm_above if word & KNOWN else confirming
            raised_for = min(state[cluster, _RAISED_FOR] + 1, confirm_ticks)
            state[cluster, _RAISED_FOR] = raised_for if confirming else 0
            if flags & TRIPPED or chance > low:
                state[cluster, _CALM_FOR] = 0
                if flags & TRIPPED or chance >= high or state[cluster, _RAISED_FOR] >= confirm_ticks:
                    state[cluster, _ALARMED] = 1
            elif not (blind and state[cluster, _ALARMED] == _LATCHED):
                state[cluster, _CALM_FOR] = min(state[cluster, _CALM_FOR] + 1, clear_ticks)
                if state[cluster, _CALM_FOR] >= clear_ticks:
                    state[cluster, _ALARMED] = 0
            decisions[tick, cluster] = ALARM if state[cluster, _ALARMED] else UNKNOWN if blind else CLEAR
