"""Cross-validating a large table, and dropping the candidates that can no longer get weight.

With many rows, nearly all weight goes to a few thetas of a few priors, and the smallest thetas,
which cost the most to fit, get none. So the first fold goes down each grid only until its held-out
loss has clearly turned, and each later fold fits only the candidates that still have a chance.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from robust_priors._parallel import parallel_map
from robust_priors._typing import Flags, Floats
from robust_priors.selection.cross_validation import (
    CrossValidation,
    HeldOutRows,
    Losses,
    Predictions,
    Score,
)
from robust_priors.selection.folds import Split
from robust_priors.selection.grids import Grids
from robust_priors.selection.weighing import log_evidence
from robust_priors.solvers.path import Path, Status
from robust_priors.solvers.sample import Sample

# A candidate is dropped if its log weight lies this far below the leader's, even when the rows yet
# to be held out favour it by this many standard errors.
_MARGIN, _STANDARD_ERRORS = 4.0, 2.0
# A fold's held-out rows are summed in this many batches, whose spread gives standard errors.
_BATCHES = 200
# Folds between two rounds of dropping, which threads can share.
_FOLDS_PER_ROUND = 2
# Predictions scored at a time.
_BLOCK_ENTRIES = 2**18


class Finalists(NamedTuple):
    """The candidates that are left, by prior. Each prior keeps at least its infinite theta."""

    grids: list[Floats]
    beliefs: list[Floats]
    losses: Losses


class _Heat(NamedTuple):
    """What one fold found."""

    totals: Floats  # (candidates, batches): weighted sums of held-out deviances
    weights: Floats  # (batches,)
    hit_iteration_limit: Flags  # (candidates,)
    predictions: Predictions | None

    def take(self, kept: Flags) -> "_Heat":
        predictions = self.predictions and self.predictions.take(kept)
        return _Heat(self.totals[kept], self.weights, self.hit_iteration_limit[kept], predictions)

    def score(self) -> Score:
        weight = float(self.weights.sum())
        means = self.totals.sum(axis=1) / weight
        return Score(means, weight, self.hit_iteration_limit, self.predictions)


def is_worth_racing(sample: Sample, splits: Sequence[Split]) -> bool:
    """Tell whether each theta takes a solve of its own, and can be scored row by row."""
    closed_form = sample.loss.is_quadratic and not sample.is_sparse
    return len(splits) > 1 and not (closed_form or sample.loss.couples_rows)


def race(
    validation: CrossValidation, whole_grids: Grids, beliefs: Sequence[Floats],
    splits: Sequence[Split], n_jobs: int | None,
) -> Finalists:  # fmt: skip
    """Cross-validate default grids. Unless their losses have a single turn, all are walked."""
    sample, plan, grids = validation.poser.sample, validation.plan, whole_grids.thetas
    stopping = replace(plan.stopping, collinear=not whole_grids.single_turn)
    validation = replace(validation, plan=replace(plan, stopping=stopping))
    first, lengths = _first_heat(validation, grids, beliefs, splits[0], whole_grids.single_turn)
    prior_of = np.repeat(np.arange(len(grids)), lengths)
    thetas, belief = (
        np.concatenate([each[:length] for each, length in zip(values, lengths, strict=True)])
        for values in (grids, beliefs)
    )
    heats, total_weight = [first], sum(sample.weights[test].sum() for _, test in splits)
    while True:
        totals = np.hstack([heat.totals for heat in heats])
        weights = np.concatenate([heat.weights for heat in heats])
        kept = ~_are_hopeless(totals, weights, belief, sample, 1 - weights.sum() / total_weight)
        # Whether a grid ends too soon shows in its last two thetas.
        kept[:-1] |= kept[1:] & whole_grids.ends(thetas, prior_of)[1:]
        # An exponential mean lets one row of a later fold cost the leader more than all so far.
        kept |= (thetas == np.inf) | sample.loss.has_log_link
        thetas, belief, prior_of = thetas[kept], belief[kept], prior_of[kept]
        heats, starts = [heat.take(kept) for heat in heats], np.flatnonzero(np.diff(prior_of)) + 1
        if len(heats) == len(splits):
            losses = Losses.of([heat.score() for heat in heats])
            return Finalists(np.split(thetas, starts), np.split(belief, starts), losses)
        ahead = splits[len(heats) : len(heats) + _FOLDS_PER_ROUND]
        heats += parallel_map(partial(_heat, validation, np.split(thetas, starts)), ahead, n_jobs)


def _first_heat(
    validation: CrossValidation, grids: Sequence[Floats], beliefs: Sequence[Floats], split: Split,
    single_turn: bool,
) -> tuple[_Heat, list[int]]:  # fmt: skip
    """Walk down each grid. Also return how far each walk went."""
    fold = validation.fold(split)
    rows = next(fold.held_out(len(fold.test)))
    weights = _batched(rows.loss.weights)

    def has_turned(totals: list[Floats], belief: Floats, part: Path) -> bool:
        totals.extend(_totals(rows, part))
        seen = np.array(totals)
        return single_turn and bool(
            _are_hopeless(seen, weights, belief[: len(seen)], fold.sample, 1)[-1]
        )

    walks: list[list[Floats]] = [[] for _ in grids]
    paths = [
        fold.training.path(prior, grid * fold.share, partial(has_turned, walk, belief))
        for prior, (grid, belief, walk) in enumerate(zip(grids, beliefs, walks, strict=True))
    ]
    path = Path.joined(paths)
    limited = path.status == Status.ITERATION_LIMIT
    return _Heat(np.vstack(walks), weights, limited, fold.predictions(path)), list(map(len, walks))


def _heat(validation: CrossValidation, grids: Sequence[Floats], split: Split) -> _Heat:
    fold = validation.fold(split)
    path = fold.training.paths([thetas * fold.share for thetas in grids])
    rows = next(fold.held_out(len(fold.test)))
    limited = path.status == Status.ITERATION_LIMIT
    return _Heat(_totals(rows, path), _batched(rows.loss.weights), limited, fold.predictions(path))


def _totals(rows: HeldOutRows, path: Path) -> Floats:
    length = _BLOCK_ENTRIES // rows.offset.size + 1
    parts = (path.take(slice(start, start + length)) for start in range(0, len(path.coef), length))
    with np.errstate(over="ignore", invalid="ignore"):
        return np.vstack([_batched(rows.deviances(part) * rows.loss.weights) for part in parts])


def _batched(values: Floats) -> Floats:
    n_rows = values.shape[-1]
    return np.add.reduceat(values, np.arange(0, n_rows, n_rows // _BATCHES + 1), axis=-1)


def _are_hopeless(
    totals: Floats, weights: Floats, belief: Floats, sample: Sample, unseen_share: float
) -> Flags:
    with np.errstate(over="ignore", invalid="ignore"):
        means = np.nan_to_num(totals.sum(axis=1) / weights.sum(), nan=np.inf, posinf=np.inf)
        if len(means) == 1 or not np.isfinite(means).any():
            return np.zeros(len(means), bool)
        leader = int(np.argmax(log_evidence(means, sample) + np.log(belief)))
        scatter = totals - totals[leader] - np.outer(means - means[leader], weights)
        errors = np.sqrt(np.vecdot(scatter, scatter) * max(unseen_share, 0.0)) / weights.sum()
        # No candidate is hoped to beat the leader, which would count against all the others.
        hoped = np.maximum(means - _STANDARD_ERRORS * errors, np.minimum(means, means[leader]))
        log_weights = log_evidence(np.fmin(hoped, means), sample) + np.log(belief)
    return log_weights < log_weights[leader] - _MARGIN
