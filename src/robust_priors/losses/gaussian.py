"""Squared error."""

import numpy as np

from robust_priors._typing import Floats
from robust_priors.losses.base import Loss, log_of_deviance


class Gaussian(Loss):
    """A measurement with noise of one unknown variance."""

    __slots__ = ()

    is_quadratic = True

    @staticmethod
    def mean(eta: Floats) -> Floats:
        return eta

    @staticmethod
    def link(mean: Floats) -> Floats:
        return mean

    def deviance(self, eta: Floats) -> Floats:
        return np.square(self.y[0] - eta[..., 0, :])

    def derivatives(self, y: float, eta: float) -> tuple[float, float]:
        return eta - y, 1.0

    def null_intercepts(self, offset: Floats) -> Floats:
        return (self.y - offset) @ self.weights / self.weights.sum()

    @property
    def information(self) -> float:
        return 1.0

    def per_dispersion(self, mean_deviance: Floats) -> Floats:
        return log_of_deviance(mean_deviance)
