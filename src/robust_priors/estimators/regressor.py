"""Linear regression that shrinks toward a prior."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from robust_priors._messages import InputError, check_choice, checked_level
from robust_priors._typing import Floats
from robust_priors.estimators import intervals
from robust_priors.estimators.base import PriorModel
from robust_priors.estimators.data import Data
from robust_priors.losses import REGRESSION_FAMILIES, Loss
from robust_priors.outcomes.quantity import Quantity
from robust_priors.selection.fit import Fit
from robust_priors.solvers.path import Stopping
from robust_priors.solvers.sample import Sample


class PriorRegressor(RegressorMixin, PriorModel):
    """Linear regression whose coefficients shrink toward a prior instead of zero.

    Parameters
    ----------
    prior : str, coefficients, prior object or list of them, default "auto"
        "zero", "tallying", "take_the_best" or "correlation"; earlier coefficients as an
        array, dict, Series or published table; or an object from `robust_priors.priors`. The
        priors of a list, and those of "auto", are weighed against each other by cross-validation.
        In case they are wrong, earlier scores compete with their recalibrated forms and with
        "zero", unless you set `theta`, or have `select` pick one candidate.
    directions : array-like or dict, optional
        +1 or -1 for each column whose sign you know; 0 or absent to learn it. The data can
        overrule a direction. A level is named as ``"smoking=current"``, here and in `prior`,
        `penalty_factor` and `bounds`.
    reference : dict, optional
        The level of a column that its other levels are compared with. By default, the commonest
        that no other argument names.
    smooth : bool or list of columns, default False
        Give every numeric column, or these, a curve that shrinks toward its straight line and
        stays bounded beyond the data. `prior`, `directions` and `bounds` speak of that line.
    interactions : bool or list of pairs of columns, default False
        Add the products of all pairs that the data support, or of these. Each shrinks toward
        zero, the less the more both columns matter.
    theta : float or sequence of floats, optional
        The penalty's strength, from 0 (none) to inf (the prior itself). By default, a grid
        scaled to the data. One number with one prior runs no cross-validation.
    l1_ratio : float, default 0.0
        0 is ridge, 1 the lasso, and anything between an elastic net. With an L1 term, most
        coefficients equal the prior exactly, and "auto" without `directions` is "zero".
    select : {"average", "min", "1se"}, optional
        How the candidates become one model: their weighted mean (the default for ridge), the
        one of least loss (the default with an L1 term), or that prior's largest theta within
        one standard error of it.
    cv : int, splitter or list of index pairs, optional
        By default, 10 shuffled folds. To average on a table of 50,000 cells or more, 5; and 3
        if it also has 10,000 rows. Unless you give a splitter, counts are split as their rows
        would be, and rows that are too alike for chance stay in one fold.
    penalty_factor : array-like, dict or matrix, optional
        Multiplies each column's penalty; 0 leaves a column unpenalised. A positive
        semidefinite matrix ``F`` makes the penalty ``theta / 2 * (w - c)' F (w - c)``.
    bounds : (lower, upper) or dict, optional
        Hard limits on the coefficients: each a number, an array, a dict or None; or a dict of
        column name to such a pair.
    family : {"gaussian", "poisson", "negative_binomial", "gamma", "binomial"}, default "gaussian"
        "poisson" and "negative_binomial" model the logarithm of an expected count; pass log
        exposure as the offset. "gamma" models that of a positive amount. "binomial" models the log
        odds of a proportion, whose number of trials is its weight.
    missing : {"error", "impute"}, default "error"
        "impute" replaces each NaN of X by its column's mean, learned anew in every fold.
    weight_kind : {"auto", "counts", "relative"}, default "auto"
        Whether `sample_weight` counts independent observations, or is only relative, as survey
        weights are. "auto" takes whole numbers as counts where the table could be one of counts.
    fit_intercept : bool, default True
        The intercept is never penalised.
    standardize : bool, default True
        Penalise each coefficient in standard deviations of its column. Coefficients always
        go in and come out in the units of X.
    tol : float, default 1e-6
        Iterative solvers stop when a step changes the standardised model by less than this.
    max_iter : int, default 200
        The most steps at each theta.
    n_jobs : int, optional
        Threads over which the folds are spread.
    random_state : int, default 0
        Seeds the shuffling of the folds.

    Attributes
    ----------
    coef_ : ndarray of shape (n_columns,)
        A table's text column has an entry for each level but the reference; see `summary`.
        For a column with a curve, the slope of the straight line that is nearest to it.
    intercept_ : float
    dispersion_ : float or None
        For "negative_binomial", alpha in the variance ``mean + alpha * mean**2``. For "gamma",
        the variance over the squared mean.
    prior_coef_ : ndarray of shape (n_columns,)
        The priors' centres, averaged by `prior_weights_`; or the earlier coefficients, if
        they were given alone.
    prior_weights_ : dict
        Each prior's share of the model.
    theta_ : float
        The theta of the heaviest candidate.
    cv_results_ : dict of arrays
        For each candidate: `prior`, `theta`, `mean_loss`, `se_loss`, `weight` and the optimality
        `gap`. With several targets this and the paths are None, and the coefficients,
        `intercept_`, `theta_` and each of `prior_weights_` gain a first axis of targets.
    coef_path_, intercept_path_ : ndarray
        One entry for each row of `cv_results_`.
    fill_values_ : ndarray of shape (n_columns,) or None
        What replaces NaN, with ``missing="impute"``.
    training_range_ : ndarray of shape (2, n_columns) or None
        Each column's least and greatest value. Cells far outside it give a `RangeWarning`.
    curves_ : object or None
        What `smooth` and `interactions` add to `coef_`; see `effects`.
    bend_sizes_ : ndarray like `coef_`, or None
    pair_sizes_ : dict or None
        The standard deviation of each column's bend and of each pair's effect, as a share of the
        linear predictor's.
    residual_quantiles_ : ndarray of shape (2, n_quantiles) or None
        Levels, and the size of the held-out residuals at each; see `predict_interval`.
    weight_kind_ : {"counts", "relative"}
        How the weights were read.
    roles_ : dict
        For each role that the fit had, such as "offset", its column of X, or None for an array.
    notices_ : list of str
        A sentence for each reading of the data that changed the result, and for each doubt. They
        are also logged, by the logger "robust_priors".
    n_iter_ : int
        The most steps that any candidate took.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = PriorRegressor(directions={"bmi": +1, "s3": -1}).fit(X[:40], y[:40])
    >>> model.score(X[40:], y[40:]) > 0.35
    True
    """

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
        family: str = "gaussian",
        missing: str = "error",
        weight_kind: str = "auto",
        fit_intercept: bool = True,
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
        self.family = family
        self.missing = missing
        self.weight_kind = weight_kind
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Return the expected response of each row; for several targets, (n_rows, n_targets)."""
        mean = self._family().mean(self._linear_predictor(X, offset))
        return mean[0] if len(mean) == 1 else mean.T

    def predict_interval(self, X: Any, level: float = 0.95, offset: Any = None) -> Floats:
        """Return an interval that holds a new response with the chance `level`: (n_rows, 2).

        It comes from the residuals of the fit's own held-out rows. The chance holds on average over
        rows like those, and not for each kind of row.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True)
        >>> lower, upper = PriorRegressor().fit(X[:200], y[:200]).predict_interval(X[200:], 0.9).T
        >>> np.mean((lower <= y[200:]) & (y[200:] <= upper)).round(1).item()
        0.9
        """
        eta, level = self._linear_predictor(X, offset), checked_level(level)
        if self.residual_quantiles_ is None:
            raise InputError(
                "This model has no held-out residuals, which intervals need. Fit it again, to one "
                "target and with more than one theta."
            )
        return intervals.response_interval(
            self._family(), self.dispersion_, eta, self.residual_quantiles_, level
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the coefficient of determination, R squared."""
        predicted = self.predict(X, offset)
        return float(r2_score(y, predicted, sample_weight=self._weights(X, sample_weight)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        tags.target_tags.multi_output = self.family == "gaussian" and not self._is_curved
        return tags

    @property
    def _rows_of_coef(self) -> pd.Index:
        return pd.RangeIndex(len(self.coef_), name="target")

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("family", self.family, list(REGRESSION_FAMILIES))

    def _loss(self, data: Data) -> Loss:
        if data.outcome.family == self.family:
            return data.outcome.loss(data.weights)
        # `compare` reads the outcome once, for models that may be of several families.
        return Quantity.read(data.outcome.y, data.weights, self.family).loss(data.weights)

    def _review_fit(self, data: Data, sample: Sample, question: Any) -> list[str]:
        sentences = super()._review_fit(data, sample, question)
        if self.family == "poisson" and isinstance(data.outcome, Quantity):
            means = sample.loss.mean(self._fitted_predictor(sample))[0]
            sentences += data.outcome.overdispersion(means, data.weights)
        return sentences

    def _learn_family(self, fit: Fit, sample: Sample, data: Data) -> None:
        self.dispersion_ = None
        if type(sample.loss).dispersion is not Loss.dispersion:
            # Ridge spends a share of a degree of freedom on each column, and the lasso a whole one.
            kept = (
                1.0 if self.l1_ratio else sample.total_weight / (sample.total_weight + self.theta_)
            )
            spent = self.fit_intercept + kept * np.count_nonzero(self.coef_ != self.prior_coef_)
            share = max(sample.n_observations - spent, 1) / sample.n_observations
            self.dispersion_ = sample.loss.dispersion(self._fitted_predictor(sample), share)
        self.residual_quantiles_ = None
        if fit.held_out is not None:
            loss, eta = fit.held_out
            self.residual_quantiles_ = intervals.residual_quantiles(
                loss._replace(extras=self.dispersion_), eta, sample.n_observations
            )

    def _family(self) -> type[Loss]:
        return REGRESSION_FAMILIES[self.family]

    def _shaped(self, values: Floats, axis: int) -> Any:
        return values.squeeze(axis)[()] if values.shape[axis] == 1 else values
