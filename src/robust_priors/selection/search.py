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
from robust_priors.selection.folds import Folds, Split
from robust_priors.selection.grid import (
    USUAL_COLLINEARITY,
    L1Scale,
    ThetaScale,
    TunedScale,
    belief,
    deepened,
    thinned,
)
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
        averaging and thetas is None and tuned is None and is_worth_racing(plan, sample, splits)
    )
    # The fit on all rows holds up to two copies of X, so it is handed over and not kept.
    unused = [whole()]
    scales = _scales(unused[0], sample, tuned, gridded=thetas is None)
    depth = sample.loss.grid_depth
    grids = [
        scale.grid(depth, averaging=averaging) if thetas is None else thetas for scale in scales
    ]
    validation = CrossValidation(
        plan, poser, np.empty(0, np.intp) if doubtful is None else doubtful, repose
    )
    evaluate = partial(_evaluate, validation=validation, splits=splits, n_jobs=n_jobs)
    if racing:
        usual = _is_usual(unused[0])
        stopping = replace(plan.stopping, closed_form=False, collinear=not usual)
        unused[0].plan = plan = replace(plan, stopping=stopping)
        validation = replace(validation, plan=plan)
        grids = [
            thinned(grid, by_slack=unused[0].anchor(i).slack is not None)
            for i, grid in enumerate(grids)
        ]
        evaluate = partial(
            _race, validation=validation, splits=splits, n_jobs=n_jobs, single_turn=usual
        )
    for deepenings_left in range(_MOST_DEEPENINGS if thetas is None else 0, -1, -1):
        beliefs = prior_beliefs(plan, [scale.median for scale in scales], grids)
        candidates, losses, beliefs = evaluate(unused or [whole()], grids, beliefs)
        _mark_failures(candidates, losses)
        at_end = candidates.thetas == np.take([grid[-1] for grid in grids], candidates.prior_of)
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
    unused: list[Training], grids: list[Floats], beliefs: list[Floats], *,
    validation: CrossValidation, splits: Sequence[Split], n_jobs: int | None,
) -> tuple[Candidates, Losses, list[Floats]]:  # fmt: skip
    """Fit all rows, whose training is taken out of `unused`, on the threads of the splits."""
    jobs: list[Callable[[], Any]] = [partial(_fit, unused.pop(), grids, validation.poser.sample)]
    jobs += [partial(validation.score, grids, split) for split in splits]
    queue = (jobs.pop(0) for _ in range(len(jobs)))
    candidates, *scores = parallel_map(operator.call, queue, n_jobs)
    return candidates, Losses.of(scores), beliefs


def _race(
    unused: list[Training], grids: list[Floats], beliefs: list[Floats], *,
    validation: CrossValidation, splits: Sequence[Split], n_jobs: int | None, single_turn: bool,
) -> tuple[Candidates, Losses, list[Floats]]:  # fmt: skip
    """Do the same, but for the candidates that a race leaves."""
    grids, beliefs, losses = race(
        validation, grids, beliefs, splits, single_turn=single_turn, n_jobs=n_jobs
    )
    return _fit(unused.pop(), grids, validation.poser.sample), losses, beliefs


def _is_usual(whole: Training) -> bool:
    """Tell that no direction is so faint that it pays only far below where the loss first turns."""
    sizes = whole.column_sizes(None)
    return (
        not sizes.size
        or whole.design.collinearity * sizes.max() / sizes.min() <= USUAL_COLLINEARITY
    )


def _mark_failures(candidates: Candidates, losses: Losses) -> None:
    # A coefficient that is not finite leaves its intercept so too.
    losses.mean[~np.isfinite(candidates.intercept).all(axis=1)] = np.inf
    if not np.isfinite(losses.mean).any():
        raise ValueError("No candidate predicts the held-out rows. Check the prior and the offset.")
    losses.hit_iteration_limit[candidates.status == Status.ITERATION_LIMIT] = True


def ends_too_soon(mean_loss: Floats, at_end: Flags, sample: Sample) -> Any:
    """Tell whether some grid's last theta is about the best of all, and clearly improving.

    The candidates run along the last axis.
    """
    evidence = log_evidence(mean_loss, sample)
    last, before = evidence[..., 1:], evidence[..., :-1]
    improving = at_end[..., 1:] & (last > -_CLEAR_GAIN) & (last > before + _CLEAR_GAIN)
    return improving.any(axis=-1) & (mean_loss.min(axis=-1) > _EXACT_FIT * mean_loss[..., 0])


def _scales(
    whole: Training, sample: Sample, tuned: float | None, *, gridded: bool
) -> list[ThetaScale | L1Scale | TunedScale]:
    plan, n_observations = whole.plan, sample.n_observations
    if tuned is not None and not plan.l1_ratio:
        median = tuned * sample.loss.information / sample.observations_per_weight
        return [TunedScale(median)] * len(plan.priors)
    collinearity = whole.design.collinearity if gridded else 1.0
    scales: list[ThetaScale | L1Scale | TunedScale] = []
    for prior in range(len(plan.priors)):
        sizes = whole.column_sizes(whole.anchor(prior).slack) * sample.loss.theta_unit
        if plan.l1_ratio:
            largest = whole.largest_theta(prior)
            scales.append(L1Scale.of(largest, sizes, collinearity, plan.l1_ratio, n_observations))
        else:
            scales.append(ThetaScale.of(sizes, collinearity, n_observations))
    return scales


def _fit(whole: Training, grids: Sequence[Floats], sample: Sample) -> Candidates:
    prior_of = np.repeat(np.arange(len(grids)), [len(grid) for grid in grids])
    centres = np.array([whole.anchor(prior).centre for prior in range(len(grids))])
    coef, intercept, n_iter, gap, status = whole.paths(grids)
    intercept = intercept - coef @ whole.design.origin
    sample.loss.identify(intercept[..., None])
    return Candidates(
        prior_of, np.concatenate(grids), coef, intercept, n_iter, gap, status, centres
    )
