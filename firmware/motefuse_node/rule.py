"""The channel rule: from a reading to the word that a node reports.

Boards run these functions as they are, and the head and the trainer compile them with numba. So a
tick uses only integers after `channel_counts`, allocates nothing, and keeps every value within 31 bits.

A rule and its state are arrays of integers, indexed by the names below. A word is a channel's whole
output: four flags, with the value of a value channel above them.

Rules and states are stored on boards and heads, so a field never moves. A new field goes at the end, and 0
must be its default, because that is what `pad_rule` and `pad_state` give to one that was stored without it.
"""

from math import floor

from motefuse_node.evidence import (
    FRACTION_BITS,
    LATEST,
    STATE_END,
    WAIT,
    clip,
    has_moved,
    is_new,
    start,
    weigh,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableSequence, Sequence

COUNT_LIMIT = (1 << 22) - 1  # with FRACTION_BITS, leaves a difference of two baselines within 30 bits
FAILED = -COUNT_LIMIT - 1  # the counts of a failed read: below every valid range
FEATURE_LIMIT = 2 * COUNT_LIMIT
WARM_UP_READINGS = 5
_FORGIVEN_TICKS = 4  # each reading that is back in range takes this much off the guard's count
SETTLE_TICKS = 30  # inside a hard limit, in which its default hysteresis shrinks to nothing
_FIRST_CHANGES = 4  # a limit's noise is the largest of this many changes, and after that their mean

# A word's flags.
KNOWN = 1
BIT = 2
GUARD = 4
LIMIT = 8
TRIPPED = GUARD | LIMIT
FLAG_BITS = 4
FLAG_MASK = 15

# The features: what a rule compares with its thresholds, or sends. `motefuse.features` describes each.
LEVEL = 0
DISTANCE = 1  # from the baseline
EVIDENCE = 2  # from `motefuse_node.evidence`
FEATURE_COUNT = 3

# The kinds of channel. `condition` turns the counts of each into a signal.
PLAIN = 0  # a level
TOTAL = 1
ANGLE = 2
KIND_COUNT = 3
TOTAL_FOLD = 1 << 21  # a total's counts from here up go round between this and COUNT_LIMIT
_CENTRING_READINGS = 64  # an angle's centre starts as the mean of this many

# A rule's fields. `motefuse.rules.Rule` says what each means.
SENDS_VALUE = 0
FEATURE = 1
BASELINE_SHIFT = 2
BASELINE_CLIP = 3
LOW = 4
HIGH = 5
INSIDE = 6
HYSTERESIS = 7
RISE_TICKS = 8
HOLD_TICKS = 9
STEP = 10
VALID_LOW = 11
VALID_HIGH = 12
FLAT_TICKS = 13
LIMIT_LOW = 14
LIMIT_HIGH = 15
GUARD_HOME = 16
GUARD_WIDTH = 17
GUARD_TICKS = 18
DRIFT_COUNTS = 19
DRIFT_TICKS = 20
LIMIT_RELEASE = 21
LIMIT_DELAY_TICKS = 22
FORGET_TICKS = 23
KIND = 24
TURN_COUNTS = 25
TURN_TICKS = 26
RULE_SIZE = 27
BASE_RULE_SIZE = 21  # the fields that every release knows, and that every stored rule has

# A state's fields. All zero is a channel that has read nothing yet.
WORD = 0
_LAST_COUNTS = 1
_FLAT_FOR = 2
_BASELINE = 3  # counts, with FRACTION_BITS
_BASELINE_REST = 4  # what the baseline's shift has left over, so that small differences still move it
_ANCHOR = 5
_ANCHOR_AGE = 6
_OUTSIDE_FOR = 7
_RISING_FOR = 8
_HOLD_LEFT = 9
WARMED = 10
ACCEPTED = 11  # 1 if the operator has accepted the level of the first readings as normal
_WARM_UP = 12  # 12 to 16 hold the first WARM_UP_READINGS readings, sorted; a new field goes after them
_LIMIT_FOR = 17  # the ticks in a row on the other side of the limit from what the word says
_LAST_DEPTH = 18  # of the last reading that was inside the limits
_LIMIT_BAND = 19  # the default hysteresis: about 8 times the usual change between such readings
_CHANGES = 20
_SILENT_FOR = 21  # the ticks since the last valid reading
_ANCHORED = 22  # 1 if the guard has an anchor from before an outage, which a new warm-up must keep
_INSIDE_FOR = 23  # the ticks in a row for which only its hysteresis has held the guard
# The fields of `motefuse_node.evidence` come next, and then those of `condition`.
_STATE_KIND = STATE_END  # the kind of signal that the state describes
_SIGNAL = STATE_END + 1  # the last one
_LAST_TOTAL = STATE_END + 2
_TOTAL_AGE = STATE_END + 3  # 1 in the tick in which it last moved, and 0 if the last total cannot be used
_PACE = STATE_END + 4  # its increase per tick when it last rose
_FELL_FROM = STATE_END + 5  # the total before it fell, until it next rises
# An angle uses the same places as a total.
_CENTRE = STATE_END + 2
_CENTRED_FROM = STATE_END + 3  # how many readings, up to _CENTRING_READINGS
_CENTRE_REST = STATE_END + 4  # the part of a count that the centre's speed has left over
STATE_SIZE = STATE_END + 6


def pad_rule(fields: "Sequence[int]") -> "list[int]":
    """A stored or received rule, with the default for each field that it leaves out."""
    return list(fields) + [0] * (RULE_SIZE - len(fields))


def pad_state(saved: "Sequence[int]") -> "list[int]":
    """A state that any release saved, as STATE_SIZE fields. A later release's extra fields are dropped."""
    return (list(saved) + [0] * STATE_SIZE)[:STATE_SIZE]


def to_counts(reading: float, resolution: float) -> int:
    """Round a reading to counts, saturating. NaN and the infinities are failed reads."""
    if reading - reading != 0:
        return FAILED
    steps = reading / resolution
    if steps >= COUNT_LIMIT:
        return COUNT_LIMIT
    if steps <= -COUNT_LIMIT:
        return -COUNT_LIMIT
    return floor(steps + 0.5)


def channel_counts(rule: "Sequence[int]", reading: float, resolution: float) -> int:
    """`to_counts`, except that a running total never saturates: it folds back to TOTAL_FOLD."""
    steps = reading / resolution
    if rule[KIND] != TOTAL or not steps >= TOTAL_FOLD:
        return to_counts(reading, resolution)
    if steps + 1 - steps != 1:  # this float cannot tell one count from the next, as from 2^24 on a board
        return FAILED
    return TOTAL_FOLD + floor(steps % TOTAL_FOLD + 0.5) % TOTAL_FOLD


def start_afresh(state: "MutableSequence[int]") -> None:
    """Forget the channel's history, and take the level of its next readings as normal."""
    for field in range(STATE_SIZE):
        state[field] = 0
    state[ACCEPTED] = 1


def count_silence(rule: "Sequence[int]", state: "MutableSequence[int]", ticks: int) -> None:
    """Count ticks with no valid reading. After too many, the channel warms up again on its next readings.

    Its limit and its guard stay as they were, so silence ends no alarm and makes no level normal.
    With 0 `ticks`, the silence was of unknown length.
    """
    if rule[KIND] == TOTAL:
        state[_TOTAL_AGE] = 0  # so that its growth meanwhile is not taken for one tick's
    if not rule[FORGET_TICKS] or not state[WARMED]:
        return
    state[_SILENT_FOR] += min(ticks, rule[FORGET_TICKS])
    if state[_SILENT_FOR] < rule[FORGET_TICKS]:
        return
    if state[WARMED] == WARM_UP_READINGS:
        state[_ANCHORED] = 1
    state[WORD] &= TRIPPED
    state[WARMED] = state[ACCEPTED] = state[_BASELINE_REST] = state[_RISING_FOR] = state[_HOLD_LEFT] = 0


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
        state[_SILENT_FOR] = 0
        word = _next_word(rule, state, counts, signal)
    state[WORD] = word
    return word != before


def is_valid(rule: "Sequence[int]", counts: int) -> bool:
    return rule[VALID_LOW] <= counts <= rule[VALID_HIGH]


def condition(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> int:
    """The signal that the features and the guard see, or FAILED if there is none in this tick.

    It is a level itself, a total's increase in this tick, or an angle's turn from its recent direction.
    """
    if not is_valid(rule, counts):
        count_silence(rule, state, 1)
        return FAILED
    if state[_STATE_KIND] != rule[KIND]:  # what was learnt of another kind of signal would mislead
        for field in range(WORD + 1, STATE_SIZE):
            if field != ACCEPTED:
                state[field] = 0
        state[WORD] &= LIMIT
        state[_STATE_KIND] = rule[KIND]
    if rule[KIND] == TOTAL:
        return _increase(state, counts)
    if rule[KIND] == ANGLE:
        return _turn_from_centre(rule, state, counts)
    return counts


def _increase(state: "MutableSequence[int]", total: int) -> int:
    last, ticks = state[_LAST_TOTAL], state[_TOTAL_AGE]
    state[_LAST_TOTAL], state[_TOTAL_AGE] = total, 1
    if not ticks:
        return FAILED
    rise = min(total - last, COUNT_LIMIT)
    if total >= TOTAL_FOLD and last >= TOTAL_FOLD:
        rise = _short_way(rise, TOTAL_FOLD)
    if rise == 0:
        state[_TOTAL_AGE] = min(ticks + 1, COUNT_LIMIT)
        state[_SIGNAL] = 0
    elif rise < 0:  # a reset or a roll-over hides this tick's increase, so the last one stands
        state[_FELL_FROM] = last
    elif 0 < state[_FELL_FROM] <= total or min(state[_FELL_FROM], total) >= TOTAL_FOLD:
        state[_FELL_FROM] = 0  # it is back where it was, so the fall was a wrong reading
    else:
        # A total that stood still may only have been late, so its earlier pace is allowed for that time.
        pace = rise // ticks
        if pace > state[_PACE]:
            state[_SIGNAL] = rise - state[_PACE] * (ticks - 1)
        else:
            state[_SIGNAL] = max(1, pace)
        state[_PACE], state[_FELL_FROM] = pace, 0
    return state[_SIGNAL]


def _turn_from_centre(rule: "Sequence[int]", state: "MutableSequence[int]", angle: int) -> int:
    """Return the angle less its centre, then move the centre towards it at a limited speed."""
    turn = rule[TURN_COUNTS]
    if not state[_CENTRED_FROM]:
        state[_CENTRE] = angle
    # The signal may pass half a turn, so that it does not jump while the angle is opposite its centre.
    signal = state[_SIGNAL] + _short_way(angle - state[_CENTRE] - state[_SIGNAL], turn)
    if 4 * abs(signal) > 3 * turn:
        signal = _short_way(signal, turn)
    if state[_CENTRED_FROM] < _CENTRING_READINGS:
        state[_CENTRED_FROM] += 1
        move = (2 * signal + state[_CENTRED_FROM]) // (2 * state[_CENTRED_FROM])
    else:
        rest = state[_CENTRE_REST] + turn
        state[_CENTRE_REST] = rest % rule[TURN_TICKS]
        move = clip(signal, rest // rule[TURN_TICKS])
    state[_CENTRE] = (state[_CENTRE] + move) % turn
    state[_SIGNAL] = signal
    return signal


def _short_way(difference: int, turn: int) -> int:
    return (difference + (turn >> 1)) % turn - (turn >> 1)


def _next_word(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int, signal: int) -> int:
    word = LIMIT if _limit_trips(rule, state, counts) else 0
    stuck = _is_stuck(rule, state, counts)
    if signal == FAILED:
        return word | (state[WORD] & GUARD)
    feature = signal
    if (state[WARMED] >= WARM_UP_READINGS or state[_ANCHORED]) and _guard_trips(rule, state, signal):
        word |= GUARD
    if state[WARMED] < WARM_UP_READINGS:
        _warm_up(rule, state, signal)
        if rule[FEATURE] != LEVEL:  # every other feature needs earlier readings
            return word
    else:
        feature = _feature(rule, state, signal)
    if stuck and not (rule[FEATURE] == EVIDENCE and is_new(state)):  # being stuck at a new level is news
        return word
    if rule[SENDS_VALUE]:
        return word | KNOWN | (_value_to_send(rule, state, feature) << FLAG_BITS)
    return word | KNOWN | (BIT if bit_is_set(rule, state, feature) else 0)


def _limit_trips(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> bool:
    """Whether the reading has passed a hard limit for long enough, and has not yet come back far enough."""
    low, high = rule[LIMIT_LOW], rule[LIMIT_HIGH]
    if low == -COUNT_LIMIT and high == COUNT_LIMIT:
        return False
    depth = min(counts - low, high - counts) + 1  # 1 at the limit itself, and more further inside
    tripped = state[WORD] & LIMIT != 0
    repeated = depth == state[_LAST_DEPTH]
    if depth > 0 and not repeated:
        _track_noise(state, depth)
    if tripped == (depth <= 0):
        state[_LIMIT_FOR] = 0
        return tripped
    state[_LIMIT_FOR] = min(state[_LIMIT_FOR], 1 << 28) + 1
    if not tripped:
        flips = state[_LIMIT_FOR] > rule[LIMIT_DELAY_TICKS]
    elif rule[LIMIT_RELEASE]:
        flips = depth >= rule[LIMIT_RELEASE]
    elif not state[_CHANGES]:
        # It has only one reading inside the limit, so it is a switch, unless it rests on the limit itself.
        flips = counts == 0 or state[_LAST_COUNTS] == 0 or (repeated and depth > 1)
        flips = flips or state[_LIMIT_FOR] >= SETTLE_TICKS
    else:
        flips = depth * SETTLE_TICKS > state[_LIMIT_BAND] * max(0, SETTLE_TICKS - state[_LIMIT_FOR])
        # The first changes may be small by chance, so wait a tick for each one that has not been seen yet.
        flips = flips and state[_LIMIT_FOR] + state[_CHANGES] > _FIRST_CHANGES
        # A channel with a few exact levels has large changes, which are not noise.
        limit = abs(low if counts - low < high - counts else high)
        flips = flips or (repeated and 0 < limit < 4 * (depth - 1))
    if flips:
        state[_LIMIT_FOR] = 0
    return tripped != flips


def _track_noise(state: "MutableSequence[int]", depth: int) -> None:
    if state[_LAST_DEPTH]:
        band, change = state[_LIMIT_BAND], abs(depth - state[_LAST_DEPTH])
        if state[_CHANGES] < _FIRST_CHANGES:
            state[_CHANGES] += 1
            band = max(band, 8 * change)
        else:
            band += min(change, band >> 1) - (band >> 3)  # clipped, so that one jump is not taken for noise
        state[_LIMIT_BAND] = min(band, COUNT_LIMIT)
    state[_LAST_DEPTH] = depth


def _feature(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> int:
    # The baseline is tracked under every feature, so that it is ready if new rules need it.
    distance = _track_baseline(rule, state, counts)
    if rule[FEATURE] != EVIDENCE:
        state[WAIT] = 0
        return distance if rule[FEATURE] == DISTANCE else counts
    if not state[WAIT]:
        start(rule, RULE_SIZE, state, counts - distance, state[ACCEPTED] != 0)
    return weigh(rule, RULE_SIZE, state, counts)


def _is_stuck(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> bool:
    if counts != state[_LAST_COUNTS]:
        state[_LAST_COUNTS] = counts
        state[_FLAT_FOR] = 0
    elif state[_FLAT_FOR] < rule[FLAT_TICKS]:
        state[_FLAT_FOR] += 1
    return 0 < rule[FLAT_TICKS] <= state[_FLAT_FOR]


def _warm_up(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> None:
    """Start the baseline and the anchor from a median, as a sensor's first readings are often wrong."""
    place = _WARM_UP + state[WARMED]
    while place > _WARM_UP and state[place - 1] > counts:
        state[place] = state[place - 1]
        place -= 1
    state[place] = counts
    state[WARMED] += 1
    median = state[_WARM_UP + (state[WARMED] >> 1)]
    state[_BASELINE], state[WAIT] = median << FRACTION_BITS, 0
    if state[_ANCHORED]:
        return
    # The level may have drifted since training, so the anchor may start up to two guard widths from the
    # trained level. A reading that is much further away from the start still trips the guard.
    state[_ANCHOR] = rule[GUARD_HOME] + clip(median - rule[GUARD_HOME], 2 * rule[GUARD_WIDTH])
    if state[ACCEPTED]:
        state[_ANCHOR] = median


def _track_baseline(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> int:
    """Return the distance from the baseline, then move the baseline by a clipped step."""
    difference = (counts << FRACTION_BITS) - state[_BASELINE]
    rest = state[_BASELINE_REST] + clip(difference, rule[BASELINE_CLIP] << FRACTION_BITS)
    move = rest >> rule[BASELINE_SHIFT]
    state[_BASELINE_REST] = rest - (move << rule[BASELINE_SHIFT])
    state[_BASELINE] = clip(state[_BASELINE] + move, COUNT_LIMIT << FRACTION_BITS)
    return (difference + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS


def _guard_trips(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> bool:
    """Whether the reading has stayed far from both its trained level and its slowly drifting anchor."""
    tripped = state[WORD] & GUARD != 0
    width = rule[GUARD_WIDTH]
    distance = min(abs(counts - state[_ANCHOR]), abs(counts - rule[GUARD_HOME]))
    if distance > width or not tripped:
        state[_INSIDE_FOR] = 0
    elif rule[FEATURE] == EVIDENCE:
        # Its hysteresis must not hold a level for ever that would never have tripped it.
        state[_INSIDE_FOR] = min(state[_INSIDE_FOR] + 1, COUNT_LIMIT)
    if tripped and state[_INSIDE_FOR] >> 2 < rule[GUARD_TICKS]:
        width -= width >> 2
    if distance > width:
        if state[_OUTSIDE_FOR] < rule[GUARD_TICKS]:
            state[_OUTSIDE_FOR] += 1
        return tripped or state[_OUTSIDE_FOR] >= rule[GUARD_TICKS]
    # The count falls gradually, so that one good reading among bad ones does not clear the guard.
    state[_OUTSIDE_FOR] = max(0, state[_OUTSIDE_FOR] - _FORGIVEN_TICKS)
    state[_ANCHOR_AGE] += 1
    if state[_ANCHOR_AGE] >= rule[DRIFT_TICKS]:
        state[_ANCHOR_AGE] = 0
        state[_ANCHOR] += clip(counts - state[_ANCHOR], rule[DRIFT_COUNTS])
    return tripped and state[_OUTSIDE_FOR] > 0


def bit_is_set(rule: "Sequence[int]", state: "MutableSequence[int]", feature: int) -> bool:
    slack = rule[HYSTERESIS] if state[WORD] & BIT else 0
    if rule[INSIDE]:
        crossed = rule[LOW] - slack <= feature <= rule[HIGH] + slack
    else:
        crossed = feature < rule[LOW] + slack or feature > rule[HIGH] - slack
    state[_RISING_FOR] = min(state[_RISING_FOR] + 1, rule[RISE_TICKS]) if crossed else 0
    if state[_RISING_FOR] >= rule[RISE_TICKS]:
        state[_HOLD_LEFT] = rule[HOLD_TICKS]
        return True
    if state[_HOLD_LEFT] > 0:
        state[_HOLD_LEFT] -= 1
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
