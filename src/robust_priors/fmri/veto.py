"""Whether a shape makes the patterns of conditions decode better or worse.

The likeliest shape follows the strongest response, which may be to something that all trials share,
such as a cue. Labels can tell. They only ever choose between two sets of betas that were estimated
without them, and only if they can be decoded at all, so shuffled labels still decode at chance.
"""

from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.fmri.quality import group_means
from robust_priors.fmri.run import Run

# Standard errors by which the better betas must decode above chance, and beat the others, for a
# shape to gain and for it to lose. The usual shape gets the benefit of the doubt.
_TO_GAIN, _TO_LOSE = (2.5, 1.0), (1.5, 0.5)
# A single run's trials are held out in this many stretches of time.
_PARTS_OF_ONE_RUN = 5
# The decoder's penalty, for each standardised voxel, and the trials that are enough to judge by.
_PENALTY, _MOST_TRIALS = 0.3, 2000


class Verdict(Enum):
    """What the labels say of a proposed shape."""

    GAINS = auto()
    LEVEL = auto()
    LOSES = auto()
    UNKNOWN = auto()


def verdict_of_labels(
    runs: Sequence[Run], usual: Sequence[Floats], proposed: Sequence[Floats]
) -> Verdict:
    """Compare two sets of each run's betas for the sample of voxels."""
    if any(run.labels is None for run in runs):
        return Verdict.UNKNOWN
    codes = np.unique(np.concatenate([run.labels or [] for run in runs]), return_inverse=True)[1]
    parts = np.repeat(np.arange(len(runs)), list(map(len, usual)))
    if len(runs) == 1:
        parts = runs[0].trials.onsets.argsort().argsort() * _PARTS_OF_ONE_RUN // len(parts)
    stacks = np.vstack(usual), np.vstack(proposed)
    trials = np.flatnonzero(np.isfinite(stacks).any(axis=2).all(axis=0))[:_MOST_TRIALS]
    codes, parts = np.unique(codes[trials], return_inverse=True)[1], parts[trials]
    cells = np.unique(codes * (parts.max(initial=0) + 1) + parts, return_inverse=True)[1]
    repeated = np.bincount(codes)[codes] > np.bincount(cells)[cells]
    if len(set(codes[repeated])) < 2:
        return Verdict.UNKNOWN
    before, after = (_decoded(np.nan_to_num(betas[trials]), codes, parts) for betas in stacks)
    before, after = before[repeated], after[repeated]
    if _exceeds(before, _TO_LOSE[0]) and _exceeds(before - after, _TO_LOSE[1]):
        return Verdict.LOSES
    if not _exceeds(after, _TO_GAIN[0]):
        return Verdict.UNKNOWN
    return Verdict.GAINS if _exceeds(after - before, _TO_GAIN[1]) else Verdict.LEVEL


def _exceeds(values: Floats, standard_errors: float) -> bool:
    return bool(values.mean() > standard_errors * values.std(ddof=1) / np.sqrt(len(values)))


def _decoded(betas: Floats, codes: Indices, parts: Indices) -> Floats:
    """Return how clearly a ridge decoder, trained on the other parts, picks each trial's label."""
    patterns = betas - group_means(betas, parts)
    patterns /= np.maximum(patterns.std(axis=0), np.finfo(float).tiny)
    targets = 1.0 * (codes[:, None] == np.arange(codes.max() + 1))
    targets -= group_means(targets, parts)
    inverse = np.linalg.inv(
        patterns @ patterns.T / patterns.shape[1] + _PENALTY * np.eye(len(codes))
    )
    dual, scores = inverse @ targets, targets.copy()
    for part in map(np.flatnonzero, parts == np.unique(parts)[:, None]):
        scores[part] -= np.linalg.solve(inverse[np.ix_(part, part)], dual[part])
    return scores[np.arange(len(codes)), codes] / (scores.std() or 1.0)
