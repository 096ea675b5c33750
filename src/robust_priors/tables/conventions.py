"""What the user states of a file's spelling, and reading its cells accordingly."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from robust_priors._messages import InputError, argument, check_choice, suggestion
from robust_priors.tables.cells import Cells
from robust_priors.tables.features import ColumnNames
from robust_priors.tables.reader import read_file
from robust_priors.tables.table import Mark


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """The answers to what a file's cells may leave open. `read_table` describes each."""

    encoding: str | None = None
    decimal: Mark | None = None
    day_first: bool | None = None
    earliest_year: int | None = None
    na: Any = None
    categorical: Collection[str] = ()

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, [".", ",", None])
        check_choice("day_first", self.day_first, [True, False, None])
        year = self.earliest_year
        if year is not None and not (isinstance(year, Integral) and year >= 1000):
            raise InputError(f"earliest_year must be a year of four digits, not {year!r}.")

    def read(self, path: Path, names: Collection[str]) -> Cells:
        """Read the table whose header holds `names`."""
        table = read_file(
            path, names, encoding=self.encoding, decimal=self.decimal, verbatim=self.categorical
        )
        na = missing_codes(self.na, list(table.cells.columns))
        return Cells(table, self.decimal, self.day_first, self.earliest_year, na)


def missing_codes(na: Any, columns: Sequence[str]) -> dict[str, list[str]]:
    """Return each column's codes for missing, given as CODE, as COLUMN=CODE, or by column."""
    names, by_column = ColumnNames(columns), defaultdict(list)
    for entry in as_words(na):
        position, code = names.split(entry) or (0, None)
        if code is None and re.match(r"\w.*=", entry):
            hint = suggestion(entry.partition("=")[0], columns)
            raise InputError(f"{argument('na', [entry])} names no column. {hint}")
        for name in columns if code is None else [columns[position]]:
            by_column[name].append(entry if code is None else code)
    return dict(by_column)


def as_words(values: Any) -> list[str]:
    """Return none, one or several values as the command would get them: a dict as KEY=VALUE."""
    if isinstance(values, Mapping):
        return [f"{key}={word}" for key, value in values.items() for word in as_words(value)]
    if values is None:
        return []
    several = np.iterable(values) and not isinstance(values, str)
    return list(map(str, values if several else [values]))
