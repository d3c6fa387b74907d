"""Ridge logistic regression with a weight for each threshold of each feature of each channel.

Each threshold at a quantile of normal data also has a weight that all channels share. So what events did to
some channels is expected, more weakly, of the others, unless the log shows that they differ.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from motefuse.arrays import Flags, Floats, Ints, Longs
from motefuse.jit import kernel
from motefuse_trainer.models.evidence import constants

NORMAL_QUANTILES = (0.002, 0.02, 0.1, 0.35, 0.65, 0.9, 0.98, 0.998)
EVENT_QUANTILES = np.linspace(0, 1, 10)[1:-1]
CUTS = len(NORMAL_QUANTILES) + len(EVENT_QUANTILES)
BINS = CUTS + 1
_BIAS_SCALE = 5  # the bias is not penalised, and scaling it lets it settle as fast as the weights
_MOST_ITERATIONS = 40


@dataclass(frozen=True, eq=False)
class Binned:
    """One feature of one channel, cut at its quantiles."""

    cuts: Longs  # [CUTS], rising; a repeated cut is dropped, and the last is repeated in its place
    bins: Ints  # [rows]: how many cuts each row is above
    shared: Longs  # the cut of each normal quantile
    usual_bin: int  # that of the normal median, which also stands for an unknown reading

    @classmethod
    def of(cls, values: Floats, known: Flags, event: Flags) -> "Binned":
        normal, eventful = (values[known & kind] for kind in (~event, event))
        normal = normal if normal.size else np.zeros(1)
        *usual, median = np.floor(np.quantile(normal, [*NORMAL_QUANTILES, 0.5]))
        unusual = np.floor(np.quantile(eventful, EVENT_QUANTILES)) if eventful.size else normal[:0]
        cuts = np.unique([*usual, *unusual])
        # Readings come in whole counts, so each cut goes midway to the next value that the log has.
        ordered = np.sort(np.append(values[known], cuts[-1]))
        following = ordered[np.minimum(np.searchsorted(ordered, cuts, "right"), len(ordered) - 1)]
        usual_bin = int(np.searchsorted(cuts, median))
        bins = np.where(known, np.searchsorted(cuts, values), usual_bin).astype(np.int32)
        middles = np.pad((cuts + following) // 2, (0, CUTS - len(cuts)), "edge").astype(np.int64)
        return cls(middles, bins, np.searchsorted(cuts, usual), usual_bin)


class Regression:
    def __init__(self, channels: list[list[Binned]], event: Flags, weights: Floats) -> None:
        tables = [table for channel in channels for table in channel]
        firsts = np.arange(len(tables)) * BINS
        self._cells = np.ascontiguousarray((np.array([table.bins for table in tables]).T + firsts), np.int32)
        self._event, self._weights = event, weights
        self._usual = firsts + np.array([table.usual_bin for table in tables], np.int64)
        self._above_usual = np.arange(BINS) > (self._usual - firsts)[:, None]
        self._shared_cells = (np.array([table.shared for table in tables]) + firsts[:, None] + 1).ravel()
        self._shared_count = len(channels[0]) * len(NORMAL_QUANTILES)
        self._shared = np.tile(np.arange(self._shared_count), len(channels))
        self._size = len(tables) * BINS

    def fit(self, rows: Flags) -> tuple[Floats, float]:
        """Return the log-odds of each bin of each table, which are 0 in the usual bin, and the bias."""
        cells, event, weights = self._cells[rows], self._event[rows], self._weights[rows]

        def loss(parameters: Floats) -> tuple[float, Floats]:
            tables, bias = self._tables(parameters)
            by_bin = np.zeros(self._size)
            total, by_bias = _log_loss(cells, event, weights, tables.ravel(), bias, by_bin)
            by_step = by_bin.reshape(-1, BINS)[:, ::-1].cumsum(axis=1)[:, ::-1]
            by_step = np.where(self._above_usual, by_step, by_step - by_step[:, :1]).ravel()
            by_shared = constants.POOLING * np.bincount(self._shared, by_step[self._shared_cells])
            gradient = np.append(by_step, by_shared) + constants.PENALTY * parameters[1:]
            total += constants.PENALTY / 2 * float(parameters[1:] @ parameters[1:])
            return total, np.append(by_bias * _BIAS_SCALE, gradient)

        start = np.zeros(1 + self._size + self._shared_count)
        options = {"maxiter": _MOST_ITERATIONS, "ftol": 1e-5}
        return self._tables(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)

    def scores(self, tables: Floats, rows: Flags) -> Floats:
        return np.asarray(tables.ravel()[self._cells[rows]].sum(axis=1))

    def _tables(self, parameters: Floats) -> tuple[Floats, float]:
        own, shared = parameters[1 : 1 + self._size], parameters[1 + self._size :]
        steps = own + constants.POOLING * np.bincount(self._shared_cells, shared[self._shared], self._size)
        tables = steps.reshape(-1, BINS).cumsum(axis=1)
        return tables - tables.take(self._usual)[:, None], parameters[0] * _BIAS_SCALE


@kernel
def _log_loss(
    cells: Ints, event: Flags, weights: Floats, tables: Floats, bias: float, by_bin: Floats
) -> tuple[float, float]:
    """Return the loss and its gradient by the bias, and add its gradient by each bin to `by_bin`."""
    total = by_bias = 0.0
    for row in range(len(cells)):
        score = bias
        for table in range(cells.shape[1]):
            score += tables[cells[row, table]]
        against = -score if event[row] else score
        small = np.exp(-abs(against))
        total += weights[row] * (max(against, 0.0) + np.log1p(small))
        slope = weights[row] * (1.0 if against > 0 else small) / (1 + small)
        slope = -slope if event[row] else slope
        by_bias += slope
        for table in range(cells.shape[1]):
            by_bin[cells[row, table]] += slope
    return total, by_bias
