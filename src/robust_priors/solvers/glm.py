"""Logistic and Poisson problems, handed to the iterative solvers."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robust_priors._caching import cached_property
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.solvers.basis import MatrixPenalty
from robust_priors.solvers.derivatives import Responses
from robust_priors.solvers.design import Design, stack
from robust_priors.solvers.elastic_net import ElasticNet
from robust_priors.solvers.families import Family
from robust_priors.solvers.newton import MANY_COLUMNS, Coordinates, newton_path
from robust_priors.solvers.path import Path, Solutions, Status, Stopping
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.ridge import Ridge
from robust_priors.solvers.sample import Sample
from robust_priors.solvers.sparse import SparseRows

# Priors are learned to full precision, whatever the tolerance of the paths toward them.
_EXACTLY = Stopping(tol=1e-9)
# Rounding blurs a slope by up to this share of the mean count.
_SLOPE_NOISE = 1e-12


class _Unknowns(NamedTuple):
    """The intercept, and then the coefficients or the coordinates of a basis."""

    columns: Floats  # (unknowns, rows)
    mean_squares: Floats
    stiffness: Floats

    def take(self, chosen: Flags | slice) -> "_Unknowns":
        return _Unknowns._make(part[chosen] for part in self)


@dataclass(frozen=True)
class Glm:
    """Minimise half the binomial or Poisson deviance plus a penalty."""

    design: Design
    family: Family
    y: Floats
    offset: Floats
    root_weights: Floats
    fit_intercept: bool
    observations_per_weight: float

    @classmethod
    def of(cls, design: Design, sample: Sample, index: Indices, response: int) -> "Glm":
        """Pose the problem on the rows `index`, whose design is given."""
        problem = cls(
            design,
            sample.family,
            sample.y[response][index],
            sample.offset[response][index],
            np.sqrt(sample.weights[index]),
            sample.fit_intercept,
            sample.observations_per_weight,
        )
        # A fold that lacks a class, or any count, has no finite intercept.
        y = problem.y
        lacking = not y.any() or (sample.family is Family.BINOMIAL and y.all())
        return problem.softened() if lacking and sample.fit_intercept else problem

    @cached_property
    def residual(self) -> Floats:
        """The response less its mean when all coefficients are zero, weighted as the rows are."""
        level = self._solve_unpenalised(np.empty((len(self.y), 0)), _EXACTLY).x[0, 0]
        mean = self.family.mean(self.offset + level)
        return (self.y - mean) * self.root_weights

    def residual_about(self, centre: Floats) -> Floats:
        """Return the same, with the coefficients at `centre`."""
        return self._about(centre).residual

    def ridge_path(self, ridge: Ridge, centre: Floats, thetas: Floats, stopping: Stopping) -> Path:
        """Solve from the largest theta to the smallest, each start drawn from the last."""
        if isinstance(self.design.rows, SparseRows):
            return self.elastic_net(centre, ridge.penalty, stopping).path(thetas).about(centre)
        design, shifted = self.design, self._about(centre)
        if design.stacked is not None and _needs_no_basis(ridge, thetas / max(self._mean, 1.0)):
            unknowns = self._unknowns(design.stacked, design.squares, ridge.penalty.l2)
            x, n_iter, status = shifted._path(unknowns, thetas, stopping)
            coef = x[:, 1:]
        else:
            basis = ridge.basis
            stiffness = np.concatenate([np.zeros(basis.n_free), 1 / basis.eigenvalues])
            unknowns = self._unknowns(stack(self.root_weights, basis.vectors), 1.0, stiffness)
            x, n_iter, status = shifted._path(unknowns, thetas, stopping)
            coef = basis.to_coef(x[:, 1:])
        return Path(coef, x[:, 0], n_iter, status).about(centre)

    def elastic_net(self, centre: Floats, penalty: Penalty, stopping: Stopping) -> ElasticNet:
        """Pose the problem with an L1 term or bounds."""
        shifted = self._about(centre)
        level = shifted._first_level()
        responses = self._responses(shifted.offset + level)
        if self.family is Family.POISSON:
            # This solver's tolerance bounds slopes, which come in the units of the counts.
            tol = stopping.tol * min(self._mean or 1.0, 1.0)
            stopping = replace(stopping, tol=max(tol, _SLOPE_NOISE * self._mean))
        return ElasticNet(self.design, responses, penalty, level, self.fit_intercept, stopping)

    def unpenalised(self, vectors: Floats) -> Floats:
        """Return the most likely coordinates along orthonormal `vectors`.

        Where they separate the classes those are infinite, and the labels are softened.
        """
        solutions, _, status = self._solve_unpenalised(vectors, _EXACTLY)
        if status[0] != Status.CONVERGED:
            solutions = self.softened()._solve_unpenalised(vectors, _EXACTLY)[0]
        return solutions[0, 1:]

    def softened(self) -> "Glm":
        """Return the problem with Platt's labels, as if each class had one row of each kind more.

        No coefficients separate those labels. Counts share one more event among all rows.
        """
        observations = self.design.total_weight * self.observations_per_weight
        if self.family is Family.POISSON:
            return replace(self, y=self.y + 1 / observations)
        positives = observations * self._mean
        low, high = 1 / (observations - positives + 2), 1 - 1 / (positives + 2)
        return replace(self, y=low + (high - low) * self.y)

    @cached_property
    def _mean(self) -> float:
        return float(self.root_weights**2 @ self.y) / self.design.total_weight

    def _unknowns(
        self, columns: Floats, squares: Floats | float, stiffness: Floats | float
    ) -> _Unknowns:
        """Describe the columns below the intercept's by their sums of squares and stiffness."""
        unknowns = _Unknowns(columns, np.ones(len(columns)), np.zeros(len(columns)))
        unknowns.mean_squares[1:] = squares / self.design.total_weight
        unknowns.stiffness[1:] = stiffness
        return unknowns

    def _solve_unpenalised(self, vectors: Floats, stopping: Stopping) -> Solutions:
        unknowns = self._unknowns(stack(self.root_weights, vectors), 1.0, 0.0)
        return self._solve(unknowns, np.zeros(1), stopping)

    def _path(self, unknowns: _Unknowns, thetas: Floats, stopping: Stopping) -> Solutions:
        """Solve at thetas from 0 to inf, in any order."""
        x, n_iter, status = Solutions.empty(len(thetas), len(unknowns.columns))
        order = np.argsort(-thetas)
        n_infinite = np.count_nonzero(thetas == np.inf)
        at_prior, finite = order[:n_infinite], order[n_infinite:]
        if at_prior.size:
            free = unknowns.stiffness == 0
            found = self._solve(unknowns.take(free), np.zeros(1), stopping)
            x[at_prior[:, None], free], n_iter[at_prior], status[at_prior] = found
        if finite.size:
            found = self._solve(unknowns, thetas[finite], stopping)
            x[finite], n_iter[finite], status[finite] = found
        return Solutions(x, n_iter, status)

    def _solve(self, unknowns: _Unknowns, thetas: Floats, stopping: Stopping) -> Solutions:
        """Solve at finite, decreasing thetas."""
        solved = unknowns if self.fit_intercept else unknowns.take(slice(1, None))
        out = Solutions.empty(len(thetas), len(solved.columns))
        if self.fit_intercept:
            out.x[0, 0] = self._first_level()
        # Without an offset or columns, that first level is the best one.
        if len(unknowns.columns) > 1 or (self.fit_intercept and self.offset.any()):
            rate = min(self._mean, 1 - self._mean) if self.family is Family.BINOMIAL else self._mean
            may_separate = not unknowns.stiffness[1:].all()
            coordinates = Coordinates(*solved, may_separate, rate * self.design.total_weight)
            # Large counts turn a small error in the linear predictor into a steep slope.
            stopping = stopping.times(max(self._mean, 1.0) ** -0.5)
            newton_path(coordinates, self._responses(self.offset), thetas, stopping, out)
        return out if self.fit_intercept else out._replace(x=np.insert(out.x, 0, 0.0, axis=1))

    def _about(self, centre: Floats) -> "Glm":
        if not centre.any():
            return self
        return replace(self, offset=self.offset + self.design.rows @ centre / self.root_weights)

    def _responses(self, offset: Floats) -> Responses:
        return Responses(int(self.family), self.y, offset, self.root_weights)

    def _first_level(self) -> float:
        """Return an intercept from which Newton's method finds its way quickly."""
        weights = self.root_weights**2 / self.design.total_weight
        if not self.fit_intercept:
            return 0.0
        if self.family is Family.BINOMIAL:
            odds = self._mean / (weights @ (1 - self.y))
            return float(np.log(odds) - weights @ self.offset)
        top = self.offset.max()
        return float(np.log((self._mean or 1.0) / (weights @ np.exp(self.offset - top))) - top)


def _needs_no_basis(ridge: Ridge, thetas: Floats) -> bool:
    """Tell whether Newton's method is sound and quick on the columns as they are.

    `thetas` are relative to the curvature of a typical row.
    """
    if isinstance(ridge.spread, MatrixPenalty):
        return False
    if len(ridge.spread) >= MANY_COLUMNS:
        # Along a path, conjugate gradients earn back what orthonormal columns cost.
        return len(thetas) == 1 and ridge.steadies(thetas[0])
    return ridge.steadies(thetas.min()) or ridge.design.is_well_conditioned
