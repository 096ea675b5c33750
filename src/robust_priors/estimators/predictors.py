"""From X as the user gives it to numbers, at fit and again at predict."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, validate_data

from robust_priors._messages import InputError, argument, listing, notify
from robust_priors._typing import Floats, Indices
from robust_priors.estimators.arguments import Columns, mentions_of
from robust_priors.estimators.outliers import other_units, warn_of_extrapolation
from robust_priors.estimators.roles import Memory, memory_of
from robust_priors.outcomes.inputs import LARGEST, describe_number
from robust_priors.selection.ranges import Range
from robust_priors.tables.cells import Cells
from robust_priors.tables.encoding import Encoded, Encoding
from robust_priors.tables.features import Column, ColumnNames
from robust_priors.tables.frames import as_pandas, frame_table, is_frame
from robust_priors.tables.learning import learn_encoding

_FINITE = Range(np.array([-LARGEST]), np.array([LARGEST]))


class Predictors(NamedTuple):
    """X as numbers."""

    values: Any  # (rows, features): Floats, or a CSR array
    columns: Columns
    extent: Range | None = None  # if checking the cells took measuring it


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


def is_ours(model: Any) -> bool:
    """Tell a model that a tool can hand numbers to. A user's subclass may do more in `fit`."""
    return type(model).__module__.startswith("robust_priors.")


def reads_tables(model: Any) -> bool:
    """Tell one of this package's estimators, or a user's subclass of one."""
    return hasattr(model, "_fit_data")


def as_frame(X: Any) -> Any:
    """Return a data frame of any library as one of pandas, and anything else as it is."""
    return as_pandas(X) if is_frame(X) else X


def as_table(model: Any, X: Any, *, is_new: bool = False) -> Any:
    """Return X in a form whose rows can be counted and taken."""
    if _is_ready(X) or isinstance(X := as_frame(X), pd.DataFrame | Encoded):
        return X
    if is_new or not (is_ours(model) or reads_tables(model)):
        return X.tocsr() if issparse(X) else np.asarray(X)
    return _validated(copy(model), X, reset=True)


def rows_of(X: Any, index: Indices) -> Any:
    """Return the rows at some positions."""
    return X.iloc[index] if isinstance(X, pd.DataFrame) else X[index]


def predictor_columns(
    X: pd.DataFrame, roles: Mapping[str, str | None], memory: Memory, model: Any
) -> pd.DataFrame:
    """Return the columns that a fitted `model` has. Without any, all that have no other role."""
    header = list(map(str, X.columns))
    find, own = ColumnNames(header).position, getattr(model, "feature_names_in_", ())
    kept = [position for position in map(find, own) if position is not None]
    if kept and len(kept) < len(own):
        notify(f"X lacks the model's {listing([name for name in own if find(name) is None])}.")
    if not kept:
        aside = {
            *roles.values(),
            *memory.columns_in(header).values(),
            memory.encoding and memory.encoding.target,
        }
        kept = list({*range(X.shape[1])} - {find(name) for name in aside if isinstance(name, str)})
    if X.shape[1] and not kept:
        raise InputError("X has no column left to predict from: each one has another role.")
    return X if len(kept) == X.shape[1] else X.iloc[:, sorted(kept)]


def read_training(model: Any, X: Any, rows: Indices | None = None) -> Predictors:
    """Learn how a table becomes numbers for an unfitted model, and check those numbers."""
    if isinstance(X, pd.DataFrame):
        X = encoded(model, X, rows)
    elif getattr(model, "reference", None) and not isinstance(X, Encoded):
        raise InputError("reference names a column, so X must be a data frame.")
    if isinstance(X, Encoded):
        columns = Columns(X.shape[1], X.encoding.feature_names, X.encoding)
        X, rows = X.values, X.rows
    elif isinstance(X, pd.DataFrame):
        columns = Columns(X.shape[1], list(X.columns))
        is_plain = _has_names(columns) and X.columns.is_unique and _is_ready(values := X.to_numpy())
        X = values if is_plain else _validated(copy(model), X, reset=True)
    else:
        columns = Columns(X.shape[1], None)
    allow_nan = getattr(model, "missing", None) == "impute"
    extent = Range.of(X, skip_nan=allow_nan)
    if not np.vdot(extent.low, extent.low) + np.vdot(extent.high, extent.high) < LARGEST**2:
        _check_cells(model, X, columns.as_encoding(), rows, allow_nan)
    return Predictors(X, columns, extent)


def encoded(model: Any, frame: pd.DataFrame, rows: Indices | None = None) -> Any:
    """Return a table as `Encoded` for an unfitted model, unless it holds numbers already."""
    reference, memory = getattr(model, "reference", None), memory_of(model)
    if not isinstance(reference, Mapping | None):
        raise InputError(f"reference must be a dict of column to level, not {reference!r}.")
    mentions = mentions_of(model)
    spoken = [*mentions.in_priors, *mentions.elsewhere]
    levels = reference or any("=" in name and name not in frame.columns for name in spoken)
    # Only the command names a target, and only its flags change how a table is read.
    earlier = memory.encoding if memory.encoding and memory.encoding.target else None
    if not frame.size or (_is_numeric(frame) and not levels and not earlier):
        return frame
    if earlier is None:
        cells = Cells(frame_table(frame, rows=rows))
        return learn_encoding(cells, list(cells.table.cells.columns), mentions).encode(cells)
    texts = {column.name for column in earlier.columns if column.kind == "text"}
    table = frame_table(frame, rows=rows)
    table = replace(table, verbatim={**dict.fromkeys(texts, ()), **table.verbatim})
    day_first = next((c.day_first for c in earlier.columns if c.day_first is not None), None)
    cells = earlier.cells(table, {}, day_first=day_first)
    encoding = learn_encoding(cells, list(table.cells.columns), mentions, target=earlier.target)
    return replace(encoding, na={**earlier.na, **encoding.na}).encode(cells)


def record_columns(model: Any, columns: Columns) -> None:
    """Set the attributes that describe the columns of a model's table."""
    model.encoding_ = encoding = columns.encoding
    model.n_features_in_ = len(encoding.names) if encoding else columns.count
    vars(model).pop("feature_names_in_", None)
    if _has_names(columns):
        model.feature_names_in_ = np.array(columns.table_names, dtype=object)


def steadied(X: Any, extent: Range) -> Any:
    """Return X with each column constant that varies by rounding error alone.

    Scaled up like any other, such a column's last digits would get an enormous coefficient.
    """
    if not np.count_nonzero(constant := extent.rounding_only()):
        return X
    X = X.copy()
    cells, column = (X.data, X.indices) if issparse(X) else (X, slice(None))
    np.copyto(cells, extent.high[column], where=constant[column] & ~np.isnan(cells))
    return X


def comparable(X: Any) -> Predictors:
    """Return numbers that are equal where the cells of any table are, to find copies by."""
    if issparse(X):
        return Predictors(csr_array(X), Columns(X.shape[1], None))
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X.reshape(len(X), -1))
    columns = [column for _, column in frame.infer_objects().items()]
    numbers = [c.astype(float) if c.dtype.kind in "fiub" else c.factorize()[0] for c in columns]
    return Predictors(np.column_stack(numbers).astype(float), Columns(len(numbers), None))


def read_new(model: Any, X: Any, rows: Indices | None = None) -> Predictors:
    """Return new rows as checked numbers, with the fitted model's columns."""
    values, rows = read_rows(model, X, rows)
    check_rows(model, values, rows)
    return Predictors(values, Columns(values.shape[1], feature_names(model), model.encoding_))


def new_predictors(model: Any, X: Any) -> Floats:
    """Return new rows as a dense array of checked numbers."""
    values, rows = read_rows(model, X.toarray() if issparse(X) and _takes_sparse(model) else X)
    check_rows(model, values, rows)
    return values


def read_rows(model: Any, X: Any, rows: Indices | None = None) -> tuple[Any, Indices | None]:
    """Return new rows as numbers that are not yet checked, and their numbers in the table."""
    if is_frame(X):
        X = _from_frame(model, as_pandas(X), rows)
    elif not isinstance(X, Encoded):
        X = _from_array(model, X)
    return (X.values, X.rows) if isinstance(X, Encoded) else (X, rows)


def check_rows(model: Any, X: Any, rows: Indices | None, suspects: Indices | None = None) -> None:
    """Refuse cells that are no numbers, and name those far outside the training range.

    With `suspects`, all rows are taken to be sound if those are.
    """
    if not _fences(model).holds(X if suspects is None else X[suspects]):
        _check_cells(model, X, encoding_of(model), rows, _imputes(model))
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


def _from_array(model: Any, X: Any) -> Any:
    """Return an array, which holds a number for each coefficient."""
    if model.encoding_ is None or model.encoding_.is_plain:
        unnamed = not hasattr(model, "feature_names_in_")
        if unnamed and _is_ready(X) and X.shape[1] == model.n_features_in_:
            return X
        return _validated(model, X, reset=False)
    names = model.encoding_.feature_names
    expected = f"Pass a data frame, or an array of numbers for {listing(names)}."
    try:
        X = check_array(X, dtype=np.float64, ensure_all_finite=False)
    except ValueError as error:
        raise InputError(f"This model was fitted to a table. {expected}") from error
    if X.shape[1] != len(names):
        raise InputError(f"X has {X.shape[1]} columns. {expected}")
    return X


def _from_frame(model: Any, frame: pd.DataFrame, rows: Indices | None) -> Any:
    """Return a frame's numbers as an array, or as `Encoded` if it took reading."""
    if roles := [name for name in getattr(model, "roles_", {}).values() if name in frame.columns]:
        frame = frame.drop(columns=list({*roles} - {*getattr(model, "feature_names_in_", ())}))
    encoding, names = model.encoding_, frame.columns.tolist()
    if not hasattr(model, "feature_names_in_") or not len(frame):
        return _validated(model, frame, reset=False)
    # Columns under the coefficients' own names are encoded already.
    as_they_are = not (encoding and encoding.na and names == encoding.names)
    if as_they_are and names == feature_names(model):
        if _is_ready(values := frame.to_numpy()):
            return values
        if _is_numeric(frame):
            return frame.to_numpy(dtype=float, na_value=np.nan)
    encoding = encoding_of(model)
    find = ColumnNames(list(map(str, names))).position
    positions = [position for position in map(find, encoding.names) if position is not None]
    if len(positions) < len(encoding.names) or positions != sorted(positions):
        # This raises, in the words that scikit-learn's users know.
        shown = frame.iloc[:, sorted(positions)] if len(positions) == len(encoding.names) else frame
        validate_data(model, shown, reset=False, skip_check_array=True)
        raise InputError(f"X must have the columns {listing(encoding.names)}.")
    cells = encoding.cells(frame_table(frame.iloc[:, positions], rows=rows), {})
    return encoding.encode(cells, unseen="empty" if _imputes(model) else "error")


def _imputes(model: Any) -> bool:
    return getattr(model, "fill_values_", None) is not None


def _has_names(columns: Columns) -> bool:
    return columns.labels is not None and all(isinstance(name, str) for name in columns.labels)


def _takes_sparse(model: Any) -> bool:
    return bool(get_tags(model).input_tags.sparse)


def _check_sparse(model: Any) -> None:
    if not _takes_sparse(model):
        raise InputError(
            f"This {type(model).__name__} cannot take a sparse X, as no model can that imputes or "
            "has curves. Convert it with X.toarray()."
        )


def _is_numeric(frame: pd.DataFrame) -> bool:
    return all(dtype.kind in "fiubc" for dtype in set(frame.dtypes))


def _is_ready(X: Any) -> bool:
    """Tell an array that plainly needs none of scikit-learn's checks, which outlast a small fit."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64 and X.size > 0


def _validated(model: Any, X: Any, *, reset: bool) -> Any:
    if issparse(X):
        _check_sparse(model)
    options = {"dtype": np.float64, "ensure_all_finite": False, "accept_sparse": "csr"}
    X = validate_data(model, X, reset=reset, **options)
    if issparse(X):
        X = csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def _check_cells(
    model: Any, X: Any, encoding: Encoding, rows: Indices | None, allow_nan: bool
) -> None:
    """Raise for the first cell that is not a number of usable size."""
    cells = X.data if issparse(X) else X
    unusable = np.abs(cells) >= LARGEST if allow_nan else ~(np.abs(cells) < LARGEST)
    if not unusable.any():
        return
    row, column = np.argwhere(unusable)[0, [0, -1]]
    if issparse(X):
        row, column = X.indptr.searchsorted(row, side="right") - 1, X.indices[row]
    name, value = encoding.names[encoding.owners[column]], X[row, column]
    imputable = np.isnan(value) and hasattr(model, "missing") and not issparse(X)
    remedy = f" Fill it in, or fit with {argument('missing', 'impute')}." if imputable else ""
    raise InputError(
        f"X contains {describe_number(value)} in column {name!r}, row "
        f"{row if rows is None else rows[row]}.{remedy}"
    )
