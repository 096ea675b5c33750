"""A table's cells before they are interpreted, whether they come from a file or a data frame."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from robust_priors.tables.names import match_name, name_key

Mark: TypeAlias = Literal[".", ","]

# Stands in a workbook's cell whose formula has no result.
UNCALCULATED = "=(not calculated)"


@dataclass(frozen=True)
class Table:
    """Columns of numbers, of times, or of text from `as_text`. The index numbers the rows."""

    source: str
    cells: pd.DataFrame
    separator: str | None = None
    decimal: Mark | None = None  # the mark that its first rows show, if that was in doubt
    # The columns that are declared to hold levels, with any levels that their type lists.
    verbatim: Mapping[str, Collection[str]] = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    column_labels: Mapping[str, str | None] = field(default_factory=dict)  # that describe them
    has_options: bool = True  # whether the user can state how it is spelled
    place: str = "{source}, row {row}, column {name!r}"

    def find(self, name: str) -> str:
        """Return this table's spelling of a column name, or raise with the nearest one."""
        return match_name(name, self.cells.columns, f"{self.source} has no column")


@dataclass(frozen=True)
class Expected:
    """What the caller knows of a file before it is read."""

    names: Collection[str]  # that its header holds
    encoding: str | None = None
    decimal: Mark | None = None
    earlier_decimal: Mark | None = None  # that of the table which a model was fitted to
    verbatim: Collection[str] | None = ()  # columns whose numbers stay text; None for all
    levels: Mapping[str, Collection[str]] = field(default_factory=dict)  # that a model knows
    percent_unit: float = 1.0  # what a workbook's 1% is read as
    has_options: bool = True  # False for a prior or events file, of which no option speaks

    def is_verbatim(self, name: str) -> bool:
        """Tell whether a column's cells are to stay as they are spelled."""
        return self.verbatim is None or name_key(name) in map(name_key, self.verbatim)


def holds_numbers(column: pd.Series) -> bool:
    """Tell a column that is typed as numbers from one of text or times."""
    return column.dtype.kind in "iuf"


def holds_times(column: pd.Series) -> bool:
    """Tell a column that is typed as dates and times."""
    return column.dtype.kind == "M"


def typed_or_text(column: pd.Series) -> pd.Series:
    """Return numbers and times as they are, durations in days, and anything else as text."""
    if column.dtype.kind == "m":
        return column / pd.Timedelta(days=1)
    return column if holds_numbers(column) or holds_times(column) else as_text(column)


def as_text(column: pd.Series) -> pd.Series:
    """Return trimmed text as a `category`, so that later work is done once for each spelling."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = column.cat.codes.to_numpy(), column.cat.categories
    else:
        codes, distinct = column.factorize()
    text = pd.Series(distinct).astype("string").str.strip()
    if distinct.dtype.kind == "f":
        text = text.str.removesuffix(".0")
    merged, spellings = text.replace("", pd.NA).factorize()
    # The code -1 of an empty cell picks the last entry.
    return pd.Series(
        pd.Categorical.from_codes(np.append(merged, -1)[codes], spellings), column.index
    )
