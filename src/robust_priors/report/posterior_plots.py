"""Plots of a Bayesian model. Each takes and returns matplotlib axes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from robust_priors._typing import Floats
from robust_priors.estimators.bayesian_base import BayesianModel
from robust_priors.outcomes.inputs import checked_numbers, checked_target
from robust_priors.report.axes import (
    MOST_BARS,
    coefficient_unit,
    given_or_new,
    largest,
    legend_above,
    short_label,
)


def plot_posterior(
    model: Any, ax: Axes | None = None, *, level: float = 0.95, X: Any = None
) -> Axes:
    """Plot each coefficient's mean and interval against its prior centre; of many, the 30 largest.

    Given the training data `X`, coefficients are shown per standard deviation of their columns.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_diabetes
    >>> from robust_priors import BayesianRegressor
    >>> model = BayesianRegressor().fit(*load_diabetes(return_X_y=True))
    >>> len(plot_posterior(model, Figure().subplots()).get_yticks())
    10
    """
    _check_bayesian(model)
    unit, label = coefficient_unit(model, X)
    table = model.summary(level).iloc[: model.coef_.size]
    table = table[["prior", "mean", "lower", "upper"]].mul(unit, axis=0)
    table = table.iloc[largest(table[["prior", "mean"]].abs().max(axis=1).to_numpy(), MOST_BARS)]
    heights = np.arange(len(table))
    ax = given_or_new(ax)
    ax.axvline(0, color="0.5", lw=0.6)
    ax.plot(table["prior"], heights, "o", color="0.4", mfc="white", ms=9, label="prior centre")
    ax.plot(table["mean"], heights, "o", color="C0", label="posterior mean")
    ax.hlines(heights, table["lower"], table["upper"], color="C0", label=_interval_label(level))
    ax.set_yticks(heights, map(short_label, table.index))
    ax.set(xlabel=label, ylim=(len(table) - 0.5, -0.5))
    legend_above(ax)
    return ax


def plot_predictive(
    model: Any, X: Any, y: Any, ax: Axes | None = None, *, level: float = 0.95
) -> Axes:
    """Plot each row's predictive interval and observed value, in the order of the predictions.

    For a classifier, the interval is that of the second class's probability, and the observed
    classes stand at 0 and 1.
    """
    _check_bayesian(model)
    intervals = model.predict_interval(X, level)
    predicted, observed, label = _on_one_scale(model, X, checked_target(y, len(intervals)))
    order = predicted.argsort(kind="stable")
    lower, upper = intervals[order].T
    ranks = np.arange(1, len(order) + 1)
    ax = given_or_new(ax)
    ax.vlines(ranks, lower, upper, color="C0", alpha=0.3, label=_interval_label(level))
    ax.plot(ranks, predicted[order], color="C1", label="predicted")
    ax.plot(ranks, observed[order], "k.", ms=4, label="observed")
    ax.set(xlabel="row, in the order of the predictions", ylabel=label)
    legend_above(ax)
    return ax


def _on_one_scale(model: Any, X: Any, y: Any) -> tuple[Floats, Floats, str]:
    """Return the predictions and the observed values as numbers, and the label of their axis."""
    if not hasattr(model, "classes_"):
        return model.predict(X), checked_numbers("y", y, len(y)), "response"
    second = model.classes_[1]
    return (
        model.predict_proba(X)[:, 1],
        1.0 * (y == second),
        f"probability of {short_label(second)}",
    )


def _check_bayesian(model: Any) -> None:
    if not isinstance(model, BayesianModel):
        raise TypeError(f"This plot needs a Bayesian model, not a {type(model).__name__}.")


def _interval_label(level: float) -> str:
    return f"{100 * level:g}% interval"
