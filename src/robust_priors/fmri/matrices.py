"""Text files with one row of numbers for each scan: series and confounds."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from robust_priors._messages import InputError, notify
from robust_priors.tables.cells import Cells
from robust_priors.tables.delimited import read_delimited
from robust_priors.tables.reader import read_bytes
from robust_priors.tables.table import Expected, holds_numbers

TEXT_SUFFIXES = (".tsv", ".csv", ".txt", ".1d", ".par")

_MISSING = frozenset({"n/a", "na", "nan", "-nan", "null", "none", "#n/a"})
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf", re.IGNORECASE)


def read_matrix(path: Path) -> pd.DataFrame:
    """Read a file that may be gzipped, and may lack a header, as motion estimates often do."""
    source, data = read_bytes(path)
    table = read_delimited(data, source, Expected((), has_options=False), _is_header)
    # Unnamed columns are row numbers, or follow a trailing separator.
    named = [name != "" and not str(name).startswith("Unnamed: ") for name in table.cells.columns]
    # A line of nothing but separators is a scan, unlike a blank one.
    blank = [n for n, line in enumerate(data.splitlines(), 1) if not line.strip(b" \0")]
    frame = table.cells.loc[~table.cells.index.isin(blank) | table.cells.notna().any(axis=1), named]
    if frame.empty:
        raise InputError(f"{path} has no rows of numbers.")
    frame = frame.reset_index(drop=True)
    for position, (name, column) in enumerate(frame.items()):
        if not holds_numbers(column):
            place = "{source}, column {name!r}, scan {row}"
            alone = replace(table, cells=column.to_frame(), has_options=False, place=place)
            numbers = Cells(alone, missing=_MISSING, has_thousands=False).numbers(name)
            frame.isetitem(position, numbers)
    numbered = all(isinstance(name, str) for name in frame) and _are_labels(list(frame))
    if numbered and {dtype.kind for dtype in frame.dtypes} == {"i"}:
        notify(f"Took the first row of {path} for names. If it is a scan, add a header.")
    return frame


def _is_header(row: Sequence[str]) -> bool:
    cells = [cell.strip() for cell in row if cell.strip().lower() not in {"", *_MISSING}]
    return _are_labels(cells) or not all(map(_NUMBER.fullmatch, cells))


def _are_labels(cells: Sequence[str]) -> bool:
    """Tell rising whole numbers, such as an atlas's labels."""
    numbers = [int(cell) for cell in cells if re.fullmatch(r"-?\d+", cell)]
    return len(numbers) == len(cells) > 1 and numbers == sorted(set(numbers))
