"""Columns that say who a row is about, and so cannot predict for anyone else."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robust_priors.tables.cells import Cells
from robust_priors.tables.table import holds_numbers

# Below this many rows, a real category may well differ in every row.
_FEWEST_ROWS_OF_AN_IDENTIFIER = 8
# An identifier may repeat now and then, as when a patient comes twice.
_DISTINCT_SHARE_OF_AN_IDENTIFIER = 0.9
# Fewer values are a category, such as case or control; under a vaguer name, a site or an arm.
_FEWEST_SUBJECTS, _FEWEST_UNNAMED_SUBJECTS = 5, 10
_MOST_VISITS = 20

_SUBJECT_NAME = re.compile(
    r"(id[\s_.]*)?(patient|pat|pt|subject|subj|sub|participant|respondent|person|individual|case"
    r"|record|mrn|animal|mouse|rat|child|student|donor|user)[\s_.]*(id|no|nr|num|number|code|#)?\.?"
    r"|(p|u?sub|u?subj)?id",
    re.IGNORECASE,
)
_ID_NAME = re.compile(r"(?i:(^|[\s_.])id$|^id[\s_.])|[a-z]I[Dd]$")
_SERIAL_NAME = re.compile(
    r"(^|[\s_.])(no|nr|number|serial|unnamed:? \d+)\.?$|#$|^(index|row|rownames)$", re.IGNORECASE
)
# These alone may head a count or a category instead.
_ALSO_COUNTED = re.compile("person|case|record|animal|mouse|rat|child|student|donor", re.IGNORECASE)
# Such as P1 or sub-07: the same few letters before a number.
_CODE = r"([^\W\d]{1,3}[-_]?)(\d+)"


def is_identifier(cells: Cells, name: str) -> bool:
    """Tell a column that nearly every row has a value of its own in, which stands for nothing."""
    values = cells.column(name)
    if cells.kind(name) == "text":
        values = cells.labels(name)
        suspect = values.count() >= _FEWEST_ROWS_OF_AN_IDENTIFIER
    else:
        named = _SUBJECT_NAME.fullmatch(name) or _ID_NAME.search(name) or _SERIAL_NAME.search(name)
        suspect = cells.kind(name) == "number" and named and _is_whole(values)
    return bool(suspect and values.nunique() > _DISTINCT_SHARE_OF_AN_IDENTIFIER * values.count())


def subject_columns(cells: Cells, names: Sequence[str], target: str | None) -> list[str]:
    """Return the columns among `names` that name a subject of several rows, the likeliest first."""
    found = {}
    for name in names:
        values, surely = cells.column(name), bool(_SUBJECT_NAME.fullmatch(name))
        named = surely or _ID_NAME.search(name) or _holds_codes(values)
        if not (named or values.dtype == "category" or _SERIAL_NAME.search(name)):
            continue
        n_subjects = values.nunique()
        plain = surely and not _ALSO_COUNTED.fullmatch(name)
        fewest = _FEWEST_SUBJECTS if plain else _FEWEST_UNNAMED_SUBJECTS
        repeats = fewest <= n_subjects <= _DISTINCT_SHARE_OF_AN_IDENTIFIER * values.count()
        if not (repeats and _is_whole(values)):
            continue
        if named or (target is not None and _fixes(values, cells.column(target))):
            found[name] = surely, n_subjects
    ranked = sorted(found, key=found.__getitem__, reverse=True)
    # Beside the subject's own column, another such as a hospital's is an ordinary predictor.
    return ranked[:1] + [name for name in ranked[1:] if found[name][0]]


def may_name_subjects(cells: Cells, name: str) -> bool:
    """Tell a column that could be an identifier: it is named as one, holds text or comes first."""
    named = _SUBJECT_NAME.fullmatch(name) or _ID_NAME.search(name) or _SERIAL_NAME.search(name)
    values = cells.column(name)
    suspect = named or values.dtype == "category" or name in cells.table.cells.columns[:2]
    return bool(suspect) and _is_whole(values) and values.nunique() >= _FEWEST_SUBJECTS


def subject_labels(cells: Cells, name: str) -> NDArray[Any]:
    """Return each row's subject. A row without one is a subject of its own."""
    column = cells.column(name)
    if holds_numbers(column) and column.notna().all():
        return column.to_numpy()
    labels = cells.labels(name)
    return np.where(labels.isna(), "(row " + labels.index.astype(str) + ")", labels.astype(object))


def _fixes(values: pd.Series, target: pd.Series) -> bool:
    """Tell a column each of whose values has a few rows, all with one target, as a person has."""
    few = values.count() <= _MOST_VISITS * values.nunique()
    return bool(few and 2 * values.nunique() <= values.count()) and (
        target.groupby(values, observed=True).nunique().max() == 1
    )


def _holds_codes(values: pd.Series) -> bool:
    first = values.first_valid_index() if values.dtype == "category" else None
    if first is None or not re.fullmatch(_CODE, values[first]):
        return False
    parts = pd.Series(values.dropna().unique()).astype("string").str.extract(f"^{_CODE}$")
    if parts.isna().any(axis=None) or parts[0].nunique() > 1:
        return False
    # Codes that are handed out in turn leave few numbers out, unlike those of diagnoses.
    numbers = parts[1].astype(float)
    return bool(numbers.max() - numbers.min() < 1.2 * len(numbers))


def _is_whole(values: pd.Series) -> bool:
    return values.dtype.kind != "f" or bool((values.dropna() % 1 == 0).all())
