"""Training data as the solvers take it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robust_priors._caching import cached_property
from robust_priors._typing import Floats
from robust_priors.solvers.families import Family


@dataclass(frozen=True)
class Sample:
    """Rows of data with one or more responses. The arrays are never written to."""

    X: Any  # (rows, columns): Floats, or a CSR array
    y: Floats  # (responses, rows)
    weights: Floats  # (rows,), all positive
    offset: Floats  # (responses, rows)
    family: Family
    fit_intercept: bool
    n_observations: float  # how many independent rows the sample is worth

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum())

    @property
    def observations_per_weight(self) -> float:
        """How many independent rows one unit of weight stands for."""
        return self.n_observations / self.total_weight

    @property
    def is_sparse(self) -> bool:
        """Whether X is sparse."""
        return not isinstance(self.X, np.ndarray)


def observed_means(X: Floats, weights: Floats) -> Floats:
    """Return the weighted column means, skipping NaN. A column without a value gets 0."""
    means = weights @ X / weights.sum()
    incomplete = np.isnan(means)
    values = X if incomplete.all() else X[:, incomplete]
    observed = ~np.isnan(values)
    # Measured from one of its own values, a constant column has an exact mean, and stays constant.
    anchor = np.nan_to_num(np.fmax.reduce(values, axis=0))
    totals = weights @ np.where(observed, values - anchor, 0.0)
    means[incomplete] = anchor + totals / np.maximum(weights @ observed, np.finfo(float).tiny)
    return means


def filled(X: Floats, values: Floats | None) -> Floats:
    """Return X with each NaN replaced by its column's entry of `values`, if there are any."""
    return X if values is None else np.where(np.isnan(X), values, X)
