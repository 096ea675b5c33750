"""Two classes, with the logit link."""

from typing import Self

import numpy as np

from robust_priors._typing import Floats
from robust_priors.losses.base import Loss, exp

_LARGEST_FINITE_EXPONENT = 709.0


class Binomial(Loss):
    """Whether an event happened: y is 0 or 1."""

    __slots__ = ()

    grid_depth = 1e-4
    is_quantity = False

    @staticmethod
    def mean(eta: Floats) -> Floats:
        # SciPy's `expit`, several times faster, from functions that NumPy vectorises.
        odds_against = np.exp(np.minimum(-eta, _LARGEST_FINITE_EXPONENT))
        odds_against += 1
        return np.reciprocal(odds_against, out=odds_against)

    def deviance(self, eta: Floats) -> Floats:
        return -2 * log_expit((2 * self.y[0] - 1) * eta[..., 0, :])

    def derivatives(self, y: float, eta: float) -> tuple[float, float]:
        odds = exp(-abs(eta))
        rarer = odds / (1 + odds)
        # Taken from the rarer outcome, a tiny gradient keeps its digits.
        gradient = rarer - y if eta <= 0 else -rarer if y == 1 else 1 - rarer - y
        return gradient, rarer * (1 - rarer)

    def null_intercepts(self, offset: Floats) -> Floats:
        odds = self.y @ self.weights / ((1 - self.y) @ self.weights)
        return np.log(odds) - offset @ self.weights / self.weights.sum()

    @property
    def information(self) -> float:
        share = float(self.mean_response[0])
        return share * (1 - share) or 0.25

    @property
    def has_finite_intercepts(self) -> bool:
        return bool(self.y.max() > 0 and self.y.min() < 1)

    def smoothed(self, n_observations: float) -> Self:
        """Return Platt's labels, as if each class had one more row of each kind."""
        events = n_observations * self.mean_response[0]
        low, high = 1 / (n_observations - events + 2), 1 - 1 / (events + 2)
        return self._replace(y=low + (high - low) * self.y)

    @property
    def theta_unit(self) -> float:
        """Log odds have a natural scale, however rare the event is."""
        return 1.0


def log_expit(eta: Floats) -> Floats:
    """Return SciPy's `log_expit`, several times faster, from functions that NumPy vectorises."""
    return np.minimum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))
