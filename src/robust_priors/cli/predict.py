"""robust-priors predict."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robust_priors.cli.options import Reading, TablePath

if TYPE_CHECKING:
    import pandas as pd


def predict(
    model: Path,
    table: TablePath,
    /,
    *,
    out: Path | None = None,
    level: float | None = None,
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
    """
    from robust_priors.cli.training import report_gaps
    from robust_priors.io.atomic import check_outputs, write_text
    from robust_priors.io.encoding import encode
    from robust_priors.io.models import read_model_file
    from robust_priors.io.results import csv_text
    from robust_priors.tables.cells import Cells
    from robust_priors.tables.reader import read_table

    check_outputs([out], [model, table])
    file = read_model_file(model)
    if level is not None and not hasattr(file.estimator, "predict_interval"):
        raise ValueError(f"--level needs a model with intervals. Fit {model} again with --bayes.")
    names = [column.name for column in file.columns]
    labelled = [column.name for column in file.columns if column.kind == "text"]
    source = read_table(
        table, names, encoding=reading.encoding, decimal=reading.decimal, verbatim=labelled
    )
    X = encode(Cells(source, reading.decimal, reading.day_first), file.columns)
    if getattr(file.estimator, "fill_values_", None) is not None:
        report_gaps(source.cells[list(map(source.find, names))].isna())
        usable = X
    else:
        usable = _complete_rows(X)
    text = csv_text(_predictions(file.estimator, usable, level).reindex(X.index))
    if out:
        write_text(out, text)
    else:
        sys.stdout.write(text)


def _complete_rows(X: "pd.DataFrame") -> "pd.DataFrame":
    import logging

    complete = X.dropna()
    if complete.empty:
        raise ValueError("Every row has an empty cell, and this model does not impute.")
    if len(complete) < len(X):
        logging.getLogger(__name__).warning(
            "%d row(s) have an empty cell and get no prediction: this model does not impute.",
            len(X) - len(complete),
        )
    return complete


def _predictions(estimator: Any, X: "pd.DataFrame", level: float | None) -> "pd.DataFrame":
    import pandas as pd

    features = X if hasattr(estimator, "feature_names_in_") else X.to_numpy()
    columns = {"prediction": estimator.predict(features)}
    if hasattr(estimator, "classes_"):
        probabilities = estimator.predict_proba(features)
        columns["prediction"] = columns["prediction"].astype(str)
        if len(estimator.classes_) == 2:
            columns["probability"] = probabilities[:, 1]
        else:
            columns["probability"] = probabilities.max(axis=1)
            for label, column in zip(estimator.classes_, probabilities.T, strict=True):
                columns[f"probability_{label}"] = column
    if hasattr(estimator, "predict_interval"):
        interval = estimator.predict_interval(features, 0.95 if level is None else level)
        columns["lower"], columns["upper"] = interval.T
    return pd.DataFrame(columns, X.index)
