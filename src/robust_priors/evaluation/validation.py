"""Judging a fitted model, or a published score, on rows that it has not seen."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from robust_priors._messages import InputError, notify
from robust_priors._typing import Floats, Indices
from robust_priors.estimators import notices
from robust_priors.estimators.arguments import as_score, is_named
from robust_priors.estimators.data import Data, family_of
from robust_priors.estimators.outliers import suspects
from robust_priors.estimators.predictors import as_frame, reads_tables
from robust_priors.evaluation import refitting
from robust_priors.evaluation.lineup import (
    estimator_for,
    is_complete,
    named_statuses,
    published_model,
)
from robust_priors.outcomes.base import Outcome
from robust_priors.outcomes.metrics import rows_by_number
from robust_priors.outcomes.precision import Sampling
from robust_priors.outcomes.survival import Survival
from robust_priors.selection.units import WeightKind
from robust_priors.tables.learning import Mentions
from robust_priors.tables.published import as_published

# These need no intercept or baseline hazard.
_RELATIVE = ["auc", "c_index", "calibration_slope"]


@dataclass(frozen=True)
class Validation:
    """What `validate` or `hold_out` found.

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
    by_group : DataFrame or None
        With groups, a row for each and a column for each metric; NaN where one has no value.
    """

    metrics: pd.DataFrame
    calibration: pd.DataFrame | None = None
    net_benefit: pd.DataFrame | None = None
    n_rows: int = 0
    n_events: int | None = None
    horizon: float | None = None
    n_events_by_horizon: int | None = None
    _by_group: Callable[[pd.Index], pd.DataFrame] | None = field(default=None, repr=False)

    @cached_property
    def by_group(self) -> pd.DataFrame | None:
        """Each group's own metrics, which are worked out when they are first asked for."""
        return None if self._by_group is None else self._by_group(self.metrics.index)


def validate(
    model: Any,
    X: Any,
    y: Any,
    horizon: float | None = None,
    groups: Any = None,
    *,
    offset: Any = None,
    strata: Any = None,
    sample_weight: Any = None,
    weight_kind: WeightKind = "auto",
    event: Any = None,
    censored: Any = None,
) -> Validation:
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
        A risk runs from the row's entry. A patient's successive intervals count once, with the
        risk that the first of them is given.
    groups : array-like of shape (n_rows,) or str, optional
        Rows with the same label, such as one patient's, count as one in the intervals, and get a
        row of `by_group`. For paired comparisons, each pair's objects.
    offset, strata : optional
        As for `fit`. Roles that the model took from columns of X need not be given again.
    sample_weight, weight_kind : optional
        As for `fit` and the estimators.
    event, censored : optional
        For survival, as in `PriorCox`. By default the statuses mean what they did in the model's
        fit, and any others compete.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from robust_priors import PriorClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = PriorClassifier().fit(X[::2, :2], y[::2])
    >>> bool(validate(model, X[1::2, :2], y[1::2]).metrics.loc["auc", "lower"] > 0.85)
    True
    """
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        model, X = model[-1], model[:-1].transform(X) if len(model) > 1 else X
    roles = {"groups": groups, "sample_weight": sample_weight, "offset": offset, "strata": strata}
    roles["weight_kind"] = weight_kind
    if not hasattr(model, "predict"):
        data = _rows_for_score(model, as_frame(X), y, roles, (event, censored))
        return _validate_score(model, data, horizon)
    if reads_tables(model):
        check_is_fitted(model)
    refitting.check_probabilities(model)
    statuses = named_statuses(family_of(model), event, censored)
    leader = copy(model).set_params(**statuses) if statuses else None
    data = refitting.read_study(model, X, y, roles, "judge", leader)
    if "strata" in data.roles and "strata" not in getattr(model, "roles_", data.roles):
        raise InputError("This model was fitted without strata.")
    notices.said(data.outcome.reading(grouped=data.groups is not None))
    if "sample_weight" in data.roles:
        notices.said(notices.describe_weights(data, data.units))
    data = replace(data, outcome=data.outcome.at(horizon))
    return assess(data, refitting.predicted(model, data), np.zeros(len(data), np.intp))


def _validate_score(score: Any, data: Data, horizon: float | None = None) -> Validation:
    """Judge published coefficients on rows that have been read for them."""
    family, fixed = data.outcome.family, as_score(score, data.columns.table_names)
    if fixed is None:
        raise InputError(f"validate takes a fitted model or published coefficients, not {score!r}.")
    data.outcome.at(horizon)
    # Nothing is held out here, so copies of rows are no concern.
    model, units = estimator_for(family)(score, missing="impute"), replace(data.units, copies=None)
    notices.review(model, data, units, suspects(data.X, data.extent))
    predicted = refitting.predicted(published_model(fixed, data), data)
    found = assess(data, predicted, np.zeros(len(data), np.intp))
    if is_complete(fixed, family):
        return found
    # The rest would rest on an intercept or a baseline that was fitted to these very rows.
    notify(
        f"The score has no {data.outcome.constant_name}, so only its discrimination and "
        "calibration slope can be judged."
    )
    kept = found.metrics[found.metrics.index.isin(_RELATIVE)]
    return replace(found, metrics=kept, calibration=None, net_benefit=None)


def assess(data: Data, predicted: Floats, folds: Indices) -> Validation:
    """Judge predictions of some rows. They are ranked within their `folds`."""
    outcome, sampling = data.outcome, data.sampling
    found = outcome.measure(predicted, sampling, folds)
    by_group = partial(_by_group, outcome, predicted, sampling, folds, data.groups)
    return Validation(
        pd.DataFrame(list(found.values()), pd.Index(found, name="metric")),
        n_rows=round(sampling.counts.sum()),
        _by_group=None if data.groups is None else by_group,
        **outcome.curves(predicted, sampling),
        **outcome.events(sampling.counts),
    )


def _by_group(
    outcome: Outcome,
    predicted: Floats,
    sampling: Sampling,
    folds: Indices,
    groups: Any,
    metrics: pd.Index,
) -> pd.DataFrame:
    """Measure each group's rows alone. A pair is a row of both of its objects."""
    labels, numbers = np.unique(groups, return_inverse=True)
    table, per_row = np.empty((len(labels), len(metrics))), groups.size // len(groups)
    with np.errstate(all="ignore"):
        for values, places in zip(table, rows_by_number(numbers.ravel()), strict=True):
            rows = places // per_row
            own = Sampling(sampling.weights[rows], sampling.counted, has_intervals=False)
            found = outcome.take(rows).measure(predicted[rows], own, folds[rows])
            values[:] = [found[metric].value for metric in metrics]
    return pd.DataFrame(table, pd.Index(labels, name="group"), metrics)


def _rows_for_score(
    score: Any, X: Any, y: Any, roles: Mapping[str, Any], statuses: tuple[Any, Any]
) -> Data:
    """Read the columns that a published score uses, for the family that it and y imply."""
    if isinstance(X, Data):
        return X
    published = as_published(score, getattr(X, "columns", ()))
    fixed = as_score(published or score)
    if isinstance(X, pd.DataFrame) and fixed and is_named(fixed.coef):
        labels, header = list(map(str, dict(fixed.coef))), X.columns.astype(str)
        named = [column for column in roles.values() if isinstance(column, str)]
        X = X.loc[:, header.isin([*Mentions(labels).levels(list(header)), *named])]
    if Survival.describes(y):
        family = "cox"
    elif published and published.ratio == "rate_ratio":
        family = "poisson"
    else:
        family = "nominal" if len(pd.unique(np.ravel(y))) == 2 else "gaussian"
    model = estimator_for(family)(fixed, missing="impute", **named_statuses(family, *statuses))
    return refitting.read_study(model, X, y, roles)
