"""Starting a channel from its first readings, and again after an acceptance or a long silence."""

from motefuse_node.rule.counts import FRACTION_BITS, clip
from motefuse_node.rule.evidence import WAIT
from motefuse_node.rule.fields import (
    ACCEPTED,
    ANCHOR,
    ANCHORED,
    BASELINE,
    BASELINE_REST,
    FORGET_TICKS,
    GUARD_HOME,
    GUARD_WIDTH,
    HOLD_LEFT,
    KIND,
    RISING_FOR,
    SILENT_FOR,
    STATE_SIZE,
    TOTAL,
    TOTAL_AGE,
    WARM_UP,
    WARMED,
    WORD,
)
from motefuse_node.rule.word import TRIPPED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableSequence, Sequence

WARM_UP_READINGS = 5


def warm_up(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> None:
    """Start the baseline and the anchor from a median, as a sensor's first readings are often wrong."""
    place = WARM_UP + state[WARMED]
    while place > WARM_UP and state[place - 1] > counts:
        state[place] = state[place - 1]
        place -= 1
    state[place] = counts
    state[WARMED] += 1
    median = state[WARM_UP + (state[WARMED] >> 1)]
    state[BASELINE], state[WAIT] = median << FRACTION_BITS, 0
    if state[ANCHORED]:
        return
    # The level may have drifted since training, so the anchor may start up to two guard widths from the
    # trained level. A reading that is much further away from the start still trips the guard.
    state[ANCHOR] = rule[GUARD_HOME] + clip(median - rule[GUARD_HOME], 2 * rule[GUARD_WIDTH])
    if state[ACCEPTED]:
        state[ANCHOR] = median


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
        state[TOTAL_AGE] = 0  # so that its growth meanwhile is not taken for one tick's
    if not rule[FORGET_TICKS] or not state[WARMED]:
        return
    state[SILENT_FOR] += min(ticks, rule[FORGET_TICKS])
    if state[SILENT_FOR] < rule[FORGET_TICKS]:
        return
    if state[WARMED] == WARM_UP_READINGS:
        state[ANCHORED] = 1
    state[WORD] &= TRIPPED
    state[WARMED] = state[ACCEPTED] = state[BASELINE_REST] = state[RISING_FOR] = state[HOLD_LEFT] = 0
