"""The response distributions: how a linear predictor becomes a mean and a deviance."""

from enum import IntEnum

import numpy as np
from scipy.special import log_softmax, xlogy

from robust_priors._typing import Floats

# A Poisson mean is held below the exponential of this, so that sums of its squares stay finite.
LARGEST_LOG_MEAN = 250.0
_LARGEST_EXPONENT = 709.0


class Family(IntEnum):
    """An exponential family with its canonical link. Compiled kernels take its value."""

    GAUSSIAN = 0
    BINOMIAL = 1
    POISSON = 2

    def mean(self, eta: Floats) -> Floats:
        """Return the expected response at the linear predictor `eta`."""
        if self is Family.POISSON:
            return np.exp(np.minimum(eta, LARGEST_LOG_MEAN))
        if self is Family.GAUSSIAN:
            return eta
        # SciPy's `expit`, several times faster, from functions that NumPy vectorises.
        odds_against = np.exp(np.minimum(-eta, _LARGEST_EXPONENT))
        odds_against += 1
        return np.reciprocal(odds_against, out=odds_against)

    def without_offset(self, y: Floats, offset: Floats) -> Floats:
        """Return what a quantity would be at an offset of 0: for counts, the rate."""
        return y / self.mean(offset) if self is Family.POISSON else y - offset

    def with_offset(self, net: Floats, offset: Floats) -> Floats:
        """Undo `without_offset`."""
        return net * self.mean(offset) if self is Family.POISSON else net + offset

    def deviance(self, y: Floats | float, eta: Floats) -> Floats:
        """Return each row's deviance. A binomial `y` is 0 or 1."""
        if self is Family.GAUSSIAN:
            return np.square(y - eta)
        if self is Family.POISSON:
            eta = np.minimum(eta, LARGEST_LOG_MEAN)
            return 2 * (np.exp(eta) - y * eta + (xlogy(y, y) - y))
        return -2 * _log_expit((2 * y - 1) * eta)


def class_log_probabilities(eta: Floats) -> Floats:
    """Turn one-against-the-rest log odds, classes first, into a distribution over classes."""
    return log_softmax(_log_expit(eta), axis=0)


def _log_expit(eta: Floats) -> Floats:
    """Return SciPy's `log_expit`, several times faster, from functions that NumPy vectorises."""
    return np.minimum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))
