"""The kinds of channel: turning the counts of a level, a running total or an angle into a signal."""

from math import floor

from motefuse_node.rule.counts import COUNT_LIMIT, FAILED, clip, to_counts
from motefuse_node.rule.fields import (
    ACCEPTED,
    ANGLE,
    CENTRE,
    CENTRE_REST,
    CENTRED_FROM,
    FELL_FROM,
    KIND,
    LAST_TOTAL,
    PACE,
    SIGNAL,
    STATE_KIND,
    STATE_SIZE,
    TOTAL,
    TOTAL_AGE,
    TURN_COUNTS,
    TURN_TICKS,
    WORD,
)
from motefuse_node.rule.limits import is_valid
from motefuse_node.rule.warm_up import count_silence
from motefuse_node.rule.word import LIMIT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableSequence, Sequence

TOTAL_FOLD = 1 << 21  # a total's counts from here up go round between this and COUNT_LIMIT
_CENTRING_READINGS = 64  # an angle's centre starts as the mean of this many


def channel_counts(rule: "Sequence[int]", reading: float, resolution: float) -> int:
    """`to_counts`, except that a running total never saturates: it folds back to TOTAL_FOLD."""
    steps = reading / resolution
    if rule[KIND] != TOTAL or not steps >= TOTAL_FOLD:
        return to_counts(reading, resolution)
    if steps + 1 - steps != 1:  # this float cannot tell one count from the next, as from 2^24 on a board
        return FAILED
    return TOTAL_FOLD + floor(steps % TOTAL_FOLD + 0.5) % TOTAL_FOLD


def condition(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> int:
    """The signal that the features and the guard see, or FAILED if there is none in this tick.

    It is a level itself, a total's increase in this tick, or an angle's turn from its recent direction.
    """
    if not is_valid(rule, counts):
        count_silence(rule, state, 1)
        return FAILED
    if state[STATE_KIND] != rule[KIND]:  # what was learnt of another kind of signal would mislead
        for field in range(WORD + 1, STATE_SIZE):
            if field != ACCEPTED:
                state[field] = 0
        state[WORD] &= LIMIT
        state[STATE_KIND] = rule[KIND]
    if rule[KIND] == TOTAL:
        return _increase(state, counts)
    if rule[KIND] == ANGLE:
        return _turn_from_centre(rule, state, counts)
    return counts


def _increase(state: "MutableSequence[int]", total: int) -> int:
    last, ticks = state[LAST_TOTAL], state[TOTAL_AGE]
    state[LAST_TOTAL], state[TOTAL_AGE] = total, 1
    if not ticks:
        return FAILED
    rise = min(total - last, COUNT_LIMIT)
    if total >= TOTAL_FOLD and last >= TOTAL_FOLD:
        rise = _short_way(rise, TOTAL_FOLD)
    if rise == 0:
        state[TOTAL_AGE] = min(ticks + 1, COUNT_LIMIT)
        state[SIGNAL] = 0
    elif rise < 0:  # a reset or a roll-over hides this tick's increase, so the last one stands
        state[FELL_FROM] = last
    elif 0 < state[FELL_FROM] <= total or min(state[FELL_FROM], total) >= TOTAL_FOLD:
        state[FELL_FROM] = 0  # it is back where it was, so the fall was a wrong reading
    else:
        # A total that stood still may only have been late, so its earlier pace is allowed for that time.
        pace = rise // ticks
        if pace > state[PACE]:
            state[SIGNAL] = rise - state[PACE] * (ticks - 1)
        else:
            state[SIGNAL] = max(1, pace)
        state[PACE], state[FELL_FROM] = pace, 0
    return state[SIGNAL]


def _turn_from_centre(rule: "Sequence[int]", state: "MutableSequence[int]", angle: int) -> int:
    """Return the angle less its centre, then move the centre towards it at a limited speed."""
    turn = rule[TURN_COUNTS]
    if not state[CENTRED_FROM]:
        state[CENTRE] = angle
    # The signal may pass half a turn, so that it does not jump while the angle is opposite its centre.
    signal = state[SIGNAL] + _short_way(angle - state[CENTRE] - state[SIGNAL], turn)
    if 4 * abs(signal) > 3 * turn:
        signal = _short_way(signal, turn)
    if state[CENTRED_FROM] < _CENTRING_READINGS:
        state[CENTRED_FROM] += 1
        move = (2 * signal + state[CENTRED_FROM]) // (2 * state[CENTRED_FROM])
    else:
        rest = state[CENTRE_REST] + turn
        state[CENTRE_REST] = rest % rule[TURN_TICKS]
        move = clip(signal, rest // rule[TURN_TICKS])
    state[CENTRE] = (state[CENTRE] + move) % turn
    state[SIGNAL] = signal
    return signal


def _short_way(difference: int, turn: int) -> int:
    return (difference + (turn >> 1)) % turn - (turn >> 1)
