"""Reading the cells of an xlsx workbook as they are shown."""

import io
import re
import warnings
import zipfile
import zlib
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, notify, require
from robust_priors.tables import layout, limits
from robust_priors.tables.table import UNCALCULATED, Expected, Table


class _Sheet(NamedTuple):
    title: str
    visible: bool
    cells: Any  # (rows, columns) of objects
    merged: list[tuple[slice, int]]  # the rows and the first column of each merged range


def read_workbook(data: bytes, source: str, expected: Expected) -> Table:
    """Return the table on the first sheet with the most expected names, if possible in view."""
    sheets = [sheet for sheet in _sheets(data, source, expected.percent_unit) if sheet.cells.size]
    if not sheets:
        raise InputError(f"{source} is empty.")
    tables = [_under_header(sheet, expected) for sheet in sheets]
    counts = [layout.count_names(table.columns, expected.names) for table in tables]
    ranks = [(count and sheet.visible, count) for sheet, count in zip(sheets, counts, strict=True)]
    best = ranks.index(max(ranks))
    if counts.count(counts[best]) > 1 or not sheets[best].visible:
        notify(f"Read only sheet {sheets[best].title!r} of {source!r}.")
    return Table(source, tables[best])


def _sheets(data: bytes, source: str, percent_unit: float) -> list[_Sheet]:
    openpyxl = require("openpyxl", "xlsx")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings():
            limits.check_bytes(sum(member.file_size for member in archive.infolist()), source)
            # These concern styles and drop-down lists, which would be lost only on saving.
            warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            # Programs that write formulas without calculating them ask for that to be done.
            stale = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
            with closing(book):
                sheets = []
                for sheet in book.worksheets:
                    cells = _values(sheet, source, percent_unit)
                    merged, formulas = _markup(archive.read(sheet._worksheet_path), bool(stale))
                    cells = _with_marks(cells, formulas, source)
                    sheets.append(
                        _Sheet(sheet.title, sheet.sheet_state == "visible", cells, merged)
                    )
                return sheets
    except (zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError) as error:
        raise InputError(f"{source} is not an intact xlsx workbook: {error}") from error


def _values(sheet: Any, source: str, percent_unit: float) -> Any:
    """Gather a sheet row by row, since one stray cell in a far corner can make it vast."""
    # The size that a sheet declares is often wrong.
    sheet.reset_dimensions()
    rows, width = {}, 0
    for number, row in enumerate(sheet.rows):
        if filled := [position for position, cell in enumerate(row) if cell.value is not None]:
            rows[number] = [_shown(cell, percent_unit) for cell in row[: filled[-1] + 1]]
            width = max(width, filled[-1] + 1)
            limits.check_shape(number, width, source)
    cells = np.full((max(rows, default=-1) + 1, width), None)
    for number, values in rows.items():
        cells[number, : len(values)] = values
    return cells


def _shown(cell: Any, percent_unit: float) -> Any:
    """Return a cell's value; a percentage as its CSV would spell it, and not as the fraction."""
    factor = 100 * percent_unit
    if type(cell.value) in {int, float} and factor != 1 and _is_percentage(cell.number_format):
        return float(f"{cell.value * factor:.15g}")
    return cell.value


@cache
def _is_percentage(number_format: str) -> bool:
    # A percent sign in quotes or after a backslash is mere text.
    return "%" in re.sub(r'"[^"]*"|\\.', "", number_format)


def _markup(xml: bytes, stale: bool) -> tuple[list[tuple[slice, int]], list[tuple[int, int]]]:
    """Return a sheet's merged ranges, and the cells whose formulas have no result.

    openpyxl tells of neither in the mode that streams, which large sheets need.
    """
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

    merged, results = [], {}
    if not re.search(rb"<(\w+:)?(f|mergeCell)[ >/]", xml):
        return [], []
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        tag = element.tag.rpartition("}")[2]
        if tag == "mergeCell":
            column, top, _, bottom = range_boundaries(element.attrib["ref"])
            merged.append((slice(top - 1, bottom), column - 1))
        elif tag == "c" and "r" in element.attrib and element.find("{*}f") is not None:
            is_text = element.get("t") == "str"
            results[element.attrib["r"]] = element.findtext("{*}v") or ("text" if is_text else "")
        elif tag == "row":
            element.clear()
    # Some of those programs write a 0 in place of every result.
    lacking = {"", "0"} if stale and set(results.values()) <= {"", "0"} else {""}
    cells = [coordinate_to_tuple(cell) for cell, result in results.items() if result in lacking]
    return merged, [(row - 1, column - 1) for row, column in cells]


def _with_marks(cells: Any, formulas: list[tuple[int, int]], source: str) -> Any:
    if not formulas:
        return cells
    rows, columns = np.transpose(formulas)
    n_rows, n_columns = np.maximum(cells.shape, [rows.max() + 1, columns.max() + 1]).tolist()
    limits.check_shape(n_rows, n_columns, source)
    marked = np.full((n_rows, n_columns), None)
    marked[: len(cells), : cells.shape[1]] = cells
    marked[rows, columns] = UNCALCULATED
    return marked


def _under_header(sheet: _Sheet, expected: Expected) -> pd.DataFrame:
    cells = sheet.cells
    top = [["" if c is None else str(c) for c in row] for row in cells[: layout.HEADER_SEARCH_ROWS]]
    header = layout.header_row(top, expected.names)
    for rows, column in sheet.merged:
        if header < rows.start < len(cells) and column < cells.shape[1]:
            cells[rows, column] = cells[rows.start, column]
    body = pd.DataFrame(cells[header + 1 :], dtype=object).infer_objects()
    return body.set_axis(top[header], axis=1).set_axis(body.index + header + 2)
