"""Shares from 0 to 1, with the logit link."""

from typing import Self

import numpy as np
from scipy.special import entr, logit

from robust_priors._messages import InputError
from robust_priors._typing import Floats
from robust_priors.losses.base import log_of_deviance
from robust_priors.losses.binomial import Binomial, log_expit


class Proportion(Binomial):
    """The share of some trials, which are the weights, or a share of no known number of them."""

    __slots__ = ()

    grid_depth = 1e-6
    is_quantity = True
    weights_are_trials = True

    @staticmethod
    def link(mean: Floats) -> Floats:
        return logit(np.clip(mean, 1e-15, 1 - 1e-15))

    def deviance(self, eta: Floats) -> Floats:
        y, eta = self.y[0], eta[..., 0, :]
        return 2 * (-log_expit(eta) + (1 - y) * eta - (entr(y) + entr(1 - y)))

    def check(self) -> None:
        self._require((self.y[0] >= 0) & (self.y[0] <= 1), "A proportion must be from 0 to 1")
        if not 0 < self.mean_response[0] < 1:
            raise InputError(
                f"Every proportion is {self.mean_response[0]:g}, so there is nothing to fit."
            )

    def smoothed(self, n_observations: float) -> Self:
        """Move each share toward the mean by one row's worth, which suits the tiniest ones too."""
        mean = self.mean_response[0] if self.has_finite_intercepts else 0.5
        return self._replace(y=self.y + (mean - self.y) / (n_observations + 1))

    @property
    def theta_unit(self) -> float:
        return self.information

    def per_dispersion(self, mean_deviance: Floats) -> Floats:
        # Shares seldom vary exactly as a binomial's do.
        return log_of_deviance(np.abs(mean_deviance))
