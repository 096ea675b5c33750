"""Newton steps by conjugate gradients, for ridge on columns too many to factorise."""

import math
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats
from robust_priors.solvers.objective import Iterate, Objective, add_hessian_product
from robust_priors.solvers.vectors import add_scaled, inner, weighted_inner

# A step cuts the residual by its own length, since the quadratic model errs by that share. These
# are the limits on the cut.
_DEEPEST_CUT, _LEAST_CUT = 0.01, 0.3
# Every direction is taken to have at least this share of the curvature that its columns have.
_LEAST_CURVATURE_SHARE = 1e-6
_MOST_PASSES_PER_STEP = 1000
# A step aims at this share of the tolerance. Under a tight one it goes as far beyond as the last
# step of a factorisation does, so that results hardly depend on the method.
_LOOSE_OVERSHOOT, _TIGHT_OVERSHOOT, _TIGHT = 0.5, 0.02, 5e-6


class ConjugateGradients(NamedTuple):
    """A workspace, and a budget."""

    vectors: Floats  # (5, coordinates)
    passes_left: Floats  # (1,): over the rows. Once they are spent, steps fail.
    overshoot: float

    @classmethod
    def of(cls, objective: Objective, tol: float, passes_left: Floats | None) -> "ConjugateGradients":
        """Allocate for an objective without an L1 term, whose only bounds pin a coordinate."""
        budget = np.array([np.inf]) if passes_left is None else passes_left
        overshoot = _TIGHT_OVERSHOOT if tol < _TIGHT else _LOOSE_OVERSHOOT
        return cls(np.zeros((5, len(objective.mean_squares))), budget, overshoot)

    def step(
        self, objective: Objective, iterate: Iterate, theta: float, tol: float, contraction: float
    ) -> tuple[float, float]:
        _, l2, lower, upper = objective.penalty
        residual, direction, product = self.vectors[0], self.vectors[1], self.vectors[2]
        # One over the Hessian's diagonal, roughly; and one over the least curvature, which turns a
        # residual into a bound on the decrement that is left, however collinear the columns are.
        preconditioner, worst_case = self.vectors[3], self.vectors[4]
        curvature, width = iterate.progress[0].curvature, len(residual) // len(iterate.eta)
        for j in range(len(residual)):
            own, ridge = objective.mean_squares[j] * curvature, theta * l2[j]
            free = lower[j] < upper[j] and own > 0
            preconditioner[j] = 1 / (own + ridge) if free else 0.0
            least = _LEAST_CURVATURE_SHARE * own + ridge if j % width else own
            worst_case[j] = 1 / least if free else 0.0
            residual[j], direction[j] = -iterate.gradient[j] - ridge * iterate.x[j], 0.0
        goal, decrement = tol**2 * curvature, 0.0
        first, previous = weighted_inner(residual, residual, preconditioner), np.inf
        for _ in range(_MOST_PASSES_PER_STEP):
            square = weighted_inner(residual, residual, preconditioner)
            remaining = weighted_inner(residual, residual, worst_case)
            cut = min(max(math.sqrt(decrement / curvature), _DEEPEST_CUT), _LEAST_CUT)
            enough = decrement > goal and square <= cut**2 * first and not objective.is_quadratic
            if enough or remaining <= self.overshoot**2 * goal:
                break
            self.passes_left[0] -= 1
            if self.passes_left[0] < 0:
                return decrement, np.inf
            for j in range(len(residual)):
                direction[j] = preconditioner[j] * residual[j] + square / previous * direction[j]
                product[j] = theta * l2[j] * direction[j]
            add_hessian_product(objective, iterate, direction, product)
            share, previous = square / inner(direction, product), square
            add_scaled(iterate.x, direction, share)
            add_scaled(residual, product, -share)
            decrement += share * square
        # A quadratic model is exact, so the gap can be that of the step's end.
        gap = remaining if objective.is_quadratic else decrement + remaining
        return decrement, math.sqrt(gap / curvature)
