"""Dropping the thetas of a large table that can no longer get weight.

With many rows, nearly all weight goes to a few thetas of a few priors, and the smallest thetas,
which cost the most to fit, get none. So the first fold goes down each prior's thetas only until its
held-out loss has clearly turned, and later folds fit only those that still have a chance.
"""

import numpy as np

from robust_priors._typing import Flags, Floats
from robust_priors.rules import RULES
from robust_priors.selection.evidence import log_evidence
from robust_priors.selection.grids import Grid
from robust_priors.selection.held_out import Heat, HeldOutRows
from robust_priors.selection.training import Training
from robust_priors.solvers.path import Path
from robust_priors.solvers.sample import Sample


def has_single_turn(whole: Training) -> bool:
    """Tell whether no direction is so faint that it could pay far below where the loss turns."""
    sizes = whole.column_sizes(None)
    unevenness = sizes.max() / sizes.min() if sizes.size else 1.0
    return bool(whole.design.collinearity * unevenness <= RULES.usual_collinearity)


def walk_to_the_turn(fold: HeldOutRows, grid: Grid) -> tuple[Grid, Heat]:
    """Score each prior's thetas in turn, until one is hopeless. Return those that were reached."""
    reached, heats = np.zeros(len(grid.thetas), bool), []

    def walk(prior: int) -> None:
        own, steps = np.flatnonzero(grid.prior_of == prior), []

        def has_turned(part: Path) -> bool:
            steps.append(fold.score(part))
            totals = np.vstack([step.totals for step in steps])
            reached[seen := own[: len(totals)]] = True
            return _are_hopeless(totals, steps[0].weights, grid.beliefs[seen], fold.sample, 1)[-1]

        fold.training.path(prior, grid.thetas[own] * fold.share, has_turned)
        heats.extend(steps)

    for prior in range(grid.prior_of[-1] + 1):
        walk(prior)
    return grid.take(reached), Heat.joined(heats)


def without_the_hopeless(grid: Grid, heats: list[Heat], sample: Sample) -> tuple[Grid, list[Heat]]:
    """Keep the thetas that are still worth fitting. Each prior keeps its infinite one."""
    totals = np.hstack([heat.totals for heat in heats])
    weights = np.concatenate([heat.weights for heat in heats])
    unseen_share = 1 - weights.sum() / sample.total_weight
    kept = ~_are_hopeless(totals, weights, grid.beliefs, sample, unseen_share)
    # Whether a grid ends too soon shows in its last two thetas.
    kept[:-1] |= (kept & grid.is_last)[1:]
    # An exponential mean lets one row of a later fold cost the leader more than all so far.
    kept |= (grid.thetas == np.inf) | sample.loss.has_log_link
    return grid.take(kept), [heat.take(kept) for heat in heats]


def _are_hopeless(
    totals: Floats, weights: Floats, beliefs: Floats, sample: Sample, unseen_share: float
) -> Flags:
    with np.errstate(over="ignore", invalid="ignore"):
        means = np.fmin(totals.sum(axis=1) / weights.sum(), np.inf)
        if len(means) == 1 or not np.isfinite(means).any():
            return np.zeros(len(means), bool)
        leader = int(np.argmax(log_evidence(means, sample) + np.log(beliefs)))
        scatter = totals - totals[leader] - np.outer(means - means[leader], weights)
        errors = np.sqrt(np.vecdot(scatter, scatter) * max(unseen_share, 0.0)) / weights.sum()
        # No theta is hoped to beat the leader, which would count against all the others.
        hoped = means - RULES.race_standard_errors * errors
        hoped = np.fmin(np.maximum(hoped, np.minimum(means, means[leader])), means)
        log_weights = log_evidence(hoped, sample) + np.log(beliefs)
    return log_weights < log_weights[leader] - RULES.race_margin
