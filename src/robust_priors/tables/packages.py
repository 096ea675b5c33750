"""The files of SPSS, Stata and SAS, with their value labels and without their missing codes."""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple

from robust_priors._messages import InputError
from robust_priors.tables import limits
from robust_priors.tables.table import Table


class Package(NamedTuple):
    """A statistics package's file format."""

    name: str
    signature: bytes  # a pattern that the file starts with
    reader: str  # in pyreadstat


_PACKAGES = (
    Package("SPSS", rb"\$FL[23]", "read_sav"),
    Package("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "read_dta"),
    Package("SAS", rb"\x00{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    Package("SAS transport", rb"HEADER RECORD\*{7}LIB", "read_xport"),
)


def package_of(data: bytes) -> Package | None:
    """Return the format of a file, if it is one of these."""
    return next((package for package in _PACKAGES if re.match(package.signature, data)), None)


def read_package(
    package: Package, data: bytes, path: Path, source: str, encoding: str | None
) -> Table:
    """Return the cells by row number. Values that the file declares missing are empty."""
    import pyreadstat

    read = getattr(pyreadstat, package.reader)
    try:
        described = read(io.BytesIO(data), metadataonly=True, encoding=encoding)[1]
        limits.check_shape(described.number_rows or 0, described.number_columns, source)
        cells, described = read(io.BytesIO(data), encoding=encoding, dates_as_pandas_datetime=True)
        labels = described.variable_value_labels or _catalog_labels(path, described)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"{source} is not an intact {package.name} file: {error}") from error
    # Whole numbers with gaps come as objects.
    cells = cells.infer_objects().set_axis(range(1, len(cells) + 1))
    return Table(source, cells, value_labels=labels)


def _catalog_labels(path: Path, described: Any) -> dict[str, dict[Any, str]]:
    """Return the value labels that SAS keeps in a catalog beside the data."""
    import pyreadstat

    for catalog in (path.parent / f"{stem}.sas7bcat" for stem in (path.stem, "formats")):
        if described.variable_to_label and catalog.is_file():
            formats = pyreadstat.read_sas7bcat(catalog)[1].value_labels
            used = described.variable_to_label.items()
            return {column: formats[name] for column, name in used if name in formats}
    return {}
