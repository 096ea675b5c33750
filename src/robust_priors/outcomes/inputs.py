"""Checking what has one entry for each row of X, with errors that name the row."""

from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from robust_priors._messages import InputError
from robust_priors._typing import Floats

# The sum of the squares of larger numbers could overflow.
LARGEST = 1e100


def checked_target(y: Any, n_rows: int, *, many: bool = False) -> NDArray[Any]:
    """Return y with one entry for each row of X or, if there may be `many` targets, one row."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    _refuse_nat("y", y)
    if many and (table := np.asarray(y)).ndim == 2 and table.shape[1] > 1:
        y = table
    elif not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub"):
        y = column_or_1d(y, warn=True)
    check_length("y", y, n_rows)
    return y


def checked_numbers(name: str, values: Any, n_rows: int) -> Floats:
    """Return `values` as finite floats, with one entry or row for each row of X."""
    _refuse_nat(name, values)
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


def in_days(name: str, values: Any) -> Any:
    """Return durations as numbers of days, and anything else but dates as it is."""
    array = np.asarray(values)
    _refuse_nat(name, array)
    first = array.flat[0] if array.size else None
    if isinstance(first, date | np.datetime64):
        raise InputError(
            f"{name} holds dates, but times are needed. Subtract the date at which follow-up began."
        )
    if not isinstance(first, timedelta | np.timedelta64):
        return values
    try:
        days = pd.to_timedelta(array.ravel()) / pd.Timedelta(days=1)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must hold durations of a fixed length: {error}") from error
    return days.to_numpy().reshape(array.shape)


def _refuse_nat(name: str, values: Any) -> None:
    """Raise for a missing date or duration, which NumPy would turn into a huge number."""
    if getattr(getattr(values, "dtype", None), "kind", "O") not in "mMO":
        return
    try:
        array = np.atleast_1d(np.asarray(values))
    except (ValueError, TypeError):
        # Whatever reads the values next says what is wrong with them.
        return
    if array.dtype.kind not in "mMO":
        return
    for position in np.argwhere(pd.isna(array)):
        if str(array[tuple(position)]) == "NaT":
            raise InputError(f"{name} contains NaT in row {position[0]}.")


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
