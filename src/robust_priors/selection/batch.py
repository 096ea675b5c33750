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
from robust_priors.selection.evidence import Losses, pooled
from robust_priors.selection.folds import Split
from robust_priors.selection.grids import Grid
from robust_priors.selection.held_out import kept_rows
from robust_priors.selection.training import Training
from robust_priors.solvers.basis import RidgeBasis
from robust_priors.solvers.design import GRAM_NOISE
from robust_priors.solvers.fold_stack import stacked_problem
from robust_priors.solvers.poser import uncompressed_problem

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
    # (folds, blocks, size, size): the part of the identity that the intercept does not span.
    centring: Floats

    @classmethod
    def of(cls, splits: list[Split], weights: Floats) -> "_Blocks":
        lengths = [len(test) for _, test in splits]
        is_real = np.arange(longest := max(lengths)) < np.array(lengths)[:, None]
        rows = np.zeros(is_real.shape, np.intp)
        rows[is_real] = np.concatenate([test for _, test in splits])
        size, n_blocks = 1, len(weights)
        if longest <= RULES.rows_left_out_together:
            size, n_blocks = longest, len(splits)
        unit = (np.sqrt(weights[rows] / weights.sum()) * is_real).reshape(len(rows), -1, size, 1)
        return cls(
            rows, is_real.astype(float), size, 1 - 1 / n_blocks, np.eye(size) - unit * unit.mT
        )

    def take(self, fold: int) -> "_Blocks":
        rows, is_real, size, share, centring = self
        return _Blocks(rows[[fold]], is_real[[fold]], size, share, centring[[fold]])


class _View(NamedTuple):
    """A ridge basis of all rows, as each fold needs it."""

    eigenvalues: Floats  # (folds or 1, rank)
    held_out: Floats  # (folds, held-out rows, rank): the vectors' entries
    series: Floats  # (folds, series, rank): the coordinates of each response
    is_complete: bool = False  # whether the vectors and the intercept span all rows

    @classmethod
    def of(cls, basis: RidgeBasis, series: Floats, rows: Indices) -> "_View":
        n_rows, rank = basis.vectors.shape
        inside = (series.reshape(-1, n_rows) @ basis.vectors).reshape(*series.shape[:2], rank)
        return cls(basis.eigenvalues[None], basis.vectors[rows], inside, rank + 1 >= n_rows)


class Batch:
    """The priors of all folds. Those of all rows, which come with them, go to `whole`."""

    def __init__(self, whole: Training, splits: list[Split]) -> None:
        self._whole, self._blocks = whole, _Blocks.of(splits, whole.sample.weights)
        plan, sample = whole.plan, whole.sample
        if not all(map(learns_in_a_batch, plan.priors)):
            folds = [Training(plan, sample, i, uncompressed_problem(sample, i)) for i, _ in splits]
            by_prior = ([fold.anchor(i) for fold in folds] for i in range(len(plan.priors)))
            self._anchors = list(map(Anchor.stacked, by_prior))
            return
        # The last fold holds out nothing.
        tests = [*(test for _, test in splits), whole.index[:0]]
        problem = stacked_problem(whole.least_squares, sample.weights, tests)
        scale = problem.design.sd if plan.standardize else whole.scale
        data = TrainingData(problem, sample, whole.index, slice(None), scale, plan.directions)
        self._anchors = []
        for position, prior in enumerate(plan.priors):
            centre, slack = prior.learn(data)
            # A centre that no rows change has no axis of folds.
            centre = centre if centre.ndim == 3 else centre[None].repeat(len(tests), axis=0)
            whole.anchors[position] = Anchor(centre[-1], None if slack is None else slack[-1])
            self._anchors.append(Anchor(centre[:-1], None if slack is None else slack[:-1]))

    def losses(self, grid: Grid, scored: Flags) -> Losses:
        """Return those of one target or several."""
        sample, (rows, is_real, *_) = self._whole.sample, self._blocks
        counted = scored[rows] * is_real
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            parts = self._residuals(grid.by_prior())
            counts = (
                parts if scored.all() else [np.where(counted[:, None, None], p, 0) for p in parts]
            )
            totals = np.concatenate([np.vecdot(each, each) for each in counts], axis=1).T
        mean, error = pooled(totals, np.vecdot(sample.weights[rows], counted))
        limited = np.zeros(len(grid.thetas), bool)
        if len(sample.y) > 1:
            return Losses(mean, error, limited, rows[:0, 0], np.empty((len(limited), 0)))
        folds, places = (each[kept_rows(len(scored))] for each in is_real.nonzero())
        residuals = np.concatenate([part[folds, :, 0, places] for part in parts], axis=1).T
        kept = rows[folds, places]
        residuals *= -1 / np.sqrt(sample.weights[kept])
        residuals += sample.y[0, kept]
        return Losses(mean[0], error[0], limited, kept, residuals)

    def _residuals(self, grids: list[Floats]) -> list[Floats]:
        """Return each prior's weighted residuals: (folds, thetas, targets, held-out rows)."""
        anchors, blocks, parts = self._anchors, self._blocks, {}
        # Priors without a slack have one grid and one factorisation, and pass for so many targets.
        if even := [i for i, anchor in enumerate(anchors) if anchor.slack is None]:
            series = self._series(np.concatenate([anchors[i].centre for i in even], axis=1))
            view = _View.of(self._whole.ridge(None).basis, series, blocks.rows)
            found = _left_out(view, series, grids[even[0]], blocks)
            found = found.reshape(*found.shape[:2], len(even), -1, found.shape[3])
            parts = {prior: found[:, :, k] for k, prior in enumerate(even)}
        return [
            parts[i] if slack is None else self._under_a_slack(centre, slack[:, 0], grids[i])
            for i, (centre, slack) in enumerate(anchors)
        ]

    def _series(self, centres: Floats) -> Floats:
        """Return what some centres (folds, priors * targets, columns) leave of all responses."""
        responses = self._whole.least_squares.residual
        scores = centres.reshape(-1, centres.shape[-1]) @ self._whole.design.rows.T
        scores = scores.reshape(-1, *responses.shape)
        return np.subtract(responses, scores, out=scores).reshape(*centres.shape[:2], -1)

    def _under_a_slack(self, centres: Floats, slacks: Floats, thetas: Floats) -> Floats:
        """Factorise all rows once for each fold's slack, but only the columns that it lets move."""
        whole, blocks, series = self._whole, self._blocks, self._series(centres)
        scales = whole.prior_scale(slacks)
        sizes = np.square(scales) * whole.design.squares
        moves = sizes > _PINNED * thetas[-1]
        n_moving, some = moves.sum(axis=1).max(), moves.any(axis=0).nonzero()[0]
        if not (0 < n_moving <= _MOST_MOVING and thetas[-1] > GRAM_NOISE * sizes.max()):
            parts = []
            for fold, slack in enumerate(slacks):
                own, one = blocks.take(fold), series[[fold]]
                parts.append(
                    _left_out(_View.of(whole.ridge(slack).basis, one, own.rows), one, thetas, own)
                )
            return np.concatenate(parts)
        # Each fold picks its own largest among the columns that move in some fold.
        columns, folds = whole.design.rows[:, some], np.arange(len(slacks))[:, None]
        chosen = sizes[:, some].argsort()[:, -n_moving:]
        loadings = np.zeros((len(slacks), len(some), n_moving))
        loadings[folds, chosen, np.arange(n_moving)] = scales[folds, some[chosen]]
        values, vectors = np.linalg.eigh(loadings.mT @ (columns.T @ columns) @ loadings)
        is_resolved = values > GRAM_NOISE * values[:, -1:]
        loadings = loadings @ (vectors * np.where(is_resolved, values, np.inf)[:, None] ** -0.5)
        view = _View(
            values * is_resolved, columns[blocks.rows] @ loadings, series @ columns @ loadings
        )
        return _left_out(view, series, thetas, blocks)


def _left_out(view: _View, series: Floats, thetas: Floats, blocks: _Blocks) -> Floats:
    """Return the held-out residuals of centred `series` (folds, series, rows).

    Their shape is (folds, thetas, series, held-out rows).
    """
    (rows, is_real, size, share, centring), (n_folds, n_series, rank) = blocks, view.series.shape
    own, by_block = view.held_out * is_real[..., None], centring.shape[:2]
    pairs = own.reshape(*by_block, size, 1, rank) * own.reshape(*by_block, 1, size, rank)
    pairs = pairs.reshape(n_folds, rows.shape[1] * size, rank).mT

    # `M` keeps this share of each vector: (folds or 1, thetas, rank).
    left = 1 / (1 + view.eigenvalues[:, None] / (share * thetas[:, None]))
    if view.is_complete:
        # Only the padding needs more.
        outside = np.eye(size) * (1 - is_real).reshape(*by_block, size, 1)
    else:
        # It also keeps all that the vectors do not span. Where that is nothing, taking it as a
        # difference would let rounding error swamp the residuals of a nearly exact fit.
        outside, left = centring, left - 1
    sides: Floats = left[:, :, None] * view.series[:, None]
    sides = sides.reshape(n_folds, len(thetas) * n_series, rank) @ own.mT
    sides = sides.reshape(n_folds, len(thetas), n_series, -1)
    if not view.is_complete:
        sides += (series.mT[np.arange(n_folds)[:, None], rows].mT * is_real[:, None])[:, None]
    matrices = left @ pairs
    matrices += outside.reshape(n_folds, 1, -1)
    if size > 1:
        return _solved(matrices.reshape(n_folds, len(thetas), size, size), sides)
    sides /= matrices[:, :, None]
    return sides


def _solved(matrices: Floats, sides: Floats) -> Floats:
    """Solve many tiny positive definite systems for their `sides` (folds, thetas, series, size).

    With the systems along the last axes, Gauss and Jordan's method is several times as quick as
    LAPACK for each.
    """
    size = sides.shape[-1]
    tableau = np.concatenate([matrices, sides], axis=2).transpose(2, 3, 0, 1).copy()
    for k in range(size):
        # The first axis runs over the columns of the tableau.
        pivots = tableau[k + 1 :, k] / tableau[k, k]
        tableau[k + 1 :] -= pivots[:, None] * tableau[k]
        tableau[k + 1 :, k] = pivots
    return tableau[size:].transpose(2, 3, 0, 1)
