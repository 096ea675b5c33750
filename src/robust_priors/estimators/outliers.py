"""Naming the cells that lie far outside the range of the others, or of the training rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robust_priors._messages import RangeWarning, in_command, listing, warn
from robust_priors._typing import Floats, Indices
from robust_priors.rules import RULES
from robust_priors.selection.ranges import Outliers, Range, find_outliers, lone_outliers
from robust_priors.tables.dates import date_text
from robust_priors.tables.encoding import Encoding

_MOST_COLUMNS_NAMED = 5
# The longest tails of real measurements seldom reach this many ranges beyond the other cells.
_GROSS_GAP = 4.0
_CODES = {10**digits - below for digits in range(1, 7) for below in (1, 2)}
_NEGATIVE_CODES = {-1, *(-code for code in _CODES if code != 8)}
# A column of this many values, all at least this large, has no negative ones of its own.
_SURELY_POSITIVE = 10


def suspects(
    X: Any, extent: Range | None = None, found: Sequence[Outliers] | None = None
) -> list[Outliers]:
    """Return the cells that look like slips or codes for missing. `found` are X's outliers."""
    extent = extent or Range.of(X, skip_nan=True)
    found = lone_outliers(find_outliers(X, extent) if found is None else found)
    slips = {each.column: each for each in found if _is_suspect(each.values, each.low, each.high)}
    low, high = extent
    whole = ((low == np.rint(low)) | (high == np.rint(high))).nonzero()[0].tolist()
    coded = [j for j in whole if high[j] in _CODES or low[j] in _NEGATIVE_CODES]
    for column in coded if isinstance(X, np.ndarray) else ():
        if column not in slips and (codes := _codes(X[:, column], column)):
            slips[column] = codes
    return [slips[column] for column in sorted(slips)]


def without_suspects(extent: Range, found: Sequence[Outliers]) -> Floats:
    """Return the range (2, columns) that the other cells have."""
    ends = np.array(extent)
    for each in found:
        ends[:, each.column] = each.low, each.high
    return ends


def describe_outliers(encoding: Encoding, found: Sequence[Outliers], rows: Indices) -> list[str]:
    """Return a sentence for each column's outliers. `rows` numbers the rows."""
    return [
        _sentence(encoding, column, values, rows[where], "other", low, high)
        for column, where, values, low, high in found
    ]


def warn_of_outliers(sentences: Sequence[str]) -> None:
    """Pass on what `describe_outliers` found to the caller of `fit`."""
    code = in_command(", and name any code for missing in --na") or " or code for missing"
    remedy = f"Correct any slip{code}: one such cell can hide an effect."
    warn(f"{abridged(sentences)} {remedy}", RangeWarning)


def warn_of_extrapolation(X: Any, encoding: Encoding, rows: Indices | None, seen: Range) -> None:
    """Name the cells of new rows that are outliers to the range `seen` in training."""
    fences, sentences = seen.fences(), []
    new = Range.of(X, skip_nan=True)
    shrunk = (new.low > 0) & (new.high < other_units(seen))
    fences = Range(np.where(shrunk, other_units(seen), fences.low), fences.high)
    beyond = fences.exceeded_by(new) & (seen.high > seen.low)
    for j in np.flatnonzero(beyond)[:_MOST_COLUMNS_NAMED]:
        values = X[:, j] if isinstance(X, np.ndarray) else X[:, [j]].toarray().ravel()
        where = np.flatnonzero((values < fences.low[j]) | (values > fences.high[j]))
        numbers = where if rows is None else rows[where]
        ends = seen.low[j], seen.high[j]
        sentences.append(_sentence(encoding, j, values[where], numbers, "training", *ends))
    if sentences:
        warn(
            f"{abridged(sentences, int(beyond.sum()))} Check the units: predictions so far "
            "out cannot be trusted.",
            RangeWarning,
        )


def other_units(seen: Range) -> Floats:
    """Return the value below which a whole column, once well above zero, must be in other units."""
    return np.where(seen.low > seen.high / 20, seen.low / 5, -np.inf)


def abridged(sentences: Sequence[str], n_columns: int = 0) -> str:
    """Join the sentences about the first few columns, and count the rest."""
    rest = (n_columns or len(sentences)) - _MOST_COLUMNS_NAMED
    more = [f"So it is in {rest:,} more column(s)."] * int(rest > 0)
    return " ".join([*sentences[:_MOST_COLUMNS_NAMED], *more])


def _sentence(
    encoding: Encoding, feature: Any, values: Floats, rows: Indices, others: str, low: float,
    high: float,
) -> str:  # fmt: skip
    name = encoding.feature_names[feature]
    show = date_text if name in encoding.date_names else "{:g}".format
    cells = (f"{show(value)} in row {row}" for value, row in zip(values, rows, strict=True))
    return (
        f"Column {name!r} has {listing(cells, quoted=False)}, but its {others} values run from "
        f"{show(low)} to {show(high)}."
    )


def _codes(values: Floats, column: int) -> Outliers | None:
    """Find a code for missing at an end of a column, in however many rows."""
    for code in (np.nanmax(values), np.nanmin(values)):
        if not (code == -1 or abs(code) in _CODES):
            continue
        others = np.unique(values[(values != code) & ~np.isnan(values)])
        if len(others) < 2:
            continue
        low, high = float(others[0]), float(others[-1])
        far = max(code - high, low - code) > RULES.outlier_gap * (high - low)
        if far or (code < 0 and low >= _SURELY_POSITIVE and len(others) >= _SURELY_POSITIVE):
            rows = np.flatnonzero(values == code)
            return Outliers(column, rows, values[rows], low, high)
    return None


def _is_suspect(values: Floats, low: float, high: float) -> bool:
    """Tell gross cells and codes for missing from the tail of a skewed column."""
    gross = np.maximum(values - high, low - values) > _GROSS_GAP * (high - low)
    coded = np.isin(np.abs(values), list(_CODES)) | ((values < 0) & (low >= 0))
    return bool((gross | coded).any())
