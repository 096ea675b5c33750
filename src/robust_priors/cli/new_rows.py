"""Reading the rows to which `predict` and `validate` apply a saved model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from robust_priors._messages import InputError, notify
from robust_priors._typing import Indices
from robust_priors.cli.options import Question, Reading
from robust_priors.cli.training import read_roles
from robust_priors.estimators.arguments import Columns
from robust_priors.estimators.notices import report_gaps
from robust_priors.estimators.predictors import encoding_of
from robust_priors.estimators.roles import Roles
from robust_priors.tables.cells import Cells
from robust_priors.tables.conventions import missing_codes
from robust_priors.tables.encoding import Encoded
from robust_priors.tables.labels import level_matcher
from robust_priors.tables.reader import read_file
from robust_priors.tables.survival import Recording


def read_new_rows(path: Path, model: Any, reading: Reading, others: Iterable[str | None]) -> Cells:
    """Read a table that has the model's columns and some `others`."""
    encoding = encoding_of(model)
    levels = {column.name: column.levels for column in encoding.columns if column.kind == "text"}
    table = read_file(
        path,
        [*encoding.names, *filter(None, others)],
        encoding=reading.encoding,
        decimal=reading.decimal,
        earlier_decimal=encoding.decimal,
        verbatim=list(levels),
        levels=levels,
        percent_unit=encoding.percent_unit,
    )
    stated = {key: getattr(reading, key) for key in ("decimal", "day_first", "earliest_year")}
    return encoding.cells(table, missing_codes(reading.na, list(table.cells.columns)), **stated)


def new_roles(
    cells: Cells,
    model: Any,
    question: Question,
    others: dict[str, Any],
    recording: Recording | None = None,
) -> Roles:
    """Read the roles that flags name, and those `others` that no flag overrules."""
    if (question.offset or question.exposure) and not getattr(model, "needs_offset_", False):
        raise InputError("This model was fitted without an offset or exposure.")
    roles = read_roles(cells, question, others, recording)
    if name := roles.columns.get("strata"):
        if getattr(model, "strata_", None) is None:
            raise InputError("This model was fitted without strata.")
        match, labels = level_matcher(list(map(str, model.strata_))), cells.labels(name)
        known = labels.isin([label for label in labels.cat.categories if match(label) is not None])
        cells.require(name, known.to_numpy(), "is no stratum that the model knows")
    return roles


def predictable(X: Encoded, roles: Roles, model: Any) -> tuple[Indices, Roles]:
    """Return the rows that can be predicted, with their roles. Say which cannot, or are imputed."""
    imputing = getattr(model, "fill_values_", None) is not None
    lacking = np.zeros(len(X), bool) if imputing else np.isnan(X.values).any(axis=1)
    lacking |= np.isnan(roles.values.get("offset", 0.0))
    reason = "an empty cell that this model does not impute"
    if lacking.all():
        raise InputError(f"Every row has {reason}.")
    if lacking.any():
        notify(f"{lacking.sum()} row(s) have {reason}, and get no prediction.")
    kept = np.flatnonzero(~lacking)
    if imputing:
        values = X.values[kept] if lacking.any() else X.values
        report_gaps(values, Columns(X.shape[1], None, X.encoding), X.rows[kept])
    return kept, roles._replace(values={role: each[kept] for role, each in roles.values.items()})
