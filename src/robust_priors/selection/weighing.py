"""Turning the candidates' cross-validated losses into weights that sum to 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.selection.cross_validation import Losses
from robust_priors.selection.ranges import Outliers
from robust_priors.solvers.sample import Sample

# Held-out log-likelihoods count at this share. Folds reuse each other's rows, which makes a
# difference between two candidates over twice as variable as independent rows would.
_TEMPER = 0.4
# Losses within this share of the least one are tied.
_TIE = 1e-9
# Enough rows to tell the range of a candidate's predictions.
_COMPARED_ROWS = 300


def average_weights(mean_loss: Floats, belief: Floats, sample: Sample) -> Floats:
    """Weigh each candidate, along the last axis, by its belief times its tempered likelihood."""
    log_weights = np.log(belief) + log_evidence(mean_loss, sample)
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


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


def least_loss(losses: Losses, thetas: Floats) -> int:
    """Return the candidate of least loss; a tie goes to the larger theta."""
    return _largest_theta_within(losses.mean, losses.mean.min(), thetas)


def within_one_error(losses: Losses, thetas: Floats, prior_of: Indices) -> int:
    """Return the winning prior's largest theta whose loss is within an error of the least."""
    best = least_loss(losses, thetas)
    limit = losses.mean[best] + np.nan_to_num(losses.standard_error[best])
    own_losses = np.where(prior_of == prior_of[best], losses.mean, np.inf)
    return _largest_theta_within(own_losses, limit, thetas)


def _largest_theta_within(mean_loss: Floats, limit: float, thetas: Floats) -> int:
    return int(np.argmax(np.where(mean_loss <= limit * (1 + _TIE), thetas, -1.0)))
