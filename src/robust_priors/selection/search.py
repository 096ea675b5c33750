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
from robust_priors.selection.cross_validation import CrossValidation, Losses, Score
from robust_priors.selection.folds import Folds, Split
from robust_priors.selection.grid import L1Scale, ThetaScale, TunedScale, belief, deepened
from robust_priors.selection.racing import is_worth_racing, race
from robust_priors.selection.ranges import Extremes
from robust_priors.selection.training import Plan, Training
from robust_priors.selection.weighing import (
    average_weights,
    cancels_outliers,
    least_loss,
    log_evidence,
    within_one_error,
)
from robust_priors.solvers.path import Status
from robust_priors.solvers.poser import Poser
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
    coef: Floats  # (candidates, predictors, columns)
    intercept: Floats  # (candidates, predictors)
    n_iter: Indices  # (candidates,)
    gap: Floats
    status: Indices
    centres: Floats  # (priors, predictors, columns)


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
    whole = partial(Training.of, plan, poser, np.arange(len(sample.weights)))
    if not splits:
        only, unknown = _fit(whole(), [np.asarray(thetas)], sample), np.full(1, np.nan)
        limited = only.status == Status.ITERATION_LIMIT
        return Scored(only, Losses(unknown, unknown.copy(), limited), np.ones(1), False)

    racing = (
        averaging and thetas is None and repose is None and is_worth_racing(plan, sample, splits)
    )
    if racing:
        plan = replace(plan, stopping=replace(plan.stopping, closed_form=False))
        whole = partial(Training.of, plan, poser, np.arange(len(sample.weights)))
    # The fit on all rows holds up to two copies of X, so it is handed over and not kept.
    unused = [whole()]
    collinearity = unused[0].design.collinearity if thetas is None else 1.0
    scales: Sequence[ThetaScale | L1Scale | TunedScale]
    if tuned is None or plan.l1_ratio:
        scales = [
            _scale(unused[0], prior, sample, collinearity) for prior in range(len(plan.priors))
        ]
    else:
        median = tuned * sample.loss.information / sample.observations_per_weight
        scales = [TunedScale(median)] * len(plan.priors)
    depth = sample.loss.grid_depth
    grids = [
        scale.grid(depth, averaging=averaging) if thetas is None else thetas for scale in scales
    ]
    doubtful = np.empty(0, np.intp) if doubtful is None else doubtful
    validation = CrossValidation(plan, poser, doubtful, repose)
    for deepenings_left in range(_MOST_DEEPENINGS if thetas is None else 0, -1, -1):
        beliefs = prior_beliefs(plan, [scale.median for scale in scales], grids)
        ends, scores, entrants = [grid[-1] for grid in grids], [], grids
        if racing:
            entrants, beliefs, first = race(validation, grids, beliefs, splits[0], collinearity)
            scores = [first]
        candidates, losses = _evaluate(
            unused or [whole()], validation, entrants, splits, scores, n_jobs
        )
        at_end = candidates.thetas == np.take(ends, candidates.prior_of)
        if not (deepenings_left and ends_too_soon(losses.mean, at_end, sample)):
            break
        grids = [deepened(grid) for grid in grids]
    return Scored(candidates, losses, np.concatenate(beliefs), thetas is None)


def prior_beliefs(plan: Plan, medians: Sequence[float], grids: Sequence[Floats]) -> list[Floats]:
    """Return the belief in each theta of each prior."""
    return [
        belief(grid, median, hedge=isinstance(prior, Zero) and len(grids) > 2)
        for prior, median, grid in zip(plan.priors, medians, grids, strict=True)
    ]


def weigh(scored: Scored, sample: Sample, select: Select, barred: Flags | None = None) -> Search:
    """Give the candidates their weights. Those `barred` get none, unless no others are left."""
    candidates, losses, beliefs, gridded = scored
    eligible, weights = losses, np.zeros(len(beliefs))
    if barred is not None and np.isfinite(losses.mean[~barred]).any():
        eligible = replace(losses, mean=np.where(barred, np.inf, losses.mean))
    if len(weights) == 1:
        weights[0] = 1
    elif select == "average":
        weights = average_weights(eligible.mean, beliefs, sample)
    elif select == "min":
        weights[least_loss(eligible, candidates.thetas)] = 1
    else:
        weights[within_one_error(eligible, candidates.thetas, candidates.prior_of)] = 1
    limited = losses.hit_iteration_limit
    matters = not gridded or limited @ (weights + beliefs / beliefs.sum()) > _NEGLIGIBLE
    return Search(candidates, losses, weights, not (limited.any() and matters))


def _evaluate(
    unused: list[Training], validation: CrossValidation, grids: Sequence[Floats],
    splits: Sequence[Split], known: Sequence[Score], n_jobs: int | None,
) -> tuple[Candidates, Losses]:  # fmt: skip
    """Fit all rows, whose training is taken out of `unused`, on the threads of the splits.

    The scores of the first splits may be `known` already.
    """
    jobs: list[Callable[[], Any]] = [partial(_fit, unused.pop(), grids, validation.poser.sample)]
    jobs += [partial(validation.score, grids, split) for split in splits[len(known) :]]
    queue = (jobs.pop(0) for _ in range(len(jobs)))
    candidates, *scores = parallel_map(operator.call, queue, n_jobs)
    losses = Losses.of([*known, *scores])
    # A coefficient that is not finite leaves its intercept so too.
    losses.mean[~np.isfinite(candidates.intercept).all(axis=1)] = np.inf
    if not np.isfinite(losses.mean).any():
        raise ValueError("No candidate predicts the held-out rows. Check the prior and the offset.")
    losses.hit_iteration_limit[candidates.status == Status.ITERATION_LIMIT] = True
    return candidates, losses


def ends_too_soon(mean_loss: Floats, at_end: Flags, sample: Sample) -> Any:
    """Tell whether some grid's last theta is about the best of all, and clearly improving.

    The candidates run along the last axis.
    """
    evidence = log_evidence(mean_loss, sample)
    last, before = evidence[..., 1:], evidence[..., :-1]
    improving = at_end[..., 1:] & (last > -_CLEAR_GAIN) & (last > before + _CLEAR_GAIN)
    return improving.any(axis=-1) & (mean_loss.min(axis=-1) > _EXACT_FIT * mean_loss[..., 0])


def _scale(
    whole: Training, prior: int, sample: Sample, collinearity: float
) -> ThetaScale | L1Scale:
    sizes = whole.column_sizes(whole.anchor(prior).slack) * sample.loss.theta_unit
    if l1_ratio := whole.plan.l1_ratio:
        largest = whole.largest_theta(prior)
        return L1Scale.of(largest, sizes, collinearity, l1_ratio, sample.n_observations)
    return ThetaScale.of(sizes, collinearity, sample.n_observations)


def _fit(whole: Training, grids: Sequence[Floats], sample: Sample) -> Candidates:
    prior_of = np.repeat(np.arange(len(grids)), [len(grid) for grid in grids])
    centres = np.array([whole.anchor(prior).centre for prior in range(len(grids))])
    coef, intercept, n_iter, gap, status = whole.paths(grids)
    intercept = intercept - coef @ whole.design.origin
    sample.loss.identify(intercept[..., None])
    return Candidates(
        prior_of, np.concatenate(grids), coef, intercept, n_iter, gap, status, centres
    )
