"""Reading the rows to which `predict` and `validate` apply a saved model."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robust_priors._messages import InputError
from robust_priors._typing import Flags
from robust_priors.cli.checks import report_gaps
from robust_priors.cli.options import Reading
from robust_priors.estimators.predictors import encoding_of
from robust_priors.tables.cells import Cells
from robust_priors.tables.encoding import Encoded, Encoding
from robust_priors.tables.labels import level_matcher
from robust_priors.tables.reader import read_table


def encoding_for(model: Any, path: Path, offset: str | None, exposure: str | None) -> Encoding:
    """Return a model's encoding, with any other columns for its offset."""
    encoding, needs_offset = encoding_of(model), getattr(model, "needs_offset_", False)
    if offset or exposure:
        if not needs_offset:
            raise InputError(f"{path} was fitted without an offset or exposure.")
        return replace(encoding.without_offset(), offset=offset, exposure=exposure)
    if needs_offset and not encoding.offset_names:
        raise InputError(f"{path} needs an offset. Name its column in --offset or --exposure.")
    return encoding


def read_new_rows(
    path: Path, encoding: Encoding, reading: Reading, others: Iterable[str],
    verbatim: Collection[str] = (),
) -> Cells:  # fmt: skip
    """Read a table that has the model's columns and some `others`."""
    levels = {column.name: column.levels for column in encoding.columns if column.kind == "text"}
    table = read_table(
        path, [*encoding.names, *encoding.offset_names, *others], encoding=reading.encoding,
        decimal=reading.decimal, earlier_decimal=encoding.decimal, verbatim=[*levels, *verbatim],
        levels=levels, percent_unit=encoding.percent_unit,
    )  # fmt: skip
    codes = reading.codes(list(table.cells.columns))
    return encoding.cells(table, codes, **reading.conventions)


def known_strata(cells: Cells, name: str, known: Any) -> "pd.Series[str]":
    """Return each row's stratum, which must be one of the `known`."""
    if known is None:
        raise InputError("This model was fitted without strata.")
    name, match = cells.table.find(name), level_matcher(list(map(str, known)))
    labels = cells.labels(name)
    usable = labels.isin([label for label in labels.cat.categories if match(label) is not None])
    cells.require(name, usable.to_numpy(), "is no stratum that the model knows")
    return labels.astype(str)


def predictable(X: Encoded, model: Any) -> Flags | slice:
    """Return the rows that can be predicted, and say which cannot and which are imputed."""
    imputing = getattr(model, "fill_values_", None) is not None
    lacking = np.zeros(len(X), bool) if imputing else X.gaps().any(axis=1)
    if X.offset is not None:
        lacking |= np.isnan(X.offset)
    reason = "an empty cell that this model does not impute"
    if lacking.all():
        raise InputError(f"Every row has {reason}.")
    if lacking.any():
        logging.getLogger(__name__).warning(
            "%d row(s) have %s, and get no prediction.", lacking.sum(), reason
        )
    kept: Any = ~lacking if lacking.any() else slice(None)
    report_gaps(X[kept])
    return kept
