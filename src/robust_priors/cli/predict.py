"""robust-priors predict."""

import logging
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from robust_priors._messages import RangeWarning
from robust_priors.cli.options import Reading, TablePath

if TYPE_CHECKING:
    import pandas as pd

    from robust_priors.tables.cells import Cells
    from robust_priors.tables.encoding import Encoded, Encoding


def predict(
    model: Path,
    table: TablePath,
    /,
    *,
    out: Path | None = None,
    level: float | None = None,
    horizon: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    offset: str | None = None,
    exposure: str | None = None,
    reading: Reading = Reading(),
) -> None:
    """Predict each row of a table from a saved model, as CSV.

    Example: `robust-priors predict model.json new-patients.csv --out predictions.csv`

    Parameters
    ----------
    model
        A file that fit --out wrote.
    table
        A table with the model's columns, in any order, or - for standard input.
    out
        Write to this file instead of standard output.
    level
        The probability between a Bayesian model's columns lower and upper (0.95).
    horizon
        For a Cox model, times by which to give the risk of the event, each in a column risk_TIME.
    offset
        The column that holds the offset, if it is not the one that the model was fitted with.
    exposure
        Likewise, the column that holds the exposure.
    """
    from robust_priors.estimators.predictors import encoding_of
    from robust_priors.io.atomic import check_outputs, write_text
    from robust_priors.io.models import load
    from robust_priors.io.results import csv_text

    check_outputs([out], [model, table])
    estimator = load(model)
    if level is not None and not hasattr(estimator, "predict_interval"):
        raise ValueError(f"--level needs a model with intervals. Fit {model} again with --bayes.")
    if horizon and not hasattr(estimator, "predict_survival"):
        raise ValueError(f"--horizon needs a survival model. Fit {model} again with --event.")
    encoding, needs_offset = encoding_of(estimator), getattr(estimator, "needs_offset_", False)
    if offset or exposure:
        if not needs_offset:
            raise ValueError(f"{model} was fitted without an offset or exposure.")
        encoding = replace(encoding.without_offset(), offset=offset, exposure=exposure)
    elif needs_offset and not encoding.offset_names:
        raise ValueError(f"{model} needs an offset. Name its column in --offset or --exposure.")
    strata_name = estimator.strata_name_ if horizon else None
    cells = _read(table, encoding, reading, strata_name)
    X = encoding.encode(cells)
    usable = _usable(X, imputing=getattr(estimator, "fill_values_", None) is not None)
    predictions = _predictions(estimator, usable, level)
    if horizon:
        strata = (
            _strata(cells, strata_name, estimator.strata_)[usable.rows] if strata_name else None
        )
        risks = 1 - estimator.predict_survival(usable, horizon, strata=strata)
        for time, column in zip(horizon, risks.T, strict=True):
            predictions[f"risk_{time:.12g}"] = column
    text = csv_text(predictions.reindex(X.rows))
    if out:
        write_text(out, text)
    else:
        sys.stdout.write(text)


def _read(path: Path, encoding: "Encoding", reading: Reading, strata: str | None) -> "Cells":
    from robust_priors.tables.reader import read_table

    levels = {column.name: column.levels for column in encoding.columns if column.kind == "text"}
    table = read_table(
        path, [*encoding.names, *encoding.offset_names, *filter(None, [strata])],
        encoding=reading.encoding,
        decimal=reading.decimal, earlier_decimal=encoding.decimal, verbatim=levels, levels=levels,
        percent_unit=encoding.percent_unit,
    )  # fmt: skip
    codes = reading.codes(list(table.cells.columns))
    return encoding.cells(table, codes, **reading.conventions)


def _strata(cells: "Cells", name: str, known: Any) -> "pd.Series[str]":
    from robust_priors.tables.labels import level_matcher

    name, match = cells.table.find(name), level_matcher(list(map(str, known)))
    labels = cells.labels(name)
    usable = labels.isin([label for label in labels.cat.categories if match(label) is not None])
    cells.require(name, usable.to_numpy(), "is no stratum that the model knows")
    return labels.astype(str)


def _usable(X: "Encoded", *, imputing: bool) -> "Encoded":
    """Return the rows that can be predicted."""
    import numpy as np

    from robust_priors.cli.checks import report_gaps

    lacking = np.zeros(len(X), bool) if imputing else X.gaps().any(axis=1)
    if X.offset is not None:
        lacking |= np.isnan(X.offset)
    reason = "an empty cell that this model does not impute"
    if lacking.all():
        raise ValueError(f"Every row has {reason}.")
    if lacking.any():
        logging.getLogger(__name__).warning(
            "%d row(s) have %s, and get no prediction.", lacking.sum(), reason
        )
        X = X[~lacking]
    report_gaps(X)
    return X


def _predictions(estimator: Any, X: "Encoded", level: float | None) -> "pd.DataFrame":
    import pandas as pd

    columns = {"prediction": estimator.predict(X)}
    # That call has named any cell that is out of range.
    warnings.simplefilter("ignore", RangeWarning)
    if hasattr(estimator, "classes_"):
        probabilities = estimator.predict_proba(X)
        columns["prediction"] = columns["prediction"].astype(str)
        if len(estimator.classes_) == 2:
            columns["probability"] = probabilities[:, 1]
        else:
            columns["probability"] = probabilities.max(axis=1)
            for label, column in zip(estimator.classes_, probabilities.T, strict=True):
                columns[f"probability_{label}"] = column
    if hasattr(estimator, "predict_interval"):
        interval = estimator.predict_interval(X, 0.95 if level is None else level)
        columns["lower"], columns["upper"] = interval.T
    return pd.DataFrame(columns, X.rows)
