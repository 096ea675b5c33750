"""Newton steps by conjugate gradients, for ridge on columns too many to factorise."""

import math
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats
from robust_priors.solvers.compiled import inlined
from robust_priors.solvers.objective import Iterate, Objective
from robust_priors.solvers.vectors import add_scaled, inner, weighted_inner

# A step cuts the residual by its own length, since the quadratic model errs by that share. These
# are the limits on the cut.
_DEEPEST_CUT, _LEAST_CUT = 0.01, 0.3
_MOST_PASSES_PER_STEP = 1000
# A tolerance below this is tight.
_TIGHT = 5e-6


class _Caution(NamedTuple):
    """How far the gap is trusted to have closed."""

    aim: float  # the share of the tolerance to which a step is solved
    model_error: float  # the gap after a step is taken to be this times its squared length
    least_curvature: float  # of any direction, as a share of that of its columns


# A tight tolerance is met by a bound, and is passed as far as a factorisation's last step passes
# it. A loose one, which only folds have, is met by an estimate.
_STRICT, _EASY = _Caution(0.02, 1e30, 1e-6), _Caution(0.5, 3.0, 0.03)


class ConjugateGradients(NamedTuple):
    """A workspace, and a budget."""

    vectors: Floats  # (5, coordinates)
    passes_left: Floats  # (1,): over the rows. Once they are spent, steps fail.
    caution: _Caution

    @classmethod
    def of(
        cls, objective: Objective, tol: float, passes_left: Floats | None, *, collinear: bool
    ) -> "ConjugateGradients":
        """Allocate for an objective without an L1 term, whose only bounds pin a coordinate."""
        caution = _STRICT if tol < _TIGHT else _EASY
        if collinear:
            caution = caution._replace(least_curvature=_STRICT.least_curvature)
        if objective.is_quadratic and tol >= _TIGHT:
            caution = caution._replace(model_error=0.0)
        budget = np.array([np.inf]) if passes_left is None else passes_left
        return cls(np.zeros((5, len(objective.mean_squares))), budget, caution)

    def step(
        self, objective: Objective, iterate: Iterate, theta: float, tol: float, contraction: float
    ) -> tuple[float, float]:
        _, l2, lower, upper = objective.penalty
        residual, direction, product = self.vectors[0], self.vectors[1], self.vectors[2]
        # One over the Hessian's diagonal, roughly; and one over the least curvature, which turns a
        # residual into a bound on the Newton decrement that is left.
        preconditioner, worst_case = self.vectors[3], self.vectors[4]
        curvature, width = iterate.progress[0].curvature, len(residual) // len(iterate.eta)
        for j in range(len(residual)):
            own, ridge = objective.mean_squares[j] * curvature, theta * l2[j]
            free = lower[j] < upper[j]
            preconditioner[j] = 1 / (own + ridge) if free else 0.0
            least = self.caution.least_curvature * own + ridge if j % width else own
            worst_case[j] = 1 / least if free else 0.0
            residual[j], direction[j] = -iterate.gradient[j] - ridge * iterate.x[j], 0.0
        decrement, gap, previous = 0.0, np.inf, np.inf
        first = weighted_inner(residual, residual, preconditioner)
        for _ in range(_MOST_PASSES_PER_STEP):
            square = weighted_inner(residual, residual, preconditioner)
            unsolved = math.sqrt(weighted_inner(residual, residual, worst_case) / curvature)
            length = math.sqrt(decrement / curvature)
            unmodelled = length * min(self.caution.model_error * length, 1.0)
            gap, cut = unsolved + unmodelled, min(max(length, _DEEPEST_CUT), _LEAST_CUT)
            step_again = unmodelled > tol / 2 and not objective.is_quadratic
            if not unsolved > self.caution.aim * tol or (step_again and square <= cut**2 * first):
                break
            self.passes_left[0] -= 1
            if self.passes_left[0] < 0:
                return decrement, np.inf
            for j in range(len(residual)):
                direction[j] = preconditioner[j] * residual[j] + square / previous * direction[j]
                product[j] = theta * l2[j] * direction[j]
            _add_hessian_product(objective, iterate, direction, product)
            share, previous = square / inner(direction, product), square
            add_scaled(iterate.x, direction, share)
            add_scaled(residual, product, -share)
            decrement += share * square
        return decrement, gap


@inlined
def _add_hessian_product(
    objective: Objective, iterate: Iterate, direction: Floats, product: Floats
) -> None:
    """Add the loss's Hessian at the last evaluation, times `direction`, to `product`."""
    n_predictors, n_rows = iterate.eta.shape
    width = len(direction) // n_predictors
    for start in range(0, n_rows, objective.block_rows):
        rows = slice(start, start + objective.block_rows)
        for k in range(n_predictors):
            moves = iterate.workspace[k, rows]
            moves.fill(0.0)
            objective.columns.combine(k, start, direction[k * width : (k + 1) * width], moves)
        for target in range(n_predictors):
            change = iterate.row_gradient[target, rows]
            change.fill(0.0)
            for k in range(n_predictors):
                objective.loss.add_hessian_product(
                    rows, iterate.curvature, k, iterate.workspace[k, rows], target, change
                )
            objective.columns.project(
                target, start, change, product[target * width : (target + 1) * width]
            )
