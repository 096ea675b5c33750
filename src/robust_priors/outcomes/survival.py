"""Times that may be censored, start late or end in a competing event, within strata."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robust_priors._caching import cached_property
from robust_priors._messages import InputError, argument, check_positive, listing, notify, number
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.losses import Cox, LateCox
from robust_priors.outcomes.base import Outcome, counted_rows, weighted_mean
from robust_priors.outcomes.follow_up import FollowUp, can_reach
from robust_priors.outcomes.hazards import harrells_c, hazard_metrics
from robust_priors.outcomes.inputs import check_length, in_days
from robust_priors.outcomes.intervals import ends_of, neighbours_chain, spells_of
from robust_priors.outcomes.metrics import Metrics, risk_metrics
from robust_priors.outcomes.precision import Estimate, Sampling
from robust_priors.outcomes.risk_curves import risk_curves
from robust_priors.outcomes.statuses import Statuses, is_table_of_times, read_columns, read_statuses

_FEWEST_EVENTS, _ROWS_FOR_A_BASELINE = 2, 10
# Where this share of the rows at risk have their event at one time, risks are off by a twentieth.
_COARSE = 0.1
_BY_HORIZON = ("auc", "log_loss", "brier", "calibration_intercept", "observed_over_expected")


@dataclass(frozen=True)
class Survival(Outcome):
    """Each row's time and status: (rows, 2). 0 is censored, 1 the event, and the rest compete.

    A prediction is the log relative hazard and then, if there is a `horizon`, the risk from the
    row's entry up to that. It is NaN in a stratum that was not followed so long.
    """

    strata: Indices  # (rows,): positions in `stratum_labels`, or all 0
    stratum_labels: NDArray[Any] | None = None
    entry: Floats | None = None  # (rows,), unless all are followed from time 0
    statuses: Statuses = Statuses()  # noqa: RUF009
    spells: Indices | None = None  # (rows,): equal for successive intervals up to an event
    horizon: float | None = None
    is_followed: Flags | None = None  # (strata,): up to the horizon
    is_held_out: bool = False  # whether the models are those of these rows' own folds

    constant_name = "baseline hazard"

    task = "survival"

    describes = staticmethod(is_table_of_times)

    @classmethod
    def read(cls, y: Any, weights: Floats, strata: Any = None, **meanings: Any) -> Self:
        """Check y and the strata as the user gave them. `read_statuses` takes the `meanings`."""
        entry, time, column = read_columns(y, len(weights))
        status, statuses = read_statuses(column, **meanings)
        positions, labels = np.zeros(len(time), np.intp), None
        if strata is not None:
            given = checked_strata(strata, len(time))
            labels = np.unique(given[weights > 0])
            positions = np.minimum(labels.searchsorted(given), len(labels) - 1)
        if not weights @ (status == 1):
            raise InputError(
                "No row that has weight has the event. A Cox model needs at least one."
            )
        entry = entry if entry is not None and entry.any() else None
        return cls(np.column_stack([time, status]), "cox", positions, labels, entry, statuses)

    def take(self, rows: Indices) -> Self:
        entry = None if self.entry is None else self.entry[rows]
        spells = None if self.spells is None else self.spells[rows]
        return replace(self, y=self.y[rows], strata=self.strata[rows], entry=entry, spells=spells)

    def within(self, groups: Any) -> tuple[Self, Indices | None]:
        if self.entry is None or np.ndim(groups) > 1:
            return self, None
        linked = replace(self, spells=spells_of(self.entry, self.time, self.status > 0, groups))
        links = neighbours_chain(self.entry, self.time) if groups is None else None
        return linked, None if links is None else (~links).cumsum() - 1

    def of_cause(self, status: int) -> Self:
        """Return the outcome whose event is one status, and in which all others are censored."""
        y = np.column_stack([self.time, self.status == status])
        return replace(self, y=y, statuses=Statuses())

    @property
    def time(self) -> Floats:
        """When each row's follow-up ended."""
        return self.y[:, 0]

    @property
    def status(self) -> Floats:
        """How it ended."""
        return self.y[:, 1]

    @property
    def event(self) -> Floats:
        """1 where it ended in the event of interest."""
        return 1.0 * (self.status == 1)

    @property
    def last_times(self) -> Floats:
        """The end of each stratum's follow-up; 0 if it has no rows."""
        last = np.zeros(1 if self.stratum_labels is None else len(self.stratum_labels))
        np.maximum.at(last, self.strata, self.time)
        return last

    def loss(self, weights: Floats, *, efron: bool = True) -> Cox:
        """Return the event's cause-specific loss, in which competing events censor."""
        family = Cox if self.entry is None else LateCox
        return family.of(self.time, self.event, weights, self.strata, efron=efron, entry=self.entry)

    @property
    def labels(self) -> Any:
        times = [self.time] if self.entry is None else [self.entry, self.time]
        if self.statuses.is_plain:
            return np.column_stack([*times, self.status])
        event, censored, competing = self.statuses
        values = np.array([(*censored, event)[0], event, *competing], object)
        return np.column_stack([*times, values[self.status.astype(np.intp)]])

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

    def reading(self, *, grouped: bool) -> list[str]:
        sentences = [] if self.statuses.is_plain else [self.statuses.sentence]
        if self.entry is None or (grouped and self.spells is not None):
            return sentences
        remedy = f"name the patients in {argument('groups')}"
        # Groups may well be patients, whose intervals are not linked because each ends in an event.
        ends = self.time[self.status == 0] if grouped else self.time
        if not grouped and (links := neighbours_chain(self.entry, self.time)) is not None:
            sentences.append(
                f"{links.sum():,} rows start where the row above ends, so the rows are taken for "
                f"the intervals of {(~links).sum():,} patients, whom the default folds hold out "
                f"whole. If that is wrong, {remedy}."
            )
        elif np.isin(self.entry[self.entry > 0], ends).all():
            sentences.append(
                "Every late entry is at a time when another row ends, but each row is taken for a "
                f"patient of its own. If they are successive intervals, {remedy}."
            )
        return sentences

    @property
    def is_coarse(self) -> bool:
        """Whether most events come at times when a large share of the rows at risk have one."""
        times, steps = np.unique(self.time, return_inverse=True)
        tied, at_risk = np.bincount(steps, self.status > 0), np.bincount(steps)[::-1].cumsum()[::-1]
        if self.entry is not None:
            at_risk -= len(steps) - np.sort(self.entry).searchsorted(times)
        return bool(tied[(tied > 1) & (tied > _COARSE * at_risk)].sum() > tied.sum() / 2)

    def at(self, horizon: Any) -> Self:
        if horizon is None:
            return replace(self, horizon=None)
        check_positive("horizon", horizon := np.asarray(in_days("horizon", horizon)).tolist())
        if not (is_followed := self.last_times >= horizon).any():
            raise InputError(
                f"The horizon {horizon:g} is past these rows' last follow-up, which is "
                f"{self.time.max():g}."
            )
        if self.entry is not None and horizon <= self.entry.min():
            raise InputError(
                f"No row has entered by the horizon {horizon:g}. A horizon is a time on the scale "
                f"of the entries, which start at {self.entry.min():g}, and not a time since entry."
            )
        if self.stratum_labels is not None and not is_followed.all():
            notify(
                f"The follow-up of {listing(self.stratum_labels[~is_followed])} ends before the "
                f"horizon {horizon:g}, so risks are judged in the other strata alone."
            )
        judged = replace(self, horizon=horizon, is_followed=is_followed)
        if not (reach := judged._spells_in_reach[2]).all():
            notify(
                f"Risks by {horizon:g} are judged in {reach.sum():,} of {len(reach):,} follow-ups. "
                "The others start later, or so early that hardly any lasts until then."
            )
        return judged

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
        if self.horizon is None or self.is_followed is None:
            return eta[:, None]
        arguments |= self.fit_arguments | {"entry": self.entry}
        # A fold's own follow-up may end before the horizon, which all the rows together reach.
        beyond = "last" if self.is_held_out else "nan"
        risk = model.predict_risk(X, [self.horizon], beyond=beyond, **arguments)[:, 0]
        if (unknown := np.isnan(risk)).all():
            # This raises, and names the follow-up.
            model.predict_risk(X, [self.horizon], **arguments)
        if (unknown & self.is_followed[self.strata]).any():
            notify(
                f"The model gives no risk by {self.horizon:g} to {unknown.sum():,} rows, whose "
                "strata it did not follow so long. Risks are judged in the other rows."
            )
        return np.column_stack([eta, np.where(self.is_followed[self.strata], risk, np.nan)])

    def followed(self, predicted: Floats, fitted: Floats) -> Floats:
        return predicted[:, 0] - predicted[:, 0].mean()

    def losses(self, predicted: Floats, weights: Floats, folds: Indices) -> Floats:
        """Return each row's deviance among the rows of its own fold and stratum."""
        return self._loss_within(folds, weights).deviance(predicted.T[:1])

    def scores(self, predicted: Floats, weights: Floats, folds: Indices) -> dict[str, float]:
        loss = self._loss_within(folds, weights)
        return {
            "deviance": weighted_mean(loss.deviance(predicted.T[:1]), weights),
            "c_index": harrells_c(loss, predicted[:, 0])[0],
        }

    def measure(self, predicted: Floats, sampling: Sampling, folds: Indices) -> Metrics:
        loss = self._loss_within(folds, sampling.weights)
        found = hazard_metrics(loss, predicted[:, 0], sampling)
        if self.horizon is None:
            return found
        if (judged := self._judged(predicted, sampling)) is None:
            return found | dict.fromkeys(_BY_HORIZON, Estimate())
        # The calibration slope over the whole follow-up stands, and not the one by the horizon.
        rows, follow_up, sampling = judged
        return found | risk_metrics(follow_up, predicted[rows, 1], sampling, folds[rows]) | found

    def curves(self, predicted: Floats, sampling: Sampling) -> dict[str, pd.DataFrame]:
        if (judged := self._judged(predicted, sampling)) is None:
            return {}
        rows, follow_up, sampling = judged
        return risk_curves(predicted[rows, 1], follow_up, sampling)

    def events(self, counts: Floats) -> dict[str, Any]:
        found = {"n_events": round(float(counts @ self.event)), "horizon": self.horizon}
        if self.horizon is not None and self.is_followed is not None:
            first, last, reach = self._spells_in_reach
            judged = last[reach & self.is_followed[self.strata[first]]]
            by_horizon = self.event * (self.time <= self.horizon)
            found["n_events_by_horizon"] = round(float(counts[judged] @ by_horizon[judged]))
        return found

    def heading(self, name: str, counts: Floats) -> list[str]:
        events = f"{self.event.sum():,.0f} events"
        return [f"Cox regression of {name!r} on {len(self.y):,} rows, with {events}."]

    def aim(self, name: str) -> str:
        return f"how soon the event comes, with the time in {name}"

    def summary(self, counts: Floats) -> str:
        competing = counts @ (self.status > 1)
        rest = f" Number of competing events: {competing:,.0f}." * bool(competing)
        return f"Number of events: {counts @ self.event:,.0f} in {counted_rows(counts)}.{rest}"

    def census(self, name: str) -> str:
        competing = np.count_nonzero(self.status > 1)
        rest = f", {competing:,} had a competing event" * bool(competing)
        return (
            f"Of them, {self.event.sum():,.0f} had the event{rest} and the others were censored. "
            f"The longest follow-up is {number(self.time.max())}."
        )

    def _loss_within(self, folds: Indices, weights: Floats) -> Cox:
        """Return the loss that has a stratum for each fold's part of each stratum."""
        return replace(self, strata=folds * (self.strata.max() + 1) + self.strata).loss(weights)

    @cached_property
    def _spells_in_reach(self) -> tuple[Indices, Indices, Flags]:
        """Each follow-up's first and last row, and whether it could last to the horizon."""
        first = last = np.arange(len(self.y))
        if self.spells is not None:
            first, last = ends_of(self.spells, self.time)
        entry = np.zeros(len(first)) if self.entry is None else self.entry[first]
        return (
            first,
            last,
            can_reach(entry, self.time[last], self.status[last], self.horizon or 0.0),
        )

    def _judged(
        self, predicted: Floats, sampling: Sampling
    ) -> tuple[Indices, FollowUp, Sampling] | None:
        """Return the rows whose risks are judged, if any are, and what became of their patients.

        A patient's successive intervals count once: the risk that the first of them is given is
        held against the end of the last. Later values would tell that the patient had lived on.
        """
        if self.horizon is None:
            return None
        first, last, kept = self._spells_in_reach
        if not (kept := kept & ~np.isnan(predicted[first, 1])).any():
            return None
        rows, groups = first[kept], sampling.groups
        if groups is not None:
            groups = np.unique(groups[rows], return_inverse=True)[1]
        sampling = sampling._replace(weights=sampling.weights[rows], groups=groups)
        entry = np.zeros(len(rows)) if self.entry is None else self.entry[rows]
        ends = entry, self.time[last[kept]], self.status[last[kept]]
        return rows, FollowUp.of(*ends, self.horizon, sampling.weights), sampling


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
