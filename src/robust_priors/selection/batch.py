"""The loop over folds in its batched Gaussian form: one factorisation of all rows serves them all.

The priors are learned on each fold's training rows, with the folds as a leading axis. With `M` the
matrix that turns a response into its ridge residuals, the rows `T` have the residuals
`inv(M[T, T]) @ (M @ r)[T]` under the ridge that is fitted to all other rows. `T` is a whole fold if
that is small, and otherwise a single row. Neither the prior nor the ridge has seen the responses of
`T`. Only the columns' scales, which ignore the response, come from all rows.
"""

from typing import NamedTuple

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.priors import Anchor, TrainingData, learns_in_a_batch
from robust_priors.rules import RULES
from robust_priors.selection.candidates import Candidate
from robust_priors.selection.evidence import Losses, pooled
from robust_priors.selection.folds import Split
from robust_priors.selection.grids import Grid
from robust_priors.selection.held_out import kept_rows
from robust_priors.selection.training import Training
from robust_priors.solvers.basis import RidgeBasis
from robust_priors.solvers.design import GRAM_NOISE
from robust_priors.solvers.fold_stack import stacked_problem

# A column that is this much smaller than the least theta stays so near its centre that no held-out
# loss shows the difference.
_PINNED = 0.1
# With more columns that move than this, a batch of Gram matrices is no quicker than one at a time.
_MOST_MOVING = 32


class _Blocks(NamedTuple):
    """The held-out rows, padded to one shape, in blocks that are left out together."""

    rows: Indices  # (folds, held-out rows)
    is_real: Floats  # likewise: 0 for padding, else 1
    size: int  # of a block
    share: float  # of the weight, that the ridge for a block is fitted to

    @classmethod
    def of(cls, splits: list[Split], n_rows: int) -> "_Blocks":
        lengths = [len(test) for _, test in splits]
        is_real = np.arange(longest := max(lengths)) < np.array(lengths)[:, None]
        rows = np.zeros(is_real.shape, np.intp)
        rows[is_real] = np.concatenate([test for _, test in splits])
        if longest <= RULES.rows_left_out_together:
            return cls(rows, is_real.astype(float), longest, 1 - 1 / len(splits))
        return cls(rows, is_real.astype(float), 1, 1 - 1 / n_rows)

    def take(self, fold: int) -> "_Blocks":
        return self._replace(rows=self.rows[fold, None], is_real=self.is_real[fold, None])


class _Bases(NamedTuple):
    """Ridge bases of all rows: one that the folds share, or one for each."""

    vectors: Floats  # (folds or 1, rows, rank)
    eigenvalues: Floats  # (folds or 1, rank)

    @classmethod
    def shared(cls, basis: RidgeBasis) -> "_Bases":
        return cls(basis.vectors[None], basis.eigenvalues[None])


def score_in_a_batch(candidate: Candidate, whole: Training, grid: Grid, scored: Flags) -> Losses:
    """Return the losses of one target or several."""
    sample, splits, grids = whole.sample, candidate.strategy.folds.splits, grid.by_prior()
    blocks, anchors = _Blocks.of(splits, len(scored)), _anchors(candidate, whole)
    parts: dict[int, Floats] = {}
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        # Priors without a slack have one grid and one factorisation, and pass for so many targets.
        if even := [i for i, anchor in enumerate(anchors) if anchor.slack is None]:
            series = _series(whole, np.concatenate([anchors[i].centre for i in even], axis=1))
            bases = _Bases.shared(whole.ridge(None).basis)
            found = _residuals(whole, bases, series, grids[even[0]], blocks)
            n_targets = len(sample.y)
            parts = {
                i: found[:, :, k * n_targets : (k + 1) * n_targets] for k, i in enumerate(even)
            }
        for i, anchor in enumerate(anchors):
            if anchor.slack is not None:
                parts[i] = _residuals_under_a_slack(whole, anchor, grids[i], blocks)
        # The shape is (folds, thetas, targets, held-out rows).
        residuals = np.concatenate([parts[i] for i in range(len(anchors))], axis=1)
        rows, is_real = blocks.rows, blocks.is_real
        counted = scored[rows] * is_real
        counts = residuals if scored.all() else np.where(counted[:, None, None], residuals, 0.0)
        totals = np.vecdot(counts, counts).T
    mean, error = pooled(totals, np.vecdot(sample.weights[rows], counted))
    limited = np.zeros(len(grid.thetas), bool)
    if len(sample.y) > 1:
        return Losses(mean, error, limited, rows[:0, 0], np.empty((len(limited), 0)))
    folds, places = (each[kept_rows(len(scored))] for each in is_real.nonzero())
    kept = rows[folds, places]
    eta = sample.y[0, kept] - residuals[folds, :, 0, places].T / np.sqrt(sample.weights[kept])
    return Losses(mean[0], error[0], limited, kept, eta)


def _anchors(candidate: Candidate, whole: Training) -> list[Anchor]:
    """Learn each prior in every fold. Each array is (folds, targets, columns)."""
    plan, splits = whole.plan, candidate.strategy.folds.splits
    if not all(map(learns_in_a_batch, plan.priors)):
        folds = [candidate.learn(train) for train, _ in splits]
        by_fold = [[fold.anchor(i) for fold in folds] for i in range(len(plan.priors))]
        return [Anchor.stacked(anchors) for anchors in by_fold]
    problem = stacked_problem(whole.least_squares, whole.sample.weights, [s[1] for s in splits])
    scale = problem.design.sd if plan.standardize else whole.scale
    data = TrainingData(problem, whole.sample, whole.index, slice(None), scale, plan.directions)
    anchors, shape = [], (len(splits), *plan.directions.shape)
    for prior in plan.priors:
        centre, slack = prior.learn(data)
        anchors.append(Anchor(centre if centre.shape == shape else centre + np.zeros(shape), slack))
    return anchors


def _series(whole: Training, centres: Floats) -> Floats:
    """Return what some centres (folds, priors * targets, columns) leave of all rows' responses."""
    responses = whole.least_squares.residual
    scores = centres.reshape(-1, centres.shape[-1]) @ whole.design.rows.T
    series = responses - scores.reshape(-1, *responses.shape)
    return series.reshape(*centres.shape[:2], -1)


def _residuals_under_a_slack(
    whole: Training, anchor: Anchor, thetas: Floats, blocks: _Blocks
) -> Floats:
    """Factorise all rows once for each fold's slack, but only the columns that it lets move."""
    assert anchor.slack is not None
    series, design = _series(whole, anchor.centre), whole.design
    scales = whole.prior_scale(anchor.slack[:, 0])
    sizes = np.square(scales) * design.squares
    n_moving = max(int((sizes > _PINNED * thetas[-1]).sum(axis=1).max()), 1)
    if n_moving <= _MOST_MOVING and thetas[-1] > GRAM_NOISE * sizes.max():
        columns = (-sizes).argpartition(n_moving - 1)[:, :n_moving]
        moving = design.rows.T[columns] * scales[np.arange(len(scales))[:, None], columns, None]
        values, vectors = np.linalg.eigh(moving @ moving.mT)
        is_real = values > GRAM_NOISE * values[:, -1:]
        vectors *= np.where(is_real, values, np.inf)[:, None] ** -0.5
        bases = _Bases(moving.mT @ vectors, values * is_real)
        return _residuals(whole, bases, series, thetas, blocks)
    parts = []
    for fold, slack in enumerate(anchor.slack[:, 0]):
        bases = _Bases.shared(whole.ridge(slack).basis)
        parts.append(_residuals(whole, bases, series[[fold]], thetas, blocks.take(fold)))
    return np.concatenate(parts)


def _residuals(
    whole: Training, bases: _Bases, series: Floats, thetas: Floats, blocks: _Blocks
) -> Floats:
    """Return the weighted held-out residuals of centred `series` (folds, series, rows).

    Their shape is (folds, thetas, series, held-out rows).
    """
    (vectors, eigenvalues), (rows, is_real, size, share) = bases, blocks
    (n_folds, n_series, n_rows), rank = series.shape, vectors.shape[2]
    folds, by_block = np.arange(n_folds)[:, None], (n_folds, rows.shape[1] // size, size)
    own = vectors[folds % len(vectors), rows] * is_real[..., None]  # (folds, held-out rows, rank)
    pairs = own.reshape(*by_block, 1, rank) * own.reshape(*by_block[:2], 1, size, rank)
    pairs = pairs.reshape(n_folds, rows.shape[1] * size, rank)
    inside = series.reshape(len(vectors), -1, n_rows) @ vectors
    inside = inside.reshape(n_folds, n_series, rank)

    # `M` keeps this share of each vector: (folds or 1, thetas, rank).
    left = 1 / (1 + eigenvalues[:, None] / (share * thetas[:, None]))
    sides: Floats = (left[:, :, None] * inside[:, None]).reshape(
        n_folds, len(thetas) * n_series, rank
    )
    sides = (sides @ own.mT).reshape(n_folds, len(thetas), n_series, -1)
    matrices = (left @ pairs.mT).reshape(n_folds, len(thetas), 1, *by_block[1:], size)

    # It keeps all of what neither they nor the intercept span. Where that is nothing, it is left
    # out, since its rounding error would swamp the residuals of a nearly exact fit.
    if len(vectors) == 1 and rank + 1 >= n_rows:
        outside = np.eye(size) * (1 - is_real).reshape(*by_block, 1)
    else:
        unit = np.sqrt(whole.sample.weights[rows] / whole.sample.total_weight) * is_real
        outside = np.eye(size) - unit.reshape(*by_block, 1) * unit.reshape(*by_block[:2], 1, size)
        outside -= (pairs @ np.ones(rank)).reshape(outside.shape)
        sides += (series.mT[folds, rows].mT * is_real[:, None] - inside @ own.mT)[:, None]
    matrices += outside[:, None, None]
    return _solved(matrices, sides.reshape(*sides.shape[:3], -1, size)).reshape(sides.shape)


def _solved(matrices: Floats, sides: Floats) -> Floats:
    """Solve many tiny positive definite systems (..., size, size) by Gauss and Jordan's method.

    With the systems along the last axes, that is several times as quick as LAPACK for each.
    """
    size = sides.shape[-1]
    if size == 1:
        sides /= matrices[..., 0]
        return sides
    matrices = np.ascontiguousarray(matrices.transpose(4, 5, 2, 0, 1, 3))
    sides = np.ascontiguousarray(sides.transpose(4, 2, 0, 1, 3))
    for k in range(size):
        pivot_row, pivot_side = matrices[k, k + 1 :] / matrices[k, k], sides[k] / matrices[k, k]
        sides -= matrices[:, k] * pivot_side
        matrices[:, k + 1 :] -= matrices[:, k, None] * pivot_row
        matrices[k, k + 1 :], sides[k] = pivot_row, pivot_side
    return sides.transpose(2, 3, 1, 4, 0)
