"""Single fits against other libraries and against a plain solver of the same objective."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, FAMILIES, linear_predictor, make, solve, weighted_sd
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from robust_priors import PriorClassifier, PriorRegressor

SHAPES = [(60, 5), (15, 40), (3000, 12)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("theta", [0.01, 3.0, 1e4])
def test_zero_prior_is_scikit_learn(shape, fit_intercept, theta):
    ours = {"theta": theta, "standardize": False, "fit_intercept": fit_intercept}
    logistic = LogisticRegression(C=1 / theta, solver="newton-cholesky", tol=1e-12)
    for family, peer in [("gaussian", Ridge(theta)), ("binomial", logistic)]:
        X, y = make(family, *shape)
        model = ESTIMATORS[family]("zero", **ours).fit(X, y)
        peer.set_params(fit_intercept=fit_intercept).fit(X, y)
        assert_allclose(model.coef_, peer.coef_, atol=1e-6, strict=True)
        assert_allclose(model.intercept_, peer.intercept_, atol=1e-6)
        assert np.shape(model.intercept_) == np.shape(peer.intercept_)


@given(
    family=st.sampled_from(FAMILIES),
    n=st.integers(20, 60),
    p=st.integers(1, 70),
    seed=st.integers(0, 10_000),
    log_theta=st.floats(-2, 4),
    standardize=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_every_term_of_the_objective(family, n, p, seed, log_theta, standardize, fit_intercept):
    X, y = make(family, n, p, seed)
    rng = np.random.default_rng(seed)
    weights, offset = rng.uniform(0.2, 3, n), rng.normal(0, 0.5, n)
    centre, factor = rng.normal(0, 0.1, p), rng.uniform(0.1, 5, p)
    if family == "gaussian":
        factor[: seed % 3] = 0
    scale = weighted_sd(X, weights) if standardize else 1
    penalty = np.diag(10**log_theta * factor * scale**2)
    intercept, coef = solve(family, X, y, penalty, centre, weights, offset, fit_intercept)
    model = ESTIMATORS[family](
        centre,
        theta=10**log_theta,
        penalty_factor=factor,
        standardize=standardize,
        fit_intercept=fit_intercept,
    ).fit(X, y, sample_weight=weights, offset=offset)
    assert_allclose(model.coef_.ravel(), coef, atol=1e-6)
    assert_allclose(
        linear_predictor(model, X, offset=offset), intercept + X @ coef + offset, atol=1e-5
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("rank", [5, 3])
def test_matrix_penalty_is_in_the_users_units_and_ignores_slack(family, rank):
    X, y = make(family)
    root = np.random.default_rng(1).standard_normal((rank, 5))
    model = ESTIMATORS[family]("take_the_best", theta=7.0, penalty_factor=root.T @ root).fit(X, y)
    _, coef = solve(family, X, y, 7 * root.T @ root, model.prior_coef_.ravel())
    assert_allclose(model.coef_.ravel(), coef, atol=1e-6)


@pytest.mark.parametrize("prior", ["zero", "tallying", "take_the_best"])
def test_theta_zero_is_unpenalised(prior):
    X, y = make()
    assert_allclose(
        PriorRegressor(prior, theta=0).fit(X, y).coef_, LinearRegression().fit(X, y).coef_
    )
    X, y = make("binomial", n=200)
    _, coef = solve("binomial", X, y, np.zeros((5, 5)), np.zeros(5))
    assert_allclose(PriorClassifier(prior, theta=0).fit(X, y).coef_[0], coef, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_infinite_theta_fits_only_the_intercept_and_free_columns(family):
    X, y = make(family)
    centre = np.array([0.3, -0.1, 0.2, 0.7, 0.1])
    model = ESTIMATORS[family](centre, theta=np.inf, penalty_factor=[0, 1, 1, 1, 1]).fit(X, y)
    intercept, free = solve(family, X[:, :1], y, [[0.0]], np.zeros(1), offset=X[:, 1:] @ centre[1:])
    assert_array_equal(model.coef_.ravel()[1:], centre[1:])
    assert_allclose(
        [np.ravel(model.intercept_)[0], model.coef_.ravel()[0]], [intercept, *free], atol=1e-6
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_path_keeps_its_order_and_equals_single_fits(family):
    X, y = make(family, n=100)
    thetas = [3.0, 0.0, np.inf, 1e-3, 3.0, 500.0, *np.geomspace(100, 0.1, 40)]
    model = ESTIMATORS[family](["tallying", "take_the_best"], theta=thetas).fit(X, y)
    assert_array_equal(model.cv_results_["theta"], thetas * 2)
    for row, prior in enumerate(model.cv_results_["prior"]):
        single = ESTIMATORS[family](str(prior), theta=model.cv_results_["theta"][row]).fit(X, y)
        assert_allclose(model.coef_path_[row], single.coef_, atol=1e-6)
        assert_allclose(model.intercept_path_[row], single.intercept_, atol=1e-5)
