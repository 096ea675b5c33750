"""Every method as one matrix, trials by scans, that turns a voxel's series into its betas.

After whitening and removing the nuisance, each method minimises

    |y - design @ w|**2 + theta * |w - centre|**2

Its centre is zero, the LSS estimate, or the mean of `w` itself. LSA is theta = 0, and LSS is
its own centre at theta = inf.
"""

from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.linalg

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.fmri.noise import Variances, span, without
from robust_priors.solvers.basis import MatrixPenalty, RidgeBasis, ridge_basis
from robust_priors.solvers.design import column_squares, standard_deviations

Centre: TypeAlias = Literal["zero", "lss", "mean"]

# A regressor that keeps less than this share of its sum of squares holds only rounding error.
_ROUNDING = 1e-16
# Below this share of the median trial's sum of squares, a beta is 100 times as noisy.
_TOO_WEAK = 1e-4


class CleanDesign:
    """Trial regressors, whitened and free of the nuisance.

    Parameters
    ----------
    design : ndarray of shape (scans, trials)
    nuisance : ndarray of shape (scans, columns)
    autocorrelation : ndarray of shape (scans,), optional
        The noise's, by lag. By default the noise is white.
    """

    def __init__(
        self, design: Floats, nuisance: Floats, autocorrelation: Floats | None = None
    ) -> None:
        self._factor = None
        if autocorrelation is not None:
            self._factor = np.linalg.cholesky(scipy.linalg.toeplitz(autocorrelation))
        self._nuisance = span(self._whiten(nuisance))
        self.rows = self.clean(design)
        self.rows[:, column_squares(self.rows) < _ROUNDING * column_squares(design)] = 0
        self.squares = column_squares(self.rows)
        self._shrinkages: dict[Centre, Shrinkage] = {}

    def __getstate__(self) -> dict[str, Any]:
        # The factorisations hold closures, which cannot be pickled, and are quickly made again.
        return vars(self) | {"_shrinkages": {}}

    @property
    def n_free(self) -> int:
        """The number of scans, less those that the nuisance takes."""
        return len(self.rows) - int(self._nuisance.shape[1])

    @cached_property
    def measurable(self) -> Flags:
        """Which trials the scans can tell something about."""
        seen = self.squares > 0
        return self.squares > _TOO_WEAK * np.median(self.squares[seen]) if seen.any() else seen

    @property
    def mean_diagonal(self) -> float:
        """The theta that shrinks a typical trial halfway, if it overlaps no other."""
        return float(self.squares[self.measurable].mean())

    def clean(self, values: Floats) -> Floats:
        """Whiten series (scans, columns) and remove the nuisance from them."""
        return without(self._nuisance, self._whiten(values))

    def on_raw_scans(self, operator: Floats) -> Floats:
        """Turn a matrix that acts on clean series into one that acts on raw ones."""
        return self._whiten(without(self._nuisance, operator.T), transposed=True).T

    def shrinkage(self, centre: Centre) -> "Shrinkage":
        """Return the operators toward one centre."""
        if centre not in self._shrinkages:
            self._shrinkages[centre] = Shrinkage(self, centre)
        return self._shrinkages[centre]

    def lss(self, conditions: Indices | None = None) -> Floats:
        """Return LSS: each trial beside one regressor for the others (of each condition)."""
        if conditions is None:
            conditions = np.zeros(len(self.squares), np.intp)
        # The trial and the sums over all trials span the same space. Its beta is then its
        # condition's, plus the coefficient of the part of it that the sums do not explain.
        sums = self.rows @ (conditions[:, None] == np.arange(conditions.max() + 1))
        pooled = _least_squares(sums)
        overlap = pooled @ self.rows  # (conditions, trials)
        own = self.rows - sums @ overlap
        own_squares = column_squares(own)
        gain = np.divide(
            1 - overlap[conditions, np.arange(len(conditions))], own_squares,
            out=np.zeros_like(own_squares), where=own_squares > _ROUNDING * self.squares,
        )  # fmt: skip
        return pooled[conditions] + (own * gain).T

    def lsa(self) -> Floats:
        """Return least squares. Trials that cannot be told apart share their response evenly."""
        return _least_squares(self.rows)

    def variance_inflation(self) -> Floats:
        """Return how many times overlap multiplies each trial's variance under LSA."""
        operator = self.lsa()
        identified = np.einsum("ts,st->t", operator, self.rows) > 1 - 1e-3
        return np.where(identified, self.squares * column_squares(operator.T), np.inf)

    def _whiten(self, values: Floats, *, transposed: bool = False) -> Floats:
        if self._factor is None or not values.size:
            return values
        return scipy.linalg.solve_triangular(
            self._factor, values, lower=True, trans=int(transposed), check_finite=False
        )


class Shrinkage:
    """The operators from least squares to one centre, through one factorisation."""

    def __init__(self, design: CleanDesign, centre: Centre) -> None:
        self._design = design
        rows, ones = design.rows, np.ones_like(design.squares)
        self._basis = mean_basis(rows) if centre == "mean" else ridge_basis(rows, ones)
        vectors = self._basis.vectors
        self.centre = design.lss() if centre == "lss" else np.zeros(rows.T.shape)
        # operator(theta) = centre + loadings @ (kept(theta)[:, None] * surprise)
        self.loadings = self._basis.to_coef(np.eye(vectors.shape[1])).T  # (trials, rank)
        self.surprise = vectors.T - (vectors.T @ rows) @ self.centre  # (rank, scans)

    def kept(self, thetas: Floats) -> Floats:
        """Return the share of each surprise that each theta keeps: (thetas, rank)."""
        return self._basis.shrinkage(thetas)

    def operator(self, theta: float) -> Floats:
        """Return the matrix that acts on clean series."""
        return self.centre + (self.loadings * self.kept(np.array([theta]))) @ self.surprise

    def betas(self, thetas: Floats, series: Floats) -> Floats:
        """Return the betas of clean `series` at many thetas: (thetas, trials, voxels)."""
        loadings = self.loadings * self.kept(thetas)[:, None]
        return self.centre @ series + loadings @ (self.surprise @ series)

    def expected_errors(self, thetas: Floats, variances: Variances, scored: Flags) -> Floats:
        """Return the expected squared error of the `scored` trials' betas, less a constant."""
        rows, loadings = self._design.rows, self.loadings[scored]
        signal = variances.spread * np.eye(len(scored)) + variances.shared  # the betas' moments
        centre = self._design.on_raw_scans(self.centre[scored])
        surprise = self._design.on_raw_scans(self.surprise)
        noise = scipy.linalg.matmul_toeplitz(variances.autocorrelation, surprise.T)
        response = self.surprise @ rows  # (rank, trials)
        bias = (self.centre @ rows - np.eye(len(scored)))[scored]
        # The error is the centre's plus a sum of loadings, so its square is quadratic in `kept`.
        among = (response @ signal @ response.T + surprise @ noise) * (loadings.T @ loadings)
        with_centre = ((bias @ signal @ response.T + centre @ noise) * loadings).sum(axis=0)
        kept = self.kept(thetas)
        return ((kept @ among) * kept).sum(axis=1) + 2 * kept @ with_centre


def mean_basis(rows: Floats) -> RidgeBasis:
    """Factorise for a penalty on each trial's distance from the mean of all trials."""
    n_trials = rows.shape[1]
    rotation = scipy.linalg.helmert(n_trials, full=True).T  # its first column is constant
    return MatrixPenalty(rotation, np.append(np.inf, np.ones(n_trials - 1))).basis(rows)


def _least_squares(columns: Floats) -> Floats:
    basis = ridge_basis(columns, 1 / standard_deviations(column_squares(columns), 1.0))
    return basis.to_coef(basis.vectors).T
