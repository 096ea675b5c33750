"""Lengths of time as people keep them: numbers, durations with their units, or two dates."""

import pandas as pd

from robust_priors._messages import InputError, argument
from robust_priors._typing import Floats
from robust_priors.tables.cells import Cells
from robust_priors.tables.table import holds_numbers

_DAYS = {"d": 1.0, "w": 7.0, "mo": 365.25 / 12, "y": 365.25, "h": 1 / 24, "mi": 1 / 1440}
# Such as "12 days" or "3.5 months", and pandas' and Python's "12 days 06:00:00".
_DURATION = (
    r"^(?:(?P<count>\d+(?:\.\d+)?) ?"
    r"(?P<unit>d(?:ays?)?|w(?:eeks?|ks?)?|mo(?:nths?|s)?|y(?:ears?|rs?)?|h(?:ours?|rs?)?"
    r"|min(?:utes?|s)?),? ?)?(?:(?P<h>\d+):(?P<m>\d\d):(?P<s>\d\d(?:\.\d+)?))?$"
)


def elapsed(cells: Cells, name: str, since: str | None = None) -> Floats:
    """Return a column of times, NaN where it is empty. Durations and dates become days."""
    if cells.kind(name) == "date":
        if since is None:
            raise InputError(dates_for_times(name))
        return cells.dates(name).days - cells.dates(since).days
    if not holds_durations(cells, name):
        return cells.numbers(name)
    spellings, parts = cells.spellings(name), _parts(cells, name)
    cells.refuse(name, parts.isna().all(axis=1), "is no duration such as 12 days")
    unit = parts["unit"].str.extract(f"^({'|'.join(_DAYS)})")[0].map(_DAYS).astype(float)
    count, hours, minutes, seconds = (parts[key].astype(float) for key in ("count", "h", "m", "s"))
    clock = (hours + (minutes + seconds / 60) / 60) / 24
    return spellings.by_row((count * unit).fillna(0) + clock.fillna(0))


def holds_durations(cells: Cells, name: str) -> bool:
    """Tell a column most of whose spellings are lengths of time with their units."""
    if holds_numbers(cells.column(name)) or cells.kind(name) == "date":
        return False
    return bool(_parts(cells, name).notna().any(axis=1).mean() > 0.5)


def dates_for_times(name: str) -> str:
    """Say how a column of dates becomes the time of a survival model."""
    return (
        f"{name!r} holds dates. To model the days until then, name the column of the dates on "
        f"which follow-up began in {argument('since')}, and the status in {argument('event')}."
    )


def _parts(cells: Cells, name: str) -> pd.DataFrame:
    text = cells.spellings(name).text.str.lower()
    return text[~text.isin([*cells.missing, "nat"])].str.extract(_DURATION)
