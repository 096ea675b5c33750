"""Discrimination, calibration and error of given predictions, each with its 95% interval."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.losses import REGRESSION_FAMILIES
from robust_priors.outcomes.concordance import concordance
from robust_priors.outcomes.follow_up import FollowUp
from robust_priors.outcomes.precision import Estimate, Sampling, estimate

Metrics: TypeAlias = dict[str, Estimate]

# One confident miss would otherwise make the mean log loss infinite.
_SMALLEST_PROBABILITY = 1e-15
# The least share of a row's residual that its own leverage is taken to leave.
_LEAST_LEFT = 1e-3
# Newton's method needs a handful of steps. Saturated predictions have so little curvature that
# their steps must be cut to this length, and they need more.
_MOST_STEPS, _LONGEST_STEP, _TOLERANCE = 100, 8.0, 1e-7
# Each family's gradient and curvature of a row's half deviance, from its response and its mean.
_DERIVATIVES: dict[str, Callable[[Floats, Floats], tuple[Floats, Floats]]] = {
    "gaussian": lambda y, mean: (mean - y, np.ones(len(y))),
    "poisson": lambda y, mean: (mean - y, mean),
    "binomial": lambda y, mean: (mean - y, mean * (1 - mean)),
    "gamma": lambda y, mean: (1 - y / mean, y / mean),
}


def log_losses(chance_of_truth: Floats) -> Floats:
    """Return the loss of each probability that was given to what then happened."""
    return -np.log(np.maximum(chance_of_truth, _SMALLEST_PROBABILITY))


def risk_metrics(follow_up: FollowUp, risk: Floats, sampling: Sampling, parts: Indices) -> Metrics:
    """Judge the chances of an event. The AUC compares rows within the same of the `parts`."""
    happened, known, weights = follow_up.happened, follow_up.inverse_chances(), sampling.weights
    influence: Any = follow_up.influence if sampling.has_intervals else np.asarray

    def mean(values: Floats) -> tuple[float, Floats]:
        return weights @ (known * values) / weights.sum(), influence(known * values)

    auc, terms = concordance(_as_times(happened), risk, weights * known, parts)
    losses = log_losses(np.where(happened, risk, 1 - risk))
    return {
        "auc": estimate(auc, influence(terms * known * weights.sum()), sampling, "logit"),
        "log_loss": estimate(*mean(losses), sampling, "log"),
        "brier": estimate(*mean(np.square(risk - happened)), sampling, "log"),
        **_calibration(happened, risk, "binomial", sampling, follow_up),
        "observed_over_expected": _ratio(mean(happened), _mean(risk, sampling), sampling),
    }


def class_metrics(y: Indices, chances: Floats, sampling: Sampling, parts: Indices) -> Metrics:
    """Judge the chances of three or more classes. The AUC is the mean of each against the rest."""
    truth = 1.0 * (y[:, None] == np.arange(chances.shape[1]))
    each = [
        concordance(_as_times(happened), chance, sampling.weights, parts)
        for happened, chance in zip(truth.T, chances.T, strict=True)
        if happened.any()
    ]
    auc, terms = (np.mean(values, axis=0) for values in zip(*each, strict=True))
    losses, misses = log_losses(np.vecdot(truth, chances)), np.square(chances - truth).sum(axis=1)
    return {
        "auc": estimate(auc, terms * sampling.weights.sum(), sampling, "logit"),
        "log_loss": estimate(*_mean(losses, sampling), sampling, "log"),
        "brier": estimate(*_mean(misses, sampling), sampling, "log"),
    }


def quantity_metrics(y: Floats, means: Floats, family: str, sampling: Sampling) -> Metrics:
    """Judge expected values. Calibration is on the scale of the family's link."""
    observed, errors = _mean(y, sampling), _mean(np.square(y - means), sampling)
    variance = _mean(np.square(y - observed[0]) * (np.ptp(y) > 0), sampling)
    unexplained = _ratio(errors, variance, sampling)
    # The intervals rest on no variance function, so Poisson's equations serve all counts.
    family = "poisson" if family == "negative_binomial" else family
    metrics = {
        "r2": Estimate(1 - unexplained.value, 1 - unexplained.upper, 1 - unexplained.lower),
        "rmse": Estimate(*np.sqrt(estimate(*errors, sampling, "log")).tolist()),
        **_calibration(y, means, family, sampling),
    }
    if family != "gaussian":
        metrics["observed_over_expected"] = _ratio(observed, _mean(means, sampling), sampling)
    return metrics


def rows_by_number(numbers: Indices) -> list[Indices]:
    """Return the positions of each distinct number, from the least number up."""
    order = numbers.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def _as_times(happened: Floats) -> Floats:
    """Put every event before every other row, which turns Harrell's C into the AUC."""
    return np.column_stack([1 - happened, happened])


def _mean(values: Floats, sampling: Sampling) -> tuple[float, Floats]:
    mean = sampling.weights @ values / sampling.weights.sum()
    return mean, values - mean


def _ratio(
    above: tuple[float, Floats], below: tuple[float, Floats], sampling: Sampling
) -> Estimate:
    """Divide two means, each of which comes with its influences."""
    if not below[0]:
        return Estimate()
    ratio = above[0] / below[0]
    return estimate(ratio, (above[1] - ratio * below[1]) / below[0], sampling, "log")


def _calibration(
    y: Floats, means: Floats, family: str, sampling: Sampling, follow_up: FollowUp | None = None
) -> Metrics:
    """Return the slope of y on the linear predictor, and the intercept that a slope of 1 needs."""
    known = np.ones(len(y)) if follow_up is None else follow_up.inverse_chances()
    weights, ones = sampling.weights * known, np.ones(len(y))
    eta, found = REGRESSION_FAMILIES[family].link(means), [Estimate(), Estimate()]

    def last_coefficient(columns: Floats, offset: Floats) -> Estimate:
        if (coef := _regression(y, columns, offset, weights, family)) is None:
            return Estimate()
        if not sampling.has_intervals:
            return Estimate(coef[-1])
        fitted = REGRESSION_FAMILIES[family].mean(coef @ columns + offset)
        gradient, curvature = _DERIVATIVES[family](y, fitted)
        solved = np.linalg.solve(columns * weights * curvature @ columns.T, columns)
        # A row pulls the fit toward itself, which makes its residual too small.
        leverage = weights * curvature * (solved * columns).sum(axis=0) / sampling.counts
        terms = -known * solved[-1] * gradient / np.sqrt(np.maximum(1 - leverage, _LEAST_LEFT))
        terms *= sampling.weights.sum()
        return estimate(coef[-1], follow_up.influence(terms) if follow_up else terms, sampling)

    if weights.any() and np.ptp(y[weights > 0]):
        if _overlap(y[weights > 0], eta[weights > 0], family):
            per_sd = last_coefficient(np.array([ones, (eta - eta.mean()) / eta.std()]), 0 * eta)
            found[0] = Estimate(*np.divide(per_sd, eta.std()).tolist())
        found[1] = last_coefficient(ones[None], eta)
    return {"calibration_slope": found[0], "calibration_intercept": found[1]}


def _overlap(y: Floats, eta: Floats, family: str) -> bool:
    """Tell whether the slope is finite, as it is unless `eta` separates the zeros or the ones."""
    above = eta if family == "gaussian" else eta[y > 0]
    below = eta[y < 1] if family == "binomial" else eta
    return bool(below.max() > above.min() and above.max() > below.min())


def _regression(
    y: Floats, columns: Floats, offset: Floats, weights: Floats, family: str
) -> Floats | None:
    """Fit `columns` (1 or 2, rows), of which the first is ones. Return None if that fails."""
    loss, coef = REGRESSION_FAMILIES[family](y[None], weights), np.zeros(len(columns))
    observed, expected = loss.link(np.array([y, loss.mean(offset)]) @ weights / weights.sum())
    coef[0], deviance = observed - expected, np.inf
    step: Floats = np.zeros(len(columns))
    for _ in range(_MOST_STEPS):
        eta = (coef - step) @ columns + offset
        if (trial := float(loss.deviance(eta[None]) @ weights)) > deviance * (1 + _TOLERANCE):
            step /= 2
            continue
        coef, deviance = coef - step, trial
        gradient, curvature = _DERIVATIVES[family](y, loss.mean(eta))
        try:
            hessian = columns * weights * curvature @ columns.T
            step[:] = np.linalg.solve(hessian, columns @ (weights * gradient))
        except np.linalg.LinAlgError:
            return None
        if loss.is_quadratic or np.abs(step).max() < _TOLERANCE:
            return coef - step
        step /= max(float(np.abs(step).max()) / _LONGEST_STEP, 1.0)
    return None
