"""From X as the user gives it to numbers, at fit and again at predict."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from sklearn.utils.validation import check_array, validate_data

from robust_priors._messages import InputError, listing
from robust_priors._typing import Floats, Indices
from robust_priors.estimators.arguments import Columns, mentions_of
from robust_priors.estimators.inputs import LARGEST, describe_number
from robust_priors.estimators.outliers import other_units, warn_of_extrapolation
from robust_priors.selection.ranges import Range
from robust_priors.tables.cells import Cells
from robust_priors.tables.encoding import Encoded, Encoding
from robust_priors.tables.features import Column, ColumnNames
from robust_priors.tables.frames import as_pandas, frame_table, is_frame
from robust_priors.tables.learning import learn_encoding

_FINITE = Range(np.array([-LARGEST]), np.array([LARGEST]))


class Predictors(NamedTuple):
    """The training rows' X."""

    values: Any  # (rows, features): Floats, or a CSR array
    extent: Range
    columns: Columns
    rows: Indices | None = None  # the rows' numbers in their table, unless they count from 0
    offset: Floats | None = None  # from the table's own columns


def encoding_of(model: Any) -> Encoding:
    """Return a fitted model's encoding. One that was fitted to numbers takes them as they are."""
    return model.encoding_ or Encoding(list(map(Column, feature_names(model))))


def feature_names(model: Any) -> list[str]:
    """Return the name of each of a fitted model's coefficients; for an array x0, x1 and so on."""
    if model.encoding_:
        return model.encoding_.feature_names
    if hasattr(model, "feature_names_in_"):
        return list(model.feature_names_in_)
    return [f"x{j}" for j in range(model.n_features_in_)]


def encoded(model: Any, X: Any, offset: str | None = None) -> Any:
    """Return a table as `Encoded` for an unfitted model, unless it holds numbers already.

    `offset` names a column of X that is no predictor.
    """
    reference = getattr(model, "reference", None)
    if not is_frame(X):
        if offset is not None or (reference and not isinstance(X, Encoded)):
            named = "offset" if offset else "reference"
            raise InputError(f"{named} names a column, so X must be a data frame.")
        return X
    if not isinstance(reference, Mapping | None):
        raise InputError(f"reference must be a dict of column to level, not {reference!r}.")
    frame, mentions = as_pandas(X), mentions_of(model)
    spoken = [*mentions.in_priors, *mentions.elsewhere]
    levels = reference or any("=" in name and name not in frame.columns for name in spoken)
    if not len(frame) or (_is_numeric(frame) and not levels and offset is None):
        return frame
    cells = Cells(frame_table(frame))
    offset = None if offset is None else cells.table.find(offset)
    names = [name for name in cells.table.cells.columns if name != offset]
    return learn_encoding(cells, names, mentions, offset=offset).encode(cells)


def learn_predictors(
    model: Any, X: Any, *, allow_nan: bool = False, allow_sparse: bool = False,
    offset: str | None = None,
) -> Predictors:  # fmt: skip
    """Record the columns of X on the model, and return X as numbers.

    A column that varies by rounding error alone comes back constant: scaled up like any other, its
    last digits would get an enormous coefficient.
    """
    values: Any
    X, labels, rows, offsets = encoded(model, X, offset), None, None, None
    model.encoding_ = X.encoding if isinstance(X, Encoded) else None
    if isinstance(X, Encoded):
        values, labels, rows, offsets = X.values, X.encoding.feature_names, X.rows, X.offset
        model.feature_names_in_ = np.array(X.encoding.names, dtype=object)
        model.n_features_in_ = len(X.encoding.names)
    elif _is_ready(X) and not hasattr(model, "feature_names_in_"):
        values, model.n_features_in_ = X, X.shape[1]
    else:
        values = _validated(model, X, reset=True, allow_sparse=allow_sparse)
        labels = list(X.columns) if isinstance(X, pd.DataFrame) else None
    extent = Range.of(values, skip_nan=allow_nan)
    if not np.vdot(extent.low, extent.low) + np.vdot(extent.high, extent.high) < LARGEST**2:
        _check_cells(model, values, rows, allow_nan)
    if (constant := extent.rounding_only()).any():
        values = values.copy()
        cells, column = (values.data, values.indices) if issparse(values) else (values, slice(None))
        np.copyto(cells, extent.high[column], where=constant[column] & ~np.isnan(cells))
        extent = Range(np.where(constant, extent.high, extent.low), extent.high)
    return Predictors(
        values, extent, Columns(values.shape[1], labels, model.encoding_), rows, offsets
    )


def new_predictors(model: Any, X: Any, *, allow_nan: bool = False) -> Floats:
    """Return new rows as checked numbers."""
    values, rows, _ = read_rows(model, X, allow_nan=allow_nan, has_offset=True)
    check_rows(model, values, rows, allow_nan=allow_nan)
    return values


def read_rows(
    model: Any, X: Any, *, allow_nan: bool, allow_sparse: bool = False, has_offset: bool
) -> tuple[Any, Indices | None, Floats | None]:
    """Return new rows as numbers, their numbers in a table, and the offset in its own columns.

    Those columns are not needed if the caller `has_offset`.
    """
    if is_frame(X):
        X = _from_frame(model, as_pandas(X), allow_nan, has_offset)
    elif not isinstance(X, Encoded):
        X = _from_array(model, X, allow_sparse)
    return (X.values, X.rows, X.offset) if isinstance(X, Encoded) else (X, None, None)


def offset_column(X: Any, name: str) -> Floats:
    """Return the numbers in one column of a data frame."""
    if not is_frame(X):
        raise InputError("offset names a column, so X must be a data frame.")
    cells = Cells(frame_table(as_pandas(X)))
    return cells.numbers(cells.table.find(name))


def check_rows(
    model: Any, X: Any, rows: Indices | None, *, allow_nan: bool, suspects: Indices | None = None
) -> None:
    """Refuse cells that are no numbers, and name those far outside the training range.

    With `suspects`, all rows are taken to be sound if those are.
    """
    if not _fences(model).holds(X if suspects is None else X[suspects]):
        _check_cells(model, X, rows, allow_nan)
        if getattr(model, "training_range_", None) is not None:
            warn_of_extrapolation(X, encoding_of(model), rows, Range(*model.training_range_))


def _fences(model: Any) -> Range:
    seen = getattr(model, "training_range_", None)
    return _FINITE if seen is None else _fences_of(seen.tobytes())


@lru_cache(maxsize=16)
def _fences_of(training_range: bytes) -> Range:
    """Work them out once: that takes as long as predicting a row."""
    seen = Range(*np.frombuffer(training_range).reshape(2, -1))
    fences = Range(np.maximum(seen.fences().low, other_units(seen)), seen.fences().high)
    # A constant column keeps its prior, and so takes any value.
    return Range(*np.where(seen.low < seen.high, fences, _FINITE).clip(-LARGEST, LARGEST))


def _from_array(model: Any, X: Any, allow_sparse: bool) -> Any:
    """Return an array, which holds a number for each coefficient."""
    if model.encoding_ is None or model.encoding_.is_plain:
        unnamed = not hasattr(model, "feature_names_in_")
        if unnamed and _is_ready(X) and X.shape[1] == model.n_features_in_:
            return X
        return _validated(model, X, reset=False, allow_sparse=allow_sparse)
    names = model.encoding_.feature_names
    expected = f"Pass a data frame, or an array of numbers for {listing(names)}."
    try:
        X = check_array(X, dtype=np.float64, ensure_all_finite=False)
    except ValueError as error:
        raise InputError(f"This model was fitted to a table. {expected}") from error
    if X.shape[1] != len(names):
        raise InputError(f"X has {X.shape[1]} columns. {expected}")
    return X


def _from_frame(model: Any, frame: pd.DataFrame, allow_nan: bool, has_offset: bool) -> Any:
    """Return a frame's numbers as an array, or as `Encoded` if it took reading."""
    encoding, names = model.encoding_, frame.columns.tolist()
    if not hasattr(model, "feature_names_in_") or not len(frame):
        return _validated(model, frame, reset=False, allow_sparse=False)
    # Columns under the coefficients' own names are encoded already.
    as_they_are = not (
        encoding and (encoding.na or encoding.offset_names) and names == encoding.names
    )
    if as_they_are and names == feature_names(model):
        if _is_ready(values := frame.to_numpy()):
            return values
        if _is_numeric(frame):
            return frame.to_numpy(dtype=float, na_value=np.nan)
    encoding = encoding_of(model).without_offset() if has_offset else encoding_of(model)
    find = ColumnNames(list(map(str, names))).position
    positions = [position for position in map(find, encoding.names) if position is not None]
    if len(positions) < len(encoding.names) or positions != sorted(positions):
        # This raises, in the words that scikit-learn's users know.
        shown = frame.iloc[:, sorted(positions)] if len(positions) == len(encoding.names) else frame
        validate_data(model, shown, reset=False, skip_check_array=True)
        raise InputError(f"X must have the columns {listing(encoding.names)}.")
    positions += [p for p in map(find, encoding.offset_names) if p is not None]
    cells = encoding.cells(frame_table(frame.iloc[:, positions]), {})
    return encoding.encode(cells, unseen="empty" if allow_nan else "error")


def _is_numeric(frame: pd.DataFrame) -> bool:
    return all(dtype.kind in "fiubc" for dtype in set(frame.dtypes))


def _is_ready(X: Any) -> bool:
    """Tell an array that plainly needs none of scikit-learn's checks, which outlast a small fit."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64 and X.size > 0


def _validated(model: Any, X: Any, reset: bool, allow_sparse: bool) -> Any:
    X = validate_data(
        model, X, reset=reset, dtype=np.float64, ensure_all_finite=False,
        accept_sparse=allow_sparse and "csr",
    )  # fmt: skip
    if issparse(X):
        X = csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def _check_cells(model: Any, X: Any, rows: Indices | None, allow_nan: bool) -> None:
    """Raise for the first cell that is not a number of usable size."""
    cells = X.data if issparse(X) else X
    unusable = np.abs(cells) >= LARGEST if allow_nan else ~(np.abs(cells) < LARGEST)
    if not unusable.any():
        return
    row, column = np.argwhere(unusable)[0, [0, -1]]
    if issparse(X):
        row, column = X.indptr.searchsorted(row, side="right") - 1, X.indices[row]
    names = [each.name for each in encoding_of(model).columns for _ in each.features]
    value = X[row, column]
    imputable = np.isnan(value) and hasattr(model, "missing") and not issparse(X)
    remedy = ' Fill it in, or fit with missing="impute".' if imputable else ""
    raise InputError(
        f"X contains {describe_number(value)} in column {names[column]!r}, row "
        f"{row if rows is None else rows[row]}.{remedy}"
    )
