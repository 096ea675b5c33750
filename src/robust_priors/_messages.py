"""Checks of arguments, and pieces of messages, that several layers use."""

import difflib
import importlib
import math
from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral, Real
from types import ModuleType
from typing import Any

_MOST_LISTED = 8


def listing(names: Iterable[object], *, quoted: bool = True) -> str:
    """List the first few names, and count the rest."""
    names = list(names)
    shown = [repr(str(name)) if quoted else str(name) for name in names[:_MOST_LISTED]]
    rest = len(names) - _MOST_LISTED
    return ", ".join(shown) + (f" and {rest} more" if rest > 0 else "")


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return a sentence that offers the nearest known name, or else lists the choices."""
    spellings = {str(other).casefold(): str(other) for other in known}
    nearest = difflib.get_close_matches(str(name).casefold(), spellings, n=1)
    if nearest:
        return f"Did you mean {spellings[nearest[0]]!r}?"
    return f"The choices are {listing(spellings.values())}."


def check_choice(argument: str, value: Any, choices: Sequence[Any]) -> None:
    """Raise unless `value` is one of the `choices`."""
    if not isinstance(value, Hashable) or value not in choices:
        raise InputError(f"{argument} must be one of {listing(choices)}, not {value!r}.")


def check_positive(argument: str, value: Any, *, whole: bool = False) -> None:
    """Raise unless `value` is a positive, finite number."""
    if not (isinstance(value, Integral if whole else Real) and 0 < float(value) < math.inf):
        kind = "whole number" if whole else "number"
        raise InputError(f"{argument} must be a positive {kind}, not {value!r}.")


def checked_level(level: Any) -> float:
    """Return an interval's probability, which must lie strictly between 0 and 1."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


class InputError(ValueError):
    """A table, a file or an argument cannot be used. The message says where, and what to do."""


class RangeWarning(UserWarning):
    """A cell lies far outside its column's range, or holds a level that the model has not seen."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say in one line how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs {module}. In the robust-priors folder, run: pip install ".[{extra}]"'
        ) from error
