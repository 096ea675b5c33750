"""Prediction intervals from held-out residuals.

A residual is the root of a row's deviance. An interval holds every response whose residual would
be no larger than a quantile of those, so it is lopsided and bounded as its family is.
"""

import numpy as np
from scipy.special import stdtrit

from robust_priors._typing import Floats
from robust_priors.losses import Loss

# Enough to interpolate between, and few enough that a model file holds a summary, not the rows.
_MOST_QUANTILES = 100
# Past the largest residual, the tail is that of Student's t with these degrees of freedom.
_TAIL_DEGREES = 5
# No interval reaches further than this on the scale of the link.
_FURTHEST, _HALVINGS = 40.0, 50


def residual_quantiles(loss: Loss, eta: Floats, n_observations: float) -> Floats:
    """Return levels, and the residual that a new row stays within at each: (2, quantiles).

    Of `n` exchangeable residuals, the `k`-th smallest bounds a new one with a chance of
    `k / (n + 1)`.
    """
    if loss.weights_are_trials:
        # A new row is one share, whatever its number of trials.
        loss = loss._replace(weights=np.ones(len(loss.weights)))
        n_observations = len(loss.weights)
    residuals = np.sqrt(np.maximum(loss.deviance(eta), 0))
    order, count = residuals.argsort(), min(n_observations, max(loss.weights.sum(), len(residuals)))
    levels = loss.weights[order].cumsum() / loss.weights.sum() * count / (count + 1)
    if len(levels) <= _MOST_QUANTILES:
        return np.array([levels, residuals[order]])
    kept = levels[-1] * np.sin(np.linspace(0, np.pi / 2, _MOST_QUANTILES + 1)[1:])
    return np.array([kept, np.interp(kept, levels, residuals[order])])


def response_interval(
    family: type[Loss], dispersion: float | None, eta: Floats, quantiles: Floats, level: float
) -> Floats:
    """Return the ends (rows, 2) for the linear predictors `eta` (1, rows)."""
    levels, residuals = np.pad(quantiles, [(0, 0), (1, 0)])
    size = np.interp(level, levels, residuals)
    if level > levels[-1]:
        size *= np.divide(*stdtrit(_TAIL_DEGREES, (1 + np.array([level, levels[-1]])) / 2))
    sides = np.tile([-1.0, 1.0], eta.shape[1])
    eta, reach = eta.repeat(2, axis=1), size
    if not family.is_quadratic:
        reach, ones = np.zeros(len(sides)), np.ones(len(sides))
        for step in _FURTHEST / 2 ** np.arange(1, _HALVINGS):
            trial = family(family.mean(eta + sides * (reach + step)), ones, dispersion)
            reach += step * (trial.deviance(eta) <= size**2)
        # Such an interval holds the very end of the scale, such as a count of 0.
        reach[reach > _FURTHEST - 1] = np.inf
    return family.mean(eta + sides * reach).reshape(-1, 2)
