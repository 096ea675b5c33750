"""The held-out deviance of every prior at every theta."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robust_priors._caching import cached_property
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.selection.fold import Fold, Plan
from robust_priors.selection.folds import LARGE_TABLE, Split
from robust_priors.selection.ranges import Range, doubtful_columns
from robust_priors.solvers.families import Family, class_log_probabilities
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
    hit_iteration_limit: Flags  # (candidates,)


@dataclass(frozen=True)
class Losses:
    """Mean deviance and its standard error, for each candidate: prior by prior, then by theta.

    A candidate that failed in any split has an infinite mean.
    """

    mean: Floats
    standard_error: Floats
    hit_iteration_limit: Flags

    @classmethod
    def of(cls, scores: Sequence[Score]) -> "Losses":
        """Pool the splits, each by its held-out weight."""
        fold_means, fold_weights, limits = map(np.array, zip(*scores, strict=True))
        shares = fold_weights / fold_weights.sum()
        with np.errstate(over="ignore", invalid="ignore"):
            mean = shares @ fold_means
            variance = shares @ np.square(fold_means - mean)
        mean[np.isnan(mean)] = np.inf
        return cls(
            mean, np.sqrt(variance / ((len(scores) - 1) or np.nan)), np.logical_or.reduce(limits)
        )


@dataclass(frozen=True)
class CrossValidation:
    """What the splits of one sample share."""

    plan: Plan
    poser: Poser
    doubtful: Indices  # the columns that may have outliers to a fold
    repose: Callable[[Indices], tuple[Plan, Poser]] | None = None  # if a fold chooses its design

    @cached_property
    def _doubtful_response(self) -> bool:
        sample = self.poser.sample
        numeric = sample.family is not Family.BINOMIAL
        return numeric and bool(doubtful_columns(sample.net_response[:, None]).size)

    def score(self, grids: Sequence[Floats], split: Split) -> Score:
        """Score each prior on its grid."""
        train, test = split
        plan, poser = (self.plan, self.poser) if self.repose is None else self.repose(train)
        if math.prod(poser.sample.X.shape) >= LARGE_TABLE:
            ridge = plan.is_dense_ridge(poser.sample)
            slack = _LARGE_RIDGE_FOLD_SLACK if ridge else _LARGE_FOLD_SLACK
            plan = replace(plan, stopping=plan.stopping.loosened(slack))
        if (with_gaps := poser.sample.with_gaps) is not None:
            means = observed_means(with_gaps[train], poser.sample.weights[train])
            poser = Poser(replace(poser.sample, X=filled(with_gaps, means)))
        sample, fold = poser.sample, Fold(plan, poser, train)
        share = fold.design.total_weight / sample.total_weight
        paths = fold.paths([thetas * share for thetas in grids])
        deviances = partial(_deviances, sample.family, paths, fold.design.origin)
        seen = _SeenRange.of(sample, train, self.doubtful, self._doubtful_response)

        total = np.zeros(len(paths[0].level))
        block_rows = max(_BLOCK_ENTRIES // (len(total) * len(paths)), 64)
        if sample.is_sparse:
            # Each product with a sparse block copies the coefficients, so it gets few blocks.
            block_rows = max(block_rows, sample.X.shape[1])
        # A candidate that overflows is left with no weight.
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(test), block_rows):
                rows = test[start : start + block_rows]
                X, y, offset = sample.X[rows], sample.y[:, rows], sample.offset[:, rows]
                deviance = deviances(X, y, offset)
                if clipped := seen.clip(X, y, offset):
                    # An outlier may be real or a slip. Scored by the reading that suits each
                    # candidate better, it cannot outweigh all the other rows in either case.
                    deviance = np.fmin(deviance, deviances(*clipped, offset))
                total += deviance @ sample.weights[rows]
        weight = float(sample.weights[test].sum())
        hit_limit = np.any([path.status == Status.ITERATION_LIMIT for path in paths], axis=0)
        return Score(total / weight, weight, hit_limit)


class _SeenRange(NamedTuple):
    """The range of a fold's training rows, wherever other rows may hold outliers to it."""

    family: Family
    columns: Indices
    predictors: Range | None  # of those columns
    response: Range | None  # apart from its offset

    @classmethod
    def of(cls, sample: Sample, train: Indices, columns: Indices, response: bool) -> "_SeenRange":
        X = sample.X if sample.is_sparse else sample.X[:, columns]
        return cls(
            sample.family,
            columns,
            Range.of(X[train]) if columns.size else None,
            Range.of(sample.net_response[train, None]) if response else None,
        )

    def clip(self, X: Any, y: Floats, offset: Floats) -> tuple[Any, Floats] | None:
        """Move the outliers of some rows to the nearest value seen; None if there are none."""
        clipped_X, clipped_y = X, y
        if self.response is not None:
            net = self.family.without_offset(y, offset)
            if (clipped := self.response.clip_outliers(net)) is not net:
                clipped_y = self.family.with_offset(clipped, offset)
        if (seen := self.predictors) is not None and isinstance(X, np.ndarray):
            cells = X[:, self.columns]
            if (clipped := seen.clip_outliers(cells)) is not cells:
                clipped_X = X.copy()
                clipped_X[:, self.columns] = clipped
        elif seen is not None:
            clipped = Range(seen.low[X.indices], seen.high[X.indices]).clip_outliers(X.data)
            if clipped is not X.data:
                clipped_X = type(X)((clipped, X.indices, X.indptr), X.shape)
        return None if clipped_X is X and clipped_y is y else (clipped_X, clipped_y)


def _deviances(
    family: Family, paths: Sequence[Path], origin: Floats, X: Any, y: Floats, offset: Floats
) -> Floats:
    """Return the deviances (candidates, rows) of some rows, for paths about `origin`."""
    levels = [path.level for path in paths]
    if isinstance(X, np.ndarray):
        X = X - origin
    else:
        levels = [path.level - path.coef @ origin for path in paths]
    eta = [path.coef @ X.T for path in paths]  # (responses, candidates, rows)
    for values, level, shift in zip(eta, levels, offset, strict=True):
        values += level[:, None]
        if shift.any():
            values += shift
    if len(paths) == 1:
        return family.deviance(y[0], eta[0])
    return -2 * np.einsum("ktr,kr->tr", class_log_probabilities(np.array(eta)), y)
