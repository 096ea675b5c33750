"""Interpreting a table's cells as numbers, dates or labels."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from robust_priors._messages import listing
from robust_priors._typing import Flags, Floats
from robust_priors.tables.labels import key_among
from robust_priors.tables.layout import holds_numbers
from robust_priors.tables.numerals import WITH_COMMA, WITH_POINT, bare, comma_lean, looks_numeric
from robust_priors.tables.reader import Table

Kind: TypeAlias = Literal["number", "date", "text"]

_TIME = r"(?:[ T,]+\d{1,2}:\d\d.*)?"
_DAY_AND_MONTH = r"(\d{1,2})([/.-])(\d{1,2})[/.-](?:\d{4}|\d\d)" + _TIME
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    rf"(?:\d{{4}}[/.-]\d{{1,2}}[/.-]\d{{1,2}}|\d{{1,2}}[/.-]\d{{1,2}}[/.-](?:\d{{4}}|\d\d)"
    rf"|\d{{1,2}}(?:st|nd|rd|th)?[ .-]*{_MONTH}[ ,-]*\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? \d{{4}}){_TIME}"
)


@dataclass(frozen=True)
class Cells:
    """A table, with the conventions that its cells follow where the cells cannot tell."""

    table: Table
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None

    def kind(self, name: str) -> Kind:
        """Tell what most of a column's cells hold."""
        column = self.table.cells[name]
        if holds_numbers(column):
            return "number"
        counts = column.value_counts()
        distinct, half = pd.Series(counts.index, dtype="string"), counts.sum() / 2
        if counts.empty or counts[looks_numeric(bare(distinct)).to_numpy(bool)].sum() > half:
            return "number"
        dated = distinct.str.fullmatch(_DATE, case=False).to_numpy(bool)
        return "date" if counts[dated].sum() > half else "text"

    def numbers(self, name: str) -> Floats:
        """Return a column of numbers, NaN where a cell is missing."""
        column = self.table.cells[name]
        if not holds_numbers(column):
            text = bare(column.dropna())
            self._refuse(name, ~looks_numeric(text), "is not a number")
            comma = self._has_decimal_comma(name, text)
            fits = text.str.fullmatch(WITH_COMMA if comma else WITH_POINT)
            self._refuse(name, ~fits, "has another decimal mark than the rest of its column")
            text = text.str.replace("." if comma else ",", "").str.replace(",", ".")
            column = text.astype(float).reindex(column.index)
        values = column.to_numpy(dtype=float, na_value=np.nan)
        self.require(name, ~np.isinf(values), "is not finite")
        return values

    def days(self, name: str) -> Floats:
        """Return a column of dates as days since 1970-01-01, NaN where a cell is missing."""
        column = self.table.cells[name]
        text = column.dropna().astype("string")
        if holds_numbers(column):
            # Spreadsheets and statistics packages count days from different origins.
            self._refuse(name, text.notna(), "is not a date", "Format the column as dates")
        self._refuse(name, ~text.str.fullmatch(_DATE, case=False), "is not a date")
        parts = text.str.extract(f"^{_DAY_AND_MONTH}$").dropna()
        if len(parts) and self._has_day_first(name, parts):
            text[parts.index] = text[parts.index].str.replace(
                r"^(\d+)[/.-](\d+)[/.-]", r"\2/\1/", regex=True
            )
        dates = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
        self._refuse(name, dates.isna(), "is not a date")
        days = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
        return days.reindex(column.index).to_numpy(dtype=float, na_value=np.nan)

    def labels(self, name: str) -> "pd.Series[str]":
        """Return a column as text, each label in its commonest spelling."""
        column = self.table.cells[name]
        # Only the distinct values are worked on as text. A missing cell has the code -1.
        codes, distinct = column.factorize(sort=True)
        text = pd.Series(distinct).astype("string")
        spellings = (text.str.removesuffix(".0") if holds_numbers(column) else text).tolist()
        commonest: dict[str, str] = {}
        key = key_among(spellings)
        for code in np.argsort(np.bincount(codes[codes >= 0]), kind="stable")[::-1]:
            spellings[code] = commonest.setdefault(key(spellings[code]), spellings[code])
        return pd.Series(pd.array(spellings, "string").take(codes, allow_fill=True), column.index)

    def report_respellings(self, name: str, labels: "pd.Series[str]") -> None:
        """Say which spellings `labels` has merged: genotypes such as Aa and aa differ in case."""
        column = self.table.cells[name]
        if holds_numbers(column) or not (merged := (column != labels).fillna(False)).any():
            return
        pairs = dict(zip(column[merged], labels[merged], strict=True))
        logging.getLogger(__name__).warning(
            "In %r, read %s. If they differ, rename them.",
            name, listing((f"{one!r} as {other!r}" for one, other in pairs.items()), quoted=False),
        )  # fmt: skip

    def require(self, name: str, holds: Flags, problem: str) -> None:
        """Raise for the first cell of a column where `holds` is false."""
        if not holds.all():
            self._refuse(name, pd.Series(~holds, self.table.cells.index), problem, "Correct it")

    def _has_decimal_comma(self, name: str, text: "pd.Series[str]") -> bool:
        """Decide by the option, then the column, then the table's other columns."""
        if self.decimal:
            return self.decimal == ","
        marked = text.str.contains("[.,]")
        if not marked.any():
            return False
        lean = comma_lean(text) or self._table_lean
        if not lean and self.table.separator != "," and text.str.contains(",").any():
            self._refuse(name, marked, "may be a fraction or thousands", "Say --decimal . or ,")
        return lean > 0

    @cached_property
    def _table_lean(self) -> int:
        if self.table.decimal:
            return 1 if self.table.decimal == "," else -1
        columns = (column for _, column in self.table.cells.items() if not holds_numbers(column))
        return sum(comma_lean(bare(column.dropna())) for column in columns)

    def _has_day_first(self, name: str, parts: pd.DataFrame) -> bool:
        first, second = parts[0].astype(int), parts[2].astype(int)
        day_first = self.day_first
        if day_first is None and ((first > 12).any() or (parts[1] == ".").all()):
            day_first = True
        if day_first is None and not (second > 12).any():
            remedy = "Say --day-first or --no-day-first"
            self._refuse(name, first != second, "may start with the day or the month", remedy)
        self._refuse(name, (second if day_first else first) > 12, "has no such month")
        return bool(day_first)

    def _refuse(
        self,
        name: str,
        wrong: "pd.Series[bool]",
        problem: str,
        remedy: str = "Correct the cell or leave it empty",
    ) -> None:
        if wrong.any():
            row = wrong.idxmax()
            cell = self.table.cells[name][row]
            shown = "an empty cell" if pd.isna(cell) else repr(str(cell))
            raise ValueError(
                f"{self.table.source}, row {row}, column {name!r}: {shown} {problem}. {remedy}."
            )
