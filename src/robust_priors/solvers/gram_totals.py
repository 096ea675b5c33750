"""The folds of a tall Gaussian sample, posed by subtracting Gram matrices."""

from functools import reduce

import numpy as np
from scipy.linalg import solve_triangular

from robust_priors._parallel import parallel_map
from robust_priors._typing import Floats, Indices
from robust_priors.solvers.design import Design, centre_in_place, gram_root, standard_deviations
from robust_priors.solvers.least_squares import LeastSquares
from robust_priors.solvers.sample import Sample

# A column that keeps less than this share of its sum of squares loses too many digits to a
# subtraction: it is constant in the rows that remain, or an outlier was taken away.
_CANCELLATION = 1e-3
# Entries of X multiplied at a time, though BLAS is slow on fewer rows than these.
_BLOCK_ENTRIES = 100_000
_FEWEST_BLOCK_ROWS = 1000
# Entries of X that are worth a thread.
_SHARE_ENTRIES = 2_000_000
# From this many rows to a column, compressing them serves even a single fit.
_ROWS_FOR_ONE_FIT = 20
# Rows whose mean is near enough to that of all.
_ROWS_FOR_SHIFT = 500


class GramTotals:
    """The second moments of a tall sample, from which any large subset's follow quickly."""

    def __init__(self, sample: Sample, n_jobs: int | None) -> None:
        self._sample, self._y = sample, sample.y[0] - sample.offset[0]
        # Moments about a point near the mean suffer no cancellation in a typical subset.
        some = slice(None, None, max(len(sample.X) // _ROWS_FOR_SHIFT, 1))
        table = np.column_stack([sample.X[some], self._y[some]])
        self._shift = np.append(0.0, centre_in_place(table, sample.weights[some]))
        n_shares = min(max(sample.X.size // _SHARE_ENTRIES, 1), 16)
        shares = np.array_split(np.arange(len(sample.X)), n_shares)
        parts = parallel_map(self._moments, shares, n_jobs if n_shares > 1 else None)
        self._totals: Floats = reduce(np.add, parts)

    @staticmethod
    def pays_for(sample: Sample, n_folds: int) -> bool:
        """Tell whether subtracting is possible, and faster than posing each fold anew."""
        n_rows, n_columns = sample.X.shape
        large_and_tall = n_rows > 2 * n_columns and n_rows * n_columns > 20_000
        earned_back = n_folds > 0 or n_rows > _ROWS_FOR_ONE_FIT * n_columns
        return large_and_tall and earned_back and sample.fit_intercept and not sample.is_sparse

    def problem(self, index: Indices) -> LeastSquares | None:
        """Compress the rows `index` to `columns + 1` rows; None if that would be inaccurate."""
        counts = np.bincount(index, minlength=len(self._sample.X))
        if counts.max() > 1:
            return None
        moments = self._totals - self._moments(np.flatnonzero(counts == 0))
        total_weight = moments[0, 0]
        if total_weight < _CANCELLATION * self._totals[0, 0]:
            return None
        means = moments[0, 1:] / total_weight
        gram = moments[1:, 1:] - total_weight * np.outer(means, means)
        if (gram.diagonal() < _CANCELLATION * self._totals.diagonal()[1:]).any():
            return None

        root, pivots = gram_root(gram[:-1, :-1])
        explained = solve_triangular(root[:, pivots], gram[pivots, -1], trans="T")
        # One more row carries the part of the response that no column explains.
        unexplained = np.sqrt(max(gram[-1, -1] - explained @ explained, 0.0))
        origin = self._shift[1:] + means
        design = Design(
            rows=np.vstack([root, np.zeros(root.shape[1])]),
            squares=gram.diagonal()[:-1],
            origin=origin[:-1],
            sd=standard_deviations(gram.diagonal()[:-1], total_weight),
            total_weight=float(total_weight),
        )
        return LeastSquares(design, np.append(explained, unexplained)[None], origin[-1:])

    def _moments(self, index: Indices) -> Floats:
        """Return the Gram matrix of the rows `index` of `[1, X, y - offset]`, less the shift."""
        X, weights = self._sample.X, self._sample.weights
        moments = np.zeros((len(self._shift), len(self._shift)))
        length = max(_BLOCK_ENTRIES // len(moments), _FEWEST_BLOCK_ROWS)
        room = np.empty((min(length, len(index)), len(moments)))
        for start in range(0, len(index), length):
            rows = index[start : start + length]
            table = room[: len(rows)]
            table[:, 0], table[:, 1:-1], table[:, -1] = 1.0, X[rows], self._y[rows]
            table -= self._shift
            if (weights[rows] != 1).any():
                table *= np.sqrt(weights[rows])[:, None]
            moments += table.T @ table
        return moments
