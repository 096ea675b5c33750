"""Which rows and columns of a file a command fits."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, listing
from robust_priors.cli.options import Question, Reading
from robust_priors.tables.cells import Cells
from robust_priors.tables.labels import report_lone_labels
from robust_priors.tables.layout import row_listing
from robust_priors.tables.learning import Mentions
from robust_priors.tables.reader import read_table
from robust_priors.tables.subjects import is_identifier, subject_columns

_notices = logging.getLogger(__name__)


class Selection(NamedTuple):
    """The rows that can be fitted, the columns that can predict, and the one of groups."""

    cells: Cells
    predictors: list[str]
    groups: str | None


def read_cells(path: Path, question: Question, reading: Reading) -> Cells:
    """Read the table that holds the target."""
    table = read_table(
        path, [question.target], encoding=reading.encoding, decimal=reading.decimal,
        verbatim=question.categorical or (),
    )  # fmt: skip
    return Cells(table, na=reading.codes(list(table.cells.columns)), **reading.conventions)


def select(cells: Cells, question: Question, mentions: Mentions) -> Selection:
    """Leave out, aloud, what cannot be used. A column that a flag or prior names always stays."""
    find = cells.table.find
    roles = question.target, question.event, question.strata, question.offset, question.exposure
    needed = [find(name) for name in roles if name]
    aside = [find(name) for name in (question.sample_weight, question.groups) if name]
    if dropped := [find(name) for name in question.drop or ()]:
        _notices.info("Left out %s, as asked.", listing(dropped))
    for name in needed:
        cells = with_values(cells, name)

    others = [name for name in cells.table.cells.columns if name not in {*needed, *aside}]
    wanted = {*mentions.levels(others), *map(find, question.categorical or ())}
    subjects = subject_columns(cells, [name for name in others if name not in wanted], needed[0])
    groups = find(question.groups) if question.groups else next(iter(subjects), None)
    predictors = []
    for name in others:
        if name == groups:
            _notices.warning(
                "Left out column %r, which looks like an identifier. Its values are the groups: "
                "each one's rows are held out together.", name,
            )  # fmt: skip
        elif name in dropped:
            continue
        elif name not in wanted and (flaw := _flaw(cells, name, name in subjects)):
            _notices.warning("Left out column %r, which %s.", name, flaw)
        else:
            predictors.append(name)
    if question.missing != "impute" and predictors:
        cells = _complete(cells, predictors, question.missing)
    return Selection(cells, predictors, groups)


def with_values(cells: Cells, name: str) -> Cells:
    """Drop, aloud, the rows in which a column is empty."""
    return _without(cells, cells.gaps(name), f"no value of {name!r}")


def _flaw(cells: Cells, name: str, is_subject: bool) -> str | None:
    """Say why a column cannot predict, if it cannot."""
    if cells.gaps(name).all():
        return "is empty"
    if is_subject or is_identifier(cells, name):
        return "looks like an identifier"
    if cells.kind(name) == "text":
        counts = cells.labels(name).value_counts()
        if len(counts) == 1:
            return f"holds nothing but {counts.index[0]!r}"
        report_lone_labels(name, counts.index[counts == 1])
    elif labels := cells.table.value_labels.get(name):
        used = [f"{c:g} ({labels[c]})" for c in cells.column(name).dropna().unique() if c in labels]
        if used:
            _notices.warning(
                "In %r, %s count as numbers. Name any that marks a gap in --na.",
                name, listing(used, quoted=False),
            )  # fmt: skip
    return None


def _complete(cells: Cells, predictors: Sequence[str], missing: str) -> Cells:
    gaps = pd.DataFrame({name: cells.gaps(name) for name in predictors})
    if missing == "error" and gaps.any(axis=None):
        row, column = np.argwhere(gaps)[0]
        raise InputError(
            f"{cells.table.source}, row {gaps.index[row]}, column {predictors[column]!r} is empty. "
            "Fill it in, or use --missing impute or --missing drop."
        )
    return _without(cells, gaps.any(axis=1), "an empty cell")


def _without(cells: Cells, dropped: "pd.Series[bool]", reason: str) -> Cells:
    if dropped.all():
        raise InputError(f"Every row of {cells.table.source} has {reason}.")
    if not dropped.any():
        return cells
    rows = dropped.index[dropped]
    _notices.warning("Dropped %d row(s) with %s (%s).", len(rows), reason, row_listing(rows))
    return cells.without(dropped)
