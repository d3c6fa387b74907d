"""Fitting logistic weights to bits."""

from typing import Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr, expit

from motefuse.arrays import Flags, Floats
from motefuse_trainer.bits.samples import Samples

Penalty = Literal["L1", "L2"]

_LEAST_TRIAL_WEIGHT = 0.5  # a channel with no weight is asked what it would send if it had some


class LogisticFusion:
    """A weight for each channel. None is negative, so a 1 never makes an alarm less likely."""

    def __init__(self, samples: Samples, penalty: Penalty, strength: float) -> None:
        self._normal, self._event = samples.normal, samples.event
        self._known = np.array([sensor.known for sensor in samples.sensors])
        self._penalty = penalty
        # In proportion to the label's entropy, so that rare events are not penalised away.
        self._strength = strength * float(entr(self._event.sum()) + entr(self._normal.sum()))
        self.weights = np.zeros((len(samples.sensors), 2))  # for a 0 and for a 1
        self.bias = 0.0
        self._scores = np.zeros(len(self._normal))

    def refit(self, bits: Flags) -> None:
        mass = self._normal + self._event
        rates = np.array(
            [mass @ ones / max(mass @ known, 1e-300) for ones, known in zip(bits, self._known, strict=True)]
        )
        # Centred bits make an unknown channel, which is left out of the sum, count as its average.
        patterns, first, members = _distinct(bits, self._known)
        inputs = (bits[:, first] - rates[:, None]) * self._known[:, first]
        normal, event = (
            np.bincount(members, each, patterns).astype(float) for each in (self._normal, self._event)
        )
        sways, self.bias = self._solve(inputs, normal, event)
        self.weights = np.stack([-rates * sways, (1 - rates) * sways], axis=1)
        self._scores = (sways @ inputs + self.bias)[members]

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

    def _solve(self, inputs: Floats, normal: Floats, event: Floats) -> tuple[Floats, float]:
        scale = 1 / min(normal.sum(), event.sum())  # keeps the solver's tolerances meaningful for rare events

        def objective(parameters: Floats) -> tuple[float, Floats]:
            sways = parameters[:-1]
            scores = sways @ inputs + parameters[-1]
            slopes = (normal + event) * expit(scores) - event
            size, size_slope = (sways.sum(), 1) if self._penalty == "L1" else (sways @ sways / 2, sways)
            loss = _log_loss(scores, normal, event).sum() + self._strength * size
            return scale * loss, scale * np.append(
                inputs @ slopes + self._strength * size_slope, slopes.sum()
            )

        start = np.append(np.zeros(len(inputs)), np.log(event.sum() / normal.sum()))
        bounds = [(0, None)] * len(inputs) + [(None, None)]
        found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        return found[:-1], float(found[-1])


def _log_loss(scores: Floats, normal: Floats, event: Floats) -> Floats:
    softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
    return np.asarray((normal + event) * softplus - event * scores)


def _distinct(bits: Flags, known: Flags) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of distinct report patterns, a sample of each, and each sample's pattern."""
    packed = np.packbits(np.vstack([bits, known]), axis=0)
    keys = np.ascontiguousarray(packed.T).view(f"V{len(packed)}").ravel()
    _, first, members = np.unique(keys, return_index=True, return_inverse=True)
    return len(first), first, members
