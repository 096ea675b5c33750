"""Predicting the next point of a path from the last few, by Newton's divided differences.

A point is a solution followed by the loss's gradient there. As far as the loss is quadratic, the
predicted gradient is exactly that at the predicted solution, and costs no pass over the rows.
"""

from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats
from robust_priors.solvers.compiled import inlined
from robust_priors.solvers.objective import Iterate, Objective
from robust_priors.solvers.vectors import add_scaled, assign, weighted_inner

# A ridge path is smooth in log theta. A lasso's is straight in theta, but only between its kinks.
_SMOOTH_POINTS, _KINKED_POINTS = 6, 2


class History(NamedTuple):
    """The last points of a path."""

    positions: Floats  # (thetas,): the variable in which the path is smooth
    differences: Floats  # (orders, 2 * coordinates)

    @classmethod
    def empty(cls, thetas: Floats, size: int, *, kinked: bool) -> "History":
        """Return the history of a path of `size` coordinates that is yet to start."""
        if kinked:
            return cls(thetas, np.zeros((_KINKED_POINTS, 2 * size)))
        positions = np.log(np.maximum(thetas, np.finfo(float).tiny))
        return cls(positions, np.zeros((_SMOOTH_POINTS, 2 * size)))


@inlined
def record(history: History, t: int, iterate: Iterate) -> None:
    """Add the solution at the position `t`."""
    positions, differences = history
    size = len(iterate.x)
    for j in range(2 * size):
        value = iterate.x[j] if j < size else iterate.gradient[j - size]
        for order in range(min(t + 1, len(differences))):
            value, differences[order, j] = value - differences[order, j], value
            if order < min(t, len(differences) - 1):
                value /= positions[t] - positions[t - 1 - order]


@inlined
def extrapolate(history: History, t: int, objective: Objective, iterate: Iterate) -> bool:
    """Move from the last solution toward that at `t`, by as many terms of the series as shrink.

    Returns whether it could, without meeting a kink or a bound. If not, the gradient is wrong.
    """
    positions, differences = history
    x, last = iterate.x, differences[0]
    limit = np.inf if objective.is_quadratic else 1.0
    product, previous = 1.0, limit
    for order in range(1, min(t, len(differences))):
        product *= positions[t] - positions[t - order]
        term = differences[order]
        square = product**2 * weighted_inner(term, term, objective.mean_squares)
        # A repeated theta makes the term NaN, which ends the series too.
        if not square < previous:
            break
        add_scaled(x, term, product)
        add_scaled(iterate.gradient, term[len(x) :], product)
        previous = square
    # A coordinate that rests at a kink or a bound stays there, and none passes one.
    l1, _, lower, upper = objective.penalty
    whole = previous < limit
    for j in range(len(x)):
        allowed = min(max(x[j], lower[j]), upper[j])
        if not lower[j] < last[j] < upper[j]:
            allowed = last[j]
        elif l1[j] > 0 and x[j] * last[j] <= 0:
            allowed = min(max(0.0, lower[j]), upper[j])
        whole, x[j] = whole and allowed == x[j], allowed
    return whole


@inlined
def go_back(history: History, iterate: Iterate) -> None:
    """Return to the last solution."""
    assign(iterate.x, history.differences[0])
    assign(iterate.gradient, history.differences[0, len(iterate.x) :])
