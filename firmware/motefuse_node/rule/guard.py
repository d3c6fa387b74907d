"""The guard: an alarm for a level that stays far from normal, whatever the model says."""

from motefuse_node.rule.counts import COUNT_LIMIT, clip
from motefuse_node.rule.fields import (
    ANCHOR,
    ANCHOR_AGE,
    DRIFT_COUNTS,
    DRIFT_TICKS,
    EVIDENCE,
    FEATURE,
    GUARD_HOME,
    GUARD_TICKS,
    GUARD_WIDTH,
    INSIDE_FOR,
    OUTSIDE_FOR,
    WORD,
)
from motefuse_node.rule.word import GUARD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableSequence, Sequence

_FORGIVEN_TICKS = 4  # each reading that is back in range takes this much off the guard's count


def guard_trips(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> bool:
    """Whether the reading has stayed far from both its trained level and its slowly drifting anchor."""
    tripped = state[WORD] & GUARD != 0
    width = rule[GUARD_WIDTH]
    distance = min(abs(counts - state[ANCHOR]), abs(counts - rule[GUARD_HOME]))
    if distance > width or not tripped:
        state[INSIDE_FOR] = 0
    elif rule[FEATURE] == EVIDENCE:
        # Its hysteresis must not hold a level for ever that would never have tripped it.
        state[INSIDE_FOR] = min(state[INSIDE_FOR] + 1, COUNT_LIMIT)
    if tripped and state[INSIDE_FOR] >> 2 < rule[GUARD_TICKS]:
        width -= width >> 2
    if distance > width:
        if state[OUTSIDE_FOR] < rule[GUARD_TICKS]:
            state[OUTSIDE_FOR] += 1
        return tripped or state[OUTSIDE_FOR] >= rule[GUARD_TICKS]
    # The count falls gradually, so that one good reading among bad ones does not clear the guard.
    state[OUTSIDE_FOR] = max(0, state[OUTSIDE_FOR] - _FORGIVEN_TICKS)
    state[ANCHOR_AGE] += 1
    if state[ANCHOR_AGE] >= rule[DRIFT_TICKS]:
        state[ANCHOR_AGE] = 0
        state[ANCHOR] += clip(counts - state[ANCHOR], rule[DRIFT_COUNTS])
    return tripped and state[OUTSIDE_FOR] > 0
