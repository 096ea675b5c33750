"""The proximal Newton method, along a path of thetas.

This is the only iterative loop. It owns the warm starts, the line search, the stopping rule and the
test for separation, and knows neither the family nor how a `Method` solves the quadratic model.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers.compiled import allow_method, inlined, lean_kernel
from robust_priors.solvers.objective import Iterate, Objective, evaluate
from robust_priors.solvers.path import Status, Stopping
from robust_priors.solvers.vectors import assign
from robust_priors.solvers.warm_start import History, extrapolate, go_back, record

_CONVERGED, _ITERATION_LIMIT, _SEPARATED, _ROUNDING = (int(status) for status in Status)

# While no linear predictor moves by more than this, the quadratic model is sound.
_SAFE_MOVE = 0.5
# After a longer move from one theta to the next, a predicted gradient is not worth a step.
_PREDICTABLE_MOVE = 1.0
# A step is flat if its Newton decrement is below this share of the null information.
_FLAT = 1e-11
# After this many flat steps, only rounding error keeps the gap from closing.
_MOST_FLAT_STEPS = 25
_MOST_HALVINGS = 120
_SCRUTINY = 1e-6
# Entries of the columns, times thetas, that a kernel gets through in under a second.
_ENTRIES_PER_CALL = 300_000_000


class Method(Protocol):
    """A way to minimise the loss's quadratic model plus the penalty."""

    @allow_method
    def step(
        self, objective: Objective, iterate: Iterate, theta: float, tol: float, contraction: float
    ) -> tuple[float, float]:
        """Move `iterate.x` to the model's minimum, or near it. Compiled.

        `contraction` is the last gap over the one before, and infinite if the last step was cut
        short. Returns the Newton decrement, which is the objective's fall at its starting
        gradient, and the gap; see `Path.gap`.
        """


class Solutions(NamedTuple):
    """A kernel's results. If it returned arrays, numba would garble a pending Ctrl-C."""

    x: Floats  # (thetas, coordinates)
    n_iter: Indices  # (thetas,)
    gap: Floats
    status: Indices


class Rule(NamedTuple):
    """How the loop runs, in the units of the linear predictor."""

    tol: float
    max_iter: int
    flat: float  # the decrement of a flat step
    may_separate: bool  # whether any column is free of the penalty at every theta
    steps_ahead: bool  # whether the method can step on a predicted gradient

    @classmethod
    def of(
        cls, stopping: Stopping, unit: float, information: float, *, may_separate: bool,
        steps_ahead: bool,
    ) -> "Rule":  # fmt: skip
        """Translate a tolerance that is relative to `unit`."""
        flat = _FLAT * information * unit**2
        return cls(stopping.tol * unit, stopping.max_iter, flat, may_separate, steps_ahead)


def newton_path(
    objective: Objective, method: Method, thetas: Floats, start: Floats, rule: Rule,
    kinked: bool, stepwise: bool,
) -> Iterator[Solutions]:  # fmt: skip
    """Yield the solutions at finite, decreasing thetas: one at a time if `stepwise`.

    Otherwise they come in as few stretches as let Ctrl-C be heard between them.
    """
    iterate, history = (
        Iterate.at(start, objective),
        History.empty(thetas, len(start), kinked=kinked),
    )
    entries = objective.columns.values.size * len(objective.offset)
    length = 1 if stepwise else _ENTRIES_PER_CALL // (entries + 1) + 1
    for first in range(0, len(thetas), length):
        count = min(length, len(thetas) - first)
        n_iter, status = np.empty((2, count), np.intp)
        out = Solutions(np.empty((count, len(start))), n_iter, np.empty(count), status)
        _follow(objective, method, iterate, history, thetas, first, rule, out)
        yield out


@lean_kernel
def _follow(
    objective: Objective, method: Any, iterate: Iterate, history: History, thetas: Floats,
    first: int, rule: Rule, out: Solutions,
) -> None:  # fmt: skip
    """Fill in `out` from the position `first` on."""
    for k in range(len(out.x)):
        t, ahead_tol = first + k, rule.tol
        if t > 0 and not extrapolate(history, t, objective, iterate) and rule.steps_ahead:
            # The last gradient is sound for the active coordinates, but would admit too many.
            go_back(history, iterate)
            ahead_tol = np.inf
        ahead = t > 0 and rule.steps_ahead and iterate.progress[0].stride < _PREDICTABLE_MOVE
        out.n_iter[k], out.gap[k], out.status[k] = _minimise(
            objective, method, iterate, thetas[t], rule, ahead_tol if ahead else 0.0
        )
        assign(out.x[k], iterate.x)
        record(history, t, iterate)


@inlined
def _minimise(
    objective: Objective, method: Any, iterate: Iterate, theta: float, rule: Rule, ahead_tol: float
) -> tuple[int, float, int]:
    """Move the iterate to the minimum. Return the steps, the gap and the status.

    If `ahead_tol` is not 0, an uncounted step to it, on the predicted gradient, improves the start.
    """
    progress = iterate.progress[0]
    gap, decrement, contraction, move, n_flat = np.inf, np.inf, 0.0, 0.0, 0
    for iteration in range(0 if ahead_tol else 1, rule.max_iter + 1):
        if iteration > 0:
            move, whole = _line_search(objective, iterate, theta, decrement, rule.flat)
            contraction = contraction if whole else np.inf
        if iteration == 1:
            progress.stride, move = move, 0.0
        assign(iterate.before, iterate.x)
        # After a long move, a step that stopped at the tolerance could hide a separation.
        previous, tol = gap, rule.tol * _SCRUTINY if move > _SAFE_MOVE else rule.tol
        decrement, gap = method.step(
            objective, iterate, theta, tol if iteration else ahead_tol, contraction
        )
        if iteration == 0:
            gap = decrement = np.inf
            continue
        # Toward a separation, each step moves the saturated rows as far as the one before did.
        runaway, contraction = move > _SAFE_MOVE and gap > previous / 4, gap / previous
        if gap <= rule.tol and not runaway:
            return iteration, gap, _CONVERGED
        if not gap < np.inf:
            return iteration, gap, _ITERATION_LIMIT
        if decrement < rule.flat:
            n_flat += 1
            if runaway and (rule.may_separate or theta == 0):
                return iteration, gap, _SEPARATED
            if n_flat == _MOST_FLAT_STEPS:
                return iteration, gap, _ROUNDING
    return rule.max_iter, gap, _ITERATION_LIMIT


@inlined
def _line_search(
    objective: Objective, iterate: Iterate, theta: float, decrement: float, flat: float
) -> tuple[float, bool]:
    """Halve the last step until it surely lowers the objective, and evaluate there.

    Gradients alone prove the descent, which saves a logarithm for each row. The objective is
    convex, so it has fallen if it is still falling at the step's end. And over a safe move the
    curvature changes by at most a factor e, so it has also fallen if it rises there at less than
    half the rate at which it began to fall. An infinite `decrement` marks a start, which is
    only evaluated. Returns the move, and whether the step stayed whole.
    """
    x, before, l1, l2 = iterate.x, iterate.before, objective.penalty.l1, objective.penalty.l2
    for halvings in range(_MOST_HALVINGS + 1):
        move, rise = evaluate(objective, iterate), 0.0
        for j in range(len(x)):
            rise += (iterate.gradient[j] + theta * l2[j] * x[j]) * (x[j] - before[j])
            rise += theta * l1[j] * (abs(x[j]) - abs(before[j]))
        descends = rise <= (decrement / 2 if move <= _SAFE_MOVE else 0.0)
        if descends or decrement == np.inf or halvings == _MOST_HALVINGS:
            break
        # Along a short, flat step the rise is rounding error.
        if move <= _SAFE_MOVE and decrement < flat:
            break
        for j in range(len(x)):
            x[j] = (x[j] + before[j]) / 2
        decrement /= 2
    return move, halvings == 0
