"""The files of SPSS, Stata and SAS, with their value labels and without their missing codes.

All three store a date or a duration as a number, and only its display format says so. pyreadstat
knows some of those formats, and wraps durations at 24 hours, so the numbers are converted here.
"""

import io
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robust_priors._messages import InputError
from robust_priors._typing import Floats
from robust_priors.tables import limits
from robust_priors.tables.dates import as_times
from robust_priors.tables.table import Table, holds_numbers

_SECONDS_A_DAY = 86_400
# The days from which the packages count, 14 October 1582 and 1 January 1960, as days since 1970.
_SPSS_ORIGIN, _ORIGIN_1960 = -141_428, -3_653
# A number that would lie over 10,000 years away has a date's format by mistake.
_FARTHEST_DAY = 3_652_425


class _Clock(NamedTuple):
    """What the numbers under some display formats count."""

    formats: str  # a pattern for their names, without a width
    days: Callable[[Floats], Floats]  # since 1970, or that a duration lasts
    is_duration: bool = False


def _periods(a_year: int, length: int, unit: str) -> Callable[[Floats], Floats]:
    """Return what finds the first days of Stata's periods, which start anew with every year."""

    def days(periods: Floats) -> Floats:
        years, within = np.divmod(periods, a_year)
        starts = np.datetime64("1960") + years.astype("m8[Y]")
        starts = starts + (length * within).astype(f"m8[{unit}]")
        return (starts.astype("M8[D]") - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")

    return days


_SPSS = (
    _Clock("[DM]?TIME", lambda seconds: seconds / _SECONDS_A_DAY, is_duration=True),
    _Clock(
        "[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR",
        lambda seconds: seconds / _SECONDS_A_DAY + _SPSS_ORIGIN,
    ),
)
# The letter after %t gives the unit, and whatever follows it only the display.
_STATA = (
    _Clock(
        r"%-?t[cC]([Hh][Hh]|MM|mm|SS|ss|\.s+|[Aa]\.?[Mm]|[:._])+",
        lambda milliseconds: milliseconds / 1000 / _SECONDS_A_DAY,
        is_duration=True,
    ),
    _Clock("%-?t[cC].*", lambda milliseconds: milliseconds / 1000 / _SECONDS_A_DAY + _ORIGIN_1960),
    _Clock("%-?t?d.*", lambda days: days + _ORIGIN_1960),
    _Clock("%-?tw.*", _periods(52, 7, "D")),
    _Clock("%-?tm.*", _periods(12, 1, "M")),
    _Clock("%-?tq.*", _periods(4, 3, "M")),
    _Clock("%-?th.*", _periods(2, 6, "M")),
)
_SAS = (
    _Clock(
        "TIME(AMPM)?|TOD|HHMM|HOUR|MMSS|(E|B|IS)8601(TM|TZ|LZ)|NLTIM(E|AP)",
        lambda seconds: seconds / _SECONDS_A_DAY,
        is_duration=True,
    ),
    _Clock(
        "DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(E|B|IS)8601D[NTXZ]"
        "|NLDATM[A-Z]*|EURDFDT",
        lambda seconds: seconds / _SECONDS_A_DAY + _ORIGIN_1960,
    ),
    _Clock(
        "DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|(WEEK|WORD)DAT[EX]|JULIAN"
        "|(E|B|IS)8601DA|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)|MINGUO|NENGO",
        lambda days: days + _ORIGIN_1960,
    ),
)


class Package(NamedTuple):
    """A statistics package's file format."""

    name: str
    signature: bytes  # a pattern that the file starts with
    reader: str  # in pyreadstat
    clocks: tuple[_Clock, ...]  # the first that matches a format counts


_PACKAGES = (
    Package("SPSS", rb"\$FL[23]", "read_sav", _SPSS),
    Package("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "read_dta", _STATA),
    Package("SAS", rb"\x00{12}\xc2\xea\x81\x60", "read_sas7bdat", _SAS),
    Package("SAS transport", rb"HEADER RECORD\*{7}LIB", "read_xport", _SAS),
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
        cells, described = read(
            io.BytesIO(data), encoding=encoding, disable_datetime_conversion=True
        )
        displays = described.original_variable_types.items()
        formats = {name: _format_name(display) for name, display in displays if display}
        labels = described.variable_value_labels
        if package.clocks is _SAS:
            labels = _catalog_labels(path, formats, encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"{source} is not an intact {package.name} file: {error}") from error
    # Whole numbers with gaps come as objects.
    cells = cells.infer_objects().set_axis(range(1, len(cells) + 1))
    for name, display in formats.items():
        if (times := _times(cells[name], display, package)) is not None:
            cells[name] = times
            # Its labels belong to the stored numbers, which are gone.
            labels.pop(name, None)
    return Table(source, cells, value_labels=labels, column_labels=described.column_names_to_labels)


def _format_name(display: str) -> str:
    """Drop the width and decimals: SEX, sex8. and SEX8.0 are one format. Stata's heed case."""
    return display if display[0] == "%" else re.sub(r"\d*\.?\d*$", "", display.strip().upper())


def _times(column: pd.Series, display: str, package: Package) -> Any:
    """Return a column as dates, or as durations in days, if its format shows it to hold either."""
    clock = next((each for each in package.clocks if re.fullmatch(each.formats, display)), None)
    if clock is None or not holds_numbers(column):
        return None
    days = clock.days(column.to_numpy(dtype=float))
    if clock.is_duration:
        return days
    return None if (np.abs(days) > _FARTHEST_DAY).any() else as_times(days)


def _catalog_labels(
    path: Path, formats: Mapping[str, str], encoding: str | None
) -> dict[str, dict[Any, str]]:
    """Return the value labels that SAS keeps in a catalog beside the data."""
    import pyreadstat

    for catalog in (path.parent / f"{stem}.sas7bcat" for stem in (path.stem, "formats")):
        if formats and catalog.is_file():
            stored = pyreadstat.read_sas7bcat(catalog, encoding=encoding)[1].value_labels
            labels = {_format_name(name): values for name, values in stored.items() if name}
            return {column: labels[name] for column, name in formats.items() if name in labels}
    return {}
