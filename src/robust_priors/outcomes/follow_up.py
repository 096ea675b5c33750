"""What is known of each row at a horizon, when some were censored before it."""

from typing import NamedTuple

import numpy as np

from robust_priors._typing import Flags, Floats, Indices


class FollowUp(NamedTuple):
    """Rows followed up to a horizon. At one time, events come before censoring."""

    happened: Floats  # 1 for an event by the horizon
    censored: Flags  # before the horizon
    steps: Indices  # the rank of each row's time, which ends at the horizon
    weights: Floats

    @classmethod
    def of(cls, time: Floats, event: Floats, horizon: float, weights: Floats) -> "FollowUp":
        """Cut the follow-up at the horizon."""
        steps = np.unique(np.minimum(time, horizon), return_inverse=True)[1]
        return cls(event * (time <= horizon), (event == 0) & (time < horizon), steps, weights)

    @classmethod
    def complete(cls, happened: Floats, weights: Floats) -> "FollowUp":
        """Describe a yes or no that is known of every row."""
        return cls(happened, np.zeros(len(weights), bool), np.zeros(len(weights), np.intp), weights)

    def inverse_chances(self) -> Floats:
        """Return one over each row's chance of escaping censoring, or 0 if it did not escape."""
        lost, at_risk = self._censoring()
        staying = np.append(1, np.cumprod(1 - lost / at_risk))
        return ~self.censored / staying[self.steps]

    def influence(self, terms: Floats) -> Floats:
        """Return each row's influence on the mean of `terms`, which hold the inverse chances.

        Those chances are estimated too, which makes the mean more precise (Gerds and Schumacher).
        """
        lost, at_risk = self._censoring()
        totals = np.bincount(self.steps, self.weights * terms)
        later = (totals.sum() - totals.cumsum()) / at_risk
        expected = np.append(0, np.cumsum(later * lost / at_risk))[self.steps + self.censored]
        mean = totals.sum() / self.weights.sum()
        return terms - mean + self.censored * later[self.steps] - expected

    def tally(self, rows: Indices) -> Floats:
        """Return the weight of some rows' events, and of all that leave: (2, steps)."""
        weights, length = self.weights[rows], self.steps.max() + 1
        return np.array(
            [
                np.bincount(self.steps[rows], w, length)
                for w in (weights * self.happened[rows], weights)
            ]
        )

    def _censoring(self) -> tuple[Floats, Floats]:
        """Return at each step the weight that is censored, and the weight that could have been."""
        lost = np.bincount(self.steps, self.weights * self.censored).astype(float)
        beyond = np.bincount(self.steps, self.weights)[:0:-1].cumsum()[::-1]
        at_risk = np.append(beyond, 0) + lost
        return lost, np.where(at_risk > 0, at_risk, 1.0)


def kaplan_meier_risk(tally: Floats) -> float:
    """Return the chance of an event by the horizon, from a `FollowUp.tally`."""
    events, at_risk = tally[0], tally[1, ::-1].cumsum()[::-1]
    return float(1 - np.prod(1 - events[events > 0] / at_risk[events > 0]))
