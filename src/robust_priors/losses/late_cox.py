"""Cox's partial likelihood where rows enter late: each is at risk over (entry, time].

Sums over risk sets take linear time, unless subtracting the rows that have left would cost too
many digits. They then go through a binary tree, as `spans.py` explains.
"""

import numpy as np

from robust_priors._typing import Floats
from robust_priors.losses.base import LEAST_CURVATURE, compiled_helper, exp
from robust_priors.losses.cox import Cox
from robust_priors.losses.spans import Spans

# The rows of `curvature` after the diagonal. By row: its risk, and a workspace. By step: three sums
# over its events of the squared inverse risk, times the share removed to the power 0, 1 and 2; its
# events' weight; and two workspaces. Then whether the tree is in use, and two rows for its nodes.
_RISK, _ROWS, _SQUARE, _SQUARE_1, _SQUARE_2, _WEIGHT, _ALL, _TIED, _USES_TREE, _TREE = range(1, 11)
# A difference that is at least this share of what was subtracted keeps ten digits or more.
_LEAST_SHARE = 1e-6


class LateCox(Cox):
    """A `Cox` whose `RiskSets` have entry times, and so `spans`."""

    __slots__ = ()

    curvature_depth = 12

    def differentiate(self, rows: slice, eta: Floats, gradient: Floats, curvature: Floats) -> None:
        spans, event = self.extras.spans, self.y[0]
        risk, values = curvature[_RISK], curvature[_ROWS]
        at_risk, tied, weight = curvature[_ALL], curvature[_TIED], curvature[_WEIGHT]
        _centre(self.extras.order, self.extras.strata, eta[0], risk)
        for i in range(len(risk)):
            risk[i] = exp(risk[i]) * (spans.stop[i] > 0)
            values[i] = self.weights[i] * risk[i]
        _sum_events(spans, event, self.weights, weight)
        _sum_events(spans, event, values, tied)
        uses_tree = not _subtracted_totals(spans, values, at_risk, curvature[_TREE])
        curvature[_USES_TREE, 0] = uses_tree
        if uses_tree:
            _tree_totals(spans, values, at_risk, curvature)
        for step in range(len(spans.counts)):
            count = spans.counts[step] if self.extras.efron else 1
            jump = spared = square = square_1 = square_2 = 0.0
            for turn in range(count):
                removed = turn / count
                inverse = 1 / (at_risk[step] - removed * tied[step])
                hazard = weight[step] / count * inverse
                jump, spared = jump + hazard, spared + removed * hazard
                square, square_1 = square + hazard * inverse, square_1 + removed * hazard * inverse
                square_2 += removed**2 * hazard * inverse
            at_risk[step], tied[step], curvature[_SQUARE, step] = jump, spared, square
            curvature[_SQUARE_1, step], curvature[_SQUARE_2, step] = square_1, square_2
        _accrue(spans, event, curvature)
        for i in range(len(risk)):
            gradient[0, i] = risk[i] * values[i] - event[i]
            curvature[0, i] = max(risk[i] * values[i], LEAST_CURVATURE)

    def add_hessian_product(
        self, rows: slice, curvature: Floats, source: int, direction: Floats, target: int,
        product: Floats,
    ) -> None:  # fmt: skip
        spans, event = self.extras.spans, self.y[0]
        risk, values = curvature[_RISK], curvature[_ROWS]
        at_risk, tied = curvature[_ALL], curvature[_TIED]
        for i in range(len(risk)):
            values[i] = np.sqrt(self.weights[i]) * risk[i] * direction[i]
        _sum_events(spans, event, values, tied)
        if curvature[_USES_TREE, 0]:
            _tree_totals(spans, values, at_risk, curvature)
        else:
            _subtracted_totals(spans, values, at_risk, curvature[_TREE])
        for step in range(len(spans.counts)):
            everyone, shared = at_risk[step], curvature[_SQUARE_1, step]
            at_risk[step] = curvature[_SQUARE, step] * everyone - shared * tied[step]
            tied[step] = shared * everyone - curvature[_SQUARE_2, step] * tied[step]
        _accrue(spans, event, curvature)
        for i in range(len(risk)):
            own = np.sqrt(self.weights[i]) * risk[i] * values[i]
            product[i] += curvature[0, i] * direction[i] - own


@compiled_helper
def _centre(order: np.ndarray, strata: np.ndarray, eta: Floats, centred: Floats) -> None:
    """Subtract each stratum's mean, so that the exponentials stay in range."""
    start, total = 0, 0.0
    for k in range(len(order)):
        total += eta[order[k]]
        if k + 1 == len(order) or strata[order[k + 1]] != strata[order[k]]:
            mean = total / (k + 1 - start)
            for j in range(start, k + 1):
                centred[order[j]] = eta[order[j]] - mean
            start, total = k + 1, 0.0


@compiled_helper
def _sum_events(spans: Spans, event: Floats, values: Floats, sums: Floats) -> None:
    sums.fill(0.0)
    for i in range(len(values)):
        sums[np.uintp(spans.first[i])] += event[i] * values[i]


@compiled_helper
def _subtracted_totals(spans: Spans, values: Floats, totals: Floats, leaving: Floats) -> bool:
    """Sum `values` over each risk set. If they are positive, tell whether enough digits remain."""
    totals.fill(0.0)
    leaving.fill(0.0)
    for i in range(len(values)):
        totals[np.uintp(spans.first[i])] += values[i]
        leaving[spans.stop[i] - 1] += values[i]
    running, left, is_precise = 0.0, 0.0, True
    for step in range(len(spans.counts)):
        if spans.restarts[step]:
            running = left = 0.0
        totals[step] += running
        is_precise &= totals[step] > _LEAST_SHARE * left
        running, left = totals[step] - leaving[step], left + leaving[step]
    return is_precise


@compiled_helper
def _tree_totals(spans: Spans, values: Floats, totals: Floats, curvature: Floats) -> None:
    """Do the same without subtracting. Node k is kept in `curvature[_TREE + k % 2, k // 2]`."""
    n_steps = len(spans.counts)
    curvature[_TREE].fill(0.0)
    curvature[_TREE + 1].fill(0.0)
    for i in range(len(values)):
        low, high = spans.first[i] + n_steps, spans.stop[i] + n_steps
        while low < high:
            if low % 2:
                curvature[_TREE + 1, low // 2] += values[i]
            if high % 2:
                curvature[_TREE, high // 2] += values[i]
            low, high = (low + 1) // 2, high // 2
    for node in range(2, 2 * n_steps):
        curvature[_TREE + node % 2, node // 2] += curvature[_TREE + node // 2 % 2, node // 4]
    for step in range(n_steps):
        totals[step] = curvature[_TREE + (step + n_steps) % 2, (step + n_steps) // 2]


@compiled_helper
def _accrue(spans: Spans, event: Floats, curvature: Floats) -> None:
    """Sum `_ALL` over each row's span into `_ROWS`, less an event's own step of `_TIED`."""
    sums, through, before = curvature[_ROWS], curvature[_TREE], curvature[_TREE + 1]
    if curvature[_USES_TREE, 0]:
        _tree_accrue(spans, curvature)
    else:
        # A row that is never at risk reads these two, and its risk of 0 must cancel a number.
        running = through[0] = before[-1] = 0.0
        for step in range(len(spans.counts) - 1, -1, -1):
            before[step] = running
            through[step] = running = running + curvature[_ALL, step]
            if spans.restarts[step]:
                running = 0.0
        for i in range(len(sums)):
            sums[i] = through[np.uintp(spans.first[i])] - before[spans.stop[i] - 1]
    for i in range(len(sums)):
        sums[i] -= event[i] * curvature[_TIED, np.uintp(spans.first[i])]


@compiled_helper
def _tree_accrue(spans: Spans, curvature: Floats) -> None:
    n_steps = len(spans.counts)
    for node in range(2 * n_steps - 1, 0, -1):
        if node >= n_steps:
            total = curvature[_ALL, node - n_steps]
        else:
            total = curvature[_TREE, node] + curvature[_TREE + 1, node]
        curvature[_TREE + node % 2, node // 2] = total
    for i in range(len(spans.first)):
        low, high, total = spans.first[i] + n_steps, spans.stop[i] + n_steps, 0.0
        while low < high:
            if low % 2:
                total += curvature[_TREE + 1, low // 2]
            if high % 2:
                total += curvature[_TREE, high // 2]
            low, high = (low + 1) // 2, high // 2
        curvature[_ROWS, i] = total
