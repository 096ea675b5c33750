"""Finding the data on a sheet: under its header, and apart from blank rows, units and totals."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, listing, notify
from robust_priors.tables.labels import DASHES, is_missing_mark, label_key
from robust_priors.tables.names import name_key
from robust_priors.tables.table import UNCALCULATED, Expected, holds_numbers, typed_or_text

HEADER_SEARCH_ROWS = 100

_SUMMARY_LABEL = re.compile(r"(grand )?(totals?|sum|mean|average|median):?", re.IGNORECASE)
_STARTS_AS_NUMBER = re.compile(r"\W*\d")
# Qualtrics writes each question's text under the header, and then a row of cells like this.
_IMPORT_ID = '{"ImportId"'
# A mean or median that someone has rounded lies within this share of its column's range.
_ROUNDED = 0.02


def header_row(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """Return the first row with the most expected names and, among those, the most cells."""
    widest_first = sorted(range(len(rows)), key=lambda i: -sum(map(bool, map(str.strip, rows[i]))))
    # Nearly always the first of them is the header, which spares keying the others' cells.
    if count_names(rows[widest_first[0]], expected) == count_names(expected, expected):
        return widest_first[0]
    return max(widest_first, key=lambda i: count_names(rows[i], expected))


def count_names(cells: Iterable[str], expected: Collection[str]) -> int:
    """Count the expected names that are among the cells."""
    return len(set(map(name_key, cells)) & set(map(name_key, expected)) - {""})


def tidy(cells: pd.DataFrame, source: str, expected: Expected, *, laid_out: bool) -> pd.DataFrame:
    """Trim names and text. A sheet that a person may have `laid_out` loses what is not data."""
    cells = _trimmed(cells, source)
    if laid_out:
        cells = _without_totals(_without_subheadings(_without_blank_rows(cells)), expected)
    if cells.empty:
        raise InputError(f"{source} has no rows of data.")
    return cells


def trimmed_name(name: object) -> str:
    """Return a column's name as a table holds it."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def row_listing(rows: Collection[int]) -> str:
    """Name the first few of a file's rows."""
    return ("row " if len(rows) == 1 else "rows ") + listing(rows, quoted=False)


def _trimmed(cells: pd.DataFrame, source: str) -> pd.DataFrame:
    names = list(map(trimmed_name, cells.columns))
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{source} has two columns named {repeated[0]!r}. Rename one.")
    columns = {}
    for position, (name, (_, column)) in enumerate(zip(names, cells.items(), strict=True)):
        column = typed_or_text(column)
        if name or column.notna().any():
            columns[name or f"unnamed {position + 1}"] = column
    return pd.DataFrame(columns, copy=False)


def _without_blank_rows(cells: pd.DataFrame) -> pd.DataFrame:
    filled = cells.notna().to_numpy().any(axis=1)
    if filled.all():
        return cells
    before_the_end = np.logical_or.accumulate(filled[::-1])[::-1]
    if cells.shape[1] == 1:
        # With one column, a blank line is how an empty cell looks.
        return cells[before_the_end]
    if len(skipped := cells.index[before_the_end & ~filled]):
        notify(f"Skipped blank {row_listing(skipped)}.")
    return cells[filled]


def _without_totals(cells: pd.DataFrame, expected: Expected) -> pd.DataFrame:
    """Drop last rows that hold a word such as "Total", found in no other row, and then numbers."""
    end = len(cells)
    while end > 1 and _may_sum_up(cells.iloc[end - 1]):
        end -= 1
    skipped = []
    for number, row in cells.iloc[end:].iterrows():
        name = row.first_valid_index()
        known = {name_key(column): levels for column, levels in expected.levels.items()}
        if label_key(row[name]) in map(label_key, known.get(name_key(name), ())):
            continue
        labels = cells[name].iloc[:end].dropna().astype(str)
        if (labels == row[name]).any():
            continue
        # Among repeated labels the word may well be another, so the figures must bear it out.
        repeating = 2 * labels.nunique() <= len(labels) and not _mostly_numbers(labels)
        if repeating and expected.verbatim is not None and expected.is_verbatim(name):
            continue
        if not repeating or _sums_up(row.dropna().drop(name), cells.iloc[:end]):
            notify(f"Skipped row {number}, {row[name]!r}, which sums up the others.")
            skipped.append(number)
    return cells.drop(skipped) if skipped else cells


def _may_sum_up(row: pd.Series) -> bool:
    label, *figures = row.dropna().astype(str).tolist() or [""]
    return bool(_SUMMARY_LABEL.fullmatch(label)) and all(
        _STARTS_AS_NUMBER.match(figure) or figure == UNCALCULATED for figure in figures
    )


def _sums_up(figures: pd.Series, above: pd.DataFrame) -> bool:
    """Tell whether most figures are like their column's sum, mean or median."""
    alike = []
    for name, figure in _as_numbers(figures).dropna().items():
        if len(values := _as_numbers(above[name]).dropna()):
            nearest = np.abs(figure - values.agg(["sum", "mean", "median"])).min()
            summed = abs(figure) > 2 * values.abs().max()
            alike.append(summed or nearest <= _ROUNDED * np.ptp(values))
    return not alike or 2 * sum(alike) > len(alike)


def _as_numbers(cells: pd.Series) -> pd.Series:
    """Read numbers roughly: the table's decimal mark is not known yet."""
    if holds_numbers(cells):
        return cells
    return pd.to_numeric(cells.astype(str).str.replace(",", "."), errors="coerce")


def _without_subheadings(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows under the header that hold units, or a survey's questions."""
    top = cells.head(2).astype(str)
    imported = [
        position for position, row in enumerate(top.to_numpy()) if _IMPORT_ID in str(row[0])
    ]
    if imported:
        rows = cells.index[: imported[0] + 1]
        notify(f"Skipped the survey's questions in {row_listing(rows)}.")
        return cells.iloc[len(rows) :]
    if len(cells) < 2:
        return cells
    first, above_numbers = cells.iloc[0].dropna(), 0
    for name, cell in first.astype(str).items():
        if cell in DASHES:
            continue
        if is_missing_mark(cell) or _STARTS_AS_NUMBER.match(cell):
            return cells
        below = cells[name].iloc[1:HEADER_SEARCH_ROWS].dropna().astype(str)
        if _mostly_numbers(below):
            above_numbers += 1
        elif (below == cell).any():
            return cells
    if above_numbers + first.isin(DASHES).sum() < 2:
        return cells
    notify(f"Skipped row {cells.index[0]}, which holds units: {listing(first)}.")
    return cells.iloc[1:]


def _mostly_numbers(text: "pd.Series[str]") -> bool:
    some = text.head(HEADER_SEARCH_ROWS)
    return 2 * sum(map(bool, map(_STARTS_AS_NUMBER.match, some))) > len(some)
