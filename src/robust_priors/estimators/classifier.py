"""Logistic regression that shrinks toward a prior."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from robust_priors._messages import InputError, argument, check_choice, listing
from robust_priors._typing import Floats
from robust_priors.estimators.base import PriorModel
from robust_priors.estimators.data import Data
from robust_priors.losses import Loss
from robust_priors.losses.binomial import Binomial, log_expit
from robust_priors.losses.multinomial import Multinomial, log_softmax
from robust_priors.losses.ordinal import log_probabilities
from robust_priors.outcomes.classes import Classes, Grades
from robust_priors.selection.fit import Fit
from robust_priors.solvers.path import Stopping
from robust_priors.solvers.sample import Sample


class PriorClassifier(ClassifierMixin, PriorModel):
    """Logistic regression whose coefficients shrink toward a prior instead of zero.

    It takes the parameters of `PriorRegressor`, and has its attributes. With two classes,
    coefficients and directions speak of ``classes_[1]``. Three or more get a multinomial model,
    whose coefficients and directions have a row for each class.

    Parameters
    ----------
    family : {"nominal", "ordinal"}, default "nominal"
        "ordinal" fits proportional odds, with one row of coefficients that are positive toward the
        higher classes.
    order : list, optional
        The ordinal classes from the lowest to the highest. Numbers and an ordered `Categorical`
        have an order of their own. Words need this one in ``cross_val_predict``, which hands the
        model their places in the alphabet instead; such codes are then read as those words.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. "balanced" gives the classes equal totals.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        In the order of the columns of `predict_proba`.
    order_ : ndarray of shape (n_classes,) or None
        If ordinal, the classes from the lowest to the highest.
    coef_, prior_coef_ : ndarray of shape (1, n_columns) or (n_classes, n_columns)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    thresholds_ : ndarray of shape (n_classes - 1,) or None
        If ordinal, ``P(y <= order_[k]) = expit(thresholds_[k] - X @ coef_[0])``.
    one_vs_rest_ : bool
        Whether each row of `coef_` gives the log odds of its class against the rest, as in a model
        file of format 1.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> PriorClassifier().fit(X[::20], y[::20]).score(X, y) > 0.9
    True
    """

    classes_: Any
    order_: Any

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
        family: str = "nominal",
        order: Any = None,
        class_weight: Any = None,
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
        self.order = order
        self.class_weight = class_weight
        self.missing = missing
        self.weight_kind = weight_kind
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def linear_predictor(self, X: Any, offset: Any = None) -> Floats:
        """Return each row's sum of effects: (n_rows,), or (n_rows, n_classes) if multinomial.

        That of an ordinal model rises with the class.
        """
        eta = self._linear_predictor(X, offset)
        return eta[0] if len(eta) == 1 else eta.T

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """Return the log odds of ``classes_[1]``, or of each class up to a constant."""
        if not (self.__sklearn_is_fitted__() and self.order_ is not None):
            return self.linear_predictor(X, offset)
        logs = self.predict_log_proba(X, offset)
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """Return the logarithm of `predict_proba`."""
        eta = self._linear_predictor(X, offset)
        if self.order_ is not None:
            return log_probabilities(eta[0], self.thresholds_)[:, self.order_.argsort()]
        if len(eta) == 1:
            return log_expit(np.vstack([-eta, eta])).T
        return log_softmax(log_expit(eta) if self.one_vs_rest_ else eta).T

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """Return each row's probability of each class: (n_rows, n_classes)."""
        if self.__sklearn_is_fitted__() and self.order_ is not None:
            return np.exp(self.predict_log_proba(X, offset))
        eta = self._linear_predictor(X, offset)
        if len(eta) == 1:
            return Binomial.mean(np.vstack([-eta, eta])).T
        return Multinomial.mean(log_expit(eta) if self.one_vs_rest_ else eta).T

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """Return each row's most probable class; at even odds, the first."""
        eta = self._linear_predictor(X, offset)
        if self.order_ is not None:
            return self.order_[log_probabilities(eta[0], self.thresholds_).argmax(axis=1)]
        return self.classes_[(eta[0] > 0).astype(int) if len(eta) == 1 else eta.argmax(axis=0)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the accuracy."""
        predicted = self.predict(X, offset)
        return float(accuracy_score(y, predicted, sample_weight=self._weights(X, sample_weight)))

    @property
    def _rows_of_coef(self) -> pd.Index:
        return pd.Index(self.classes_, name="class")

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("family", self.family, ["nominal", "ordinal"])
        if self.order is not None and (self.family != "ordinal" or np.ndim(self.order) != 1):
            raise InputError(f"order must list the classes of {argument('family', 'ordinal')}.")

    def _loss(self, data: Data) -> Loss:
        given: Any = data.outcome
        classes, weights, is_ordinal = given.classes, data.weights, self.family == "ordinal"
        # scikit-learn's tools take the columns of probabilities to be those of the sorted classes.
        self.classes_, self.order_ = (np.sort(classes), classes) if is_ordinal else (classes, None)
        if self.class_weight is not None:
            totals = np.bincount(given.y, weights, len(classes))
            weights = weights * self._class_weights(classes.tolist(), totals)[given.y]
        # `compare` reads the outcome once, for nominal and ordinal models alike.
        return (Grades if is_ordinal else Classes)(given.y, self.family, classes).loss(weights)

    def _learn_family(self, fit: Fit, sample: Sample, data: Data) -> None:
        self.thresholds_: Any = None
        self.one_vs_rest_ = False
        if self.order_ is not None:
            from robust_priors.solvers.objective import nuisance

            if sample.loss.n_nuisance + 1 < len(self.classes_):
                raise InputError("Only one of the ordered classes has rows with weight.")
            self.thresholds_ = nuisance(sample.loss, self._fitted_predictor(sample)[None])[0]

    def _review_fit(self, data: Data, sample: Sample, question: Any) -> list[str]:
        sentences = super()._review_fit(data, sample, question)
        if isinstance(data.outcome, Grades):
            sentences += data.outcome.review(self._fitted_predictor(sample)[0], data.weights)
        return sentences

    def _class_weights(self, classes: list[Any], totals: Any) -> Floats:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            return totals.mean() / np.where(totals > 0, totals, 1)
        if not isinstance(self.class_weight, dict):
            raise InputError(
                f"class_weight must be a dict, 'balanced' or None, not {self.class_weight!r}."
            )
        # A fold of an outer cross-validation may lack a class that the dict rightly names.
        unknown = [label for label in self.class_weight if label not in classes]
        if unknown and not all(label in self.class_weight for label in classes):
            raise InputError(
                f"class_weight names {listing(unknown)}, but the classes are {listing(classes)}."
            )
        weights = np.array([self.class_weight.get(label, 1.0) for label in classes], dtype=float)
        if not ((weights > 0) & (weights < np.inf)).all():
            raise InputError(f"class_weight must be positive and finite: {self.class_weight!r}.")
        return weights

    def _shaped(self, values: Floats, axis: int) -> Floats:
        return values
