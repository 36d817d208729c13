"""L-BFGS in single precision (Nocedal and Wright, Numerical Optimization, algorithm 7.4).

scipy's works in double precision and allows for bounds. With the 200,000 weights of an n-gram
head, its own steps cost more than the objective does: see `benchmarks.solvers`.
"""

from collections import deque
from collections.abc import Callable

from harness_plugin.core.arrays import Floats
from harness_plugin.methods._shared.base import check_converged

Objective = Callable[[Floats], tuple[float, Floats]]
"""From a point to the value and the gradient there."""

# The last few steps describe the curvature well enough, and each costs four passes over the point.
_MEMORY = 5
_MAX_EVALUATIONS = 1000
# A step is taken if it gains this share of what the slope promised (Armijo's condition).
_SUFFICIENT_GAIN = 1e-4


def minimise(objective: Objective, start: Floats, *, tolerance: float) -> Floats:
    """For a strictly convex objective whose curvature is about 1 along each axis. It stops where
    the next step promises to gain less than `tolerance`."""
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    point = start
    value, gradient = objective(point)
    step, converged = gradient, float(gradient @ gradient) / 2 < tolerance
    for _ in range(_MAX_EVALUATIONS):
        if converged:
            break
        slope = float(gradient @ step)
        new_value, new_gradient = objective(point - step)
        if not new_value <= value - _SUFFICIENT_GAIN * slope:
            # To the bottom of the parabola through what is known, but never to a tiny step.
            step = step * max(0.1, slope / (2 * (new_value - value + slope) + 1e-30))
            continue
        change = gradient - new_gradient
        if (curvature := float(step @ change)) > 0:
            history.append((step, change, curvature))
        point, value, gradient = point - step, new_value, new_gradient
        step = _newton_step(gradient, history)
        converged = float(gradient @ step) / 2 < tolerance
    check_converged(converged)
    return point


def _newton_step(gradient: Floats, history: deque[tuple[Floats, Floats, float]]) -> Floats:
    """The gradient times the inverse Hessian that the last steps suggest."""
    result, shares = gradient.copy(), []
    for step, change, curvature in reversed(history):
        shares.append(float(step @ result) / curvature)
        result -= shares[-1] * change
    if history:
        _, change, curvature = history[-1]
        result *= curvature / float(change @ change)
    for (step, change, curvature), share in zip(history, reversed(shares), strict=True):
        result += (share - float(change @ result) / curvature) * step
    return result
