"""Plots of a fitted model and of learning curves. Each takes and returns matplotlib axes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator
from sklearn.utils.validation import check_is_fitted

from robust_priors._messages import InputError, suggestion
from robust_priors._typing import Floats
from robust_priors.estimators.predictors import feature_names
from robust_priors.evaluation.lineup import BASELINE, DEFAULT
from robust_priors.evaluation.summary import HIGHER_IS_BETTER, METRIC_NAMES, main_metric, summarize
from robust_priors.report.axes import (
    MOST_BARS,
    check_one_target,
    coefficient_unit,
    given_or_new,
    largest,
    legend_above,
    legend_beside,
    literal,
    response_of,
    short_label,
)

# More names than this cannot be read in one legend.
_MOST_LINES = 10
_CURVE_STYLES: dict[object, dict[str, Any]] = {
    DEFAULT: {"color": "black", "lw": 2.2, "zorder": 3},
    BASELINE: {"color": "black", "ls": "--", "mfc": "white", "zorder": 3},
}


def plot_loss(model: Any, ax: Axes | None = None) -> Axes:
    """Plot each prior's cross-validated loss against theta, with a band of one standard error.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_diabetes
    >>> from robust_priors import PriorRegressor
    >>> model = PriorRegressor().fit(*load_diabetes(return_X_y=True))
    >>> plot_loss(model, Figure().subplots()).get_ylabel()
    'mean held-out deviance'
    """
    check_is_fitted(model)
    check_one_target(model)
    results = pd.DataFrame(model.cv_results_)
    if results["mean_loss"].isna().all():
        raise InputError("This model ran no cross-validation. Fit it with several thetas.")
    ax = given_or_new(ax)
    results["x"] = _theta_axis(ax, results["theta"].to_numpy())
    for _, curve in results.sort_values("x").groupby("prior"):
        x, mean, error = curve["x"], curve["mean_loss"], curve["se_loss"]
        (line,) = ax.plot(x, mean)
        ax.fill_between(x, mean - error, mean + error, color=line.get_color(), alpha=0.1, lw=0)
    heaviest = results.loc[results["weight"].idxmax()]
    ax.plot(heaviest["x"], heaviest["mean_loss"], "ko")
    ax.set_ylabel("mean held-out deviance")
    legend_beside(ax, list(ax.lines), [*sorted(set(results["prior"])), "heaviest candidate"])
    return ax


def plot_path(
    model: Any,
    ax: Axes | None = None,
    *,
    prior: str | None = None,
    class_label: Any = None,
    X: Any = None,
) -> Axes:
    """Plot the coefficients against theta, as they run into the prior.

    Parameters
    ----------
    model : fitted PriorRegressor or PriorClassifier
    ax : Axes, optional
    prior : str, optional
        A key of ``prior_weights_``; by default the heaviest.
    class_label : optional
        Which class to show, of three or more.
    X : array-like or DataFrame, optional
        The training data. Coefficients are then shown per standard deviation of their
        columns, which makes columns in different units comparable.
    """
    check_is_fitted(model)
    check_one_target(model)
    prior = prior or max(model.prior_weights_, key=model.prior_weights_.get)
    if prior not in model.prior_weights_:
        raise InputError(
            f"The model has no prior {prior!r}. {suggestion(prior, model.prior_weights_)}"
        )
    rows = np.flatnonzero(model.cv_results_["prior"] == prior)
    rows = rows[np.argsort(model.cv_results_["theta"][rows])]
    names = feature_names(model)
    unit, label = coefficient_unit(model, X)
    paths = model.coef_path_[rows].reshape(len(rows), -1, len(names))
    path = unit * paths[:, response_of(model, class_label)]
    ax = given_or_new(ax)
    x = _theta_axis(ax, model.cv_results_["theta"][rows])
    named = largest(np.abs(path).max(axis=0), _MOST_LINES)
    ax.plot(x, np.delete(path, named, axis=1), color="0.8", lw=0.6)
    lines = ax.plot(x, path[:, named], marker="o", markevery=[-1], ms=4)
    ax.axhline(0, color="0.5", lw=0.6, zorder=0)
    ax.set(ylabel=label, title=f"Toward the prior: {literal(prior)}")
    legend_beside(ax, lines, [names[j] for j in named])
    return ax


def plot_weights(
    model: Any, ax: Axes | None = None, *, class_label: Any = None, X: Any = None,
    with_prior: bool = True,
) -> Axes:  # fmt: skip
    """Plot each column's prior beside its fitted coefficient; of many columns, the 30 largest.

    `class_label` and `X` are as in `plot_path`. `with_prior=False` draws each from zero instead.
    """
    check_is_fitted(model)
    response = response_of(model, class_label)
    unit, label = coefficient_unit(model, X)
    prior, fitted = (unit * np.atleast_2d(c)[response] for c in (model.prior_coef_, model.coef_))
    prior = prior * with_prior
    shown = largest(np.maximum(np.abs(prior), np.abs(fitted)), MOST_BARS)
    names, heights = feature_names(model), np.arange(len(shown))
    ax = given_or_new(ax)
    ax.axvline(0, color="0.5", lw=0.6)
    ax.hlines(heights, prior[shown], fitted[shown], color="0.7")
    if with_prior:
        ax.plot(prior[shown], heights, "o", color="0.4", mfc="white", ms=9, label="prior")
    ax.plot(fitted[shown], heights, "o", label="fitted")
    ax.set_yticks(heights, [short_label(names[j]) for j in shown])
    ax.set(xlabel=label, ylim=(len(shown) - 0.5, -0.5))
    if with_prior:
        legend_above(ax)
    return ax


def plot_learning_curves(
    results: pd.DataFrame, ax: Axes | None = None, *, metric: str | None = None
) -> Axes:
    """Plot what `compare` returned: each model's mean score, and its error, by training size."""
    metric = metric or main_metric(results)
    scores = summarize(results[results["metric"] == metric])
    if scores.empty:
        raise InputError(f"There is no metric {metric!r}. {suggestion(metric, results['metric'])}")
    ax = given_or_new(ax)
    curves = dict(iter(scores.groupby("model", sort=False)))
    lines = [
        ax.errorbar(
            curve["train_size"], curve["mean"], curve["se"],
            **{"marker": "o", "ms": 4, "lw": 1.2, "elinewidth": 0.6, **_CURVE_STYLES.get(name, {})},
        )
        for name, curve in curves.items()
    ]  # fmt: skip
    sizes = scores["train_size"].unique()
    ax.set(xscale="log", xlabel="training size", ylabel=f"held-out {METRIC_NAMES[metric]}")
    ax.set_xticks(sizes, map(str, sizes))
    ax.xaxis.set_minor_locator(NullLocator())
    # An unpenalised fit to few rows can be so bad that it would flatten every other curve.
    ceiling = 1.25 * scores.groupby("train_size")["mean"].median().max()
    if metric not in HIGHER_IS_BETTER and scores["mean"].max() > ceiling:
        ax.set_ylim(0.97 * scores["mean"].min(), ceiling)
    legend_beside(ax, lines, curves)
    return ax


def _theta_axis(ax: Axes, thetas: Floats) -> Floats:
    """Draw a logarithmic axis with 0 and infinity at its ends, and return where the thetas lie."""
    with np.errstate(divide="ignore"):
        x = np.log10(thetas)
    finite = x[np.isfinite(x)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    step = int((high - low) // 7) + 1
    ticks = {float(k): f"$10^{{{k}}}$" for k in range(int(np.ceil(low)), int(high // 1) + 1, step)}
    ticks = ticks or {k: f"{10**k:.3g}" for k in (low, high)}
    if (thetas == 0).any():
        ticks[low - step] = "0"
    if np.isinf(thetas).any():
        ticks[high + step] = r"$\infty$"
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.set_xlabel("theta")
    return np.clip(x, low - step, high + step)
