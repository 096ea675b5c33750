"""Signs that a survival table is not one row for each subject, followed from time zero."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, argument, notify, quietly
from robust_priors._typing import Flags, Floats
from robust_priors.tables.cells import Cells
from robust_priors.tables.labels import answer_key
from robust_priors.tables.names import name_words
from robust_priors.tables.table import holds_numbers, holds_times

# A few rows may be slips, which the reader then names. Fewer rows than these may agree by chance.
_NEARLY_ALL, _FEWEST_ROWS = 0.9, 3
# Intervals may leave gaps, as while a patient is in hospital, so not every one need chain.
_CHAINED_SHARE = 0.5

_ENTRY = r"entry|enter(ed)?|start|begin(ning)?|enroll?(ed|ment)?|recruit(ed|ment)|inclusion"
_ENTRY += r"|(left)?trunc(ation|ated)?|^(t|time|age)(0|in)$|(?<=age)(at)?baseline|baseline(?=age)"
# What else an entry time's name may hold. A dose or a score at entry is a predictor.
_OF_TIME = r"time|date|days?|weeks?|months?|years?|yrs?|study|follow|up|fu|interval|period|risk"
_OF_TIME += r"|obs|cohort|delayed|late|left|since|from|diagnosis|onset|dx|at|of|to|in|dt|t|\d"
_DEATH = r"^(is |all cause |other )?(death|dead|died|deceased)( status| event| flag| other)?$"


def is_named_as_entry(name: str, time: str) -> bool:
    """Tell a name such as `entry`, `tstart` or, if the time is an age, `age_at_entry`."""
    key, own = name_words(name).replace(" ", ""), name_words(time).split()
    rest, n_found = re.subn(_ENTRY, "", key)
    is_age = bool(re.search(r"\bage|age\b", " ".join(own)))
    if "age" in key and not is_age:
        return False
    allowed = "|".join([_OF_TIME, "age", *map(re.escape, own)])
    is_first_of_two = key.endswith("1") and "".join(own) == key[:-1] + "2"
    return is_first_of_two or bool(n_found and re.fullmatch(f"({allowed})*", rest))


def lies_below(entry: Floats, time: Floats) -> bool:
    """Tell whether nearly every entry that is filled in lies between 0 and its time."""
    known = ~np.isnan(time + entry)
    entry, time = entry[known], time[known]
    inside = (entry >= 0) & (entry <= time)
    return bool(
        len(time) >= _FEWEST_ROWS and inside.mean() >= _NEARLY_ALL and (entry < time).mean() > 0.5
    )


class Successions:
    """The rows that follow an earlier one of the same subject, by a column that may name them."""

    def __init__(self, subjects: pd.Series, time: Floats) -> None:
        codes = subjects.factorize()[0]
        order = np.lexsort([time, codes])
        follows = (np.diff(codes[order]) == 0) & (codes[order][1:] >= 0)
        self._rows, self._earlier_ends = order[1:][follows], time[order[:-1][follows]]
        self._last_longer = time[self._rows] > self._earlier_ends

    def chain(self, entry: Floats, gap: float = 0.0) -> bool:
        """Tell whether these rows begin `gap` after their subject's earlier row ended."""
        chained = (entry[self._rows] == self._earlier_ends + gap) & self._last_longer
        return bool(chained.sum() >= max(_FEWEST_ROWS, _CHAINED_SHARE * len(chained)))


def check_exclusive(rows: Successions, name: str, entry: Floats) -> None:
    """Raise for intervals such as days 1 to 30 and 31 to 60, which would each lose a day."""
    if rows.chain(entry, gap=1.0):
        raise InputError(
            f"{name!r} is 1 more than the end of each patient's interval before, so the intervals "
            "seem to include both ends. Subtract 1, so that each starts where the last one ended."
        )


def check_entries_are_kept(name: str, entry: Floats, time: Floats) -> None:
    """Raise if many entries are empty, since those may be the rows that were followed from 0."""
    if (gaps := np.isnan(entry[~np.isnan(time)])).mean() > 1 - _NEARLY_ALL:
        raise InputError(
            f"The entry {name!r} is empty in {gaps.sum():,} rows. If those were followed from the "
            "start, fill them with 0. If their entry is unknown, delete them."
        )


def is_flag(values: Floats) -> bool:
    """Tell a column of 0 and 1, which lies below any time whatever it is called."""
    return bool((values == 1).any() and np.isin(values[values >= 0], [0, 1]).all())


def check_times_are_kept(cells: Cells, time: str, status: str) -> None:
    """Raise if the rows without a time are those of one status, which the fit would then lack."""
    labels = cells.labels(status)
    lacking = _lacks_a_figure(cells, time) & labels.notna().to_numpy()
    if lacking.sum() < _FEWEST_ROWS or lacking.all():
        return
    label = labels[lacking].mode().iloc[0]
    own = (labels == label).to_numpy()
    share, elsewhere = lacking[own].mean(), lacking[~own].sum() / max((~own).sum(), 1)
    if elsewhere > share / 4 or own.all():
        return
    others = [name for name in cells.table.cells.columns if name not in {time, status}]
    partners = [name for name in others if _fills(~_lacks_a_figure(cells, name), lacking)]
    if share <= 0.5 and not partners:
        return
    where = f"Their times seem to be in {partners[0]!r}. Merge the two columns into one"
    raise InputError(
        f"{time!r} is empty in {lacking[own].sum():,} of the {own.sum():,} rows whose {status!r} "
        f"is {label!r}, and dropping them would bias every risk. "
        + (where if partners else "Give each of them the time at which its follow-up ended")
        + "."
    )


def report_restarted_clocks(cells: Cells, since: str, time: str, subjects: Sequence[str]) -> None:
    """Say if the dates from which times count are those on which the earlier intervals ended."""
    with quietly():
        starts, ends = cells.dates(since).days, cells.dates(time).days
    chained = (name for name in subjects if Successions(cells.column(name), ends).chain(starts))
    if subject := next(chained, None):
        notify(
            f"The intervals from {since!r} to {time!r} chain within {subject!r}, so the clock "
            f"starts anew with each. To keep it running, name each patient's first date in "
            f"{argument('since')}, and say {argument('entry', since)}."
        )


def report_deaths_apart(cells: Cells, others: Sequence[str], censored: Flags) -> None:
    """Say if another column marks deaths among the rows that count as censored."""
    for name in others:
        if re.search(_DEATH, name_words(name)):
            labels = cells.labels(name)
            died = labels.isin([c for c in labels.cat.categories if answer_key(c) in {"1", "yes"}])
            if labels.nunique() == 2 and (count := (died.to_numpy() & censored).sum()):
                notify(
                    f"{name!r} marks a death in {count:,} rows that count as censored, so "
                    "the risks are those of a world without death, and too high. Give those rows a "
                    "status of their own, which then competes with the event. Neither that column "
                    "nor its time should predict."
                )


def _lacks_a_figure(cells: Cells, name: str) -> Flags:
    """Tell the cells that are empty, or hold only words such as "not applicable"."""
    column = cells.column(name)
    if holds_numbers(column) or holds_times(column):
        return column.isna().to_numpy()
    spellings = cells.spellings(name)
    return spellings.by_row(spellings.text.str.contains(r"\d")) != 1


def _fills(filled: Flags, lacking: Flags) -> bool:
    """Tell a column that has figures where another is `lacking`, and mostly there alone."""
    return bool(filled[lacking].mean() >= _NEARLY_ALL and filled[~lacking].mean() < 0.5)
