"""Standard errors and 95% intervals, from each row's influence on an estimate.

An estimate's error is nearly the weighted mean of the rows' influences. One rule then serves every
metric, with or without groups and weights.
"""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit

from robust_priors._typing import Floats
from robust_priors.evaluation.rows import Rows


class Estimate(NamedTuple):
    """A value and its 95% interval, which is NaN where the rows cannot give one."""

    value: float = np.nan
    lower: float = np.nan
    upper: float = np.nan


def standard_error(influence: Floats, rows: Rows) -> tuple[float, float]:
    """Return it, and Satterthwaite's degrees of freedom: few, if a few rows have most influence."""
    deviations, repeats = influence * rows.weights / rows.weights.sum(), np.ones(len(influence))
    if rows.groups is not None:
        # The rows of a group are not independent, so each group counts once.
        deviations = np.bincount(pd.factorize(rows.groups)[0], deviations)
        repeats = np.ones(len(deviations))
    elif rows.weight_kind == "counts":
        deviations, repeats = deviations / rows.weights, rows.weights
    count, total = repeats.sum(), repeats @ np.square(deviations)
    if count < 2 or not total:
        return (np.inf if count < 2 else 0.0), 1.0
    unevenness = repeats @ np.square(np.square(deviations) / total) - 1 / count
    return float(np.sqrt(total * count / (count - 1))), 2 / max(unevenness, 2 / (count - 1))


def estimate(
    value: float, influence: Floats, rows: Rows, scale: Literal["log", "logit"] | None = None
) -> Estimate:
    """Add an interval that is symmetric on a `scale` on which the value has no limits."""
    error, degrees = standard_error(influence, rows)
    if not 0 < error < np.inf or (scale and not 0 < value < (1 if scale == "logit" else np.inf)):
        return Estimate(float(value))
    reach = error * stdtrit(degrees, 0.975) * np.array([-1, 1])
    if scale == "logit":
        ends = expit(logit(value) + reach / (value * (1 - value)))
    else:
        ends = value * np.exp(reach / value) if scale == "log" else value + reach
    return Estimate(float(value), *ends.tolist())
