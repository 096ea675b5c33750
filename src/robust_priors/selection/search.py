"""The whole fit: every candidate on all rows, its held-out loss, and its weight."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from robust_priors._parallel import parallel_map
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.priors import Zero
from robust_priors.selection.cross_validation import CrossValidation, Losses
from robust_priors.selection.fold import Fold, Plan
from robust_priors.selection.folds import Folds, Split
from robust_priors.selection.grid import L1Scale, ThetaScale, TunedScale, belief, deepened
from robust_priors.selection.ranges import Extremes
from robust_priors.selection.weighing import (
    average_weights,
    cancels_outliers,
    least_loss,
    log_evidence,
    within_one_error,
)
from robust_priors.solvers.families import Family
from robust_priors.solvers.path import Path, Status
from robust_priors.solvers.problem import Poser
from robust_priors.solvers.sample import Sample

Select: TypeAlias = Literal["min", "1se", "average"]

# A grid goes deeper if its last step adds this much to the log of a candidate's weight.
_CLEAR_GAIN = 0.5
_MOST_DEEPENINGS = 2
# Below this share of the worst loss, a loss is mostly rounding error.
_EXACT_FIT = 1e-12
# Candidates of the default grid with less weight and belief than this need not converge.
_NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Candidates:
    """Each prior at each of its thetas, fitted on all rows."""

    prior_of: Indices  # (candidates,): a position in the plan's priors
    thetas: Floats  # (candidates,)
    coef: Floats  # (candidates, responses, columns)
    intercept: Floats  # (candidates, responses)
    n_iter: Indices  # (candidates, responses)
    status: Indices  # (candidates, responses)
    centres: Floats  # (priors, responses, columns)


@dataclass(frozen=True)
class Search:
    """The candidates, and what cross-validation made of them."""

    candidates: Candidates
    losses: Losses
    weights: Floats  # (candidates,)
    converged: bool  # whether every candidate that matters did


class Scored(NamedTuple):
    """Candidates that are not weighed yet."""

    candidates: Candidates
    losses: Losses  # NaN without cross-validation
    beliefs: Floats  # (candidates,)
    gridded: bool  # whether the thetas are the default ones


def search(
    sample: Sample, plan: Plan, *, thetas: Floats | None, folds: Folds, select: Select,
    extremes: Extremes, n_jobs: int | None,
) -> Search:  # fmt: skip
    """Fit and weigh the candidates. Without splits, there must be exactly one.

    `thetas=None` gives each prior a grid scaled to the data. `extremes` are those of X.
    """
    posed = plan, Poser(folds.cut(sample), len(folds.splits), n_jobs)
    scored = score(
        posed, thetas=thetas, splits=folds.splits, averaging=select == "average", n_jobs=n_jobs,
        doubtful=extremes.doubtful,
    )  # fmt: skip
    barred = None
    if extremes.outliers:
        barred = cancels_outliers(scored.candidates.coef, sample.X, extremes.outliers)
    return weigh(scored, sample, select, barred)


def score(
    posed: tuple[Plan, Poser], *, thetas: Floats | None, splits: Sequence[Split], averaging: bool,
    n_jobs: int | None, doubtful: Indices | None = None,
    repose: Callable[[Indices], tuple[Plan, Poser]] | None = None, tuned: float | None = None,
) -> Scored:  # fmt: skip
    """Fit every candidate on all rows, and find its held-out loss.

    A fold poses its own problem by `repose`, if that is given. If the priors' slacks are fitted
    already, they hold at the theta `tuned` for rows of unit weight and curvature.
    """
    plan, poser = posed
    sample = poser.sample
    whole = partial(Fold, plan, poser, np.arange(len(sample.weights)))
    if not splits:
        only, unknown = _fit(whole(), [np.asarray(thetas)]), np.full(1, np.nan)
        limited = (only.status == Status.ITERATION_LIMIT).any(axis=1)
        return Scored(only, Losses(unknown, unknown.copy(), limited), np.ones(1), False)

    # The fit on all rows holds up to two copies of X, so it is handed over and not kept.
    unused = [whole()]
    scales: Sequence[ThetaScale | L1Scale | TunedScale]
    if tuned is None or plan.l1_ratio:
        scales = _scales(unused[0], plan, sample, gridded=thetas is None)
    else:
        median = tuned * sample.typical_curvature / sample.observations_per_weight
        scales = [TunedScale(median)] * len(plan.priors)
    grids = [
        scale.grid(sample.family, averaging=averaging) if thetas is None else thetas
        for scale in scales
    ]
    doubtful = np.empty(0, np.intp) if doubtful is None else doubtful
    validation = CrossValidation(plan, poser, doubtful, repose)
    candidates, losses = _evaluate(unused, validation, grids, splits, n_jobs)
    for _ in range(_MOST_DEEPENINGS if thetas is None else 0):
        if not _ends_too_soon(losses, candidates.prior_of, sample):
            break
        grids = [deepened(grid) for grid in grids]
        candidates, losses = _evaluate([whole()], validation, grids, splits, n_jobs)
    beliefs = [
        belief(grid, scale.median, hedge=isinstance(prior, Zero) and len(grids) > 2)
        for prior, scale, grid in zip(plan.priors, scales, grids, strict=True)
    ]
    return Scored(candidates, losses, np.concatenate(beliefs), thetas is None)


def weigh(scored: Scored, sample: Sample, select: Select, barred: Flags | None = None) -> Search:
    """Give the candidates their weights. Those `barred` get none, unless no others are left."""
    candidates, losses, beliefs, gridded = scored
    eligible, weights = losses, np.zeros(len(beliefs))
    if barred is not None and np.isfinite(losses.mean[~barred]).any():
        eligible = replace(losses, mean=np.where(barred, np.inf, losses.mean))
    if len(weights) == 1:
        weights[0] = 1
    elif select == "average":
        weights = average_weights(eligible.mean, beliefs, sample.family, sample.n_observations)
    elif select == "min":
        weights[least_loss(eligible, candidates.thetas)] = 1
    else:
        weights[within_one_error(eligible, candidates.thetas, candidates.prior_of)] = 1
    limited = losses.hit_iteration_limit
    matters = not gridded or limited @ (weights + beliefs / beliefs.sum()) > _NEGLIGIBLE
    return Search(candidates, losses, weights, not (limited.any() and matters))


def _evaluate(
    unused: list[Fold], validation: CrossValidation, grids: Sequence[Floats],
    splits: Sequence[Split], n_jobs: int | None,
) -> tuple[Candidates, Losses]:  # fmt: skip
    """Fit the fold of all rows, which is taken out of `unused`, on the threads of the splits."""
    jobs: list[Callable[[], Any]] = [partial(_fit, unused.pop(), grids)]
    jobs += [partial(validation.score, grids, split) for split in splits]
    queue = (jobs.pop(0) for _ in range(len(jobs)))
    candidates, *scores = parallel_map(operator.call, queue, n_jobs)
    losses = Losses.of(scores)
    # A coefficient that is not finite leaves its intercept so too.
    losses.mean[~np.isfinite(candidates.intercept).all(axis=1)] = np.inf
    if not np.isfinite(losses.mean).any():
        raise ValueError("No candidate predicts the held-out rows. Check the prior and the offset.")
    losses.hit_iteration_limit[(candidates.status == Status.ITERATION_LIMIT).any(axis=1)] = True
    return candidates, losses


def _ends_too_soon(losses: Losses, prior_of: Indices, sample: Sample) -> bool:
    """Tell whether some prior's last theta is about the best of all, and clearly improving."""
    if losses.mean.min() <= _EXACT_FIT * losses.mean[0]:
        return False
    evidence = log_evidence(losses.mean, sample.family, sample.n_observations)
    last = np.flatnonzero(np.diff(prior_of, append=-1))
    last = last[evidence[last] > -_CLEAR_GAIN]
    return bool((evidence[last] > evidence[last - 1] + _CLEAR_GAIN).any())


def _scales(fold: Fold, plan: Plan, sample: Sample, *, gridded: bool) -> list[ThetaScale | L1Scale]:
    collinearity = fold.design.collinearity if gridded else 1.0
    scales: list[ThetaScale | L1Scale] = []
    for prior in range(len(plan.priors)):
        sizes = fold.column_sizes(prior)
        if sample.family is Family.POISSON:
            # A count's information grows with its mean.
            sizes = sizes * sample.typical_curvature
        if plan.l1_ratio:
            largest = fold.largest_theta(prior)
            scales.append(
                L1Scale.of(largest, sizes, collinearity, plan.l1_ratio, sample.n_observations)
            )
        else:
            scales.append(ThetaScale.of(sizes, collinearity, sample.n_observations))
    return scales


def _fit(fold: Fold, grids: Sequence[Floats]) -> Candidates:
    prior_of = np.repeat(np.arange(len(grids)), [len(grid) for grid in grids])
    centres = np.array([[anchor.centre for anchor in anchors] for anchors in fold.anchors])
    whole = Path._make(np.stack(parts, axis=1) for parts in zip(*fold.paths(grids), strict=True))
    intercept = whole.level - whole.coef @ fold.design.origin
    return Candidates(
        prior_of, np.concatenate(grids), whole.coef, intercept, whole.n_iter, whole.status, centres
    )
