"""A table's column, the model's columns that it becomes, and the ways in which users name those."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from robust_priors._messages import InputError, suggestion
from robust_priors.tables.labels import answer_key, level_matcher
from robust_priors.tables.names import name_key


class Column(NamedTuple):
    """One predictor of a table, with what is needed to read it again."""

    name: str
    kind: Literal["number", "date", "text"] = "number"
    levels: Sequence[str] = ()  # of text, the reference level first
    day_first: bool | None = None  # of dates, if their spelling showed it
    century: int | None = None  # of dates: the first of the hundred years that two digits mean
    codes: Mapping[str, str] | None = None  # of text: the code behind each value label

    @property
    def features(self) -> list[str]:
        """The names of the model's columns that this one becomes."""
        if self.kind == "text":
            return [f"{self.name}={level}" for level in self.levels[1:]]
        return [self.name]

    def describe(self) -> str | None:
        """Say how the column became numbers, unless it held them already."""
        if self.kind == "text":
            return f"The levels of {self.name!r} are compared with {self.levels[0]!r}."
        return f"{self.name!r} counts days." if self.kind == "date" else None


class ColumnNames:
    """Finds the column in `column` or `column=level`, despite case and spacing."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._exact = {name: position for position, name in enumerate(names)}

    def position(self, name: str) -> int | None:
        """Return where a column stands."""
        return self._exact[name] if name in self._exact else self._by_key.get(name_key(name))

    def split(self, label: str) -> tuple[int, str | None] | None:
        """Return the position of the column that a label names, and any level."""
        # Both names and levels may themselves hold an equals sign.
        for end in [len(label), *(end for end, letter in enumerate(label) if letter == "=")]:
            if (position := self.position(label[:end])) is not None:
                return position, label[end + 1 :].strip() if end < len(label) else None
        return None

    @cached_property
    def _by_key(self) -> dict[str, int | None]:
        positions: dict[str, int | None] = {}
        for position, key in enumerate(map(name_key, self._names)):
            positions[key] = None if key in positions else position
        return positions


def yes_level(levels: Sequence[str]) -> str | None:
    """Return the level that a column's name stands for alone, if the column answers yes or no."""
    answers = {answer_key(level): level for level in levels}
    return answers.get("yes", "yes" if answers.keys() == {"no"} else None)


class Features:
    """The model's columns, for reading arguments that name them."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._names = ColumnNames([column.name for column in columns])

    def named(self, source: str, label: str, *, whole: bool = False) -> list[str]:
        """Return the feature that a label names or, if `whole` is allowed, all of a column's."""
        column, level = self._locate(source, label)
        if column.kind != "text" or (whole and level is None):
            return column.features
        if level is None:
            raise InputError(
                f"{source} names {label!r}, which holds levels. Name one of them, such as "
                f"{column.name + '=' + column.levels[-1]!r}."
            )
        if not level:
            raise InputError(
                f"{source} names {label!r}, but {column.levels[0]!r} is the reference level, which "
                "has no coefficient. Name the other levels, or choose another reference."
            )
        return [column.features[level - 1]]

    def respelled(
        self, source: str, values: Mapping[str, Any], *, whole: bool = False
    ) -> dict[str, Any]:
        """Spell the keys of `values` as the features are spelled."""
        return {
            feature: value
            for label, value in values.items()
            for feature in self.named(source, label, whole=whole)
        }

    def restated(
        self, source: str, coef: Mapping[str, Any], difference: Any = np.subtract
    ) -> tuple[dict[str, Any], Any]:
        """Restate a score against the reference levels, and return what its intercept gains.

        Standard errors have another `difference` than coefficients.
        """
        baselines, others = [], {}
        for label, value in coef.items():
            column, level = self._locate(source, label)
            if level == 0:
                baselines.append((column, np.asarray(value, dtype=float)))
            else:
                others[label] = value
        restated = self.respelled(source, others)
        for column, baseline in baselines:
            for feature in column.features:
                restated[feature] = difference(restated.get(feature, 0.0), baseline).tolist()
        return restated, sum(baseline for _, baseline in baselines)

    def _locate(self, source: str, label: str) -> tuple[Column, int | None]:
        """Return the column that a label names, and the position of any level."""
        if found := self._names.split(label):
            column, level = self._columns[found[0]], found[1]
            if level is None and column.kind == "text":
                level = yes_level(column.levels)
                level = level if level in column.levels else None
            if level is None:
                return column, None
            if (position := level_matcher(column.levels)(level)) is not None:
                return column, position
        features = [feature for column in self._columns for feature in column.features]
        raise InputError(
            f"{source} names {label!r}, which is not a column of the model. "
            f"{suggestion(label, features)}"
        )
