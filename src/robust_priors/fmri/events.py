"""A run's events: which rows are trials, and when they happen."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, suggestion
from robust_priors._typing import Flags, Floats
from robust_priors.fmri.design import ScanClock
from robust_priors.tables.cells import Cells
from robust_priors.tables.labels import label_key
from robust_priors.tables.names import name_key
from robust_priors.tables.reader import read_file
from robust_priors.tables.table import Table

# A trial may start this many seconds after the run's end, if the scanner stopped first.
_OVERRUN_ALLOWED = 10.0
# Events fill a run if the last starts after this share of it.
_FILLED = 0.45
# No design has trials of this many seconds that each overlap this many others.
_LONGEST_TRIAL, _MOST_OVERLAP = 100.0, 10
# Other spellings of an empty cell, such as "null", are common names of conditions.
_MISSING = ("n/a", "nan")


@dataclass(frozen=True)
class Events:
    """The rows of an events table, in their own order."""

    table: pd.DataFrame
    onsets: Floats  # NaN where unknown
    durations: Floats  # NaN where unknown
    labels: list[str] | None  # the trial_type column
    is_trial: Flags
    notices: list[str]


def read_events(events: Any, trials: Any) -> Events:
    """Read a path or DataFrame. `trials` chooses rows, as `trial_betas` describes."""
    if isinstance(events, str | os.PathLike):
        table = read_file(Path(events), ["onset", "duration"], verbatim=None, has_options=False)
        table = replace(table, cells=table.cells.apply(_typed))
    else:
        cells = pd.DataFrame(events).rename(columns=str).reset_index(drop=True)
        if repeated := cells.columns[cells.columns.duplicated()].tolist():
            raise InputError(f"The events have two columns named {repeated[0]!r}. Rename one.")
        table = Table("the events", cells)
    if table.cells.empty:
        raise InputError("The events have no rows.")
    onsets, durations = (_seconds(table, name) for name in ("onset", "duration"))
    Cells(table).require(table.find("duration"), ~(durations < 0), "is a negative duration")
    frame = table.cells.assign(**{table.find("onset"): onsets, table.find("duration"): durations})
    labelled = "trialtype" in map(name_key, frame.columns)
    labels = _labels(table.cells[table.find("trial_type")]) if labelled else None
    return Events(frame.reset_index(drop=True), onsets, durations, labels, *_chosen(table, trials))


def check_overrun(events: Events, clock: ScanClock, t_r_source: str) -> None:
    """Raise if trials do not fit the run, as happens when the TR or their unit is wrong."""
    length = clock.n_scans * clock.t_r
    late = events.is_trial & (events.onsets > length + _OVERRUN_ALLOWED)
    if late.any():
        raise InputError(
            f"{np.count_nonzero(late)} of the {len(late)} events start after the run's end, the "
            f"last at {events.onsets[late].max():g} s: {clock.n_scans} scans at a TR of "
            f"{clock.t_r:g} s (from the {t_r_source}) last {length:g} s. Check the TR, that "
            "onsets are in seconds, and that these events belong to this run."
            + "".join(f" They would fit if they were in {u}." for u in other_units(events, clock))
        )
    overlong = events.is_trial & (events.durations > length + _OVERRUN_ALLOWED)
    if overlong.any():
        raise InputError(
            f"A trial lasts {events.durations[overlong].max():g} s, but {clock.n_scans} scans at a "
            f"TR of {clock.t_r:g} s last {length:g} s. Check that durations are in seconds."
        )
    onsets, durations = (
        pd.Series(each[events.is_trial]) for each in (events.onsets, events.durations)
    )
    gap = onsets.drop_duplicates().sort_values().diff().median()
    if durations.median() >= max(_LONGEST_TRIAL, _MOST_OVERLAP * gap) and gap > 0:
        raise InputError(
            f"The median trial lasts {durations.median():g} s, but one starts every {gap:.3g} s. "
            "Check that durations are in seconds, and not in milliseconds."
        )


def other_units(events: Events, clock: ScanClock) -> dict[str, float]:
    """Return the seconds in each unit in which the events would fill the run, if they do not."""
    length, last = clock.n_scans * clock.t_r, np.max(np.nan_to_num(events.onsets))

    def fills(end: float) -> bool:
        return _FILLED * length <= end <= length + _OVERRUN_ALLOWED

    units = {"scans": clock.t_r, "milliseconds": 1e-3, "minutes": 60.0}
    # A TR near 1 s leaves both readings within the run.
    return {
        unit: seconds
        for unit, seconds in units.items()
        if fills(last * seconds) and (seconds > 1 or not fills(last))
    }


def _typed(column: pd.Series) -> pd.Series:
    """Turn text into numbers, unless that would spoil codes such as 007, or 1.1 beside 1.10."""
    if column.dtype.kind in "iuf":
        return column
    column = column.astype("string")
    column = column.mask(column.str.lower().isin(_MISSING))
    if column.str.match(r"0\d").any():
        return column
    numbers = pd.to_numeric(column.to_numpy(object, na_value=np.nan), errors="coerce")
    typed, spellings = pd.Series(numbers, column.index), column[column != "NA"]
    n_numbers = typed.nunique()
    return typed if 0 < n_numbers == spellings.str.removesuffix(".0").nunique() else column


def _seconds(table: Table, name: str) -> Floats:
    # No time within a run is written with a thousands separator.
    cells = Cells(replace(table, has_options=False), missing=(*_MISSING, "na"), has_thousands=False)
    return cells.numbers(table.find(name))


def _labels(column: pd.Series) -> list[str]:
    text = column.astype("string")
    return (
        (text.str.removesuffix(".0") if column.dtype.kind == "f" else text).fillna("n/a").tolist()
    )


def _chosen(table: Table, trials: Any) -> tuple[Flags, list[str]]:
    """Return which rows are trials, and a notice for each value that no row has."""
    n_rows, notices = len(table.cells), []
    if trials is not None and not isinstance(trials, Mapping):
        given = np.ravel(trials)
        if given.dtype != bool:
            return _chosen(table, {"trial_type": given})
        if len(given) != n_rows:
            raise InputError(f"trials has {len(given)} entries, but the events have {n_rows} rows.")
        chosen = given
    else:
        chosen = np.ones(n_rows, bool)
        for name, values in (trials or {}).items():
            labels = pd.Series(_labels(table.cells[table.find(name)]))
            wanted = np.ravel(values).tolist()
            matches = [_matches(labels, value) for value in wanted]
            absent = [
                f"No event has the {name} {str(value)!r}. {suggestion(value, labels)}"
                for value, rows in zip(wanted, matches, strict=True)
                if not rows.any()
            ]
            # One run of a study may well lack some of its conditions.
            if absent and len(absent) == len(wanted):
                raise InputError(absent[0])
            notices += absent
            chosen &= np.any(matches, axis=0)
    if not chosen.any():
        raise InputError("No row of the events is chosen as a trial.")
    return chosen, notices


def _matches(labels: pd.Series, value: object) -> Flags:
    """Compare text as it is spelled, and a number or a truth value by what it means."""
    if isinstance(value, bool):
        return (labels.map(label_key) == label_key(value)).to_numpy()
    if isinstance(value, int | float) and not np.isnan(value):
        return (pd.to_numeric(labels, errors="coerce") == value).to_numpy()
    return (labels == _labels(pd.Series([value]))[0]).to_numpy()
