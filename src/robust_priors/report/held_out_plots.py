"""Plots of predictions against what happened."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from robust_priors.evaluation.validation import Validation
from robust_priors.report import page
from robust_priors.report.axes import short_label

# A page with more classes than this plots the first ones only.
MOST_CLASSES = 6


def calibration_pictures(found: Validation, name: str) -> list[page.Picture]:
    """Return one picture, or one for each of three or more classes."""
    curve, pictures = found.calibration, []
    if curve is None:
        return []
    by_class = curve.groupby("class", sort=False) if "class" in curve else [(None, curve)]
    for label, points in list(by_class)[:MOST_CLASSES]:
        figure, title = page.new_figure(2.7, 2.8), name if label is None else f"{name}: {label}"
        ax = figure.subplots()
        (_plot_calibration if "lower" in points else _plot_agreement)(ax, points)
        ax.set_title(short_label(title))
        pictures.append(page.picture(figure, f"{title}: what was observed against predictions"))
    return pictures


def decision_picture(found: Validation) -> page.Picture | None:
    """Return the decision curve, up to the highest threshold that the model helps at."""
    benefit = found.net_benefit
    if benefit is None:
        return None
    figure, top = page.new_figure(5.2, 2.8), benefit["treat_all"].max()
    ax = figure.subplots()
    ax.plot(benefit["model"], label="by the model", lw=2)
    ax.plot(benefit["treat_all"], label="treat all", color="0.4", ls="--", lw=1)
    ax.plot(benefit["treat_none"], label="treat none", color="0.4", lw=1)
    reach = np.max(benefit.index[benefit["model"] > 0].to_numpy(), initial=0.1)
    ax.set(xlabel="risk from which one would treat", ylabel="net benefit")
    ax.set(xlim=(0, min(1.1 * reach, 1)), ylim=np.array([-0.15, 1.1]) * max(top, 0.01))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return page.picture(figure, "Net benefit by the threshold of risk")


def _plot_calibration(ax: Axes, points: pd.DataFrame) -> None:
    top = min(1.05 * points[["predicted", "upper"]].max(axis=None), 1.0)
    _diagonal(ax, -0.03 * top, 1.03 * top)
    ax.vlines(points["predicted"], points["lower"], points["upper"], color="C0", alpha=0.4)
    ax.plot(points["predicted"], points["observed"], "o-")
    ax.set(xlabel="predicted risk", ylabel="observed risk")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _plot_agreement(ax: Axes, points: pd.DataFrame) -> None:
    both = points.to_numpy()
    margin = 0.05 * np.ptp(both) or 1.0
    _diagonal(ax, both.min() - margin, both.max() + margin)
    ax.plot(*both.T, "o", ms=4, mew=0, alpha=np.clip(100 / len(both), 0.1, 0.7))
    ax.set(xlabel="predicted", ylabel="observed")


def _diagonal(ax: Axes, low: float, high: float) -> None:
    ax.plot([low, high], [low, high], color="0.6", ls="--", lw=0.8)
    ax.set(xlim=(low, high), ylim=(low, high), aspect="equal")
    ax.locator_params(nbins=5)
    ax.spines[["top", "right"]].set_visible(False)
