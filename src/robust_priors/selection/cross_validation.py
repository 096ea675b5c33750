"""The held-out deviance of every prior at every theta."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.selection.fold import Fold, Plan
from robust_priors.selection.folds import LARGE_TABLE, Split
from robust_priors.solvers.families import class_log_probabilities
from robust_priors.solvers.path import Path, Status
from robust_priors.solvers.problem import Poser
from robust_priors.solvers.sample import Sample, filled, observed_means

# Predictions scored at a time: few enough to stay in cache.
_BLOCK_ENTRIES = 65536
# A held-out loss is uncertain in its second or third digit, so costly folds need not give seven.
_LARGE_FOLD_SLACK = 100.0
# Newton's method for ridge goes on to take the step that met its tolerance, and gains a digit.
_LARGE_RIDGE_FOLD_SLACK = 1000.0


class Score(NamedTuple):
    """What one split found."""

    mean_deviance: Floats  # (candidates,)
    weight: float  # of the held-out rows
    hit_iteration_limit: bool


@dataclass(frozen=True)
class Losses:
    """Mean deviance and its standard error, for each candidate: prior by prior, then by theta."""

    mean: Floats
    standard_error: Floats
    hit_iteration_limit: bool

    @classmethod
    def of(cls, scores: Sequence[Score]) -> "Losses":
        """Pool the splits, each by its held-out weight."""
        fold_means, fold_weights, limits = map(np.array, zip(*scores, strict=True))
        shares = fold_weights / fold_weights.sum()
        mean = shares @ fold_means
        variance = shares @ np.square(fold_means - mean)
        return cls(mean, np.sqrt(variance / ((len(scores) - 1) or np.nan)), bool(limits.any()))


def score_split(
    plan: Plan, poser: Poser, grids: Sequence[Floats], incomplete: Sample | None, split: Split
) -> Score:
    """Score each prior on its grid. `incomplete` is the sample before its gaps were filled."""
    if math.prod(poser.sample.X.shape) >= LARGE_TABLE:
        slack = _LARGE_RIDGE_FOLD_SLACK if plan.is_dense_ridge(poser.sample) else _LARGE_FOLD_SLACK
        plan = replace(plan, stopping=plan.stopping.loosened(slack))
    train, test = split
    if incomplete is not None:
        means = observed_means(incomplete.X[train], incomplete.weights[train])
        poser = Poser(replace(incomplete, X=filled(incomplete.X, means)))
    fold = Fold(plan, poser, train)
    share = fold.design.total_weight / poser.sample.total_weight
    paths = fold.paths([thetas * share for thetas in grids])
    weight = float(poser.sample.weights[test].sum())
    hit_limit = any((path.status == Status.ITERATION_LIMIT).any() for path in paths)
    return Score(
        _deviance(poser.sample, test, fold.design.origin, paths) / weight, weight, hit_limit
    )


def _deviance(sample: Sample, test: Indices, origin: Floats, paths: Sequence[Path]) -> Floats:
    """Return the weighted deviance of the rows `test`, for each candidate."""
    total = np.zeros(len(paths[0].level))
    block_rows = max(_BLOCK_ENTRIES // (len(total) * len(paths)), 64)
    levels = [path.level for path in paths]
    if sample.is_sparse:
        # Each product with a sparse block copies the coefficients, so it gets few blocks.
        block_rows = max(block_rows, len(origin))
        levels = [path.level - path.coef @ origin for path in paths]
    for start in range(0, len(test), block_rows):
        rows = test[start : start + block_rows]
        X = sample.X[rows] if sample.is_sparse else sample.X[rows] - origin
        eta = [path.coef @ X.T for path in paths]  # (responses, candidates, rows)
        for values, level, offset in zip(eta, levels, sample.offset[:, rows], strict=True):
            values += level[:, None]
            if offset.any():
                values += offset
        if len(paths) == 1:
            deviance = sample.family.deviance(sample.y[0][rows], eta[0])
        else:
            log_probabilities = class_log_probabilities(np.array(eta))
            deviance = -2 * np.einsum("ktr,kr->tr", log_probabilities, sample.y[:, rows])
        total += deviance @ sample.weights[rows]
    return total
