"""What a search returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from robust_priors._typing import Floats
from robust_priors.losses import Loss


class Paths(NamedTuple):
    """Every prior at every theta, fitted to all rows."""

    results: dict[str, Any]  # the columns of `cv_results_`
    coef: Floats  # (thetas, predictors, columns)
    intercept: Floats  # (thetas, predictors)


class HeldOutPredictions(NamedTuple):
    """Some rows, and what the folds that had not seen them predicted under the final weights."""

    loss: Loss
    eta: Floats  # (1, rows)


@dataclass(frozen=True)
class Fit:
    """One model. Several targets stand in the place of the linear predictors."""

    coef: Floats  # (predictors, columns)
    intercept: Floats  # (predictors,)
    centre: Floats  # (predictors, columns): of the priors, averaged by their shares
    shares: dict[str, Floats]  # by prior: (targets,)
    theta: Floats  # (targets,): the one of most weight
    n_iter: int
    separated: bool
    converged: bool
    curves: Any = None  # what a curved model adds to `coef`
    paths: Paths | None = None  # unless there are several targets
    held_out: HeldOutPredictions | None = None  # of a single quantity that was cross-validated
