"""Many Gaussian targets on one X, each fitted exactly as it would be alone.

All share each fold's design and factorisation. Where no prior has a slack, a block of targets goes
through the loop over folds together, and shares every matrix product too. A target that needs a
rule of its own, for an outlier or a deeper grid, is then fitted again alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.blas import dtrmm

from robust_priors._parallel import parallel_map
from robust_priors._progress import with_progress
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.priors import (
    Cautious,
    Fixed,
    Prior,
    TakeTheBest,
    learns_together,
    with_each_score,
)
from robust_priors.selection.candidates import Candidate
from robust_priors.selection.evidence import ends_too_soon
from robust_priors.selection.fit import Fit
from robust_priors.selection.folds import Split
from robust_priors.selection.grids import grid_of
from robust_priors.selection.held_out import Heat, HeldOutRows
from robust_priors.selection.ranges import Outliers, doubtful_columns, scored_rows
from robust_priors.selection.scoring import score, scorer
from robust_priors.selection.weighing import combine, weigh
from robust_priors.solvers.poser import Poser

# Responses in a block: enough for quick matrix products, and few enough to stay near the cache.
_BLOCK_ENTRIES, _FEWEST_TARGETS = 400_000, 16
# The batched scorer holds a block's residuals at every theta, so its blocks are this much smaller.
_BATCH_SHRINKAGE = 10


def fit_targets(candidate: Candidate, outliers: Sequence[Outliers]) -> Fit:
    """Score and combine the priors and thetas of each target."""
    sample, strategy, shared = candidate.sample, candidate.strategy, _Shared()
    entries = _BLOCK_ENTRIES // (_BATCH_SHRINKAGE if strategy.route == "batch" else 1)
    n_targets, length = len(sample.y), max(entries // max(sample.X.shape), _FEWEST_TARGETS)
    blocks = [np.arange(i, min(i + length, n_targets)) for i in range(0, n_targets, length)]
    together = not outliers and _share_a_basis(candidate)

    def fit_block(targets: Indices) -> list[tuple[Indices, Fit]]:
        parts, alone = [], targets
        if together:
            fit, irregular = _Block(candidate, targets, shared).fit()
            parts, alone = [(targets, fit)], targets[irregular]
        for target in alone[:, None]:
            one = _Targets(candidate, target, shared)
            fit = combine([score(one, scored_rows(one.sample, outliers))], one.sample, outliers)
            parts.append((target, replace(fit, paths=None, held_out=None)))
        return parts

    # The first block factorises, so that threads do not all do it at once.
    parts = fit_block(blocks[0])
    rest = parallel_map(fit_block, blocks[1:], strategy.wishes.n_jobs)
    parts += [part for found in with_progress(rest, len(blocks) - 1, "Targets") for part in found]
    return Fit.of_targets(parts, n_targets)


class _Shared:
    """What does not depend on the responses, by the rows that it is of."""

    def __init__(self) -> None:
        self.designs: dict[bytes, Any] = {}
        self.held_out: dict[bytes, tuple[Floats, Floats, Floats]] = {}


class _Targets(Candidate):
    """Some targets of a candidate."""

    def __init__(self, every: Candidate, targets: Indices, shared: _Shared) -> None:
        sample, plan, strategy = every.sample, every.plan, every.strategy
        loss = sample.loss._replace(y=sample.y[targets])
        plan = replace(
            plan,
            priors=[with_each_score(prior, partial(_of_targets, targets)) for prior in plan.priors],
            directions=plan.directions[targets],
            bounds=plan.bounds and (plan.bounds[0][targets], plan.bounds[1][targets]),
        )
        # The threads and the progress bar belong to the blocks.
        wishes = strategy.wishes._replace(n_jobs=None)
        strategy = replace(strategy, wishes=wishes, shows_progress=False)
        super().__init__(replace(sample, loss=loss, offset=sample.offset[targets]), plan, strategy)
        self.poser, self._shared = Poser(self.sample, designs=shared.designs), shared


class _Block(_Targets):
    """Targets that are scored together. No path is kept, since it is as large as all of them."""

    def fit(self) -> tuple[Fit, Flags]:
        """Also mark the targets for which this is not what a search of their own would find."""
        sample, strategy, priors = self.sample, self.strategy, self.plan.priors
        irregular = np.zeros(len(sample.y), bool)
        for each in priors:
            irregular |= isinstance(each, Fixed) and each.is_uneven
        even = [replace(prior, se=None) if isinstance(prior, Fixed) else prior for prior in priors]
        self.plan = replace(self.plan, priors=even)
        whole, scored = self.learn_whole(), np.ones(len(sample.weights), bool)
        grid, losses = scorer(self, whole, scored)(grid_of(whole, strategy))
        mean = np.broadcast_to(losses.mean, (len(sample.y), len(grid.thetas)))
        weights = weigh(grid, mean, losses.standard_error, sample, strategy.wishes.select)
        if strategy.folds.splits:
            irregular |= ~np.isfinite(mean).all(axis=1)
            irregular[doubtful_columns(sample.loss.net_of(sample.offset).T)] = True
        if strategy.wishes.thetas is None:
            irregular |= ends_too_soon(mean, grid.is_last, sample)

        basis, centre, shares = whole.ridge(None).basis, np.zeros(self.plan.directions.shape), {}
        coordinates = np.zeros((len(sample.y), basis.vectors.shape[1]))
        for prior, name in enumerate(self.plan.prior_names):
            own, anchor = grid.prior_of == prior, whole.anchor(prior)
            projection = whole.problem.residual_about(anchor.centre) @ basis.vectors
            coordinates += weights[:, own] @ basis.shrinkage(grid.thetas[own]) * projection
            shares[name] = weights[:, own].sum(axis=1)
            centre += shares[name][:, None] * anchor.centre
        coef = centre + basis.to_coef(coordinates)
        intercept = whole.least_squares.intercept - coef @ whole.design.origin
        return Fit(coef, intercept, centre, shares, grid.thetas[weights.argmax(axis=1)]), irregular

    def hold_out(self, split: Split, scored: Flags) -> HeldOutRows:
        fold = _HeldOutTargets(self.learn(split[0]), split[1], scored)
        key = split[0].tobytes() + b"|" + split[1].tobytes()
        if key not in self._shared.held_out:
            self._shared.held_out[key] = fold.factorise()
        fold.factors = self._shared.held_out[key]
        return fold


class _HeldOutTargets(HeldOutRows):
    """Scores in the coordinates of the fold's factorisation, so that no coefficient is formed."""

    factors: tuple[Floats, Floats, Floats]

    def factorise(self) -> tuple[Floats, Floats, Floats]:
        """Return the weighted rows, and their coordinates as an orthonormal times a triangle."""
        rows, basis = self._X * np.sqrt(self.weights)[:, None], self.training.ridge(None).basis
        return rows, *np.linalg.qr(rows @ basis.to_coef(np.eye(basis.vectors.shape[1])).T)

    def score_all(self, grids: list[Floats]) -> Heat:
        (rows, orthonormal, triangle), problem = self.factors, self.training.least_squares
        basis, errors = self.training.ridge(None).basis, []
        y = self.sample.y[:, self.test] - self._offset - problem.intercept[:, None]
        y *= np.sqrt(self.weights)
        for prior, thetas in enumerate(grids):
            centre = self.training.anchor(prior).centre
            residual = y - centre @ rows.T if centre.any() else y
            projection = problem.residual_about(centre) @ basis.vectors
            inside = residual @ orthonormal
            outside = residual - inside @ orthonormal.T if len(triangle) < len(rows) else y[:, :0]
            unreachable = np.vecdot(outside, outside)
            for shrinkage in basis.shrinkage(thetas * self.share):
                miss = _triangular_product(triangle * shrinkage, projection)
                miss -= inside
                errors.append(unreachable + np.vecdot(miss, miss))
        totals, limited = np.transpose(errors)[..., None], np.zeros(len(errors), bool)
        weight = self.weights.sum(keepdims=True)
        return Heat(totals, weight, limited, self.test[:0], np.empty((len(errors), 0)))


def _share_a_basis(candidate: Candidate) -> bool:
    """Tell whether one factorisation of a fold serves every prior and theta."""
    plan, sample, thetas = candidate.plan, candidate.sample, candidate.strategy.wishes.thetas
    even = all(learns_together(prior) and not _has_slack(prior) for prior in plan.priors)
    # At a theta of 0, the penalty factors may not sway what the data cannot tell.
    plain = thetas is None or thetas.all() or bool(np.all(plan.penalty_factor == 1))
    return bool(
        even and plain and plan.is_ridge and not sample.is_sparse and sample.with_gaps is None
    )


def _triangular_product(triangle: Floats, series: Floats) -> Floats:
    """Return `series @ triangle.T` for an upper trapezoid, without multiplying by its zeros."""
    size = len(triangle)
    if not size:
        return series[:, :0].copy()
    product = dtrmm(1.0, triangle[:, :size].T, series[:, :size].T, lower=True, trans_a=True).T
    if size < triangle.shape[1]:
        product += series[:, size:] @ triangle[:, size:].T
    return product


def _has_slack(prior: Prior) -> bool:
    """Tell whether all targets have one. Given coefficients may have it for only some."""
    if isinstance(prior, Cautious):
        return _has_slack(prior.heuristic) or getattr(prior.heuristic, "se", None) is not None
    return isinstance(prior, TakeTheBest)


def _of_targets(targets: Indices, score: Fixed) -> Prior:
    return replace(
        score, coef=score.coef[targets], se=None if score.se is None else score.se[targets]
    )
