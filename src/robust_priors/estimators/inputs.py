"""Checking the data that estimators are given, with errors that name the row and column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from robust_priors._messages import listing
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.selection.ranges import Range
from robust_priors.selection.units import are_whole

# The sum of the squares of larger numbers could overflow.
_LARGEST = 1e100


def feature_names(estimator: BaseEstimator) -> list[str]:
    """Return the names of the columns that the estimator was fitted on, or x0, x1 and so on."""
    if hasattr(estimator, "feature_names_in_"):
        return list(estimator.feature_names_in_)
    return [f"x{j}" for j in range(estimator.n_features_in_)]


def training_features(
    estimator: BaseEstimator, X: Any, *, allow_nan: bool = False, allow_sparse: bool = False
) -> tuple[Any, Range]:
    """Record the columns of X, and return it as `checked_features` does, with its range.

    A column that varies by rounding error alone comes back constant: scaled up like any other, its
    last digits would get an enormous coefficient.
    """
    X, extent = _checked(estimator, X, reset=True, allow_nan=allow_nan, allow_sparse=allow_sparse)
    if (constant := extent.rounding_only()).any():
        X = X.copy()
        cells, column = (X.data, X.indices) if issparse(X) else (X, slice(None))
        np.copyto(cells, extent.high[column], where=constant[column] & ~np.isnan(cells))
        extent = Range(np.where(constant, extent.high, extent.low), extent.high)
    return X, extent


def checked_features(
    estimator: BaseEstimator, X: Any, *, allow_nan: bool = False, allow_sparse: bool = False
) -> Any:
    """Return X as a float64 array or CSR array, if it has the columns that were fitted."""
    return _checked(estimator, X, reset=False, allow_nan=allow_nan, allow_sparse=allow_sparse)[0]


def _checked(
    estimator: BaseEstimator, X: Any, *, reset: bool, allow_nan: bool, allow_sparse: bool
) -> tuple[Any, Range]:
    if (ready := _ready_array(estimator, X, reset=reset)) is not None:
        X = ready
        if reset:
            estimator.n_features_in_ = X.shape[1]
    else:
        _refuse_text_columns(X)
        X = validate_data(
            estimator, X, reset=reset, dtype=np.float64, ensure_all_finite=False,
            accept_sparse=allow_sparse and "csr",
        )  # fmt: skip
    if issparse(X):
        X = _checked_sparse(estimator, csr_array(X))
    extent = Range.of(X, skip_nan=allow_nan)
    if not np.maximum(-extent.low, extent.high).max() < _LARGEST:
        unusable = np.abs(X) >= _LARGEST if allow_nan else ~(np.abs(X) < _LARGEST)
        if unusable.any():
            _refuse_cell(estimator, X, *np.argwhere(unusable)[0])
    return X, extent


def _ready_array(estimator: BaseEstimator, X: Any, *, reset: bool) -> Floats | None:
    """Return X if it plainly needs none of scikit-learn's checks, which outlast a small fit."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None:
        same = not reset and hasattr(X, "iloc") and list(getattr(X, "columns", ())) == list(names)
        X = X.to_numpy() if same else None
    if not (type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64 and X.size):
        return None
    return X if reset or X.shape[1] == estimator.n_features_in_ else None


def _checked_sparse(estimator: BaseEstimator, X: Any) -> Any:
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    unusable = np.flatnonzero(~(np.abs(X.data) < _LARGEST))
    if unusable.size:
        row = X.indptr.searchsorted(unusable[0], side="right") - 1
        _refuse_cell(estimator, X, row, X.indices[unusable[0]])
    return X


def _refuse_cell(estimator: BaseEstimator, X: Any, row: int, column: int) -> None:
    name = feature_names(estimator)[column]
    raise ValueError(f"X contains {_describe(X[row, column])} in column {name!r}, row {row}.")


def checked_target(y: Any, n_rows: int) -> NDArray[Any]:
    """Return y as a vector with one entry for each row of X."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub"):
        y = column_or_1d(y, warn=True)
    _check_length("y", y, n_rows)
    return y


def checked_numbers(name: str, values: Any, n_rows: int) -> Floats:
    """Return `values` as finite floats, with one entry or row for each row of X."""
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except ValueError as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    if numbers.ndim == 0:
        numbers = np.full(n_rows, numbers)
    _check_length(name, numbers, n_rows)
    usable = np.abs(numbers) < _LARGEST
    if not usable.all():
        position = tuple(np.argwhere(~usable)[0])
        raise ValueError(f"{name} contains {_describe(numbers[position])} in row {position[0]}.")
    return numbers


def checked_weights(sample_weight: Any, n_rows: int, *, counts: bool = False) -> Floats:
    """Return one non-negative weight for each row; whole numbers, if they are `counts`."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = checked_numbers("sample_weight", sample_weight, n_rows)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1-D, but its shape is {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {np.argmax(weights < 0)}.")
    if not weights.any():
        raise ValueError("sample_weight is zero in every row; at least one must be non-zero.")
    if counts and not are_whole(weights):
        row = np.argmax(np.where(weights == np.rint(weights), weights, np.inf))
        raise ValueError(f"sample_weight holds counts, but it is {weights[row]:g} in row {row}.")
    return weights


def check_counts(y: Floats, weights: Floats) -> None:
    """Raise unless `y` can be the response of a Poisson model."""
    if y.min() < 0:
        row = np.argmax(y < 0)
        raise ValueError(f"Poisson counts cannot be negative, but y is {y[row]:g} in row {row}.")
    if not weights @ y:
        raise ValueError("A Poisson model needs at least one count above 0, but y has none.")


def checked_offset(offset: Any, n_rows: int, n_responses: int) -> Floats:
    """Return the offset as (responses, rows)."""
    if offset is None:
        return np.zeros((n_responses, n_rows))
    values = checked_numbers("offset", offset, n_rows)
    if values.size != n_rows * n_responses:
        shape = (n_rows,) if n_responses == 1 else (n_rows, n_responses)
        raise ValueError(f"offset must have the shape {shape}, not {values.shape}.")
    return np.ascontiguousarray(values.reshape(n_rows, n_responses).T)


def encoded_classes(y: NDArray[Any], counted: Flags) -> tuple[NDArray[Any], Indices]:
    """Return the classes of the `counted` rows, and each row's position among them.

    If those rows have one class, as a bootstrap sample may, the others' classes join it.
    """
    if y.dtype.kind == "f":
        checked_numbers("y", y, len(y))
    elif y.dtype.kind == "O":
        for row, label in enumerate(y):
            if label is None or str(label) in {"nan", "<NA>"}:
                raise ValueError(f"y contains NaN or None in row {row}.")
    if y.dtype.kind not in "iub":
        check_classification_targets(y)
    classes = np.unique(y[counted])
    if len(classes) < 2:
        classes = np.unique(y)
    if len(classes) < 2:
        raise ValueError(
            f"A classifier needs at least two classes, but y has one class: "
            f"{listing(classes)} in all {len(y)} rows."
        )
    return classes, np.minimum(classes.searchsorted(y), len(classes) - 1)


def _refuse_text_columns(X: Any) -> None:
    if not (hasattr(X, "dtypes") and hasattr(X, "iloc") and X.ndim == 2):
        return
    for position, dtype in enumerate(X.dtypes):
        if dtype.kind in "fiubc":
            continue
        try:
            X.iloc[:, position].astype(float)
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"Column {X.columns[position]!r} of X must hold numbers ({error}). "
                "Encode it first, for example with pandas.get_dummies."
            ) from error


def _check_length(name: str, values: NDArray[Any], n_rows: int) -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and {len(values)} rows."
        )


def _describe(value: float) -> str:
    if np.isnan(value):
        return "NaN"
    return "infinity" if np.isinf(value) else f"{value:g}, past the limit of {_LARGEST:g},"
