"""The covariance of a run's noise over time, and the spread of its trials' responses.

Every voxel, scaled to unit variance, is taken to follow

    y = nuisance @ anything + design @ (shared + spread * z) + noise,    z ~ N(0, I)

where the noise is a non-negative mix of white, exponential and Gaussian-shaped components.
The mix and the spread are fitted together by restricted likelihood, pooled over voxels.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.optimize import nnls

from robust_priors._typing import Floats

# Correlation lengths in scans. They cover repetition times from about 0.4 s to 4 s.
_EXPONENTIAL_LENGTHS = (1.0, 3.0, 9.0, 27.0)
_GAUSSIAN_LENGTHS = (1.0, 2.0, 4.0, 8.0)
# A longer run is cut into stretches that count as independent, so time grows linearly.
STRETCH_SCANS = 300
# The white component's least variance: it bounds how far whitening can amplify anything.
_WHITE_FLOOR = 1e-4
# Scoring stops at this gain in deviance per scan and voxel.
_CONVERGED = 1e-5
_MAX_STEPS = 40
# Singular values below this share of the largest hold only rounding error.
_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Variances:
    """What a run's data vary by, in units of the noise's variance."""

    autocorrelation: Floats  # (scans,): the noise's, by lag
    spread: float  # of one voxel's responses from trial to trial
    shared: float  # the mean square, over voxels, of the response that all trials share


def span(columns: Floats) -> Floats:
    """Return an orthonormal basis of the columns, whatever their units."""
    norms = np.linalg.norm(columns, axis=0)
    if not norms.any():
        return columns[:, :0]
    return scipy.linalg.orth(columns[:, norms > 0] / norms[norms > 0], _RANK_TOLERANCE)


def without(basis: Floats, values: Floats) -> Floats:
    """Project an orthonormal `basis` out of each column of `values`."""
    return values - basis @ (basis.T @ values)


def standardised(data: Floats, nuisance: Floats) -> Floats:
    """Remove the nuisance and scale each voxel to unit variance; drop those with nothing left."""
    basis = span(nuisance)
    residual = without(basis, data)
    norms = np.linalg.norm(residual, axis=0)
    varying = norms > _RANK_TOLERANCE * np.linalg.norm(data, axis=0)
    return residual[:, varying] * (np.sqrt(len(data) - basis.shape[1]) / norms[varying])


def fit_variances(design: Floats, nuisance: Floats, voxels: Floats) -> Variances:
    """Fit the model to `voxels` (scans, voxels), as `standardised` returns them."""
    n_scans = len(design)
    shapes = _component_shapes(n_scans)
    unit = np.sqrt(np.mean(np.square(design).sum(axis=1)))
    total = design.sum(axis=1, keepdims=True)
    fixed = np.hstack([nuisance, total])
    stretches = [
        _Stretch.of(shapes, design[scans] / unit, fixed[scans], voxels[scans])
        for scans in np.array_split(np.arange(n_scans), -(-n_scans // STRETCH_SCANS))
        if voxels.size
    ]
    weights = _fisher_scoring([s for s in stretches if s.moments.size], len(shapes) + 1)
    covariance = weights[:-1] @ shapes
    autocorrelation, spread = covariance / covariance[0], weights[-1] / unit**2 / covariance[0]

    shared = 0.0
    total = without(span(nuisance), total)[:, 0]
    if voxels.size and total.any():
        reading = total / (total @ total)
        chance = reading @ scipy.linalg.matmul_toeplitz(autocorrelation, reading)
        chance += spread * np.square(reading @ design).sum()
        shared = max(np.mean(np.square(reading @ voxels)) / covariance[0] - chance, 0.0)
    return Variances(autocorrelation, float(spread), float(shared))


def _component_shapes(n_scans: int) -> Floats:
    """Return each noise component's correlation by lag: (components, scans)."""
    lags = np.arange(n_scans)
    exponents = [lags / length for length in _EXPONENTIAL_LENGTHS]
    exponents += [(lags / length) ** 2 / 2 for length in _GAUSSIAN_LENGTHS]
    shapes = np.vstack([lags == 0, np.exp(-np.array(exponents))])
    # Products of tinier numbers underflow, which processors handle very slowly.
    return np.where(shapes > 1e-30, shapes, 0.0)


@dataclass(frozen=True)
class _Stretch:
    """Consecutive scans, in coordinates that are free of the fixed effects."""

    components: Floats  # (components, free, free): covariances, the trials' last
    moments: Floats  # (free, free): the data's, averaged over voxels

    @classmethod
    def of(cls, shapes: Floats, design: Floats, fixed: Floats, voxels: Floats) -> "_Stretch":
        taken = span(fixed)
        free = np.linalg.qr(taken, mode="complete")[0][:, taken.shape[1] :]
        full = [scipy.linalg.toeplitz(shape[: len(free)]) for shape in shapes]
        full += [design @ design.T, voxels @ voxels.T / voxels.shape[1]]
        reduced = free.T @ np.array(full) @ free
        return cls(reduced[:-1], reduced[-1])

    def whitener(self, weights: Floats) -> Floats:
        """Return the inverse of the covariance's Cholesky factor."""
        factor = np.linalg.cholesky(np.tensordot(weights, self.components, 1))
        return scipy.linalg.lapack.dtrtri(factor, lower=True)[0]

    def deviance(self, whitener: Floats) -> float:
        """Return minus twice the log likelihood of one voxel, less a constant."""
        misfit = np.vdot(whitener @ self.moments, whitener)
        return float(misfit - 2 * np.log(whitener.diagonal()).sum())

    def normal_equations(self, whitener: Floats) -> Floats:
        """Return Fisher's information, with the right-hand side as one more column."""
        precision = whitener.T @ whitener
        products = self.components @ precision
        transposed = np.vstack([products.transpose(0, 2, 1), [precision @ self.moments]])
        return products.reshape(len(products), -1) @ transposed.reshape(len(transposed), -1).T


def _fisher_scoring(stretches: list[_Stretch], n_components: int) -> Floats:
    """Return the non-negative weights of the components that are most likely."""
    floor = np.zeros(n_components)
    floor[0] = _WHITE_FLOOR
    if not stretches:
        return floor
    tolerance = _CONVERGED * sum(len(stretch.moments) for stretch in stretches)
    weights = trial = np.full(n_components, 1 / n_components)
    least = np.inf
    for _ in range(_MAX_STEPS):
        pairs = [(stretch, stretch.whitener(trial)) for stretch in stretches]
        deviance = sum(stretch.deviance(whitener) for stretch, whitener in pairs)
        if abs(least - deviance) < tolerance:
            return trial
        if deviance > least:
            trial = (weights + trial) / 2
            continue
        weights, least = trial, deviance
        equations = np.sum([stretch.normal_equations(w) for stretch, w in pairs], axis=0)
        information, target = equations[:, :-1], equations[:, -1]
        trial = floor + _solve_non_negative(information, target - information @ floor)
    return weights


def _solve_non_negative(matrix: Floats, target: Floats) -> Floats:
    """Minimise `x' matrix x / 2 - target' x` over x >= 0."""
    norms = np.sqrt(np.maximum(matrix.diagonal(), 1e-12 * matrix.max()))
    factor = np.linalg.cholesky(matrix / np.outer(norms, norms) + 1e-9 * np.eye(len(norms)))
    return nnls(factor.T, np.linalg.solve(factor, target / norms))[0] / norms
