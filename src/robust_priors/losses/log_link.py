"""What the families of positive means share."""

import numpy as np

from robust_priors._typing import Floats
from robust_priors.losses.base import LARGEST_EXPONENT, Loss


class LogLinkLoss(Loss):
    """A quantity whose mean is the exponential of the linear predictor."""

    __slots__ = ()

    has_log_link = True

    @staticmethod
    def mean(eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, LARGEST_EXPONENT))

    @staticmethod
    def link(mean: Floats) -> Floats:
        return np.log(np.maximum(mean, np.exp(-LARGEST_EXPONENT)))

    def null_intercepts(self, offset: Floats) -> Floats:
        top = offset.max()
        exposure = np.exp(offset - top) @ self.weights
        return np.log((self.y[0] @ self.weights or 1.0) / exposure) - top

    @property
    def has_finite_intercepts(self) -> bool:
        return bool(self.y.any())

    def net_of(self, offset: Floats) -> Floats:
        return self.y / self.mean(offset)
