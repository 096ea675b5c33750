"""Standard errors and 95% intervals, from each row's influence on an estimate.

An estimate's error is nearly the weighted mean of the rows' influences. One rule then serves every
metric, with or without groups and weights.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit, stdtrit

from robust_priors._typing import Floats, Indices


class Sampling(NamedTuple):
    """How the judged rows stand for independent observations."""

    weights: Floats
    counted: bool = False  # whether a weight is a number of observations
    groups: Indices | None = None  # numbered from 0: (rows,), or each pair's objects (rows, 2)
    has_intervals: bool = True  # whether any are wanted

    @property
    def counts(self) -> Floats:
        """The number of observations in each row."""
        return self.weights if self.counted else np.ones(len(self.weights))


class Estimate(NamedTuple):
    """A value and its 95% interval, which is NaN where the rows cannot give one."""

    value: float = np.nan
    lower: float = np.nan
    upper: float = np.nan


def standard_error(influence: Floats, sampling: Sampling) -> tuple[float, float]:
    """Return it, and Satterthwaite's degrees of freedom: few, if a few rows have most influence."""
    weights = sampling.weights
    deviations, repeats = influence * weights / weights.sum(), sampling.counts
    if sampling.groups is None:
        deviations /= repeats
    else:
        # The rows of a group are not independent, so each group counts once. A pair counts for
        # both of its objects, as in the variance of a U-statistic.
        groups = sampling.groups.reshape(len(weights), -1)
        deviations = np.bincount(groups.ravel(), deviations.repeat(groups.shape[1]))
        repeats = np.ones(len(deviations))
    count, total = repeats.sum(), repeats @ np.square(deviations)
    if count < 2 or not total:
        return (np.inf if count < 2 else 0.0), 1.0
    unevenness = repeats @ np.square(np.square(deviations) / total) - 1 / count
    return float(np.sqrt(total * count / (count - 1))), 2 / max(unevenness, 2 / (count - 1))


def estimate(
    value: float,
    influence: Floats,
    sampling: Sampling,
    scale: Literal["log", "logit"] | None = None,
) -> Estimate:
    """Add an interval that is symmetric on a `scale` on which the value has no limits."""
    error, degrees = standard_error(influence, sampling) if sampling.has_intervals else (0.0, 1.0)
    if not 0 < error < np.inf or (scale and not 0 < value < (1 if scale == "logit" else np.inf)):
        return Estimate(float(value))
    reach = error * stdtrit(degrees, 0.975) * np.array([-1, 1])
    if scale == "logit":
        ends = expit(logit(value) + reach / (value * (1 - value)))
    else:
        ends = value * np.exp(reach / value) if scale == "log" else value + reach
    return Estimate(float(value), *ends.tolist())
