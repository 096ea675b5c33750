"""Coordinate descent along an elastic-net path, for blocks too large to factorise.

It solves the problem of `active_set` on sparse columns. Each Newton step is a weighted
least-squares problem whose columns are centred implicitly. Sweeps cycle over the coordinates
that are off the centre, and Anderson's extrapolation speeds them where they crawl.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers import cholesky
from robust_priors.solvers.compiled import add_scaled, assign, inner, kernel, subroutine
from robust_priors.solvers.derivatives import Responses, differentiate_rows
from robust_priors.solvers.families import Family
from robust_priors.solvers.path import CONVERGED, ITERATION_LIMIT, SEPARATED, Solutions, Stopping
from robust_priors.solvers.penalty import Penalty

# Sweeps between two extrapolations.
_DEPTH = 5
# Extrapolations within one of the `max_iter` steps.
_ROUNDS = 40
# A Newton step is solved until its violation is this share of what it started from.
_FORCING = 0.05
_MAX_HALVINGS = 30
# Separation: steps still move a linear predictor by over _RUNAWAY_MOVE while slopes fade slowly
# below _RUNAWAY_SLOPE tolerances. Nearer to the tolerance, the sweeps stop short of a full step.
_RUNAWAY_MOVE = 0.5
_RUNAWAY_SLOPE = 10.0


class _Columns(NamedTuple):
    """Compressed sparse columns, less `means` times a direction of squared length `mass`."""

    starts: Indices
    rows: Any  # unsigned, which spares the kernels a test for negative positions
    values: Floats
    means: Floats
    squares: Floats  # of the centred columns
    mass: float


@dataclass
class _Descent:
    columns: Any  # a CSC array (rows, columns), multiplied by the root weights
    responses: Responses
    penalty: Penalty
    reach: Floats
    fit_intercept: bool
    stopping: Stopping

    def __post_init__(self) -> None:
        self._family = Family(self.responses.family)
        self._structure = self.columns.indptr.astype(np.intp), self.columns.indices.astype("u4")
        self._eta, self._curvature = np.zeros((2, len(self.responses.y)))
        self._model: _Columns | None = None

    def minimise(self, theta: float, x: Floats) -> tuple[int, int]:
        """Move `x`, whose first entry is the intercept, to the minimum at one theta."""
        tol, root_weights = self.stopping.tol, self.responses.root_weights
        quadratic = self._family is Family.GAUSSIAN
        slopes = self._slopes(x)
        previous, move = np.inf, 0.0
        for iteration in range(1, self.stopping.max_iter + 1):
            roots = np.sqrt(self._curvature)
            direction = roots * root_weights
            if self._model is None or not quadratic:
                self._model = self._centred(roots, direction)
            model, before, residual = self._model, x.copy(), -slopes / roots
            level = self.fit_intercept * (residual @ direction) / model.mass
            first, last = _sweep_until(
                model, residual - level * direction, self.penalty, self.reach[1:], theta, x[1:],
                tol, 0.0 if quadratic else _FORCING,
            )  # fmt: skip
            x[0] += level - model.means @ (x[1:] - before[1:])
            first = max(first, abs(level) * model.mass / self.reach[0])
            if move > _RUNAWAY_MOVE and previous / 4 < first <= _RUNAWAY_SLOPE * tol:
                return iteration, SEPARATED
            if (last if quadratic else first) <= tol:
                return iteration, CONVERGED
            slopes = self._slopes(x) if quadratic else self._backtrack(theta, x, before)
            if theta == 0 and not quadratic:
                step = self.columns @ (x - before)[1:] / root_weights + (x - before)[0]
                previous, move = first, np.abs(step).max()
        return self.stopping.max_iter, ITERATION_LIMIT

    def _backtrack(self, theta: float, x: Floats, before: Floats) -> Floats:
        """Halve the step from `before` until the objective has fallen; return the slopes there."""
        start = self._objective(theta, before)
        for _ in range(_MAX_HALVINGS):
            slopes = self._slopes(x)
            if self._objective(theta, x) <= start + 1e-12 * abs(start):
                return slopes
            x[:] = (x + before) / 2
        return self._slopes(x)

    def _slopes(self, x: Floats) -> Floats:
        """Return each row's weighted slope, and update its linear predictor and curvature."""
        slopes = self.columns @ x[1:] + x[0] * self.responses.root_weights
        _differentiate(self.responses, slopes, self._eta, self._curvature)
        return slopes

    def _objective(self, theta: float, x: Floats) -> float:
        """Return the objective at `x`, whose slopes must have been the last to be taken."""
        _, y, _, root_weights = self.responses
        deviance = root_weights**2 @ self._family.deviance(y, self._eta)
        return float(deviance) / 2 + theta * self.penalty.value(x[1:])

    def _centred(self, roots: Floats, direction: Floats) -> _Columns:
        values, sums = self.columns.data.copy(), np.zeros((2, self.columns.shape[1]))
        _weigh(*self._structure, values, roots, direction * self.fit_intercept, sums)
        means, squares = sums
        mass = float(direction @ direction)
        return _Columns(*self._structure, values, means / mass, squares - means**2 / mass, mass)


def descent_path(
    columns: Any,
    responses: Responses,
    penalty: Penalty,
    reach: Floats,
    thetas: Floats,
    start: Floats,
    stopping: Stopping,
    out: Solutions,
) -> None:
    """Solve as `active_set_path` does. `columns` leaves out the intercept's; the rest has it."""
    others = penalty.take(np.arange(1, len(start)))
    descent = _Descent(columns, responses, others, reach, bool(penalty.upper[0] > 0), stopping)
    solutions, n_iter, status = out
    for t, theta in enumerate(thetas):
        solutions[t] = solutions[t - 1] if t else start
        if t > 1 and 0 < thetas[t - 1] - theta <= thetas[t - 2] - thetas[t - 1]:
            # A lasso's path is straight between its kinks.
            stride = (thetas[t - 1] - theta) / (thetas[t - 2] - thetas[t - 1])
            ahead = solutions[t] + stride * (solutions[t] - solutions[t - 2])
            solutions[t] = np.clip(ahead * (ahead * solutions[t] > 0), penalty.lower, penalty.upper)
        n_iter[t], status[t] = descent.minimise(theta, solutions[t])


@kernel
def _differentiate(responses: Responses, values: Floats, eta: Floats, curvature: Floats) -> None:
    differentiate_rows(responses, 0, values, eta, curvature)


@kernel
def _weigh(
    starts: Indices, rows: Any, values: Floats, roots: Floats, direction: Floats, sums: Floats
) -> None:
    """Multiply the rows by `roots`; sum each column's products with `direction` and itself."""
    for j in range(len(starts) - 1):
        for k in range(starts[j], starts[j + 1]):
            value = values[k] * roots[rows[k]]
            values[k] = value
            sums[0, j] += value * direction[rows[k]]
            sums[1, j] += value**2


@kernel
def _sweep_until(
    columns: _Columns,
    residual: Floats,
    penalty: Penalty,
    reach: Floats,
    theta: float,
    x: Floats,
    tol: float,
    forcing: float,
) -> tuple[float, float]:
    """Lower the least-squares objective; return the violations of the first and last full sweep."""
    everything, active = np.arange(len(x)), np.arange(len(x))
    first, shift = _sweep(columns, residual, 0.0, penalty, reach, theta, x, everything)
    goal, last = max(tol, forcing * first), first
    iterates = np.empty((_DEPTH + 1, len(x)))
    rounds = 0
    while last > goal and rounds < _ROUNDS:
        size = 0
        for j in range(len(x)):
            if x[j] != 0:
                active[size], size = j, size + 1
        while last > goal and rounds < _ROUNDS:
            rounds += 1
            for depth in range(_DEPTH + 1):
                if depth:
                    last, shift = _sweep(
                        columns, residual, shift, penalty, reach, theta, x, active[:size]
                    )
                if last <= goal:
                    break
                assign(iterates[depth], x)
            else:
                shift = _extrapolate(columns, residual, shift, penalty, theta, x, iterates)
        last, shift = _sweep(columns, residual, shift, penalty, reach, theta, x, everything)
    return first, last


@subroutine
def _sweep(
    columns: _Columns,
    residual: Floats,
    shift: float,
    penalty: Penalty,
    reach: Floats,
    theta: float,
    x: Floats,
    order: Indices,
) -> tuple[float, float]:
    """Minimise along each coordinate in turn; return the largest violation, and the shift.

    The centred columns' residual is `residual` plus `shift` times the direction.
    """
    starts, rows, values, means, squares, mass = columns
    l1, l2, lower, upper = penalty
    violation = 0.0
    for j in order:
        start, stop = np.uintp(starts[j]), np.uintp(starts[j + 1])
        pull = shift * means[j] * mass + squares[j] * x[j]
        for k in range(start, stop):
            pull += values[k] * residual[rows[k]]
        stiffness = squares[j] + theta * l2[j]
        shrunk = max(pull - theta * l1[j], 0.0) + min(pull + theta * l1[j], 0.0)
        best = min(max(shrunk / stiffness if stiffness > 0 else 0.0, lower[j]), upper[j])
        change = best - x[j]
        if change != 0:
            x[j] = best
            shift += change * means[j]
            violation = max(violation, abs(change) * stiffness / reach[j])
            for k in range(start, stop):
                residual[rows[k]] -= change * values[k]
    return violation, shift


@kernel
def _extrapolate(
    columns: _Columns,
    residual: Floats,
    shift: float,
    penalty: Penalty,
    theta: float,
    x: Floats,
    iterates: Floats,
) -> float:
    """Move to the mix of the last iterates whose steps cancel best, if that is lower."""
    starts, rows, values, means, squares, mass = columns
    l1, l2, lower, upper = penalty
    steps, factor, mix = np.zeros((_DEPTH, len(x))), np.zeros((_DEPTH, _DEPTH)), np.ones(_DEPTH)
    for a in range(_DEPTH):
        for j in range(len(x)):
            steps[a, j] = (iterates[a + 1, j] - iterates[a, j]) * np.sqrt(max(squares[j], 0.0))
        for b in range(a + 1):
            factor[a, b] = inner(steps[a], steps[b])
        cholesky.extend(factor, a, 1e-12 * factor[a, a])
    cholesky.solve(factor, _DEPTH, mix)
    trial, moved = np.zeros(len(x)), residual.copy()
    for a in range(_DEPTH):
        add_scaled(trial, iterates[a + 1], mix[a] / mix.sum())
    rise, new_shift = 0.0, shift
    for j in range(len(x)):
        crosses = l1[j] > 0 and trial[j] * x[j] <= 0
        trial[j] = min(max(0.0 if crosses else trial[j], lower[j]), upper[j])
        if x[j] == lower[j] or x[j] == upper[j]:
            trial[j] = x[j]
        if trial[j] != x[j]:
            rise += l1[j] * (abs(trial[j]) - abs(x[j])) + l2[j] / 2 * (trial[j] ** 2 - x[j] ** 2)
            new_shift += (trial[j] - x[j]) * means[j]
            for k in range(np.uintp(starts[j]), np.uintp(starts[j + 1])):
                moved[rows[k]] -= (trial[j] - x[j]) * values[k]
    misfit = inner(moved, moved) - inner(residual, residual) - mass * (new_shift**2 - shift**2)
    if not misfit / 2 + theta * rise < 0:
        return shift
    assign(x, trial)
    assign(residual, moved)
    return new_shift
