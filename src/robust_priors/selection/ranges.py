"""The range of each column, and the cells that lie far outside it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.rules import RULES
from robust_priors.solvers.sample import Sample

# Rounding error as a share of a value, after some sums or a text file with 15 digits.
_DOUBLE_ROUNDING, _SINGLE_ROUNDING = 1e-13, 1e-6
# NumPy reduces short rows slowly, so rows are joined to about this length, in blocks that stay
# in cache.
_JOINED_ENTRIES, _BLOCK_ROWS = 4096, 64
# A first look at a column takes this many rows, but no fewer than one in so many.
_GLANCE_ROWS, _LONGEST_STRIDE = 128, 32
# Steps from the middle of those rows to the end of a skewed tail.
_WIDENINGS = 3
# Enough rows to tell the range of a fit's predictions.
_COMPARED_ROWS = 300


class Range(NamedTuple):
    """Each column's least and greatest value."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, X: Any, *, skip_nan: bool = False) -> "Range":
        """Measure a dense or sparse matrix. A NaN that is not skipped becomes both ends."""
        if not isinstance(X, np.ndarray):
            X = X.tocsc()
            return cls(X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel())
        least, most = (np.fmin, np.fmax) if skip_nan else (np.minimum, np.maximum)
        joined = max(_JOINED_ENTRIES // X.shape[1], 1)
        length = joined * _BLOCK_ROWS
        if joined == 1 or len(X) < length or not X.flags.c_contiguous:
            return cls(least.reduce(X), most.reduce(X))
        low, high = np.tile(X[0], (2, joined))
        for start in (*range(0, len(X) - length, length), len(X) - length):
            block = X[start : start + length].reshape(_BLOCK_ROWS, -1)
            least(low, least.reduce(block), out=low)
            most(high, most.reduce(block), out=high)
        return cls(least.reduce(low.reshape(joined, -1)), most.reduce(high.reshape(joined, -1)))

    def fences(self) -> "Range":
        """Return the limits beyond which a new cell is an outlier."""
        margin = RULES.outlier_gap * (self.high - self.low)
        return Range(self.low - margin, self.high + margin)

    def holds(self, X: Any) -> bool:
        """Tell whether every cell of a dense or sparse matrix is a number within the range."""
        if not isinstance(X, np.ndarray) or X.size > _JOINED_ENTRIES:
            X = np.array(Range.of(X))
        return bool(np.count_nonzero((self.low <= X) & (self.high >= X)) == X.size)

    def exceeded_by(self, other: "Range") -> Flags:
        """Mark the columns in which `other` reaches further."""
        return (other.low < self.low) | (other.high > self.high)

    def rounding_only(self) -> Flags:
        """Mark the columns that vary by nothing but rounding error, as a column of totals does."""
        width, size = self.high - self.low, np.abs(self.high)
        narrow = (width <= _SINGLE_ROUNDING * np.maximum(size, 1)) & (width > 0)
        if np.count_nonzero(narrow):
            ends = np.array(self)
            with np.errstate(over="ignore"):
                single = (ends.astype(np.float32) == ends).all(axis=0) & (ends % 1).any(axis=0)
            # Shares that were rounded before they were summed, and totals less their own value.
            total = np.isin(np.round(self.high, 4), (1, 100))
            remainder = (width <= _DOUBLE_ROUNDING) & ~(ends * 2.0**54 % 1).any(axis=0)
            relative = np.where(single | total, _SINGLE_ROUNDING, _DOUBLE_ROUNDING)
            narrow &= remainder | (width <= relative * size)
        return narrow


class Outliers(NamedTuple):
    """Cells that lie far outside the range of the others in their column."""

    column: int
    rows: Indices
    values: Floats
    low: float  # of the others
    high: float


def find_outliers(X: Any, whole: Range | None = None) -> list[Outliers]:
    """Search a dense or sparse matrix whose range is `whole`. NaN is skipped."""
    if not isinstance(X, np.ndarray):
        # A column of mostly zeros has too few cells to call one of them a slip.
        full = np.flatnonzero(2 * np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0])
        found = find_outliers(X[:, full].toarray()) if full.size else []
        return [each._replace(column=int(full[each.column])) for each in found]
    outliers = []
    for column in doubtful_columns(X, whole).tolist():
        values = X[:, column].copy()
        if ordinary := _ordinary_range(np.sort(values[~np.isnan(values)])):
            rows = np.flatnonzero((values < ordinary[0]) | (values > ordinary[1]))
            outliers.append(Outliers(column, rows, values[rows], *ordinary))
    return outliers


def doubtful_columns(X: Floats, whole: Range | None = None) -> Indices:
    """Return the columns that a glance at some rows cannot clear of outliers."""
    glance = np.sort(X[:: min(len(X) // _GLANCE_ROWS + 1, _LONGEST_STRIDE)], axis=0)
    whole, outer = whole or Range.of(X, skip_nan=True), int(RULES.most_outliers * len(glance))
    # The middle of the rows is ordinary, and so is what lies within its fences.
    low, high = Range(glance[outer], glance[-1 - outer]).fences()
    cleared = (low <= whole.low) & (whole.high <= high)
    for _ in range(_WIDENINGS):
        if cleared.all():
            break
        within = np.where((low <= glance) & (glance <= high), glance, np.nan)
        low, high = Range.of(within, skip_nan=True).fences()
        cleared = (low <= whole.low) & (whole.high <= high)
    else:
        # A column of two values, such as a level's, has no range to lie outside.
        ends = (glance == whole.low, glance == whole.high)
        two_valued = (ends[0] | ends[1] | np.isnan(glance)).all(axis=0)
        cleared |= two_valued & ends[0].any(axis=0) & ends[1].any(axis=0)
    return np.flatnonzero(~cleared)


def _ordinary_range(values: Floats) -> tuple[float, float] | None:
    """Return the range of sorted values without their outliers, or None if they have none."""
    n_outer = int(RULES.most_outliers * len(values))
    if not n_outer:
        return None
    first, last = n_outer, len(values) - 1 - n_outer
    # The range grows from the middle until the next cell on each side is past its fences.
    while True:
        fences = Range(values[first], values[last]).fences()
        wider = (
            int(values.searchsorted(fences.low)),
            int(values.searchsorted(fences.high, "right") - 1),
        )
        if wider == (first, last):
            if last - first + 1 == len(values):
                return None
            inside = values[first : last + 1]
            if np.count_nonzero(inside != values[len(values) // 2]) >= RULES.fewest_in_range:
                return float(inside[0]), float(inside[-1])
            # So few cells tell no range, and the nearest one outside joins them.
            below = values[first] - values[first - 1] if first else np.inf
            above = values[last + 1] - values[last] if last + 1 < len(values) else np.inf
            wider = (first - 1, last) if below < above else (first, last + 1)
        first, last = wider


def lone_outliers(found: Sequence[Outliers]) -> list[Outliers]:
    """Return those that may be slips, and not one of many that agree, as a high dose's do."""
    lone = []
    for column, rows, values, low, high in found:
        while values.size:
            gap = RULES.outlier_gap * (high - low)
            below, above = np.minimum(
                [np.sum(values < low), np.sum(values > high)], RULES.most_agreeing
            )
            agrees = (low - gap * below <= values) & (values <= high + gap * above)
            if not agrees.any():
                lone.append(Outliers(column, rows, values, low, high))
                break
            low, high = min(low, values[agrees].min()), max(high, values[agrees].max())
            rows, values = rows[~agrees], values[~agrees]
    return lone


def scored_rows(sample: Sample, outliers: Sequence[Outliers] | None) -> Flags:
    """Leave out the rows with the worst outliers of X or of the response, unless those are None.

    An outlier may be real or a slip. Either way, its held-out loss could outweigh all other rows'.
    """
    scored = np.ones(len(sample.weights), bool)
    if outliers is not None and sample.loss.is_quantity:
        outliers = [*outliers, *find_outliers(sample.net_response[:, None])]
    if not outliers:
        return scored
    gaps = np.zeros(len(scored))
    for _, rows, values, low, high in outliers:
        gaps[rows] = np.maximum(gaps[rows], np.maximum(values - high, low - values) / (high - low))
    count = min(np.count_nonzero(gaps), math.ceil(RULES.most_unscored * len(gaps)))
    scored[np.argsort(-gaps)[:count]] = False
    return scored


def cancels_outliers(coef: Floats, X: Any, outliers: Sequence[Outliers]) -> Flags:
    """Mark the fits (thetas, predictors, columns) that cancel an outlier by other cells.

    A level that only the outlier's row holds can do that, with an absurd coefficient that no
    held-out row tests. It shows once the outlier is moved among its column's other values: the
    row's prediction then leaves the range of all others.
    """
    rows = np.unique(np.concatenate([each.rows for each in outliers]))
    others = np.setdiff1d(np.arange(X.shape[0]), rows)
    if len(others) <= len(rows):
        return np.zeros(len(coef), bool)
    flat = coef.reshape(-1, coef.shape[-1])
    with np.errstate(over="ignore", invalid="ignore"):
        usual = X[others[:: len(others) // _COMPARED_ROWS + 1]] @ flat.T
        actual = X[rows] @ flat.T
        mended = actual.copy()
        for column, where, values, low, high in outliers:
            mended[rows.searchsorted(where)] += np.outer((low + high) / 2 - values, flat[:, column])
        middle, width = (usual.max(axis=0) + usual.min(axis=0)) / 2, np.ptp(usual, axis=0)
        leaves = (
            np.abs(mended - middle) > np.maximum(np.abs(actual - middle), width / 2) + width / 2
        )
    return (leaves & (width > 0)).any(axis=0).reshape(len(coef), -1).any(axis=1)
