"""Minimising a smooth, strictly convex function with L-BFGS (Nocedal and Wright, algorithms 7.4 and 7.5).

scipy's L-BFGS-B takes nearly the same steps. But its bookkeeping for bounds costs as much as the regression's
loss does, and importing it takes longer than fitting a small log.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from motefuse.arrays import Floats

_MEMORY = 10  # the steps from which the curvature is estimated
_SUFFICIENT_DECREASE = 1e-3  # of the fall that the slope promises
_MOST_BACKTRACKS = 20
_FLAT_GRADIENT = 1e-5


def minimise(
    loss: Callable[[Floats], tuple[float, Floats]], start: Floats, most_iterations: int, tolerance: float
) -> Floats:
    """`loss` returns a value and its gradient. Stops when a step gains under `tolerance` of the value."""
    point, (value, gradient) = start, loss(start)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    for _ in range(most_iterations):
        if np.abs(gradient).max() <= _FLAT_GRADIENT:
            break
        step = _newton_step(gradient, history) if history else -gradient / np.linalg.norm(gradient)
        for _ in range(_MOST_BACKTRACKS):
            slope, (new_value, new_gradient) = float(gradient @ step), loss(point + step)
            if new_value <= value + _SUFFICIENT_DECREASE * slope:
                break
            step *= _shorter_share(new_value - value, slope, float(new_gradient @ step))
        else:
            break
        point = point + step
        if value - new_value <= tolerance * max(abs(value), 1):
            break
        change = new_gradient - gradient
        history.append((step, change, float(step @ change)))
        value, gradient = new_value, new_gradient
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


def _shorter_share(rise: float, first_slope: float, last_slope: float) -> float:
    """The share of a step that went too far to try next, by the first case of Moré and Thuente's search."""
    theta = first_slope + last_slope - 3 * rise
    gamma = np.sqrt(theta**2 - first_slope * last_slope)
    cubic = (gamma - first_slope + theta) / (2 * gamma - first_slope + last_slope)
    quadratic = first_slope / (first_slope - rise) / 2
    return float(min(cubic, (cubic + quadratic) / 2))
