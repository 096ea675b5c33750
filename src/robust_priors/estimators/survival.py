"""Cox regression that shrinks toward a prior."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import RegressorTags, Tags
from sklearn.utils.validation import check_is_fitted

from robust_priors._messages import InputError, check_choice, listing, quietly
from robust_priors._typing import Floats, Indices
from robust_priors.estimators import predictors
from robust_priors.estimators.base import PriorModel
from robust_priors.estimators.data import Data, read_data
from robust_priors.estimators.roles import Roles, memory_of
from robust_priors.losses import Loss
from robust_priors.outcomes.metrics import concordance
from robust_priors.outcomes.survival import checked_strata
from robust_priors.selection.fit import Fit
from robust_priors.solvers.path import Stopping
from robust_priors.solvers.sample import Sample
from robust_priors.tables.labels import level_matcher


class PriorCox(PriorModel):
    """Proportional hazards regression whose coefficients shrink toward a prior instead of zero.

    It takes the parameters of `PriorRegressor` but `family` and `fit_intercept`, and has its
    attributes. Coefficients and directions speak of the log hazard, so +1 means earlier events.

    Parameters
    ----------
    ties : {"efron", "breslow"}, default "efron"
        How events at one time share their risk set.

    Attributes
    ----------
    intercept_ : float
        Always 0: the baseline hazard takes its place.
    event_times_ : ndarray of shape (n_times,)
    log_baseline_ : ndarray of shape (n_strata, n_times)
        The logarithm of `baseline_hazard_`.
    strata_ : ndarray of shape (n_strata,) or None
    last_time_ : float
        The end of the longest follow-up.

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
        y : array-like or data frame of shape (n_rows, 2)
            Each row's time, and then 1 for an event or 0 if it was censored. Or scikit-survival's
            structured array.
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
    def baseline_hazard_(self) -> pd.DataFrame:
        """Breslow's cumulative hazard of a row whose linear predictor is 0, by time and stratum."""
        names = ["baseline"] if self.strata_ is None else self.strata_
        return pd.DataFrame(
            np.exp(self.log_baseline_.T), pd.Index(self.event_times_, name="time"), names
        )

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Return each row's log relative hazard. A higher one means an earlier event."""
        return self._linear_predictor(X, offset)[0]

    def predict_survival(
        self, X: Any, times: Any, offset: Any = None, strata: Any = None
    ) -> Floats:
        """Return each row's chance of no event up to and at each time: (n_rows, n_times)."""
        eta, at_times = self.predict(X, offset), self.log_baseline_at(times)
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(eta[:, None] + at_times[self._strata_of(X, strata, len(eta))]))

    def log_baseline_at(self, times: Any) -> Floats:
        """Return the logarithm of the cumulative baseline hazard: (n_strata, n_times)."""
        times = np.atleast_1d(np.asarray(times, dtype=float))
        outside = ~((times >= 0) & (times <= self.last_time_))
        if times.ndim > 1 or outside.any():
            raise InputError(
                f"A horizon must be a time from 0 to the last follow-up, which is "
                f"{self.last_time_:g}, not {listing(times[outside] if outside.any() else times)}."
            )
        curves = np.pad(self.log_baseline_, [(0, 0), (1, 0)], constant_values=-np.inf)
        return curves[:, self.event_times_.searchsorted(times, side="right")]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, strata: Any = None
    ) -> float:
        """Return Harrell's C: how often the earlier event of two rows gets the higher risk.

        Only rows of one stratum are compared.
        """
        check_is_fitted(self)
        roles = {"sample_weight": sample_weight, "offset": offset, "strata": strata}
        with quietly():
            data: Any = read_data(self, X, y, roles, "judge")
        share = concordance(data.outcome.y, self.predict(data), data.weights, data.outcome.strata)[
            0
        ]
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

    def _loss(self, data: Any) -> Loss:
        self.strata_ = data.outcome.stratum_labels
        return data.outcome.loss(data.weights, efron=self.ties == "efron")

    def _learn_family(self, fit: Fit, sample: Sample, data: Data) -> None:
        loss: Any = sample.loss
        n_strata = 1 if self.strata_ is None else len(self.strata_)
        self.event_times_, self.log_baseline_ = loss.log_baseline(
            self._fitted_predictor(sample)[0], n_strata
        )
        self.last_time_ = float(loss.extras.time.max())

    def _shaped(self, values: Floats, axis: int) -> Any:
        return values.squeeze(axis)[()]
