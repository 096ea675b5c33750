"""Checking an estimator's target, weights and offset, with errors that name the row."""

from typing import Any

import narwhals
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from robust_priors._messages import InputError, listing
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.selection.units import are_whole
from robust_priors.tables.frames import as_pandas, is_frame

# The sum of the squares of larger numbers could overflow.
LARGEST = 1e100


def checked_target(y: Any, n_rows: int, *, many: bool = False) -> NDArray[Any]:
    """Return y with one entry for each row of X or, if there may be `many` targets, one row."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if many and (table := np.asarray(y)).ndim == 2 and table.shape[1] > 1:
        y = table
    elif not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub"):
        y = column_or_1d(y, warn=True)
    check_length("y", y, n_rows)
    return y


def checked_numbers(name: str, values: Any, n_rows: int) -> Floats:
    """Return `values` as finite floats, with one entry or row for each row of X."""
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    if numbers.ndim == 0:
        numbers = np.full(n_rows, numbers)
    check_length(name, numbers, n_rows)
    if not -LARGEST < numbers.min(initial=0) <= numbers.max(initial=0) < LARGEST:
        position = tuple(np.argwhere(~(np.abs(numbers) < LARGEST))[0])
        column = f", column {position[1]}" if len(position) > 1 else ""
        raise InputError(
            f"{name} contains {describe_number(numbers[position])} in row {position[0]}{column}."
        )
    return numbers


def checked_weights(sample_weight: Any, n_rows: int, *, counts: bool = False) -> Floats:
    """Return one non-negative weight for each row; whole numbers, if they are `counts`."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = checked_numbers("sample_weight", sample_weight, n_rows)
    if weights.ndim != 1:
        raise InputError(f"sample_weight must be 1-D, but its shape is {weights.shape}.")
    if weights.min() < 0:
        raise InputError(f"sample_weight is negative in row {np.argmax(weights < 0)}.")
    if not weights.any():
        raise InputError("sample_weight is zero in every row; at least one must be non-zero.")
    if counts and not are_whole(weights):
        row = np.argmax(np.where(weights == np.rint(weights), weights, np.inf))
        raise InputError(f"sample_weight holds counts, but it is {weights[row]:g} in row {row}.")
    return weights


def is_survival(y: Any) -> bool:
    """Tell a table of times and events from a single column."""
    return bool(getattr(getattr(y, "dtype", None), "names", None)) or np.shape(y)[1:] == (2,)


def checked_survival(y: Any, n_rows: int) -> Floats:
    """Return each row's time and event: (rows, 2)."""
    if not is_survival(y):
        raise InputError("y must have two columns: the time, and 1 for an event or 0 for none.")
    if is_frame(y):
        y = as_pandas(y).to_records(index=False)
    if names := getattr(getattr(y, "dtype", None), "names", None):
        # scikit-survival has the event first.
        swapped = y.dtype[0].kind == "b" or [name.lower() for name in names] == ["event", "time"]
        y = np.column_stack([y[name] for name in (names[::-1] if swapped else names)])
    table = checked_numbers("y", y, n_rows)
    if not (flags := np.isin(table[:, 1], [0, 1])).all() or table.shape[1] != 2:
        row = np.argmin(flags)
        raise InputError(
            "The second of y's two columns must be 1 for an event and 0 for a censored row, but it "
            f"is {table[row, 1]:g} in row {row}."
        )
    return table


def ordered_classes(y: Any) -> NDArray[Any] | None:
    """Return the categories of an ordered categorical, from lowest to highest."""
    if narwhals.dependencies.is_into_series(y) and not isinstance(y, pd.Series):
        y = narwhals.from_native(y, series_only=True)
        return np.array(y.dtype.categories) if isinstance(y.dtype, narwhals.Enum) else None
    dtype = getattr(y, "dtype", None)
    return (
        np.asarray(dtype.categories)
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
        else None
    )


def checked_offset(offset: Any, n_rows: int, n_responses: int) -> Floats:
    """Return the offset as (responses, rows)."""
    if offset is None:
        return np.zeros((n_responses, n_rows))
    values = checked_numbers("offset", offset, n_rows)
    if values.size != n_rows * n_responses:
        shape = (n_rows,) if n_responses == 1 else (n_rows, n_responses)
        raise InputError(f"offset must have the shape {shape}, not {values.shape}.")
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
                raise InputError(f"y contains NaN or None in row {row}.")
    if y.dtype.kind not in "iub":
        check_classification_targets(y)
    classes = np.unique(y[counted])
    if len(classes) < 2:
        classes = np.unique(y)
    if len(classes) < 2:
        raise InputError(
            f"A classifier needs at least two classes, but y has one class: "
            f"{listing(classes)} in all {len(y)} rows."
        )
    return classes, np.minimum(classes.searchsorted(y), len(classes) - 1)


def check_length(name: str, values: NDArray[Any], n_rows: int) -> None:
    """Raise unless there is one of `values` for each row of X."""
    if len(values) != n_rows:
        raise InputError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and {len(values)} rows."
        )


def describe_number(value: float) -> str:
    """Say what is wrong with a number that cannot be used."""
    if np.isnan(value):
        return "NaN"
    return "infinity" if np.isinf(value) else f"{value:g}, past the limit of {LARGEST:g},"
