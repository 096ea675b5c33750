"""How dates are spelled in cells."""

import numpy as np
import pandas as pd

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
    return int(1970 + (np.nanmin(days) + np.nanmax(days)) / 2 // 365.2425 - 49)


def parsed(text: "pd.Series[str]", *, day_first: bool, century: int | None) -> pd.Series:
    """Return times in UTC, NaT where there is none. Two-digit years lie from the year `century`."""
    text = text.copy()
    if century is not None:
        parts = text.str.extract(_SHORT_YEAR).dropna(subset=1)
        years = century + (parts[1].astype(int) - century) % 100
        text[parts.index] = parts[0] + years.astype("string") + parts[2].fillna("")
    if day_first:
        text = text.str.replace(r"^(\d{1,2})[/.-](\d+)[/.-]", r"\2/\1/", regex=True)
    return pd.to_datetime(text, format="mixed", errors="coerce", utc=True)


def as_days(times: pd.Series) -> Floats:
    """Return days since 1970-01-01. A time without a zone is taken to be in UTC."""
    days = (
        pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    ) / pd.Timedelta(days=1)
    return days.to_numpy(dtype=float, na_value=np.nan)


def date_text(days: float) -> str:
    """Spell a number of days since 1970 as a date."""
    return str(np.datetime64(int(days // 1), "D"))
