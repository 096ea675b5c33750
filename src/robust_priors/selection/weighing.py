"""Combining the candidates' fits into one model, by their belief and their held-out loss."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy.special import logsumexp

from robust_priors._typing import Floats, Indices
from robust_priors.rules import RULES
from robust_priors.selection.evidence import Losses, log_evidence
from robust_priors.selection.fit import Fit, HeldOutPredictions, Paths
from robust_priors.selection.grids import Grid
from robust_priors.selection.ranges import Outliers, cancels_outliers
from robust_priors.selection.scoring import Scores
from robust_priors.selection.strategy import Select
from robust_priors.solvers.path import Path, Status
from robust_priors.solvers.sample import Sample

# Losses within this share of the least one are tied.
_TIE = 1e-9
# Thetas of the default grid with less weight and belief than this need not converge.
_NEGLIGIBLE = 1e-3
# A candidate whose log evidence lies this far below the best has no weight to speak of.
_HOPELESS = 300.0


def combine(scores: Sequence[Scores], sample: Sample, outliers: Sequence[Outliers]) -> Fit:
    """Return the model of one response. `sample` has the rows that the folds number."""
    wishes = scores[0].candidate.strategy.wishes
    _, grid, losses, path, centres = scores[0] if len(scores) == 1 else _joined(scores, sample)
    path = path._replace(coef=path.coef[..., : sample.X.shape[1]])
    mean = losses.mean
    if outliers and (barred := cancels_outliers(path.coef, sample.X, outliers)).any():
        mean = np.where(barred, np.inf, mean) if np.isfinite(mean[~barred]).any() else mean
    weights = weigh(grid, mean, losses.standard_error, sample, wishes.select)

    names = [
        f"{each.candidate.name} {name}".strip()
        for each in scores
        for name in each.candidate.plan.prior_names
    ]
    totals = np.bincount(grid.prior_of, weights)
    shares = totals / totals.sum()
    limited = losses.hit_iteration_limit
    matters = weights + grid.beliefs / grid.beliefs.sum() if wishes.thetas is None else 1.0
    results = {
        "prior": np.array(names)[grid.prior_of],
        "theta": grid.thetas,
        "mean_loss": losses.mean,
        "se_loss": losses.standard_error,
        "weight": weights,
        "gap": path.gap,
    }
    held_out = None
    if losses.rows.size:
        eta = _average(weights, losses.eta)[None]
        held_out = HeldOutPredictions(sample.loss.take(losses.rows), eta)
    return Fit(
        coef=_average(weights, path.coef),
        intercept=_average(weights, path.intercept),
        centre=_average(shares, centres[..., : sample.X.shape[1]]),
        shares=dict(zip(names, shares[:, None], strict=True)),
        theta=grid.thetas[weights.argmax(), None],
        n_iter=int(path.n_iter.max()),
        separated=bool((path.status == Status.SEPARATED).any()),
        converged=bool((limited * matters).sum() <= _NEGLIGIBLE),
        curves=_curves(scores, weights) if scores[0].candidate.is_curved else None,
        paths=Paths(results, path.coef, path.intercept),
        held_out=held_out,
    )


def weigh(grid: Grid, mean: Floats, error: Floats, sample: Sample, select: Select) -> Floats:
    """Return weights that sum to 1 along the last axis, from the mean losses and their errors."""
    if len(grid.thetas) == 1:
        return np.ones(mean.shape)
    if select == "average":
        log_weights = np.log(grid.beliefs) + log_evidence(mean, sample)
        weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)
    best = _largest_theta_within(mean, mean.min(axis=-1, keepdims=True), grid.thetas)
    if select == "1se":
        limit = np.take_along_axis(mean + np.nan_to_num(error), best, -1)
        of_that_prior = np.where(grid.prior_of == grid.prior_of[best], mean, np.inf)
        best = _largest_theta_within(of_that_prior, limit, grid.thetas)
    return 1.0 * (np.arange(len(grid.thetas)) == best)


def _average(weights: Floats, values: Floats) -> Floats:
    """Average along the first axis. Where all values agree, the mean equals them exactly."""
    heaviest = values[weights.argmax()]
    # A value without weight may not be finite.
    used = slice(None) if weights.all() else weights > 0
    differences = (values[used] - heaviest).reshape(-1, heaviest.size)
    return heaviest + (weights[used] @ differences).reshape(heaviest.shape)


def _joined(scores: Sequence[Scores], sample: Sample) -> Scores:
    """Put several candidates one after another, each with the table's own columns alone."""
    candidates, grids, losses, paths, centres = zip(*scores, strict=True)
    n_columns, first_priors = sample.X.shape[1], np.cumsum([0, *map(len, centres[:-1])])

    def joined(records: Sequence[Any], name: str) -> Any:
        return np.concatenate([getattr(record, name) for record in records])

    mean, beliefs = joined(losses, "mean"), []
    for each, evidence in zip(scores, _split(log_evidence(mean, sample), scores), strict=True):
        belief = each.grid.beliefs / each.grid.beliefs.sum()
        total = max(logsumexp(evidence, b=belief), -_HOPELESS)
        beliefs.append(belief * each.candidate.belief * np.exp(total * (RULES.power_of_a_form - 1)))
    prior_of = [grid.prior_of + first for grid, first in zip(grids, first_priors, strict=True)]
    errors, limited = joined(losses, "standard_error"), joined(losses, "hit_iteration_limit")
    return Scores(
        candidates[0],
        Grid(
            joined(grids, "thetas"),
            np.hstack(prior_of),
            np.hstack(beliefs),
            joined(grids, "is_last"),
        ),
        Losses(mean, errors, limited, losses[0].rows, joined(losses, "eta")),
        Path.joined([path._replace(coef=path.coef[..., :n_columns]) for path in paths]),
        np.concatenate([each[..., :n_columns] for each in centres]),
    )


def _curves(scores: Sequence[Scores], weights: Floats) -> Any:
    """Add up what the candidates have beyond their slopes, each by its weight."""
    parts = []
    for each, own in zip(scores, _split(weights, scores), strict=True):
        parts.append(each.candidate.curves(np.tensordot(own[own > 0], each.path.coef[own > 0], 1)))
    return reduce(add, parts)


def _split(values: Floats, scores: Sequence[Scores]) -> list[Floats]:
    return np.split(values, np.cumsum([len(each.grid.thetas) for each in scores[:-1]], dtype=int))


def _largest_theta_within(mean_loss: Floats, limit: Floats, thetas: Floats) -> Indices:
    tied = mean_loss <= limit + np.abs(limit) * _TIE
    return np.argmax(np.where(tied, thetas, -1.0), axis=-1, keepdims=True)
