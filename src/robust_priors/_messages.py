"""Checks of arguments, notices, and pieces of messages, that several layers use."""

import difflib
import importlib
import json
import logging
import math
import re
import sys
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from numbers import Integral, Real
from types import ModuleType
from typing import Any

_MOST_LISTED = 8

_logger = logging.getLogger("robust_priors")
_flags: ContextVar[Mapping[str, str] | None] = ContextVar("flags", default=None)
_quiet = ContextVar("quiet", default=False)


def argument(name: str, *values: object) -> str:
    """Spell an argument as the user would type it, set to each of any alternative `values`.

    Examples
    --------
    >>> argument("decimal", ".", ","), argument("na", ["age=999", "No idea"])
    ('decimal="." or decimal=","', 'na=["age=999", "No idea"]')
    >>> with as_flags({"day_first": "--day-first", "na": "--na"}):
    ...     argument("day_first", True, False), argument("na", ["age=999", "No idea"])
    ('--day-first or --no-day-first', '--na age=999 "No idea"')
    """
    if flag := (_flags.get() or {}).get(name):
        return " or ".join(_flag_with(flag, value) for value in values) or flag
    return " or ".join(f"{name}={_literal(value)}" for value in values) or name


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | list) else str(value)


def _flag_with(flag: str, value: object) -> str:
    if isinstance(value, bool):
        return flag if value else flag.replace("--", "--no-", 1)
    words = map(str, value if isinstance(value, list) else [value])
    return " ".join([flag, *(_literal(w) if re.search(r"[\s'()<>&;|]", w) else w for w in words)])


def in_command(remedy: str) -> str:
    """Return a remedy that only the command has, or nothing in Python."""
    return "" if _flags.get() is None else remedy


@contextmanager
def as_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """Let messages name a command's flags in the place of these arguments."""
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)


def keeping_flags(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return a function whose messages name the present flags in another thread or process too."""
    flags = _flags.get()
    return function if flags is None else partial(_call_with_flags, flags, function)


def _call_with_flags(flags: Mapping[str, str], function: Callable[[Any], Any], item: Any) -> Any:
    with as_flags(flags):
        return function(item)


def notify(sentence: str, level: int = logging.WARNING) -> None:
    """Tell the user how something was read, unless this is a fit inside a tool."""
    if not _quiet.get():
        _logger.log(level, "%s", sentence)


def warn(sentence: str, category: type[Warning]) -> None:
    """Issue a warning from the user's own line, however deep in the package it arose."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("robust_priors."):
        frame, level = frame.f_back, level + 1
    warnings.warn(sentence, category, stacklevel=level)


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back notices, for work that only repeats what has been said."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def recorded_notices() -> Iterator[list[str]]:
    """Yield a list that gathers the notices until the block ends, so that a report repeats them."""
    notices: list[str] = []
    recorder = logging.Handler()
    recorder.emit = lambda record: notices.append(record.getMessage())  # type: ignore[method-assign]
    _logger.addHandler(recorder)
    try:
        yield notices
    finally:
        _logger.removeHandler(recorder)


def number(value: float, digits: int = 3) -> str:
    """Show `digits` significant digits, with an exponent only for the very small or large.

    Examples
    --------
    >>> number(0.5), number(12345.6), number(0)
    ('0.500', '12,346', '0')
    """
    if value == 0:
        return "0"
    if 10 ** (digits - 1) - 0.5 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}"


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


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    """Raise unless `value` is one of the `choices`."""
    if not isinstance(value, Hashable) or value not in choices:
        raise InputError(f"{argument(name)} must be one of {listing(choices)}, not {value!r}.")


def check_positive(name: str, value: Any, *, whole: bool = False) -> None:
    """Raise unless `value` is a positive, finite number."""
    if not (isinstance(value, Integral if whole else Real) and 0 < float(value) < math.inf):
        kind = "whole number" if whole else "number"
        raise InputError(f"{argument(name)} must be a positive {kind}, not {value!r}.")


def checked_level(level: Any) -> float:
    """Return an interval's probability, which must lie strictly between 0 and 1."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(
            f"{argument('level')} must lie between 0 and 1, such as 0.95, not {level!r}."
        )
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
