"""How a table becomes a model's numbers: learned at fit, saved, and repeated at predict."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, RangeWarning, argument, listing, warn
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.tables import limits
from robust_priors.tables.cells import Cells
from robust_priors.tables.features import Column, ColumnNames, Features
from robust_priors.tables.labels import is_missing_mark, level_matcher, number_key
from robust_priors.tables.table import Mark, Table

_SURVIVAL: dict[str, Any] = {"column": str, "event": str, "censored": list, "competing": list}
_SURVIVAL |= dict.fromkeys(["entry", "since"], str | None)


@dataclass(frozen=True)
class Encoding:
    """A model's columns, and how the table that it was fitted to was read."""

    columns: Sequence[Column]
    target: str | None = None
    decimal: Mark | None = None
    na: Mapping[str, Sequence[str]] = field(default_factory=dict)  # codes for missing, by column
    percent_unit: float = 1.0  # what a workbook's 1% is read as
    # How its follow-up was read, as `Recording.record` gives it.
    survival: Mapping[str, str | Sequence[str] | None] | None = None

    def __post_init__(self) -> None:
        record = self.survival
        if record is not None and not all(
            key in record and isinstance(record[key], kind) for key, kind in _SURVIVAL.items()
        ):
            raise InputError("its record of the follow-up is not what a fit gives")

    @cached_property
    def names(self) -> list[str]:
        """The predictors' names in the table."""
        return [column.name for column in self.columns]

    @cached_property
    def feature_names(self) -> list[str]:
        """The names of the model's columns."""
        return [feature for column in self.columns for feature in column.features]

    @cached_property
    def date_names(self) -> set[str]:
        """The predictors that count days."""
        return {column.name for column in self.columns if column.kind == "date"}

    @cached_property
    def features(self) -> Features:
        """The model's columns, as arguments may name them."""
        return Features(self.columns)

    @property
    def codings(self) -> list[str]:
        """A sentence for each column that did not hold numbers already."""
        return list(filter(None, map(Column.describe, self.columns)))

    @cached_property
    def owners(self) -> Indices:
        """The position in the table of each feature's column."""
        return np.repeat(np.arange(len(self.columns)), [len(c.features) for c in self.columns])

    @cached_property
    def is_plain(self) -> bool:
        """Whether a table of numbers in these columns is its own encoding."""
        numeric = all(column.kind == "number" for column in self.columns)
        return numeric and not self.na

    def gaps(self, values: Floats) -> Flags:
        """Tell which cells of a table are empty, from its numbers: (rows, columns of the table)."""
        columns, firsts = np.unique(self.owners, return_index=True)
        gaps = np.zeros((len(values), len(self.columns)), bool)
        gaps[:, columns] = np.isnan(values)[:, firsts]
        return gaps

    def cells(self, table: Table, na: Mapping[str, Sequence[str]], **stated: Any) -> Cells:
        """Return a new table's cells. How the first was read settles what they leave open."""
        names = list(table.cells.columns)
        # A table to predict need not have the columns of all roles.
        found = zip(map(ColumnNames(names).position, self.na), self.na.values(), strict=True)
        known = {names[position]: codes for position, codes in found if position is not None}
        na = {name: [*known.get(name, ()), *na.get(name, ())] for name in {*known, *na}}
        return Cells(
            table, na=na, earlier_decimal=self.decimal, may_hold_lists=self.decimal == ".", **stated
        )

    def encode(self, cells: Cells, unseen: Literal["empty", "error"] = "empty") -> "Encoded":
        """Return a table's numbers. NaN marks an empty cell, and a level that is `unseen`."""
        rows = cells.table.cells.index.to_numpy()
        source = f"{cells.table.source}, with its levels as columns,"
        limits.check_shape(len(rows), len(self.feature_names), source)
        # Filled column by column, each is one contiguous write.
        values, start = np.empty((len(self.feature_names), len(rows))), 0
        for column in self.columns:
            name, width = cells.table.find(column.name), len(column.features)
            if column.kind == "text":
                _fill_levels(values[start : start + width], cells, name, column, unseen)
            elif column.kind == "date":
                values[start] = cells.dates(name, column.day_first, column.century).days
            else:
                values[start] = cells.numbers(name)
            start += width
        return Encoded(values.T, self, rows)


@dataclass(frozen=True)
class Encoded:
    """A table as numbers. Estimators take it as X, and name its rows as the table does."""

    values: Floats  # (rows, features)
    encoding: Encoding
    rows: Indices  # the table's row numbers

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and features."""
        return self.values.shape

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> "Encoded":
        return Encoded(self.values[index], self.encoding, self.rows[index])


def _fill_levels(indicators: Floats, cells: Cells, name: str, column: Column, unseen: str) -> None:
    """Fill `indicators` (levels but the reference, rows). A known level is never a gap's mark."""
    spellings, levels, match = cells.spellings(name), column.levels, level_matcher(column.levels)
    # One table may hold the value labels, and the other their codes.
    twins = {label: code for code, label in cells.codes(name).items()} | dict(column.codes or {})
    # One may spell the times of day that the other counts in days.
    clocks = [level for level in levels if re.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?", level)]
    twins |= {str(pd.Timedelta(clock).total_seconds() / 86_400): clock for clock in clocks}
    twins = {number_key(spelling): twin for spelling, twin in twins.items()}
    found = [
        match(twins.get(number_key(s), s)) if match(s) is None else match(s) for s in spellings.text
    ]
    positions = pd.Series(found, spellings.text.index, dtype=float)
    unknown = positions.isna() & ~spellings.text.astype(object).map(is_missing_mark).astype(bool)
    if unseen == "error":
        remedy = (
            f"Correct it, or fit with {argument('missing', 'impute')} "
            "to take such levels as empty cells"
        )
        cells.refuse(name, unknown, "is a level that the model has not seen", remedy)
    elif unknown.any():
        warn(
            f"Column {name!r} holds levels that the model has not seen, taken as empty cells: "
            f"{listing(spellings.text[unknown])}.",
            RangeWarning,
        )
    # The code -1 of an empty cell picks the last entry.
    by_row = np.append(positions.fillna(-1), -1).astype(np.int16)[spellings.codes]
    indicators[:] = np.arange(1, len(levels), dtype=np.int16)[:, None] == by_row
    indicators[:, by_row < 0] = np.nan
