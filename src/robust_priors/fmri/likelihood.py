"""How likely a voxel's series is under a shape of the response. No condition label is read.

A voxel's trials scatter about a response of its own, and are integrated out. A long run is cut into
stretches that count as independent, so time grows linearly with its length.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robust_priors._typing import Floats
from robust_priors.fmri.design import Hrf, Stimuli
from robust_priors.fmri.estimation import RunModel
from robust_priors.fmri.noise import STRETCH_SCANS
from robust_priors.fmri.operators import CleanDesign, mean_basis
from robust_priors.solvers.design import column_squares

# Seconds before its onset and after its end within which any shape's response to a trial lies.
_BEFORE, _AFTER = 10.0, 45.0
# A stretch with fewer scans to spare tells nothing of a shape.
_FEWEST_FREE = 10


@dataclass(frozen=True)
class Stretch:
    """Consecutive scans of a run, and the trials that reach into them."""

    scans: slice
    trials: Stimuli
    design: CleanDesign

    def evidence(self, hrf: Hrf, relative_thetas: Floats) -> "Evidence":
        """Factorise one shape's regressors."""
        rows = self.design.clean(self.trials.regressors(hrf, self.scans))
        basis = mean_basis(rows)
        thetas = relative_thetas * (column_squares(rows).mean() or 1.0)
        return Evidence(
            basis.vectors, basis.shrinkage(thetas),
            np.log1p(basis.eigenvalues / thetas[:, None]).sum(axis=1), self.design.n_free,
        )  # fmt: skip

    def voxels(self, series: Floats) -> Floats:
        """Return this part of whole series, clean and of length 1; or 0, if nothing is left."""
        # Measured from their first value, series lose no digits in single precision.
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            part = (series[self.scans] - series[self.scans.start]).astype("f4")
            clean = self._cleaner @ part
            squares = column_squares(clean)
            varying = squares > 1e-10 * column_squares(part)
            clean *= squares**-0.5
        clean[:, ~varying] = 0
        return clean

    @cached_property
    def _cleaner(self) -> Floats:
        return self.design.clean(np.eye(len(self.design.rows))).astype("f4")


@dataclass(frozen=True)
class Evidence:
    """One shape in one stretch, at some thetas."""

    vectors: Floats  # (scans, rank)
    explained: Floats  # (thetas, rank): the share of each vector
    complexity: Floats  # (thetas,)
    n_free: int

    def deviances(self, voxels: Floats) -> Floats:
        """Return minus twice the log marginal likelihood, less a constant: (thetas, voxels)."""
        squares = np.square(self.vectors.T.astype("f4") @ voxels)
        misfit = np.maximum(1 - self.explained.astype("f4") @ squares, np.float32(1e-6))
        return self.n_free * np.log(misfit) + self.complexity[:, None].astype("f4")


def stretches(model: RunModel, trials: Stimuli, fewest: int = 1) -> list[Stretch]:
    """Cut a run into `fewest` stretches or more, and drop those that tell nothing."""
    n_scans, times, found = len(model.design), trials.clock.times, []
    for scans in np.array_split(
        np.arange(n_scans), min(max(-(-n_scans // STRETCH_SCANS), fewest), n_scans)
    ):
        part, (start, end) = slice(scans[0], scans[-1] + 1), times[scans[[0, -1]]]
        near = (trials.onsets < end + _BEFORE) & (trials.onsets + trials.durations > start - _AFTER)
        design = CleanDesign(
            model.design[part][:, near], model.nuisance[part],
            model.variances.autocorrelation[: len(scans)],
        )  # fmt: skip
        if design.squares.any() and design.n_free >= _FEWEST_FREE:
            found.append(Stretch(part, trials.take(near), design))
    return found
