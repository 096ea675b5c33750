"""Predicting the next point of a ridge path from the last few, by Newton's divided differences."""

from robust_priors._typing import Floats
from robust_priors.solvers.compiled import add_scaled, assign, subroutine, weighted_norm

# The most points from which the next is predicted.
HISTORY = 6


@subroutine
def record(differences: Floats, log_thetas: Floats, t: int, point: Floats) -> None:
    """Update the `differences` (HISTORY, entries), over log theta, to end at the `point` of `t`."""
    for k in range(len(point)):
        value = point[k]
        for order in range(min(t + 1, HISTORY)):
            value, differences[order, k] = value - differences[order, k], value
            if order < t:
                value /= log_thetas[t] - log_thetas[t - 1 - order]


@subroutine
def extrapolate(
    differences: Floats, log_thetas: Floats, t: int, mean_squares: Floats, point: Floats
) -> None:
    """Fill in the `point` of `t`, with the terms of the series for as long as they shrink.

    The first entries, one for each of `mean_squares`, measure a term.
    """
    assign(point, differences[0])
    product, previous = 1.0, 1.0
    for order in range(1, min(t, HISTORY)):
        product *= log_thetas[t] - log_thetas[t - order]
        term = abs(product) * weighted_norm(differences[order], mean_squares)
        # A repeated theta makes the term NaN, which ends the series too.
        if not term < previous:
            return
        add_scaled(point, differences[order], product)
        previous = term
