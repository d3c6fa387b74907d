"""Which of a tick's several readings counts. Logs and the head's bare readings both use this.

The last one counts, so that noise is not turned into its extremes. Two kinds of reading come before it:

1. A valid reading past a hard limit, unless the limit has a delay.
2. On a two-state channel, the state that the channel was not in when the tick began. A channel is two-state
   for as long as its readings have only been 0 and one other value.

The next tick starts from the last reading, so it sees the state after a pulse.
"""

from collections.abc import MutableSequence, Sequence

from motefuse.jit import inlined
from motefuse_node.rule.counts import FAILED
from motefuse_node.rule.fields import LIMIT_DELAY_TICKS, LIMIT_HIGH, LIMIT_LOW
from motefuse_node.rule.limits import is_valid

# The fields of a channel's choice. All zero is a channel that has had no reading.
CHOSEN = 0  # the counts of the reading that counts so far
RANK = 1  # why it counts
_LAST_VALID = 2
_TICK_START = 3  # the last valid counts before this tick
_ON_COUNTS = 4  # the one value other than 0 that the channel has had, or _ANALOGUE
CHOICE_SIZE = 5

LAST, OTHER_STATE, PAST_LIMIT = range(3)  # the ranks
_ANALOGUE = FAILED


@inlined
def offer(rule: Sequence[int], choice: MutableSequence[int], counts: int) -> bool:
    """Take a tick's next reading. Returns whether it is now the one that counts."""
    rank = LAST
    if is_valid(rule, counts):
        choice[_LAST_VALID] = counts
        if counts != 0 and counts != choice[_ON_COUNTS]:
            choice[_ON_COUNTS] = _ANALOGUE if choice[_ON_COUNTS] else counts
        if choice[_ON_COUNTS] == _ANALOGUE:
            if choice[RANK] == OTHER_STATE:
                choice[RANK] = LAST
        elif counts != choice[_TICK_START]:
            rank = OTHER_STATE
        if not (rule[LIMIT_DELAY_TICKS] or rule[LIMIT_LOW] <= counts <= rule[LIMIT_HIGH]):
            rank = PAST_LIMIT
    if rank < choice[RANK]:
        return False
    choice[CHOSEN], choice[RANK] = counts, rank
    return True


@inlined
def end_tick(choice: MutableSequence[int], held_counts: int) -> int:
    """The counts that the tick takes. `held_counts` is what the channel holds as the tick ends."""
    counts = held_counts if choice[RANK] == LAST else choice[CHOSEN]
    choice[RANK], choice[_TICK_START] = LAST, choice[_LAST_VALID]
    return counts
