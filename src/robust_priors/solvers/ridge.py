"""A design with an L2 penalty, which is factorised only if a solver asks for it."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.linalg.lapack import dposv

from robust_priors._caching import cached_property
from robust_priors._typing import Floats
from robust_priors.solvers.basis import MatrixPenalty, RidgeBasis, ridge_basis, row_products
from robust_priors.solvers.design import WELL_RESOLVED, Design
from robust_priors.solvers.penalty import Penalty


@dataclass(frozen=True)
class Ridge:
    """The penalty `theta / 2 * sum_j (d_j / spread_j)**2`, or a matrix's, on a design."""

    design: Design
    spread: Floats | MatrixPenalty  # infinite for a free column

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

    def solve(self, response: Floats, theta: float) -> Floats:
        """Return the least-squares coefficients at one theta that `steadies` the problem."""
        rows, spread = self.design.rows, cast(Floats, self.spread)
        wide = rows.shape[1] > rows.shape[0]
        matrix = row_products(rows, spread) if wide else rows.T @ rows * spread * spread[:, None]
        matrix.flat[:: len(matrix) + 1] += theta
        if wide:
            return dposv(matrix.T, response, overwrite_a=True)[1] @ rows * spread**2
        return dposv(matrix.T, response @ rows * spread, overwrite_a=True)[1] * spread
