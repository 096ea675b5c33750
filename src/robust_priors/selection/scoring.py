"""The one loop over folds: the held-out loss of every prior of a candidate at every theta."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from robust_priors._messages import InputError
from robust_priors._parallel import parallel_map
from robust_priors._progress import with_progress
from robust_priors._typing import Flags, Floats
from robust_priors.rules import RULES
from robust_priors.selection import racing
from robust_priors.selection.batch import Batch
from robust_priors.selection.candidates import Candidate
from robust_priors.selection.evidence import Losses, ends_too_soon
from robust_priors.selection.folds import Split
from robust_priors.selection.grids import Grid, grid_of
from robust_priors.selection.held_out import Heat, HeldOutRows
from robust_priors.selection.training import Training
from robust_priors.solvers.path import Path, Status

# Folds of a race between two rounds of dropping, which threads can share.
_FOLDS_PER_ROUND = 2

# Returns the thetas that every fold scored, which only a race makes fewer, and their losses.
Scorer: TypeAlias = Callable[[Grid], tuple[Grid, Losses]]


class Scores(NamedTuple):
    """One candidate's priors and thetas: their held-out losses, and their fits to all rows."""

    candidate: Candidate
    grid: Grid
    losses: Losses
    path: Path  # with the intercepts at zero
    centres: Floats  # (priors, predictors, columns)


def score(candidate: Candidate, scored: Flags) -> Scores:
    """Cross-validate on the rows that are `scored`, and fit all rows at the thetas left."""
    strategy, whole = candidate.strategy, candidate.learn_whole()
    cross_validate = scorer(candidate, whole, scored)
    may_deepen = strategy.wishes.thetas is None
    for deepenings in range(1 + RULES.most_deepenings):
        grid = grid_of(whole, strategy, deepenings, candidate.learned_theta)
        grid, losses = cross_validate(grid)
        if not (may_deepen and ends_too_soon(losses.mean, grid.is_last, whole.sample)):
            break
    path = whole.paths(grid.by_prior())
    intercept = path.intercept - path.coef @ whole.design.origin
    whole.sample.loss.identify(intercept[..., None])
    # A coefficient that is not finite leaves its intercept so too.
    failed = ~np.isfinite(intercept).all(axis=1)
    if not whole.sample.loss.has_intercept:
        intercept[~failed] = 0.0
    losses.hit_iteration_limit[path.status == Status.ITERATION_LIMIT] = True
    if strategy.folds.splits:
        losses.mean[failed] = np.inf
        if losses.mean.min() == np.inf:
            raise InputError(
                "No candidate predicts the held-out rows. Check the prior and the offset."
            )
    centres = np.array([whole.anchor(prior).centre for prior in range(len(whole.plan.priors))])
    return Scores(candidate, grid, losses, path._replace(intercept=intercept), centres)


def scorer(candidate: Candidate, whole: Training, scored: Flags) -> Scorer:
    """Return what cross-validates a grid by the candidate's strategy."""
    splits = candidate.strategy.folds.splits
    if not splits:
        return lambda grid: (grid, Losses.unknown())
    if candidate.strategy.route == "batch":
        batch = Batch(whole, splits)
        return lambda grid: (grid, batch.losses(grid, scored))
    return partial(_fold_by_fold, candidate, whole, scored)


def _fold_by_fold(
    candidate: Candidate, whole: Training, scored: Flags, grid: Grid
) -> tuple[Grid, Losses]:
    strategy = candidate.strategy
    splits, is_race = strategy.folds.splits, strategy.route == "race"
    single_turn = is_race and racing.has_single_turn(whole)

    def hold_out(split: Split) -> HeldOutRows:
        fold = candidate.hold_out(split, scored)
        fold.training.loosen(strategy.fold_looseness, collinear=not single_turn)
        return fold

    def score_fold(split: Split) -> Heat:
        return hold_out(split).score_all(grid.by_prior())

    heats = []
    if single_turn:
        grid, first = racing.walk_to_the_turn(hold_out(splits[0]), grid)
        heats.append(first)
    while len(heats) < len(splits):
        if is_race and heats:
            grid, heats = racing.without_the_hopeless(grid, heats, whole.sample)
        # A race stops to drop thetas after its first fold, and then after each round.
        ahead = splits[len(heats) :][: (_FOLDS_PER_ROUND if heats else 1) if is_race else None]
        found = parallel_map(score_fold, ahead, strategy.wishes.n_jobs)
        if strategy.shows_progress:
            found = with_progress(found, len(ahead), "Cross-validating")
        heats += found
    if is_race:
        grid, heats = racing.without_the_hopeless(grid, heats, whole.sample)
    return grid, Losses.of(heats)
