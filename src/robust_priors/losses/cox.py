"""Censored times, by Cox's partial likelihood.

Rows are visited by stratum and then from the last time to the first, so that each risk set is a
running sum. They fall into steps: the rows that are censored since the last event time, and then
the events of one time. Under Efron's rule, the l-th of m tied events sees the others with a share
`1 - l / m` of their risk. With weights, each counts by their mean weight, as in R's survival.
"""

from typing import NamedTuple, Self

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.losses.base import LEAST_CURVATURE, Loss, compiled_helper, exp
from robust_priors.losses.spans import Spans, keys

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
    entry: Floats | None = None  # for `LateCox`
    spans: Spans | None = None  # likewise


class Turns(NamedTuple):
    """The events, in the order of the visit. Steps without events are not counted here."""

    rows: Indices
    steps: Indices
    heads: Indices  # (steps,): each step's first event
    removed: Floats  # the share of the tied events' risk that has left by each one's turn
    weights: Floats  # the mean among the tied events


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
        cls,
        time: Floats,
        event: Floats,
        weights: Floats,
        strata: Indices,
        *,
        efron: bool,
        entry: Floats | None = None,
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
        if entry is not None:
            sets = sets._replace(entry=np.array(entry), spans=_spans(sets, entry))
        return cls(np.array(event, float, ndmin=2), weights, sets)

    def take(self, rows: Indices | Flags | slice) -> Self:
        sets = self.extras
        return self.of(
            sets.time[rows],
            self.y[0, rows],
            self.weights[rows],
            sets.strata[rows],
            efron=sets.efron,
            entry=None if sets.entry is None else sets.entry[rows],
        )

    @property
    def information(self) -> float:
        return float(self.mean_response[0]) or 1.0

    @property
    def theta_unit(self) -> float:
        """Log hazard ratios have a natural scale, however few the events are."""
        return 1.0

    def deviance(self, eta: Floats) -> Floats:
        """Each event's part of the deviance is its own; a censored row has none."""
        eta, turns = eta[..., 0, :], self.turns()
        deviance = np.zeros(eta.shape)
        if not turns.rows.size:
            return deviance
        at_risk, counts = self._log_at_risk(eta), np.bincount(turns.steps)
        if turns.removed.any():
            tied, removed = self._tied_shares(eta, at_risk, turns), turns.removed
            # This is relative to a model that gives the tied events all the risk.
            excess = np.log1p((1 - tied) * (removed / (1 - removed)))
            at_risk += np.add.reduceat(excess, turns.heads, axis=-1) / counts
        at_risk -= np.log(turns.weights[turns.heads] * counts)
        deviance[..., turns.rows] = 2 * (at_risk[..., turns.steps] - eta[..., turns.rows])
        return deviance

    def held_out_deviance(
        self, eta: Floats, train: Indices, test: Indices, trained: Self, nuisance: Floats
    ) -> Floats:
        """Return what the held-out rows add to the training rows' deviance.

        A few rows alone would have hardly any risk sets (Verweij and van Houwelingen 1993). Each
        has its own part, and an even share of what they all add to the training rows' parts.
        """
        if len(train) + len(test) < len(self.weights):
            both = np.union1d(train, test)
            return self.take(both).held_out_deviance(
                eta[..., both], both.searchsorted(train), both.searchsorted(test), trained, nuisance
            )
        joined = self.deviance(eta)
        added = (joined[:, train] - trained.deviance(eta[..., train])) @ trained.weights
        return joined[:, test] + added[:, None] / self.weights[test].sum()

    def log_jumps(self, eta: Floats) -> tuple[Indices, Floats, Floats]:
        """Return the stratum, time and log size of each jump of the baseline hazard.

        Tied events follow the loss's own rule, so that the rows expect as many events as they had.
        """
        sets, turns = self.extras, self.turns()
        rows = turns.rows[turns.heads]
        if not rows.size:
            return rows, np.empty(0), np.empty(0)
        at_risk = self._log_at_risk(eta)
        left = 1 - turns.removed * self._tied_shares(eta, at_risk, turns)
        jumps = np.log(np.add.reduceat(turns.weights / left, turns.heads)) - at_risk
        return sets.strata[rows], sets.time[rows], jumps

    def turns(self) -> Turns:
        """Return the events, and how those that tie share their risk set."""
        sets = self.extras
        counts = sets.starts[1:] - sets.first_events
        counts, rows = counts[counts > 0], sets.order[self.y[0, sets.order] > 0]
        steps, heads = np.arange(len(counts)).repeat(counts), counts.cumsum() - counts
        removed = sets.efron * (np.arange(len(rows)) - heads[steps]) / counts[steps]
        weights = np.bincount(steps, self.weights[rows]) / counts
        return Turns(rows, steps, heads, removed, weights[steps])

    def spans(self) -> Spans:
        """Return the steps with events at which each row is at risk."""
        return self.extras.spans or _spans(self.extras, np.full(len(self.weights), -1.0))

    def stratum_maxima(self, values: Floats) -> Floats:
        """Return for each row the largest of its stratum's `values` (..., rows)."""
        sets = self.extras
        heads = sets.starts[:-1][sets.restarts]
        if len(heads) == 1:
            return np.broadcast_to(values.max(axis=-1, keepdims=True), values.shape)
        maxima = np.maximum.reduceat(values[..., sets.order], heads, axis=-1)
        return maxima[..., sets.strata[sets.order[heads]].searchsorted(sets.strata)]

    def differentiate(self, rows: slice, eta: Floats, gradient: Floats, curvature: Floats) -> None:
        _, _, efron, order, starts, first_events, restarts, _, _ = self.extras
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
        _, _, _, order, starts, _, restarts, _, _ = self.extras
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

    def _tied_shares(self, eta: Floats, at_risk: Floats, turns: Turns) -> Floats:
        """Return for each event the share of its risk set's risk that its step's events hold."""
        own = eta[..., turns.rows] + np.log(self.weights[turns.rows]) - at_risk[..., turns.steps]
        shares = np.add.reduceat(np.exp(own), turns.heads, axis=-1)
        return np.minimum(shares, 1.0)[..., turns.steps]

    def _log_at_risk(self, eta: Floats) -> Floats:
        """Return the log of the weighted risk at each step that has events."""
        sets = self.extras
        ends = sets.starts[1:][sets.first_events < sets.starts[1:]] - 1
        if sets.entry is not None or sets.restarts[1:].any():
            logs = (eta + np.log(self.weights)).reshape(-1, eta.shape[-1])
            maxima = self.stratum_maxima(logs)
            # The largest risk is put high in the range of floats, to leave room for the least.
            logs -= maxima
            logs += _SAFE_RANGE / 2
            risks = np.exp(np.maximum(logs, -_SAFE_RANGE, out=logs), out=logs)
            sums = np.log(self.spans().totals(risks)) - _SAFE_RANGE / 2
            return (sums + maxima[:, sets.order[ends]]).reshape(*eta.shape[:-1], -1)
        # No row ever leaves, so a running sum has all its digits.
        logs = eta[..., sets.order] + np.log(self.weights[sets.order])
        top = logs.max(axis=-1, keepdims=True)
        if (top - logs[..., :1]).max() < _SAFE_RANGE:
            return np.log(np.exp(logs - top).cumsum(axis=-1)[..., ends]) + top
        return np.logaddexp.accumulate(logs, axis=-1)[..., ends]


def _spans(sets: RiskSets, entry: Floats) -> Spans:
    """Find the steps with events that lie in each row's (entry, time]."""
    counts = sets.starts[1:] - sets.first_events
    rows = sets.order[sets.first_events[counts > 0]]
    first = np.empty(len(entry), np.intp)
    first[sets.order] = ((counts > 0).cumsum() - (counts > 0)).repeat(np.diff(sets.starts))
    stop = keys(sets.strata[rows], -sets.time[rows]).searchsorted(keys(sets.strata, -entry))
    restarts = np.diff(sets.strata[rows], prepend=-1) != 0
    return Spans(first * (first < stop), stop * (first < stop), counts[counts > 0], restarts)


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
