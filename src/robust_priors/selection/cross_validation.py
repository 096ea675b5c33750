"""The held-out deviance of every prior at every theta."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.selection.fold import Fold, Plan
from robust_priors.selection.folds import LARGE_TABLE, Split
from robust_priors.selection.ranges import Range, exceeded_ranges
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
    extent: Range  # of X in all rows

    def score(self, grids: Sequence[Floats], split: Split) -> Score:
        """Score each prior on its grid."""
        plan, poser, (train, test) = self.plan, self.poser, split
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
        seen = _SeenRange.of(sample, train, self.extent)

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
    """The range of a fold's training rows, wherever other rows hold outliers to it."""

    family: Family
    columns: Indices
    predictors: Range  # of those columns
    response: Range | None  # apart from its offset

    @classmethod
    def of(cls, sample: Sample, train: Indices, extent: Range) -> "_SeenRange":
        response = None
        if sample.family is not Family.BINOMIAL:
            values = sample.net_response
            seen = Range(values[train].min(), values[train].max())
            if seen.low < seen.high and seen.fences().exceeded_by(
                Range(values.min(), values.max())
            ):
                response = seen
        return cls(sample.family, *exceeded_ranges(sample.X, train, extent), response)

    def clip(self, X: Any, y: Floats, offset: Floats) -> tuple[Any, Floats] | None:
        """Move the outliers of some rows to the nearest value seen; None if there are none."""
        if not self.columns.size and self.response is None:
            return None
        if self.response is not None:
            net = self.family.without_offset(y, offset)
            y = self.family.with_offset(_clipped(net, self.response), offset)
        X = X.copy()
        if isinstance(X, np.ndarray):
            X[:, self.columns] = _clipped(X[:, self.columns], self.predictors)
        else:
            stored = np.isin(X.indices, self.columns)
            position = self.columns.searchsorted(X.indices[stored])
            seen = Range(self.predictors.low[position], self.predictors.high[position])
            X.data[stored] = _clipped(X.data[stored], seen)
        return X, y


def _clipped(values: Floats, seen: Range) -> Floats:
    outlying = seen.fences().exceeded_by(Range(values, values))
    return np.where(outlying, np.clip(values, *seen), values)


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
