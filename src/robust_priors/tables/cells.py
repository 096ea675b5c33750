"""Interpreting a table's cells as numbers, dates or labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, argument, in_command, listing, notify
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.tables import dates, numerals
from robust_priors.tables.decimals import DecimalEvidence
from robust_priors.tables.labels import (
    MISSING,
    answer_key,
    is_missing_mark,
    label_key,
    number_key,
    real_labels,
)
from robust_priors.tables.table import (
    UNCALCULATED,
    Mark,
    Table,
    as_text,
    holds_numbers,
    holds_times,
)

Kind: TypeAlias = Literal["number", "boolean", "date", "text"]

# With labels on this share of its rows and values, the others are stray codes.
_MOSTLY = 0.75


class Spellings(NamedTuple):
    """A column as its distinct values, on which all work with text is done."""

    codes: Indices  # (rows,): a position in `text`, or -1 for an empty cell
    text: "pd.Series[str]"  # indexed by the first row that holds each
    counts: "pd.Series[int]"  # of the rows that hold each

    def by_row(self, values: pd.Series) -> Floats:
        """Spread the numbers of some of the spellings over the rows. The others get NaN."""
        numbers = values.reindex(self.text.index).to_numpy(dtype=float, na_value=np.nan)
        return np.append(numbers, np.nan)[self.codes]


class Dates(NamedTuple):
    """A column of dates, with what its cells showed of their spelling."""

    days: Floats  # since 1970-01-01
    day_first: bool | None = None


@dataclass(frozen=True)
class Cells:
    """A table, with the conventions that the user states for it."""

    table: Table
    decimal: Mark | None = None
    day_first: bool | None = None
    earliest_year: int | None = None
    na: Mapping[str, Sequence[str]] = field(default_factory=dict)  # codes for missing, by column
    earlier_decimal: Mark | None = None  # settles what the table leaves open
    missing: Collection[str] = MISSING  # marks of an empty cell among numbers, in lower case
    may_hold_lists: bool = True  # whether 1,3 can be the answers 1 and 3
    has_thousands: bool = True  # whether a comma can be anything but a decimal mark

    def kind(self, name: str) -> Kind:
        """Tell what a column holds. Numbers among marks, such as <0.5, are still numbers."""
        if name not in self._kinds:
            self._kinds[name] = self._kind(name)
        return self._kinds[name]

    def numbers(self, name: str) -> Floats:
        """Return a column of numbers, NaN where a cell is missing. True is 1, and false 0."""
        column = self.column(name)
        if holds_numbers(column):
            values = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            values = self.spellings(name).by_row(self._parsed_numbers(name))
        self.require(name, ~np.isinf(values), "is not finite")
        return values

    def dates(self, name: str, day_first: bool | None = None, century: int | None = None) -> Dates:
        """Read a column of dates. An earlier table's conventions settle what it leaves open."""
        if holds_times(column := self.column(name)):
            return Dates(dates.as_days(column))
        text = self._values(name)
        # Spreadsheets and statistics packages count days from different origins.
        remedy = "Format the column as dates" if holds_numbers(column) else None
        self.refuse(name, ~dates.looks_dated(text), "is not a date", remedy)
        day_first = self._has_day_first(name, dates.day_and_month(text), day_first)
        century = self._century(name, text, century)
        days = dates.parsed(text, day_first=bool(day_first), century=century)
        self.refuse(name, days.isna(), "is not a date")
        return Dates(self.spellings(name).by_row(days), day_first)

    def labels(self, name: str) -> pd.Series:
        """Return a column as a `category` of its labels, each in its commonest spelling."""
        codes, text, _ = self.spellings(name)
        merged, labels = text.map(self._labels(name).get).astype("string").factorize()
        values = pd.Categorical.from_codes(np.append(merged, -1)[codes], labels)
        return pd.Series(values, self.table.cells.index)

    def gaps(self, name: str) -> pd.Series:
        """Tell which cells of a column are empty, or marked as missing."""
        column = self.column(name)
        if holds_numbers(column) or holds_times(column):
            return column.isna()
        if self.kind(name) == "text":
            return self.labels(name).isna()
        return ~column.isin(self._values(name))

    def column(self, name: str) -> pd.Series:
        """Return a column's cells, without the user's codes for missing."""
        column = self.table.cells[name]
        if not (codes := self.na.get(name)):
            return column
        labels = {number_key(label): code for code, label in self.codes(name).items()}
        codes = [labels.get(number_key(code), code) for code in codes]
        if holds_numbers(column):
            numbers = pd.to_numeric(pd.Series(list(map(number_key, codes))), errors="coerce")
            return column.mask(column.isin(numbers))
        if holds_times(column):
            text = pd.Series(codes, dtype="string")
            days = dates.parsed(text[text.str.match(r"\d{4}-")], day_first=False, century=None)
            return column.mask(np.isin(dates.as_days(column), days))
        keys = set(map(number_key, codes))
        return column.mask(
            column.isin([c for c in column.dropna().unique() if number_key(c) in keys])
        )

    def codes(self, name: str) -> dict[str, str]:
        """Return a column's value labels, by their codes as text and in the codes' order."""
        labels = self.table.value_labels.get(name, {})
        ordered = sorted(labels, key=lambda code: (isinstance(code, str), code))
        return {str(code).removesuffix(".0"): str(labels[code]).strip() for code in ordered}

    def in_code_order(self, name: str, labels: Collection[str]) -> list[str]:
        """Sort a column's labels: by their codes if they have any, and else by their keys."""
        codes = {label: code for code, label in reversed(self.codes(name).items())}
        # Sorting by key puts "yes" after "no", and sets letter case aside.
        by_key = sorted(labels, key=lambda label: (label_key(label), label))
        if not codes:
            return by_key
        # A code that has no label is spelled as itself, and takes its place among the others.
        code_type: type = float if holds_numbers(self.table.cells[name]) else str
        return sorted(by_key, key=lambda label: code_type(codes.get(label, label)))

    def spellings(self, name: str) -> Spellings:
        """Return a column as text, with any value labels in place of their codes."""
        if name not in self._spellings:
            column = self.column(name)
            if labels := self.table.value_labels.get(name):
                column = column.astype(object).map(labels).fillna(as_text(column).astype(object))
            codes, distinct = (
                column if column.dtype == "category" else as_text(column)
            ).factorize()
            # Codes are handed out in order of first appearance.
            first = np.maximum.accumulate(codes).searchsorted(np.arange(len(distinct)))
            text = pd.Series(distinct, column.index[first]).astype("string")
            remedy = "Open the workbook in a spreadsheet program and save it"
            self.refuse(name, text == UNCALCULATED, "is a formula without a result", remedy)
            counts = pd.Series(np.bincount(codes + 1)[1:], text.index)
            self._spellings[name] = Spellings(codes, text, counts)
        return self._spellings[name]

    def without(self, rows: "pd.Series[bool]") -> "Cells":
        """Return the cells of the other rows."""
        return replace(self, table=replace(self.table, cells=self.table.cells[~rows]))

    def report_respellings(self, name: str) -> None:
        """Say which spellings `labels` merges, and which marks of a gap it keeps."""
        if name not in self.table.verbatim and (
            kept := list(filter(is_missing_mark, self._labels(name)))
        ):
            notify(
                f"In {name!r}, read {listing(kept)} as a level. If it marks a gap, empty "
                "those cells."
            )
        pairs = [
            f"{one!r} as {label!r}" for one, label in self._labels(name).items() if one != label
        ]
        if pairs:
            notify(
                f"In {name!r}, read {listing(pairs, quoted=False)}. If they differ, "
                f"{self._levels_remedy}."
            )

    def require(self, name: str, holds: Flags, problem: str) -> None:
        """Raise for the first cell of a column where `holds` is false."""
        if not holds.all():
            self.refuse(name, pd.Series(~holds, self.table.cells.index), problem, "Correct it")

    def refuse(
        self, name: str, wrong: "pd.Series[bool]", problem: str, remedy: str | None = None
    ) -> None:
        """Raise for the first cell that is `wrong`, whose index holds row numbers."""
        if wrong.any():
            row = wrong.idxmax()
            cell = self.table.cells[name][row]
            shown = "an empty cell" if pd.isna(cell) else repr(str(cell))
            place = self.table.place.format(source=self.table.source, row=row, name=name)
            remedy = remedy or "Correct the cell or leave it empty"
            raise InputError(f"{place}: {shown} {problem}. {remedy}.")

    @cached_property
    def decimals(self) -> DecimalEvidence:
        """What the table shows of its decimal mark."""
        return DecimalEvidence(self.table, self.decimal)

    @cached_property
    def _kinds(self) -> dict[str, Kind]:
        return {}

    @cached_property
    def _spellings(self) -> dict[str, Spellings]:
        return {}

    @property
    def _levels_remedy(self) -> str:
        if self.table.has_options:
            return f"name the column in {argument('categorical')}"
        return "make it a category"

    def _settled_by(self, kind: str, option: str, *values: object) -> str:
        """Say what answers a question about a column that is to hold a `kind` of value."""
        spelled = argument(option, *values)
        if self.table.has_options:
            return f"Say {spelled}"
        remedy = f"Convert the column to {kind} first"
        return in_command(remedy) or f"{remedy} (read_table does, given {spelled})"

    def _values(self, name: str) -> "pd.Series[str]":
        """Return the spellings in a column of numbers or dates, apart from the marks of gaps."""
        text = self.spellings(name).text
        return text[~text.str.lower().isin(self.missing)]

    def _labels(self, name: str) -> dict[str, str]:
        spellings = self.spellings(name)
        if name in self.table.verbatim or name in self.table.value_labels:
            return {spelling: spelling for spelling in spellings.text}
        return real_labels(
            dict(zip(spellings.text.tolist(), spellings.counts.tolist(), strict=True))
        )

    def _kind(self, name: str) -> Kind:
        column = self.column(name)
        if name in self.table.verbatim or self._is_labelled(name):
            return "text"
        if holds_numbers(column) or holds_times(column):
            return "number" if holds_numbers(column) else "date"
        text = self._values(name)
        if text.empty:
            return "number"
        if text.str.lower().isin(["true", "false"]).all():
            return "boolean"
        counts = self.spellings(name).counts[text.index]
        numeric = numerals.looks_numeric(numerals.bare(text))
        words = ~numeric & ~numerals.looks_censored(text)
        if 2 * counts[numeric].sum() > counts.sum() or numeric.sum() >= max(
            words.sum(), 1 + words.any()
        ):
            return "number"
        dated = dates.looks_dated(text)
        mostly_dated = 2 * counts[dated].sum() > counts.sum() or 2 * dated.sum() > len(text)
        return "date" if mostly_dated else "text"

    def _is_labelled(self, name: str) -> bool:
        """Labels on a few values, such as the ends of a scale, leave a column its numbers."""
        if not (labels := list(self.table.value_labels.get(name, ()))):
            return False
        values = self.column(name).dropna()
        return (
            min(values.isin(labels).mean(), values.drop_duplicates().isin(labels).mean()) >= _MOSTLY
        )

    def _parsed_numbers(self, name: str) -> pd.Series:
        text = self._values(name)
        if all(answer_key(spelling) in {"yes", "no"} for spelling in text):
            return text.map(answer_key) == "yes"
        text = numerals.bare(text)
        remedy = None
        if self.table.has_options:
            na = argument("na")
            remedy = f"Correct it, name it in {na} if it marks a gap, or {self._levels_remedy}"
        self.refuse(name, ~numerals.looks_numeric(text), "is not a number", remedy)
        comma = self._has_decimal_comma(name, text)
        fits = text.str.fullmatch(numerals.WITH_COMMA if comma else numerals.WITH_POINT)
        self.refuse(name, ~fits, "has another decimal mark than the rest of its column")
        return text.str.replace("." if comma else ",", "").str.replace(",", ".").astype(float)

    def _has_decimal_comma(self, name: str, text: "pd.Series[str]") -> bool:
        """Decide by the option, the column, the table's other columns, then an earlier table."""
        commas = text.str.contains(",", regex=False)
        if self.decimal or not self.has_thousands:
            return self.decimal == "," if self.decimal else bool(commas.any())
        points = text.str.contains(".", regex=False)
        if not (commas | points).any():
            return False
        remedy = self._settled_by("numbers", "decimal", ".", ",")
        decimals = self.decimals
        doubted = "," not in (decimals.likely, self.earlier_decimal) or decimals.has_points
        if self.may_hold_lists and doubted and decimals.may_list_options(text):
            remedy = f"{self._settled_by('numbers', 'decimal', ',')}, or {self._levels_remedy}"
            self.refuse(name, commas, "may be a fraction or a list of answers", remedy)
        if lean := numerals.comma_lean(text):
            return lean > 0
        mark = decimals.shown or self.earlier_decimal or decimals.likely
        if mark is None:
            asks = self.table.has_options and decimals.may_group_by_points(text)
            self.refuse(name, commas | (points & asks), "may be a fraction or thousands", remedy)
        return mark == ","

    def _has_day_first(self, name: str, parts: pd.DataFrame, earlier: bool | None) -> bool | None:
        if parts.empty:
            return None
        first, second, day_first = parts["first"], parts["second"], self.day_first
        if day_first is None and ((first > 12) | (second > 12)).any():
            day_first = bool((first > 12).any())
        if day_first is None:
            day_first = earlier if earlier is not None else (parts["mark"] == ".").all() or None
        if day_first is None:
            remedy = self._settled_by("dates", "day_first", True, False)
            self.refuse(name, first != second, "may start with the day or the month", remedy)
        self.refuse(name, (second if day_first else first) > 12, "has no such month")
        return None if day_first is None else bool(day_first)

    def _century(self, name: str, text: "pd.Series[str]", earlier: int | None) -> int | None:
        """Return the first of the hundred years in which two-digit years lie, if there are any."""
        years = dates.short_years(text)
        if years.empty:
            return None
        if century := self.earliest_year or earlier:
            return century
        if len(full := text.drop(years.index).str.extract(r"(\d{4})")[0].dropna().astype(int)):
            century = (int(full.min()) + int(full.max())) // 2 - 49
        elif (century := dates.evident_century(years)) is None:
            remedy = self._settled_by("dates", "earliest_year", 1925) + ", for example"
            self.refuse(name, years >= 0, "may lie in either of two centuries", remedy)
        read = century + (years - century) % 100
        notify(f"Read the two-digit years of {name!r} as {read.min()} to {read.max()}.")
        return century
