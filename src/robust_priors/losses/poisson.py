"""Counts whose variance is their mean."""

from typing import Self

import numpy as np
from scipy.special import xlogy

from robust_priors._messages import InputError
from robust_priors._typing import Floats
from robust_priors.losses.base import LARGEST_EXPONENT, exp
from robust_priors.losses.log_link import LogLinkLoss

# The factor on theta at a coefficient of variation of 1 or more.
_MOST_CAUTION = 6.0


class Poisson(LogLinkLoss):
    """A count, or a rate if the offset is the log of an exposure."""

    __slots__ = ()

    def deviance(self, eta: Floats) -> Floats:
        y, eta = self.y[0], np.minimum(eta[..., 0, :], LARGEST_EXPONENT)
        return 2 * (np.exp(eta) - y * eta + (xlogy(y, y) - y))

    def derivatives(self, y: float, eta: float) -> tuple[float, float]:
        mean = exp(eta)
        return mean - y, mean

    @property
    def information(self) -> float:
        return float(self.mean_response[0]) or 1.0

    @property
    def theta_unit(self) -> float:
        """Counts that vary as much as their mean need more, or a few large ones rule a fit."""
        mean = float(self.mean_response[0]) or 1.0
        variation = np.average(np.square(self.y[0] / mean - 1), weights=self.weights)
        return self.information * float(np.clip(_MOST_CAUTION * variation, 1, _MOST_CAUTION))

    def check(self) -> None:
        self._require(self.y[0] >= 0, "A count cannot be negative")
        if not self.weights @ self.y[0]:
            raise InputError("A model of counts needs at least one count above 0, but y has none.")

    def smoothed(self, n_observations: float) -> Self:
        """Share one more event among all rows."""
        return self._replace(y=self.y + 1 / n_observations)

    def per_dispersion(self, mean_deviance: Floats) -> Floats:
        # Counts often vary more than a Poisson's would, and then each tells less.
        return mean_deviance / np.maximum(mean_deviance.min(axis=-1, keepdims=True), 1.0)
