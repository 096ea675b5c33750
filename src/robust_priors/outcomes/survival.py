"""Times that may be censored, within strata that each have a baseline hazard of their own."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robust_priors._messages import InputError, check_positive, number
from robust_priors._typing import Floats, Indices
from robust_priors.losses import Cox
from robust_priors.outcomes.base import Outcome, counted_rows, weighted_mean
from robust_priors.outcomes.follow_up import FollowUp
from robust_priors.outcomes.inputs import check_length, checked_numbers
from robust_priors.outcomes.metrics import Metrics, concordance, hazard_metrics, risk_metrics
from robust_priors.outcomes.precision import Sampling
from robust_priors.outcomes.risk_curves import risk_curves
from robust_priors.tables.frames import as_pandas, is_frame

_FEWEST_EVENTS, _ROWS_FOR_A_BASELINE = 2, 10
# Where this share of the rows at risk have their event at one time, risks are off by a twentieth.
_COARSE = 0.1


@dataclass(frozen=True)
class Survival(Outcome):
    """Each row's time, and 1 if that ended in an event: (rows, 2).

    A prediction is the log relative hazard and then, if there is a `horizon`, the risk by that.
    """

    strata: Indices  # (rows,): positions in `stratum_labels`, or all 0
    stratum_labels: NDArray[Any] | None = None
    horizon: float | None = None
    is_held_out: bool = False  # whether the models are those of these rows' own folds

    constant_name = "baseline hazard"

    task = "survival"

    @staticmethod
    def describes(y: Any) -> bool:
        """Tell a table of times and events from a single column."""
        return bool(getattr(getattr(y, "dtype", None), "names", None)) or np.shape(y)[1:] == (2,)

    @classmethod
    def read(cls, y: Any, weights: Floats, strata: Any = None) -> Self:
        """Check y and the strata as the user gave them."""
        table = _times_and_events(y, len(weights))
        outcome = cls(table, "cox", np.zeros(len(table), np.intp))
        if strata is not None:
            given = checked_strata(strata, len(table))
            labels = np.unique(given[weights > 0])
            positions = np.minimum(labels.searchsorted(given), len(labels) - 1)
            outcome = cls(table, "cox", positions, labels)
        if not weights @ outcome.event:
            raise InputError(
                "y holds no event: every row is censored. A Cox model needs at least one event."
            )
        outcome.loss(weights).check()
        return outcome

    def take(self, rows: Indices) -> Self:
        return replace(self, y=self.y[rows], strata=self.strata[rows])

    @property
    def time(self) -> Floats:
        """When each row's follow-up ended."""
        return self.y[:, 0]

    @property
    def event(self) -> Floats:
        """1 where it ended in an event."""
        return self.y[:, 1]

    def loss(self, weights: Floats, *, efron: bool = True) -> Cox:
        return Cox.of(self.time, self.event, weights, self.strata, efron=efron)

    @property
    def splitter_labels(self) -> Indices:
        return self.balanced

    @property
    def fit_arguments(self) -> dict[str, Any]:
        return {} if self.stratum_labels is None else {"strata": self.stratum_labels[self.strata]}

    @property
    def balanced(self) -> Indices:
        return self.event.astype(np.intp)

    def is_trainable(self, counts: Floats) -> bool:
        return bool(counts @ self.event >= _FEWEST_EVENTS)

    def signal(self, weights: Floats) -> Floats:
        """Return the martingale residuals: an event counts for more the earlier it comes."""
        from robust_priors.solvers.objective import residuals

        return residuals(self.loss(weights), np.zeros((1, len(weights))))[0]

    @property
    def measurements(self) -> Floats:
        return self.time[None]

    def advice(self, name: str) -> list[str]:
        steps = np.unique(self.time, return_inverse=True)[1]
        tied, at_risk = np.bincount(steps, self.event), np.bincount(steps)[::-1].cumsum()[::-1]
        if tied[(tied > 1) & (tied > _COARSE * at_risk)].sum() <= self.event.sum() / 2:
            return []
        return [
            f"The times in {name!r} are so coarse that many rows have their event at once. A Cox "
            "model then understates the risks. Use finer times, or model each period as a class."
        ]

    def at(self, horizon: float | None) -> Self:
        if horizon is not None:
            check_positive("horizon", horizon)
            if horizon > self.time.max():
                raise InputError(
                    f"The horizon {horizon:g} is past these rows' last follow-up, which is "
                    f"{self.time.max():g}."
                )
        return replace(self, horizon=horizon)

    def held_out_at(self, horizon: float | None, trainings: list[Indices]) -> Self:
        """Choose the events' median time, if every fold can estimate every baseline."""
        n_strata = self.strata.max() + 1
        fewest = min(np.bincount(self.strata[rows], None, n_strata).min() for rows in trainings)
        if horizon is None and fewest >= _ROWS_FOR_A_BASELINE:
            horizon = float(np.median(self.time[self.event == 1])) or None
        if horizon is not None and not fewest:
            raise InputError(
                "A whole stratum is held out at once, so it has no baseline hazard to give risks "
                "by a horizon. Leave out the horizon."
            )
        return replace(self.at(horizon), is_held_out=True)

    def predict(self, model: Any, X: Any, **arguments: Any) -> Floats:
        eta = model.predict(X, **arguments)
        if self.horizon is None:
            return eta[:, None]
        # A fold's own follow-up may end before the horizon, which all the rows together reach.
        time = min(self.horizon, model.last_time_) if self.is_held_out else self.horizon
        survival = model.predict_survival(X, [time], **self.fit_arguments, **arguments)
        return np.column_stack([eta, 1 - survival])

    def followed(self, predicted: Floats, fitted: Floats) -> Floats:
        return predicted[:, 0] - predicted[:, 0].mean()

    def losses(self, predicted: Floats, weights: Floats, folds: Indices) -> Floats:
        """Return each row's deviance among the rows of its own fold and stratum."""
        return replace(self, strata=self._parts(folds)).loss(weights).deviance(predicted.T[:1])

    def scores(self, predicted: Floats, weights: Floats, folds: Indices) -> dict[str, float]:
        return {
            "deviance": weighted_mean(self.losses(predicted, weights, folds), weights),
            "c_index": concordance(self.y, predicted[:, 0], weights, self._parts(folds))[0],
        }

    def measure(self, predicted: Floats, sampling: Sampling, folds: Indices) -> Metrics:
        found = hazard_metrics(self.y, predicted[:, 0], sampling, self._parts(folds))
        if self.horizon is None:
            return found
        # The calibration slope over the whole follow-up stands, and not the one by the horizon.
        follow_up = self._follow_up(sampling.weights)
        return found | risk_metrics(follow_up, predicted[:, 1], sampling, folds) | found

    def curves(self, predicted: Floats, sampling: Sampling) -> dict[str, pd.DataFrame]:
        if self.horizon is None:
            return {}
        return risk_curves(predicted[:, 1], self._follow_up(sampling.weights), sampling)

    def events(self, counts: Floats) -> dict[str, Any]:
        found = {"n_events": round(float(counts @ self.event)), "horizon": self.horizon}
        if self.horizon is not None:
            found["n_events_by_horizon"] = round(float(counts @ self._follow_up(counts).happened))
        return found

    def heading(self, name: str, counts: Floats) -> list[str]:
        events = f"{self.event.sum():,.0f} events"
        return [f"Cox regression of {name!r} on {len(self.y):,} rows, with {events}."]

    def aim(self, name: str) -> str:
        return f"how soon the event comes, with the time in {name}"

    def summary(self, counts: Floats) -> str:
        return f"Number of events: {counts @ self.event:,.0f} in {counted_rows(counts)}."

    def census(self, name: str) -> str:
        return (
            f"Of them, {self.event.sum():,.0f} had the event and the others were censored. The "
            f"longest follow-up is {number(self.time.max())}."
        )

    def _parts(self, folds: Indices) -> Indices:
        """Return a number for each fold's part of each stratum."""
        return folds * (self.strata.max() + 1) + self.strata

    def _follow_up(self, weights: Floats) -> FollowUp:
        return FollowUp.of(self.time, self.event, self.horizon or 0.0, weights)


def checked_strata(strata: Any, n_rows: int) -> NDArray[Any]:
    """Return one label for each row."""
    labels = np.asarray(strata)
    if labels.ndim != 1:
        raise InputError(
            f"strata must hold one label for each row, but its shape is {labels.shape}."
        )
    check_length("strata", labels, n_rows)
    if (gaps := pd.isna(labels)).any():
        raise InputError(f"strata names no stratum in row {gaps.argmax()}.")
    return labels.astype(str) if labels.dtype == object else labels


def _times_and_events(y: Any, n_rows: int) -> Floats:
    if not Survival.describes(y):
        raise InputError("y must have two columns: the time, and 1 for an event or 0 for none.")
    if is_frame(y):
        y = as_pandas(y).to_records(index=False)
    if names := getattr(getattr(y, "dtype", None), "names", None):
        # scikit-survival has the event first.
        swapped = y.dtype[0].kind == "b" or [name.lower() for name in names] == ["event", "time"]
        y = np.column_stack([y[name] for name in (names[::-1] if swapped else names)])
    table = checked_numbers("y", y, n_rows)
    if not (flags := np.isin(table[:, 1], [0, 1])).all() or table.shape[1] != 2:
        row = np.argmin(flags)
        raise InputError(
            "The second of y's two columns must be 1 for an event and 0 for a censored row, but it "
            f"is {table[row, 1]:g} in row {row}."
        )
    return table
