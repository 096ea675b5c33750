"""Checking what has one entry for each row of X, with errors that name the row."""

from typing import Any

import numpy as np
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
