"""Fitting logistic weights to bits."""

from functools import reduce
from typing import Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr, expit

from motefuse.arrays import Flags, Floats, Longs
from motefuse_trainer.models.bits.samples import Samples

Penalty = Literal["L1", "L2"]

_LEAST_TRIAL_WEIGHT = 0.5  # lets a channel whose weight is 0 still improve its rule in a sweep


class LogisticFusion:
    """A weight for each channel. None is negative, so a 1 never makes an alarm less likely."""

    _signed = False

    def __init__(self, samples: Samples, penalty: Penalty, strength: float) -> None:
        self._normal, self._event, self._known = samples.normal, samples.event, samples.known
        self._penalty = penalty
        # In proportion to the label's entropy, so that rare events are not penalised away.
        self._strength = strength * float(entr(self._event.sum()) + entr(self._normal.sum()))
        mass = self._normal + self._event
        self._mass, self._known_mass = mass, np.array([max(mass @ known, 1e-300) for known in self._known])

    def refit(self, bits: Flags) -> None:
        rates = np.array([self._mass @ ones for ones in bits]) / self._known_mass
        first, members = distinct_columns(np.vstack([bits, self._known]))
        # Centred bits make an unknown channel, which is left out of the sum, count as its average.
        influences = self._fit((bits[:, first] - rates[:, None]) * self._known[:, first], members)
        self.weights = np.stack(
            [-rates * influences, (1 - rates) * influences], axis=1
        )  # for a 0 and for a 1

    def _fit(self, inputs: Floats, members: Longs) -> Floats:
        """Fit the weights. `inputs` has the distinct columns, and `members` gives each sample's column."""
        normal, event = (np.bincount(members, each).astype(float) for each in (self._normal, self._event))
        if self._signed:
            # Each weight is the difference of two that are not negative, which keeps L1 smooth.
            both, self.bias = solve(
                np.vstack([inputs, -inputs]), normal, event, self._penalty, self._strength
            )
            influences = np.subtract(*np.split(both, 2))
        else:
            influences, self.bias = solve(inputs, normal, event, self._penalty, self._strength)
        scores = influences @ inputs + self.bias
        self.benefit = -float(_log_loss(scores, normal, event).sum())
        self._scores = scores[members]
        return influences

    def withdraw(self, sensor: int, bits: Flags) -> Floats:
        zero, one = self.weights[sensor]
        self._scores -= np.where(bits, one, zero) * self._known[sensor]
        one = max(one, zero + _LEAST_TRIAL_WEIGHT)
        return self._loss(self._scores + zero) - self._loss(self._scores + one)

    def restore(self, sensor: int, bits: Flags) -> None:
        zero, one = self.weights[sensor]
        self._scores += np.where(bits, one, zero) * self._known[sensor]

    def _loss(self, scores: Floats) -> Floats:
        return _log_loss(scores, self._normal, self._event)


class CountLogistic(LogisticFusion):
    """For alike sensors: the features are the number that report and the number of ones."""

    _signed = True

    def __init__(self, samples: Samples, penalty: Penalty, strength: float) -> None:
        super().__init__(samples, penalty, strength)
        self._reporting = self._known.sum(axis=0)

    def refit(self, bits: Flags) -> None:
        counts = np.stack([self._reporting, bits.sum(axis=0, dtype=np.int16)])
        keys = counts[0] * (len(bits) + 1) + counts[1]
        present = np.flatnonzero(seen := np.bincount(keys))
        centre = counts @ self._mass
        inputs = np.array(divmod(present, len(bits) + 1)) - centre[:, None]
        reporting, one = self._fit(inputs, (np.cumsum(seen > 0) - 1)[keys])
        self.bias -= centre @ [reporting, one]
        self.weights = np.tile([reporting, reporting + one], (len(bits), 1))


def solve(
    inputs: Floats, normal: Floats, event: Floats, penalty: Penalty, strength: float
) -> tuple[Floats, float]:
    """Return a weight of at least 0 for each row of `inputs`, and the bias."""
    scale = 1 / min(normal.sum(), event.sum())  # keeps the solver's tolerances meaningful for rare events

    def objective(parameters: Floats) -> tuple[float, Floats]:
        influences = parameters[:-1]
        scores = influences @ inputs + parameters[-1]
        gradients = (normal + event) * expit(scores) - event
        size, penalty_gradient = (
            (influences.sum(), 1) if penalty == "L1" else (influences @ influences / 2, influences)
        )
        loss = _log_loss(scores, normal, event).sum() + strength * size
        return scale * loss, scale * np.append(
            inputs @ gradients + strength * penalty_gradient, gradients.sum()
        )

    start = np.append(np.zeros(len(inputs)), np.log(event.sum() / normal.sum()))
    bounds = [(0, None)] * len(inputs) + [(None, None)]
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return found[:-1], float(found[-1])


def _log_loss(scores: Floats, normal: Floats, event: Floats) -> Floats:
    softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
    return np.asarray((normal + event) * softplus - event * scores)


def distinct_columns(bits: Flags) -> tuple[Longs, Longs]:
    """Return the position of one copy of each distinct column, and each column's index among those."""
    columns = np.packbits(bits, axis=0)
    if len(columns) <= 8:  # integers sort far faster than bytes do
        keys = reduce(
            lambda high, low: high << 8 | low,
            columns,
            np.zeros(columns.shape[1], np.min_scalar_type(256 ** len(columns) - 1)),
        )
    else:
        keys = np.ascontiguousarray(columns.T).view(f"V{len(columns)}").ravel()
    _, first, members = np.unique(keys, return_index=True, return_inverse=True)
    return first, members
