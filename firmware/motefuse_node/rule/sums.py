"""A channel that is a weighted sum of others. Nodes, the head and the trainer all compute it here.

A sum's terms are a divisor, then a place and a whole weight for each input.
"""

from motefuse_node.rule.counts import COUNT_LIMIT, FAILED
from motefuse_node.rule.limits import is_valid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

MOST_INPUTS = 8
WEIGHT_LIMIT = (1 << 15) - 1  # also of the divisor
# Counts are multiplied in two halves of this many bits, so that every product and total is within 31 bits.
_HALF_BITS = 11
_HALF_MASK = (1 << _HALF_BITS) - 1


def weighted_sum(terms: "Sequence[int]", rules: "Sequence[Sequence[int]]", counts: "Sequence[int]") -> int:
    """The sum in counts, rounded and saturating. It is FAILED if an input is invalid, or is saturated."""
    divisor = terms[0]
    high, low = 0, divisor >> 1
    for term in range(len(terms) >> 1):
        place, weight = terms[2 * term + 1], terms[2 * term + 2]
        if not is_valid(rules[place], counts[place]) or abs(counts[place]) == COUNT_LIMIT:
            return FAILED
        high += weight * (counts[place] >> _HALF_BITS)
        low += weight * (counts[place] & _HALF_MASK)
    high += low >> _HALF_BITS
    upper = max(-WEIGHT_LIMIT, min(WEIGHT_LIMIT, high // divisor))
    lower = (((high % divisor) << _HALF_BITS) + (low & _HALF_MASK)) // divisor
    return max(-COUNT_LIMIT, min(COUNT_LIMIT, (upper << _HALF_BITS) + lower))
