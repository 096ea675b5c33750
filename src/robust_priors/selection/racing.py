"""Dropping the candidates of a large table that can no longer get weight.

With many rows, nearly all weight goes to a few thetas of a few priors, and the smallest thetas,
which cost the most to fit, get none. So the first fold goes down each grid only until its held-out
loss has clearly turned, and the other folds fit only the candidates that it leaves a chance.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Flags, Floats
from robust_priors.selection.cross_validation import CrossValidation, HeldOutRows, Score
from robust_priors.selection.folds import LARGE_TABLE, Split
from robust_priors.selection.grid import USUAL_COLLINEARITY
from robust_priors.selection.training import Plan
from robust_priors.selection.weighing import log_evidence
from robust_priors.solvers.path import Path, Status
from robust_priors.solvers.sample import Sample

# A candidate is dropped if its log weight lies this far below the leader's, even when its held-out
# loss is taken to be better than it seems by this many standard errors of the difference.
_MARGIN, _STANDARD_ERRORS = 4.0, 2.0
# Up to this many rows or columns, a Gaussian fit is quicker in closed form at all thetas.
_FEW_TO_FACTORISE = 400


class Heat(NamedTuple):
    """The outcome of the first fold, for the candidates that go on."""

    grids: list[Floats]
    beliefs: list[Floats]
    score: Score


def is_worth_racing(plan: Plan, sample: Sample, splits: Sequence[Split]) -> bool:
    """Tell whether the candidates are costly, and can be scored row by row."""
    n_predictors, (n_rows, n_columns) = len(sample.offset), sample.X.shape
    large = math.prod((n_predictors, n_rows, n_columns)) >= LARGE_TABLE
    closed = sample.loss.is_quadratic and not sample.is_sparse
    quick = closed and min(n_rows, n_columns) <= _FEW_TO_FACTORISE
    return large and plan.is_ridge and len(splits) > 1 and not (quick or sample.loss.couples_rows)


def race(
    validation: CrossValidation, grids: Sequence[Floats], beliefs: Sequence[Floats], split: Split,
    collinearity: float,
) -> Heat:  # fmt: skip
    """Run the first fold. Each prior keeps its infinite theta, and one stretch of the others."""
    fold = validation.fold(split)
    rows = next(fold.held_out(len(fold.test)))
    # Nearly collinear columns can hide a direction that pays only far below the turn.
    walks = [_Walk(rows, fold.sample, may_stop=collinearity <= USUAL_COLLINEARITY) for _ in grids]
    limited = [
        fold.training.path(prior, grid * fold.share, walk.has_turned).status
        == Status.ITERATION_LIMIT
        for prior, (grid, walk) in enumerate(zip(grids, walks, strict=True))
    ]
    deviances = [row for walk in walks for row in walk.deviances]
    reached = np.concatenate(
        [each[: len(flags)] for each, flags in zip(beliefs, limited, strict=True)]
    )
    alive = ~_are_hopeless(deviances, np.log(reached), rows, fold.sample)
    ends = np.cumsum([len(flags) for flags in limited])
    kept = [_one_stretch(part) for part in np.split(alive, ends[:-1])]
    chosen, weights = np.concatenate(kept), rows.loss.weights
    means = _means([deviances[i] for i in np.flatnonzero(chosen)], weights)
    return Heat(
        [grid[: len(flags)][flags] for grid, flags in zip(grids, kept, strict=True)],
        [each[: len(flags)][flags] for each, flags in zip(beliefs, kept, strict=True)],
        Score(means, float(weights.sum()), np.concatenate(limited)[chosen]),
    )


class _Walk:
    """The held-out deviances of one prior, as its thetas fall."""

    def __init__(self, rows: HeldOutRows, sample: Sample, *, may_stop: bool) -> None:
        self._rows, self._sample, self._may_stop = rows, sample, may_stop
        self.deviances: list[Floats] = []
        self._best: Floats | None = None

    def has_turned(self, part: Path) -> bool:
        """Score the next solutions, and tell whether the last is hopeless beside the best."""
        self.deviances += list(self._rows.deviances(part))
        last = self.deviances[-1]
        if self._best is None or _means([self._best, last], self._rows.loss.weights).argmin():
            self._best = last
            return False
        pair = [self._best, last]
        return self._may_stop and bool(
            _are_hopeless(pair, np.zeros(2), self._rows, self._sample)[1]
        )


def _are_hopeless(
    deviances: Sequence[Floats], log_beliefs: Floats, rows: HeldOutRows, sample: Sample
) -> Flags:
    weights = rows.loss.weights
    means = _means(deviances, weights)
    if not np.isfinite(means).any():
        return np.zeros(len(means), bool)
    leader = int(np.argmax(log_evidence(means, sample) + log_beliefs))
    with np.errstate(over="ignore", invalid="ignore"):
        squares = _means([np.square(each - deviances[leader]) for each in deviances], weights)
        variances = np.maximum(squares - np.square(means - means[leader]), 0)
        errors = np.sqrt(variances / (weights.sum() * sample.observations_per_weight))
        hopeful = np.maximum(means - _STANDARD_ERRORS * errors, np.minimum(means, means[leader]))
    log_weights = log_evidence(np.where(np.isnan(hopeful), np.inf, hopeful), sample) + log_beliefs
    return log_weights < log_weights[leader] - _MARGIN


def _means(values: Sequence[Floats], weights: Floats) -> Floats:
    """Return each row's weighted mean, with infinity for NaN."""
    with np.errstate(over="ignore", invalid="ignore"):
        means = np.array([each @ weights for each in values]) / weights.sum()
    return np.where(np.isnan(means), np.inf, means)


def _one_stretch(alive: Flags) -> Flags:
    """Mark the first candidate, and all from the first to the last other that is alive."""
    finite = np.append(False, alive[1:])
    kept = np.logical_or.accumulate(finite) & np.logical_or.accumulate(finite[::-1])[::-1]
    # Whether a grid ends too soon shows in its last two thetas.
    kept[-2:] |= kept[-1]
    kept[0] = True
    return kept
