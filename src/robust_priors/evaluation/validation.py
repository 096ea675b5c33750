"""Judging a fitted model, or a published score, on rows that it has not seen."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from robust_priors._messages import InputError, check_choice, check_positive, listing
from robust_priors._typing import Floats, Indices
from robust_priors.estimators import inputs
from robust_priors.estimators.arguments import is_named
from robust_priors.estimators.splitting import checked_groups, group_numbers
from robust_priors.evaluation import metrics
from robust_priors.evaluation.follow_up import FollowUp
from robust_priors.evaluation.lineup import is_complete, published_model
from robust_priors.evaluation.risk_curves import calibration_curve, net_benefit
from robust_priors.evaluation.rows import Rows, trying_out
from robust_priors.evaluation.scoring import family_of
from robust_priors.losses import REGRESSION_FAMILIES
from robust_priors.priors import Fixed
from robust_priors.selection.units import WeightKind
from robust_priors.tables.frames import as_pandas, is_frame
from robust_priors.tables.learning import Mentions
from robust_priors.tables.published import as_published

# These need no intercept or baseline hazard.
_RELATIVE = ["auc", "c_index", "calibration_slope"]


@dataclass(frozen=True)
class Validation:
    """What `validate` found.

    Attributes
    ----------
    metrics : DataFrame
        A row for each metric, with its `value` and the `lower` and `upper` end of a 95% interval.
    calibration : DataFrame or None
        For risks: the `predicted` and `observed` risk of groups of rows, with `lower` and `upper`.
        Three or more classes add the column `class`. For a quantity, each row's two values.
    net_benefit : DataFrame or None
        For the risk of one event: `model`, `treat_all` and `treat_none`, by threshold.
    n_rows : int
    n_events : int or None
        The rows of the second class, or with an event at any time.
    horizon : float or None
    n_events_by_horizon : int or None
    """

    metrics: pd.DataFrame
    calibration: pd.DataFrame | None
    net_benefit: pd.DataFrame | None
    n_rows: int
    n_events: int | None = None
    horizon: float | None = None
    n_events_by_horizon: int | None = None


def validate(
    model: Any, X: Any, y: Any, horizon: float | None = None, groups: Any = None, *,
    offset: Any = None, strata: Any = None, sample_weight: Any = None,
    weight_kind: WeightKind = "auto",
) -> Validation:  # fmt: skip
    """Measure a model's discrimination, calibration and net benefit on rows that it has not seen.

    Parameters
    ----------
    model : fitted estimator, `priors.Fixed`, or a table of published coefficients or ratios
        A published score is logistic for two classes, Cox's for times and events, Poisson for rate
        ratios, and otherwise linear. Without an intercept or a baseline hazard, only its
        discrimination and calibration slope are given.
    X, y
        As for `fit`.
    horizon : float, optional
        For survival, the time by which risks are judged. Without it, only relative hazards are.
    groups : array-like of shape (n_rows,), optional
        Rows with the same label, such as one patient's, count as one in the intervals.
    offset, strata : optional
        As for `predict` and `predict_survival`.
    sample_weight, weight_kind : optional
        As for `fit` and the estimators.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from robust_priors import PriorClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = PriorClassifier().fit(X[::2, :2], y[::2])
    >>> bool(validate(model, X[1::2, :2], y[1::2]).metrics.loc["auc", "lower"] > 0.85)
    True
    """
    is_absolute, model = True, getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        model, X = model[-1], model[:-1].transform(X) if len(model) > 1 else X
    if not hasattr(model, "predict"):
        model, X, is_absolute = _as_model(model, X, y, offset, strata)
    family, extras = family_of(model), {} if offset is None else {"offset": offset}
    if horizon is not None and family != "cox":
        raise InputError("A horizon is for a survival model.")
    if is_classifier(model) and not hasattr(model, "predict_proba"):
        raise InputError(f"A {type(model).__name__} gives no probabilities to validate.")
    predicted = (model.predict_proba if is_classifier(model) else model.predict)(X, **extras)
    groups = checked_groups(groups, len(predicted))
    rows = Rows(
        predicted.reshape(len(predicted), -1),
        _outcomes(model, y, predicted),
        None,
        None if groups is None else group_numbers(groups),
    )
    risk, parts = None, np.zeros(len(predicted), np.intp)
    if family == "cox":
        parts = model.strata_of(X, strata, len(predicted))
        if horizon is not None and is_absolute:
            _check_horizon(horizon, rows.y[:, 0])
            with trying_out():
                risk = 1 - model.predict_survival(X, [horizon], strata=strata, **extras)[:, 0]
    if sample_weight is not None:
        check_choice("weight_kind", weight_kind, get_args(WeightKind))
        weights = inputs.checked_weights(sample_weight, len(parts), counts=weight_kind == "counts")
        kept, trials = np.flatnonzero(weights), family == "binomial" and weight_kind == "auto"
        rows = replace(
            rows, sample_weight=weights, weight_kind="relative" if trials else weight_kind
        ).take(kept)
        rows = replace(rows, weight_kind=rows.units(is_classifier(model)).weight_kind)
        predicted, parts, risk = predicted[kept], parts[kept], None if risk is None else risk[kept]
    found = assess(
        rows, family, predicted, parts, classes=getattr(model, "classes_", ()), risk=risk,
        horizon=horizon, risk_parts=np.zeros_like(parts),
    )  # fmt: skip
    return found if is_absolute else relative_only(found, family)


def assess(
    rows: Rows, family: str, predicted: Floats, parts: Indices, *, classes: Sequence[Any],
    risk: Floats | None, horizon: float | None, risk_parts: Indices,
) -> Validation:  # fmt: skip
    """Judge means, chances of classes, or log hazards with their `risk` by the horizon.

    Predictions are ranked within their `parts`, and risks by the horizon within `risk_parts`.
    """
    counted, weights = rows.weight_kind == "counts", rows.weights
    counts = weights if counted else np.ones(len(weights))
    calibration = benefit = n_events = follow_up = None
    found: metrics.Metrics = {}
    if family == "cox":
        found, n_events = (
            metrics.hazard_metrics(rows, predicted, parts),
            round(counts @ rows.y[:, 1]),
        )
        follow_up = None if risk is None else FollowUp.of(*rows.y.T, horizon, weights)  # type: ignore[call-arg]
    elif predicted.ndim == 1:
        found = metrics.quantity_metrics(rows, predicted, family)
        calibration = pd.DataFrame({"predicted": predicted, "observed": rows.y})
    elif len(classes) == 2:
        risk, n_events, risk_parts = predicted[:, 1], round(counts @ rows.y), parts
        follow_up = FollowUp.complete(1.0 * rows.y, weights)
    else:
        found = metrics.class_metrics(rows, predicted, parts)
        curves = [
            calibration_curve(
                chance, FollowUp.complete(1.0 * (rows.y == k), weights), counted=counted
            )
            for k, chance in enumerate(predicted.T)
        ]
        calibration = pd.concat(curves, keys=classes, names=["class"]).reset_index(0)
    if risk is not None and follow_up is not None:
        found |= {
            name: value
            for name, value in metrics.risk_metrics(rows, risk, follow_up, risk_parts).items()
            if name not in found
        }
        calibration = calibration_curve(risk, follow_up, counted=counted)
        benefit = net_benefit(risk, follow_up)
    table = pd.DataFrame(list(found.values()), pd.Index(found, name="metric"))
    by_horizon = (
        None if horizon is None or follow_up is None else round(float(counts @ follow_up.happened))
    )
    return Validation(
        table, calibration, benefit, round(counts.sum()), n_events, horizon, by_horizon
    )


def _as_model(score: Any, X: Any, y: Any, offset: Any, strata: Any) -> tuple[Any, Any, bool]:
    """Return a published score as a model, the columns that it uses, and whether it is complete."""
    published = as_published(score, getattr(X, "columns", ()))
    score = (
        published.as_fixed() if published else score if isinstance(score, Fixed) else Fixed(score)
    )
    if is_frame(X) and is_named(score.coef):
        frame, labels = as_pandas(X), list(map(str, dict(score.coef)))
        used = [*Mentions(labels).levels(list(map(str, frame.columns))), offset, strata]
        X = frame.loc[:, frame.columns.astype(str).isin([u for u in used if isinstance(u, str)])]
    values = np.asarray(y)
    if values.dtype.names or values.shape[1:] == (2,):
        family = "cox"
    elif published and published.ratio == "rate_ratio":
        family = "poisson"
    else:
        family = "nominal" if len(pd.unique(values.ravel())) == 2 else "gaussian"
    if published:
        published.check_link(family)
    model = published_model(score, family, Rows(X, y, strata=strata, offset=offset))
    return model, X, is_complete(score, family)


def _outcomes(model: Any, y: Any, predicted: Floats) -> Any:
    """Return y checked, and classes as their positions in the model."""
    family, n_rows = family_of(model), len(predicted)
    if family == "cox":
        table = inputs.checked_survival(y, n_rows)
        if not table[:, 1].any():
            raise InputError("y holds no event, so there is nothing to validate against.")
        return table
    if not is_classifier(model):
        if predicted.ndim > 1:
            raise InputError("validate takes a model of one target.")
        values = inputs.checked_numbers("y", inputs.checked_target(y, n_rows), n_rows)
        REGRESSION_FAMILIES[family](values[None], np.ones(n_rows)).check()
        return values
    labels = inputs.checked_target(y, n_rows)
    positions = pd.Index(model.classes_.tolist(), object).get_indexer(labels.astype(object))
    if (positions < 0).any():
        row = positions.argmin()
        raise InputError(
            f"y is {str(labels[row])!r} in row {row}, but the model's classes are "
            f"{listing(model.classes_)}."
        )
    if not np.ptp(positions):
        raise InputError(f"y is {str(labels[0])!r} in every row. Validation needs two classes.")
    return positions


def _check_horizon(horizon: float, times: Floats) -> None:
    check_positive("horizon", horizon)
    if horizon > times.max():
        raise InputError(
            f"The horizon {horizon:g} is past these rows' last follow-up, which is {times.max():g}."
        )


def relative_only(found: Validation, family: str) -> Validation:
    """Keep what does not rest on an intercept or baseline that was fitted to the same rows."""
    logging.getLogger(__name__).warning(
        "The score has no %s, so only its discrimination and calibration slope can be judged.",
        "baseline hazard" if family == "cox" else "intercept",
    )
    kept = found.metrics[found.metrics.index.isin(_RELATIVE)]
    return replace(found, metrics=kept, calibration=None, net_benefit=None, horizon=None)
