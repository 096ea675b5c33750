"""Which rows and columns of a file can be fitted. Whatever is left out is named."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, argument, listing, notify
from robust_priors.tables.cells import Cells
from robust_priors.tables.labels import report_lone_labels
from robust_priors.tables.layout import row_listing
from robust_priors.tables.subjects import is_identifier, subject_columns


@dataclass(frozen=True, kw_only=True)
class ColumnUse:
    """What the user says that a table's columns are for, in any spelling of their names."""

    target: str | None = None  # None for rows that are only to be predicted
    required: Sequence[str] = ()  # no predictors, and like the target needed in every row
    sample_weight: str | None = None
    groups: str | None = None
    subject: str | None = None  # an identifier that the layout shows, however seldom it repeats
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()  # predictors, whatever they look like
    missing: Literal["impute", "drop", "error"] = "impute"


class Selection(NamedTuple):
    """The rows that can be fitted, the columns that can predict, and the one of groups."""

    cells: Cells
    predictors: list[str]
    groups: str | None  # as named, or else an identifier that repeats, which the caller announces


def usable_part(cells: Cells, use: ColumnUse) -> Selection:
    """Leave out, aloud, what cannot be used."""
    find = cells.table.find
    target = find(use.target) if use.target else None
    needed = [find(name) for name in (use.target, *use.required) if name]
    aside = [find(name) for name in (use.sample_weight, use.groups) if name]
    if dropped := list(map(find, use.drop)):
        notify(f"Left out {listing(dropped)}, as asked.", logging.INFO)
    for name in needed:
        cells = with_values(cells, name)

    others = [name for name in cells.table.cells.columns if name not in {*needed, *aside}]
    kept = set(map(find, use.keep))
    subjects = subject_columns(cells, [name for name in others if name not in kept], target)
    if use.subject and use.subject in others and use.subject not in kept:
        subjects.insert(0, use.subject)
    groups = find(use.groups) if use.groups else next(iter(subjects), None)
    predictors = []
    for name in others:
        if name == groups or name in dropped:
            continue
        if name not in kept and (
            flaw := _flaw(cells, name, is_subject=name in subjects, fitting=bool(target))
        ):
            notify(f"Left out column {name!r}, which {flaw}.")
            continue
        predictors.append(name)
    if use.missing != "impute" and predictors:
        cells = _complete(cells, predictors, use.missing)
    return Selection(cells, predictors, groups)


def with_values(cells: Cells, name: str) -> Cells:
    """Drop, aloud, the rows in which a column is empty."""
    return without_rows(cells, cells.gaps(name), f"no value of {name!r}")


def _flaw(cells: Cells, name: str, *, is_subject: bool, fitting: bool) -> str | None:
    """Say why a column cannot predict, if it cannot. It need vary only in rows for `fitting`."""
    if cells.gaps(name).all():
        return "is empty" if fitting else None
    if is_subject or is_identifier(cells, name):
        return "looks like an identifier"
    if cells.kind(name) == "text":
        if not fitting:
            return None
        counts = cells.labels(name).value_counts()
        if len(counts) == 1:
            return f"holds nothing but {counts.index[0]!r}"
        report_lone_labels(name, counts.index[counts == 1])
    elif labels := cells.table.value_labels.get(name):
        used = [f"{c:g} ({labels[c]})" for c in cells.column(name).dropna().unique() if c in labels]
        if used:
            notify(
                f"In {name!r}, {listing(used, quoted=False)} count as numbers. Name any that "
                f"marks a gap in {argument('na')}."
            )
    return None


def _complete(cells: Cells, predictors: Sequence[str], missing: str) -> Cells:
    gaps = pd.DataFrame({name: cells.gaps(name) for name in predictors})
    if missing == "error" and gaps.any(axis=None):
        row, column = np.argwhere(gaps)[0]
        raise InputError(
            f"{cells.table.source}, row {gaps.index[row]}, column {predictors[column]!r} is empty. "
            f"Fill it in, or use {argument('missing', 'impute', 'drop')}."
        )
    return without_rows(cells, gaps.any(axis=1), "an empty cell")


def without_rows(cells: Cells, dropped: "pd.Series[bool]", reason: str) -> Cells:
    """Drop some rows, and say which and why."""
    if dropped.all():
        raise InputError(f"Every row of {cells.table.source} has {reason}.")
    if not dropped.any():
        return cells
    rows = dropped.index[dropped]
    notify(f"Dropped {len(rows)} row(s) with {reason} ({row_listing(rows)}).")
    return cells.without(dropped)
