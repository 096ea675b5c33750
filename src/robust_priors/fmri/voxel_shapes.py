"""A shape for each voxel, shrunk toward the participant's.

A library holds that shape, moved and stretched. How common each is among the voxels is learned, and
is every voxel's prior. A voxel's betas are those of all shapes, averaged by its posterior.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import softmax

from robust_priors._typing import Floats
from robust_priors.fmri.design import Hrf
from robust_priors.fmri.estimation import RunModel
from robust_priors.fmri.likelihood import Evidence, Stretch, stretches
from robust_priors.fmri.run import Run

# Each shape's delay and width, against the participant's, which comes first.
LIBRARY = list(product((0.0, -1.0, 1.0, -2.0, 2.0, -3.0, 3.0, -4.5, 4.5), (1.0, 0.75, 1.35)))
# A voxel's trials may vary much, somewhat or hardly at all.
_RELATIVE_THETAS = np.array([0.01, 0.1, 1.0, 10.0])
# One model of the noise serves all voxels, so a voxel's likelihood claims too much.
_TEMPER = 0.5
# The participant's own shape starts with this share of the voxels, on top of those that choose it.
_OWN_SHARE = 0.05
# A shape that fewer voxels have is not worth a pass over the data.
_RAREST = 0.004
_EM_STEPS = 50


@dataclass(frozen=True)
class Library:
    """The shapes that some voxels have."""

    warps: Floats  # (shapes, 2): delay and width
    hrfs: list[Hrf]
    log_prior: Floats  # (shapes, thetas)

    @classmethod
    def learn(
        cls, hrf: Hrf, runs: Sequence[Run], models: Sequence[RunModel]
    ) -> tuple["Library", Floats]:
        """Also return the posterior (shapes, voxels) of the runs' sample of voxels."""
        hrfs = [hrf.warped(*warp) for warp in LIBRARY]
        every = cls(np.array(LIBRARY), hrfs, np.zeros((len(hrfs), len(_RELATIVE_THETAS))))
        deviances = np.sum(
            [
                every.judge(run, model).deviances(run.sample)
                for run, model in zip(runs, models, strict=True)
            ],
            axis=0,
        )
        likelihood = softmax(-_TEMPER / 2 * deviances.astype(float), axis=0)
        prior = np.full(len(likelihood), 1 / len(likelihood))
        for _ in range(_EM_STEPS):
            prior *= likelihood @ (1 / (prior @ likelihood)) / likelihood.shape[1]
            prior[: len(_RELATIVE_THETAS)] += _OWN_SHARE / len(_RELATIVE_THETAS)
            prior /= prior.sum()
        by_shape = prior.reshape(len(hrfs), -1)
        common = by_shape.sum(axis=1) >= _RAREST
        log_prior = np.log(by_shape[common] + np.finfo(float).tiny)
        library = cls(every.warps[common], [hrfs[k] for k in np.flatnonzero(common)], log_prior)
        return library, library.posterior(deviances[common.repeat(len(_RELATIVE_THETAS))])

    def judge(self, run: Run, model: RunModel) -> "Judge":
        """Factorise every shape for one run."""
        parts = stretches(model, run.trials)
        evidence = [[part.evidence(hrf, _RELATIVE_THETAS) for hrf in self.hrfs] for part in parts]
        return Judge(parts, evidence, self.log_prior.size)

    def posterior(self, deviances: Floats) -> Floats:
        """Turn all runs' summed `Judge.deviances` into each voxel's weights: (shapes, voxels)."""
        log_prior = self.log_prior.reshape(-1, 1).astype("f4")
        weights = softmax(log_prior - _TEMPER / 2 * deviances, axis=0)
        return weights.reshape(*self.log_prior.shape, -1).sum(axis=1)


@dataclass(frozen=True)
class Judge:
    """A library, ready for one run's voxels."""

    parts: list[Stretch]
    evidence: list[list[Evidence]]  # by part and shape
    n_rows: int

    def deviances(self, series: Floats) -> Floats:
        """Return them for each shape at each theta: (shapes * thetas, voxels)."""
        total = np.zeros((self.n_rows, series.shape[1]), "f4")
        for part, shapes in zip(self.parts, self.evidence, strict=True):
            voxels = part.voxels(series)
            total += np.vstack([shape.deviances(voxels) for shape in shapes]) * voxels.any(axis=0)
        return total
