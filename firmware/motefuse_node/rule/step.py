"""One tick of the rule: from each channel's counts to its word, and whether the node reports."""

from motefuse_node.rule.counts import COUNT_LIMIT, FAILED, FRACTION_BITS, clip
from motefuse_node.rule.evidence import LATEST, WAIT, has_moved, is_new, start, weigh
from motefuse_node.rule.fields import (
    ACCEPTED,
    ANCHORED,
    BASELINE,
    BASELINE_CLIP,
    BASELINE_REST,
    BASELINE_SHIFT,
    DISTANCE,
    EVIDENCE,
    FEATURE,
    FLAT_FOR,
    FLAT_TICKS,
    GUARD_HOME,
    HIGH,
    HOLD_LEFT,
    HOLD_TICKS,
    HYSTERESIS,
    INSIDE,
    LAST_COUNTS,
    LEVEL,
    LOW,
    RISE_TICKS,
    RISING_FOR,
    RULE_SIZE,
    SENDS_VALUE,
    SILENT_FOR,
    STEP,
    WARMED,
    WORD,
)
from motefuse_node.rule.guard import guard_trips
from motefuse_node.rule.kinds import condition
from motefuse_node.rule.limits import is_valid, limit_trips
from motefuse_node.rule.warm_up import WARM_UP_READINGS, warm_up
from motefuse_node.rule.word import BIT, FLAG_BITS, FLAG_MASK, GUARD, KNOWN, LIMIT, TRIPPED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableSequence, Sequence


def step_node(
    rules: "Sequence[Sequence[int]]",
    states: "Sequence[MutableSequence[int]]",
    counts: "Sequence[int]",
    quiet_ticks: int,
    heartbeat_ticks: int,
) -> int:
    """Advance a node by one tick. Returns the ticks since its last report: 0 means report now."""
    due = quiet_ticks + 1 >= heartbeat_ticks
    for channel in range(len(counts)):
        if step_channel(rules[channel], states[channel], counts[channel]):
            due = True
    if not due:
        return quiet_ticks + 1
    for channel in range(len(counts)):
        refresh(rules[channel], states[channel])
    return 0


def refresh(rule: "Sequence[int]", state: "MutableSequence[int]") -> None:
    """Put the latest evidence in a report that goes out anyway, so that the head's sum keeps no old error."""
    if rule[FEATURE] == EVIDENCE and rule[SENDS_VALUE] and state[WORD] & KNOWN:
        state[WORD] = (state[WORD] & FLAG_MASK) | (state[LATEST] << FLAG_BITS)


def step_channel(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> bool:
    """Advance a channel by one tick, leaving its word in `state[WORD]`. Returns whether that changed."""
    before = state[WORD]
    signal = condition(rule, state, counts)
    if not is_valid(rule, counts):
        # A sensor that fails while tripped has not shown that the danger is over.
        word = before & TRIPPED
    else:
        state[SILENT_FOR] = 0
        word = _next_word(rule, state, counts, signal)
    state[WORD] = word
    return word != before


def _next_word(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int, signal: int) -> int:
    word = LIMIT if limit_trips(rule, state, counts) else 0
    stuck = _is_stuck(rule, state, counts)
    if signal == FAILED:
        return word | (state[WORD] & GUARD)
    feature = signal
    if (state[WARMED] >= WARM_UP_READINGS or state[ANCHORED]) and guard_trips(rule, state, signal):
        word |= GUARD
    if state[WARMED] < WARM_UP_READINGS:
        warm_up(rule, state, signal)
        if rule[FEATURE] != LEVEL:  # every other feature needs earlier readings
            return word
    else:
        feature = _feature(rule, state, signal)
    if stuck and not (rule[FEATURE] == EVIDENCE and is_new(state)):  # being stuck at a new level is news
        return word
    if rule[SENDS_VALUE]:
        return word | KNOWN | (_value_to_send(rule, state, feature) << FLAG_BITS)
    return word | KNOWN | (BIT if bit_is_set(rule, state, feature) else 0)


def _feature(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> int:
    # The baseline is tracked under every feature, so that it is ready if new rules need it.
    distance = _track_baseline(rule, state, counts)
    if rule[FEATURE] != EVIDENCE:
        state[WAIT] = 0
        return distance if rule[FEATURE] == DISTANCE else counts
    if not state[WAIT]:
        # Under earlier rules an event may have moved either the reading or its baseline.
        from_home = counts - rule[GUARD_HOME]
        level = counts if abs(from_home) < abs(from_home - distance) else counts - distance
        start(rule, RULE_SIZE, state, level, state[ACCEPTED] != 0)
    return weigh(rule, RULE_SIZE, state, counts)


def _is_stuck(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> bool:
    if counts != state[LAST_COUNTS]:
        state[LAST_COUNTS] = counts
        state[FLAT_FOR] = 0
    elif state[FLAT_FOR] < rule[FLAT_TICKS]:
        state[FLAT_FOR] += 1
    return 0 < rule[FLAT_TICKS] <= state[FLAT_FOR]


def _track_baseline(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> int:
    """Return the distance from the baseline, then move the baseline by a clipped step."""
    difference = (counts << FRACTION_BITS) - state[BASELINE]
    rest = state[BASELINE_REST] + clip(difference, rule[BASELINE_CLIP] << FRACTION_BITS)
    move = rest >> rule[BASELINE_SHIFT]
    state[BASELINE_REST] = rest - (move << rule[BASELINE_SHIFT])
    state[BASELINE] = clip(state[BASELINE] + move, COUNT_LIMIT << FRACTION_BITS)
    return (difference + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS


def bit_is_set(rule: "Sequence[int]", state: "MutableSequence[int]", feature: int) -> bool:
    slack = rule[HYSTERESIS] if state[WORD] & BIT else 0
    if rule[INSIDE]:
        crossed = rule[LOW] - slack <= feature <= rule[HIGH] + slack
    else:
        crossed = feature < rule[LOW] + slack or feature > rule[HIGH] - slack
    state[RISING_FOR] = min(state[RISING_FOR] + 1, rule[RISE_TICKS]) if crossed else 0
    if state[RISING_FOR] >= rule[RISE_TICKS]:
        state[HOLD_LEFT] = rule[HOLD_TICKS]
        return True
    if state[HOLD_LEFT] > 0:
        state[HOLD_LEFT] -= 1
        return True
    return False


def _value_to_send(rule: "Sequence[int]", state: "MutableSequence[int]", feature: int) -> int:
    """Send on delta. Comparing with the last value sent, not the last read, lets a slow ramp through."""
    sent = state[WORD] >> FLAG_BITS
    if rule[FEATURE] == EVIDENCE:
        moved = has_moved(feature, sent, rule[STEP])
    else:
        moved = abs(feature - sent) > rule[STEP]
    return feature if moved or not state[WORD] & KNOWN else sent
