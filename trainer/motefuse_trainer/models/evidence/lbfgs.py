"""Minimising a smooth, strictly convex function with L-BFGS (Nocedal and Wright, algorithms 7.4 and 7.5).

scipy's L-BFGS-B takes the same steps. But its bookkeeping for bounds costs as much as the regression's loss
does, and importing it takes longer than fitting a small log.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from motefuse.arrays import Floats

_MEMORY = 10  # the steps from which the curvature is estimated
# The strong Wolfe conditions: a step gains this share of what the slope promises, and leaves at most this
# share of the slope.
_LEAST_GAIN, _MOST_SLOPE = 1e-3, 0.9
_MOST_TRIALS = 20  # of one step's length
_GROWTH = 5  # of a step that is far too short
_MOST_ADVANCE = 0.66  # towards a step that is known to be too long
_FLAT_GRADIENT = 1e-5

Loss = Callable[[Floats], tuple[float, Floats]]  # returns a value and its gradient


class _Trial(NamedTuple):
    """The loss at one multiple of a step, and its slope along the step."""

    length: float
    value: float
    slope: float
    gradient: Floats


def minimise(loss: Loss, start: Floats, most_iterations: int, tolerance: float) -> Floats:
    """Stop when a step gains less than `tolerance` of the value."""
    point, (value, gradient) = start, loss(start)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    for _ in range(most_iterations):
        if np.abs(gradient).max() <= _FLAT_GRADIENT:
            break
        step = _newton_step(gradient, history) if history else -gradient / np.linalg.norm(gradient)
        found = _line_search(loss, point, step, _Trial(0, value, float(gradient @ step), gradient))
        step *= found.length
        point = point + step
        if value - found.value <= tolerance * max(abs(value), 1):
            break
        change = found.gradient - gradient
        history.append((step, change, float(step @ change)))
        value, gradient = found.value, found.gradient
    return point


def _newton_step(gradient: Floats, history: deque[tuple[Floats, Floats, float]]) -> Floats:
    """The two-loop recursion. `history` has each step, the gradient's change in it, and their product."""
    result, shares = -gradient, []
    for step, change, curvature in reversed(history):
        shares.append(step @ result / curvature)
        result -= shares[-1] * change
    _, change, curvature = history[-1]
    result *= curvature / (change @ change)
    for step, change, curvature in history:
        result += (shares.pop() - change @ result / curvature) * step
    return result


def _line_search(loss: Loss, point: Floats, step: Floats, start: _Trial) -> _Trial:
    """Moré and Thuente's search. Once there is an `other` length, the minimum is between it and the best."""
    best, length = start, 1.0
    other: float | None = None
    for _ in range(_MOST_TRIALS):
        value, gradient = loss(point + length * step)
        trial = _Trial(length, value, float(gradient @ step), gradient)
        gains = value <= start.value + _LEAST_GAIN * length * start.slope
        if gains and abs(trial.slope) <= _MOST_SLOPE * -start.slope:
            return trial
        # These are on a scale that is 0 at the best length so far, and 1 at this one.
        origin, span = best.length, length - best.length
        rise, first_slope, last_slope = value - best.value, best.slope * span, trial.slope * span
        if last_slope <= first_slope:  # the function is convex, so only rounding is left
            break
        cubic, secant = (
            _cubic_minimum(rise, first_slope, last_slope),
            first_slope / (first_slope - last_slope),
        )
        if rise > 0:
            quadratic = first_slope / (first_slope - rise) / 2
            share, other = min(cubic, (cubic + quadratic) / 2), length
        elif last_slope >= 0:
            share, other, best = min(cubic, secant), origin, trial
        elif other is None:
            share, best = _GROWTH, trial
        else:
            share, best = min(cubic, secant, 1 + _MOST_ADVANCE * (other - length) / span), trial
        length = origin + share * span
    return best


def _cubic_minimum(rise: float, first_slope: float, last_slope: float) -> float:
    """Of the cubic with this rise from 0 to 1, and these slopes there. It is infinite if none lies ahead."""
    theta = first_slope + last_slope - 3 * rise
    gamma = math.sqrt(max(0, theta**2 - first_slope * last_slope))
    place = (gamma - first_slope + theta) / (2 * gamma - first_slope + last_slope)
    return place if last_slope >= 0 or (gamma > 0 and place > 1) else math.inf
