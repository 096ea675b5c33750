"""Positive amounts whose standard deviation is proportional to their mean."""

import numpy as np

from robust_priors._typing import Floats
from robust_priors.losses.base import LARGEST_EXPONENT, exp, log_of_deviance
from robust_priors.losses.log_link import LogLinkLoss


class Gamma(LogLinkLoss):
    """A cost, a duration or a concentration."""

    __slots__ = ()

    grid_depth = 1e-6

    def deviance(self, eta: Floats) -> Floats:
        log_ratio = np.minimum(np.log(self.y[0]) - eta[..., 0, :], LARGEST_EXPONENT)
        return 2 * (np.expm1(log_ratio) - log_ratio)

    def derivatives(self, y: float, eta: float) -> tuple[float, float]:
        ratio = y * exp(-eta)
        return 1 - ratio, ratio

    def null_intercepts(self, offset: Floats) -> Floats:
        least = offset.min()
        return np.log(self.y * np.exp(least - offset) @ self.weights / self.weights.sum()) - least

    @property
    def information(self) -> float:
        return 1.0

    def check(self) -> None:
        self._require(self.y[0] > 0, "A Gamma response must be above 0")

    def per_dispersion(self, mean_deviance: Floats) -> Floats:
        return log_of_deviance(mean_deviance)

    def dispersion(self, eta: Floats, residual_share: float) -> float:
        """Return Pearson's estimate of the squared coefficient of variation."""
        squares = np.square(self.y[0] / self.mean(eta[0]) - 1)
        return float(np.average(squares, weights=self.weights)) / residual_share
