"""Newton steps by coordinate descent, for an L1 term or bounds on columns too many to factorise.

Each linear predictor in turn solves a weighted least-squares problem with the Hessian's diagonal,
on sparse columns that are centred implicitly. Sweeps cycle over the coordinates that are off the
centre, and Anderson's extrapolation speeds them where they crawl.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers import cholesky
from robust_priors.solvers.compiled import inlined, subroutine
from robust_priors.solvers.objective import Iterate, Objective, gradient_unit
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.vectors import add_scaled, assign, inner

# Sweeps between two extrapolations, and the most extrapolations in a step.
_DEPTH, _MOST_ROUNDS = 5, 40
# A step is solved until its KKT violation is this share of what it started from.
_FORCING = 0.05
# Where the Hessian is more than its diagonal, a step goes through the predictors up to this often.
_MOST_CYCLES = 10


class _Block(NamedTuple):
    """One predictor's columns, times the roots of the curvature, less `means` times `intercept`."""

    starts: Indices
    rows: Any
    values: Floats
    intercept: Floats  # (rows,): its column, which has a length of 1
    means: Floats
    squares: Floats  # of the centred columns
    units: Floats  # the gradients that amount to a gap of 1
    residual: Floats  # (rows + 1,): the last entry, times `intercept`, belongs to the others


class CoordinateDescent(NamedTuple):
    """A workspace."""

    block: _Block
    order: Indices  # (2, columns): all of them, and those off the centre
    iterates: Floats  # (_DEPTH + 2, columns)
    mixing: Floats  # (_DEPTH + 1, _DEPTH)
    rows: Floats  # (2, rows + 1)
    change: Floats  # (1 + columns,)
    n_cycles: int

    @classmethod
    def of(cls, objective: Objective) -> "CoordinateDescent":
        """Allocate for an objective with `SparseColumns`."""
        columns, (n_predictors, n_rows) = objective.columns, objective.offset.shape
        width = len(columns.origin)
        means, squares, units = np.empty((3, width))
        block = _Block(
            columns.starts, columns.rows, np.empty_like(columns.values), np.empty(n_rows),
            means, squares, units, np.empty(n_rows + 1),
        )  # fmt: skip
        coupled = n_predictors > 1 or objective.loss.couples_rows
        return cls(
            block, np.array([np.arange(width)] * 2), np.empty((_DEPTH + 2, width)),
            np.empty((_DEPTH + 1, _DEPTH)), np.empty((2, n_rows + 1)), np.empty(1 + width),
            _MOST_CYCLES if coupled else 1,
        )  # fmt: skip

    def step(
        self, objective: Objective, iterate: Iterate, theta: float, tol: float, contraction: float
    ) -> tuple[float, float]:
        x, before, l1, l2 = iterate.x, iterate.before, objective.penalty.l1, objective.penalty.l2
        gap, goal = 0.0, tol if objective.is_quadratic else 0.0
        for cycle in range(self.n_cycles):
            violation = 0.0
            for k in range(len(iterate.eta)):
                first, last = _solve_predictor(self, objective, iterate, k, theta, tol, goal)
                # A quadratic model is exact, so the gap can be that of the step's end.
                violation = max(violation, last if objective.is_quadratic else first)
                if self.n_cycles > 1:
                    _update_row_gradients(self, objective, iterate, k)
            gap = gap if cycle else violation
            goal = max(tol, _FORCING * gap)
            if violation <= goal:
                break
        decrement = 0.0
        for j in range(len(x)):
            decrement -= (iterate.gradient[j] + theta * l2[j] * before[j]) * (x[j] - before[j])
            decrement -= theta * l1[j] * (abs(x[j]) - abs(before[j]))
        return decrement, gap


@inlined
def _solve_predictor(
    method: CoordinateDescent, objective: Objective, iterate: Iterate, k: int, theta: float,
    tol: float, goal: float,
) -> tuple[float, float]:  # fmt: skip
    """Move predictor `k` by `method.change`. Return the first and last full sweep's violation."""
    block, change, roots = method.block, method.change, method.rows[0, :-1]
    head, own = k * len(change), slice(k * len(change) + 1, (k + 1) * len(change))
    l1, l2, lower, upper = objective.penalty
    x, penalty = iterate.x[own], Penalty(l1[own], l2[own], lower[own], upper[own])
    for i in range(len(roots)):
        roots[i] = math.sqrt(iterate.curvature[k, i])
        block.intercept[i] = roots[i] * objective.root_weights[i]
        block.residual[i] = -iterate.row_gradient[k, i] / roots[i]
    length = math.sqrt(inner(block.intercept, block.intercept))
    for i in range(len(roots)):
        block.intercept[i] *= 1 / length if lower[head] < upper[head] else 0.0
    if iterate.progress[0].drift > 0 or len(iterate.eta) > 1:
        _weigh(block, objective.columns.values, roots)
        iterate.progress[0].drift = 0.0
    curvature, mean_squares = iterate.progress[0].curvature, objective.mean_squares[own]
    for j in range(len(x)):
        block.units[j] = gradient_unit(mean_squares[j], theta * penalty.l2[j], curvature)
    shift = inner(block.intercept, block.residual)
    add_scaled(block.residual[:-1], block.intercept, -shift)
    block.residual[-1] = 0.0
    assign(change[1:], x)
    first, last = _sweep_until(method, penalty, theta, x, tol, goal)
    for j in range(len(x)):
        change[1 + j] = x[j] - change[1 + j]
    change[0] = (shift - inner(block.means, change[1:])) / length
    change[0] += inner(objective.columns.origin, change[1:])
    iterate.x[head] += change[0]
    return max(first, abs(shift) * length / curvature), last


@inlined
def _weigh(block: _Block, values: Floats, roots: Floats) -> None:
    for j in range(len(block.means)):
        mean = square = 0.0
        for k in range(np.uintp(block.starts[j]), np.uintp(block.starts[j + 1])):
            value = block.values[k] = values[k] * roots[block.rows[k]]
            mean += value * block.intercept[block.rows[k]]
            square += value**2
        block.means[j], block.squares[j] = mean, max(square - mean**2, 0.0)


@inlined
def _update_row_gradients(
    method: CoordinateDescent, objective: Objective, iterate: Iterate, k: int
) -> None:
    moves = iterate.workspace[k]
    moves.fill(0.0)
    objective.columns.combine(k, 0, method.change, moves)
    for target in range(len(iterate.eta)):
        objective.loss.add_hessian_product(
            slice(0, len(moves)), iterate.curvature, k, moves, target, iterate.row_gradient[target]
        )


@inlined
def _sweep_until(
    method: CoordinateDescent, penalty: Penalty, theta: float, x: Floats, tol: float, goal: float
) -> tuple[float, float]:
    """Sweep down to `goal` or, if that is 0, to a share of the first violation."""
    block, everything, moving = method.block, method.order[0], method.order[1]
    first = last = _sweep(block, penalty, theta, x, everything)
    goal, rounds = goal or max(tol, _FORCING * first), 0
    while last > goal and rounds < _MOST_ROUNDS:
        size = 0
        for j in range(len(x)):
            if x[j] != 0:
                moving[size], size = j, size + 1
        while last > goal and rounds < _MOST_ROUNDS:
            rounds += 1
            for depth in range(_DEPTH + 1):
                if depth:
                    last = _sweep(block, penalty, theta, x, moving[:size])
                if last <= goal:
                    break
                assign(method.iterates[depth], x)
            else:
                _extrapolate(method, penalty, theta, x)
        last = _sweep(block, penalty, theta, x, everything)
    return first, last


@subroutine
def _sweep(block: _Block, penalty: Penalty, theta: float, x: Floats, order: Indices) -> float:
    """Minimise along each coordinate in turn. Return the largest KKT violation."""
    starts, rows, values, _, means, squares, units, residual = block
    l1, l2, lower, upper = penalty
    violation, shift = 0.0, residual[-1]
    for j in order:
        start, stop = np.uintp(starts[j]), np.uintp(starts[j + 1])
        target = shift * means[j] + squares[j] * x[j]
        for k in range(start, stop):
            target += values[k] * residual[rows[k]]
        curvature = squares[j] + theta * l2[j]
        shrunk = max(target - theta * l1[j], 0.0) + min(target + theta * l1[j], 0.0)
        best = min(max(shrunk / curvature if curvature > 0 else 0.0, lower[j]), upper[j])
        change = best - x[j]
        if change != 0:
            x[j] = best
            shift += change * means[j]
            violation = max(violation, abs(change) * curvature / units[j])
            for k in range(start, stop):
                residual[rows[k]] -= change * values[k]
    residual[-1] = shift
    return violation


@subroutine
def _extrapolate(method: CoordinateDescent, penalty: Penalty, theta: float, x: Floats) -> None:
    """Move to the mix of the last iterates whose steps cancel best, if that is lower."""
    starts, rows, values, _, means, squares, _, residual = method.block
    l1, l2, lower, upper = penalty
    iterates, factor, mix = method.iterates, method.mixing, method.mixing[_DEPTH]
    for a in range(_DEPTH):
        for b in range(a + 1):
            product = 0.0
            for j in range(len(x)):
                step = iterates[a + 1, j] - iterates[a, j]
                product += squares[j] * step * (iterates[b + 1, j] - iterates[b, j])
            factor[a, b] = product
        cholesky.extend(factor, a, 1e-12 * factor[a, a])
    mix.fill(1.0)
    cholesky.solve(factor, _DEPTH, mix)
    trial, moved, rise = iterates[-1], method.rows[1], 0.0
    trial.fill(0.0)
    for a in range(_DEPTH):
        add_scaled(trial, iterates[a + 1], mix[a] / mix.sum())
    assign(moved, residual)
    for j in range(len(x)):
        crosses = l1[j] > 0 and trial[j] * x[j] <= 0
        trial[j] = min(max(0.0 if crosses else trial[j], lower[j]), upper[j])
        if x[j] == lower[j] or x[j] == upper[j]:
            trial[j] = x[j]
        if trial[j] != x[j]:
            rise += l1[j] * (abs(trial[j]) - abs(x[j])) + l2[j] / 2 * (trial[j] ** 2 - x[j] ** 2)
            moved[-1] += (trial[j] - x[j]) * means[j]
            for k in range(np.uintp(starts[j]), np.uintp(starts[j + 1])):
                moved[rows[k]] -= (trial[j] - x[j]) * values[k]
    misfit = inner(moved[:-1], moved) - moved[-1] ** 2
    misfit -= inner(residual[:-1], residual) - residual[-1] ** 2
    if misfit / 2 + theta * rise < 0:
        assign(x, trial)
        assign(residual, moved)
