"""Voxels' baselines: which voxels are tissue, and turning betas into percent signal change."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robust_priors._messages import InputError
from robust_priors._typing import Flags, Floats, Indices

Scaling: TypeAlias = Literal["auto", "percent", "none"]

# A baseline is this many standard deviations from zero. The mean of centred data, even one that
# holds responses, is not.
_CLEAR_BASELINE = 1.5


def bright_voxels(series: NDArray[Any], kept: Flags) -> Indices:
    """Return the voxels of a whole volume that are brighter than the air around the head."""
    scan = np.nan_to_num(series[np.flatnonzero(kept)[-1]].astype(float), posinf=0, neginf=0)
    sizes = np.abs(scan)
    return np.flatnonzero(
        sizes >= sizes.mean() / 2 if scan.mean() > sizes.mean() / 2 else sizes >= 0
    )


def resolve_scaling(scaling: Scaling, voxels: Floats) -> Scaling:
    """Settle "auto" from a sample (kept scans, voxels), and refuse percent of centred data."""
    means, spreads = voxels.mean(axis=0), voxels.std(axis=0)
    clear = (means > _CLEAR_BASELINE * spreads)[spreads > 0]
    centred = clear.size > 0 and clear.mean() <= 0.5
    if centred and scaling == "percent":
        raise InputError(
            "The data have no positive baseline, so percent signal change is undefined. "
            'Use the scaling "none".'
        )
    return "none" if centred or scaling == "none" else "percent"


def rebase(series: Floats, kept: Flags, scaling: Scaling) -> Floats:
    """Measure `series` (scans, voxels) from its first kept scan, in place.

    Returns what to multiply each voxel's results by.
    """
    series[~kept] = series[kept.argmax()]
    with np.errstate(invalid="ignore"):
        # Measured from one of its own values, a constant voxel is exactly zero.
        first = series[kept.argmax()].copy()
        series -= first
        baseline = first + series.sum(axis=0) / np.count_nonzero(kept)
    if scaling != "percent":
        return np.ones(len(baseline))
    spread = np.sqrt(np.einsum("ij,ij->j", series, series) / len(series))
    # A voxel whose baseline is lost in its noise has no percent signal change.
    undefined = np.where(spread == 0, 1.0, np.nan)
    return np.divide(100, baseline, out=undefined, where=baseline > spread / 2)
