"""One shape of the response for all of a participant's runs, shrunk toward the canonical one."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import stdtrit

from robust_priors._typing import Floats
from robust_priors.fmri.design import Hrf, ScanClock
from robust_priors.fmri.likelihood import stretches
from robust_priors.fmri.run import Run

DELAYS = tuple(float(seconds) for seconds in range(-7, 8))
_FINE_DELAYS = (0.0, -0.5, 0.5)
_WIDTHS = (1.0, 0.7, 0.85, 1.2, 1.45)
_BASES = ("glover", "spm")
_RELATIVE_THETAS = np.geomspace(1e-3, 1e2, 11)
# Each departure from Glover's response must gain this share of what the best delay gains over
# the worst. Voxels are not independent, so an absolute deviance would mean little.
_DEPARTURE_COST = 0.05
# Fewer runs than this are cut into parts, so that enough can be held out.
_FEWEST_PARTS = 3
# The confidence with which a shape must gain in held-out parts.
_CONFIDENCE = 0.95
# The standard deviation of what one shape gains over another in a series of noise.
_GAIN_OF_NOISE = 3.0


@dataclass(frozen=True)
class HrfShape:
    """One of nilearn's responses, moved by `delay` seconds and stretched about its peak."""

    base: str = "glover"
    delay: float = 0.0
    width: float = 1.0

    @property
    def n_departures(self) -> int:
        """How many of the three differ from Glover's response."""
        return (self.base != "glover") + (self.delay != 0) + (self.width != 1)

    def on(self, clock: ScanClock) -> Hrf:
        """Return the response."""
        hrf = clock.hrf(self.base)
        return hrf.warped(self.delay, self.width) if (self.delay, self.width) != (0, 1) else hrf


def fit_shape(runs: Sequence[Run]) -> HrfShape:
    """Return the most likely shape if it gains in held-out parts of the data, or else Glover's."""
    parts = [
        (stretch, stretch.voxels(run.sample))
        for run in runs
        if run.canonical.voxels.size
        for stretch in stretches(run.canonical, run.trials, -(-_FEWEST_PARTS // len(runs)))
    ]
    parts = [(stretch, v[:, v.any(axis=0)]) for stretch, v in parts if v.any()]
    if len(parts) < 2:
        return HrfShape()

    @cache
    def deviances(shape: HrfShape) -> Floats:
        """Return a voxel's mean deviance in each part."""
        hrf = shape.on(runs[0].clock)
        return np.array(
            [
                s.evidence(hrf, _RELATIVE_THETAS).deviances(v).mean(axis=1, dtype=float).min()
                for s, v in parts
            ]
        )

    def best(used: Floats) -> HrfShape:
        shifted = [HrfShape(delay=delay) for delay in DELAYS]
        cost = _DEPARTURE_COST * np.ptp([deviances(shape) @ used for shape in shifted])

        def least(shapes: Sequence[HrfShape]) -> HrfShape:
            return min(shapes, key=lambda s: deviances(s) @ used + cost * s.n_departures)

        coarse = least(shifted).delay
        shape = least([HrfShape(base, coarse, width) for base in _BASES for width in _WIDTHS])
        nearby = itertools.product(_BASES, _FINE_DELAYS, {shape.width, 1.0})
        return least([HrfShape(base, coarse + step, width) for base, step, width in nearby])

    shape = best(np.ones(len(parts)))
    if not shape.n_departures:
        return shape
    gains = np.array(
        [
            (deviances(HrfShape()) - deviances(best(1 - held_out))) @ held_out
            for held_out in np.eye(len(parts))
        ]
    )
    # A few parts can agree by luck, but never more closely than their voxels' noise allows.
    n_series = sum(voxels.shape[1] for _, voxels in parts)
    error = max(gains.std(ddof=1) / np.sqrt(len(gains)), _GAIN_OF_NOISE / np.sqrt(n_series))
    return shape if gains.mean() > stdtrit(len(gains) - 1, _CONFIDENCE) * error else HrfShape()
