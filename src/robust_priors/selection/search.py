"""The whole fit: every candidate on all rows, its held-out loss, and its weight."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from robust_priors._parallel import parallel_map
from robust_priors._typing import Floats, Indices
from robust_priors.selection.cross_validation import Losses, score_split
from robust_priors.selection.fold import Fold, Plan
from robust_priors.selection.folds import Split
from robust_priors.selection.grid import L1Scale, ThetaScale, belief
from robust_priors.selection.weighing import average_weights, least_loss, within_one_error
from robust_priors.solvers.families import Family
from robust_priors.solvers.path import Path
from robust_priors.solvers.problem import Poser
from robust_priors.solvers.sample import Sample

Select: TypeAlias = Literal["min", "1se", "average"]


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


def search(
    sample: Sample,
    plan: Plan,
    *,
    thetas: Floats | None,
    splits: Sequence[Split],
    select: Select,
    n_jobs: int | None,
    incomplete: Sample | None = None,
) -> Search:
    """Fit and weigh the candidates. Without `splits`, there must be exactly one.

    `thetas=None` gives each prior a grid scaled to the data. `incomplete` is the sample
    before its gaps were filled, so that each fold can fill them from its own rows.
    """
    poser = Poser(sample, len(splits), n_jobs)
    fold = Fold(plan, poser, np.arange(len(sample.weights)))
    if not splits:
        unknown = np.full(1, np.nan)
        only = _fit(fold, [np.asarray(thetas)])
        return Search(only, Losses(unknown, unknown.copy(), False), np.ones(1))

    scales = [_scale(fold, prior, plan, sample) for prior in range(len(plan.priors))]
    grids = [
        scale.grid(sample.family, averaging=select == "average") if thetas is None else thetas
        for scale in scales
    ]
    # The fit on all rows shares the threads with the folds. It holds up to two copies of X, so
    # no reference to it is kept once it has run.
    jobs: list[Callable[[], Any]] = [partial(_fit, fold, grids)]
    jobs += [partial(score_split, plan, poser, grids, incomplete, split) for split in splits]
    del fold
    queue = (jobs.pop(0) for _ in range(len(jobs)))
    candidates, *scores = parallel_map(operator.call, queue, n_jobs)
    losses = Losses.of(scores)

    weights = np.zeros(len(candidates.thetas))
    if select == "average":
        beliefs = [belief(grid, scale.typical) for scale, grid in zip(scales, grids, strict=True)]
        weights = average_weights(
            losses.mean, np.concatenate(beliefs), sample.family, sample.n_observations
        )
    elif select == "min":
        weights[least_loss(losses, candidates.thetas)] = 1
    else:
        weights[within_one_error(losses, candidates.thetas, candidates.prior_of)] = 1
    return Search(candidates, losses, weights)


def _scale(fold: Fold, prior: int, plan: Plan, sample: Sample) -> ThetaScale | L1Scale:
    sizes = fold.column_sizes(prior)
    if sample.family is Family.POISSON:
        # A count's information grows with its mean.
        sizes = sizes * (sample.weights @ sample.y[0]) / sample.total_weight
    if plan.l1_ratio:
        return L1Scale.of(fold.largest_theta(prior), sizes, plan.l1_ratio, sample.n_observations)
    return ThetaScale.of(sizes, sample.n_observations)


def _fit(fold: Fold, grids: Sequence[Floats]) -> Candidates:
    prior_of = np.repeat(np.arange(len(grids)), [len(grid) for grid in grids])
    centres = np.array([[anchor.centre for anchor in anchors] for anchors in fold.anchors])
    whole = Path._make(np.stack(parts, axis=1) for parts in zip(*fold.paths(grids), strict=True))
    intercept = whole.level - whole.coef @ fold.design.origin
    return Candidates(
        prior_of, np.concatenate(grids), whole.coef, intercept, whole.n_iter, whole.status, centres
    )
