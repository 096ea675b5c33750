"""Reading a table from CSV, TSV, xlsx, Parquet or standard input.

The header is the row that holds the names the caller expects, so titles above it do no harm.
"""

import io
import logging
import sys
import warnings
import zipfile
import zlib
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from robust_priors._messages import require
from robust_priors.tables import layout, limits
from robust_priors.tables.delimited import Spelling, read_delimited
from robust_priors.tables.names import match_name, name_key

_CHUNK_BYTES = 2**22

_notices = logging.getLogger(__name__)


@dataclass(frozen=True)
class Table:
    """The cells of a file, not yet interpreted. The index holds the file's row numbers."""

    source: str
    cells: pd.DataFrame
    separator: str | None = None
    decimal: str | None = None  # the mark that its first rows show, if that was in doubt

    def find(self, name: str) -> str:
        """Return this table's spelling of a column name, or raise with the nearest one."""
        return match_name(name, self.cells.columns, f"{self.source} has no column")


def read_table(
    path: Path,
    expected: Sequence[str],
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    missing: Collection[str] = layout.MISSING,
    verbatim: Collection[str] | None = (),
) -> Table:
    """Read the table whose header holds the `expected` names; the path "-" is standard input.

    In a text file, the numbers of the `verbatim` columns stay text; None stands for all columns.
    """
    source = "standard input" if str(path) == "-" else str(path)
    data = _read_bytes(path, source)
    if not data:
        raise ValueError(f"{source} is empty.")
    parquet, separator, mark = data.startswith(b"PAR1"), None, None
    if parquet:
        cells = _parquet_cells(data, source)
    elif data.startswith(b"PK\x03\x04"):
        cells = _workbook_cells(data, expected, source)
    else:
        keys = set(map(name_key, verbatim or ()))
        spelling = Spelling(
            encoding, decimal, lambda name: verbatim is None or name_key(name) in keys
        )
        cells, separator, mark = read_delimited(data, expected, source, spelling)
    cells = layout.tidy(cells, source, laid_out=not parquet, missing=missing)
    return Table(source, cells, separator, mark)


def _read_bytes(path: Path, source: str) -> bytes:
    if str(path) == "-":
        return _drain(sys.stdin.buffer, source)
    if path.is_file():
        limits.check_bytes(path.stat().st_size, source)
        return path.read_bytes()
    with path.open("rb") as pipe:
        return _drain(pipe, source)


def _drain(stream: BinaryIO, source: str) -> bytes:
    """Read a stream whose size cannot be known beforehand."""
    buffer = io.BytesIO()
    while buffer.write(stream.read(_CHUNK_BYTES)):
        limits.check_bytes(buffer.tell(), source)
    return buffer.getvalue()


def _workbook_cells(data: bytes, expected: Sequence[str], source: str) -> pd.DataFrame:
    """Return the table on the first sheet that holds the most expected names."""
    tables = {
        title: _under_header(sheet, expected)
        for title, sheet in _sheets(data, source).items()
        if not sheet.empty
    }
    if not tables:
        raise ValueError(f"{source} is empty.")
    counts = {title: layout.count_names(table.columns, expected) for title, table in tables.items()}
    best, *equals = [title for title, count in counts.items() if count == max(counts.values())]
    if equals:
        _notices.warning("Read only sheet %r of %r.", best, source)
    return tables[best]


def _sheets(data: bytes, source: str) -> dict[str, pd.DataFrame]:
    openpyxl = require("openpyxl", "xlsx")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.check_bytes(sum(member.file_size for member in archive.infolist()), source)
        with warnings.catch_warnings():
            # These concern styles and drop-down lists, which would be lost only on saving.
            warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            with closing(book):
                return {sheet.title: _sheet_cells(sheet, source) for sheet in book.worksheets}
    except (zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError) as error:
        raise ValueError(f"{source} is not an intact xlsx workbook: {error}") from error


def _sheet_cells(sheet: Any, source: str) -> pd.DataFrame:
    """Gather a sheet row by row, since one stray cell in a far corner can make it vast."""
    # The size that a sheet declares is often wrong.
    sheet.reset_dimensions()
    rows, width = {}, 0
    for number, row in enumerate(sheet.values):
        if filled := [position for position, cell in enumerate(row) if cell is not None]:
            rows[number] = row[: filled[-1] + 1]
            width = max(width, filled[-1] + 1)
            limits.check_shape(number, width, source)
    cells = np.full((max(rows, default=-1) + 1, width), None)
    for number, row in rows.items():
        cells[number, : len(row)] = row
    return pd.DataFrame(cells, dtype=object)


def _under_header(sheet: pd.DataFrame, expected: Sequence[str]) -> pd.DataFrame:
    top = sheet.head(layout.HEADER_SEARCH_ROWS).astype("string").fillna("").to_numpy().tolist()
    header = layout.header_row(top, expected)
    body = sheet.iloc[header + 1 :].infer_objects()
    return body.set_axis(top[header], axis=1).set_axis(body.index + 1)


def _parquet_cells(data: bytes, source: str) -> pd.DataFrame:
    parquet = require("pyarrow.parquet", "parquet")
    try:
        metadata = parquet.read_metadata(io.BytesIO(data))
    except (ValueError, OSError) as error:
        raise ValueError(f"{source} is not an intact Parquet file: {error}") from error
    limits.check_shape(metadata.num_rows, metadata.num_columns, source)
    cells = pd.read_parquet(io.BytesIO(data))
    return cells.set_axis(range(1, len(cells) + 1))
