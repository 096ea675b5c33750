"""Plots of held-out predictions against what happened."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.stats import binomtest

from robust_priors._typing import Floats

# Fewer rows than this say almost nothing about a rate.
_ROWS_PER_BIN = 15
_MOST_BINS = 10


def calibration_bins(
    chance: Floats, happened: Floats, weights: Floats, *, counted: bool = False
) -> Floats:
    """Group rows of similar probability into bins of about equal size.

    Weights that are `counted` are numbers of observations.

    Returns
    -------
    ndarray of shape (bins, 4)
        The mean probability, the observed rate, and the ends of its 95% Wilson interval.
    """
    n_bins = int(np.clip(len(chance) // _ROWS_PER_BIN, 2, _MOST_BINS))
    # Binning by value keeps equal probabilities together, whatever the order of the rows.
    bins = np.quantile(chance, np.arange(1, n_bins) / n_bins).searchsorted(chance)
    points = []
    for inside in bins == np.unique(bins)[:, None]:
        shares = weights[inside] / weights[inside].sum()
        rate = shares @ happened[inside]
        count = round(weights[inside].sum() if counted else 1 / (shares @ shares))
        interval = binomtest(round(rate * count), count).proportion_ci(method="wilson")
        points.append([shares @ chance[inside], rate, *interval])
    return np.array(points)


def plot_calibration(ax: Axes, bins: Floats) -> None:
    """Plot how often an event happened against how likely it was said to be."""
    predicted, observed, low, high = bins.T
    _diagonal(ax, -0.03, 1.03)
    ax.vlines(predicted, low, high, color="C0", alpha=0.4)
    ax.plot(predicted, observed, "o-")
    ax.set(xlabel="predicted probability", ylabel="observed frequency")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(np.linspace(0, 1, 5))
        axis.set_major_formatter(PercentFormatter(1))


def plot_agreement(ax: Axes, predicted: Floats, observed: Floats) -> None:
    """Plot each row's observed value against its prediction."""
    both = np.append(predicted, observed)
    margin = 0.05 * np.ptp(both) or 1.0
    _diagonal(ax, both.min() - margin, both.max() + margin)
    ax.plot(predicted, observed, "o", ms=4, mew=0, alpha=np.clip(100 / len(observed), 0.1, 0.7))
    ax.set(xlabel="predicted", ylabel="observed")
    ax.locator_params(nbins=5)


def _diagonal(ax: Axes, low: float, high: float) -> None:
    ax.plot([low, high], [low, high], color="0.6", ls="--", lw=0.8)
    ax.set(xlim=(low, high), ylim=(low, high), aspect="equal")
    ax.spines[["top", "right"]].set_visible(False)
