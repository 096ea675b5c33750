"""Newton's method along a ridge path of a logistic or Poisson model.

At each theta it minimises

    deviance / 2 + theta / 2 * sum_k stiffness_k * x_k**2

where the linear predictor is `offset + x @ columns / root_weights`.

Along a path most thetas cost one or two passes over the rows. The start is predicted from the
solutions before it. The Hessian, which costs many passes, is corrected by each pass's gradient,
and renewed only once slow steps have cost as much as a new one would. Where there are too many
columns to factorise, steps come from conjugate gradients instead.
"""

import math
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers import cholesky
from robust_priors.solvers.columns import RowWork, conjugate_gradients, evaluate, fill_hessian
from robust_priors.solvers.compiled import add_scaled, assign, inner, kernel, subroutine
from robust_priors.solvers.derivatives import Responses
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
# A Hessian costs a pass over the rows for each so many columns.
_COLUMNS_PER_PASS = 8
# The first is estimated from at least so many rows for each column. It cannot overstate any
# curvature by more than the stride, so a short step still shows convergence.
_SAMPLED_ROWS, _LONGEST_STRIDE = 40, 4
# A step is slow if it is longer than this share of the step before it, or than _LONG_STEP.
_SLOW_CONTRACTION = 0.05
_LONG_STEP = 0.1
# Beyond this share, the Hessian is too poor to keep at any price.
_STALLED = 0.5
# A correction of the Hessian by more than this factor is not trusted.
_LARGEST_CORRECTION = 10.0
# Over a shorter step than this, the gradient's change is blurred by rounding.
_SHORTEST_SECANT = 1e-7
# Added to the Hessian's diagonal, as a share of it, so that rounding cannot make it singular.
_JITTER = 1e-13
# Separation: steps have stalled at more than _RUNAWAY_STEP, and gain less than _FLAT_GAIN of
# deviance for each event.
_RUNAWAY_STEP = 1e-3
_FLAT_GAIN = 1e-11
# Gains that small are rounding error once they have failed to fall this often.
_ROUNDING_SETBACKS = 4
# The most solutions from which the next start is predicted.
_HISTORY = 6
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

    gradient: Floats
    step: Floats
    penalty: Floats  # theta * stiffness
    last_x: Floats  # where the Hessian was last corrected
    last_slopes: Floats  # the deviance's gradient there
    image: Floats
    correction: Floats
    hessian: Floats  # the deviance's, kept from one theta to the next
    factor: Floats  # of the penalised Hessian
    differences: Floats  # (_HISTORY, 2 * coordinates): of past solutions, and their slopes
    predicted: Floats  # (2 * coordinates,)
    ledger: Floats  # by the positions below
    members: Indices
    rows: RowWork


# The total curvature at `last_x`; the slow steps since the Hessian's renewal, or inf if it must be
# renewed; how many slow steps a renewal is worth; and the stride of the next one.
_TOTAL_CURVATURE, _SLOW_STEPS, _PRICE, _STRIDE = range(4)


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
    price = 0 if unbounded else size // _COLUMNS_PER_PASS
    stride = min(max(n_rows // (_SAMPLED_ROWS * size), 1), _LONGEST_STRIDE) if price > 1 else 1
    ledger = np.array([1.0, np.inf, price, stride])
    gradient, step, penalty, last_x, last_slopes, image, correction = np.zeros((7, size))
    hessian, factor = np.empty((2, width, width))
    work = _Work(
        gradient, step, penalty, last_x, last_slopes, image, correction, hessian, factor,
        np.zeros((_HISTORY, 2 * size)), np.zeros(2 * size), ledger,
        np.arange(width), RowWork.empty(width, n_rows),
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


@kernel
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
            _predict(coordinates, log_thetas, t, work, x)
        unbounded = coordinates.may_separate or thetas[t] == 0
        out.n_iter[t], out.status[t] = _minimise(
            coordinates, responses, x, work, conjugate, unbounded, tol, max_iter
        )
        _record(log_thetas, t, x, work)


@subroutine
def _minimise(
    coordinates: Coordinates, responses: Responses, x: Floats, work: _Work,
    conjugate: Floats | None, unbounded: bool, tol: float, max_iter: int,
) -> tuple[int, int]:  # fmt: skip
    """Move `x` to the minimum at one theta."""
    _differentiate(coordinates, responses, x, work)
    previous, last_gain, setbacks = np.inf, np.inf, 0
    for iteration in range(1, max_iter + 1):
        if conjugate is None:
            length = _newton_step(coordinates, responses, x, work, previous, tol)
        else:
            conjugate_gradients(
                coordinates.columns, work.penalty, work.gradient, work.rows, conjugate, work.step
            )
            length = _length(work.step, coordinates)
        if length <= tol:
            add_scaled(x, work.step, 1.0)
            return iteration, CONVERGED
        gain = -inner(work.gradient, work.step)
        if gain < _FLAT_GAIN * coordinates.events:
            if unbounded and length > max(_RUNAWAY_STEP, _STALLED * previous):
                return iteration, SEPARATED
            setbacks += gain >= last_gain and length < _RUNAWAY_STEP
            if setbacks == _ROUNDING_SETBACKS:
                return iteration, CONVERGED
        _line_search(coordinates, responses, x, work, gain)
        previous, last_gain = length, gain
    return max_iter, ITERATION_LIMIT


@subroutine
def _line_search(
    coordinates: Coordinates, responses: Responses, x: Floats, work: _Work, gain: float
) -> None:
    """Take as much of `step` as surely lowers the objective, and differentiate there.

    Slopes alone prove the descent, which saves a logarithm per row. The objective is
    convex, so it has fallen if its slope is still negative. And while no row's linear
    predictor moves by more than 1, curvature changes by at most a factor e, so it has also
    fallen if the slope has overshot by less than half of its starting size.
    """
    share, first = 1.0, True
    for _ in range(_MAX_HALVINGS):
        add_scaled(x, work.step, share if first else -share)
        move = _differentiate(coordinates, responses, x, work)
        if inner(work.gradient, work.step) <= (0.5 * gain if move <= 1 else 0.0):
            return
        share, first = share / 2, False


@subroutine
def _differentiate(coordinates: Coordinates, responses: Responses, x: Floats, work: _Work) -> float:
    """Fill `gradient` at `x`; return the largest change in the linear predictor."""
    for k in range(len(x)):
        work.gradient[k] = work.penalty[k] * x[k]
    return evaluate(coordinates.columns, x, responses, work.rows, work.gradient)


@subroutine
def _newton_step(
    coordinates: Coordinates, responses: Responses, x: Floats, work: _Work,
    previous: float, tol: float,
) -> float:  # fmt: skip
    """Fill `step` from the cheapest Hessian that serves, and return its length."""
    ledger = work.ledger
    _correct_hessian(coordinates, responses, x, work)
    if ledger[_SLOW_STEPS] < np.inf:
        length = _solve(coordinates, work)
        if length > previous * (_STALLED if length < _LONG_STEP else 1.0):
            _distrust(ledger)
        elif length <= max(tol, min(_SLOW_CONTRACTION * previous, _LONG_STEP)):
            return length
    ledger[_SLOW_STEPS] += 1
    if ledger[_SLOW_STEPS] > ledger[_PRICE]:
        fill_hessian(
            coordinates.columns, work.members, work.rows, int(ledger[_STRIDE]), work.hessian
        )
        ledger[_SLOW_STEPS], ledger[_STRIDE] = 0, 1
    _factorise(work)
    return _solve(coordinates, work)


@subroutine
def _correct_hessian(
    coordinates: Coordinates, responses: Responses, x: Floats, work: _Work
) -> None:
    """Scale it as the total curvature has changed, and match the gradient's change by BFGS."""
    hessian, step, change, image = work.hessian, work.last_x, work.last_slopes, work.image
    total = 0.0
    for i in range(len(responses.y)):
        total += work.rows.curvature[i] * responses.root_weights[i] ** 2
    scale = total / work.ledger[_TOTAL_CURVATURE]
    for k in range(len(x)):
        step[k] = x[k] - step[k]
        change[k] = work.gradient[k] - work.penalty[k] * x[k] - change[k]
    if work.ledger[_SLOW_STEPS] < np.inf and _length(step, coordinates) > _SHORTEST_SECANT:
        for k in range(len(x)):
            image[k] = scale * inner(hessian[k], step)
        expected, found = inner(step, image), inner(step, change)
        if _modest(scale) and _modest(found / expected):
            for j in range(len(x)):
                row, gained, lost = hessian[j], change[j] / found, image[j] / expected
                for k in range(len(row)):
                    row[k] = scale * row[k] + gained * change[k] - lost * image[k]
        else:
            _distrust(work.ledger)
    work.ledger[_TOTAL_CURVATURE] = total
    for k in range(len(x)):
        work.last_x[k], work.last_slopes[k] = x[k], work.gradient[k] - work.penalty[k] * x[k]


@subroutine
def _distrust(ledger: Floats) -> None:
    """Have the Hessian renewed now, and sooner from now on: the curvature is changing quickly."""
    ledger[_SLOW_STEPS], ledger[_PRICE] = np.inf, ledger[_PRICE] // 2


@subroutine
def _modest(factor: float) -> bool:
    return 1 / _LARGEST_CORRECTION < factor < _LARGEST_CORRECTION


@subroutine
def _factorise(work: _Work) -> None:
    for i in range(len(work.hessian)):
        assign(work.factor[i, : i + 1], work.hessian[i])
        work.factor[i, i] += work.penalty[i]
        cholesky.extend(work.factor, i, _JITTER * work.hessian[i, i])


@subroutine
def _solve(coordinates: Coordinates, work: _Work) -> float:
    """Fill `step` from the factor, and return its length."""
    for k in range(len(work.step)):
        work.step[k] = -work.gradient[k]
    cholesky.solve(work.factor, len(work.factor), work.step)
    return _length(work.step, coordinates)


@subroutine
def _record(log_thetas: Floats, t: int, x: Floats, work: _Work) -> None:
    """Update the divided differences, over log theta, to end at `t`."""
    for k in range(2 * len(x)):
        # At a solution, the deviance's slopes balance the penalty's.
        value = x[k] if k < len(x) else -work.penalty[k - len(x)] * x[k - len(x)]
        for order in range(min(t + 1, _HISTORY)):
            value, work.differences[order, k] = value - work.differences[order, k], value
            if order < t:
                value /= log_thetas[t] - log_thetas[t - 1 - order]


@subroutine
def _predict(coordinates: Coordinates, log_thetas: Floats, t: int, work: _Work, x: Floats) -> None:
    """Extrapolate the solution and its slopes, and take the Newton step that those call for.

    The start is then exact as far as the deviance is quadratic, at no pass over the rows.
    """
    predicted, correction, size = work.predicted, work.correction, len(x)
    # Near a separation the deviance is far from quadratic, and the last correction shows that.
    along = square = 0.0
    for k in range(size):
        along += (
            coordinates.mean_squares[k] * correction[k] * (work.differences[0, k] - predicted[k])
        )
        square += coordinates.mean_squares[k] * correction[k] ** 2
    helped = along >= square / 2
    assign(predicted, work.differences[0])
    product, previous = 1.0, 1.0
    for order in range(1, min(t, _HISTORY)):
        product *= log_thetas[t] - log_thetas[t - order]
        term = abs(product) * _length(work.differences[order, :size], coordinates)
        # Newton's interpolation series is followed for as long as its terms shrink.
        if not term < previous:
            break
        add_scaled(predicted, work.differences[order], product)
        previous = term
    assign(x, predicted)
    if len(work.factor):
        _factorise(work)
        for k in range(size):
            work.gradient[k] = predicted[size + k] + work.penalty[k] * x[k]
        if _solve(coordinates, work) < 1 and helped:
            add_scaled(x, work.step, 1.0)
        assign(correction, work.step)


@subroutine
def _length(step: Floats, coordinates: Coordinates) -> float:
    total = 0.0
    for k in range(len(step)):
        total += coordinates.mean_squares[k] * step[k] ** 2
    return math.sqrt(total)
