"""What `PriorRegressor`, `PriorClassifier` and `PriorCox` share: the stages of a fit."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from robust_priors._messages import InputError, argument, check_choice, check_positive, warn
from robust_priors._parallel import check_n_jobs
from robust_priors._typing import Floats, Indices
from robust_priors.curves.earlier import earlier_curves
from robust_priors.curves.forms import Request, curved_candidates
from robust_priors.curves.terms import Curves
from robust_priors.estimators import arguments, notices, predictors, shapes
from robust_priors.estimators.data import Data
from robust_priors.estimators.outliers import suspects, without_suspects
from robust_priors.estimators.roles import OFFSETS, Roles, by_predictor, memory_of
from robust_priors.estimators.splitting import resolve_folds
from robust_priors.estimators.table_model import TableModel
from robust_priors.losses import Loss
from robust_priors.outcomes.inputs import checked_numbers
from robust_priors.priors import Fixed
from robust_priors.rules import RULES
from robust_priors.selection.candidates import Candidate
from robust_priors.selection.fit import Fit
from robust_priors.selection.folds import Folds
from robust_priors.selection.search import search
from robust_priors.selection.strategy import Strategy, Wishes
from robust_priors.selection.training import Plan, with_one_dispersion
from robust_priors.selection.units import Units
from robust_priors.solvers.basis import MatrixPenalty
from robust_priors.solvers.path import Stopping
from robust_priors.solvers.sample import Sample, filled, observed_means

# From this many cells, checking each one's range would double the time of a prediction.
_LARGE_ARRAY = 50_000
_SAMPLED_ROWS = 64


class SeparationWarning(ConvergenceWarning):
    """Unpenalised columns separate the classes, so no finite coefficients are best."""


class _Question(NamedTuple):
    """What a model's arguments ask of one table."""

    plan: Plan
    request: Request | None
    wishes: Wishes
    is_selecting: bool  # whether there are candidates to cross-validate
    score: Any = None  # the given coefficients, if they are the only prior that the user named


class PriorModel(TableModel):
    """A linear model that is shrunk toward a prior. Subclasses supply the loss."""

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
        sample_weight : array-like of shape (n_rows,) or str, optional
            Non-negative: counts of rows, or relative weights. See `weight_kind`.
        offset : array-like of shape (n_rows,) or str, optional
            Added to the linear predictor. With three or more classes or several targets, it has a
            column for each.
        groups : array-like of shape (n_rows,) or str, optional
            Rows with the same label stay together in cross-validation. For paired
            comparisons, (n_rows, 2): each pair's objects, which `ObjectKFold` then keeps apart.

        Returns
        -------
        self

        Notes
        -----
        A name takes a role from that column of X, which is then no predictor. The model remembers
        it in `roles_`, and so do its clones: `predict`, `score`, the next `fit` and every tool look
        for the column unasked.
        """
        return self._fit_table(X, y, sample_weight=sample_weight, offset=offset, groups=groups)

    def _fit_data(self, data: Data) -> None:
        loss = self._loss(data)
        question = self._question(data, loss)
        sample, units = self._sample(data, loss, question)
        self._review_data(data, units, question)
        fit = self._search(data, sample, units, question)
        _warn_of_trouble(fit, self.max_iter)
        self._store(fit, sample, question)
        self._learn_family(fit, sample, data)
        if not data.is_settled:
            self.notices_ += notices.said(self._review_fit(data, sample, question))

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
        values = self._features(X)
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

    @property
    def needs_offset_(self) -> bool:
        """Whether the fit had an offset."""
        return any(role in self.roles_ for role in OFFSETS)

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

    def _loss(self, data: Data) -> Loss:
        """Return the outcome's loss under this model's settings."""
        raise NotImplementedError

    def _learn_family(self, fit: Fit, sample: Sample, data: Data) -> None:
        """Estimate what the family has beside its coefficients, now that those are known."""
        raise NotImplementedError

    def _fitted_predictor(self, sample: Sample) -> Floats:
        """Return the training rows' linear predictor: (predictors, rows)."""
        eta = self._sum_of_effects(sample.given)
        return eta + np.asarray(self.intercept_)[..., None] + sample.offset

    def _shaped(self, values: Floats, axis: int) -> Any:
        """Give an array the public shape; `axis` is the one that runs over responses."""
        raise NotImplementedError

    def _linear_predictor(self, X: Any, offset: Any) -> Floats:
        """Return the linear predictor, shaped (responses, rows)."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if isinstance(X, Data):
            eta, offset = self._sum_of_effects(X.X), X.offset
        else:
            X = predictors.as_frame(X)
            offset = self._offset(X, offset) if self.roles_ or offset is not None else None
            values, rows = predictors.read_rows(self, X)
            is_plain = values is X and self.fill_values_ is None and not self.curves_
            if is_plain and values.size > _LARGE_ARRAY:
                with np.errstate(invalid="ignore", over="ignore"):
                    eta = self._sum_of_effects(values)
                predictors.check_rows(self, values, rows, _suspects(eta))
            else:
                predictors.check_rows(self, values, rows)
                eta = self._sum_of_effects(values)
        eta += np.asarray(self.intercept_)[..., None]
        if offset is not None:
            eta += by_predictor(checked_numbers("offset", offset, eta.shape[1]), len(eta))
        return eta

    def _sum_of_effects(self, X: Any) -> Floats:
        coef = self.coef_.reshape(-1, X.shape[1])
        if self.curves_:
            return self.curves_.linear_predictor(coef, X)
        return coef @ filled(X, self.fill_values_).T

    def _offset(self, X: Any, offset: Any) -> Any:
        """Return the offset of new rows: the given one, or that in the model's own columns."""
        roles = Roles.of(X, {"offset": offset}, memory_of(self), OFFSETS)
        roles.check({role: self.roles_[role] for role in OFFSETS if role in self.roles_})
        return roles.values.get("offset")

    def _check_settings(self) -> None:
        check_choice("select", self.select, [None, "average", "min", "1se"])
        check_choice("missing", self.missing, ["error", "impute"])
        check_choice("weight_kind", self.weight_kind, ["auto", "counts", "relative"])
        check_choice("fit_intercept", self.fit_intercept, [True, False])
        check_choice("standardize", self.standardize, [True, False])
        if not (isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1):
            raise InputError(
                f"{argument('l1_ratio')} must be a number from 0 to 1, not {self.l1_ratio!r}."
            )
        check_n_jobs(self.n_jobs)
        check_positive("tol", self.tol)
        check_positive("max_iter", self.max_iter, whole=True)

    def _question(self, data: Data, loss: Loss) -> _Question:
        """Turn the arguments, which may speak of columns by name, into arrays and priors."""
        columns, thetas = data.columns, arguments.resolve_thetas(self.theta)
        if loss.is_quantity and len(loss.y) > 1:
            columns = replace(columns, for_targets=True)
        plan = self._plan(columns, len(loss.y), thetas)
        select: Any = self.select or ("min" if self.l1_ratio else "average")
        score = None
        # Given coefficients get rivals, so that wrong ones cost little. A user who sets theta, asks
        # for one candidate or lists others gets exactly those, and an L1 term asks which
        # coefficients leave this very prior.
        is_open = thetas is None and select == "average" and not self.l1_ratio
        if is_open and all(isinstance(p, Fixed) and not p.rescale for p in plan.priors):
            score = plan.priors[0] if len(plan.priors) == 1 else None
            plan = replace(plan, priors=arguments.with_rivals(plan.priors))
        request = None
        if self._is_curved or earlier_curves(plan):
            request = shapes.resolve_request(self.smooth, self.interactions, data.columns)
        _check_combination(plan, columns, data.X, curved=request is not None)
        is_selecting = bool(thetas is None or np.ndim(self.theta) or len(plan.priors) > 1)
        return _Question(plan, request, Wishes(thetas, select, self.n_jobs), is_selecting, score)

    def _plan(self, columns: arguments.Columns, n_responses: int, thetas: Floats | None) -> Plan:
        directions = arguments.resolve_directions(self.directions, columns, n_responses)
        first, *others = arguments.listed_priors(self.prior) or [None]
        is_auto = isinstance(first, str) and first == "auto" and not others
        prior = "zero" if is_auto and self.l1_ratio and not directions.any() else self.prior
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

    def _sample(self, data: Data, loss: Loss, question: _Question) -> tuple[Sample, Units]:
        """Fill the gaps, and tell what the rows stand for."""
        self.fill_values_ = (
            observed_means(data.X, loss.weights) if self.missing == "impute" else None
        )
        given, shape = data.X, loss.y.shape
        X = filled(given, self.fill_values_)
        # A user's splitter is trusted to know which rows are copies.
        has_own_folds = question.is_selecting and isinstance(self.cv, Integral | None)
        # Sparse storage gains nothing in a small table, and curves fill it in.
        if issparse(X) and (question.request or np.prod(X.shape) < RULES.large_table):
            X = given = data.X.toarray()
        units = data.find_units(X, search=has_own_folds)
        self.weight_kind_ = units.weight_kind
        sample = Sample(
            X=X,
            loss=loss,
            offset=np.zeros(shape) if data.offset is None else by_predictor(data.offset, shape[0]),
            fit_intercept=bool(self.fit_intercept),
            n_observations=units.n_observations,
            with_gaps=None if X is given else given,
        )
        return sample, units

    def _review_data(self, data: Data, units: Units, question: _Question) -> None:
        """Say how the rows were read, unless a tool has. The training range leaves out slips."""
        slips = None
        if not data.is_settled:
            # One fit to plain numbers is too quick to be worth a search for slips.
            if question.is_selecting or data.columns.encoding:
                slips = suspects(data.X, data.extent, data.outliers)
            self.notices_ = notices.review(self, data, units, slips)
        self.training_range_ = without_suspects(data.extent, slips or [])

    def _search(self, data: Data, sample: Sample, units: Units, question: _Question) -> Fit:
        """Deal the folds, choose the strategy, and weigh the candidates on held-out rows."""
        plan, request, wishes, is_selecting, _ = question
        folds, outliers = Folds([]), []
        if is_selecting:
            averaging, outliers = wishes.select == "average", data.outliers
            folds = resolve_folds(data, units, self.cv, self.random_state, averaging=averaging)
        sample, outliers = folds.cut(with_one_dispersion(sample, plan), outliers)
        strategy = Strategy.of(sample, plan, folds, wishes, curved=request is not None)
        if request is None:
            return search([Candidate(sample, plan, strategy)], sample, outliers)
        return search(curved_candidates(sample, plan, strategy, request), sample, outliers)

    def _review_fit(self, data: Data, sample: Sample, question: _Question) -> list[str]:
        """Return what the fitted model shows to be doubtful."""
        if self.directions is None:
            return []
        return notices.overruled_signs(question.plan.directions, np.atleast_2d(self.coef_), data)

    def _store(self, fit: Fit, sample: Sample, question: _Question) -> None:
        """Keep what was learned. Many targets keep no paths."""
        self.coef_ = self._shaped(fit.coef, 0)
        self.intercept_ = self._shaped(fit.intercept, 0)
        if bounds := question.plan.bounds:
            # An average of allowed coefficients can round to just outside.
            self.coef_ = np.clip(self.coef_, *(self._shaped(side, 0) for side in bounds))
        centre = fit.centre if question.score is None else np.array(question.score.coef)
        self.prior_coef_ = self._shaped(centre, 0)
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
        self._store_curves(fit.curves, sample.given)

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


def _check_combination(plan: Plan, columns: arguments.Columns, X: Any, *, curved: bool) -> None:
    if columns.for_targets and curved:
        raise InputError(
            "y has several columns, but several targets need the gaussian family without smooth or "
            "interactions. Fit them one at a time."
        )
    if not isinstance(plan.penalty_factor, MatrixPenalty):
        return
    conflicts = {
        "an L1 term (l1_ratio)": plan.l1_ratio,
        "bounds": plan.bounds,
        "a sparse X": not isinstance(X, np.ndarray),
        "smooth or interactions": curved,
    }
    for name, present in conflicts.items():
        if present:
            raise InputError(
                f"A penalty_factor matrix is for plain ridge, and cannot be combined with {name}. "
                "Give one factor for each column instead."
            )


def _warn_of_trouble(fit: Fit, max_iter: int) -> None:
    if fit.separated:
        warn(
            "Separation: unpenalised columns separate the classes (or the counts of 0), so their "
            "coefficients have no finite best value. Use a theta and penalty factors above 0.",
            SeparationWarning,
        )
    if not fit.converged:
        warn(
            f"The solver stopped at {argument('max_iter', max_iter)} before it converged. Raise "
            f"{argument('max_iter')}.",
            ConvergenceWarning,
        )
