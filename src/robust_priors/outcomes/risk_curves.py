"""The calibration curve and the decision curve of predicted risks."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from robust_priors._typing import Floats
from robust_priors.outcomes.follow_up import FollowUp, observed_risk
from robust_priors.outcomes.precision import Sampling

# Fewer rows than this say almost nothing about a rate.
_ROWS_PER_BIN = 15
_MOST_BINS = 10
_THRESHOLDS = np.arange(1, 100) / 100


def risk_curves(risk: Floats, follow_up: FollowUp, sampling: Sampling) -> dict[str, pd.DataFrame]:
    """Return both curves, under the names that a `Validation` has for them."""
    return {
        "calibration": calibration_curve(risk, follow_up, counted=sampling.counted),
        "net_benefit": net_benefit(risk, follow_up),
    }


def calibration_curve(risk: Floats, follow_up: FollowUp, *, counted: bool = False) -> pd.DataFrame:
    """Return `predicted`, `observed`, `lower` and `upper` for bins of about equal size.

    The interval is Wilson's. Weights that are `counted` are numbers of observations.
    """
    n_bins = int(np.clip(len(risk) // _ROWS_PER_BIN, 2, _MOST_BINS))
    # Binning by value keeps equal risks together, whatever the order of the rows.
    bins = np.quantile(risk, np.arange(1, n_bins) / n_bins).searchsorted(risk)
    points = []
    for rows in map(np.flatnonzero, bins == np.unique(bins)[:, None]):
        weights = follow_up.weights[rows]
        rate = observed_risk(follow_up.tally(rows))
        count = weights.sum() if counted else weights.sum() ** 2 / (weights @ weights)
        # Rows that were censored early are not counted, which errs on the wide side.
        count *= 1 - np.average(follow_up.censored[rows], weights=weights)
        points.append([np.average(risk[rows], weights=weights), rate, *_wilson(rate, count)])
    return pd.DataFrame(points, columns=["predicted", "observed", "lower", "upper"])


def net_benefit(risk: Floats, follow_up: FollowUp) -> pd.DataFrame:
    """Return the net benefit of treating from each threshold of risk on (Vickers and Elkin)."""
    reached = _THRESHOLDS.searchsorted(risk, side="right")
    bands = np.split(reached.argsort(), np.bincount(reached, minlength=100).cumsum()[:-1])
    tally, treated = follow_up.tally(bands[0][:0]), []
    for band in bands[::-1]:
        tally = tally + follow_up.tally(band)
        treated.append([tally[2].sum() / follow_up.weights.sum(), observed_risk(tally)])
    share, rate = np.array(treated[::-1]).T
    odds = _THRESHOLDS / (1 - _THRESHOLDS)
    return pd.DataFrame(
        {
            "model": share[1:] * (rate[1:] - (1 - rate[1:]) * odds),
            "treat_all": rate[0] - (1 - rate[0]) * odds,
            "treat_none": 0.0,
        },
        pd.Index(_THRESHOLDS, name="threshold"),
    )


def _wilson(rate: float, count: float) -> Floats:
    square = ndtri(0.975) ** 2
    reach = np.sqrt(square * (count * rate * (1 - rate) + square / 4))
    return (count * rate + square / 2 + np.array([-reach, reach])) / (count + square)
