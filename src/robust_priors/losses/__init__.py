"""The families of responses. Nothing else below the estimators knows one from another."""

from robust_priors.losses.base import Loss
from robust_priors.losses.binomial import Binomial
from robust_priors.losses.cox import Cox
from robust_priors.losses.gamma import Gamma
from robust_priors.losses.gaussian import Gaussian
from robust_priors.losses.late_cox import LateCox
from robust_priors.losses.multinomial import Multinomial
from robust_priors.losses.negative_binomial import NegativeBinomial
from robust_priors.losses.ordinal import Ordinal
from robust_priors.losses.poisson import Poisson
from robust_priors.losses.proportion import Proportion

__all__ = [
    "REGRESSION_FAMILIES",
    "Binomial",
    "Cox",
    "Gaussian",
    "LateCox",
    "Loss",
    "Multinomial",
    "Ordinal",
]

# What `family` may name in a regression.
REGRESSION_FAMILIES: dict[str, type[Loss]] = {
    "gaussian": Gaussian,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "gamma": Gamma,
    "binomial": Proportion,
}
