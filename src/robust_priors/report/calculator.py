"""A model as one HTML page that predicts a row. `templates/calculator.js` does the arithmetic."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from robust_priors._messages import InputError, listing
from robust_priors._typing import Floats
from robust_priors.estimators.baseline import Baseline
from robust_priors.estimators.data import family_of
from robust_priors.estimators.predictors import encoding_of
from robust_priors.outcomes.inputs import in_days
from robust_priors.report import page, wording
from robust_priors.tables.dates import date_text

# How each family's sum becomes its prediction.
_EQUATIONS = {
    "gaussian": "prediction = sum",
    "poisson": "expected count = exp(sum)",
    "negative_binomial": "expected count = exp(sum)",
    "gamma": "expected amount = exp(sum)",
    "binomial": "expected share = 1 / (1 + exp(-sum))",
    "nominal": "probability = 1 / (1 + exp(-sum))",
    "multinomial": "probability of a class = exp(its sum) / the total of all classes' exp(sum)",
    "one_vs_rest": "probability of a class = 1 / (1 + exp(-its sum)), scaled to add up to 1",
    "ordinal": "probability of a class or a lower one = 1 / (1 + exp(sum - its threshold))",
    "cox": "risk by a time = 1 - exp(-cumulative baseline hazard at that time * exp(sum))",
    "competing": (
        "At each step of the baseline, a cause's hazard = its baseline's gain * exp(its sum). "
        "Survival falls by the factor exp(-total of the hazards), and the risk gains the event's "
        "share of that fall."
    ),
}


def calculator(model: Any, horizons: Sequence[float] | None = None) -> str:
    """Return a fitted model as the text of an HTML page that needs no network.

    The page has a field for each column, the training ranges and the model's equation, but no
    training row. A survival model offers only the `horizons`, if any are given, and then only from
    time 0.

    Examples
    --------
    >>> from robust_priors import PriorRegressor
    >>> calculator(PriorRegressor(theta=1).fit([[0], [1], [2]], [1, 3, 4]))[:15]
    '<!DOCTYPE html>'
    """
    check_is_fitted(model)
    if not hasattr(model, "coef_") or np.ndim(getattr(model, "theta_", 0)):
        raise InputError("A calculator needs a model of one target that has coefficients.")
    encoding, family = encoding_of(model), _family(model)
    horizons = (
        None if horizons is None else np.ravel(in_days("horizons", horizons)).tolist() or None
    )
    has_baseline = hasattr(model, "baseline_")
    if horizons and not has_baseline:
        raise InputError("A horizon is for a survival model.")
    curves, draws = getattr(model, "curves_", None), getattr(model, "posterior_", None)
    offset = model.roles_.get("offset") or "offset" * ("offset" in model.roles_)
    if offset and len(np.atleast_2d(model.coef_)) > 1:
        raise InputError("A calculator cannot take an offset for each of several classes.")
    description = {
        "family": family,
        "target": encoding.target or "the outcome",
        "classes": wording.class_names(model),
        "columns": _columns(model),
        "coef": np.atleast_2d(model.coef_),
        "intercept": np.atleast_1d(model.intercept_),
        "fill": model.fill_values_,
        "offset": offset,
        "exposure": model.roles_.get("exposure"),
        "thresholds": getattr(model, "thresholds_", None),
        "curves": curves and asdict(curves),
        "baseline": _baseline(model, horizons) if has_baseline else None,
        # A Bayesian classifier's probability is the mean over its draws.
        "draws": None,
    }
    if draws is not None and family == "nominal":
        description["draws"] = np.concatenate(np.dstack([draws["intercept"], draws["coef"]]))
    coefficients = wording.coefficient_table(model)[["fitted"]].set_axis(["coefficient"], axis=1)
    since = (encoding.survival or {}).get("since")
    coefficients = coefficients.reset_index().rename(columns=str.capitalize)
    competing = getattr(model, "competing_", [])
    for position, cause in enumerate(competing):
        coefficients[f"For the competing event {cause}"] = model.competing_coef_[position]
    return page.render(
        "calculator.html",
        model=_plain(description),
        equation=_EQUATIONS["competing" if competing else family],
        coefficients=page.grid(coefficients, digits=8),
        event=has_baseline and _event_sentence(model),
        time_unit=f"days from {since}" if since else f"the units of {description['target']}",
        codings=encoding.codings,
        baseline=horizons and not competing and _baseline_table(model, horizons),
    )


def _family(model: Any) -> str:
    if len(np.atleast_2d(model.coef_)) == 1:
        return family_of(model)
    return "one_vs_rest" if model.one_vs_rest_ else "multinomial"


def _event_sentence(model: Any) -> str:
    """Say what the risks are of, in the words of the model's table."""
    own = {"event": str(model.event_), "competing": model.competing_}
    record: Any = encoding_of(model).survival or own
    column = f" in {record['column']!r}" if "column" in record else ""
    rivals = listing(record["competing"])
    allowance = f" Its risk allows for the competing {rivals}." if rivals else ""
    return f"The event is {record['event']!r}{column}.{allowance}"


def _columns(model: Any) -> list[dict[str, Any]]:
    columns, first = [], 0
    for column in encoding_of(model).columns:
        entry = {
            "name": column.name,
            "kind": column.kind,
            "levels": list(column.levels),
            "range": None,
        }
        if column.kind != "text" and model.training_range_ is not None:
            ends = model.training_range_[:, first]
            spell = date_text if column.kind == "date" else "{:.6g}".format
            if np.isfinite(ends).all():
                coding = " (for yes or no, 1 is yes)" * (list(ends) == [0, 1])
                entry |= {"range": ends, "range_text": " to ".join(map(spell, ends)) + coding}
        columns.append(entry)
        first += len(column.features)
    return columns


def _baseline(model: Any, horizons: Sequence[float] | None) -> dict[str, Any]:
    baseline = model.baseline_
    if horizons:
        # This refuses a time that no stratum has reached.
        model.log_baseline_at(horizons)
        baseline = _at_horizons(baseline, np.unique(horizons))
    return asdict(baseline) | {
        # JSON has no minus infinity, and this much gives a risk of exactly 0 too.
        "log_hazards": np.maximum(baseline.log_hazards, -1e300),
        "last_time": model.last_time_,
        "entry_name": (encoding_of(model).survival or {}).get("entry"),
        "horizons": horizons and np.unique(horizons),
        "strata": None if model.strata_ is None else list(map(str, model.strata_)),
        "strata_name": model.strata_name_ or "stratum",
        "competitors": [
            {"name": str(name), "coef": coef, "curves": curves and asdict(curves)}
            for name, coef, curves in zip(
                model.competing_, model.competing_coef_, model.competing_curves_, strict=True
            )
        ],
    }


def _at_horizons(baseline: Baseline, horizons: Floats) -> Baseline:
    """Move each step to the next horizon, so that the page tells no training row's time."""
    strata = np.arange(len(baseline.last_times)).repeat(np.diff(baseline.starts))
    following = horizons.searchsorted(baseline.times)
    kept = following < len(horizons)
    if len(baseline.log_hazards) == 1:
        # Only competing events make the order of the steps before a horizon matter.
        kept &= np.append((np.diff(following) != 0) | (np.diff(strata) != 0), True)
    starts = strata[kept].searchsorted(np.arange(len(baseline.starts)))
    times, log_hazards = horizons[following[kept]], baseline.log_hazards[:, kept]
    return Baseline(starts, times, log_hazards, baseline.last_times)


def _baseline_table(model: Any, horizons: Sequence[float]) -> page.Grid:
    times = np.unique(horizons)
    hazards = np.exp(model.log_baseline_at(times))
    hazards[times > model.baseline_.last_times[:, None]] = np.nan
    names = ["Cumulative baseline hazard"] if model.strata_ is None else map(str, model.strata_)
    table = pd.DataFrame(hazards.T, columns=list(names))
    table.insert(0, "Time", [f"{time:g}" for time in times], allow_duplicates=True)
    return page.grid(table, digits=8)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
