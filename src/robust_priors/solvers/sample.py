"""Training data as the solvers take it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robust_priors._caching import cached_property
from robust_priors._typing import Floats, Indices
from robust_priors.losses import Loss


@dataclass(frozen=True)
class Sample:
    """Rows of data and their responses. The arrays are never written to."""

    X: Any  # (rows, columns): Floats, or a CSR array
    loss: Loss
    offset: Floats  # (predictors, rows)
    fit_intercept: bool
    n_observations: float  # how many independent rows the sample is worth
    with_gaps: Floats | None = None  # X before its gaps were filled, if it had any

    @property
    def y(self) -> Floats:
        """The responses: (predictors, rows)."""
        return self.loss.y

    @property
    def weights(self) -> Floats:
        """The rows' weights, all positive."""
        return self.loss.weights

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum())

    @cached_property
    def has_offset(self) -> bool:
        """Whether any offset is not 0."""
        return bool(self.offset.any())

    @cached_property
    def net_response(self) -> Floats:
        """The first response, as it would be without its offset."""
        return self.loss.net_of(self.offset)[0]

    def take(self, rows: Indices, shares: Floats | float = 1.0) -> "Sample":
        """Return some rows, or parts of rows that each have a share of their row's weight."""
        loss = self.loss.take(rows)
        loss = loss._replace(weights=loss.weights * shares)
        return replace(
            self, X=self.X[rows], loss=loss, offset=self.offset[:, rows],
            with_gaps=None if self.with_gaps is None else self.with_gaps[rows],
            n_observations=self.observations_per_weight * float(loss.weights.sum()),
        )  # fmt: skip

    @property
    def given(self) -> Any:
        """X as it was given, with any gaps."""
        return self.X if self.with_gaps is None else self.with_gaps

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
    if values is None or not (gaps := np.isnan(X)).any():
        return X
    return np.where(gaps, values, X)
