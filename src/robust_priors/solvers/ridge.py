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
    svd_noise,
)
from robust_priors.solvers.design import WELL_RESOLVED, Design
from robust_priors.solvers.penalty import Penalty

# Spreads whose ratios differ by less than this share had the same slack.
_SAME_SLACK = 1e-12


@dataclass(frozen=True)
class Ridge:
    """The penalty `theta / 2 * sum_j (d_j / spread_j)**2`, or a matrix's, on a design."""

    design: Design
    spread: Floats | MatrixPenalty  # infinite for a free column
    even: "Ridge | None" = None  # the same without its slack, if an earlier prior has used that

    @cached_property
    def basis(self) -> RidgeBasis:
        """The factorisation that serves every theta, centre and response."""
        if isinstance(self.spread, MatrixPenalty):
            return self.spread.basis(self.design.rows)
        return ridge_basis(self.design.rows, self.spread)

    @cached_property
    def penalty(self) -> Penalty:
        """A diagonal penalty, as the elastic-net solvers take it."""
        l2 = cast(Floats, self.spread) ** -2
        return Penalty(np.zeros_like(l2), l2, np.full_like(l2, -np.inf), np.full_like(l2, np.inf))

    @property
    def holds_every_column(self) -> bool:
        """Whether the penalty is diagonal, and leaves no column free."""
        return not isinstance(self.spread, MatrixPenalty) and self.spread.max() < np.inf

    def steadies(self, theta: float) -> bool:
        """Tell whether a diagonal penalty alone makes the problem at `theta` well conditioned."""
        if not self.holds_every_column:
            return False
        return bool(
            WELL_RESOLVED * (self.design.squares @ cast(Floats, self.spread) ** 2) < theta < np.inf
        )

    def least_squares(self, response: Floats, thetas: Floats) -> Floats:
        """Return the coefficients (thetas, columns) that best fit `response` on dense rows."""
        if len(thetas) == 1 and self.steadies(thetas[0]):
            return self._by_cholesky(response, thetas[0])[None]
        if self.even is not None and self.holds_every_column:
            slack = cast(Floats, self.spread) / cast(Floats, self.even.spread)
            loose = np.flatnonzero(slack > (1 + _SAME_SLACK) * slack.min())
            # An update costs an SVD of the loose columns at each theta.
            if 0 < np.sqrt(len(thetas)) * len(loose) <= min(self.design.rows.shape):
                return _by_update(self.even, slack, loose, response, thetas)
        return self.basis.to_coef(self.basis.shrinkage(thetas) * (response @ self.basis.vectors))

    def _by_cholesky(self, response: Floats, theta: float) -> Floats:
        rows, spread = self.design.rows, cast(Floats, self.spread)
        wide = rows.shape[1] > rows.shape[0]
        matrix = row_products(rows, spread) if wide else rows.T @ rows * spread * spread[:, None]
        matrix.flat[:: len(matrix) + 1] += theta
        if wide:
            return dposv(matrix.T, response, overwrite_a=True)[1] @ rows * spread**2
        return dposv(matrix.T, response @ rows * spread, overwrite_a=True)[1] * spread


def _by_update(
    even: Ridge, slack: Floats, loose: Indices, response: Floats, thetas: Floats
) -> Floats:
    """Solve through the `even` ridge's basis, where only the `loose` columns have more slack.

    Each of those gets a second coefficient, which carries its extra variance. With the first ones
    profiled out, the second ones solve a small ridge problem on what the even fit leaves over.
    """
    basis, rows, least = even.basis, even.design.rows, slack.min()
    # Small singular values keep their digits when the large columns come first.
    loose = loose[np.argsort(-slack[loose])]
    extra = cast(Floats, even.spread)[loose] * np.sqrt(slack[loose] ** 2 - least**2)
    columns, projection = basis.vectors.T @ (rows[:, loose] * extra), response @ basis.vectors
    even_thetas = thetas / least**2
    second = np.zeros((len(thetas), len(loose)))
    for t in np.flatnonzero(thetas < np.inf):
        root_left_over = (1 + basis.eigenvalues / even_thetas[t]) ** -0.5
        left, singular, right = np.linalg.svd(
            root_left_over[:, None] * columns, full_matrices=False
        )
        gains = (singular > svd_noise(rows) * singular[:1]) * singular / (singular**2 + thetas[t])
        second[t] = ((root_left_over * projection) @ left * gains) @ right
    coef = basis.to_coef(basis.shrinkage(even_thetas) * (projection - second @ columns.T))
    coef[:, loose] += second * extra
    return coef
