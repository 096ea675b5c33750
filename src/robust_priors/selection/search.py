"""The whole fit: every candidate on all rows, its held-out loss, and its weight."""

import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robust_priors._messages import InputError
from robust_priors._parallel import parallel_map
from robust_priors._progress import progress_bar, with_progress
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.selection.cross_validation import CrossValidation, Losses
from robust_priors.selection.folds import LONG_FIT, Folds, Split
from robust_priors.selection.grids import Grids
from robust_priors.selection.leave_one_out import (
    LeaveOneOut,
    can_leave_one_out,
    has_few_loose_columns,
    scored_rows,
)
from robust_priors.selection.racing import is_worth_racing, race
from robust_priors.selection.ranges import Extremes
from robust_priors.selection.training import Plan, Training
from robust_priors.selection.weighing import (
    Select,
    cancels_outliers,
    candidate_weights,
    log_evidence,
)
from robust_priors.solvers.design import Design
from robust_priors.solvers.path import Status
from robust_priors.solvers.poser import Poser
from robust_priors.solvers.sample import Sample

# A grid goes deeper if its last step adds this much to the log of a candidate's weight.
_CLEAR_GAIN = 0.5
_MOST_DEEPENINGS = 2
# Below this share of the first loss, a loss is mostly rounding error.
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
    extremes: Extremes, n_jobs: int | None, designs: dict[bytes, Design] | None = None,
) -> Search:  # fmt: skip
    """Fit and weigh the candidates. Without splits, there must be exactly one.

    `thetas=None` gives each prior a grid scaled to the data. `extremes` are those of X. Searches
    that differ in their response alone can share `designs`.
    """
    given, sample, averaging = sample, folds.cut(sample), select == "average"
    shortcut = thetas is None and averaging and can_leave_one_out(plan, sample, folds)
    poser = Poser(
        sample, len(folds.splits), n_jobs, {} if shortcut and designs is None else designs
    )
    scored = score(
        (plan, poser), thetas=thetas, splits=folds.splits, averaging=averaging, n_jobs=n_jobs,
        doubtful=extremes.doubtful, may_race=folds.free,
        leaving_out=scored_rows(sample, extremes.outliers) if shortcut else None,
    )  # fmt: skip
    barred = None
    if extremes.outliers:
        barred = cancels_outliers(scored.candidates.coef, given.X, extremes.outliers)
    return weigh(scored, given, select, barred)


def score(
    posed: tuple[Plan, Poser], *, thetas: Floats | None, splits: Sequence[Split], averaging: bool,
    n_jobs: int | None, doubtful: Indices | None = None, leaving_out: Flags | None = None,
    repose: Callable[[Indices], tuple[Plan, Poser]] | None = None, tuned: float | None = None,
    may_race: bool = False,
) -> Scored:  # fmt: skip
    """Fit every candidate on all rows, and find its held-out loss.

    The rows `leaving_out`, if given, can be scored in closed form. A fold poses its own problem by
    `repose`, if that is given; for `tuned`, see `Grids.of`. Only splits that are random samples of
    the rows can speak for each other, and `may_race`.
    """
    plan, poser = posed
    sample, whole = (
        poser.sample,
        partial(Training.of, plan, poser, np.arange(len(poser.sample.weights))),
    )
    if not splits:
        only, unknown = _fit(whole(), [np.asarray(thetas)], sample), np.full(1, np.nan)
        limited = only.status == Status.ITERATION_LIMIT
        return Scored(only, Losses(unknown, unknown.copy(), limited), np.ones(1), False)

    # The fit on all rows holds up to two copies of X, so it is handed over and not kept.
    unused = [whole()]
    grids = Grids.of(unused[0], sample, thetas, averaging=averaging, tuned=tuned)
    validation: CrossValidation | LeaveOneOut
    validation = CrossValidation(
        plan, poser, np.empty(0, np.intp) if doubtful is None else doubtful, repose
    )
    if leaving_out is not None and has_few_loose_columns(unused[0]):
        validation = LeaveOneOut(unused[0], sample, leaving_out)
        # The factorisation is the bulk of the work, and is best left to BLAS's own threads.
        n_jobs = None
    racing = may_race and grids.thinned and is_worth_racing(sample, splits)
    for deepenings_left in range(_MOST_DEEPENINGS if thetas is None else 0, -1, -1):
        unused, beliefs = unused or [whole()], grids.beliefs(plan)
        if racing and isinstance(validation, CrossValidation):
            with progress_bar("Cross-validating") if sample.X.size >= LONG_FIT else nullcontext():
                finalists, beliefs, losses = race(validation, grids, beliefs, splits, n_jobs)
                candidates = _fit(unused.pop(), finalists, sample)
        else:
            candidates, losses = _evaluate(unused, validation, grids.thetas, sample, splits, n_jobs)
        _mark_failures(candidates, losses)
        at_end = grids.ends(candidates.thetas, candidates.prior_of)
        if not (deepenings_left and ends_too_soon(losses.mean, at_end, sample)):
            break
        grids = grids.deepened()
    return Scored(candidates, losses, np.concatenate(beliefs), thetas is None)


def weigh(scored: Scored, sample: Sample, select: Select, barred: Flags | None = None) -> Search:
    """Give the candidates their weights. Those `barred` get none, unless no others are left."""
    candidates, losses, beliefs, gridded = scored
    eligible, weights = losses, np.ones(1)
    if barred is not None and np.isfinite(losses.mean[~barred]).any():
        eligible = replace(losses, mean=np.where(barred, np.inf, losses.mean))
    if len(beliefs) > 1:
        weights = candidate_weights(
            eligible, beliefs, candidates.thetas, candidates.prior_of, sample, select
        )
    limited = losses.hit_iteration_limit
    matters = not gridded or limited @ (weights + beliefs / beliefs.sum()) > _NEGLIGIBLE
    return Search(candidates, losses, weights, not (limited.any() and matters))


def ends_too_soon(mean_loss: Floats, at_end: Flags, sample: Sample) -> Any:
    """Tell whether some grid's last theta is about the best of all, and clearly improving.

    The candidates run along the last axis.
    """
    evidence = log_evidence(mean_loss, sample)
    last, before = evidence[..., 1:], evidence[..., :-1]
    improving = at_end[1:] & (last > -_CLEAR_GAIN) & (last > before + _CLEAR_GAIN)
    return improving.any(axis=-1) & (mean_loss.min(axis=-1) > _EXACT_FIT * mean_loss[..., 0])


def _evaluate(
    unused: list[Training], validation: CrossValidation | LeaveOneOut, grids: Sequence[Floats],
    sample: Sample, splits: Sequence[Split], n_jobs: int | None,
) -> tuple[Candidates, Losses]:  # fmt: skip
    """Fit all rows, whose training is taken out of `unused`, on the threads of the splits."""
    jobs: list[Callable[[], Any]] = [partial(_fit, unused.pop(), grids, sample)]
    jobs += [partial(validation.score, grids, split) for split in splits]
    queue = (jobs.pop(0) for _ in range(len(jobs)))
    results = parallel_map(operator.call, queue, n_jobs)
    if sample.X.size >= LONG_FIT:
        results = with_progress(results, 1 + len(splits), "Cross-validating")
    candidates, *scores = results
    return candidates, Losses.of(scores)


def _mark_failures(candidates: Candidates, losses: Losses) -> None:
    # A coefficient that is not finite leaves its intercept so too.
    losses.mean[~np.isfinite(candidates.intercept).all(axis=1)] = np.inf
    if not np.isfinite(losses.mean).any():
        raise InputError("No candidate predicts the held-out rows. Check the prior and the offset.")
    losses.hit_iteration_limit[candidates.status == Status.ITERATION_LIMIT] = True


def _fit(whole: Training, grids: Sequence[Floats], sample: Sample) -> Candidates:
    prior_of = np.repeat(np.arange(len(grids)), [len(grid) for grid in grids])
    centres = np.array([whole.anchor(prior).centre for prior in range(len(grids))])
    coef, intercept, n_iter, gap, status = whole.paths(grids)
    intercept = intercept - coef @ whole.design.origin
    sample.loss.identify(intercept[..., None])
    if not sample.loss.has_intercept:
        intercept[np.isfinite(intercept)] = 0.0
    return Candidates(
        prior_of, np.concatenate(grids), coef, intercept, n_iter, gap, status, centres
    )
