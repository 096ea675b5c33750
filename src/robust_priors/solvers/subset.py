"""The design of some rows, as a view of the design of all."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers.design import (
    Design,
    column_squares,
    standard_deviations,
    weighted_design,
)
from robust_priors.solvers.sample import Sample

# A column that keeps less than this share of its sum of squares loses too many digits to a
# subtraction: it is constant in the rows that remain, or an outlier was taken away.
CANCELLATION = 1e-3


@dataclass(frozen=True)
class RowSubset:
    """The matrix `values[index] - outer(root_weights, shift)`, as far as products need it."""

    values: Floats
    index: Indices
    root_weights: Floats
    shift: Floats
    varies: Floats  # 0 for a column that is constant in these rows, else 1

    # Makes NumPy hand `array @ self` to `__rmatmul__`.
    __array_ufunc__ = None

    def __array__(self, *arguments: Any, **settings: Any) -> Floats:
        return (self.values[self.index] - np.outer(self.root_weights, self.shift)) * self.varies

    def __matmul__(self, coef: Floats) -> Floats:
        coef = coef * self.varies[:, None]
        return (self.values @ coef)[self.index] - np.outer(self.root_weights, self.shift @ coef)

    def __rmatmul__(self, series: Floats) -> Floats:
        padded = np.zeros((*series.shape[:-1], len(self.values)))
        padded[..., self.index] = series
        shifts = np.multiply.outer(series @ self.root_weights, self.shift)
        return (padded @ self.values - shifts) * self.varies


def design_without(whole: Design, sample: Sample, kept: Indices, removed: Indices) -> Design:
    """Return the centred design of the rows `kept`, at the cost of reading only the others."""
    weights, gone = sample.weights[kept], whole.rows[removed]
    total_weight = float(weights.sum())
    shift = np.sqrt(sample.weights[removed]) @ gone / -total_weight
    squares = whole.squares - column_squares(gone) - total_weight * shift**2
    if (inexact := np.flatnonzero(squares < CANCELLATION * whole.squares)).size:
        squares[inexact] = weighted_design(
            sample.X[:, inexact], kept, weights, centred=True
        ).squares
    rows = RowSubset(whole.rows, kept, np.sqrt(weights), shift, 1.0 * (squares > 0))
    sd = standard_deviations(squares, total_weight)
    return Design(rows, squares, whole.origin + shift, sd, total_weight)
