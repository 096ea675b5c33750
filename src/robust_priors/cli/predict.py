"""robust-priors predict."""

import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from robust_priors._messages import InputError, RangeWarning, listing, notify
from robust_priors.cli.options import Question, Reading, TablePath

if TYPE_CHECKING:
    import pandas as pd

    from robust_priors.tables.cells import Cells
    from robust_priors.tables.encoding import Encoded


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
    strata: str | None = None,
    entry: str | None = None,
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
        Add the columns lower and upper, which hold a new outcome with this probability. A Bayesian
        model has them anyway, at 0.95.
    horizon
        For a Cox model, times by which to give the risk of the event, each in a column risk_TIME.
        It allows for competing events, and is empty past the follow-up of a row's stratum.
    offset
        The column that holds the offset, if it is not the one that the model was fitted with.
    exposure
        Likewise, the column that holds the exposure.
    strata
        Likewise, the column that holds a Cox model's strata.
    entry
        Likewise, the column of times up to which rows have had no event. Their risks run from then.
    """
    from robust_priors.cli.new_rows import new_roles, predictable, read_new_rows
    from robust_priors.estimators.predictors import encoding_of
    from robust_priors.io.atomic import check_outputs, write_text
    from robust_priors.io.models import load
    from robust_priors.io.results import csv_text

    check_outputs([out], [model, table])
    estimator = load(model)
    if level is not None and not hasattr(estimator, "predict_interval"):
        raise InputError(
            f"--level needs a regression, or a model fitted with --bayes, and {model} is neither."
        )
    if horizon and not hasattr(estimator, "predict_survival"):
        raise InputError(f"--horizon needs a survival model. Fit {model} again with --event.")
    if entry and not horizon:
        raise InputError("--entry is for risks, and needs --horizon.")
    wanted = ["offset", "exposure", "strata"] if horizon else ["offset", "exposure"]
    remembered = {role: name for role, name in estimator.roles_.items() if role in wanted}
    flags = Question(
        target="", offset=offset, exposure=exposure, strata=strata if horizon else None
    )
    cells = read_new_rows(table, estimator, reading, [offset, exposure, flags.strata])
    roles = new_roles(cells, estimator, flags, remembered)
    roles.check(remembered)
    X = encoding_of(estimator).encode(cells)
    kept, roles = predictable(X, roles, estimator)
    usable = X if len(kept) == len(X) else X[kept]
    given = {role: values for role, values in roles.values.items() if role == "offset"}
    predictions = _predictions(estimator, usable, level, given)
    if horizon:
        entries = _entries(cells, encoding_of(estimator).survival or {}, entry, max(horizon))
        arguments = roles.values | ({} if entries is None else {"entry": entries[kept]})
        risks = _risks(estimator, usable, horizon, arguments)
        for time, column in zip(horizon, risks.T, strict=True):
            predictions[f"risk_{time:.12g}"] = column
    text = csv_text(predictions.reindex(X.rows))
    if out:
        write_text(out, text)
    else:
        sys.stdout.write(text)


def _entries(cells: "Cells", record: Mapping[str, Any], stated: str | None, latest: float) -> Any:
    """Return the times from which risks run, if a flag or the model's own table names a column."""
    from robust_priors.tables.durations import elapsed
    from robust_priors.tables.features import ColumnNames

    if not (name := stated or record.get("entry")):
        return None
    if not stated and ColumnNames(list(cells.table.cells.columns)).position(name) is None:
        notify(f"The table has no {name!r}, so risks run from time 0. Name any entry in --entry.")
        return None
    name = cells.table.find(name)
    since = record.get("since") if cells.kind(name) == "date" else None
    entries = elapsed(cells, name, since and cells.table.find(since))
    cells.require(name, entries >= 0, "is no time of entry")
    if latest <= entries.min():
        raise InputError(
            f"No row has entered by {latest:g}. A horizon is a time on the scale of {name!r}, and "
            "not a time since entry."
        )
    notify(f"Each risk runs from the row's entry, in {name!r}.")
    return entries


def _risks(estimator: Any, X: "Encoded", horizons: list[float], roles: dict[str, Any]) -> Any:
    """Return the cumulative incidences, and say where a stratum's follow-up gives none."""
    import numpy as np

    # A time that no stratum has reached is the user's mistake, which this call names.
    estimator.log_baseline_at(horizons)
    risks = estimator.predict_risk(X, horizons, beyond="nan", **roles)
    for time, unknown in zip(horizons, np.isnan(risks).T, strict=True):
        if unknown.any():
            notify(
                f"{unknown.sum():,} row(s) get no risk by time {time:g}, which is past the "
                f"follow-up of their stratum: {listing(dict.fromkeys(roles['strata'][unknown]))}."
            )
    return risks


def _predictions(
    estimator: Any, X: "Encoded", level: float | None, offset: dict[str, Any]
) -> "pd.DataFrame":
    import numpy as np
    import pandas as pd

    from robust_priors.estimators.roles import memory_of

    columns = {"prediction": estimator.predict(X, **offset)}
    if columns["prediction"].ndim > 1:
        columns = {f"prediction_{k}": each for k, each in enumerate(columns["prediction"].T)}
    # That call has named any cell that is out of range.
    warnings.simplefilter("ignore", RangeWarning)
    if hasattr(estimator, "classes_"):
        classes = memory_of(estimator).classes
        by_class = pd.DataFrame(estimator.predict_proba(X, **offset), columns=estimator.classes_)
        probabilities = by_class.reindex(columns=classes).to_numpy()
        columns["prediction"] = columns["prediction"].astype(str)
        if len(estimator.classes_) == 2:
            columns["probability"] = probabilities[:, 1]
        else:
            columns["probability"] = probabilities.max(axis=1)
            for label, column in zip(np.asarray(classes), probabilities.T, strict=True):
                columns[f"probability_{label}"] = column
    if level is not None or hasattr(estimator, "posterior_"):
        interval = estimator.predict_interval(X, 0.95 if level is None else level, **offset)
        columns["lower"], columns["upper"] = interval.T
    return pd.DataFrame(columns, X.rows)
