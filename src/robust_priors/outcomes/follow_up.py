"""What is known of each row at a horizon, when some were censored before it.

A row is followed from its own entry. One whose follow-up a competing event ended is known not to
have had the event.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Flags, Floats, Indices

# A row is judged only if it had this chance of being followed from its entry to the horizon.
_LEAST_CHANCE = 0.05


class FollowUp(NamedTuple):
    """Rows followed up to a horizon. At one time, events come before censoring."""

    happened: Floats  # 1 for the event by the horizon
    censored: Flags  # before the horizon
    steps: Indices  # the rank of each row's length of follow-up, which ends at the horizon
    weights: Floats
    bands: Indices | None = None  # of rows that entered at about the same time

    @classmethod
    def of(
        cls, entry: Floats, time: Floats, status: Floats, horizon: float, weights: Floats
    ) -> "FollowUp":
        """Cut the follow-up at the horizon. A `status` is 0, 1 for the event, or a competitor.

        Censoring may go by the time since entry or by the time itself. Within a narrow band of
        entries the two agree, so each band has its own estimate.
        """
        steps = np.unique(np.minimum(time, horizon) - entry, return_inverse=True)[1]
        happened = 1.0 * ((status == 1) & (time <= horizon))
        bands = _bands(entry) if np.ptp(entry) else None
        return cls(happened, (status == 0) & (time < horizon), steps, weights, bands)

    @classmethod
    def complete(cls, happened: Floats, weights: Floats) -> "FollowUp":
        """Describe a yes or no that is known of every row."""
        return cls(happened, np.zeros(len(weights), bool), np.zeros(len(weights), np.intp), weights)

    def inverse_chances(self) -> Floats:
        """Return one over each row's chance of escaping censoring, or 0 if it did not escape."""
        inverse = np.empty(len(self.steps))
        for rows, lost, at_risk in self._censoring():
            inverse[rows] = ~self.censored[rows] / _staying(lost, at_risk)[self.steps[rows]]
        return inverse

    def influence(self, terms: Floats) -> Floats:
        """Return each row's influence on the mean of `terms`, which hold the inverse chances.

        Those chances are estimated too, which makes the mean more precise (Gerds and Schumacher).
        """
        influence = terms - self.weights @ terms / self.weights.sum()
        for rows, lost, at_risk in self._censoring():
            steps, censored = self.steps[rows], self.censored[rows]
            totals = np.bincount(steps, self.weights[rows] * terms[rows], len(lost))
            later = (totals.sum() - totals.cumsum()) / at_risk
            expected = np.append(0, np.cumsum(later * lost / at_risk))[steps + censored]
            influence[rows] += censored * later[steps] - expected
        return influence

    def tally(self, rows: Indices | slice) -> Floats:
        """Return the weight of some rows' events, censorings and departures: (3, steps)."""
        weights, length = self.weights[rows], self.steps.max() + 1
        kinds = self.happened[rows], self.censored[rows], 1.0
        return np.array([np.bincount(self.steps[rows], weights * k, length) for k in kinds], float)

    def _censoring(self) -> Iterator[tuple[Indices | slice, Floats, Floats]]:
        """Yield each band's rows and, by step, the weight that is censored and that could be."""
        bands: list[Indices | slice] = [slice(None)]
        if self.bands is not None:
            bands = [np.flatnonzero(self.bands == band) for band in np.unique(self.bands)]
        for rows in bands:
            tally = self.tally(rows)
            yield rows, tally[1], _censorable(tally)


def observed_risk(tally: Floats) -> float:
    """Return the chance of the event by the horizon, from a `FollowUp.tally`.

    This is Aalen and Johansen's estimate, and Kaplan and Meier's where nothing competes.
    """
    if not (steps := np.flatnonzero(tally[0])).size:
        return 0.0
    staying = _staying(tally[1], _censorable(tally))[steps]
    return min(float((tally[0, steps] / staying).sum() / tally[2].sum()), 1.0)


def can_reach(entry: Floats, time: Floats, status: Floats, horizon: float) -> Flags:
    """Mark the rows that enter before the horizon, and could well be followed up to it.

    That is told within the bands in which `FollowUp.of` will weight the rows that are left.
    """
    kept, n_before = entry < horizon, 0
    while np.ptp(entry) and 0 < kept.sum() != n_before:
        rows = np.flatnonzero(kept)
        bands, n_before = _bands(entry[rows]), len(rows)
        for own in (rows[bands == band] for band in np.unique(bands)):
            lengths, steps = np.unique(time[own] - entry[own], return_inverse=True)
            followed = FollowUp(np.zeros(len(own)), status[own] == 0, steps, np.ones(len(own)))
            tally = followed.tally(slice(None))
            staying = _staying(tally[1], _censorable(tally))
            kept[own] = staying[lengths.searchsorted(horizon - entry[own])] >= _LEAST_CHANCE
    return kept


def _bands(entry: Floats) -> Indices:
    n_bands = int(np.cbrt(len(entry)) / 2) + 1
    return np.quantile(entry, np.arange(1, n_bands) / n_bands).searchsorted(entry)


def _censorable(tally: Floats) -> Floats:
    at_risk = np.append(tally[2, :0:-1].cumsum()[::-1], 0) + tally[1]
    return np.where(at_risk > 0, at_risk, 1.0)


def _staying(lost: Floats, at_risk: Floats) -> Floats:
    """Return the chance of escaping censoring before each step, and after the last."""
    return np.append(1, np.cumprod(1 - lost / at_risk))
