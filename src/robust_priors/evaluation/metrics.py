"""Discrimination, calibration and error of given predictions, each with its 95% interval."""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from robust_priors._typing import Floats, Indices
from robust_priors.estimators.classifier import PriorClassifier
from robust_priors.estimators.concordance import pair_weights
from robust_priors.estimators.regressor import PriorRegressor
from robust_priors.estimators.survival import PriorCox
from robust_priors.evaluation.follow_up import FollowUp
from robust_priors.evaluation.precision import Estimate, estimate
from robust_priors.evaluation.rows import Rows
from robust_priors.losses import REGRESSION_FAMILIES, Cox
from robust_priors.losses.proportion import Proportion

Metrics: TypeAlias = dict[str, Estimate]

# One confident miss would otherwise make the mean log loss infinite.
_SMALLEST_PROBABILITY = 1e-15
# The step of the linear predictor over which a curvature is measured.
_STEP = 1e-3
_LOSSES = REGRESSION_FAMILIES | {"nominal": Proportion}


def log_losses(chance_of_truth: Floats) -> Floats:
    """Return the loss of each probability that was given to what then happened."""
    return -np.log(np.maximum(chance_of_truth, _SMALLEST_PROBABILITY))


def risk_metrics(rows: Rows, risk: Floats, follow_up: FollowUp, parts: Indices) -> Metrics:
    """Judge the chances of an event. The AUC compares rows within the same of the `parts`."""
    happened, known = follow_up.happened, follow_up.inverse_chances()

    def mean(values: Floats) -> tuple[float, Floats]:
        return np.average(known * values, weights=rows.weights), follow_up.influence(known * values)

    auc, terms = _concordance(1 - happened, happened, risk, rows.weights * known, parts)
    terms *= known * rows.weights.sum()
    slope, intercept = _calibration(
        rows, "nominal", happened, Proportion.link(risk), known, follow_up.influence
    )
    return {
        "auc": estimate(auc, follow_up.influence(terms), rows, "logit"),
        "log_loss": estimate(*mean(log_losses(np.where(happened, risk, 1 - risk))), rows, "log"),
        "brier": estimate(*mean(np.square(risk - happened)), rows, "log"),
        "calibration_slope": slope,
        "calibration_intercept": intercept,
        "observed_over_expected": _ratio(mean(happened), _mean(risk, rows), rows),
    }


def class_metrics(rows: Rows, chances: Floats, parts: Indices) -> Metrics:
    """Judge the chances of three or more classes. The AUC is the mean of each against the rest."""
    truth = 1.0 * (rows.y[:, None] == np.arange(chances.shape[1]))
    each = [
        _concordance(1 - happened, happened, chance, rows.weights, parts)
        for happened, chance in zip(truth.T, chances.T, strict=True)
        if happened.any()
    ]
    auc, terms = (np.mean(values, axis=0) for values in zip(*each, strict=True))
    return {
        "auc": estimate(auc, terms * rows.weights.sum(), rows, "logit"),
        "log_loss": estimate(*_mean(log_losses(np.vecdot(truth, chances)), rows), rows, "log"),
        "brier": estimate(*_mean(np.square(chances - truth).sum(axis=1), rows), rows, "log"),
    }


def quantity_metrics(rows: Rows, means: Floats, family: str) -> Metrics:
    """Judge expected values. Calibration is on the scale of the family's link."""
    y, observed = rows.y, _mean(rows.y, rows)
    errors = _mean(np.square(y - means), rows)
    unexplained = _ratio(errors, _mean(np.square(y - observed[0]), rows), rows)
    # The intervals rest on no variance function, so Poisson's equations serve all counts.
    family = "poisson" if family == "negative_binomial" else family
    eta = REGRESSION_FAMILIES[family].link(means)
    slope, intercept = _calibration(rows, family, y, eta, np.ones(len(y)), np.asarray)
    metrics = {
        "r2": Estimate(1 - unexplained.value, 1 - unexplained.upper, 1 - unexplained.lower),
        "rmse": Estimate(*np.sqrt(estimate(*errors, rows, "log")).tolist()),
        "calibration_slope": slope,
        "calibration_intercept": intercept,
    }
    if family != "gaussian":
        metrics["observed_over_expected"] = _ratio(observed, _mean(means, rows), rows)
    return metrics


def hazard_metrics(rows: Rows, eta: Floats, parts: Indices) -> Metrics:
    """Judge log relative hazards over the whole follow-up, within each of the `parts`."""
    from robust_priors.solvers.objective import residuals

    (time, event), weights = rows.y.T, rows.weights
    c_index, terms = _concordance(time, event, eta, weights, parts)
    metrics = {"c_index": estimate(c_index, terms * weights.sum(), rows, "logit")}
    fitted = _fit(PriorCox("zero", theta=0), eta, rows.y, weights, strata=parts)
    if fitted is None or not np.ptp(eta):
        return metrics | {"calibration_slope": Estimate()}
    slope, x = float(fitted.coef_[0]), eta - eta.mean()
    loss = Cox.of(time, event, weights, parts, efron=True)
    below, above = residuals(loss, np.outer([slope - _STEP, slope + _STEP], x)[:, None])[:, 0]
    information = np.average(x * (below - above), weights=weights) / (2 * _STEP)
    scores = np.empty(len(x))
    for part in _split(parts):
        scores[part] = _score_residuals(time[part], event[part], x[part], weights[part], slope)
    return metrics | {"calibration_slope": estimate(slope, scores / information, rows)}


def _mean(values: Floats, rows: Rows) -> tuple[float, Floats]:
    mean = np.average(values, weights=rows.weights)
    return mean, values - mean


def _ratio(above: tuple[float, Floats], below: tuple[float, Floats], rows: Rows) -> Estimate:
    """Divide two means, each of which comes with its influences."""
    if not below[0]:
        return Estimate()
    ratio = above[0] / below[0]
    return estimate(ratio, (above[1] - ratio * below[1]) / below[0], rows, "log")


def _split(parts: Indices) -> list[Indices]:
    return [rows for rows in np.split(parts.argsort(), np.bincount(parts).cumsum()) if len(rows)]


def _concordance(
    time: Floats, event: Floats, risk: Floats, weights: Floats, parts: Indices
) -> tuple[float, Floats]:
    """Return the share of pairs in the right order, and its derivative in each row's weight."""
    right, pairs = totals = np.empty((2, len(risk)))
    for part in _split(parts):
        totals[:, part] = pair_weights(time[part], event[part], risk[part], weights[part])
    if not (n_pairs := weights @ pairs / 2):
        return np.nan, np.zeros(len(risk))
    share = float(weights @ right / 2 / n_pairs)
    return share, (right - share * pairs) / n_pairs


def _calibration(
    rows: Rows, family: str, y: Floats, eta: Floats, known: Floats,
    influence: Callable[[Floats], Floats],
) -> tuple[Estimate, Estimate]:  # fmt: skip
    """Return the slope of y on `eta`, and the intercept that `eta` needs at a slope of 1."""
    weights, loss = rows.weights * known, _LOSSES[family](y[None], rows.weights)
    ones = np.ones(len(y))
    model: Any = PriorRegressor("zero", theta=0, family=family)
    if family == "nominal":
        model = PriorClassifier("zero", theta=0)

    def last_coefficient(value: float, columns: Floats, fitted: Floats) -> Estimate:
        step = _STEP * (y.std() if loss.is_quadratic else 1)
        below, here, above = loss.deviance(fitted + step * np.arange(-1, 2)[:, None, None]) / 2
        curvature = weights * (below - 2 * here + above) / step**2
        solved = np.linalg.pinv(columns * curvature @ columns.T) @ columns
        # A row pulls the fit toward itself, which makes its residual too small.
        leverage = curvature * (solved * columns).sum(axis=0)
        leverage /= rows.weights if rows.weight_kind == "counts" else 1
        terms = (
            known
            * solved[-1]
            * (below - above)
            / (2 * step)
            / np.sqrt(np.maximum(1 - leverage, _STEP))
        )
        return estimate(value, influence(terms * rows.weights.sum()), rows)

    slope = intercept = Estimate()
    if not np.ptp(y[weights > 0]):
        return slope, intercept
    if np.ptp(eta) and (fit := _fit(model, eta, y, weights)):
        columns = np.array([ones, (eta - eta.mean()) / eta.std()])
        line = fit.intercept_ + fit.coef_.item() * eta
        per_sd = last_coefficient(fit.coef_.item() * eta.std(), columns, line)
        slope = Estimate(*np.divide(per_sd, eta.std()).tolist())
    if fit := _fit(model, 0 * eta, y, weights, offset=eta):
        intercept = last_coefficient(fit.intercept_.item(), ones[None], fit.intercept_ + eta)
    return slope, intercept


def _fit(model: Any, column: Floats, y: Floats, weights: Floats, **extras: Any) -> Any:
    """Fit one column. Return None if it separates the outcomes, and so has no finite slope."""
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        try:
            return model.fit(column[:, None], y, weights, **extras)
        except ConvergenceWarning:
            return None


def _score_residuals(
    time: Floats, event: Floats, x: Floats, weights: Floats, slope: float
) -> Floats:
    """Return each row's part in the score of a Cox model with one column (Lin and Wei)."""
    steps, hazard = np.unique(time, return_inverse=True)[1], np.exp(slope * x - (slope * x).max())
    total, moment = (np.bincount(steps, weights * hazard * f)[::-1].cumsum()[::-1] for f in (1, x))
    mean, jump = moment / total, np.bincount(steps, weights * event) / total
    expected = x * jump.cumsum()[steps] - (jump * mean).cumsum()[steps]
    return event * (x - mean[steps]) - hazard * expected
