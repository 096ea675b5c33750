"""What `PriorRegressor` and `PriorClassifier` share."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from robust_priors._messages import InputError, check_choice, check_positive
from robust_priors._typing import Floats, Indices
from robust_priors.curves.terms import Curves
from robust_priors.estimators import arguments, inputs, predictors, shapes
from robust_priors.estimators.observations import Observations, Response
from robust_priors.estimators.outliers import suspects, warn_of_outliers, without_suspects
from robust_priors.estimators.selecting import fit_sample
from robust_priors.priors import Fixed
from robust_priors.selection.fit import Fit
from robust_priors.selection.folds import Folds
from robust_priors.selection.ranges import Extremes
from robust_priors.selection.training import Plan
from robust_priors.selection.weighing import Select
from robust_priors.solvers.basis import MatrixPenalty
from robust_priors.solvers.path import Stopping
from robust_priors.solvers.sample import Sample, filled

# From this many cells, checking each one's range would double the time of a prediction.
_LARGE_ARRAY = 50_000
_SAMPLED_ROWS = 64


class SeparationWarning(ConvergenceWarning):
    """Unpenalised columns separate the classes, so no finite coefficients are best."""


class PriorModel(BaseEstimator):
    """A linear model that is shrunk toward a prior. Subclasses supply the response."""

    prior: Any
    directions: Any
    reference: Any
    smooth: Any
    interactions: Any
    theta: Any
    l1_ratio: float
    select: Any
    cv: Any
    penalty_factor: Any
    bounds: Any
    missing: str
    weight_kind: Any
    fit_intercept: bool
    standardize: bool
    tol: float
    max_iter: int
    n_jobs: int | None
    random_state: Any
    coef_: Any
    cv_results_: Any
    bend_sizes_: Any
    pair_sizes_: Any

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Self:
        """Learn the priors, fit every candidate, and combine them into one linear model.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_columns)
            A pandas, polars or pyarrow table may have text, categories, booleans and dates.
        y : array-like of shape (n_rows,)
            Or, for a Gaussian regression, (n_rows, n_targets).
        sample_weight : array-like of shape (n_rows,), optional
            Non-negative: counts of rows, or relative weights. See `weight_kind`.
        offset : array-like of shape (n_rows,) or str, optional
            Added to the linear predictor. With three or more classes or several targets, it has a
            column for each. A name takes it from that column of X, where `predict` then looks for
            it too.
        groups : array-like of shape (n_rows,), optional
            Rows with the same label stay together in cross-validation. For paired
            comparisons, (n_rows, 2): each pair's objects, which `ObjectKFold` then keeps apart.

        Returns
        -------
        self
        """
        self._check_settings()
        imputing = self.missing == "impute"
        table = predictors.learn_predictors(
            self, X, allow_nan=imputing, allow_sparse=not (imputing or self._is_curved),
            offset=offset if isinstance(offset, str) else None,
        )  # fmt: skip
        offset = offset if table.offset is None else table.offset
        counts = self.weight_kind == "counts"
        weights = inputs.checked_weights(sample_weight, table.values.shape[0], counts=counts)
        response = self._response(y, weights)
        columns = (
            replace(table.columns, for_targets=True) if response.has_many_targets else table.columns
        )
        thetas = arguments.resolve_thetas(self.theta)
        plan = self._plan(columns, len(response.loss.y), thetas)
        hedged = self._hedges(plan)
        only_score = hedged and len(plan.priors) == 1
        if hedged:
            plan = replace(plan, priors=arguments.with_rivals(plan.priors))
        selecting = bool(thetas is None or np.ndim(self.theta) or len(plan.priors) > 1)
        data = Observations.of(self, table, response, weights, offset, groups, selecting=selecting)
        request = shapes.resolve_request(self.smooth, self.interactions, table.columns)
        _check_combination(plan, data.sample, curved=request is not None)

        select: Select = self.select or ("min" if self.l1_ratio else "average")
        folds, extremes, slips = Folds([]), Extremes(np.empty(0, np.intp), []), []
        if selecting:
            folds, extremes = data.folds(self, averaging=select == "average"), data.extremes()
            slips = suspects(data.sample.given, data.extent, extremes.outliers)
            warn_of_outliers(data.describe(slips, self))
        settings: Any = {"thetas": thetas, "folds": folds, "select": select, "n_jobs": self.n_jobs}
        fit = fit_sample(data.sample, plan, request, extremes, **settings)
        _warn_of_trouble(fit, self.max_iter)
        self.training_range_ = without_suspects(data.extent, slips)
        self.fill_values_ = data.fill_values
        self.weight_kind_ = data.units.weight_kind
        self.needs_offset_ = offset is not None
        self._store(fit)
        if plan.bounds:
            # An average of allowed coefficients can round to just outside.
            self.coef_ = np.clip(self.coef_, *(self._shaped(side, 0) for side in plan.bounds))
        if only_score:
            self.prior_coef_ = self._shaped(np.array(plan.priors[0].coef), 0)  # type: ignore[attr-defined]
        self._store_curves(fit.curves, data.sample.given)
        self._learn_nuisance(data.sample)
        self._learn_spread(fit, data.sample)
        return self

    def effects(self, X: Any) -> pd.DataFrame:
        """Return what each column, and each pair of them, adds to each row's linear predictor.

        With `intercept_` and any offset, a row sums to the linear predictor. The levels of a text
        column are one term, and a pair is named ``a:b``. With three or more classes, the columns
        are indexed by class and term.

        Examples
        --------
        >>> from robust_priors import PriorRegressor
        >>> X = pd.DataFrame({"dose": np.linspace(0, 2, 50)})
        >>> model = PriorRegressor(smooth=True).fit(X, (X["dose"] - 1) ** 2)
        >>> effect = model.effects(X)["dose"] + model.intercept_
        >>> np.allclose(effect, model.predict(X))
        True
        """
        check_is_fitted(self)
        values = predictors.new_predictors(self, X, allow_nan=self.fill_values_ is not None)
        tables = shapes.term_effects(self, values)
        table = tables[0]
        if len(tables) > 1:
            table = pd.concat(
                tables, axis=1, keys=self._rows_of_coef, names=[self._rows_of_coef.name, "term"]
            )
        return table.set_axis(X.index) if isinstance(X, pd.DataFrame) else table

    def summary(self) -> pd.DataFrame:
        """Return each column's `prior` and `fitted` coefficient, and their `difference`.

        With an L1 term, `left_prior` marks the coefficients that do not equal their prior.
        With `smooth`, `bend` is how far a curve strays from its line, as in `bend_sizes_`.
        With three or more classes or several targets, the index has a level for them.
        """
        check_is_fitted(self)
        index = pd.Index(predictors.feature_names(self), name="column")
        if self.coef_.size > len(index):
            index = pd.MultiIndex.from_product([self._rows_of_coef, index])
        prior, fitted = self.prior_coef_.ravel(), self.coef_.ravel()
        table = pd.DataFrame(
            {"prior": prior, "fitted": fitted, "difference": fitted - prior}, index
        )
        if self.curves_ and self.curves_.basis.smooth.any():
            table["bend"] = self.bend_sizes_.ravel()
        return table.assign(left_prior=fitted != prior) if self.l1_ratio else table

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute"
        tags.input_tags.sparse = self.missing != "impute" and not self._is_curved
        return tags

    @property
    def _is_curved(self) -> bool:
        return shapes.is_on(self.smooth) or shapes.is_on(self.interactions)

    @property
    def _rows_of_coef(self) -> pd.Index:
        """What the rows of `coef_` stand for, if it has several."""
        raise NotImplementedError

    def _response(self, y: Any, sample_weight: Floats) -> Response:
        """Check y as the user gave it."""
        raise NotImplementedError

    def _learn_nuisance(self, sample: Sample) -> None:
        """Estimate what the family has beside its coefficients, now that those are known."""
        raise NotImplementedError

    def _learn_spread(self, fit: Fit, sample: Sample) -> None:
        """Keep what prediction intervals need, if the estimator has any."""

    def _fitted_predictor(self, sample: Sample) -> Floats:
        """Return the training rows' linear predictor: (predictors, rows)."""
        coef = np.atleast_2d(self.coef_)
        eta = (
            self.curves_.linear_predictor(coef, sample.given) if self.curves_ else coef @ sample.X.T
        )
        return eta + np.asarray(self.intercept_)[..., None] + sample.offset

    def _shaped(self, values: Floats, axis: int) -> Any:
        """Give an array the public shape; `axis` is the one that runs over responses."""
        raise NotImplementedError

    def _linear_predictor(self, X: Any, offset: Any) -> Floats:
        """Return the linear predictor, shaped (responses, rows)."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        imputing = self.fill_values_ is not None
        offset = predictors.offset_column(X, offset) if isinstance(offset, str) else offset
        given = offset is not None
        values, rows, own_offset = predictors.read_rows(
            self,
            X,
            allow_nan=imputing,
            allow_sparse=not (imputing or self.curves_),
            has_offset=given,
        )
        offset, coef = offset if given else own_offset, self.coef_.reshape(-1, values.shape[1])
        if self.curves_:
            predictors.check_rows(self, values, rows, allow_nan=imputing)
            eta = self.curves_.linear_predictor(coef, values)
        elif values is X and values.size > _LARGE_ARRAY and not imputing:
            with np.errstate(invalid="ignore", over="ignore"):
                eta = coef @ values.T
            predictors.check_rows(self, values, rows, allow_nan=False, suspects=_suspects(eta))
        else:
            predictors.check_rows(self, values, rows, allow_nan=imputing)
            eta = coef @ filled(values, self.fill_values_).T
        eta += np.asarray(self.intercept_)[..., None]
        if offset is not None:
            eta += inputs.checked_offset(offset, values.shape[0], len(eta))
        elif self.needs_offset_:
            raise InputError("This model was fitted with an offset, so it needs one to predict.")
        return eta

    def _check_settings(self) -> None:
        check_choice("select", self.select, [None, "average", "min", "1se"])
        check_choice("missing", self.missing, ["error", "impute"])
        check_choice("weight_kind", self.weight_kind, ["auto", "counts", "relative"])
        check_choice("fit_intercept", self.fit_intercept, [True, False])
        check_choice("standardize", self.standardize, [True, False])
        if not (isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1):
            raise InputError(f"l1_ratio must be a number from 0 to 1, not {self.l1_ratio!r}.")
        check_positive("tol", self.tol)
        check_positive("max_iter", self.max_iter, whole=True)

    def _plan(self, columns: arguments.Columns, n_responses: int, thetas: Floats | None) -> Plan:
        directions = arguments.resolve_directions(self.directions, columns, n_responses)
        plain = self.l1_ratio and not directions.any() and isinstance(self.prior, str)
        prior = "zero" if plain and self.prior == "auto" else self.prior
        return Plan(
            priors=arguments.resolve_priors(prior, columns, directions),
            directions=directions,
            penalty_factor=arguments.resolve_penalty_factor(self.penalty_factor, columns),
            l1_ratio=float(self.l1_ratio),
            bounds=arguments.resolve_bounds(self.bounds, columns, n_responses),
            standardize=bool(self.standardize),
            stopping=Stopping(float(self.tol), min(int(self.max_iter), 2**31)),
            only_theta=float(thetas[0]) if thetas is not None and len(thetas) == 1 else None,
        )

    def _hedges(self, plan: Plan) -> bool:
        """Tell whether given coefficients get rivals, so that wrong ones cost little.

        A user who sets theta or select, or lists other candidates or just one, gets exactly those.
        An L1 term asks which coefficients leave this prior, so it gets no rival either.
        """
        if self.theta is not None or self.select is not None or self.l1_ratio:
            return False
        listed = arguments.lists_priors(self.prior, len(plan.directions))
        scores = all(isinstance(prior, Fixed) and not prior.rescale for prior in plan.priors)
        return scores and listed == (len(plan.priors) > 1)

    def _store(self, fit: Fit) -> None:
        """Keep what was learned. Many targets keep no paths."""
        self.coef_ = self._shaped(fit.coef, 0)
        self.intercept_ = self._shaped(fit.intercept, 0)
        self.prior_coef_ = self._shaped(fit.centre, 0)
        self.n_iter_ = fit.n_iter
        self.prior_weights_: dict[str, Any] = fit.shares
        self.theta_: Any = fit.theta
        self.coef_path_ = self.intercept_path_ = self.cv_results_ = None
        if fit.paths is not None:
            self.prior_weights_ = {name: share.item() for name, share in fit.shares.items()}
            self.theta_ = fit.theta.item()
            self.coef_path_ = self._shaped(fit.paths.coef, 1)
            self.intercept_path_ = self._shaped(fit.paths.intercept, 1)
            self.cv_results_ = fit.paths.results

    def _store_curves(self, curves: Curves | None, X: Any) -> None:
        self.curves_, self.bend_sizes_, self.pair_sizes_ = curves, None, None
        if curves is not None:
            slopes, encoding = np.atleast_2d(self.coef_), predictors.encoding_of(self)
            bends, self.pair_sizes_ = shapes.term_sizes(slopes, curves, encoding, X)
            self.bend_sizes_ = self._shaped(bends, 0)
            self.fill_values_ = None if self.fill_values_ is None else curves.basis.mean


def _suspects(eta: Floats) -> Indices:
    """Return some rows, which show a column in other units, and those of the extreme predictions.

    A NaN, an infinity or a cell that makes a prediction run away is in one of the latter.
    """
    some = np.arange(0, eta.shape[1], eta.shape[1] // _SAMPLED_ROWS + 1)
    return np.concatenate([some, eta.argmin(axis=1), eta.argmax(axis=1)])


def _check_combination(plan: Plan, sample: Sample, *, curved: bool) -> None:
    conflicts = {
        "an L1 term (l1_ratio)": plan.l1_ratio,
        "bounds": plan.bounds,
        "a sparse X": sample.is_sparse,
        "smooth or interactions": curved,
    }
    for name, present in conflicts.items():
        if present and isinstance(plan.penalty_factor, MatrixPenalty):
            raise InputError(
                f"A penalty_factor matrix is for plain ridge, and cannot be combined with {name}. "
                "Give one factor for each column instead."
            )


def _warn_of_trouble(fit: Fit, max_iter: int) -> None:
    if fit.separated:
        warnings.warn(
            "Separation: unpenalised columns separate the classes (or the counts of 0), so their "
            "coefficients have no finite best value. Use a theta and penalty factors above 0.",
            SeparationWarning,
            stacklevel=3,
        )
    if not fit.converged:
        warnings.warn(
            f"The solver stopped at max_iter={max_iter} before it converged. Raise max_iter.",
            ConvergenceWarning,
            stacklevel=3,
        )
