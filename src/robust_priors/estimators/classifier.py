"""Logistic regression that shrinks toward a prior."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from robust_priors._messages import InputError, check_choice, listing
from robust_priors._typing import Floats
from robust_priors.estimators.base import PriorModel
from robust_priors.estimators.inputs import checked_target, encoded_classes, ordered_classes
from robust_priors.estimators.observations import Response
from robust_priors.losses.binomial import Binomial, log_expit
from robust_priors.losses.multinomial import Multinomial, log_softmax
from robust_priors.losses.ordinal import Ordinal, log_probabilities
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
        higher classes. An ordered `Categorical` gives the order; other labels are sorted.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. "balanced" gives the classes equal totals.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_, prior_coef_ : ndarray of shape (1, n_columns) or (n_classes, n_columns)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    thresholds_ : ndarray of shape (n_classes - 1,) or None
        If ordinal, ``P(y <= classes_[k]) = expit(thresholds_[k] - X @ coef_[0])``.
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
        self.class_weight = class_weight
        self.missing = missing
        self.weight_kind = weight_kind
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """Return the log odds of ``classes_[1]``, or of each class up to a constant.

        An ordinal model has one linear predictor, which rises with the class.
        """
        eta = self._linear_predictor(X, offset)
        return eta[0] if len(eta) == 1 else eta.T

    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """Return the logarithm of `predict_proba`."""
        eta = self._linear_predictor(X, offset)
        if self.thresholds_ is not None:
            return log_probabilities(eta[0], self.thresholds_)
        if len(eta) == 1:
            return log_expit(np.vstack([-eta, eta])).T
        return log_softmax(log_expit(eta) if self.one_vs_rest_ else eta).T

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """Return each row's probability of each class: (n_rows, n_classes)."""
        eta = self._linear_predictor(X, offset)
        if self.thresholds_ is not None:
            return np.exp(log_probabilities(eta[0], self.thresholds_))
        if len(eta) == 1:
            return Binomial.mean(np.vstack([-eta, eta])).T
        return Multinomial.mean(log_expit(eta) if self.one_vs_rest_ else eta).T

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """Return each row's most probable class; at even odds, the first."""
        eta = self._linear_predictor(X, offset)
        if self.thresholds_ is not None:
            eta = log_probabilities(eta[0], self.thresholds_).T
        return self.classes_[(eta[0] > 0).astype(int) if len(eta) == 1 else eta.argmax(axis=0)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the accuracy."""
        return float(accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight))

    @property
    def _rows_of_coef(self) -> pd.Index:
        return pd.Index(self.classes_, name="class")

    def _response(self, y: Any, sample_weight: Floats) -> Response:
        check_choice("family", self.family, ["nominal", "ordinal"])
        order = ordered_classes(y) if self.family == "ordinal" else None
        y = checked_target(y, len(sample_weight))
        self.classes_, codes = encoded_classes(y, sample_weight > 0)
        if order is not None:
            ranking = pd.Index(order).get_indexer(self.classes_).argsort()
            self.classes_, codes = self.classes_[ranking], ranking.argsort()[codes]
        weights = (
            sample_weight
            * self._class_weights(np.bincount(codes, sample_weight, len(self.classes_)))[codes]
        )
        self.one_vs_rest_ = False
        if self.family == "ordinal":
            return Response(Ordinal.of(codes, weights), y, codes)
        indicators = (codes == np.arange(len(self.classes_))[:, None]).astype(float)
        if len(indicators) == 2:
            return Response(Binomial(indicators[1:], weights), y, codes)
        return Response(Multinomial(indicators, weights), y, codes)

    def _learn_nuisance(self, sample: Sample) -> None:
        self.thresholds_ = None
        if self.family == "ordinal":
            from robust_priors.solvers.objective import nuisance

            loss = sample.loss.take(np.arange(len(sample.weights)))
            if loss.n_nuisance + 1 < len(self.classes_):
                raise InputError("Only one of the ordered classes has rows with weight.")
            self.thresholds_ = nuisance(loss, self._fitted_predictor(sample)[None])[0]

    def _class_weights(self, totals: Any) -> Floats:
        if self.class_weight is None:
            return np.ones(len(totals))
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            return totals.mean() / np.where(totals > 0, totals, 1)
        if not isinstance(self.class_weight, dict):
            raise InputError(
                f"class_weight must be a dict, 'balanced' or None, not {self.class_weight!r}."
            )
        classes = self.classes_.tolist()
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
