"""Gaussian problems: ridge in closed form, and the rest handed to the iterative solvers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers.design import Design, centre_in_place
from robust_priors.solvers.lanczos import lanczos_path
from robust_priors.solvers.path import Path, Stopping
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.ridge import Ridge
from robust_priors.solvers.sample import Sample
from robust_priors.solvers.sparse import SparseRows

if TYPE_CHECKING:
    from robust_priors.solvers.elastic_net import ElasticNet


@dataclass(frozen=True)
class LeastSquares:
    """Minimise `|residual - design.rows @ coef|**2 / 2` plus a penalty."""

    design: Design
    residual: Floats  # the response less its offset and `level`, weighted as `design.rows` is
    level: float  # the intercept when every coefficient is zero

    @classmethod
    def of(cls, design: Design, sample: Sample, index: Indices, response: int) -> "LeastSquares":
        """Pose the problem on the rows `index`, whose uncompressed design is given."""
        weights = sample.weights[index]
        y = sample.y[response][index] - sample.offset[response][index]
        level = float(centre_in_place(y, weights)) if sample.fit_intercept else 0.0
        return cls(design, y * np.sqrt(weights), level)

    def residual_about(self, centre: Floats) -> Floats:
        """Return what is left of the residual with the coefficients at `centre`."""
        return self.residual - self.design.rows @ centre if centre.any() else self.residual

    def ridge_path(self, ridge: Ridge, centre: Floats, thetas: Floats, stopping: Stopping) -> Path:
        """Solve at every theta at once."""
        residual = self.residual_about(centre)
        if isinstance(self.design.rows, SparseRows):
            found = lanczos_path(ridge, residual, thetas, stopping.times(self._unit))
            if found is None:
                return self.elastic_net(centre, ridge.penalty, stopping).path(thetas).about(centre)
            coef, n_steps = found
        else:
            coef, n_steps = ridge.least_squares(residual, thetas), 1
        level, n_iter = np.full(len(thetas), self.level), np.full(len(thetas), n_steps)
        return Path(coef, level, n_iter, np.zeros_like(n_iter)).about(centre)

    def elastic_net(self, centre: Floats, penalty: Penalty, stopping: Stopping) -> "ElasticNet":
        """Pose the problem with an L1 term or bounds."""
        # Importing numba takes longer than most Gaussian ridge fits do.
        from robust_priors.solvers.derivatives import GAUSSIAN, Responses
        from robust_priors.solvers.elastic_net import ElasticNet

        rows = self.design.rows
        # Dense columns are centred already, and sparse ones only by way of an intercept.
        implicit = isinstance(rows, SparseRows) and bool(rows.origin.any())
        roots = rows.root_weights if implicit else np.ones(len(self.residual))
        y = self.residual / roots
        responses = Responses(GAUSSIAN, y, rows @ centre / roots, roots)
        return ElasticNet(
            self.design, responses, penalty, self.level, implicit, stopping.times(self._unit)
        )

    def unpenalised(self, vectors: Floats) -> Floats:
        """Return the best coordinates along orthonormal `vectors`."""
        return self.residual @ vectors

    def softened(self) -> "LeastSquares":
        """Return the problem itself: its unpenalised fits are always finite."""
        return self

    @property
    def _unit(self) -> float:
        """The response's root mean square, to which tolerances are relative."""
        return float(np.sqrt(self.residual @ self.residual / self.design.total_weight)) or 1.0
