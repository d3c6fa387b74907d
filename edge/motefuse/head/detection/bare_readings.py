"""Bare readings, from sensors that do not run the firmware. The head applies each channel's rule for them."""

from collections.abc import Callable

import numpy as np

from motefuse.arrays import Flags, Ints
from motefuse.codes import OFF
from motefuse.jit import inlined, kernel
from motefuse.network import Network
from motefuse.readings.tick_reading import CHOICE_SIZE, LAST, OTHER_STATE, PAST_LIMIT, RANK, end_tick, offer
from motefuse.rules import rule_table
from motefuse.site.sums import sum_terms
from motefuse_node.rule.counts import FAILED
from motefuse_node.rule.fields import STATE_SIZE, WORD, pad_state
from motefuse_node.rule.kinds import channel_counts
from motefuse_node.rule.limits import is_valid
from motefuse_node.rule.step import refresh, step_channel
from motefuse_node.rule.sums import MOST_INPUTS, weighted_sum
from motefuse_node.rule.warm_up import count_silence, start_afresh
from motefuse_node.rule.word import TRIPPED


class BareReadings:
    """Holds each channel's last reading until its timeout, and samples it each tick as a node would.

    Of several readings in one tick, `motefuse.readings.tick_reading` says which counts.
    """

    def __init__(self, network: Network, slots: int) -> None:
        channels = network.site.channels.values()
        self._resolutions = [channel.resolution for channel in channels]
        self.latest: dict[tuple[int, int], float] = {}  # by slot and channel
        self._rule_table = rule_table(network.rules)
        self._rules = self._rule_table.tolist()
        names, inputs = list(network.site.channels), network.site.sum_inputs()
        # The channel whose readings show that a channel is read here: itself, or a sum's first input.
        self._leaders = [inputs[at][0] if at in inputs else at for at in range(len(names))]
        self._sums = np.zeros((len(inputs), 2 + 2 * MOST_INPUTS), np.int32)  # a position, then its terms
        for row, (position, places) in zip(self._sums, inputs.items(), strict=True):
            terms = sum_terms(names[position], network.site.channels, places)
            row[:] = [position, *terms, *[places[0], 0] * (MOST_INPUTS - len(places))]
        self._timeouts = np.array([network.site.reading_timeout_ticks(c) for c in channels], np.int32)
        self._on_change = np.array([bool(channel.on_change) for channel in channels])
        self._counts = np.full((slots, len(channels)), OFF, np.int32)
        self._ages = np.zeros_like(self._counts)
        self._states = np.zeros((*self._counts.shape, STATE_SIZE), np.int32)
        self._choices = np.zeros((*self._counts.shape, CHOICE_SIZE), np.int32)
        self._choice_cells = self._choices.reshape(-1).data  # a memoryview is faster than numpy for one cell
        nodes = {node: place for place, node in enumerate(network.site.node_channels())}
        self._nodes = np.array([nodes[channel.node] for channel in channels], np.int32)
        self._heartbeats = np.array(list(map(network.site.node_heartbeat_ticks, nodes)), np.int32)
        self._quiet_ticks = np.zeros((slots, len(nodes)), np.int32)
        self._taken = np.empty(len(channels), np.int32)  # room for one slot's counts in a tick
        self._chosen: dict[tuple[int, int], float] = {}  # by slot and channel

    def take(self, slot: int, channel: int, reading: float) -> bool:
        """Returns whether the reading is an alarm at once: past a hard limit that has no delay."""
        if self._leaders[channel] != channel:
            return False  # a sum has no readings of its own
        self.latest[slot, channel] = reading
        counts = channel_counts(self._rules[channel], reading, self._resolutions[channel])
        self._counts[slot, channel] = counts
        self._ages[slot, channel] = 0
        first = (slot * len(self._rules) + channel) * CHOICE_SIZE
        choice = self._choice_cells[first : first + CHOICE_SIZE]
        if not offer(self._rules[channel], choice, counts):  # type: ignore[arg-type]
            return False
        self._chosen[slot, channel] = reading
        return choice[RANK] == PAST_LIMIT

    def reads(self, slot: int, channel: int) -> bool:
        """Whether the channel's words come from here, and not from a node."""
        return (slot, self._leaders[channel]) in self.latest

    def kept_reading(self, slot: int, channel: int) -> float | None:
        """The reading that the coming tick will take in place of any later one, if there is one."""
        return None if self._choices[slot, channel, RANK] == LAST else self._chosen[slot, channel]

    def states(self, slot: int) -> list[list[int]]:
        """Each channel's rule state, which is empty if it has had no reading."""
        if not np.count_nonzero(states := self._states[slot]):
            return [[] for _ in self._rules]
        return [state if any(state) else [] for state in states.tolist()]

    def restore(self, slot: int, channel: int, state: list[int]) -> None:
        if state:
            self._states[slot, channel] = pad_state(state)
            self._states[slot, channel, WORD] &= TRIPPED
            count_silence(self._rules[channel], self._states[slot, channel], 0)

    def miss_ticks(self, slot: int, ticks: int) -> None:
        """Count ticks in which the head was not running."""
        for rule, state in zip(self._rules, self._states[slot], strict=True):
            count_silence(rule, state, ticks)

    def take_over(
        self, slot: int, channel: int, other: "BareReadings", other_channel: int, factor: float
    ) -> None:
        """Take the reading that `other` holds, times the `factor` between their units, and keep its age."""
        if other._counts[slot, other_channel] != OFF:
            self.take(slot, channel, other.latest[slot, other_channel] * factor)
            end_tick(self._choices[slot, channel], OFF)  # it is no change of state
            expired = other._ages[slot, other_channel] > other._timeouts[other_channel]
            self._ages[slot, channel] = other._ages[slot, other_channel] + expired * self._timeouts[channel]

    def recorrect(self, slot: int, channel: int, convert: Callable[[float], float]) -> None:
        """Convert the held reading to a new correction. A step from the old level is then no event."""
        start_afresh(self._states[slot, channel])
        if self._counts[slot, channel] != OFF:
            reading = self.latest[slot, channel] = convert(self.latest[slot, channel])
            self._counts[slot, channel] = channel_counts(
                self._rules[channel], reading, self._resolutions[channel]
            )

    def drop(self, slot: int, channel: int) -> None:
        if self.latest.pop((slot, channel), None) is not None:
            self._counts[slot, channel], self._choices[slot, channel, RANK] = OFF, LAST

    def clear(self, slot: int) -> None:
        self._counts[slot], self._states[slot], self._choices[slot] = OFF, 0, 0

    def accept(self, slot: int, channel: int) -> None:
        """Start the baseline and guard from the present level. With no reading, only forget the flags."""
        leader = self._leaders[channel]
        if self._counts[slot, leader] != OFF and self._ages[slot, leader] <= self._timeouts[leader]:
            start_afresh(self._states[slot, channel])
        else:
            self._states[slot, channel, WORD] = 0

    def expire(self) -> None:
        """End every reading. A change of state in this tick still counts, but a first reading is none."""
        self._ages[:] = self._timeouts + 1
        ranks = self._choices[..., RANK]
        ranks[(ranks == OTHER_STATE) & ~self._states.any(axis=2)] = LAST

    def sample(self, reports: Ints) -> None:
        """Write the word of each channel that has a reading into a block of one tick."""
        _sample(
            self._rule_table, self._sums, self._timeouts, self._on_change, self._counts, self._ages,
            self._choices, self._states, self._nodes, self._heartbeats, self._quiet_ticks, self._taken,
            reports,
        )  # fmt: skip


@inlined
def _add_sums(rules: Ints, sums: Ints, counts: Ints) -> None:
    for row in sums:
        position, first_input = row[0], row[2]
        if counts[first_input] != OFF:
            counts[position] = weighted_sum(row[1:], rules, counts)  # type: ignore[arg-type]


@kernel
def _sample(
    rules: Ints,
    sums: Ints,
    timeouts: Ints,
    on_change: Flags,
    counts: Ints,
    ages: Ints,
    choices: Ints,
    states: Ints,
    nodes: Ints,
    heartbeats: Ints,
    quiet_ticks: Ints,
    taken: Ints,
    reports: Ints,
) -> None:
    slots, channels = counts.shape
    for slot in range(slots):
        quiet = quiet_ticks[slot]
        for node in range(len(quiet)):
            quiet[node] = (quiet[node] + 1) % heartbeats[node]
        for channel in range(channels):
            now, rule, state = counts[slot, channel], rules[channel], states[slot, channel]
            taken[channel] = OFF
            if now == OFF:
                continue
            if ages[slot, channel] > timeouts[channel]:
                if not on_change[channel] and is_valid(rule, now):
                    count_silence(rule, state, timeouts[channel])  # as in a log, from the last reading
                now, counts[slot, channel] = FAILED, OFF
            ages[slot, channel] += 1
            taken[channel] = end_tick(choices[slot, channel], now)
        _add_sums(rules, sums, taken)
        for channel in range(channels):
            rule, state = rules[channel], states[slot, channel]
            if taken[channel] == OFF:
                count_silence(rule, state, 1)
                continue
            if step_channel(rule, state, taken[channel]):
                quiet[nodes[channel]] = 0
            reports[0, slot, channel] = state[WORD]
        # Evidence is renewed in the ticks in which a node would have reported.
        for channel in range(channels):
            if taken[channel] != OFF and not quiet[nodes[channel]]:
                refresh(rules[channel], states[slot, channel])
                reports[0, slot, channel] = states[slot, channel, WORD]
