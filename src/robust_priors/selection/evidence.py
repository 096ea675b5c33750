"""The held-out loss of each theta over all folds, and the evidence that it amounts to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.rules import RULES
from robust_priors.selection.held_out import Heat
from robust_priors.solvers.sample import Sample

# Below this share of the first loss, a loss is mostly rounding error.
_EXACT_FIT = 1e-12


@dataclass(frozen=True)
class Losses:
    """Mean deviances by theta, after any axis of targets. One that failed in a fold is infinite."""

    mean: Floats
    standard_error: Floats
    hit_iteration_limit: Flags
    rows: Indices  # some held-out rows of a single quantity
    eta: Floats  # (thetas, rows): their linear predictors

    @classmethod
    def of(cls, heats: list[Heat]) -> "Losses":
        """Pool the folds."""
        totals, weights, limited, rows, eta = zip(*heats, strict=True)
        mean, error = pooled(
            np.stack([each.sum(axis=-1) for each in totals], axis=-1),
            np.array([each.sum() for each in weights]),
        )
        return cls(mean, error, np.any(limited, axis=0), np.hstack(rows), np.hstack(eta))

    @classmethod
    def unknown(cls) -> "Losses":
        """Return that of a single theta, which is not cross-validated."""
        mean, error = np.full((2, 1), np.nan)
        return cls(mean, error, np.zeros(1, bool), np.empty(0, np.intp), np.empty((1, 0)))


def pooled(totals: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the mean of the folds' sums (..., folds), and its standard error over the folds."""
    if not weights.all():
        totals, weights = totals[..., weights > 0], weights[weights > 0]
    total_weight = weights.sum()
    with np.errstate(over="ignore", invalid="ignore"):
        mean = totals.sum(axis=-1) / total_weight
        variance = np.square(totals / weights - mean[..., None]) @ weights / total_weight
    return np.fmin(mean, np.inf), np.sqrt(variance / ((len(weights) - 1) or np.nan))


def log_evidence(mean_loss: Floats, sample: Sample) -> Floats:
    """Return each theta's tempered held-out log-likelihood, less the best one's."""
    deviance = sample.loss.per_dispersion(mean_loss)
    with np.errstate(over="ignore", invalid="ignore"):
        excess = deviance - deviance.min(axis=-1, keepdims=True)
        return excess * (-RULES.temper * sample.n_observations / 2)


def ends_too_soon(mean_loss: Floats, is_last: Flags, sample: Sample) -> Any:
    """Tell for each target whether some prior's loss is still falling at its last theta."""
    evidence = log_evidence(mean_loss, sample)
    improving = is_last[1:] & (evidence[..., 1:] > evidence[..., :-1] + RULES.clear_gain)
    return improving.any(axis=-1) & (mean_loss.min(axis=-1) > _EXACT_FIT * mean_loss[..., 0])
