"""Newton's method along a ridge path of a logistic or Poisson model.

At each theta it minimises

    deviance / 2 + theta / 2 * sum_k stiffness_k * x_k**2

where the linear predictor is `offset + x @ columns / root_weights`.

Along a path most thetas cost one or two passes over the rows: the start is predicted from the
solutions before it, and the Hessian is kept. Where there are too many columns to factorise, steps
come from conjugate gradients instead.
"""

from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats
from robust_priors.solvers import cholesky, kept_hessian
from robust_priors.solvers.columns import RowWork, conjugate_gradients, evaluate
from robust_priors.solvers.compiled import (
    add_scaled,
    assign,
    inlined,
    inner,
    lean_kernel,
    subroutine,
    weighted_norm,
)
from robust_priors.solvers.derivatives import Responses
from robust_priors.solvers.extrapolation import HISTORY, extrapolate, record
from robust_priors.solvers.kept_hessian import KeptHessian
from robust_priors.solvers.path import (
    CONVERGED,
    ITERATION_LIMIT,
    SEPARATED,
    Solutions,
    Stopping,
    thetas_per_call,
)

# From this many columns, a factorisation costs more than the passes of conjugate gradients do.
MANY_COLUMNS = 128
# A step is slow if it is longer than this share of the step before it, or than _LONG_STEP.
_SLOW_CONTRACTION = 0.05
_LONG_STEP = 0.1
# Beyond this share, the Hessian is too poor to keep at any price.
_STALLED = 0.5
# Separation: steps have stalled at more than _RUNAWAY_STEP, and gain less than _FLAT_GAIN of
# deviance for each event.
_RUNAWAY_STEP = 1e-3
_FLAT_GAIN = 1e-11
# After this many such gains, only rounding error or saturated rows keep the steps from shrinking.
_MOST_FLAT_STEPS = 25
_MAX_HALVINGS = 60


class Coordinates(NamedTuple):
    """What is solved for. Every array is C-contiguous and writable."""

    columns: Floats  # (coordinates, rows), multiplied by the root weights
    mean_squares: Floats  # of the columns: a step's length is measured in their units
    stiffness: Floats
    may_separate: bool  # whether any column but the intercept's is unpenalised
    events: float  # the total count, or the rarer class's weight


class _Work(NamedTuple):
    """The derivatives at the current iterate, and room to work in."""

    slopes: Floats  # the gradient of half the deviance
    gradient: Floats  # of the objective
    step: Floats
    penalty: Floats  # theta * stiffness
    correction: Floats  # of the last predicted start
    predicted: Floats  # (2 * coordinates,): that start before its correction, then its slopes
    point: Floats  # likewise, room for a solution and its slopes
    differences: Floats  # (HISTORY, 2 * coordinates), of the last points
    hessian: KeptHessian
    rows: RowWork


def newton_path(
    coordinates: Coordinates,
    responses: Responses,
    thetas: Floats,
    stopping: Stopping,
    out: Solutions,
) -> None:
    """Fill in `out` at each of the finite, decreasing `thetas`, from the start in `out.x[0]`."""
    size, n_rows = coordinates.columns.shape
    unbounded = coordinates.may_separate or thetas[-1] == 0
    direct = size <= MANY_COLUMNS or unbounded
    width = size if direct else 0
    # Only exact Hessians run away quickly enough to show a separation.
    hessian = KeptHessian.empty(width, n_rows, thrifty=not unbounded)
    slopes, gradient, step, penalty, correction = np.zeros((5, size))
    points = np.zeros((2 + HISTORY, 2 * size))
    work = _Work(
        slopes, gradient, step, penalty, correction, points[0], points[1], points[2:],
        hessian, RowWork.empty(width, n_rows),
    )  # fmt: skip
    # Given None, numba leaves conjugate gradients uncompiled.
    conjugate = None if direct else np.zeros((4, size))
    log_thetas = np.log(np.maximum(thetas, np.finfo(float).tiny))
    length = thetas_per_call(coordinates.columns.size)
    for first in range(0, len(thetas), length):
        _follow(
            coordinates, responses, thetas[: first + length], log_thetas, first, stopping.tol,
            stopping.max_iter, work, conjugate, out,
        )  # fmt: skip


@lean_kernel
def _follow(
    coordinates: Coordinates, responses: Responses, thetas: Floats, log_thetas: Floats, first: int,
    tol: float, max_iter: int, work: _Work, conjugate: Floats | None, out: Solutions,
) -> None:  # fmt: skip
    """Fill in `out` from the position `first` on."""
    for t in range(first, len(thetas)):
        x = out.x[t]
        for k in range(len(x)):
            work.penalty[k] = thetas[t] * coordinates.stiffness[k]
        if t > 0:
            _predict(coordinates.mean_squares, log_thetas, t, work, x)
        unbounded = coordinates.may_separate or thetas[t] == 0
        out.n_iter[t], out.status[t] = _minimise(
            coordinates, responses, x, work, conjugate, unbounded, tol, max_iter
        )
        for k in range(len(x)):
            # At a solution, the deviance's slopes balance the penalty's.
            work.point[k], work.point[len(x) + k] = x[k], -work.penalty[k] * x[k]
        record(work.differences, log_thetas, t, work.point)


@inlined
def _minimise(
    coordinates: Coordinates, responses: Responses, x: Floats, work: _Work,
    conjugate: Floats | None, unbounded: bool, tol: float, max_iter: int,
) -> tuple[int, int]:  # fmt: skip
    """Move `x` to the minimum at one theta."""
    _differentiate(coordinates, responses, x, work)
    previous, flat_steps = np.inf, 0
    for iteration in range(1, max_iter + 1):
        if conjugate is None:
            length = _newton_step(coordinates, responses, x, work, previous, tol)
        else:
            length = conjugate_gradients(
                coordinates.columns, coordinates.mean_squares, work.penalty, work.gradient,
                work.rows, conjugate, work.step,
            )  # fmt: skip
        if length <= tol:
            add_scaled(x, work.step, 1.0)
            return iteration, CONVERGED
        if not length < np.inf:
            return iteration, ITERATION_LIMIT
        gain = -inner(work.gradient, work.step)
        if gain < _FLAT_GAIN * coordinates.events:
            if unbounded and length > max(_RUNAWAY_STEP, _STALLED * previous):
                return iteration, SEPARATED
            flat_steps += 1
            if flat_steps == _MOST_FLAT_STEPS:
                return iteration, CONVERGED
        _line_search(coordinates, responses, x, work, gain)
        previous = length
    return max_iter, ITERATION_LIMIT


@inlined
def _line_search(
    coordinates: Coordinates, responses: Responses, x: Floats, work: _Work, gain: float
) -> None:
    """Take as much of `step` as surely lowers the objective, and differentiate there.

    Slopes alone prove the descent, which saves a logarithm per row. The objective is
    convex, so it has fallen if its slope is still negative. And while no row's linear
    predictor moves by more than 1, curvature changes by at most a factor e, so it has also
    fallen if the slope has overshot by less than half of its starting size. A step that
    fails at every length ends up too short to matter.
    """
    share, first = 1.0, True
    for _ in range(_MAX_HALVINGS):
        add_scaled(x, work.step, share if first else -share)
        move = _differentiate(coordinates, responses, x, work)
        if inner(work.gradient, work.step) <= (0.5 * gain if move <= 1 else 0.0):
            return
        share, first = share / 2, False


@inlined
def _differentiate(coordinates: Coordinates, responses: Responses, x: Floats, work: _Work) -> float:
    """Fill `slopes` and `gradient` at `x`; return the largest change in the linear predictor."""
    move = evaluate(coordinates.columns, x, responses, work.rows, work.slopes)
    for k in range(len(x)):
        work.gradient[k] = work.slopes[k] + work.penalty[k] * x[k]
    return move


@inlined
def _newton_step(
    coordinates: Coordinates, responses: Responses, x: Floats, work: _Work,
    previous: float, tol: float,
) -> float:  # fmt: skip
    """Fill `step` from the cheapest Hessian that serves, and return its length."""
    hessian, mean_squares = work.hessian, coordinates.mean_squares
    total_curvature = weighted_norm(responses.root_weights, work.rows.curvature) ** 2
    kept_hessian.correct(hessian, x, work.slopes, total_curvature, mean_squares)
    if hessian.ledger[0].trusted:
        length = _solve(hessian.factor, work.gradient, mean_squares, work.step)
        if length > previous * (_STALLED if length < _LONG_STEP else 1.0):
            kept_hessian.distrust(hessian)
        elif length <= max(tol, min(_SLOW_CONTRACTION * previous, _LONG_STEP)):
            return length
    kept_hessian.charge_slow_step(hessian, coordinates.columns, work.rows)
    kept_hessian.factorise(hessian, work.penalty)
    return _solve(hessian.factor, work.gradient, mean_squares, work.step)


@subroutine
def _predict(mean_squares: Floats, log_thetas: Floats, t: int, work: _Work, x: Floats) -> None:
    """Extrapolate the solution and its slopes, and correct it by the Newton step that they ask for.

    The start is then exact as far as the deviance is quadratic, at no pass over the rows.
    """
    predicted, correction = work.predicted, work.correction
    # Near a separation the deviance is far from quadratic, and the last correction shows that.
    benefit = 0.0
    for k in range(len(x)):
        miss = work.point[k] - predicted[k]
        benefit += mean_squares[k] * (miss**2 - (miss - correction[k]) ** 2)
    extrapolate(work.differences, log_thetas, t, mean_squares, predicted)
    assign(x, predicted)
    if len(work.hessian.factor):
        kept_hessian.factorise(work.hessian, work.penalty)
        for k in range(len(x)):
            work.gradient[k] = predicted[len(x) + k] + work.penalty[k] * x[k]
        length = _solve(work.hessian.factor, work.gradient, mean_squares, correction)
        if length < 1 and benefit >= 0:
            add_scaled(x, correction, 1.0)


@subroutine
def _solve(factor: Floats, gradient: Floats, mean_squares: Floats, step: Floats) -> float:
    """Fill in Newton's `step`, and return its length."""
    for k in range(len(step)):
        step[k] = -gradient[k]
    cholesky.solve(factor, len(step), step)
    return weighted_norm(step, mean_squares)
