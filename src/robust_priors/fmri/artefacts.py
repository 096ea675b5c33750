"""Scans that no haemodynamic response can explain: blank ones, and bright ones at the start."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robust_priors._typing import Flags

_SAMPLED_VOXELS = 1000
# Robust standard deviations by which such a scan's mean lies from the others'.
_FAR = 8.0
# And the shares of the baseline by which no response darkens or brightens a whole image.
_DARK, _BRIGHT = 0.08, 0.2
# Before the magnetisation has settled, the first scan is this far off, and the next ones less so.
_FIRST, _NEXT = 0.04, 0.02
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
    swings = np.abs(sample[~empty & ~far] - np.median(sample, axis=0)).sum(axis=1)
    if not baseline > swings.max(initial=0):
        return empty
    shares = far * excess / baseline
    unsettled = np.logical_and.accumulate(empty | (np.abs(shares) > _NEXT))
    unsettled &= abs(shares[0]) > _FIRST and unsettled.sum() <= _MOST_UNSETTLED
    return empty | unsettled | (shares < -_DARK) | (shares > _BRIGHT)
