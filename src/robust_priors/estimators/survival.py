"""Cox regression that shrinks toward a prior."""

import warnings
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import RegressorTags, Tags
from sklearn.utils.validation import check_is_fitted

from robust_priors._messages import (
    InputError,
    RangeWarning,
    argument,
    check_choice,
    listing,
    notify,
    quietly,
)
from robust_priors._typing import Floats, Indices
from robust_priors.estimators import predictors, proportionality
from robust_priors.estimators.base import PriorModel
from robust_priors.estimators.baseline import Baseline, Jumps
from robust_priors.estimators.causes import competing_effects
from robust_priors.estimators.data import Data, read_data
from robust_priors.estimators.roles import Roles, memory_of
from robust_priors.losses import Loss
from robust_priors.outcomes.hazards import harrells_c
from robust_priors.outcomes.inputs import checked_numbers, in_days
from robust_priors.outcomes.statuses import Statuses
from robust_priors.outcomes.survival import checked_strata
from robust_priors.selection.fit import Fit
from robust_priors.solvers.path import Stopping
from robust_priors.solvers.sample import Sample, filled
from robust_priors.tables.labels import level_matcher

Beyond: TypeAlias = Literal["error", "nan", "last"]


class PriorCox(PriorModel):
    """Proportional hazards regression whose coefficients shrink toward a prior instead of zero.

    It takes the parameters of `PriorRegressor` but `family` and `fit_intercept`, and has its
    attributes. Coefficients and directions speak of the log hazard, so +1 means earlier events.

    Parameters
    ----------
    event : optional
        The status of interest. It is needed unless only one status is not censored.
    censored : optional
        The status, or a list of those, that are no event. By default 0, False or a word such as
        "censored" or "alive"; or, of just two, the one that is not the `event`. All other statuses
        compete. Each has a hazard of its own, with the default's shrinkage (none if `theta` is 0).
        The prior, directions, bounds, penalty and offset speak of the event alone.
    ties : {"efron", "breslow"}, default "efron"
        How events at one time share their risk set, in the coefficients and in the baseline.

    Attributes
    ----------
    event_ : int, bool or str
    censored_, competing_ : list
        The statuses that were taken for the event, for no event, and for competing events.
    intercept_ : float
        Always 0: the baseline hazard takes its place.
    competing_coef_ : ndarray of shape (n_competing, n_features)
        The log hazard ratios of `competing_`. A cause of under five events has zeros.
    competing_curves_ : list
        For each of them, what `curves_` is for the event.
    baseline_ : Baseline
        Every cause's cumulative hazard, and the end of follow-up, in each stratum.
    strata_ : ndarray of shape (n_strata,) or None

    Notes
    -----
    A row has a linear predictor `eta[k]` for each cause. `eta[0]` is `predict`. The others come
    likewise from `competing_coef_` and `competing_curves_`, with the same `fill_values_` and no
    offset. Start from `survival = 1` and `risk = 0`, and visit the steps `j` of the row's stratum
    in `baseline_` whose time is at most the horizon (and after any entry). With `H` for
    `baseline_.log_hazards`, and minus infinity for `H[k, j - 1]` at a stratum's first step::

        gain[k] = exp(eta[k] + H[k, j]) - exp(eta[k] + H[k, j - 1])
        fall = survival * (1 - exp(-sum(gain)))
        risk += fall * gain[0] / sum(gain)
        survival -= fall

    Without competing events the risk is `1 - exp(-exp(eta[0] + H[0, j]))` at the last such step.
    With them, a stratum of over 1,000 steps is summed in blocks, to within 1e-5.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((60, 3))
    >>> time = rng.exponential(np.exp(-X[:, 0]))
    >>> y = np.column_stack([np.minimum(time, 2), time < 2])
    >>> model = PriorCox(directions=[1, 0, 0]).fit(X, y)
    >>> model.score(X, y) > 0.65, model.predict_survival(X[:5], [0.5, 1]).shape
    (True, (5, 2))
    """

    family = "cox"
    fit_intercept = True  # columns are centred, which changes no hazard ratio

    def __init__(
        self,
        prior: Any = "auto",
        *,
        event: Any = None,
        censored: Any = None,
        directions: Any = None,
        reference: Any = None,
        smooth: Any = False,
        interactions: Any = False,
        theta: Any = None,
        l1_ratio: float = 0.0,
        select: str | None = None,
        cv: Any = None,
        penalty_factor: Any = None,
        bounds: Any = None,
        ties: str = "efron",
        missing: str = "error",
        weight_kind: str = "auto",
        standardize: bool = True,
        tol: float = Stopping.tol,
        max_iter: int = Stopping.max_iter,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.prior = prior
        self.event = event
        self.censored = censored
        self.directions = directions
        self.reference = reference
        self.smooth = smooth
        self.interactions = interactions
        self.theta = theta
        self.l1_ratio = l1_ratio
        self.select = select
        self.cv = cv
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.ties = ties
        self.missing = missing
        self.weight_kind = weight_kind
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
        strata: Any = None,
    ) -> Self:
        """Fit as `PriorRegressor.fit` does, and estimate the baseline hazard.

        Parameters
        ----------
        y : array-like, data frame or tuple of columns, of shape (n_rows, 2) or (n_rows, 3)
            Each row's time and status, or its entry, time and status. A row is at risk after its
            entry, up to and at its time. Durations count in days. scikit-survival's structured
            array is read too.
        groups : array-like of shape (n_rows,) or str, optional
            The patient, where rows are successive intervals. Without it, rows that plainly start
            where the row above ends are taken for one patient's.
        strata : array-like of shape (n_rows,) or str, optional
            Each stratum has a baseline hazard of its own.
        """
        roles = {"sample_weight": sample_weight, "offset": offset, "groups": groups}
        return self._fit_table(X, y, strata=strata, **roles)

    @property
    def strata_name_(self) -> str | None:
        """The column of X that holds the strata, if `fit` was given its name."""
        return self.roles_.get("strata")

    @property
    def last_time_(self) -> float:
        """The end of the longest follow-up."""
        return float(self.baseline_.last_times.max())

    @property
    def event_times_(self) -> Floats:
        """The times at which any stratum had an event of any kind."""
        return np.unique(self.baseline_.times)

    @property
    def log_baseline_(self) -> Floats:
        """The logarithm of `baseline_hazard_`: (n_strata, n_times). `baseline_` is far smaller."""
        return self.log_baseline_at(self.event_times_)

    @property
    def baseline_hazard_(self) -> pd.DataFrame:
        """The event's cumulative hazard at a linear predictor of 0, by time and stratum."""
        names = ["baseline"] if self.strata_ is None else self.strata_
        return pd.DataFrame(
            np.exp(self.log_baseline_.T), pd.Index(self.event_times_, name="time"), names
        )

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Return each row's log relative hazard. A higher one means an earlier event."""
        return self._linear_predictor(X, offset)[0]

    def predict_risk(
        self,
        X: Any,
        times: Any,
        offset: Any = None,
        strata: Any = None,
        *,
        entry: Any = None,
        beyond: Beyond = "error",
    ) -> Floats:
        """Return each row's chance of the event by each time, allowing for those that compete.

        The row's values are taken to stay as they are.

        Parameters
        ----------
        times : array-like of shape (n_times,)
        entry : float or array-like of shape (n_rows,), optional
            A time up to which the row is known to have had no event.
        beyond : {"error", "nan", "last"}, default "error"
            What a time past the follow-up of a row's stratum gets: an error, NaN, or the risk at
            the end of that follow-up.

        Returns
        -------
        ndarray of shape (n_rows, n_times)

        Examples
        --------
        >>> y = [[1, "relapse"], [2, "death"], [3, "relapse"], [4, "alive"]]
        >>> model = PriorCox("zero", theta=np.inf, event="relapse").fit(np.eye(4), y)
        >>> model.competing_, model.predict_risk(np.eye(4)[:1], [1, 3]).round(2).tolist()
        (['death'], [[0.22, 0.44]])
        """
        return self._chances(Baseline.risk, X, times, offset, strata, entry, beyond)

    def predict_survival(
        self,
        X: Any,
        times: Any,
        offset: Any = None,
        strata: Any = None,
        *,
        entry: Any = None,
        beyond: Beyond = "error",
    ) -> Floats:
        """Return each row's chance of no event of any kind, up to and at each time.

        It takes the arguments of `predict_risk`, and returns the same shape.
        """
        return self._chances(Baseline.survival, X, times, offset, strata, entry, beyond)

    def log_baseline_at(self, times: Any) -> Floats:
        """Return the logarithm of the event's cumulative baseline hazard: (n_strata, n_times)."""
        strata = np.arange(len(self.baseline_.last_times))[:, None]
        return self.baseline_.log_hazards_at(strata, self._checked_times(times, self.last_time_))[0]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, strata: Any = None
    ) -> float:
        """Return Harrell's C: how often the earlier event of two rows gets the higher risk.

        An event is compared with the rows of its stratum that were then at risk.
        """
        data = self._new_rows(X, y, sample_weight=sample_weight, offset=offset, strata=strata)
        share = harrells_c(data.outcome.loss(data.weights), self.predict(data))[0]
        if np.isnan(share):
            raise InputError(
                "No event comes before another row's time, so no rows can be compared."
            )
        return share

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # `predict` gives one number for each row, which is all that partial_dependence asks.
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.required = True
        return tags

    @property
    def _statuses(self) -> Statuses:
        return Statuses(self.event_, tuple(self.censored_), tuple(self.competing_))

    def _new_rows(self, X: Any, y: Any, **roles: Any) -> Any:
        """Read rows to be scored, and speak only of statuses that the model has not seen."""
        check_is_fitted(self)
        with quietly():
            data: Any = read_data(self, X, y, roles, "judge")
        if not set(data.outcome.statuses.competing) <= set(self.competing_):
            notify(data.outcome.statuses.sentence)
        return data

    def _chances(
        self, kind: Any, X: Any, times: Any, offset: Any, strata: Any, entry: Any, beyond: Beyond
    ) -> Floats:
        """Check the arguments of `predict_risk`, and return one `kind` of chance."""
        check_choice("beyond", beyond, get_args(Beyond))
        eta = self.predict(X, offset)[None]
        if self.competing_:
            values = X.X if isinstance(X, Data) else self._read_again(X)
            eta = np.vstack([eta, *self._competing_predictors(values)])
        times = self._checked_times(times, self.last_time_ if beyond == "error" else np.inf)
        strata = self._strata_of(X, strata, eta.shape[1])
        if entry is not None:
            entry = checked_numbers("entry", in_days("entry", entry), len(strata))
            if entry.ndim > 1 or (entry < 0).any():
                raise InputError("entry must hold one time of 0 or more for each row.")
        last = self.baseline_.last_times[strata, None]
        if (is_past := times > last).any() and beyond == "error":
            row = is_past.any(axis=1).argmax()
            raise InputError(
                f"Row {row} is of the stratum {str(self.strata_[strata[row]])!r}, whose last "
                f"follow-up is {last[row, 0]:g}, so it has no risk by {times.max():g}. Choose an "
                "earlier horizon, or leave out that stratum's rows."
            )
        chances = kind(self.baseline_, eta, strata, np.minimum(times, last), entry)
        return np.where(is_past, np.nan, chances) if beyond == "nan" else chances

    def _read_again(self, X: Any) -> Any:
        """Return as numbers the rows that `predict` has checked, and has said all about."""
        with quietly(), warnings.catch_warnings(action="ignore", category=RangeWarning):
            return predictors.read_rows(self, predictors.as_frame(X))[0]

    def _competing_predictors(self, X: Any) -> list[Floats]:
        dense = X.toarray() if issparse(X) and any(self.competing_curves_) else X
        return [
            curves.linear_predictor(coef[None], dense)[0]
            if curves
            else filled(X, self.fill_values_) @ coef
            for coef, curves in zip(self.competing_coef_, self.competing_curves_, strict=True)
        ]

    def _checked_times(self, times: Any, last: float) -> Floats:
        try:
            times = np.atleast_1d(np.asarray(in_days("times", times), dtype=float))
        except (TypeError, ValueError) as error:
            raise InputError(f"A horizon must be a number or a duration: {error}.") from error
        outside = ~((times >= 0) & (times <= last))
        if times.ndim > 1 or outside.any():
            raise InputError(
                f"A horizon must be a time from 0 to the last follow-up, which is "
                f"{self.last_time_:g}, not {listing(times[outside] if outside.any() else times)}."
            )
        return times

    def _strata_of(self, X: Any, strata: Any, n_rows: int) -> Indices:
        """Return each row's position in `strata_`, from the arguments of `predict_survival`."""
        if self.strata_ is None:
            if strata is not None:
                raise InputError("This model was fitted without strata.")
            return np.zeros(n_rows, np.intp)
        roles = Roles.of(predictors.as_frame(X), {"strata": strata}, memory_of(self), ["strata"])
        roles.check({"strata": self.strata_name_})
        given = checked_strata(roles.values["strata"], n_rows)
        labels, rows = np.unique(given, return_inverse=True)
        found = list(map(level_matcher(list(map(str, self.strata_))), map(str, labels)))
        if None in found:
            unknown = found.index(None)
            raise InputError(
                f"Row {np.argmax(rows == unknown)} is of the stratum {str(labels[unknown])!r}, but "
                f"the model knows only {listing(self.strata_)}."
            )
        return np.array(found)[rows]

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("ties", self.ties, ["efron", "breslow"])
        if np.ndim(self.event) or isinstance(self.event, set):
            raise InputError(f"{argument('event')} must be one status, not {self.event!r}.")

    def _loss(self, data: Any) -> Loss:
        self.strata_ = data.outcome.stratum_labels
        return data.outcome.loss(data.weights, efron=self.ties == "efron")

    def _learn_family(self, fit: Fit, sample: Sample, data: Any) -> None:
        outcome, efron = data.outcome, self.ties == "efron"
        self.event_, censored, competing = outcome.statuses
        self.censored_, self.competing_ = list(censored), list(competing)
        effects = list(competing_effects(self, data, PriorCox))
        self.competing_coef_ = np.reshape([coef for coef, _ in effects], (-1, len(self.coef_)))
        self.competing_curves_ = [curves for _, curves in effects]
        loss: Any = sample.loss
        causes = [Jumps(*loss.log_jumps(self._fitted_predictor(sample)[0]))]
        for status, eta in enumerate(self._competing_predictors(sample.given), 2):
            loss = outcome.of_cause(status).loss(data.weights, efron=efron)
            causes.append(Jumps(*loss.log_jumps(eta)))
        self.baseline_ = Baseline.of(causes, outcome.last_times)

    def _review_fit(self, data: Any, sample: Any, question: Any) -> list[str]:
        sentences = super()._review_fit(data, sample, question)
        # Efron's rule allows for the ties among events of one kind only.
        if (self.ties == "breslow" or self.competing_) and data.outcome.is_coarse:
            remedy = "" if self.competing_ else f", or {argument('ties', 'efron')}"
            sentences.append(
                "The times are so coarse that many rows have their event at once. This model then "
                f"understates the risks. Use finer times{remedy}."
            )
        return sentences + proportionality.review(self, data, sample.loss)

    def _shaped(self, values: Floats, axis: int) -> Any:
        return values.squeeze(axis)[()]
