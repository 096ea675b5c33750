"""Reading the cells of CSV and its kin. The bytes are decoded as they are parsed, never whole."""

import csv
import io
import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import chardet
import pandas as pd

from robust_priors.tables import limits
from robust_priors.tables.layout import HEADER_SEARCH_ROWS, header_row
from robust_priors.tables.numerals import bare, comma_lean

_SEPARATORS = ",;\t|"
# Short of a whole page of text, legacy code pages cannot be told apart.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_DIALECT_SAMPLE_ROWS = 20
# Of so many first cells, a majority of so many settles the decimal mark.
_MARK_SAMPLE_CELLS, _MARK_EVIDENCE = 20_000, 1000


@dataclass(frozen=True)
class Spelling:
    """What the caller knows of how a text file is written."""

    encoding: str | None
    decimal: str | None
    verbatim: Callable[[str], bool]  # whether the numbers of a column are to stay text


@dataclass(frozen=True)
class _Text:
    data: bytes
    encoding: str
    source: str
    header: int = 0  # lines above the header
    separator: str = ","

    def lines(self) -> io.TextIOWrapper:
        """Return a new stream that starts at the header."""
        stream = io.TextIOWrapper(io.BytesIO(self.data), self.encoding)
        for _ in range(self.header):
            stream.readline()
        return stream

    def records(self, lines: io.TextIOWrapper) -> Any:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)


def read_delimited(
    data: bytes, expected: Sequence[str], source: str, spelling: Spelling
) -> tuple[pd.DataFrame, str, str | None]:
    """Return the cells under the header by row number, the separator, and any decimal mark seen."""
    try:
        encoding = spelling.encoding or _detect_encoding(data, source)
        text = _locate(_Text(data, encoding, source), expected)
        # A comma that separates nothing may be a decimal mark, and then "1.234" is no fraction.
        doubtful = text.separator != "," and b"," in data
        mark = spelling.decimal or (_evident_mark(text) if doubtful else ".")
        if mark is None or mark == text.separator:
            # Every cell stays text, from which `Cells` reads the numbers.
            parse = partial(_parse, text, ".", lambda _: True)
        else:
            parse = partial(_parse, text, mark, spelling.verbatim)
        cells = parse(["", "NA"])
        if cells.isna().to_numpy().all(axis=1).any() and b"NA" in data:
            # A row of nothing but NA is data, unlike a blank one, so it must stay text.
            cells = parse([""])
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"Cannot read {source}: {error}. Name its --encoding.") from error
    except csv.Error as error:
        raise ValueError(f"Cannot read {source} as a table: {error}.") from error
    return cells, text.separator, mark if doubtful else None


def _detect_encoding(data: bytes, source: str) -> str:
    # The first accent may come in the last row; without any, the start tells all there is.
    evidence = chardet.DEFAULT_MAX_BYTES if data.isascii() else len(data)
    encoding = chardet.detect(data, max_bytes=evidence, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError(f"{source} is not text, xlsx or Parquet. Save it as one of those.")
    return encoding


def _locate(text: _Text, expected: Sequence[str]) -> _Text:
    """Find the header and the separator."""
    lines = list(itertools.islice(text.lines(), HEADER_SEARCH_ROWS)) or [""]
    limits.check_shape(0, max(map(lines[0].count, _SEPARATORS)) + 1, text.source)
    pieces = [re.split(f"[{_SEPARATORS}]", line.replace('"', "")) for line in lines]
    fragments = [piece for name in expected for piece in re.split(f"[{_SEPARATORS}]", name)]
    header = header_row(pieces, fragments)
    separator = _separator(lines[header:], text.source)
    return _Text(text.data, text.encoding, text.source, header, separator)


def _separator(lines: Sequence[str], source: str) -> str:
    """Return the separator of the lines that start with the header."""
    candidates = "".join(mark for mark in _SEPARATORS if mark in lines[0])
    if len(candidates) < 2:
        # With one column, a comma in a cell is part of a number.
        return candidates or "\t"
    sample = "".join([line for line in lines if line.strip()][:_DIALECT_SAMPLE_ROWS])
    try:
        return csv.Sniffer().sniff(sample, candidates).delimiter
    except csv.Error as error:
        raise ValueError(
            f"Cannot tell which of {candidates!r} separates the columns of {source}: "
            "its rows do not hold equally many of any."
        ) from error


def _evident_mark(text: _Text) -> str | None:
    """Return the decimal mark if the first cells show it beyond doubt, as a large file's do."""
    cells = itertools.chain.from_iterable(text.records(text.lines()))
    lean = comma_lean(bare(pd.Series(itertools.islice(cells, _MARK_SAMPLE_CELLS), dtype="string")))
    return None if abs(lean) < _MARK_EVIDENCE else "," if lean > 0 else "."


def _parse(
    text: _Text, decimal: str, verbatim: Callable[[str], bool], empty: list[str]
) -> pd.DataFrame:
    stream = text.lines()
    names: list[str] = next(text.records(stream), [])
    n_lines = text.data.count(b"\n") or text.data.count(b"\r")
    limits.check_shape(n_lines - text.header - 1, len(names), text.source)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            cells = pd.read_csv(
                stream, sep=text.separator, header=None, names=range(len(names) + 1),
                index_col=False, decimal=decimal,
                dtype={i: str for i, name in enumerate(names) if verbatim(name)},
                na_values=empty, keep_default_na=False, skip_blank_lines=False,
                skipinitialspace=True, low_memory=False,
            )  # fmt: skip
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        _check_row_lengths(text, names)
        raise ValueError(f"Cannot read {text.source} as a table: {error}") from error
    # The spare last column catches a cell too many; a cell too few leaves the one before empty.
    if cells.pop(len(names)).notna().any() or cells.iloc[:, -1:].isna().any(axis=None):
        _check_row_lengths(text, names)
    cells.columns, cells.index = pd.Index(names), cells.index + text.header + 2
    return cells


def _check_row_lengths(text: _Text, names: Sequence[str]) -> None:
    # Counting separators is far quicker than splitting cells, and settles most files.
    body = itertools.islice(text.lines(), 1, None)
    if all(line.count(text.separator) == len(names) - 1 and '"' not in line for line in body):
        return
    n_named = max((i + 1 for i, name in enumerate(names) if name.strip()), default=0)
    records = text.records(text.lines())
    for record in records:
        too_short = len(record) < n_named and any(map(str.strip, record))
        if too_short or any(map(str.strip, record[len(names) :])):
            raise ValueError(
                f"Line {text.header + records.line_num} of {text.source} has {len(record)} "
                f"cell(s), but the header has {n_named}. Complete or remove that line."
            )
