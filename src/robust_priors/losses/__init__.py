"""The families of responses. Nothing else below the estimators knows one from another."""

from robust_priors.losses.base import Loss
from robust_priors.losses.binomial import Binomial
from robust_priors.losses.gaussian import Gaussian
from robust_priors.losses.multinomial import Multinomial
from robust_priors.losses.poisson import Poisson

__all__ = ["REGRESSION_FAMILIES", "Binomial", "Gaussian", "Loss", "Multinomial"]

# What `family` may name in a regression.
REGRESSION_FAMILIES: dict[str, type[Loss]] = {"gaussian": Gaussian, "poisson": Poisson}
