"""Many Gaussian targets on one X, each fitted exactly as it would be alone.

All share each fold's design and factorisation. Where no prior has a slack, a block of targets also
shares every matrix product. A target that needs a rule of its own, for an outlier or a deeper
grid, goes through the ordinary search instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from scipy.linalg.blas import dtrmm

from robust_priors._caching import cached_property
from robust_priors._parallel import parallel_map
from robust_priors._progress import with_progress
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.priors import Cautious, Fixed, Prior, TakeTheBest, learns_together
from robust_priors.selection.cross_validation import Losses, SeenRange
from robust_priors.selection.folds import Folds, Split
from robust_priors.selection.grids import Grids
from robust_priors.selection.leave_one_out import LeaveOneOut, can_leave_one_out
from robust_priors.selection.ranges import Extremes, doubtful_columns
from robust_priors.selection.search import Search, ends_too_soon, search
from robust_priors.selection.training import Plan, Training
from robust_priors.selection.weighing import Select, candidate_weights, weighted_mean
from robust_priors.solvers.design import Design
from robust_priors.solvers.least_squares import LeastSquares
from robust_priors.solvers.path import Status
from robust_priors.solvers.poser import Poser
from robust_priors.solvers.sample import Sample

# Responses in a block: enough for quick matrix products, and few enough to stay near the cache.
_BLOCK_ENTRIES, _FEWEST_TARGETS = 400_000, 16


class TargetFits(NamedTuple):
    """What is kept of each target's search. Every array runs over the targets first."""

    coef: Floats
    intercept: Floats
    centre: Floats  # of the priors, averaged by their shares
    first_centre: Floats
    shares: Floats  # (targets, priors)
    theta: Floats  # of the heaviest candidate
    n_iter: Indices
    separated: Flags
    converged: Flags

    @classmethod
    def of(cls, result: Search) -> "TargetFits":
        """Summarise a search. Any linear predictors stand in the place of the targets."""
        candidates, weights = result.candidates, result.weights
        totals = np.bincount(candidates.prior_of, weights)
        shares, converged = totals / totals.sum(), np.array([result.converged])
        return cls(
            weighted_mean(weights, candidates.coef), weighted_mean(weights, candidates.intercept),
            weighted_mean(shares, candidates.centres), candidates.centres[0], shares[None],
            candidates.thetas[[weights.argmax()]], candidates.n_iter.max(keepdims=True),
            (candidates.status == Status.SEPARATED).any(keepdims=True), converged,
        )  # fmt: skip


def search_targets(
    sample: Sample, plan: Plan, *, thetas: Floats | None, folds: Folds, select: Select,
    extremes: Extremes, n_jobs: int | None,
) -> TargetFits:  # fmt: skip
    """Fit and weigh the candidates of each target, as `search` does for one."""
    shared = _Shared(sample, plan, thetas, folds, select, extremes)
    n_targets, length = len(sample.y), max(_BLOCK_ENTRIES // max(sample.X.shape), _FEWEST_TARGETS)
    blocks = [slice(start, start + length) for start in range(0, n_targets, length)]
    # The first block factorises, so that threads do not all do it at once.
    first = shared.fit(blocks[0])
    fits = TargetFits._make(np.empty((n_targets, *part.shape[1:]), part.dtype) for part in first)
    _put(fits, blocks[0], first)
    rest = with_progress(parallel_map(shared.fit, blocks[1:], n_jobs), len(blocks) - 1, "Targets")
    for block, found in zip(blocks[1:], rest, strict=True):
        _put(fits, block, found)
    return fits


class _HeldOut(NamedTuple):
    """One fold's held-out rows, centred and weighted, in the coordinates of its factorisation.

    Those are `orthonormal @ triangle`, so that no product is longer than the rank.
    """

    rows: Floats
    orthonormal: Floats
    triangle: Floats


@dataclass(frozen=True)
class _Shared:
    sample: Sample
    plan: Plan
    thetas: Floats | None
    folds: Folds
    select: Select
    extremes: Extremes

    def fit(self, block: slice) -> TargetFits:
        sample, plan = self._part(block)
        if not self._is_regular:
            alone = [self._fit_alone(block.start + k) for k in range(len(sample.y))]
            return TargetFits._make(map(np.concatenate, zip(*alone, strict=True)))
        even = [replace(p, se=None) if isinstance(p, Fixed) else p for p in plan.priors]
        fits, irregular = self._fit_together(self.folds.cut(sample), replace(plan, priors=even))
        for prior in plan.priors:
            irregular |= isinstance(prior, Fixed) and prior.is_uneven
        for k in np.flatnonzero(irregular):
            _put(fits, slice(k, k + 1), self._fit_alone(block.start + k))
        return fits

    def _part(self, block: slice) -> tuple[Sample, Plan]:
        sample, plan = self.sample, self.plan
        loss = sample.loss._replace(y=np.ascontiguousarray(sample.y[block]))
        return replace(sample, loss=loss, offset=sample.offset[block]), replace(
            plan, priors=[_for_targets(prior, block) for prior in plan.priors],
            directions=plan.directions[block],
            bounds=plan.bounds and (plan.bounds[0][block], plan.bounds[1][block]),
        )  # fmt: skip

    def _fit_alone(self, target: int) -> TargetFits:
        return TargetFits.of(
            search(
                *self._part(slice(target, target + 1)), thetas=self.thetas, folds=self.folds,
                select=self.select, extremes=self.extremes, n_jobs=None, designs=self._designs,
            )
        )  # fmt: skip

    def _fit_together(self, sample: Sample, plan: Plan) -> tuple[TargetFits, Flags]:
        """Also mark the targets for which this is not what a search of their own would find."""
        poser, n_targets = Poser(sample, designs=self._designs), len(sample.y)
        whole = Training.of(plan, poser, np.arange(len(sample.weights)))
        grids = Grids.of(whole, sample, self.thetas, averaging=self.select == "average")
        weights, irregular = np.ones((n_targets, 1)), np.zeros(n_targets, bool)
        if self.folds.splits:
            losses = self._losses(whole, poser, grids.thetas)
            weights = candidate_weights(
                losses, np.concatenate(grids.beliefs(plan)), grids.joined, grids.prior_of, sample,
                self.select,
            )  # fmt: skip
            irregular |= ~np.isfinite(losses.mean).all(axis=1)
            irregular[doubtful_columns(sample.loss.net_of(sample.offset).T)] = True
            if self.thetas is None:
                irregular |= ends_too_soon(
                    losses.mean, grids.ends(grids.joined, grids.prior_of), sample
                )
        basis, centre, shares = whole.ridge(None).basis, np.zeros(plan.directions.shape), []
        coordinates = np.zeros((n_targets, basis.vectors.shape[1]))
        for prior, thetas in enumerate(grids.thetas):
            own, anchor = weights[:, grids.prior_of == prior], whole.anchor(prior)
            projection = whole.problem.residual_about(anchor.centre) @ basis.vectors
            coordinates += own @ basis.shrinkage(thetas) * projection
            shares.append(own.sum(axis=1))
            centre += shares[-1][:, None] * anchor.centre
        coef = centre + basis.to_coef(coordinates)
        intercept = cast(LeastSquares, whole.problem).intercept - coef @ whole.design.origin
        fits = TargetFits(
            coef, intercept, centre, whole.anchor(0).centre.copy(), np.transpose(shares),
            grids.joined[weights.argmax(axis=1)],
            np.ones(n_targets, np.intp), np.zeros(n_targets, bool), np.ones(n_targets, bool),
        )  # fmt: skip
        return fits, irregular

    def _losses(self, whole: Training, poser: Poser, grids: Sequence[Floats]) -> Losses:
        sample, splits = poser.sample, self.folds.splits
        if (
            self.thetas is None
            and self.select == "average"
            and can_leave_one_out(whole.plan, sample, self.folds)
        ):
            scorer = LeaveOneOut(whole, sample, np.ones(len(sample.weights), bool))
            errors = [scorer.squared_errors(grids, split) for split in splits]
        else:
            errors = list(
                map(partial(self._squared_errors, whole.plan, poser, grids), enumerate(splits))
            )
        weights = np.array([sample.weights[test].sum() for _, test in splits])
        means = np.array(errors) / weights[:, None, None]
        return Losses.pooled(means, weights, np.zeros(means.shape[-1], bool))

    def _squared_errors(
        self, plan: Plan, poser: Poser, grids: Sequence[Floats], numbered: tuple[int, Split]
    ) -> Floats:
        """Return the weighted sums over one split's held-out rows: (targets, candidates)."""
        (number, (train, test)), sample = numbered, poser.sample
        fold, roots = Training.of(plan, poser, train), np.sqrt(sample.weights[test])
        basis, share = fold.ridge(None).basis, fold.design.total_weight / sample.total_weight
        if number not in self._held_out:
            rows = (sample.X[test] - fold.design.origin) * roots[:, None]
            loadings = basis.to_coef(np.eye(basis.vectors.shape[1]))
            self._held_out[number] = _HeldOut(rows, *np.linalg.qr(rows @ loadings.T))
        rows, orthonormal, triangle = self._held_out[number]
        y = (
            sample.y[:, test]
            - sample.offset[:, test]
            - cast(LeastSquares, fold.problem).intercept[:, None]
        )
        y *= roots
        errors = []
        for prior, thetas in enumerate(grids):
            centre = fold.anchor(prior).centre
            residual = y - centre @ rows.T if centre.any() else y
            projection = fold.problem.residual_about(centre) @ basis.vectors
            inside = residual @ orthonormal
            outside = residual - inside @ orthonormal.T if len(triangle) < len(test) else y[:, :0]
            unreachable = np.vecdot(outside, outside)
            for shrinkage in basis.shrinkage(thetas * share):
                miss = _triangular_product(triangle * shrinkage, projection)
                miss -= inside
                errors.append(unreachable + np.vecdot(miss, miss))
        return np.transpose(errors)

    @cached_property
    def _is_regular(self) -> bool:
        """Whether one basis serves all candidates, and no held-out row holds an outlier."""
        plan, sample = (
            self.plan,
            self.folds.cut(self.sample) if self.extremes.doubtful.size else self.sample,
        )
        even = all(learns_together(prior) and not _has_slack(prior) for prior in plan.priors)
        penalised = self.thetas is None or self.thetas.all()
        plain = penalised or bool(np.all(plan.penalty_factor == 1))
        complete = not sample.is_sparse and sample.with_gaps is None
        if not (even and plain and complete and plan.is_ridge) or self.extremes.outliers:
            return False
        columns = self.extremes.doubtful
        return not any(
            SeenRange.of(sample, train, columns, response=False).clip(
                sample.X[test], sample.loss, sample.offset
            )
            for train, test in (self.folds.splits if columns.size else ())
        )

    @cached_property
    def _designs(self) -> dict[bytes, Design]:
        return {}

    @cached_property
    def _held_out(self) -> dict[int, _HeldOut]:
        return {}


def _triangular_product(triangle: Floats, series: Floats) -> Floats:
    """Return `series @ triangle.T` for an upper trapezoid, without multiplying by its zeros."""
    size = len(triangle)
    if not size:
        return series[:, :0].copy()
    product = dtrmm(1.0, triangle[:, :size].T, series[:, :size].T, lower=True, trans_a=True).T
    if size < triangle.shape[1]:
        product += series[:, size:] @ triangle[:, size:].T
    return product


def _put(fits: TargetFits, block: slice, found: TargetFits) -> None:
    for whole, part in zip(fits, found, strict=True):
        whole[block] = part


def _has_slack(prior: Prior) -> bool:
    """Tell whether all targets have one. Given coefficients may have it for only some."""
    if isinstance(prior, Cautious):
        return _has_slack(prior.heuristic) or getattr(prior.heuristic, "se", None) is not None
    return isinstance(prior, TakeTheBest)


def _for_targets(prior: Prior, block: slice) -> Prior:
    if isinstance(prior, Cautious):
        return replace(prior, heuristic=_for_targets(prior.heuristic, block))
    if isinstance(prior, Fixed):
        return replace(
            prior, coef=prior.coef[block], se=None if prior.se is None else prior.se[block]
        )
    return prior
