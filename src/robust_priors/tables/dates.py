"""How dates are spelled in cells."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robust_priors._typing import Floats

_TIME = r"(?:[ T,]+\d{1,2}:\d\d.*)?"
_DAY_AND_MONTH = r"^(\d{1,2})([/.-])(\d{1,2})[/.-](?:\d{4}|\d\d)" + _TIME + "$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_BEFORE_YEAR = (
    rf"\d{{1,2}}[/.-]\d{{1,2}}[/.-]|\d{{1,2}}(?:st|nd|rd|th)?[ .-]*{_MONTH}[ ,-]*"
    rf"|{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? "
)
_DATE = rf"(?:\d{{4}}[/.-]\d{{1,2}}[/.-]\d{{1,2}}|(?:{_BEFORE_YEAR})(?:\d{{4}}|\d\d)){_TIME}"
_SHORT_YEAR = rf"(?i)^({_BEFORE_YEAR})(\d\d)({_TIME})$"

# Two-digit years show where they start by a run of years that none of them has: half a century,
# or this many years and several times any other run.
_CLEAR_GAP, _CLEARER_BY = 20, 3
# They are placed to end before this year. A fixed one keeps results from changing with the day.
_LATEST_YEAR = 2040
# The calendar repeats itself after so many years and days. pandas 2 parses only the years from 1678
# to 2261, so any other is parsed as its twin in the cycle from this year on.
_CYCLE_YEARS, _CYCLE_DAYS, _CYCLE_START = 400, 146_097, 1800
_MILLISECONDS_A_DAY = 86_400_000


def looks_dated(text: "pd.Series[str]") -> "pd.Series[bool]":
    """Tell which cells are spelled as dates."""
    return text.str.fullmatch(_DATE, case=False)


def day_and_month(text: "pd.Series[str]") -> pd.DataFrame:
    """Return the `first` and `second` numbers, and the `mark`, of dates that start with two."""
    parts = text.str.extract(_DAY_AND_MONTH).dropna()
    return pd.DataFrame(
        {"first": parts[0].astype(int), "second": parts[2].astype(int), "mark": parts[1]}
    )


def short_years(text: "pd.Series[str]") -> "pd.Series[int]":
    """Return the years of the dates that give two digits of theirs."""
    return text.str.extract(_SHORT_YEAR)[1].dropna().astype(int)


def evident_century(years: "pd.Series[int]") -> int | None:
    """Return the first of a hundred years that hold two-digit `years` in one unbroken span."""
    distinct = np.unique(years)
    gaps = np.diff(distinct, append=distinct[0] + 100)
    widest, next_widest = np.sort(np.append(gaps, 0))[:-3:-1]
    if widest <= 50 and widest < max(_CLEAR_GAP, _CLEARER_BY * next_widest):
        return None
    last = _LATEST_YEAR - 100 + (distinct[gaps.argmax()] - _LATEST_YEAR) % 100
    return int(last + widest // 2 - 99)


def century_around(days: Floats) -> int:
    """Return the first of the hundred years that have some days since 1970 in their middle."""
    # A date such as 9999-12-31 stands for "not yet", and tells nothing of the others' century.
    near = days[np.abs(days - np.nanquantile(days, 0.5, method="lower")) < _CYCLE_DAYS]
    return int(1970 + (near.min() + near.max()) / 2 // 365.2425 - 49)


def parsed(text: "pd.Series[str]", *, day_first: bool, century: int | None) -> pd.Series:
    """Return days since 1970, NaN where there is no date. Two-digit years lie from `century` on."""
    text = text.copy()
    if century is not None:
        parts = text.str.extract(_SHORT_YEAR).dropna(subset=1)
        years = century + (parts[1].astype(int) - century) % 100
        text[parts.index] = parts[0] + years.astype("string") + parts[2].fillna("")
    if day_first:
        text = text.str.replace(r"^(\d{1,2})[/.-](\d+)[/.-]", r"\2/\1/", regex=True)
    full_years = text.str.extract(r"(\d{4})")[0].astype(float).fillna(_CYCLE_START)
    cycles = (full_years - _CYCLE_START) // _CYCLE_YEARS
    text[cycles != 0] = text[cycles != 0].str.replace(r"\d{4}", _twin_year, n=1, regex=True)
    times = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    return cycles * _CYCLE_DAYS + as_days(times)


def _twin_year(year: re.Match[str]) -> str:
    return str(_CYCLE_START + (int(year[0]) - _CYCLE_START) % _CYCLE_YEARS)


def as_days(times: pd.Series) -> Floats:
    """Return days since 1970-01-01. A time without a zone is taken to be in UTC."""
    # NumPy keeps the column's own unit, where pandas 2 would overflow in nanoseconds.
    in_utc = pd.to_datetime(times, utc=True).dt.tz_localize(None).to_numpy()
    return (in_utc - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def as_times(days: Floats) -> NDArray[np.datetime64]:
    """Return days since 1970 as times, in milliseconds so that the year 9999 fits."""
    return np.rint(days * _MILLISECONDS_A_DAY).astype("datetime64[ms]")


def date_text(days: float) -> str:
    """Spell a number of days since 1970 as a date."""
    return str(np.datetime64(int(days // 1), "D"))
