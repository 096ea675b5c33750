"""One response on one set of rows, whatever its family."""

from typing import TYPE_CHECKING, Protocol

from robust_priors._typing import Floats, Indices
from robust_priors.solvers.design import Design, weighted_design
from robust_priors.solvers.families import Family
from robust_priors.solvers.gram_totals import GramTotals
from robust_priors.solvers.least_squares import LeastSquares
from robust_priors.solvers.path import Path, Stopping
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.ridge import Ridge
from robust_priors.solvers.sample import Sample

if TYPE_CHECKING:
    from robust_priors.solvers.elastic_net import ElasticNet


class Problem(Protocol):
    """What priors and cross-validation may ask of a family."""

    @property
    def design(self) -> Design:
        """The columns, which all responses of a sample share."""

    @property
    def residual(self) -> Floats:
        """What the intercept and offset leave unexplained, row by row of the design."""

    def residual_about(self, centre: Floats) -> Floats:
        """Return the same, with the coefficients at `centre`."""

    def ridge_path(self, ridge: Ridge, centre: Floats, thetas: Floats, stopping: Stopping) -> Path:
        """Fit with the penalty of `ridge` about `centre`, at each theta from 0 to inf."""

    def elastic_net(self, centre: Floats, penalty: Penalty, stopping: Stopping) -> "ElasticNet":
        """Pose the problem with `penalty` on the distances from `centre`."""

    def unpenalised(self, vectors: Floats) -> Floats:
        """Return finite, unpenalised coordinates along orthonormal `vectors` (rows, k)."""

    def softened(self) -> "Problem":
        """Return the problem with a response that no coefficients can separate."""


class Poser:
    """Poses a sample's problems on subsets of its rows, sharing the work that they share."""

    def __init__(self, sample: Sample, n_folds: int = 0, n_jobs: int | None = None) -> None:
        self.sample = sample
        subtracting = sample.family is Family.GAUSSIAN and GramTotals.pays_for(sample, n_folds)
        self._totals = GramTotals(sample, n_jobs) if subtracting else None

    def problems(self, index: Indices) -> list[Problem]:
        """Return one problem for each response, on the rows `index`."""
        if self._totals and (compressed := self._totals.problem(index)):
            return [compressed]
        return uncompressed_problems(self.sample, index)


def uncompressed_problems(sample: Sample, index: Indices) -> list[Problem]:
    """Return one problem for each response, whose design has a row for each of `index`."""
    design = weighted_design(sample.X, index, sample.weights[index], centred=sample.fit_intercept)
    responses = range(len(sample.y))
    if sample.family is Family.GAUSSIAN:
        return [LeastSquares.of(design, sample, index, response) for response in responses]
    # Importing numba takes longer than most Gaussian fits do.
    from robust_priors.solvers.glm import Glm

    return [Glm.of(design, sample, index, response) for response in responses]
