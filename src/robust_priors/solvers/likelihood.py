"""Problems of any family but the Gaussian, all of which go to Newton's method."""

from dataclasses import dataclass, replace

import numpy as np

from robust_priors._caching import cached_property
from robust_priors._typing import Floats, Indices
from robust_priors.losses import Loss
from robust_priors.solvers.block import Block
from robust_priors.solvers.design import Design
from robust_priors.solvers.model import Model
from robust_priors.solvers.objective import residuals
from robust_priors.solvers.path import Path, Status, Stopping
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.problem import Problem
from robust_priors.solvers.ridge_path import unpenalised_fit
from robust_priors.solvers.sample import Sample

# Priors are learned to full precision, whatever the tolerance of the paths toward them.
_EXACTLY = Stopping(tol=1e-9)
_SETTLED = {Status.CONVERGED, Status.ROUNDING}
# Where no smoothing keeps a score finite, its root mean square gets a normal prior of this scale.
_WIDEST_SCORE = 2.5


@dataclass(frozen=True)
class Likelihood(Problem):
    """Minimise half a deviance plus a penalty."""

    design: Design
    loss: Loss
    offset: Floats  # (predictors, rows)
    root_weights: Floats
    fit_intercept: bool
    n_observations: float

    @classmethod
    def of(cls, design: Design, sample: Sample, index: Indices) -> "Likelihood":
        """Pose the problem on the rows `index`, whose design is given."""
        loss, offset = sample.loss.take(index), sample.offset.take(index, axis=1)
        n_observations = design.total_weight * sample.observations_per_weight
        intercept = sample.fit_intercept and loss.has_intercept
        problem = cls(design, loss, offset, np.sqrt(loss.weights), intercept, n_observations)
        return problem.smoothed() if intercept and not loss.has_finite_intercepts else problem

    @cached_property
    def residual(self) -> Floats:  # type: ignore[override]
        return self.residual_about(np.zeros(1))

    def residual_about(self, centre: Floats) -> Floats:
        model = self.model(centre)
        eta = model.offset
        if self.fit_intercept and (self.offset.any() or centre.any()):
            block = Block.of(model.root_weights, np.empty((len(self.root_weights), 0)), 1.0)
            intercept = unpenalised_fit(model, block, _EXACTLY).intercept[0]
            eta = eta + (intercept - model.intercept)[:, None]
        return residuals(self.loss, eta) * self.root_weights

    def unpenalised(self, vectors: Floats) -> Floats:
        columns = np.empty((len(vectors), 1 + vectors.shape[1], vectors.shape[2]))
        columns[:, 0], columns[:, 1:] = self.root_weights, vectors
        block = Block(columns, np.vecdot(vectors, vectors))
        path = unpenalised_fit(self._null_model, block, _EXACTLY)
        if path.status[0] not in _SETTLED and self.smoothed().loss is not self.loss:
            path = unpenalised_fit(self.smoothed()._null_model, block, _EXACTLY)
        if path.status[0] not in _SETTLED:
            theta = np.array([1 / (self.n_observations * _WIDEST_SCORE**2)])
            path = self._null_model.solve(block, Penalty.ridge(1.0), theta, _EXACTLY)
        return path.coef[0]

    def smoothed(self) -> "Likelihood":
        return self._smoothed

    def with_dispersion_of(self, path: Path) -> "Likelihood":
        """Return the problem with the dispersion that suits a path's last solution best."""
        scores = self.design.scores(path.coef[-1]) / self.root_weights
        dispersion = self.loss.dispersion(self.offset + scores + path.intercept[-1, :, None], 1.0)
        return replace(self, loss=self.loss._replace(extras=dispersion))

    def model(self, centre: Floats) -> Model:
        if not centre.any():
            return self._null_model
        return self._model(self.offset + self.design.scores(centre) / self.root_weights)

    @cached_property
    def _smoothed(self) -> "Likelihood":
        return replace(self, loss=self.loss.smoothed(self.n_observations))

    @cached_property
    def _null_model(self) -> Model:
        return self._model(self.offset)

    @cached_property
    def _information(self) -> float:
        return self.loss.information * self.design.total_weight

    def _model(self, offset: Floats) -> Model:
        intercept = (
            self.loss.null_intercepts(offset) if self.fit_intercept else np.zeros(len(offset))
        )
        return Model(
            self.loss, offset + intercept[:, None], self.root_weights, intercept,
            self.fit_intercept, self.design.total_weight, self._information,
        )  # fmt: skip
