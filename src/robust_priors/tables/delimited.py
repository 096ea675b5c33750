"""Reading the cells of CSV and its kin. The bytes are decoded as they are parsed, never whole."""

import csv
import io
import itertools
import re
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import chardet
import pandas as pd

from robust_priors._messages import InputError, argument, notify
from robust_priors.tables import limits
from robust_priors.tables.layout import HEADER_SEARCH_ROWS, count_names, header_row
from robust_priors.tables.numerals import bare, comma_lean, option_lists, shows_point
from robust_priors.tables.table import Expected, Mark, Table

_SEPARATORS = ",;\t|"
# Short of a whole page of text, legacy code pages cannot be told apart.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_DIALECT_SAMPLE_ROWS = 20
# Of so many first cells, a majority of so many settles the decimal mark.
_MARK_SAMPLE_CELLS, _MARK_EVIDENCE = 20_000, 1000
# The parser takes these for empty among numbers, which spares reading such a column as text.
_EMPTY_NUMBERS = ["", "NA", "n/a", "NaN", "nan"]
_NUMBER_OR_EMPTY = re.compile(r"[-+]?[\d.,]*([eE][-+]?\d+)?|-?inf|" + "|".join(_EMPTY_NUMBERS))


@dataclass(frozen=True)
class _Text:
    data: bytes
    encoding: str
    source: str
    header: int = 0  # lines above the header
    separator: str = ","
    named: bool = True  # false if the first row is data, and not a header

    def lines(self) -> io.TextIOWrapper:
        """Return a new stream that starts at the header."""
        stream = io.TextIOWrapper(io.BytesIO(self.data), self.encoding)
        for _ in range(self.header):
            stream.readline()
        return stream

    def records(self, lines: io.TextIOWrapper) -> Any:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)

    def sample(self) -> list[list[str]]:
        """Return the header, and the first rows that are not blank."""
        first, *rows = [*itertools.islice(self.records(self.lines()), HEADER_SEARCH_ROWS)] or [[]]
        return [first, *(row for row in rows if any(row))]


def read_delimited(
    data: bytes, source: str, expected: Expected,
    is_header: Callable[[Sequence[str]], bool] = lambda _: True,
) -> Table:  # fmt: skip
    """Return the cells under the header, not yet trimmed, by the file's row numbers.

    If the first row fails `is_header`, it is data and the columns are numbered.
    """
    try:
        encoding = expected.encoding or _detect_encoding(data, source)
        text = _locate(_Text(data, encoding, source), expected.names)
        text = replace(text, named=is_header(text.sample()[0]))
        # Unless commas separate the cells, one may be the decimal mark, and "1.234" no fraction.
        doubtful = text.separator != "," and (
            b"," in data or expected.earlier_decimal == "," or _may_group_by_points(text)
        )
        mark = expected.decimal or (_evident_mark(text) if doubtful else ".")
        if mark is None or mark == text.separator:
            # Every cell stays text, from which `Cells` reads the numbers.
            decimal, expected = ".", replace(expected, verbatim=None)
        else:
            decimal = mark
        cells = _parse(text, decimal, expected, _EMPTY_NUMBERS)
        if cells.isna().to_numpy().all(axis=1).any() and re.search(b"(?i)n.?/?.?a", data):
            # A row of nothing but NA is data, unlike a blank one, so it must stay text.
            cells = _parse(text, decimal, expected, [""])
    except (UnicodeError, LookupError) as error:
        remedy = f"Name its encoding in {argument('encoding')}"
        remedy = remedy if expected.has_options else "Save it as UTF-8"
        raise InputError(f"Cannot read {source}: {error}. {remedy}.") from error
    except csv.Error as error:
        raise InputError(f"Cannot read {source} as a table: {error}.") from error
    return Table(source, cells, text.separator, mark if doubtful else None)


def _detect_encoding(data: bytes, source: str) -> str:
    # The first accent may come in the last row; without any, the start tells all there is.
    evidence = chardet.DEFAULT_MAX_BYTES if data.isascii() else len(data)
    encoding = chardet.detect(data, max_bytes=evidence, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            f"{source} is not text, xlsx, Parquet, SPSS, Stata or SAS. Save it as one."
        )
    return encoding


def _locate(text: _Text, expected: Collection[str]) -> _Text:
    """Find the header and the separator. Without `expected` names, only comments come before."""
    lines = list(itertools.islice(text.lines(), HEADER_SEARCH_ROWS)) or [""]
    limits.check_shape(0, max(map(lines[0].count, _SEPARATORS)) + 1, text.source)
    if not expected:
        header = next((i for i, line in enumerate(lines) if line.strip() and line[0] != "#"), 0)
        alone = False
    else:
        pieces = [re.split(f"[{_SEPARATORS}]", line.replace('"', "")) for line in lines]
        fragments = [piece for name in expected for piece in re.split(f"[{_SEPARATORS}]", name)]
        header = header_row(pieces, fragments)
        # A line that spells a name as a whole is one column's, whatever spaces it has.
        if not (alone := bool(count_names(pieces[header], fragments))):
            header = header_row(
                [next(csv.reader([line], delimiter=" ")) for line in lines], expected
            )
    spaced = (
        not alone and " " in lines[header].strip() and not set(_SEPARATORS) & set(lines[header])
    )
    separator = " " if spaced else _separator(lines[header:], text.source)
    data = text.data.replace(b"\t", b" ") if spaced and "16" not in text.encoding else text.data
    return replace(text, data=data, header=header, separator=separator)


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
        raise InputError(
            f"Cannot tell which of {candidates!r} separates the columns of {source}: "
            "its rows do not hold equally many of any."
        ) from error


def _may_group_by_points(text: _Text) -> bool:
    """Tell a file with a point before three digits, unless its first rows show a decimal point."""
    cells = itertools.chain.from_iterable(text.sample()[1:])
    if any(shows_point(cell) for cell in cells if "." in cell):
        return False
    # In UTF-16 a zero byte lies between the characters.
    return bool(re.search(rb"\.(\0?\d){3}", text.data))


def _evident_mark(text: _Text) -> Mark | None:
    """Return the decimal mark if the first cells show it beyond doubt, as a large file's do."""
    cells = itertools.chain.from_iterable(text.records(text.lines()))
    sample = bare(pd.Series(itertools.islice(cells, _MARK_SAMPLE_CELLS), dtype="string"))
    lean = comma_lean(sample)
    return None if abs(lean) < _MARK_EVIDENCE or option_lists(sample) else "," if lean > 0 else "."


def _parse(text: _Text, decimal: str, expected: Expected, empty: list[str]) -> pd.DataFrame:
    names, *rows = text.sample()
    row_names = text.named and _start_with_names(rows, len(names), text)
    names = [""] * row_names + names
    n_lines = text.data.count(b"\n") or text.data.count(b"\r")
    limits.check_shape(n_lines - text.header - 1, len(names), text.source)
    verbatim = {position for position, name in enumerate(names) if expected.is_verbatim(name)}
    # In a column of words, NA may be a label.
    worded = verbatim | {
        position
        for position, cells in enumerate(itertools.zip_longest(*rows, fillvalue=""))
        if not all(map(_NUMBER_OR_EMPTY.fullmatch, cells)) or not re.search(r"\d", "".join(cells))
    }
    positions = range(len(names) + 1)
    try:
        cells = _read_csv(
            text, names=positions, decimal=decimal, dtype=dict.fromkeys(verbatim, str),
            na_values={i: [""] if i in worded else empty for i in positions},
        )  # fmt: skip
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        _check_row_lengths(text, names)
        raise InputError(f"Cannot read {text.source} as a table: {error}") from error
    # The spare last column catches a cell too many; a cell too few leaves the one before empty.
    if cells.pop(len(names)).notna().any() or cells.iloc[:, -1:].isna().any(axis=None):
        _check_row_lengths(text, names)
    labels: list[Any] = names if text.named else list(range(len(names)))
    if not text.named and len(names) > 1 and cells.iloc[:, -1].isna().all() and not names[-1]:
        labels[-1] = ""
    cells.columns, cells.index = pd.Index(labels), cells.index + text.header + 1 + text.named
    if row_names:
        notify("Took each row's first cell for its name, as R does.")
    return cells.iloc[:, 1:] if row_names else cells


def _read_csv(text: _Text, *, in_chunks: bool = True, **options: Any) -> pd.DataFrame:
    """Parse the rows of data. Chunks are far quicker, but each infers its own types."""
    stream = text.lines()
    if text.named:
        next(text.records(stream), None)
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            warnings.simplefilter("error", pd.errors.DtypeWarning)
            return pd.read_csv(
                stream, sep=text.separator, header=None, index_col=False, keep_default_na=False,
                skip_blank_lines=False, skipinitialspace=True, low_memory=in_chunks, **options,
            )  # fmt: skip
    except pd.errors.DtypeWarning:
        return _read_csv(text, in_chunks=False, **options)


def _start_with_names(rows: Sequence[Sequence[str]], n_names: int, text: _Text) -> bool:
    """Tell rows that all have one cell more than the header: a name, as R's write.table adds."""
    if len(rows) < 2 or {len(row) for row in rows} != {n_names + 1}:
        return False
    firsts = [row[0] for row in rows]
    if len(set(firsts)) < len(firsts) or not any(row[-1].strip() for row in rows):
        return False
    # Otherwise the header may lack a name, or a decimal comma may have split a number.
    counting = firsts == [str(number + 1) for number in range(len(rows))]
    quoted = next(itertools.islice(text.lines(), 1, None)).startswith('"')
    return counting or quoted or not re.search("[.,]", "".join(firsts) + text.separator)


def _check_row_lengths(text: _Text, names: Sequence[str]) -> None:
    # Counting separators is far quicker than splitting cells, and settles most files.
    body = itertools.islice(text.lines(), 1, None)
    if all(line.count(text.separator) == len(names) - 1 and '"' not in line for line in body):
        return
    n_named = max((i + 1 for i, name in enumerate(names) if name.strip()), default=0)
    records = text.records(text.lines())
    for record in itertools.islice(records, 1, None):
        too_short = len(record) < n_named and any(map(str.strip, record))
        if too_short or any(map(str.strip, record[len(names) :])):
            raise InputError(
                f"Line {text.header + records.line_num} of {text.source} has {len(record)} "
                f"cell(s), but the header has {n_named}. Complete or remove that line."
            )
