"""Scans that no haemodynamic response can explain: blank ones, and bright ones at the start."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robust_priors._typing import Flags

_SAMPLED_VOXELS = 1000
# Robust standard deviations by which such a scan's mean lies from the others'.
_FAR = 8.0
# And the share of the baseline: no response moves a whole image by the first. Before the
# magnetisation has settled, the second is enough.
_ANYWHERE, _AT_THE_START = 0.2, 0.02
_MOST_UNSETTLED = 20


def spoiled_scans(series: NDArray[Any]) -> Flags:
    """Mark them, in `series` (scans, voxels)."""
    sample = series[:, :: series.shape[1] // _SAMPLED_VOXELS + 1].astype(float)
    finite = np.isfinite(sample)
    usual = finite.mean(axis=0) > 0.5
    if not usual.any():
        return np.zeros(len(series), bool)
    empty = finite[:, usual].mean(axis=1) < 0.5
    sample = np.where(finite, sample, 0.0)[:, usual & finite[~empty].all(axis=0)]
    means = sample.sum(axis=1)
    baseline = np.median(means)
    excess = means - baseline
    far = np.abs(excess) > _FAR * 1.4826 * np.median(np.abs(excess))
    # Centred data have no baseline to lose, and their responses can be any share of it.
    if not baseline > np.abs(sample[~empty & ~far] - np.median(sample, axis=0)).sum(axis=1).max(
        initial=0
    ):
        return empty
    unsettled = np.logical_and.accumulate(
        empty | (far & (np.abs(excess) > _AT_THE_START * baseline))
    )
    unsettled &= unsettled.sum() <= _MOST_UNSETTLED
    return empty | unsettled | (far & (np.abs(excess) > _ANYWHERE * baseline))
