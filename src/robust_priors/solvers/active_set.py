"""Newton steps by a Cholesky factor, for a block of dense columns.

A coordinate is either pinned, at a kink or a bound, or active, on one side of any kink. The factor
of the active coordinates' Hessian follows them in and out, so correlated columns cost no more than
others and a Gaussian lasso is solved exactly. For ridge, all coordinates are always active. The
Hessian is kept from step to step and from theta to theta, until it goes stale.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers import cholesky
from robust_priors.solvers.compiled import subroutine
from robust_priors.solvers.objective import Iterate, Objective, gradient_unit
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.vectors import assign, inner, multiply

# Added to the Hessian's diagonal, as a share of it. A column that the active ones already span
# then takes a long but finite step, which swaps one of them out.
_JITTER = 1e-11
# A pinned coordinate stays so while its KKT violation is below this share of the tolerance.
_NEGLIGIBLE = 1e-3
# A Hessian is stale once a linear predictor may have moved this far from where it was taken.
_STALE_DRIFT = 4.0
# It is also stale once a step leaves this share of the gap for each active coordinate, within
# the limits: the larger it is, the more slow steps a new one costs. So is a factor once a fall in
# theta has taken that share from a pivot.
_SLOW_PER_COORDINATE, _QUICKEST, _SLOWEST = 0.003, 0.07, 0.25
# With more columns than rows, most of the coordinates that seem to want in would leave again at
# once. Only those with this share of the largest KKT violation are admitted.
_ADMITTED_SHARE = 0.5
# Rows of the Hessian's products. Not a power of two, at which columns would compete for the cache.
_BLOCK_ROWS = 360

_STATE = np.dtype(
    [
        ("size", np.intp),  # of the active set
        ("theta", float),  # at which the factor was taken
        ("intact", bool),  # whether `hessian` is still that of the active set
        ("settled", np.intp),  # steps in a row that have left the active set alone
    ]
)


class ActiveSet(NamedTuple):
    """The factor, and what it takes to keep it up."""

    active: Indices  # in the factor's order
    side: Floats  # by coordinate: -1 or +1 if active, 0 if pinned
    hessian: Floats
    factor: Floats
    curvature: Floats  # the rows' curvature, as the factor holds it
    vectors: Floats  # workspace: (4, coordinates)
    panels: Floats  # workspace for two flat matrices of (coordinates, `block_rows`)
    product: Floats  # workspace for theirs
    state: Any  # one record of `_STATE`
    block_rows: int
    has_l2: bool
    admitted_share: float

    @classmethod
    def of(cls, objective: Objective) -> "ActiveSet":
        """Allocate for an objective. Memory beyond the active set's size is never touched."""
        size, (n_predictors, n_rows) = len(objective.mean_squares), objective.offset.shape
        block_rows = n_rows if objective.loss.couples_rows else min(n_rows, _BLOCK_ROWS)
        factor, has_l2 = np.empty((size, size)), bool(objective.penalty.l2.any())
        # Without an L2 term the factor does not depend on theta, and can overwrite the Hessian.
        hessian = np.empty_like(factor) if has_l2 else factor
        return cls(
            np.zeros(size, np.intp), np.zeros(size), hessian, factor,
            np.empty((objective.loss.curvature_depth * n_predictors, n_rows)), np.zeros((4, size)),
            np.empty((2, size * block_rows)), np.empty(size * size // n_predictors),
            np.zeros(1, _STATE), block_rows, has_l2,
            0.0 if n_rows * n_predictors > size else _ADMITTED_SHARE,
        )  # fmt: skip

    def step(
        self, objective: Objective, iterate: Iterate, theta: float, tol: float, contraction: float
    ) -> tuple[float, float]:
        state, progress = self.state[0], iterate.progress[0]
        # A gap that comes from new active coordinates says nothing against the Hessian.
        slow = min(max(_SLOW_PER_COORDINATE * state.size, _QUICKEST), _SLOWEST)
        stale = (
            (contraction > slow and state.settled >= 2)
            or contraction == np.inf
            or progress.drift > _STALE_DRIFT
        )
        refactor = False
        for k in range(state.size if self.has_l2 and not stale else 0):
            change = (state.theta - theta) * objective.penalty.l2[self.active[k]]
            refactor |= change > slow * self.factor[k, k] ** 2
        if stale or (refactor and not state.intact):
            _activate_unpinned(self, objective.penalty, iterate.x)
            _fill_hessian(self, objective, iterate)
            state.intact, progress.drift, refactor = True, 0.0, True
        if refactor and state.intact:
            for k in range(state.size):
                assign(self.factor[k, : k + 1], self.hessian[k])
                _extend(self.factor, k, theta * objective.penalty.l2[self.active[k]])
            state.theta = theta
        state.settled += 1
        violation = _admit(self, objective, iterate, theta, tol)
        decrement = _descend(self, objective.penalty, iterate, theta)
        return decrement, max(math.sqrt(max(decrement, 0.0) / progress.curvature), violation)


@subroutine
def _activate_unpinned(method: ActiveSet, penalty: Penalty, x: Floats) -> None:
    size = 0
    for j in range(len(x)):
        method.side[j] = 0.0
        if penalty.lower[j] < x[j] < penalty.upper[j] and (x[j] != 0 or penalty.l1[j] == 0):
            method.side[j], method.active[size] = math.copysign(1.0, x[j]), j
            size += 1
    method.state[0].size = size


@subroutine
def _fill_hessian(method: ActiveSet, objective: Objective, iterate: Iterate) -> None:
    """Take the lower triangle at the last evaluation, for an active set in increasing order."""
    size, columns, active = method.state[0].size, objective.columns.values, method.active
    _, width, n_rows = columns.shape
    for k in range(len(method.curvature)):
        assign(method.curvature[k], iterate.curvature[k])
    first = 0
    while first < size:
        # Each turn takes the coordinates of one linear predictor against those from there on.
        target, last = active[first] // width, first
        while last < size and active[last] // width == target:
            last += 1
        n_own, n_later = last - first, size - first
        block = method.product[: n_later * n_own].reshape(n_later, n_own)
        for start in range(0, n_rows, method.block_rows):
            rows, length = (
                slice(start, start + method.block_rows),
                min(method.block_rows, n_rows - start),
            )
            own = method.panels[0, : n_own * length].reshape(n_own, length)
            products = method.panels[1, : n_later * length].reshape(n_later, length)
            for a in range(n_later):
                source, j = divmod(active[first + a], width)
                column, product = columns[min(source, len(columns) - 1), j, rows], products[a]
                product.fill(0.0)
                objective.loss.add_hessian_product(
                    rows, method.curvature, source, column, target, product
                )
                if a < n_own:
                    assign(own[a], column)
            multiply(products, own.T, block)
            for a in range(n_later):
                sums = method.hessian[first + a, first:last]
                for b in range(n_own):
                    sums[b] = block[a, b] + (sums[b] if start else 0.0)
        first = last


@subroutine
def _admit(
    method: ActiveSet, objective: Objective, iterate: Iterate, theta: float, tol: float
) -> float:
    """Activate the pinned coordinates that want to move. Return the largest KKT violation."""
    l1, l2, lower, upper = objective.penalty
    x, side, state, columns = iterate.x, method.side, method.state[0], objective.columns.values
    _, width, n_rows = columns.shape
    largest, violations = 0.0, method.vectors[0]  # signed as the coordinate wants to move
    for j in range(len(x)):
        violations[j] = 0.0
        gradient, kink = iterate.gradient[j] + theta * l2[j] * x[j], theta * l1[j]
        rising = -gradient - (kink if x[j] >= 0 else -kink) if x[j] < upper[j] else -np.inf
        falling = gradient - (kink if x[j] <= 0 else -kink) if x[j] > lower[j] else -np.inf
        if max(rising, falling) <= 0:
            continue
        unit = gradient_unit(
            objective.mean_squares[j], theta * l2[j], iterate.progress[0].curvature
        )
        violations[j] = (rising if rising > falling else -falling) / unit
        largest = max(largest, abs(violations[j]))
    least = max(_NEGLIGIBLE * tol, method.admitted_share * largest if largest > tol else 0.0)
    for j in range(len(x)):
        if side[j] != 0 or abs(violations[j]) <= least:
            continue
        size, source = state.size, j // width
        side[j] = math.copysign(1.0, x[j] if x[j] != 0 else violations[j])
        method.active[size], state.size, state.intact, state.settled = j, size + 1, False, 0
        for target in range(len(iterate.workspace)):
            product = iterate.workspace[target]
            product.fill(0.0)
            objective.loss.add_hessian_product(
                slice(0, n_rows), method.curvature, source,
                columns[min(source, len(columns) - 1), j - source * width], target, product,
            )  # fmt: skip
        for k in range(size + 1):
            # A division would take as long as a short inner product does.
            target = 0 if method.active[k] < width else method.active[k] // width
            other = method.active[k] - target * width
            method.factor[size, k] = inner(
                iterate.workspace[target], columns[min(target, len(columns) - 1), other]
            )
        _extend(method.factor, size, state.theta * l2[j])
    return largest


@subroutine
def _descend(method: ActiveSet, penalty: Penalty, iterate: Iterate, theta: float) -> float:
    """Minimise the model over the active set, pinning each coordinate that meets a kink or bound.

    Returns the Newton decrement.
    """
    l1, l2, lower, upper = penalty
    x, side, active, state = iterate.x, method.side, method.active, method.state[0]
    downhill, step = method.vectors[0], method.vectors[1]  # in the factor's order
    for k in range(state.size):
        j = active[k]
        downhill[k] = -iterate.gradient[j] - theta * (l1[j] * side[j] + l2[j] * x[j])
    decrement = 0.0
    while True:
        size = state.size
        assign(step[:size], downhill)
        cholesky.solve(method.factor, size, step)
        share, blocked, wall = 1.0, size, 0.0
        for k in range(size):
            j = active[k]
            end = upper[j] if step[k] > 0 else lower[j]
            if l1[j] > 0 and step[k] * side[j] < 0 and end * side[j] < 0:
                end = 0.0
            # Of equals the last goes, since it is the cheapest to remove.
            if step[k] != 0 and (end - x[j]) / step[k] <= share:
                share, blocked, wall = max((end - x[j]) / step[k], 0.0), k, end
        decrement += share * inner(step[:size], downhill)
        for k in range(size):
            j = active[k]
            x[j] = wall if k == blocked else x[j] + share * step[k]
            downhill[k] *= 1 - share
            iterate.gradient[j] = -downhill[k] - theta * (l1[j] * side[j] + l2[j] * x[j])
        if blocked == size:
            return decrement
        side[active[blocked]] = 0.0
        cholesky.remove(method.factor, size, blocked, method.vectors[2], method.vectors[3])
        state.size, state.intact, state.settled = size - 1, False, 0
        for k in range(blocked, size - 1):
            active[k], downhill[k] = active[k + 1], downhill[k + 1]


@subroutine
def _extend(factor: Floats, size: int, ridge: float) -> None:
    jitter = _JITTER * factor[size, size]
    factor[size, size] += ridge + jitter
    cholesky.extend(factor, size, jitter)
