"""A run's estimators, one for each shape that its voxels may have, applied to blocks of voxels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, cast

import numpy as np

from robust_priors._typing import Floats
from robust_priors.fmri.design import Hrf
from robust_priors.fmri.estimation import (
    Method,
    Noise,
    RunModel,
    TrialEstimator,
    best_relative_theta,
)
from robust_priors.fmri.run import Run
from robust_priors.fmri.scaling import rebase

# A shape with less of a voxel's posterior is left out of its mean.
_NEGLIGIBLE = 0.02


Units: TypeAlias = Literal["peak", "nilearn"]


@dataclass(frozen=True)
class Choices:
    """The arguments of `trial_betas` that choose the estimator."""

    method: Method
    theta: float | None
    noise: Noise
    hrf: Any
    units: Units


@dataclass(frozen=True)
class RunFit:
    """The first entry of each list is for the participant's own shape."""

    run: Run
    model: RunModel
    estimator: TrialEstimator
    operators: Sequence[Floats]  # each (trials, scans), in the units of the betas
    designs: Sequence[Floats]  # each (scans, trials), likewise

    def betas(self, series: Floats, weights: Floats | None = None) -> Floats:
        """Return the betas of `series`, which is overwritten. `weights` are (shapes, voxels)."""
        factors = rebase(series, self.run.kept, self.run.scaling)
        with np.errstate(invalid="ignore"):
            betas = _mixed(self.operators, series, weights)
            betas *= factors
        betas[~np.isfinite(betas)] = np.nan
        return betas

    def sample_betas(self, weights: Floats | None = None) -> Floats:
        """Return the betas of the run's sample of voxels."""
        return self.masked(self.betas(self.run.sample.copy(), weights))

    def masked(self, betas: Floats) -> Floats:
        """Put NaN, in place, for the trials that cannot be estimated."""
        betas[~self.model.usable] = np.nan
        return betas

    def residuals(
        self, series: Floats, betas: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats]:
        """Return `series` free of the nuisance, and then also of the trials' responses."""
        unusable = ~self.model.usable
        if unusable.any():
            # These trials have no beta to show, but their responses are still no noise.
            betas = np.where(unusable[:, None], self.betas(series.copy(), weights), betas)
        factors, clean = (
            rebase(series, self.run.kept, self.run.scaling),
            self.model.unwhitened.clean,
        )
        with np.errstate(invalid="ignore"):
            signal = clean(series * factors)
            return signal, signal - _mixed(self._clean_designs, betas.astype(float), weights)

    @cached_property
    def _clean_designs(self) -> list[Floats]:
        return list(map(self.model.unwhitened.clean, self.designs))


def run_fits(
    runs: Sequence[Run], models: Sequence[RunModel], hrfs: Sequence[Hrf], choices: Choices
) -> list[RunFit]:
    """Build each run's estimators. The `models` are those of the first of the `hrfs`."""
    method, theta, noise = choices.method, choices.theta, choices.noise
    relative = best_relative_theta(models, method, noise) if theta is None else None
    lasting = np.concatenate([run.trials.durations[run.lasting] for run in runs])
    fits = []
    for run, model in zip(runs, models, strict=True):
        # Instant trials are scaled to their run's lasting ones. Without any, they last one tick.
        duration = float(np.median(lasting)) if run.lasting.any() else run.clock.tick
        heights = [hrf.height(duration) if choices.units == "peak" else 1.0 for hrf in hrfs]
        estimators, designs = [], []
        for shape, hrf in enumerate(hrfs):
            own = run.model(hrf, model.variances) if shape else model
            estimators.append(
                own.estimator(method, theta, noise, run.labels, relative_theta=relative)
            )
            designs.append(own.design / heights[shape])
        operators = [
            each.operator * height for each, height in zip(estimators, heights, strict=True)
        ]
        fits.append(RunFit(run, model, estimators[0], operators, designs))
    return fits


def without_negligible(weights: Floats) -> Floats:
    """Drop each voxel's least likely shapes, which spares most of the products."""
    weights = weights * (weights >= np.minimum(_NEGLIGIBLE, weights.max(axis=0)))
    return weights / weights.sum(axis=0)


def share_the_mean(fits: Sequence[RunFit], betas: Sequence[Floats]) -> None:
    """Turn the betas of `mean_prior`, in place, toward one response for all runs.

    Each run's own mean would keep all of its noise while the trials' differences shrink, and so
    swamp them across runs. The result minimises the runs' summed objectives with one mean.
    """
    carried, precisions, means = [], [], []
    for fit, own in zip(fits, betas, strict=True):
        design, usable = fit.model.whitened(fit.estimator.noise), fit.model.usable
        gram = design.rows.T @ design.rows
        system = np.eye(len(gram)) + gram / cast(float, fit.estimator.theta)
        # How far each beta follows the mean, and how well the run tells that mean.
        carried.append(np.linalg.solve(system, np.ones(len(gram))).astype(own.dtype))
        precisions.append(gram.sum(axis=0) @ carried[-1])
        means.append(own.mean(axis=0, where=usable[:, None]))
    known = np.array(precisions)[:, None] * np.isfinite(means)
    shared = (known * np.nan_to_num(means)).sum(axis=0) / np.maximum(known.sum(axis=0), 1e-300)
    for own, shares, mean in zip(betas, carried, means, strict=True):
        own += np.outer(shares, (shared - mean).astype(own.dtype))


def _mixed(matrices: Sequence[Floats], values: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        return matrices[0] @ values
    by_voxel, total = np.ascontiguousarray(values.T), np.zeros((values.shape[1], len(matrices[0])))
    for matrix, shares in zip(matrices, weights, strict=True):
        voxels = np.flatnonzero(shares)
        total[voxels] += by_voxel[voxels] @ matrix.T * shares[voxels, None]
    return total.T
