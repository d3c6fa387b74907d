"""Ridge logistic regression with a weight for each threshold of each feature of each channel.

Each threshold at a quantile of normal data also has a weight that all channels share. So what events did to
some channels is expected, more weakly, of the others, unless the log shows that they differ.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from motefuse.arrays import Flags, Floats, Ints, Longs
from motefuse.jit import kernel
from motefuse_trainer.models.evidence import constants
from motefuse_trainer.quantiles import quantiles

NORMAL_QUANTILES = (0.002, 0.02, 0.1, 0.35, 0.65, 0.9, 0.98, 0.998)
EVENT_QUANTILES = np.linspace(0, 1, 10)[1:-1]
CUTS = len(NORMAL_QUANTILES) + len(EVENT_QUANTILES)
BINS = CUTS + 1
_BIAS_SCALE = 5  # the bias is not penalised, and scaling it lets it settle as fast as the weights
_MOST_ITERATIONS, _TOLERANCE = 40, 1e-5


@dataclass(frozen=True, eq=False)
class Binned:
    """One feature of one channel, cut at its quantiles."""

    cuts: Longs  # [CUTS], rising; a repeated cut is dropped, and the last is repeated in its place
    bins: NDArray[np.uint8]  # [rows]: how many cuts each row is above
    shared: Longs  # the cut of each normal quantile
    usual_bin: int  # that of the normal median, which also stands for an unknown reading


def bin_features(values: Ints, known: Flags, event: Flags) -> list[Binned]:
    """Cut each of one channel's features, `[features, rows]`."""
    normal, eventful = (values.compress(known & kind, axis=1) for kind in (~event, event))
    normal = normal if normal.size else np.zeros((len(values), 1), np.int32)
    usual = np.floor(quantiles(normal, [*NORMAL_QUANTILES, 0.5])).astype(np.int32)
    unusual = (
        np.floor(quantiles(eventful, EVENT_QUANTILES)).astype(np.int32) if eventful.size else normal[:, :0]
    )
    every, unknown = np.sort(np.hstack([normal, eventful])), np.flatnonzero(~known)
    binned = []
    for own, ordered, (*shared, median), others in zip(
        values, every, usual.tolist(), unusual.tolist(), strict=True
    ):
        cuts = np.array(sorted({*shared, *others}), np.int32)
        # Readings come in whole counts, so each cut goes midway to the next value that the log has.
        middles = (
            cuts + ordered.take(ordered.searchsorted(cuts, "right"), mode="clip").astype(np.int64)
        ) // 2
        usual_bin = int(cuts.searchsorted(median))
        bins = (own > cuts[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
        bins[unknown] = usual_bin
        binned.append(
            Binned(middles.take(range(CUTS), mode="clip"), bins, cuts.searchsorted(shared), usual_bin)
        )
    return binned


class Regression:
    def __init__(self, channels: list[list[Binned]], event: Flags, weights: Floats) -> None:
        tables = [table for channel in channels for table in channel]
        firsts = np.arange(len(tables)) * BINS
        # Two tables are looked up as one, which halves the work. An odd one is paired with an empty table.
        bins = np.pad([table.bins for table in tables], ((0, len(tables) % 2), (0, 0)))
        self._pairs = bins[::2].astype(np.uint16) * np.uint16(BINS) + bins[1::2]
        self._event, self._weights = event, weights
        self._usual = firsts + np.array([table.usual_bin for table in tables], np.int64)
        self._above_usual = np.arange(BINS) > (self._usual - firsts)[:, None]
        self._shared_cells = (np.array([table.shared for table in tables]) + firsts[:, None] + 1).ravel()
        self._shared_count = len(channels[0]) * len(NORMAL_QUANTILES)
        self._shared = np.tile(np.arange(self._shared_count), len(channels))
        self._size = len(tables) * BINS

    def fit(self, rows: Flags) -> tuple[Floats, float]:
        """Return the log-odds of each bin of each table, which are 0 in the usual bin, and the bias."""
        # Neighbouring rows share bins, and a processor is slow to add to one bin twice in a row.
        order = np.random.default_rng(0).permutation(np.flatnonzero(rows))
        pairs, event, weights = self._pairs.take(order, axis=1), self._event[order], self._weights[order]
        signed_weights = np.where(event, -weights, weights)

        def loss(parameters: Floats) -> tuple[float, Floats]:
            tables, bias = self._tables(parameters)
            scores = self._scores(pairs, tables) + bias
            against = np.where(event, -scores, scores)
            small = np.exp(-np.abs(against))
            total = float(weights @ (np.maximum(against, 0) + np.log1p(small)))
            slopes = signed_weights * np.where(against > 0, 1, small) / (1 + small)
            by_bin = np.zeros((2 * len(pairs), BINS))
            _sum_by_bin(pairs, slopes, np.empty(BINS * BINS), by_bin)
            by_step = by_bin[: len(tables), ::-1].cumsum(axis=1)[:, ::-1]
            by_step = np.where(self._above_usual, by_step, by_step - by_step[:, :1]).ravel()
            by_shared = constants.POOLING * np.bincount(self._shared, by_step[self._shared_cells])
            gradient = np.append(by_step, by_shared) + constants.PENALTY * parameters[1:]
            total += constants.PENALTY / 2 * float(parameters[1:] @ parameters[1:])
            return total, np.append(slopes.sum() * _BIAS_SCALE, gradient)

        start = np.zeros(1 + self._size + self._shared_count)
        options = {"maxiter": _MOST_ITERATIONS, "ftol": _TOLERANCE}
        return self._tables(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)

    def scores(self, tables: Floats, rows: Flags) -> Floats:
        return self._scores(self._pairs.compress(rows, axis=1), tables)

    def _scores(self, pairs: NDArray[np.uint16], tables: Floats) -> Floats:
        paired, scores = np.zeros((2 * len(pairs), BINS)), np.zeros(pairs.shape[1])
        paired[: len(tables)] = tables
        _add_tables(pairs, paired, np.empty(BINS * BINS), scores)
        return scores

    def _tables(self, parameters: Floats) -> tuple[Floats, float]:
        own, shared = parameters[1 : 1 + self._size], parameters[1 + self._size :]
        steps = own + constants.POOLING * np.bincount(self._shared_cells, shared[self._shared], self._size)
        tables = steps.reshape(-1, BINS).cumsum(axis=1)
        return tables - tables.take(self._usual)[:, None], parameters[0] * _BIAS_SCALE


@kernel
def _add_tables(pairs: NDArray[np.uint16], tables: Floats, joint: Floats, scores: Floats) -> None:
    """Add each row's entry in every table to its score. `joint` is room for the table of one pair."""
    for pair in range(len(pairs)):
        for first in range(BINS):
            for second in range(BINS):
                joint[first * BINS + second] = tables[2 * pair, first] + tables[2 * pair + 1, second]
        for row in range(len(scores)):
            scores[row] += joint[pairs[pair, row]]


@kernel
def _sum_by_bin(pairs: NDArray[np.uint16], amounts: Floats, joint: Floats, by_bin: Floats) -> None:
    """Add each row's amount to its bin in every table. `joint` is room for the sums of one pair."""
    for pair in range(len(pairs)):
        for cell in range(BINS * BINS):
            joint[cell] = 0.0
        for row in range(len(amounts)):
            joint[pairs[pair, row]] += amounts[row]
        for first in range(BINS):
            total = 0.0
            for second in range(BINS):
                total += joint[first * BINS + second]
                by_bin[2 * pair + 1, second] += joint[first * BINS + second]
            by_bin[2 * pair, first] = total
