"""A response on one set of rows, whatever its family."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from robust_priors._typing import Floats
from robust_priors.solvers.design import Design
from robust_priors.solvers.path import Enough, Path, Stopping
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.ridge import Ridge

# These load numba, which takes longer than most Gaussian ridge fits do.
if TYPE_CHECKING:
    from robust_priors.solvers.model import Model
    from robust_priors.solvers.working_sets import WorkingSets


class Problem(ABC):
    """What priors and cross-validation may ask. A `centre` is (predictors, columns)."""

    design: Design
    # (predictors, rows of the design): what the intercept and offset leave unexplained, weighted as
    # the design's rows are.
    residual: Floats

    @abstractmethod
    def residual_about(self, centre: Floats) -> Floats:
        """Return the residual with the coefficients at `centre`."""

    @abstractmethod
    def unpenalised(self, vectors: Floats) -> Floats:
        """Return the best coordinates (predictors, k) along orthonormal or zero `vectors`.

        Those are (predictors or 1, k, rows). Where they separate the classes, the labels are
        smoothed, so that the coordinates are finite.
        """

    @abstractmethod
    def smoothed(self) -> "Problem":
        """Return the problem with a response that no coefficients can separate."""

    @abstractmethod
    def model(self, centre: Floats) -> "Model":
        """Pose the problem for Newton's method, in the distances from `centre`."""

    def ridge_path(
        self, ridges: Sequence[Ridge], centre: Floats, thetas: Floats, stopping: Stopping,
        enough: Enough | None = None,
    ) -> Path:  # fmt: skip
        """Return the distances from `centre` at decreasing thetas, from inf to 0."""
        from robust_priors.solvers.ridge_path import ridge_path

        return ridge_path(self.model(centre), ridges, thetas, stopping, enough)

    def elastic_net(self, centre: Floats, penalty: Penalty, stopping: Stopping) -> "WorkingSets":
        """Pose the problem with an L1 term or bounds on the distances from `centre`."""
        from robust_priors.solvers.working_sets import WorkingSets

        return WorkingSets(self.design, self.model(centre), penalty, stopping)
