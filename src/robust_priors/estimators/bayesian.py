"""Linear and logistic regression with a posterior for every coefficient."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from robust_priors._messages import InputError, checked_level, listing
from robust_priors._typing import Floats
from robust_priors.bayes import predictive
from robust_priors.bayes.posterior import gaussian_posterior, logistic_posterior
from robust_priors.estimators.bayesian_base import BayesianModel
from robust_priors.estimators.data import Data


class BayesianRegressor(RegressorMixin, BayesianModel):
    """Hierarchical ridge, lasso or horseshoe regression around a prior centre.

    Ridge around a fixed centre is computed exactly. The other models are sampled.

    Parameters
    ----------
    prior : "zero", "tallying", coefficients or `priors.Fixed`, default "zero"
        The centre. "tallying" gives every column one size ``k``, which is sampled along with
        each sign that `directions` leaves open. ``Fixed(coef, rescale=True)`` samples a
        multiple ``k`` of `coef`. Priors that are learned from the data are refused.
    shrinkage : {"ridge", "lasso", "horseshoe"}, default "ridge"
        Coefficients stray from the centre by a normal, Laplace or horseshoe law of scale tau.
    directions : array-like or dict, optional
        With "tallying": +1 or -1 for each column whose sign you know; 0 or absent to sample it.
    reference : dict, optional
        The reference level of a text column, as in `PriorRegressor`.
    missing : {"error", "impute"}, default "error"
        "impute" replaces each NaN of X by its column's mean.
    fit_intercept : bool, default True
        The intercept has a flat prior.
    standardize : bool, default True
        Apply the priors, which all have scale 1, to standardised X and y.
    draws : int, default 1000
        Draws in each chain, after the warm-up.
    chains : int, default 4
    n_jobs : int, optional
        Threads over which the chains are spread. The draws do not depend on it.
    random_state : int, default 0

    Attributes
    ----------
    posterior_ : dict of arrays shaped (chains, draws, ...)
        "coef", "intercept" and "sigma" in the units of X and y; "tau", and "k" if it is
        sampled, on the scale to which the priors apply.
    moments_ : dict of arrays shaped (2, ...)
        The mean and standard deviation of each of those; by quadrature where that is possible.
    coef_ : ndarray of shape (n_columns,)
    intercept_ : float
        Posterior means.
    prior_coef_ : ndarray of shape (n_columns,)
        The centre; its posterior mean, if it is sampled.
    fill_values_ : ndarray of shape (n_columns,) or None
        What replaces NaN, with ``missing="impute"``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> lower, upper = BayesianRegressor().fit(X[:100], y[:100]).predict_interval(X[100:]).T
    >>> bool(0.9 < ((lower < y[100:]) & (y[100:] < upper)).mean() < 0.99)
    True
    """

    _infer = staticmethod(gaussian_posterior)

    def predict(self, X: Any) -> Floats:
        """Return each row's posterior predictive mean."""
        return self._features(X) @ self.coef_ + self.intercept_

    def predict_interval(self, X: Any, level: float = 0.95) -> Floats:
        """Return the central interval for a new response, noise included: (n_rows, 2)."""
        features = self._features(X)
        return predictive.response_interval(self.posterior_, features, checked_level(level))

    def _learn_response(self, data: Data) -> Floats:
        data.outcome.check_judgeable()
        return data.outcome.y

    def _shaped(self, values: Floats) -> Floats:
        return values

    def _simulate(self, eta: Floats, rng: np.random.Generator) -> Floats:
        return rng.normal(eta, self.posterior_["sigma"][:, :, None])

    def _log_likelihood(self, eta: Floats, response: Floats) -> Floats:
        sigma = self.posterior_["sigma"][:, :, None]
        return -np.square((response - eta) / sigma) / 2 - np.log(sigma * np.sqrt(2 * np.pi))


class BayesianClassifier(ClassifierMixin, BayesianModel):
    """Hierarchical ridge, lasso or horseshoe logistic regression, for two classes.

    It takes the parameters of `BayesianRegressor`, and has its attributes but for sigma.
    Coefficients and directions speak of ``classes_[1]``. The log odds at the columns' means
    have a normal prior with a standard deviation of 10.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    coef_, prior_coef_ : ndarray of shape (1, n_columns)
    intercept_ : ndarray of shape (1,)

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> BayesianClassifier().fit(X[::10, :4], y[::10]).score(X[:, :4], y) > 0.85
    True
    """

    _infer = staticmethod(logistic_posterior)

    def decision_function(self, X: Any) -> Floats:
        """Return the log odds of the posterior predictive probability of ``classes_[1]``."""
        features = self._features(X)
        return predictive.predictive_log_odds(self.posterior_, features)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return log_expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's posterior predictive probability of each class: (n_rows, 2)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's more probable class."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    def predict_interval(self, X: Any, level: float = 0.95) -> Floats:
        """Return the central interval for the probability of ``classes_[1]``: (n_rows, 2)."""
        features = self._features(X)
        return predictive.probability_interval(self.posterior_, features, checked_level(level))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _learn_response(self, data: Any) -> Floats:
        classes = data.outcome.classes
        if len(classes) > 2:
            raise InputError(
                f"Only binary classification is supported by the Bayesian model, but y has the "
                f"classes {listing(classes)}. Fit one class against the rest."
            )
        self.classes_ = classes
        return data.outcome.observed[0]

    def _shaped(self, values: Floats) -> Floats:
        return np.asarray(values)[None]

    def _simulate(self, eta: Floats, rng: np.random.Generator) -> NDArray[Any]:
        return self.classes_[(rng.random(eta.shape) < expit(eta)).astype(int)]

    def _log_likelihood(self, eta: Floats, response: Floats) -> Floats:
        return log_expit((2 * response - 1) * eta)
