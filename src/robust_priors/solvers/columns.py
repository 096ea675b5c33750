"""A design as kernels take it: dense or sparse, with one interface.

Column 0 is the intercept's. All columns are multiplied by the root weights.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers.compiled import allow_method
from robust_priors.solvers.sparse import SparseRows
from robust_priors.solvers.vectors import add_combination, add_scaled, inner


class Columns(Protocol):
    """The products that an objective needs, for one linear predictor and the rows from `start`."""

    @allow_method
    def combine(self, predictor: int, start: int, x: Floats, values: Floats) -> None:
        """Add the columns times `x` to `values`."""

    @allow_method
    def project(self, predictor: int, start: int, values: Floats, sums: Floats) -> None:
        """Add each column's inner product with `values` to `sums`."""


class DenseColumns(NamedTuple):
    """Loops run along the rows, so that they vectorise however few the columns are."""

    values: Floats  # (predictors, columns, rows), C-contiguous; one set may serve all predictors

    def combine(self, predictor: int, start: int, x: Floats, values: Floats) -> None:
        add_combination(values, 1.0, self.values[predictor % len(self.values)], start, x)

    def project(self, predictor: int, start: int, values: Floats, sums: Floats) -> None:
        # Four columns at a time spare loads.
        columns = self.values[predictor % len(self.values)]
        fours = len(sums) - len(sums) % 4
        for j in range(0, fours, 4):
            a, b = columns[j, start:], columns[j + 1, start:]
            c, d = columns[j + 2, start:], columns[j + 3, start:]
            sa, sb, sc, sd = sums[j], sums[j + 1], sums[j + 2], sums[j + 3]
            for i in range(len(values)):
                sa += a[i] * values[i]
                sb += b[i] * values[i]
                sc += c[i] * values[i]
                sd += d[i] * values[i]
            sums[j], sums[j + 1], sums[j + 2], sums[j + 3] = sa, sb, sc, sd
        for j in range(fours, len(sums)):
            sums[j] += inner(values, columns[j, start:])


class SparseColumns(NamedTuple):
    """Compressed columns, each less its `origin` times the intercept's. Products take all rows."""

    starts: Indices  # like `origin`, without the intercept's column
    rows: Any  # unsigned, which spares the kernels a test for negative positions
    values: Floats
    origin: Floats
    root_weights: Floats

    @classmethod
    def of(cls, matrix: SparseRows) -> "SparseColumns":
        """Share the values of `matrix`."""
        values = matrix.values
        starts, rows = values.indptr.astype(np.intp), values.indices.astype("u4")
        return cls(starts, rows, values.data, matrix.origin, matrix.root_weights)

    def combine(self, predictor: int, start: int, x: Floats, values: Floats) -> None:
        add_scaled(values, self.root_weights, x[0] - inner(self.origin, x[1:]))
        for j in range(len(self.origin)):
            coef = x[1 + j]
            if coef != 0:
                for k in range(np.uintp(self.starts[j]), np.uintp(self.starts[j + 1])):
                    values[self.rows[k]] += coef * self.values[k]

    def project(self, predictor: int, start: int, values: Floats, sums: Floats) -> None:
        total = inner(self.root_weights, values)
        sums[0] += total
        for j in range(len(self.origin)):
            product = -total * self.origin[j]
            for k in range(np.uintp(self.starts[j]), np.uintp(self.starts[j + 1])):
                product += self.values[k] * values[self.rows[k]]
            sums[1 + j] += product
