"""Turning constructor arguments, which may speak of columns by name, into arrays and priors."""

from collections.abc import Collection, Hashable, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from robust_priors import priors
from robust_priors._messages import InputError, suggestion
from robust_priors._messages import argument as spelled
from robust_priors._typing import Floats
from robust_priors.priors import Cautious, Fixed, Prior, with_each_score
from robust_priors.solvers.basis import MatrixPenalty
from robust_priors.tables.encoding import Encoding
from robust_priors.tables.features import Column
from robust_priors.tables.frames import columns_of, is_frame
from robust_priors.tables.learning import Mentions
from robust_priors.tables.published import as_published

NAMED_PRIORS: dict[str, Prior] = {
    prior.name: prior
    for prior in (priors.Zero(), priors.Tallying(), priors.TakeTheBest(), priors.Correlation())
}


@dataclass(frozen=True)
class Columns:
    """The columns of X, for reading arguments that give a value to each."""

    count: int
    labels: Sequence[Hashable] | None  # a DataFrame's; None for an array
    encoding: Encoding | None = None  # if X is a table that took encoding
    for_targets: bool = False  # whether responses are targets, which may share a row of values

    @property
    def names(self) -> list[str]:
        """The name of each coefficient; for an array x0, x1 and so on."""
        return (
            [f"x{j}" for j in range(self.count)]
            if self.labels is None
            else [*map(str, self.labels)]
        )

    @property
    def table_names(self) -> Sequence[Hashable]:
        """The names of the table's own columns, if it has any."""
        return self.encoding.names if self.encoding else self.labels or ()

    def as_encoding(self) -> Encoding:
        """Return the encoding. Numbers are their own."""
        return self.encoding or Encoding(list(map(Column, self.names)))

    def respelled(self, argument: str, given: Any) -> Any:
        """Key the entries of a named argument by the encoded columns.

        A coefficient or sign of a reference level passes, negated, to its column's other levels.
        A bound or penalty factor of a whole column goes to each of its levels.
        """
        entries = dict(columns_of(given).items())
        if self.encoding is None:
            return entries
        features, entries = self.encoding.features, {str(k): v for k, v in entries.items()}
        if argument == "se":
            return features.restated(argument, entries, np.hypot)[0]
        if argument not in {"prior", "directions"}:
            return features.respelled(argument, entries, whole=True)
        restated = features.restated(argument, entries)[0]
        signs = argument == "directions" and np.isin(list(entries.values()), [-1, 0, 1]).all()
        return {name: np.sign(value) for name, value in restated.items()} if signs else restated

    def position(self, argument: str, label: Hashable) -> int:
        """Return where a named column stands. An array's columns go by number, or as x0, x1."""
        if label in self._positions:
            return self._positions[label]
        hint = (
            "X has no column names; pass a DataFrame, or an array in the order of the columns."
            if self.labels is None
            else suggestion(label, self.labels)
        )
        raise InputError(f"{spelled(argument)} names {label!r}, which is not a column of X. {hint}")

    def values(self, argument: str, given: Any, default: float, n_responses: int = 1) -> Floats:
        """Read an array, dict or Series as finite numbers shaped (responses, columns)."""
        table = self.table(argument, given, default, n_responses)
        self.require(argument, table, np.isfinite(table), "finite")
        return table

    def table(self, argument: str, given: Any, default: float, n_responses: int = 1) -> Floats:
        """Read an array, dict or Series as numbers shaped (responses, columns)."""
        expected = f"one number for each of the {self.count} columns"
        kind, sizes = (
            ("targets", {1, n_responses}) if self.for_targets else ("classes", {n_responses})
        )
        if n_responses > 1:
            expected += f" and each of the {n_responses} {kind}, {kind} first"
        if given is None or is_named(given):
            table = np.full((n_responses, self.count), default)
            for label, value in () if given is None else self.respelled(argument, given).items():
                column = _as_floats(argument, value, expected)
                if column.size not in sizes:
                    raise InputError(
                        f"{spelled(argument)} needs {expected}, but {label!r} is {value!r}."
                    )
                table[:, self.position(argument, label)] = column
        else:
            table = np.atleast_2d(_as_floats(argument, given, expected))
            if table.shape[1:] != (self.count,) or len(table) not in sizes:
                raise InputError(
                    f"{spelled(argument)} needs {expected}, not shape {np.shape(given)}."
                )
        return (
            table
            if len(table) == n_responses
            else np.broadcast_to(table, (n_responses, self.count))
        )

    def require(self, argument: str, table: Floats, holds: Any, condition: str) -> None:
        """Raise for the first entry of `table` (responses, columns) where `holds` is false."""
        if not holds.all():
            response, column = np.argwhere(~holds)[0]
            label = int(column) if self.labels is None else self.labels[column]
            raise InputError(
                f"{spelled(argument)} must be {condition}, "
                f"but it is {table[response, column]:g} for column {label!r}."
            )

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        if self.labels is None:
            return {label: j for j in range(self.count) for label in (j, f"x{j}")}
        return {label: j for j, label in enumerate(self.labels)}


def is_named(values: Any) -> bool:
    """Tell a dict, Series or data frame from an array or list."""
    return hasattr(values, "items") or is_frame(values)


def mentions_of(model: Any) -> Mentions:
    """Gather the columns and levels that a model's arguments name."""
    others = [getattr(model, name, None) for name in ("directions", "penalty_factor", "bounds")]
    reference = getattr(model, "reference", None) or {}
    return Mentions(_labels(getattr(model, "prior", None)), _labels(others), reference)


def _labels(argument: Any) -> list[str]:
    if isinstance(argument, list | tuple):
        return [label for item in argument if not isinstance(item, Real) for label in _labels(item)]
    if published := as_published(argument):
        return list(published.coef)
    if isinstance(argument, Fixed | Cautious):
        return _labels(argument.coef if isinstance(argument, Fixed) else argument.heuristic)
    return [str(label) for label, _ in columns_of(argument).items()] if is_named(argument) else []


def resolve_directions(directions: Any, columns: Columns, n_responses: int = 1) -> Floats:
    """Return +1, -1 or 0 for each response and column."""
    if directions is None:
        return np.zeros((n_responses, columns.count))
    signs = columns.values("directions", directions, 0.0, n_responses)
    columns.require("directions", signs, signs == np.sign(signs), "+1, -1 or 0")
    return signs


def resolve_penalty_factor(factor: Any, columns: Columns) -> Floats | MatrixPenalty:
    """Return one factor for each column, or the diagonalised matrix."""
    if factor is None:
        return np.ones(columns.count)
    entries = dict(columns_of(factor).items()) if is_named(factor) else {}
    square = len(entries) > 1 and all(_length(entry) == len(entries) for entry in entries.values())
    if not square and (entries or np.ndim(factor) < 2):
        factors = columns.values("penalty_factor", factor, 1.0)
        columns.require("penalty_factor", factors, factors >= 0, "non-negative")
        return factors[0]
    if square:
        factor = [_in_order(entry, list(entries)) for entry in entries.values()]
    matrix = _as_floats("penalty_factor", factor, "a square matrix")
    if matrix.shape != (columns.count, columns.count) or not np.isfinite(matrix).all():
        raise InputError(
            f"A penalty_factor matrix needs finite numbers in the shape "
            f"{(columns.count, columns.count)}; its shape is {matrix.shape}."
        )
    if square and all(isinstance(label, str) for label in entries):
        order = np.argsort([columns.position("penalty_factor", label) for label in entries])
        matrix = matrix[np.ix_(order, order)]
    if np.abs(matrix - matrix.T).max() > 1e-8 * np.abs(matrix).max():
        raise InputError("A penalty_factor matrix must be symmetric.")
    return MatrixPenalty.of(matrix)


def resolve_bounds(bounds: Any, columns: Columns, n_responses: int) -> tuple[Floats, Floats] | None:
    """Return the lower and upper bounds, which all classes share; None if none is finite."""
    if bounds is None:
        return None
    pairs = list(dict(bounds).values()) if is_named(bounds) else [bounds]
    if not all(isinstance(pair, Sized) and len(pair) == 2 for pair in pairs):
        raise InputError(f"bounds must be (lower, upper) or a dict of such pairs, not {bounds!r}.")
    sides = []
    for side, default in enumerate((-np.inf, np.inf)):
        given: Any = (
            {k: pair[side] for k, pair in bounds.items()} if is_named(bounds) else bounds[side]
        )
        if is_named(given):
            given = {label: value for label, value in given.items() if value is not None}
        elif given is not None and np.ndim(given) == 0:
            given = [given] * columns.count
        table = columns.table("bounds", given, default)
        columns.require(
            "A bound", table, np.isfinite(table) | (table == default), "a number or open"
        )
        sides.append(np.repeat(table, n_responses, axis=0))
    lower, upper = sides
    columns.require("The lower of the bounds", lower, lower <= upper, "at most the upper")
    return (lower, upper) if np.isfinite(sides).any() else None


def resolve_thetas(theta: Any) -> Floats | None:
    """Return the given thetas as a vector."""
    if theta is None:
        return None
    expected = "a number from 0 to inf, a sequence of them, or None"
    thetas = np.array(_as_floats("theta", theta, expected), ndmin=1)
    if thetas.ndim > 1 or not thetas.size or not (thetas >= 0).all():
        raise InputError(f"{spelled('theta')} must be {expected}, not {theta!r}.")
    return thetas


def resolve_priors(prior: Any, columns: Columns, directions: Floats) -> list[Prior]:
    """Return the candidate priors, with any fixed coefficients in the order of the columns."""
    if lists_priors(prior, len(directions)):
        if not prior:
            raise InputError("prior is an empty list; give at least one prior.")
        return [one for item in prior for one in resolve_priors(item, columns, directions)]
    if isinstance(prior, str):
        if prior == "auto":
            return automatic_priors(directed=bool(directions.any()))
        if prior not in NAMED_PRIORS:
            hint = suggestion(prior, ["auto", *NAMED_PRIORS])
            raise InputError(f"There is no prior named {prior!r}. {hint}")
        return [NAMED_PRIORS[prior]]
    if not (hasattr(prior, "learn") and hasattr(prior, "name")):
        if (score := as_score(prior, columns.table_names)) is None:
            raise InputError(
                "prior must be a name, coefficients, an object with a name and a learn method, "
                f"or a list of those, not {prior!r}."
            )
        prior = score
    return [with_each_score(prior, partial(_by_position, columns, len(directions)))]


def listed_priors(prior: Any) -> list[Any]:
    """Return the entries of a list of priors, or the one prior. Rows of numbers are one prior."""
    is_list = lists_priors(prior, len(prior) if isinstance(prior, list | tuple) else 1)
    return list(prior) if is_list else [prior]


def as_score(prior: Any, columns: Collection[Any] = ()) -> Fixed | None:
    """Return earlier coefficients of any spelling as `Fixed`, or None for any other prior."""
    if published := as_published(prior, columns):
        return published.as_fixed()
    if isinstance(prior, Fixed):
        return prior
    return Fixed(prior) if is_named(prior) or np.ndim(prior) else None


def _by_position(columns: Columns, n_responses: int, score: Fixed) -> Prior:
    coef, se = columns.values("prior", score.coef, 0.0, n_responses), None
    if score.se is not None:
        se = columns.table("se", score.se, np.nan, n_responses)
        columns.require("se", se, ~((se < 0) | np.isinf(se)), "finite and at least 0")
    curves = score.curves and score.curves.among(columns.names)
    return replace(score, coef=coef, se=se, curves=curves)


def with_rivals(scores: Sequence[Any]) -> list[Prior]:
    """Return given coefficients, whose new columns move freely; each recalibrated; and zero."""
    given = [
        replace(score, se=np.full(score.coef.shape, np.nan)) if score.se is None else score
        for score in scores
    ]
    return [*given, *(replace(s, rescale=True, name="recalibrated") for s in given), priors.Zero()]


def lists_priors(prior: Any, n_responses: int) -> bool:
    """Tell a list of priors from one prior, even a list of numbers or of one row for each class."""
    if not isinstance(prior, list | tuple):
        return False
    if len(prior) == n_responses > 1 and all(np.ndim(row) == 1 for row in prior):
        return any(map(is_named, prior))
    return not (prior and all(isinstance(item, Real) for item in prior))


def automatic_priors(*, directed: bool) -> list[Prior]:
    """Return the candidates of `prior="auto"`.

    They span the usual kinds of table: effects unrelated to the correlations, effects that
    follow them, and a few dominant columns. Equal weights help only with known directions.
    """
    heuristics = ["correlation", "take_the_best"] + ["tallying"] * directed
    return [NAMED_PRIORS["zero"], *(Cautious(NAMED_PRIORS[name]) for name in heuristics)]


def _length(entry: Any) -> int:
    return len(entry) if isinstance(entry, Sized) and not isinstance(entry, str) else 0


def _in_order(column: Any, labels: Sequence[Hashable]) -> list[Any]:
    """List a column of a matrix by the labels of its rows if it has these, else as it stands."""
    if not hasattr(column, "items"):
        return list(column)
    cells = dict(column.items())
    return [cells[label] for label in labels] if cells.keys() == set(labels) else [*cells.values()]


def _as_floats(argument: str, values: Any, expected: str) -> Floats:
    try:
        return np.asarray(values, dtype=np.float64)
    except (ValueError, TypeError) as error:
        raise InputError(f"{spelled(argument)} needs {expected}, not {values!r}.") from error
