"""A channel's valid range and its hard limits."""

from motefuse_node.rule.counts import COUNT_LIMIT
from motefuse_node.rule.fields import (
    CHANGES,
    LAST_COUNTS,
    LAST_DEPTH,
    LIMIT_BAND,
    LIMIT_DELAY_TICKS,
    LIMIT_FOR,
    LIMIT_HIGH,
    LIMIT_LOW,
    LIMIT_RELEASE,
    VALID_HIGH,
    VALID_LOW,
    WORD,
)
from motefuse_node.rule.word import LIMIT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableSequence, Sequence

SETTLE_TICKS = 30  # inside a hard limit, in which its default hysteresis shrinks to nothing
_FIRST_CHANGES = 4  # a limit's noise is the largest of this many changes, and after that their mean


def is_valid(rule: "Sequence[int]", counts: int) -> bool:
    return rule[VALID_LOW] <= counts <= rule[VALID_HIGH]


def limit_trips(rule: "Sequence[int]", state: "MutableSequence[int]", counts: int) -> bool:
    """Whether the reading has passed a hard limit for long enough, and has not yet come back far enough."""
    low, high = rule[LIMIT_LOW], rule[LIMIT_HIGH]
    if low == -COUNT_LIMIT and high == COUNT_LIMIT:
        return False
    depth = min(counts - low, high - counts) + 1  # 1 at the limit itself, and more further inside
    tripped = state[WORD] & LIMIT != 0
    repeated = depth == state[LAST_DEPTH]
    if depth > 0 and not repeated:
        _track_noise(state, depth)
    if tripped == (depth <= 0):
        state[LIMIT_FOR] = 0
        return tripped
    state[LIMIT_FOR] = min(state[LIMIT_FOR], 1 << 28) + 1
    if not tripped:
        flips = state[LIMIT_FOR] > rule[LIMIT_DELAY_TICKS]
    elif rule[LIMIT_RELEASE]:
        flips = depth >= rule[LIMIT_RELEASE]
    elif not state[CHANGES]:
        # It has only one reading inside the limit, so it is a switch, unless it rests on the limit itself.
        flips = counts == 0 or state[LAST_COUNTS] == 0 or (repeated and depth > 1)
        flips = flips or state[LIMIT_FOR] >= SETTLE_TICKS
    else:
        flips = depth * SETTLE_TICKS > state[LIMIT_BAND] * max(0, SETTLE_TICKS - state[LIMIT_FOR])
        # The first changes may be small by chance, so wait a tick for each one that has not been seen yet.
        flips = flips and state[LIMIT_FOR] + state[CHANGES] > _FIRST_CHANGES
        # A channel with a few exact levels has large changes, which are not noise.
        limit = abs(low if counts - low < high - counts else high)
        flips = flips or (repeated and 0 < limit < 4 * (depth - 1))
    if flips:
        state[LIMIT_FOR] = 0
    return tripped != flips


def _track_noise(state: "MutableSequence[int]", depth: int) -> None:
    if state[LAST_DEPTH]:
        band, change = state[LIMIT_BAND], abs(depth - state[LAST_DEPTH])
        if state[CHANGES] < _FIRST_CHANGES:
            state[CHANGES] += 1
            band = max(band, 8 * change)
        else:
            band += min(change, band >> 1) - (band >> 3)  # clipped, so that one jump is not taken for noise
        state[LIMIT_BAND] = min(band, COUNT_LIMIT)
    state[LAST_DEPTH] = depth
