"""Censored times, by Cox's partial likelihood.

Rows are visited by stratum and then from the last time to the first, so that each risk set is a
running sum. They fall into steps: the rows that are censored since the last event time, and then
the events of one time. Under Efron's rule, the l-th of m tied events sees the others with a share
`1 - l / m` of their risk. With weights, each counts by their mean weight, as in R's survival.
"""

from typing import NamedTuple, Self

import numpy as np

from robust_priors._messages import InputError
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.losses.base import LEAST_CURVATURE, Loss, compiled_helper, exp

# The rows of `curvature` after the diagonal. By row: its risk, over the largest so far. By step:
# the factor that carries a sum into the next step's unit; three sums over its events of the squared
# inverse risk, times the share removed to the power 0, 1 and 2; and two workspaces.
_RISK, _CARRY, _SQUARE, _SQUARE_1, _SQUARE_2, _ALL, _TIED = range(1, 8)
# Exponentials of numbers within this range of each other can be summed as they are.
_SAFE_RANGE = 600.0


class RiskSets(NamedTuple):
    """The rows' times, and the order in which they are visited."""

    time: Floats
    strata: Indices
    efron: bool
    order: Indices
    starts: Indices  # (steps + 1,): positions in `order`
    first_events: Indices  # (steps,): likewise
    restarts: Flags  # (steps,): whether a stratum begins


class Cox(Loss):
    """Whether a row's time ended in an event. `extras` are its `RiskSets`."""

    __slots__ = ()

    grid_depth = 1e-4
    is_quantity = False
    couples_rows = True
    has_intercept = False
    curvature_depth = 8

    @classmethod
    def of(
        cls, time: Floats, event: Floats, weights: Floats, strata: Indices, *, efron: bool
    ) -> Self:
        """Sort the rows into steps. A row censored at an event's time is still at risk of it."""
        order = np.lexsort([event, -time, strata])
        times, events, stratum = time[order], event[order] > 0, strata[order]
        restarts = np.append(True, stratum[1:] != stratum[:-1])
        starts = np.flatnonzero(restarts | np.append(True, events[:-1] & (times[1:] != times[:-1])))
        first_events = starts + np.add.reduceat(~events, starts, dtype=np.intp)
        sets = RiskSets(
            np.array(time), np.array(strata), efron, order,
            np.append(starts, len(order)), first_events,
            restarts[starts],
        )  # fmt: skip
        return cls(np.array(event, float, ndmin=2), weights, sets)

    def take(self, rows: Indices | Flags | slice) -> Self:
        sets = self.extras
        return self.of(
            sets.time[rows],
            self.y[0, rows],
            self.weights[rows],
            sets.strata[rows],
            efron=sets.efron,
        )

    def check(self) -> None:
        self._require(self.extras.time >= 0, "A time cannot be negative", self.extras.time, "it")
        if not self.y[0] @ self.weights:
            raise InputError("A Cox model needs at least one event, but every row is censored.")

    @property
    def information(self) -> float:
        return float(self.mean_response[0]) or 1.0

    @property
    def theta_unit(self) -> float:
        """Log hazard ratios have a natural scale, however few the events are."""
        return 1.0

    def deviance(self, eta: Floats) -> Floats:
        """Each event's part of the deviance is its own; a censored row has none."""
        sets, deviance = self.extras, np.zeros(eta[..., 0, :].shape)
        steps, events, totals = self._events()
        if not steps.size:
            return deviance
        sums, counts = (
            self._log_risks(eta[..., 0, :]),
            sets.starts[steps + 1] - sets.first_events[steps],
        )
        at_risk = sums[..., sets.starts[steps + 1] - 1]
        if sets.efron and (tied := np.flatnonzero(counts > 1)).size:
            firsts, sizes = sets.first_events[steps[tied]], counts[tied]
            alone = sets.restarts[steps[tied]] & (firsts == sets.starts[steps[tied]])
            others = np.exp(np.where(alone, -np.inf, sums[..., firsts - 1] - at_risk[..., tied]))
            heads = sizes.cumsum() - sizes
            removed = (np.arange(sizes.sum()) - heads.repeat(sizes)) / sizes.repeat(sizes)
            # This is relative to a model that gives the tied events all the risk.
            excess = np.log1p(others.repeat(sizes, axis=-1) * (removed / (1 - removed)))
            at_risk[..., tied] += np.add.reduceat(excess, heads, axis=-1) / sizes
        at_risk -= np.log(totals)
        deviance[..., events] = 2 * (at_risk.repeat(counts, axis=-1) - eta[..., 0, events])
        return deviance

    def held_out_deviance(
        self, eta: Floats, train: Indices, test: Indices, nuisance: Floats
    ) -> Floats:
        """Return what the held-out rows add to the training rows' deviance.

        A few rows alone would have hardly any risk sets (Verweij and van Houwelingen 1993).
        """
        joined, alone = self, self.take(train)
        if len(train) + len(test) < len(self.weights):
            joined = self.take(both := np.union1d(train, test))
            return joined.held_out_deviance(
                eta[..., both], both.searchsorted(train), both.searchsorted(test), nuisance
            )
        return (
            joined.deviance(eta) @ joined.weights - alone.deviance(eta[..., train]) @ alone.weights
        )

    def log_baseline(self, eta: Floats, n_strata: int) -> tuple[Floats, Floats]:
        """Return the event times, and the log of Breslow's cumulative hazard (strata, times)."""
        sets, (steps, _, totals) = self.extras, self._events()
        rows = sets.order[sets.first_events[steps]]
        times, columns = np.unique(sets.time[rows], return_inverse=True)
        jumps = np.full((n_strata, len(times)), -np.inf)
        jumps[sets.strata[rows], columns] = (
            np.log(totals) - self._log_risks(eta)[sets.starts[steps + 1] - 1]
        )
        return times, np.logaddexp.accumulate(jumps, axis=1)

    def differentiate(self, rows: slice, eta: Floats, gradient: Floats, curvature: Floats) -> None:
        _, _, efron, order, starts, first_events, restarts = self.extras
        risk, carry = curvature[_RISK], curvature[_CARRY]
        _relative_risks(self.extras, eta[0], risk, carry)
        at_risk = 0.0
        for step in range(len(restarts)):
            at_risk, tied, weight = at_risk * carry[step], 0.0, 0.0
            for k in range(starts[step], first_events[step]):
                at_risk += self.weights[order[k]] * risk[order[k]]
            for k in range(first_events[step], starts[step + 1]):
                tied += self.weights[order[k]] * risk[order[k]]
                weight += self.weights[order[k]]
            count = (
                starts[step + 1] - first_events[step]
                if efron
                else min(starts[step + 1] - first_events[step], 1)
            )
            jump = spared = square = square_1 = square_2 = 0.0
            for turn in range(count):
                removed = turn / count
                inverse = 1 / (at_risk + (1 - removed) * tied)
                hazard = weight / count * inverse
                jump, spared = jump + hazard, spared + removed * hazard
                square, square_1 = square + hazard * inverse, square_1 + removed * hazard * inverse
                square_2 += removed**2 * hazard * inverse
            curvature[_ALL, step], curvature[_TIED, step], curvature[_SQUARE, step] = (
                jump,
                spared,
                square,
            )
            curvature[_SQUARE_1, step], curvature[_SQUARE_2, step] = square_1, square_2
            at_risk += tied
        hazard = 0.0
        for step in range(len(restarts) - 1, -1, -1):
            hazard += curvature[_ALL, step]
            for k in range(starts[step], starts[step + 1]):
                i = order[k]
                expected = risk[i] * (hazard - self.y[0, i] * curvature[_TIED, step])
                gradient[0, i], curvature[0, i] = (
                    expected - self.y[0, i],
                    max(expected, LEAST_CURVATURE),
                )
            hazard *= carry[step]

    def add_hessian_product(
        self, rows: slice, curvature: Floats, source: int, direction: Floats, target: int,
        product: Floats,
    ) -> None:  # fmt: skip
        _, _, _, order, starts, _, restarts = self.extras
        risk, carry, at_risk = curvature[_RISK], curvature[_CARRY], 0.0
        for step in range(len(restarts)):
            at_risk, tied = at_risk * carry[step], 0.0
            for k in range(starts[step], starts[step + 1]):
                i = order[k]
                move = np.sqrt(self.weights[i]) * risk[i] * direction[i]
                at_risk, tied = at_risk + move, tied + self.y[0, i] * move
            shared = curvature[_SQUARE_1, step]
            curvature[_ALL, step] = curvature[_SQUARE, step] * at_risk - shared * tied
            curvature[_TIED, step] = shared * at_risk - curvature[_SQUARE_2, step] * tied
        fall = 0.0
        for step in range(len(restarts) - 1, -1, -1):
            fall += curvature[_ALL, step]
            for k in range(starts[step], starts[step + 1]):
                i = order[k]
                own = (
                    np.sqrt(self.weights[i])
                    * risk[i]
                    * (fall - self.y[0, i] * curvature[_TIED, step])
                )
                product[i] += curvature[0, i] * direction[i] - own
            fall *= carry[step]

    def _events(self) -> tuple[Indices, Indices, Floats]:
        """Return the steps that have events, the events' rows in order, and each step's weight."""
        sets = self.extras
        steps = np.flatnonzero(sets.first_events < sets.starts[1:])
        totals = np.add.reduceat((self.y[0] * self.weights)[sets.order], sets.starts[:-1])
        return steps, sets.order[self.y[0, sets.order] > 0], totals[steps]

    def _log_risks(self, eta: Floats) -> Floats:
        """Return the log of the running weighted risk, in the order of the visit."""
        sets = self.extras
        sums = eta[..., sets.order] + np.log(self.weights[sets.order])
        for part in np.split(sums, sets.starts[:-1][sets.restarts][1:], axis=-1):
            top = part.max(axis=-1, keepdims=True)
            if (top - part[..., :1]).max() < _SAFE_RANGE:
                part[:] = np.log(np.exp(part - top).cumsum(axis=-1)) + top
            else:
                part[:] = np.logaddexp.accumulate(part, axis=-1)
        return sums


@compiled_helper
def _relative_risks(sets: RiskSets, eta: Floats, risk: Floats, carry: Floats) -> None:
    """Measure each step's risks by the largest so far, so that no sum overflows or vanishes."""
    top = 0.0
    for step in range(len(sets.restarts)):
        before = top = -np.inf if sets.restarts[step] else top
        for k in range(sets.starts[step], sets.starts[step + 1]):
            top = max(top, eta[sets.order[k]])
        for k in range(sets.starts[step], sets.starts[step + 1]):
            risk[sets.order[k]] = eta[sets.order[k]] - top
        carry[step] = 0.0 if sets.restarts[step] else 1.0 if before == top else exp(before - top)
    for i in range(len(risk)):
        risk[i] = exp(risk[i])
