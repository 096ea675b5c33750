"""Ordered classes, by proportional odds: `P(y <= k) = expit(thresholds[k] - eta)`.

The thresholds are profiled out. At every evaluation they are set to their best for the linear
predictor, so that solvers see a convex loss of that alone, whose rows are coupled.
"""

import math
from typing import Self

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.losses.base import LEAST_CURVATURE, Loss, compiled_helper, exp
from robust_priors.losses.binomial import log_expit

# The rows of `curvature` after the diagonal. By row: the curvature from the threshold above, and
# from that below. By threshold: its value, the factor L D L' of their tridiagonal Hessian, a
# workspace, and the weight of the class below.
_ABOVE, _BELOW, _THRESHOLDS, _PIVOTS, _LINKS, _STEP, _TOTALS = range(1, 8)
_TOLERANCE, _MOST_STEPS = 1e-10, 200


class Ordinal(Loss):
    """A grade. `extras` lists the classes that the rows have, and y holds positions in that."""

    __slots__ = ()

    grid_depth = 1e-4
    is_quantity = False
    couples_rows = True
    has_intercept = False
    curvature_depth = 8
    nuisance_row = _THRESHOLDS

    @classmethod
    def of(cls, classes: Indices, weights: Floats) -> Self:
        """Renumber the classes, so that none is empty."""
        present, positions = np.unique(classes, return_inverse=True)
        return cls(positions[None].astype(float), weights, present)

    def take(self, rows: Indices | Flags | slice) -> Self:
        return self.of(self.extras[self.y[0, rows].astype(np.intp)], self.weights[rows])

    @property
    def information(self) -> float:
        shares = np.bincount(self.y[0].astype(np.intp), self.weights) / self.weights.sum()
        return float(1 - np.sum(shares**3)) / 3 or 0.25

    @property
    def theta_unit(self) -> float:
        """Log odds have a natural scale. Grades tend to follow a column less than diagnoses do."""
        return 4.0

    @property
    def n_nuisance(self) -> int:
        return len(self.extras) - 1

    def held_out_deviance(
        self, eta: Floats, train: Indices, test: Indices, trained: Self, nuisance: Floats
    ) -> Floats:
        # A class that the training rows lack is scored as the next one that they have.
        present = np.unique(self.y[0, train])
        classes = np.minimum(present.searchsorted(self.y[0, test]), len(present) - 1)
        edges = np.pad(nuisance, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        chances = _log_chance(edges[:, classes], edges[:, classes + 1], eta[:, 0, test])
        return -2 * chances

    def differentiate(self, rows: slice, eta: Floats, gradient: Floats, curvature: Floats) -> None:
        last, thresholds, step = len(self.extras) - 1, curvature[_THRESHOLDS], curvature[_STEP]
        _start(self.y[0], self.weights, eta[0], last, curvature)
        for _ in range(_MOST_STEPS):
            _differentiate(self.y[0], self.weights, eta[0], last, gradient[0], curvature)
            _solve(last, curvature)
            length = 0.0
            for k in range(last):
                length = max(length, abs(step[k]))
            if not length > _TOLERANCE:
                return
            # This damping makes a logistic loss fall. No class may lose over half of its width.
            share = math.log1p(length) / length
            for k in range(1, last):
                if step[k] < step[k - 1]:
                    share = min(
                        share, (thresholds[k] - thresholds[k - 1]) / 2 / (step[k - 1] - step[k])
                    )
            for k in range(last):
                thresholds[k] += share * step[k]

    def add_hessian_product(
        self, rows: slice, curvature: Floats, source: int, direction: Floats, target: int,
        product: Floats,
    ) -> None:  # fmt: skip
        last, above, below, step = (
            len(self.extras) - 1,
            curvature[_ABOVE],
            curvature[_BELOW],
            curvature[_STEP],
        )
        step[: last + 1].fill(0.0)
        for i in range(len(product)):
            k, move = int(self.y[0, i]), math.sqrt(self.weights[i]) * direction[i]
            step[k] += above[i] * move
            step[max(k - 1, 0)] += below[i] * move
        _solve(last, curvature)
        for i in range(len(product)):
            k = int(self.y[0, i])
            followed = above[i] * step[k] + below[i] * step[max(k - 1, 0)]
            product[i] += curvature[0, i] * direction[i] - math.sqrt(self.weights[i]) * followed


def log_probabilities(eta: Floats, thresholds: Floats) -> Floats:
    """Return those of each class: (rows, classes)."""
    edges = np.concatenate([[-np.inf], thresholds, [np.inf]])
    return _log_chance(edges[:-1], edges[1:], eta[:, None])


def _log_chance(lower: Floats, upper: Floats, eta: Floats) -> Floats:
    """Return `log(expit(upper - eta) - expit(lower - eta))`, without the subtraction."""
    return log_expit(upper - eta) + log_expit(eta - lower) + np.log(-np.expm1(lower - upper))


@compiled_helper
def _start(y: Floats, weights: Floats, eta: Floats, last: int, curvature: Floats) -> None:
    """Put each threshold at its log odds without predictors, past its classes' mean predictor."""
    totals, sums = curvature[_TOTALS], curvature[_STEP]
    totals[: last + 1].fill(0.0)
    sums[: last + 1].fill(0.0)
    below, above, middle = 0.0, 0.0, -np.inf
    for i in range(len(y)):
        totals[int(y[i])] += weights[i]
        sums[int(y[i])] += weights[i] * eta[i]
        above += weights[i]
    for k in range(last):
        below, above = below + totals[k], above - totals[k]
        middle = max(middle, (sums[k] / totals[k] + sums[k + 1] / totals[k + 1]) / 2)
        curvature[_THRESHOLDS, k] = middle + math.log(below / above)


@compiled_helper
def _differentiate(
    y: Floats, weights: Floats, eta: Floats, last: int, gradient: Floats, curvature: Floats
) -> None:
    """Fill in the rows' derivatives, and the thresholds' downhill gradient and factor."""
    thresholds, pivots, links = curvature[_THRESHOLDS], curvature[_PIVOTS], curvature[_LINKS]
    downhill = curvature[_STEP]
    pivots[: last + 1].fill(LEAST_CURVATURE)
    downhill[: last + 1].fill(0.0)
    for i in range(len(y)):
        k, before = int(y[i]), max(int(y[i]) - 1, 0)
        higher = 1 / (1 + exp(thresholds[k] - eta[i])) if k < last else 0.0
        lower = 1 / (1 + exp(eta[i] - thresholds[before])) if k > 0 else 0.0
        above, below = higher * (1 - higher), lower * (1 - lower)
        gradient[i], curvature[0, i] = higher - lower, max(above + below, LEAST_CURVATURE)
        curvature[_ABOVE, i], curvature[_BELOW, i] = above, below
        downhill[k] += weights[i] * higher
        downhill[before] -= weights[i] * lower
        pivots[k] += weights[i] * above
        pivots[before] += weights[i] * below
    for k in range(1, last):
        # A middle class pushes its two thresholds apart.
        odds = 1 / math.expm1(thresholds[k] - thresholds[k - 1])
        push = curvature[_TOTALS, k] * odds
        downhill[k] += push
        downhill[k - 1] -= push
        rest, coupling = pivots[k - 1], push * (1 + odds)
        pivots[k - 1] = rest + coupling
        links[k] = -coupling / pivots[k - 1]
        pivots[k] -= links[k] * rest


@compiled_helper
def _solve(last: int, curvature: Floats) -> None:
    """Multiply the workspace by the inverse of the thresholds' Hessian."""
    pivots, links, values = curvature[_PIVOTS], curvature[_LINKS], curvature[_STEP]
    for k in range(1, last):
        values[k] -= links[k] * values[k - 1]
    values[last] = 0.0
    for k in range(last - 1, -1, -1):
        values[k] = values[k] / pivots[k] - (links[k + 1] * values[k + 1] if k + 1 < last else 0.0)
