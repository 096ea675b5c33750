"""What a search returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robust_priors._typing import Floats, Indices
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
    n_iter: int = 1
    separated: bool = False
    converged: bool = True
    curves: Any = None  # what a curved model adds to `coef`
    paths: Paths | None = None  # unless there are several targets
    held_out: HeldOutPredictions | None = None  # of a single quantity that was cross-validated

    @classmethod
    def of_targets(cls, parts: list[tuple[Indices, "Fit"]], n_targets: int) -> "Fit":
        """Join the fits of some targets each. A later fit of a target replaces an earlier one."""
        targets, fits = zip(*parts, strict=True)

        def joined(values: list[Floats]) -> Floats:
            whole = np.empty((n_targets, *values[0].shape[1:]))
            for own, part in zip(targets, values, strict=True):
                whole[own] = part
            return whole

        return cls(
            coef=joined([fit.coef for fit in fits]),
            intercept=joined([fit.intercept for fit in fits]),
            centre=joined([fit.centre for fit in fits]),
            shares={name: joined([fit.shares[name] for fit in fits]) for name in fits[0].shares},
            theta=joined([fit.theta for fit in fits]),
            n_iter=max(fit.n_iter for fit in fits),
            converged=all(fit.converged for fit in fits),
        )
