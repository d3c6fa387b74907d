"""Reducing a channel's tables to the few thresholds that a node stores."""

import numpy as np

from motefuse.arrays import Flags, Floats
from motefuse.jit import kernel


def prune(tables: Floats, masses: Floats, most: int) -> Floats:
    """Merge neighbouring bins until `most` steps are left, each time those that add the least squared error.

    Both arrays are `[features, bins]`. `masses` is the weight of the rows in each bin.
    """
    tables, steps = tables.copy(), np.ones(tables.shape, np.bool_)
    _merge(tables, masses + 1e-12, steps, most)
    return tables


@kernel
def _merge(tables: Floats, masses: Floats, starts: Flags, most: int) -> None:
    """`starts` flags the first bin of each run of merged bins, and that bin holds the run's mass."""
    features, bins = tables.shape
    for _ in range(features * (bins - 1) - most):
        least, chosen, left, right = np.inf, 0, 0, 0
        for feature in range(features):
            before = 0
            for after in range(1, bins):
                if starts[feature, after]:
                    one, other = masses[feature, before], masses[feature, after]
                    error = (
                        one * other / (one + other) * (tables[feature, after] - tables[feature, before]) ** 2
                    )
                    if error < least:
                        least, chosen, left, right = error, feature, before, after
                    before = after
        one, other = masses[chosen, left], masses[chosen, right]
        merged = (one * tables[chosen, left] + other * tables[chosen, right]) / (one + other)
        masses[chosen, left], starts[chosen, right] = one + other, False
        while left < bins and (left <= right or not starts[chosen, left]):
            tables[chosen, left] = merged
            left += 1
