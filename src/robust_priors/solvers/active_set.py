"""An active-set Newton method along an elastic-net path, on a block of dense columns.

At each theta it minimises, over `lower <= x <= upper`,

    deviance / 2 + theta * sum_j (l1_j * |x_j| + l2_j / 2 * x_j**2)

where the linear predictor is `offset + x @ columns / root_weights`. A coordinate is either
pinned, at 0 or at a bound, or a member of the active set, on one side of 0. The members'
Hessian is held as a Cholesky factor that follows them in and out, and is renewed only when
steps stop shrinking quickly. So correlated columns cost no more than others, and a Gaussian
lasso is solved exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers import cholesky
from robust_priors.solvers.columns import RowWork, evaluate, fill_hessian
from robust_priors.solvers.compiled import add_scaled, assign, inner, lean_kernel, subroutine
from robust_priors.solvers.derivatives import GAUSSIAN, Responses
from robust_priors.solvers.path import CONVERGED, ITERATION_LIMIT, SEPARATED, Solutions, Stopping
from robust_priors.solvers.penalty import Penalty

# Added to the Hessian's diagonal, as a share of it. A column that the members already span then
# takes a long but finite step, which swaps one of them out.
_JITTER = 1e-10
# A pinned coordinate stays so while its violation is below this share of the tolerance.
_NEGLIGIBLE = 1e-3
# The Hessian is renewed once an error is above this share of the one before.
_SLOW_CONTRACTION = 0.1
# A step is trusted to cut the error by _CAUTION times less than the last did, and never to less
# than _BEST_CONTRACTION of it.
_CAUTION = 4.0
_BEST_CONTRACTION = 0.02
# While no linear predictor moves by more than this, the quadratic model is sound.
_SAFE_MOVE = 0.5
_MAX_HALVINGS = 60
# Between columns closer than the jitter, steps never shrink. After this many, slopes decide alone.
_PATIENCE = 40
# From this many rows to a column, a wrong guess at a new member costs less than a gradient does.
_TALL = 4


class _State(NamedTuple):
    """The iterate and its quadratic model. Arrays are by column unless they say otherwise."""

    x: Floats
    gradient: Floats  # of half the deviance: exact after `_evaluate`, else the model's
    drift: Floats  # the part of the gradient's change over a theta that the model missed
    side: Floats  # -1 or +1 for a member, 0 if pinned
    before: Floats  # x before the last step
    reach: Floats  # the gradient at which a column's standardised violation is 1
    members: Indices  # in the factor's order
    factor: Floats
    modelled: Floats  # by row: the curvature that the factor holds
    work: Floats  # (4, columns)
    rows: RowWork


def active_set_path(
    columns: Floats,
    responses: Responses,
    penalty: Penalty,
    reach: Floats,
    thetas: Floats,
    start: Floats,
    stopping: Stopping,
    out: Solutions,
) -> None:
    """Fill in `out` at each of the finite, decreasing `thetas`; `columns` is (columns, rows).

    `reach[0]` must be the total weight.
    """
    width, n_rows = columns.shape
    gradient, drift, side, before = np.zeros((4, width))
    state = _State(
        start.copy(), gradient, drift, side, before, reach, np.zeros(width, np.intp),
        np.empty((width, width)), np.empty(n_rows), np.zeros((4, width)),
        RowWork.empty(width, n_rows),
    )  # fmt: skip
    _follow(columns, responses, penalty, thetas, stopping.tol, stopping.max_iter, state, out)


@lean_kernel
def _follow(
    columns: Floats,
    responses: Responses,
    penalty: Penalty,
    thetas: Floats,
    tol: float,
    max_iter: int,
    state: _State,
    out: Solutions,
) -> None:
    _evaluate(columns, responses, state)
    size, ridge = _renew(columns, penalty, thetas[0], state), thetas[0]
    for t in range(len(thetas)):
        stride = (thetas[t] - thetas[t - 1]) / (thetas[t - 1] - thetas[t - 2]) if t > 1 else 0.0
        for j in range(len(columns)):
            state.drift[j] *= stride if 0 < stride < 1.5 else 0.0
            state.gradient[j] += state.drift[j]
        size, ridge, out.n_iter[t], out.status[t] = _minimise(
            columns, responses, penalty, thetas[t], state, size, ridge, tol, max_iter
        )
        assign(out.x[t], state.x)


@subroutine
def _minimise(
    columns: Floats,
    responses: Responses,
    penalty: Penalty,
    theta: float,
    state: _State,
    size: int,
    ridge: float,
    tol: float,
    max_iter: int,
) -> tuple[int, float, int, int]:
    """Move to the minimum at one theta. The factor has `size` members, and theta `ridge`."""
    previous, move = np.inf, 0.0
    for iteration in range(1, max_iter + 1):
        old_size, violation, room = size, 0.0, 0.0
        if iteration > 1 or columns.shape[1] > _TALL * len(columns):
            size, violation, room = _admit(columns, penalty, theta, state, size, ridge, tol)
        grown = size
        size, gain = _descend(penalty, theta, state, size)
        length = math.sqrt(max(gain, 0.0) / state.reach[0])
        error = violation if iteration > _PATIENCE else max(length, violation)
        runaway = responses.family != GAUSSIAN and move > _SAFE_MOVE and error > previous / 4
        if runaway and theta == 0 and violation <= tol:
            return size, ridge, iteration, SEPARATED
        # The first step rests on a predicted gradient, so it proves nothing.
        contraction = min(max(_CAUTION * error / previous, _BEST_CONTRACTION), 1.0)
        if iteration > 1 and (error <= tol or (error * contraction <= tol and length <= room)):
            return size, ridge, iteration, CONVERGED
        move = _evaluate(columns, responses, state)
        slow = old_size == grown == size and error > _SLOW_CONTRACTION * previous
        if responses.family != GAUSSIAN and move > _SAFE_MOVE:
            _backtrack(columns, responses, penalty, theta, state, gain, move)
            state.drift.fill(0.0)
            slow = True
        if slow or iteration % 8 == 0:
            size, ridge = _renew(columns, penalty, theta, state), theta
        previous = max(error, _NEGLIGIBLE * tol)
    return size, ridge, max_iter, ITERATION_LIMIT


@subroutine
def _admit(
    columns: Floats,
    penalty: Penalty,
    theta: float,
    state: _State,
    size: int,
    ridge: float,
    tol: float,
) -> tuple[int, float, float]:
    """Make members of the pinned coordinates that want to move.

    Returns the size, the largest violation of the optimality conditions, and the least by
    which a coordinate that stays pinned keeps them.
    """
    l1, l2, lower, upper = penalty
    x, gradient, side, reach = state.x, state.gradient, state.side, state.reach
    violation, room = 0.0, np.inf
    for j in range(len(x)):
        slope, kink = gradient[j] + theta * l2[j] * x[j], theta * l1[j]
        if side[j] != 0:
            violation = max(violation, abs(slope + kink * side[j]) / reach[j])
            continue
        rising = -slope - (kink if x[j] >= 0 else -kink) if x[j] < upper[j] else -np.inf
        falling = slope - (kink if x[j] <= 0 else -kink) if x[j] > lower[j] else -np.inf
        pull = max(rising, falling) / reach[j]
        if pull <= _NEGLIGIBLE * tol:
            room = min(room, -pull)
            continue
        violation = max(violation, pull)
        side[j] = math.copysign(1.0, x[j] if x[j] != 0 else rising - falling)
        state.members[size], state.drift[j] = j, 0.0
        for i in range(len(state.rows.values)):
            state.rows.values[i] = state.modelled[i] * columns[j, i]
        for k in range(size + 1):
            state.factor[size, k] = inner(state.rows.values, columns[state.members[k]])
        _extend(state.factor, size, ridge * l2[j])
        size += 1
    return size, violation, room


@subroutine
def _descend(penalty: Penalty, theta: float, state: _State, size: int) -> tuple[int, float]:
    """Minimise the model over the members, pinning each that meets 0 or a bound on the way.

    Returns the size, and the fall of the objective at its starting slope.
    """
    l1, l2, lower, upper = penalty
    x, side, members = state.x, state.side, state.members
    downhill, step = state.work[0], state.work[1]  # by member
    assign(state.before, x)
    for k in range(size):
        j = members[k]
        downhill[k] = -state.gradient[j] - theta * (l1[j] * side[j] + l2[j] * x[j])
    gain = 0.0
    while True:
        assign(step[:size], downhill)
        cholesky.solve(state.factor, size, step)
        share, blocked, wall = 1.0, -1, 0.0
        for k in range(size):
            j = members[k]
            end = upper[j] if step[k] > 0 else lower[j]
            if l1[j] > 0 and step[k] * side[j] < 0 and end * side[j] < 0:
                end = 0.0
            # Of equals the last goes, since it is the cheapest to remove.
            if step[k] != 0 and (end - x[j]) / step[k] <= share:
                share, blocked, wall = max((end - x[j]) / step[k], 0.0), k, end
        gain += share * inner(step[:size], downhill)
        for k in range(size):
            j = members[k]
            x[j] = wall if k == blocked else x[j] + share * step[k]
            downhill[k] *= 1 - share
            state.gradient[j] = -downhill[k] - theta * (l1[j] * side[j] + l2[j] * x[j])
        if blocked < 0:
            return size, gain
        side[members[blocked]] = 0.0
        cholesky.remove(state.factor, size, blocked, state.work[2], state.work[3])
        size -= 1
        for k in range(blocked, size):
            members[k], downhill[k] = members[k + 1], downhill[k + 1]


@subroutine
def _backtrack(
    columns: Floats,
    responses: Responses,
    penalty: Penalty,
    theta: float,
    state: _State,
    gain: float,
    move: float,
) -> None:
    """Halve the last step until slopes prove a descent, by the argument of Newton's method."""
    x, before = state.x, state.before
    for _ in range(_MAX_HALVINGS):
        slope = 0.0
        for j in range(len(x)):
            slope += (state.gradient[j] + theta * penalty.l2[j] * x[j]) * (x[j] - before[j])
            slope += theta * penalty.l1[j] * (abs(x[j]) - abs(before[j]))
        if slope <= (0.5 * gain if move <= 1 else 0.0):
            return
        for j in range(len(x)):
            x[j] = (x[j] + before[j]) / 2
        gain, move = gain / 2, _evaluate(columns, responses, state)


@subroutine
def _evaluate(columns: Floats, responses: Responses, state: _State) -> float:
    """Make the gradient exact; return the largest change in the linear predictor."""
    add_scaled(state.drift, state.gradient, -1.0)
    move = evaluate(columns, state.x, responses, state.rows, state.gradient)
    add_scaled(state.drift, state.gradient, 1.0)
    return move


@subroutine
def _renew(columns: Floats, penalty: Penalty, theta: float, state: _State) -> int:
    """Make members of all that x leaves unpinned, factorise their Hessian, and count them."""
    l1, l2, lower, upper = penalty
    x, size = state.x, 0
    for j in range(len(x)):
        state.side[j] = 0.0
        if lower[j] < x[j] < upper[j] and (x[j] != 0 or l1[j] == 0):
            state.side[j], state.members[size], state.drift[j] = math.copysign(1.0, x[j]), j, 0.0
            size += 1
    assign(state.modelled, state.rows.curvature)
    fill_hessian(columns, state.members[:size], state.rows, 1, state.factor)
    for k in range(size):
        _extend(state.factor, k, theta * l2[state.members[k]])
    return size


@subroutine
def _extend(factor: Floats, size: int, ridge: float) -> None:
    jitter = _JITTER * factor[size, size]
    factor[size, size] += ridge + jitter
    cholesky.extend(factor, size, jitter)
