"""Reading a table from a file or standard input. The content tells the format, not the name.

The header is the row that holds the names the caller expects, so titles above it do no harm.
"""

import gzip
import io
import sys
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from robust_priors._messages import InputError, require
from robust_priors.tables import layout, limits
from robust_priors.tables.delimited import read_delimited
from robust_priors.tables.frames import declared_levels
from robust_priors.tables.packages import package_of, read_package
from robust_priors.tables.table import Expected, Table
from robust_priors.tables.workbook import read_workbook

_CHUNK_BYTES = 2**22


def read_file(path: Path, names: Collection[str], **known: Any) -> Table:
    """Read the table whose header holds `names`. `known` has the other fields of `Expected`."""
    source, data = read_bytes(path)
    expected, laid_out = Expected(names, **known), False
    if data.startswith(b"PAR1"):
        table = _read_parquet(data, source)
    elif package := package_of(data):
        table = read_package(package, data, path, source, expected.encoding)
    else:
        read = read_workbook if data.startswith(b"PK\x03\x04") else read_delimited
        table, laid_out = read(data, source, expected), True
    cells = layout.tidy(table.cells, source, expected, laid_out=laid_out)
    stated = {name: () for name in cells.columns if expected.is_verbatim(name)}
    verbatim = stated | {layout.trimmed_name(name): v for name, v in table.verbatim.items()}
    return replace(table, cells=cells, verbatim=verbatim, has_options=expected.has_options)


def read_bytes(path: Path) -> tuple[str, bytes]:
    """Return what to call a file, and its contents, unpacked if gzipped. "-" is standard input."""
    source = "standard input" if str(path) == "-" else str(path)
    if str(path) == "-":
        data = _drain(sys.stdin.buffer, source)
    elif path.is_file():
        limits.check_bytes(path.stat().st_size, source)
        data = path.read_bytes()
    else:
        with path.open("rb") as pipe:
            data = _drain(pipe, source)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _drain(gzip.open(io.BytesIO(data)), source)  # noqa: SIM115
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{source} is not an intact gzip file: {error}") from error
    if not data:
        raise InputError(f"{source} is empty.")
    return source, data


def _drain(stream: Any, source: str) -> bytes:
    """Read a stream whose size cannot be known beforehand."""
    buffer = io.BytesIO()
    while buffer.write(stream.read(_CHUNK_BYTES)):
        limits.check_bytes(buffer.tell(), source)
    return buffer.getvalue()


def _read_parquet(data: bytes, source: str) -> Table:
    parquet = require("pyarrow.parquet", "parquet")
    try:
        metadata = parquet.read_metadata(io.BytesIO(data))
    except (ValueError, OSError) as error:
        raise InputError(f"{source} is not an intact Parquet file: {error}") from error
    limits.check_shape(metadata.num_rows, metadata.num_columns, source)
    cells = pd.read_parquet(io.BytesIO(data))
    # A named index is a column that pandas happened to hold apart.
    if indexed := [name for name in cells.index.names if name is not None and name not in cells]:
        cells = cells.reset_index(indexed)
    cells = cells.set_axis(range(1, len(cells) + 1))
    return Table(source, cells, verbatim=declared_levels(cells))
