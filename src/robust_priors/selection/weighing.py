"""Turning the candidates' cross-validated losses into weights that sum to 1."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.selection.cross_validation import Losses
from robust_priors.selection.ranges import Outliers
from robust_priors.solvers.sample import Sample

Select: TypeAlias = Literal["min", "1se", "average"]

# Held-out log-likelihoods count at this share. Folds reuse each other's rows, which makes a
# difference between two candidates over twice as variable as independent rows would.
_TEMPER = 0.4
# Losses within this share of the least one are tied.
_TIE = 1e-9
# Enough rows to tell the range of a candidate's predictions.
_COMPARED_ROWS = 300


def candidate_weights(
    losses: Losses,
    beliefs: Floats,
    thetas: Floats,
    prior_of: Indices,
    sample: Sample,
    select: Select,
) -> Floats:
    """Weigh the candidates, which run along the last axis of the losses."""
    mean = losses.mean
    if select == "average":
        log_weights = np.log(beliefs) + log_evidence(mean, sample)
        weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)
    best = _largest_theta_within(mean, mean.min(axis=-1, keepdims=True), thetas)
    if select == "1se":
        limit = np.take_along_axis(mean + np.nan_to_num(losses.standard_error), best, -1)
        best = _largest_theta_within(
            np.where(prior_of == prior_of[best], mean, np.inf), limit, thetas
        )
    return 1.0 * (np.arange(len(thetas)) == best)


def log_evidence(mean_loss: Floats, sample: Sample) -> Floats:
    """Return each candidate's tempered held-out log-likelihood, less the best one's."""
    deviance = sample.loss.per_dispersion(mean_loss)
    with np.errstate(over="ignore"):
        return (
            -_TEMPER * sample.n_observations / 2 * (deviance - deviance.min(axis=-1, keepdims=True))
        )


def cancels_outliers(coef: Floats, X: Any, outliers: Sequence[Outliers]) -> Flags:
    """Mark the candidates (candidates, responses, columns) that cancel an outlier by other cells.

    A level that only the outlier's row holds can do that, with an absurd coefficient that no
    held-out row tests. It shows once the outlier is moved among its column's other values: the
    row's prediction then leaves the range of all others.
    """
    rows = np.unique(np.concatenate([each.rows for each in outliers]))
    others = np.setdiff1d(np.arange(X.shape[0]), rows)
    if len(others) <= len(rows):
        return np.zeros(len(coef), bool)
    flat = coef.reshape(-1, coef.shape[-1])
    with np.errstate(over="ignore", invalid="ignore"):
        usual = X[others[:: len(others) // _COMPARED_ROWS + 1]] @ flat.T
        actual = X[rows] @ flat.T
        mended = actual.copy()
        for column, where, values, low, high in outliers:
            mended[rows.searchsorted(where)] += np.outer((low + high) / 2 - values, flat[:, column])
        middle, width = (usual.max(axis=0) + usual.min(axis=0)) / 2, np.ptp(usual, axis=0)
        leaves = (
            np.abs(mended - middle) > np.maximum(np.abs(actual - middle), width / 2) + width / 2
        )
    return (leaves & (width > 0)).any(axis=0).reshape(len(coef), -1).any(axis=1)


def weighted_mean(weights: Floats, values: Floats) -> Floats:
    """Average along the first axis. Where all values agree, the mean equals them exactly."""
    heaviest = values[weights.argmax()]
    if weights.max() == 1:
        return heaviest.copy()
    # A value without weight may not be finite.
    flat = values[weights > 0].reshape(-1, heaviest.size)
    flat -= heaviest.ravel()
    return heaviest + (weights[weights > 0] @ flat).reshape(heaviest.shape)


def _largest_theta_within(mean_loss: Floats, limit: Floats, thetas: Floats) -> Indices:
    return np.argmax(
        np.where(mean_loss <= limit + np.abs(limit) * _TIE, thetas, -1.0), axis=-1, keepdims=True
    )
