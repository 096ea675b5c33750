"""How well the patterns of conditions repeat. Labels judge betas here; they never shape them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from robust_priors._typing import Floats, Indices
from robust_priors.fmri.noise import span, without
from robust_priors.solvers.design import column_squares

_BLOCK_VOXELS = 2000


def split_half_reliability(betas: Any, conditions: Sequence[Any], first_half: Any = None) -> float:
    """Correlate the conditions' patterns between two halves of the trials.

    Each voxel's betas are z-scored and averaged by condition in each half, and each half's
    mean pattern is removed. Trials and voxels without betas are left out.

    Parameters
    ----------
    betas : array-like of shape (n_trials, n_voxels)
    conditions : sequence of length n_trials
    first_half : array-like of bool, optional
        By default, the first half of the rows.

    Returns
    -------
    float
        NaN unless two conditions occur in both halves.

    Examples
    --------
    >>> round(split_half_reliability([[1, 0], [0, 1], [2, 1], [1, 2]], list("abab")), 6)
    1.0
    """
    values, labels = pd.DataFrame(np.asarray(betas, dtype=float)), np.asarray(conditions)
    first = np.arange(len(labels)) < len(labels) / 2 if first_half is None else first_half
    values = values.dropna(how="all").dropna(axis=1)
    values = values.loc[:, values.std() > 0]
    scores = (values - values.mean()) / values.std()
    means = scores.groupby([np.asarray(first, bool)[values.index], labels[values.index]]).mean()
    in_both = means.groupby(level=1).filter(lambda halves: len(halves) == 2)
    if len(in_both) < 4 or in_both.empty:
        return np.nan
    patterns = in_both - in_both.groupby(level=0).transform("mean")
    return float(np.corrcoef(patterns.to_numpy().reshape(2, -1))[0, 1])


def noise_ceiling(betas: Any, labels: Sequence[str] | None, runs: Indices) -> Floats | None:
    """Return the share of each voxel's variance within runs that the conditions truly explain.

    The noise is what a mean for each run and each condition leaves, over its degrees of freedom.
    """
    if labels is None:
        return None
    trials = np.isfinite(betas).any(axis=1) & (np.asarray(labels) != "n/a")
    # Runs and conditions are swept out in turn. What remains of the runs is then a small problem.
    codes, runs = (pd.factorize(np.asarray(each)[trials])[0] for each in (labels, runs))
    if not trials.any() or codes.max() < 1:
        return None
    by_run = span(_within(1.0 * (runs[:, None] == np.arange(runs.max() + 1)), codes))
    n_free = len(codes) - (codes.max() + 1) - by_run.shape[1]
    if n_free < 1:
        return None
    shares = []
    for start in range(0, betas.shape[1], _BLOCK_VOXELS):
        block = betas[trials, start : start + _BLOCK_VOXELS].astype(float)
        total = column_squares(_within(block, runs)) / (len(runs) - runs.max() - 1)
        noise = column_squares(without(by_run, _within(block, codes))) / n_free
        shares.append(1 - np.divide(noise, total, out=np.ones(len(total)), where=total != 0))
    return np.maximum(np.concatenate(shares), 0)


def group_means(values: Floats, codes: Indices) -> Floats:
    """Return for each row the mean of the rows that share its code."""
    counts = np.bincount(codes)
    shares = scipy.sparse.csr_array((1 / counts[codes], (codes, np.arange(len(codes)))))
    return (shares @ values)[codes]


def _within(values: Floats, codes: Indices) -> Floats:
    return values - group_means(values, codes)
