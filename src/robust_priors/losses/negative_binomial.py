"""Counts whose variance is `mean + alpha * mean**2`."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, xlogy

from robust_priors._typing import Floats
from robust_priors.losses.base import exp
from robust_priors.losses.poisson import Poisson

# The search for alpha. Below the least, differences of digammas are lost to rounding error.
_LEAST_ALPHA, _MOST_ALPHA = 1e-6, 1e4


class NegativeBinomial(Poisson):
    """A count that varies more than a Poisson's. `extras` is the dispersion, alpha."""

    __slots__ = ()

    first_dispersion = 1.0

    def deviance(self, eta: Floats) -> Floats:
        y, alpha, eta = self.y[0], self.extras, eta[..., 0, :]
        spread = np.log1p(alpha * y) - np.logaddexp(0, eta + np.log(alpha))
        return 2 * (xlogy(y, y) - y * eta - (y + 1 / alpha) * spread)

    def derivatives(self, y: float, eta: float) -> tuple[float, float]:
        mean = exp(eta)
        damping = 1 / (1 + self.extras * mean)
        return (mean - y) * damping, mean * damping * (1 + self.extras * y) * damping

    @property
    def information(self) -> float:
        mean = super().information
        return mean / (1 + self.extras * mean)

    def dispersion(self, eta: Floats, residual_share: float) -> float:
        """Return the most likely alpha."""
        y, mean = self.y[0], self.mean(eta[0])

        def score(log_alpha: float) -> float:
            size = np.exp(-log_alpha)
            by_size = digamma(y + size) - digamma(size) - np.log1p(mean / size)
            return float(-size * (by_size + (mean - y) / (mean + size)) @ self.weights)

        low, high = np.log([_LEAST_ALPHA, _MOST_ALPHA])
        # The first test is the score's sign at an alpha of 0, where it is exact.
        if (np.square(y - mean) - y) @ self.weights <= 0 or score(low) <= 0:
            return _LEAST_ALPHA
        return _MOST_ALPHA if score(high) >= 0 else float(np.exp(brentq(score, low, high)))
