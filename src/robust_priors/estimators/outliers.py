"""Naming the cells that lie far outside the range of the others."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from robust_priors._messages import listing
from robust_priors._typing import Floats, Indices
from robust_priors.selection.ranges import Range, find_outliers

_MOST_COLUMNS_NAMED = 5
# The longest tails of real measurements seldom reach this many ranges beyond the other cells.
_GROSS_GAP = 4.0
_CODES = [10**digits - below for digits in range(1, 7) for below in (1, 2)]


class RangeWarning(UserWarning):
    """A cell lies far outside the range of its column, as a slip or a code for missing does."""


def describe_outliers(
    X: Any, names: Sequence[str], rows: Indices, extent: Range | None = None
) -> list[str]:
    """Return a sentence for each column of X that has outliers. `rows` numbers the rows of X."""
    if not isinstance(X, np.ndarray):
        # A column of mostly zeros has no range to speak of.
        full = np.flatnonzero(2 * np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0])
        if not full.size:
            return []
        X, names, extent = X[:, full].toarray(), [names[j] for j in full.tolist()], None
    return [
        f"{_cells(names[column], X[where, column], rows[where])}, but its other values run from "
        f"{low:g} to {high:g}."
        for column, where, low, high in find_outliers(X, extent or Range.of(X, skip_nan=True))
        if _is_suspect(X[where, column], low, high)
    ]


def warn_of_outliers(sentences: Sequence[str]) -> None:
    """Pass on what `describe_outliers` found to the caller of `fit`."""
    if sentences:
        remedy = "Correct any slip or code for missing: one such cell can hide an effect."
        warnings.warn(f"{abridged(sentences)} {remedy}", RangeWarning, stacklevel=3)


def abridged(sentences: Sequence[str]) -> str:
    """Join the sentences about the first few columns, and count the rest."""
    rest = len(sentences) - _MOST_COLUMNS_NAMED
    more = [f"So it is in {rest:,} more column(s)."] * (rest > 0)
    return " ".join([*sentences[:_MOST_COLUMNS_NAMED], *more])


def _is_suspect(values: Floats, low: float, high: float) -> bool:
    """Tell gross cells and codes for missing from the tail of a skewed column."""
    gross = np.maximum(values - high, low - values) > _GROSS_GAP * (high - low)
    coded = np.isin(np.abs(values), _CODES) | ((values < 0) & (low >= 0))
    return bool((gross | coded).any())


def _cells(name: str, values: Floats, rows: Indices) -> str:
    cells = (f"{value:g} in row {row}" for value, row in zip(values, rows, strict=True))
    return f"Column {name!r} has {listing(cells, quoted=False)}"
