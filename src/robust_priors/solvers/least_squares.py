"""Gaussian problems: dense ridge in closed form, and the rest by Newton's method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.losses import Gaussian
from robust_priors.solvers.design import Design, centre_in_place
from robust_priors.solvers.path import Enough, Path, Stopping
from robust_priors.solvers.problem import Problem
from robust_priors.solvers.ridge import Ridge
from robust_priors.solvers.sample import Sample

if TYPE_CHECKING:
    from robust_priors.solvers.model import Model


@dataclass(frozen=True)
class LeastSquares(Problem):
    """Minimise `|residual - design.rows @ coef|**2 / 2` plus a penalty.

    Priors can be learned for several targets at once, each in the place of a linear predictor.
    """

    design: Design
    residual: Floats
    intercept: Floats  # (targets,): when every coefficient is zero

    @classmethod
    def of(cls, design: Design, sample: Sample, index: Indices) -> "LeastSquares":
        """Pose the problem on the rows `index`, whose uncompressed design is given."""
        weights = sample.weights[index]
        y = sample.y.take(index, axis=1)
        if sample.has_offset:
            y -= sample.offset[:, index]
        intercept = centre_in_place(y.T, weights) if sample.fit_intercept else np.zeros(len(y))
        if (weights != 1).any():
            y *= np.sqrt(weights)
        return cls(design, y, intercept)

    def residual_about(self, centre: Floats) -> Floats:
        return self.residual - self.design.scores(centre) if centre.any() else self.residual

    def unpenalised(self, vectors: Floats) -> Floats:
        return np.vecdot(vectors, self.residual[..., None, :])

    def smoothed(self) -> "LeastSquares":
        return self

    def model(self, centre: Floats) -> "Model":
        from robust_priors.solvers.model import Model

        design, n_rows = self.design, self.residual.shape[1]
        # Dense columns are centred already, and sparse ones only by way of an intercept.
        roots = np.full(n_rows, np.sqrt(design.total_weight / n_rows))
        roots = design.rows.root_weights if design.is_sparse else roots
        spread = np.sqrt(np.vdot(self.residual, self.residual) / design.total_weight)
        return Model(
            Gaussian(self.residual / roots, roots**2), design.scores(centre) / roots, roots,
            self.intercept, design.is_sparse and bool(design.rows.origin.any()),
            design.total_weight, design.total_weight, float(spread) or 1.0,
        )  # fmt: skip

    def ridge_path(
        self, ridges: Sequence[Ridge], centre: Floats, thetas: Floats, stopping: Stopping,
        enough: Enough | None = None,
    ) -> Path:  # fmt: skip
        if self.design.is_sparse:
            return super().ridge_path(ridges, centre, thetas, stopping, enough)
        coef = ridges[0].least_squares(self.residual_about(centre)[0], thetas)
        path = Path.exact(coef[:, None], self.intercept)
        if enough:
            enough(path)
        return path
