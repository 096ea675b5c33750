"""A design with an L2 penalty, which is factorised only if a solver asks for it."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.linalg.lapack import dposv

from robust_priors._caching import cached_property
from robust_priors._typing import Floats, Indices
from robust_priors.solvers.basis import (
    MatrixPenalty,
    RidgeBasis,
    ridge_basis,
    row_products,
)
from robust_priors.solvers.design import WELL_RESOLVED, Design

# Prior scales whose ratios differ by less than this share had the same slack.
_SAME_SLACK = 1e-12
# A theta above this share of the largest column leaves five digits to twin columns' difference.
_POSING_SHARE = 1e-11
# So many columns with more slack than the rest are always quicker to update for than to factorise.
_FEW_LOOSE = 24
# Below this many entries a factorisation is quick, and more exact than conjugate gradients.
_WORTH_ITERATING = 100_000
# A factorisation costs this many passes for each column of a tall design. The eigenvectors of a
# square one cost this many times as much again.
_PASSES_PER_COLUMN, _EIGEN_COST = 0.6, 4.0


@dataclass(frozen=True)
class Ridge:
    """The penalty `theta / 2 * sum_j (d_j / spread_j)**2`, or a matrix's, on a design."""

    design: Design
    prior_scale: Floats | MatrixPenalty  # infinite for a free column
    even: "Ridge | None" = None  # the same without its slack, if it has one

    @cached_property
    def basis(self) -> RidgeBasis:
        """The factorisation that serves every theta, centre and response."""
        scale, rows = self.prior_scale, self.design.rows
        # A slack's basis serves one prior, and is as large as X, so the design does not keep it.
        bases = self.design.bases if self.even is None else {}
        key = b"matrix" if isinstance(scale, MatrixPenalty) else scale.tobytes()
        if key not in bases:
            bases[key] = (
                scale.basis(rows) if isinstance(scale, MatrixPenalty) else ridge_basis(rows, scale)
            )
        return bases[key]

    def scale_of(self, columns: Indices) -> Floats:
        """Return the prior scale of some columns under a diagonal penalty."""
        return cast(Floats, self.prior_scale)[columns]

    @cached_property
    def l2(self) -> Floats:
        """The weight of each column in a diagonal penalty."""
        return cast(Floats, self.prior_scale) ** -2

    @cached_property
    def n_free(self) -> int:
        """The number of unpenalised columns or, under a matrix, directions."""
        scale = self.prior_scale
        return int(np.isinf(scale.prior_scale if isinstance(scale, MatrixPenalty) else scale).sum())

    @property
    def is_diagonal(self) -> bool:
        """Whether each column has a penalty of its own."""
        return not isinstance(self.prior_scale, MatrixPenalty)

    @cached_property
    def passes_left(self) -> Floats:
        """What a factorisation costs, in passes over the rows, less what was spent to avoid it."""
        smaller, larger = sorted(self.design.rows.shape)
        if not self.is_diagonal or smaller * larger < _WORTH_ITERATING:
            return np.zeros(1)
        return np.array([_PASSES_PER_COLUMN * smaller * (1 + _EIGEN_COST * smaller / larger)])

    @property
    def resolved_theta(self) -> float:
        """The theta above which the penalty settles what the rows cannot tell of most columns."""
        return (
            10
            * WELL_RESOLVED
            * float(np.median(self.design.squares * cast(Floats, self.prior_scale) ** 2))
        )

    def steadies(self, theta: float) -> bool:
        """Tell whether a diagonal penalty alone makes the problem at `theta` well conditioned."""
        if self.n_free or not self.is_diagonal:
            return False
        return bool(WELL_RESOLVED * (self.design.squares @ (1 / self.l2)) < theta < np.inf)

    def needs_no_basis(self, theta: float) -> bool:
        """Tell whether a Cholesky factor of the columns as they are is accurate down to `theta`."""
        tall = self.design.rows.shape[0] >= self.design.rows.shape[1]
        return (
            tall and self.is_diagonal and (self.steadies(theta) or self.design.is_well_conditioned)
        )

    def least_squares(self, response: Floats, thetas: Floats) -> Floats:
        """Return the coefficients (thetas, columns) that best fit `response` on dense rows."""
        if len(thetas) == 1 and self.steadies(thetas[0]):
            return self._by_cholesky(response, thetas[0])[None]
        if self.even is not None and self.design.bases and not self.n_free:
            scale = cast(Floats, self.prior_scale)
            loose, extra, least = _loose_columns(scale / cast(Floats, self.even.prior_scale))
            # An update costs a small system at each theta, which theta must keep well posed.
            is_posed = thetas[-1] > _POSING_SHARE * (self.design.squares * scale**2).max()
            if is_posed and 0 < len(loose) <= max(_FEW_LOOSE, min(self.design.rows.shape) // 4):
                return _by_update(self.even, loose, extra, least, response, thetas)
        return self.basis.to_coef(self.basis.shrinkage(thetas) * (response @ self.basis.vectors))

    def _by_cholesky(self, response: Floats, theta: float) -> Floats:
        rows, prior_scale = self.design.rows, cast(Floats, self.prior_scale)
        wide = rows.shape[1] > rows.shape[0]
        matrix = (
            row_products(rows, prior_scale)
            if wide
            else rows.T @ rows * prior_scale * prior_scale[:, None]
        )
        matrix.flat[:: len(matrix) + 1] += theta
        if wide:
            return dposv(matrix.T, response, overwrite_a=True)[1] @ rows * prior_scale**2
        return dposv(matrix.T, response @ rows * prior_scale, overwrite_a=True)[1] * prior_scale


def _loose_columns(slack: Floats) -> tuple[Indices, Floats, float]:
    """Return the columns with more than the least slack, their extra slack, and that least one.

    Slacks add in squares.
    """
    least = float(slack.min())
    loose = np.flatnonzero(slack > (1 + _SAME_SLACK) * least)
    return loose, np.sqrt(slack[loose] ** 2 - least**2), least


def _by_update(
    even: Ridge, loose: Indices, extra: Floats, least: float, response: Floats, thetas: Floats
) -> Floats:
    """Solve through the `even` ridge's basis, where only the `loose` columns have more slack.

    Each of those gets a second coefficient, which carries its extra variance. With the first ones
    profiled out, the second ones solve a small ridge problem on what the even fit leaves over.
    """
    basis, rows, extra = even.basis, even.design.rows, extra * even.scale_of(loose)
    columns, projection = basis.vectors.T @ (rows[:, loose] * extra), response @ basis.vectors
    even_thetas = thetas / least**2
    left_over = columns.T / (1 + basis.eigenvalues / even_thetas[:, None, None])
    # Divided by theta, the system at an infinite one is the identity.
    left_over /= thetas[:, None, None]
    systems = left_over @ columns + np.eye(len(loose))
    second = np.linalg.solve(systems, left_over @ projection[:, None])[..., 0]
    coef = basis.to_coef(basis.shrinkage(even_thetas) * (projection - second @ columns.T))
    coef[:, loose] += second * extra
    return coef
