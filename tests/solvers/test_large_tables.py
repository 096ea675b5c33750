"""The short cuts that only large tables take, against optimality conditions and plain solvers."""

import os
import sys
import threading

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, MEANS, deviance, make, solve, weighted_sd

from robust_priors import PriorClassifier, PriorRegressor
from robust_priors._caching import cached_property
from robust_priors._parallel import parallel_map
from robust_priors.priors import Anchor


def awkward(family, n, p, seed):
    """Return nearly collinear, skewed and rare columns, and a site that comes last."""
    rng = np.random.default_rng(seed)
    X, y = make(family, n, p, seed)
    X[:, 1] = X[:, 0] + 1e-3 * rng.standard_normal(n)
    X[:, 2] = np.exp(X[:, 2] / X[:, 2].std())
    X[:, 3] = rng.random(n) < 5 / n
    X[:, 4] = np.arange(n) >= n - 30
    return X, y


def largest_slope(family, X, y, model, position, penalty):
    """Return the largest standardised slope of a candidate's objective, for a prior of zero."""
    coef = model.coef_path_[position].ravel()
    residual = MEANS[family](X @ coef + model.intercept_path_[position]) - y
    slopes = residual @ (X - X.mean(axis=0)) + penalty * coef
    return max(np.abs(slopes / X.std(axis=0)).max(), abs(residual.sum())) / len(y)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("theta", [0.01, 10.0])
def test_an_estimated_hessian_costs_no_accuracy(seed, theta):
    X, y = awkward("binomial", 4000, 20, seed)
    intercept, coef = solve("binomial", X, y, np.diag(theta * weighted_sd(X) ** 2), np.zeros(20))
    model = PriorClassifier("zero", theta=theta).fit(X, y)
    assert_allclose(model.coef_[0] * X.std(axis=0), coef * X.std(axis=0), atol=1e-6)
    assert_allclose(model.intercept_, intercept, atol=1e-5)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("shape", [(4000, 20), (300, 60), (700, 140)])
def test_every_point_of_a_tall_path_is_optimal(family, shape):
    X, y = awkward(family, *shape, seed=0)
    model = ESTIMATORS[family]("zero", cv=2).fit(X, y)
    for position, theta in list(enumerate(model.cv_results_["theta"]))[1:]:
        assert largest_slope(family, X, y, model, position, theta * X.var(axis=0)) < 1e-6


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("shape", [(600, 150), (40, 300)])
def test_one_theta_is_a_point_of_the_path(family, shape):
    X, y = make(family, *shape)
    single = ESTIMATORS[family]("tallying", theta=20.0).fit(X, y)
    path = ESTIMATORS[family]("tallying", theta=[100.0, 20.0], cv=2).fit(X, y)
    assert_allclose(single.coef_, path.coef_path_[1], atol=1e-6)


class Graded:
    name = "graded"

    def learn(self, data):
        slack = np.maximum(0.25 ** np.arange(len(data.scale)), 1e-6)
        return Anchor(np.zeros_like(slack), slack)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_few_columns_with_far_more_slack(form):
    X, y = make("gaussian", 40, 300)
    X[np.random.default_rng(0).random(X.shape) < 0.7] = 0
    thetas = [10.0, 1e-4, 1e-10]
    model = PriorRegressor(Graded(), theta=thetas, cv=2, tol=1e-10).fit(form(X), y)
    root_penalty = X.std(axis=0) / np.maximum(0.25 ** np.arange(300), 1e-6)
    for theta, coef in zip(thetas, model.coef_path_, strict=True):
        stacked = np.vstack([X - X.mean(axis=0), np.diag(np.sqrt(theta) * root_penalty)])
        norms = np.linalg.norm(stacked, axis=0)
        expected = np.linalg.lstsq(stacked / norms, np.append(y - y.mean(), np.zeros(300)))[0]
        assert_allclose(coef, expected / norms, atol=1e-7)


@pytest.mark.parametrize("shape", [(130, 400), (400, 130), (4000, 130)])
@pytest.mark.parametrize("duplicated", [False, True])
def test_take_the_best_is_the_same_beside_a_prior_without_slack(shape, duplicated):
    X, y = make("gaussian", *shape)
    if duplicated:
        best = np.abs(np.corrcoef(X.T, y)[-1, :-1]).argmax()
        X[:, best - 1], X[:, best - 2] = X[:, best], 3.0
    alone = PriorRegressor("take_the_best", cv=2).fit(X, y)
    beside = PriorRegressor(["take_the_best", "zero"], cv=2).fit(X, y)
    count = len(alone.coef_path_)
    centred = (X - X.mean(axis=0)).T
    assert_allclose(beside.coef_path_[:count] @ centred, alone.coef_path_ @ centred, atol=1e-6)
    assert_allclose(
        beside.cv_results_["mean_loss"][:count], alone.cv_results_["mean_loss"], rtol=1e-5
    )


@pytest.mark.parametrize("max_iter", [10, 200])
def test_a_sparse_ridge_path_is_the_dense_one(max_iter):
    """With few steps, the Krylov space does not suffice and coordinate descent takes over."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 300)) * (rng.random((1500, 300)) < 0.02)
    X[:, 7] = 0
    y, weights = X[:, :20].sum(axis=1) + rng.standard_normal(1500), rng.uniform(0.5, 2, 1500)
    model = PriorRegressor("tallying", theta=[np.inf, 1e3, 0.1, 0], cv=2, max_iter=max_iter)
    dense = model.fit(X, y, weights).coef_path_
    assert_allclose(model.fit(scipy.sparse.csr_array(X), y, weights).coef_path_, dense, atol=1e-4)


def test_loose_folds_keep_four_digits_of_the_loss():
    X, y = make("binomial", 3000, 20)
    rows = np.arange(3000)
    model = PriorClassifier("zero", cv=[(rows[:2000], rows[2000:])]).fit(X, y)
    results = model.cv_results_
    for theta, loss in zip(results["theta"][1:], results["mean_loss"][1:], strict=True):
        penalty = np.diag(theta * 2 / 3 * X[:2000].var(axis=0))
        intercept, coef = solve("binomial", X[:2000], y[:2000], penalty, np.zeros(20))
        eta = X[2000:] @ coef + intercept
        assert loss == pytest.approx(deviance("binomial", y[2000:], eta).mean(), rel=1e-4)


def test_a_loose_tolerance_is_not_loosened_further():
    X, y = make("poisson", 600, 140)
    loose, tight = (ESTIMATORS["poisson"]("zero", tol=tol).fit(X, y) for tol in (1e-3, 1e-8))
    assert_allclose(loose.coef_, tight.coef_, atol=1e-4)


@pytest.mark.parametrize("shape", [(600, 140), (6000, 30)])
@pytest.mark.parametrize("seed", range(2))
def test_the_default_converges_on_many_rare_columns(shape, seed):
    rng = np.random.default_rng(seed)
    X = 1.0 * (rng.random(shape) < 0.01)
    eta = X @ rng.standard_normal(shape[1])
    y = rng.logistic(size=len(X)) < 3 * eta / eta.std()
    assert PriorClassifier().fit(X, y).n_iter_ < 100


@pytest.mark.parametrize("n_rows", [400, 5000])
def test_nearly_collinear_sparse_columns(n_rows):
    rng = np.random.default_rng(0)
    X = 1e-3 * rng.standard_normal((n_rows, 60)) + rng.standard_normal((n_rows, 1))
    y = X @ rng.standard_normal(60) + 0.1 * rng.standard_normal(n_rows)
    model = PriorRegressor("zero", theta=0).fit(scipy.sparse.csr_array(X), y)
    assert_allclose(model.coef_, np.linalg.lstsq(X - X.mean(axis=0), y)[0], atol=1e-4)


def test_gram_totals_do_not_depend_on_the_threads():
    X, y = make("gaussian", 210_000, 20)
    one, two = (PriorRegressor("zero", theta=5.0, n_jobs=n).fit(X, y).coef_ for n in (1, 2))
    assert_array_equal(one, two)
    penalty = np.diag(5 * X.var(axis=0))
    assert_allclose(one, solve("gaussian", X, y, penalty, np.zeros(20))[1], atol=1e-9)


def test_threads_do_not_queue_for_a_cached_property():
    both_inside = threading.Barrier(2, timeout=10)

    class Slow:
        @cached_property
        def place(self):
            return both_inside.wait()

    assert sorted(parallel_map(lambda slow: slow.place, [Slow(), Slow()], 2)) == [0, 1]


def test_a_killed_worker_is_explained():
    with pytest.raises(ChildProcessError, match="memory"):
        list(parallel_map(os._exit, [1, 1], 2, workers="processes"))


def test_an_exit_in_a_thread_reaches_the_caller():
    with pytest.raises(SystemExit):
        list(parallel_map(sys.exit, [1, 1], 2))
