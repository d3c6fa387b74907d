"""An integer softmax, for use inside kernels."""

from motefuse.arrays import Ints
from motefuse.codes import CERTAIN
from motefuse.jit import inlined

EXP_ONE = 1 << 15  # the first entry of an `exp` table


@inlined
def softmax(scores: Ints, exp: Ints, shift: int) -> None:
    """Replace scores with probabilities. `exp[n]` is the weight of a score `n << shift` below the best."""
    best = scores[0]
    for place in range(1, len(scores)):
        best = max(best, scores[place])
    total = 0
    for place in range(len(scores)):
        scores[place] = exp[min((best - scores[place]) >> shift, len(exp) - 1)]
        total += scores[place]
    for place in range(len(scores)):
        scores[place] = scores[place] * CERTAIN // total
