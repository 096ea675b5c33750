"""Three or more classes, against scikit-learn, glmnet and the optimality conditions."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import make, weighted_sd
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss

from robust_priors import PriorClassifier, SeparationWarning, priors


def classes(n=90, p=5, n_classes=3, seed=0):
    X, rng = make(n=n, p=p, seed=seed)[0], np.random.default_rng(seed)
    eta = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.standard_normal((p, n_classes)) / np.sqrt(p)
    y = (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
    y[: 2 * n_classes] = np.arange(2 * n_classes) % n_classes
    return X, y


@pytest.mark.parametrize("shape", [(90, 5, 3), (200, 40, 6), (30, 80, 4)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_is_scikit_learns(shape, fit_intercept):
    X, y = classes(*shape)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    ours = PriorClassifier("zero", theta=2.0, standardize=False, fit_intercept=fit_intercept)
    peer = LogisticRegression(
        C=0.5, solver="newton-cholesky", tol=1e-13, fit_intercept=fit_intercept
    )
    ours.fit(X, y, weights), peer.fit(X, y, weights)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-6)
    assert_allclose(ours.intercept_, peer.intercept_, atol=1e-6)
    assert_allclose(ours.predict_log_proba(X), peer.predict_log_proba(X), atol=1e-6)


def test_without_a_penalty_it_is_scikit_learns():
    X, y = classes(300)
    peer = LogisticRegression(C=1e12, solver="newton-cg", tol=1e-12).fit(X, y)
    assert_allclose(PriorClassifier("zero", theta=0).fit(X, y).coef_, peer.coef_, atol=1e-6)
    with pytest.warns(SeparationWarning):
        PriorClassifier("zero", theta=0).fit(np.column_stack([X, y == 1]), y)


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_the_lasso_is_glmnets(n_classes, l1_ratio):
    X, y = classes(120, 6, n_classes)
    reference = json.loads((Path(__file__).parents[1] / "data/glmnet.json").read_text())
    model = PriorClassifier(theta=120 * np.array(reference["lambda"]), l1_ratio=l1_ratio).fit(X, y)
    path = np.concatenate([model.intercept_path_[..., None], model.coef_path_], axis=2)
    assert_allclose(path, reference[f"multinomial {n_classes} {l1_ratio}"], atol=1e-4)


@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(12, 60), st.sampled_from([1, 4, 30, 300]), st.integers(3, 5)),
    l1_ratio=st.sampled_from([0.0, 0.5, 1.0]),
    prior=st.sampled_from(["zero", "tallying", "correlation", "take_the_best"]),
    bounded=st.booleans(),
)
def test_optimality(seed, shape, l1_ratio, prior, bounded):
    X, y = classes(*shape, seed)
    rng, truth = np.random.default_rng(seed), np.eye(shape[2])[y]
    weights, theta = rng.uniform(0.3, 3, len(y)), 10 ** rng.uniform(-1, 1.5)
    lower = -0.1 if bounded else -np.inf
    model = PriorClassifier(prior, theta=theta, l1_ratio=l1_ratio, bounds=(lower, None))
    residual = weights[:, None] * (model.fit(X, y, weights).predict_proba(X) - truth)
    sd = unit = weighted_sd(X, weights)
    if prior == "take_the_best":
        sizes = np.abs((weights * (truth - np.average(truth, 0, weights)).T) @ X / sd)
        unit = sd / np.maximum(2.0 ** (sizes.argsort().argsort() - (shape[1] - 1)), 2.0**-20)
    distance = (model.coef_ - model.prior_coef_) * unit
    gradient = residual.T @ (X - X.mean(axis=0)) + theta * (1 - l1_ratio) * distance * unit
    kink = theta * l1_ratio * unit
    rising = -gradient - np.where(distance >= 0, kink, -kink)
    falling = (model.coef_ > lower) * (gradient - np.where(distance <= 0, kink, -kink))
    assert (np.maximum(rising, falling) / np.maximum(sd, unit / 100)).max() < 1e-5 * weights.sum()
    assert np.abs(residual.sum(axis=0)).max() < 1e-5 * weights.sum()


@pytest.mark.parametrize("prior", ["tallying", "correlation", "take_the_best", "earlier"])
def test_a_prior_has_the_scale_that_fits_the_classes_together(prior):
    X, y = classes(300)
    earlier = 3 * PriorClassifier("zero", theta=50).fit(X[:100], y[:100]).coef_
    given = priors.Fixed(earlier, rescale=True) if prior == "earlier" else prior
    model = PriorClassifier(given, theta=np.inf).fit(X, y)
    residual = softmax(model.decision_function(X), axis=1) - np.eye(3)[y]
    gradients = np.vecdot(residual.T, model.coef_ @ X.T)
    assert model.coef_.any()
    if prior == "earlier":
        assert np.ptp(model.coef_ / earlier) < 1e-9
        gradients = gradients.sum()
    assert_allclose(gradients, 0, atol=1e-4)


def test_a_users_prior_is_learned_class_by_class():
    class Own:
        name = "own"

        def learn(self, data):
            assert data.y.shape == (90,)
            return priors.Anchor(data.response * np.ones(5), 1 + data.response * np.ones(5))

    X, y = classes()
    model = PriorClassifier(Own(), theta=np.inf).fit(X, np.array(["low", "mid", "top"])[y])
    assert model.summary().loc["mid", "fitted"].tolist() == [1] * 5
    again = PriorClassifier(model.coef_.tolist(), theta=np.inf).fit(X, y)
    assert_array_equal(again.coef_, model.coef_)


@pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
@pytest.mark.parametrize("noise", [0.03, 0.5])
def test_the_default_is_confident_about_ordered_classes(noise):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3400, 4))
    y = np.digitize(X @ [1, 0.5, -0.5, 0] + noise * rng.standard_normal(3400), [-1, -0.3, 0.3, 1])
    ours, peer = (
        log_loss(y[400:], model.fit(X[:400], y[:400]).predict_proba(X[400:]))
        for model in (PriorClassifier(), LogisticRegressionCV(scoring="neg_log_loss"))
    )
    assert ours < 1.03 * peer


def test_many_classes_in_uneven_units_converge():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((100, 6)) * np.geomspace(1e-3, 1e3, 6), np.arange(100) % 12
    model = PriorClassifier("zero", standardize=False, cv=2).fit(X, y)
    assert np.isfinite(model.cv_results_["gap"]).all()


def test_a_free_column_that_separates_nothing_gives_no_warning():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30, 40)), np.arange(30) % 3
    factor = np.append(0, np.ones(39))
    model = PriorClassifier("take_the_best", penalty_factor=factor, theta=1e-14).fit(X, y)
    assert np.isfinite(model.coef_).all()
