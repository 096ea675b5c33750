"""What Newton's method minimises, and its derivatives along the columns, compiled.

At each theta the objective is, over `lower <= x <= upper`,

    deviance / 2 + theta * sum_j (l1_j * |x_j| + l2_j / 2 * x_j**2)

`x` is flat: for each linear predictor in turn, its intercept and then its coefficients. The
predictor is `offset + x @ columns / root_weights`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from robust_priors._typing import Floats
from robust_priors.losses.base import COMPILED_HELPERS, Loss
from robust_priors.solvers.compiled import (
    allow_function,
    allow_method,
    inlined,
    lean_kernel,
    subroutine,
)
from robust_priors.solvers.penalty import Penalty

for _helper in COMPILED_HELPERS:
    allow_function(_helper)
allow_method(Loss.derivatives)
allow_method(Loss.differentiate)
allow_method(Loss.add_hessian_product)

# Where all rows have saturated, gaps are measured against this share of the null information.
_LEAST_INFORMATION = 1e-10

_PROGRESS = np.dtype(
    [
        ("curvature", float),  # summed over the weighted rows, and averaged over the predictors
        ("stride", float),  # how far a predictor moved between the last two thetas
        ("drift", float),  # a bound on how far any predictor has moved since a method reset this
    ]
)


class Objective(NamedTuple):
    """A loss along some columns, and a penalty. Every array is C-contiguous and writable."""

    columns: Any  # `Columns`
    loss: Loss
    offset: Floats  # (predictors, rows)
    root_weights: Floats
    penalty: Penalty  # flat, like x
    mean_squares: Floats  # of the columns; flat, like x
    information: float  # the summed curvature of the model without predictors
    is_quadratic: bool
    block_rows: int  # handled at a time, so that they stay in cache between two products


class Iterate(NamedTuple):
    """A point, and the loss's derivatives at the last evaluation."""

    x: Floats
    gradient: Floats  # like x. A step turns it into its quadratic model's.
    before: Floats  # x before the last step
    eta: Floats  # (predictors, rows)
    row_gradient: Floats  # (predictors, rows), multiplied by the root weights
    curvature: Floats  # as `Loss.differentiate` leaves it
    workspace: Floats  # (predictors, rows)
    progress: Any  # one record of `_PROGRESS`

    @classmethod
    def at(cls, start: Floats, objective: Objective) -> "Iterate":
        """Return a point that is yet to be evaluated."""
        n_predictors, n_rows = objective.offset.shape
        rows = np.zeros((3, n_predictors, n_rows))
        curvature = np.empty((objective.loss.curvature_depth * n_predictors, n_rows))
        progress = np.array([(objective.information, 0.0, np.inf)], _PROGRESS)
        x, gradient, before = np.array([start] * 3)
        return cls(x, gradient, before, rows[0], rows[1], curvature, rows[2], progress)


@inlined
def evaluate(objective: Objective, iterate: Iterate) -> float:
    """Differentiate at `x`. Return how far the predictors moved, or 0 for a quadratic loss."""
    n_predictors, n_rows = iterate.eta.shape
    width = len(iterate.x) // n_predictors
    iterate.gradient.fill(0.0)
    # Positive floats are ordered as their bits are, and only a maximum of integers vectorises.
    move_bits, total = np.int64(0), 0.0
    for start in range(0, n_rows, objective.block_rows):
        rows = slice(start, start + objective.block_rows)
        root_weights = objective.root_weights[rows]
        values = iterate.workspace[0, : len(root_weights)]
        for k in range(n_predictors):
            values.fill(0.0)
            objective.columns.combine(k, start, iterate.x[k * width : (k + 1) * width], values)
            eta, offset = iterate.eta[k, rows], objective.offset[k, rows]
            for i in range(len(values)):
                moved = offset[i] + values[i] / root_weights[i]
                move_bits = max(move_bits, np.float64(abs(moved - eta[i])).view(np.int64))
                eta[i] = moved
        objective.loss.differentiate(rows, iterate.eta, iterate.row_gradient, iterate.curvature)
        for k in range(n_predictors):
            gradient, curvature = iterate.row_gradient[k, rows], iterate.curvature[k, rows]
            for i in range(len(gradient)):
                gradient[i] *= root_weights[i]
                total += root_weights[i] ** 2 * curvature[i]
            sums = iterate.gradient[k * width : (k + 1) * width]
            objective.columns.project(k, start, gradient, sums)
    move = 0.0 if objective.is_quadratic else np.int64(move_bits).view(np.float64)
    progress = iterate.progress[0]
    progress.curvature = max(total / n_predictors, _LEAST_INFORMATION * objective.information)
    progress.drift += move
    return move


@subroutine
def gradient_unit(mean_square: float, ridge: float, curvature: float) -> float:
    """Return the gradient of one coordinate that alone amounts to a gap of 1."""
    return math.sqrt(curvature * (mean_square * curvature + ridge))


def residuals(loss: Loss, eta: Floats) -> Floats:
    """Return minus each row's unweighted gradient, in the shape of `eta` (..., predictors, rows).

    Under a canonical link, that is the response less its mean.
    """
    stack = np.ascontiguousarray(eta).reshape(-1, *eta.shape[-2:])
    gradient = np.empty_like(stack)
    _gradients(
        loss, stack, gradient, np.empty((loss.curvature_depth * stack.shape[1], eta.shape[-1]))
    )
    return np.negative(gradient, out=gradient).reshape(eta.shape)


def nuisance(loss: Loss, eta: Floats) -> Floats:
    """Return what the loss profiles out, for each of `eta` (candidates, predictors, rows)."""
    found = np.empty((len(eta), loss.n_nuisance))
    gradient, curvature = np.empty(eta[:1].shape), np.empty((loss.curvature_depth, eta.shape[-1]))
    for row, values in zip(found if loss.n_nuisance else (), eta, strict=False):
        _gradients(loss, np.ascontiguousarray(values[None]), gradient, curvature)
        row[:] = curvature[loss.nuisance_row, : len(row)]
    return found


@lean_kernel
def _gradients(loss: Loss, eta: Floats, gradient: Floats, curvature: Floats) -> None:
    for t in range(len(eta)):
        loss.differentiate(slice(0, eta.shape[2]), eta[t], gradient[t], curvature)
