"""The default's two economies on large tables, against the work that they spare."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, make, solve, weighted_sd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss

from robust_priors import PriorClassifier, PriorRegressor, RangeWarning
from robust_priors.priors import Anchor
from robust_priors.selection import racing


def drop_nothing(monkeypatch):
    monkeypatch.setattr(racing, "_are_hopeless", lambda totals, *_: np.zeros(len(totals), bool))


class FewLoose:
    name = "few_loose"

    def learn(self, data):
        slack = np.maximum(0.2 ** np.arange(len(data.scale)), 1e-3)
        return Anchor(0.01 / (1 + np.arange(len(slack))), slack)


@pytest.mark.parametrize("shape", [(60, 900), (700, 80), (90, 6)])
@pytest.mark.parametrize("prior", ["zero", FewLoose()])
def test_the_closed_form_leaves_each_row_out(shape, prior):
    X, y = make("gaussian", *shape)
    rng = np.random.default_rng(0)
    weights, offset = rng.uniform(0.5, 2, len(y)), rng.standard_normal(len(y))
    results = PriorRegressor(prior).fit(X, y, weights, offset).cv_results_
    sd = weighted_sd(X, weights)
    centre, slack = (0 * sd, 1) if prior == "zero" else prior.learn(type("Rows", (), {"scale": sd}))
    Z, residual = X * slack / sd, y - offset - X @ centre
    for position in (2, 5, 8):
        peer = RidgeCV([results["theta"][position] * (1 - 1 / len(y))], store_cv_results=True).fit(
            Z, residual, weights
        )
        expected = peer.cv_results_.sum() / weights.sum()
        assert results["mean_loss"][position] == pytest.approx(expected, rel=1e-6)


def test_the_closed_form_does_not_let_a_prior_see_its_held_out_rows():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((100, 2000)), rng.standard_normal(100)
    assert PriorRegressor().fit(X, y).cv_results_["mean_loss"].min() > 0.85 * y.var()


@pytest.mark.parametrize("column", [0, None])
def test_one_slip_does_not_rule_the_closed_form(column):
    X, y = make("gaussian", 2500, 120)
    X_new, y_new, X, y = X[500:], y[500:], X[:500].copy(), y[:500].copy()
    if column is None:
        y[7] += 60
    else:
        X[7, column] = 1e5
    with pytest.warns(RangeWarning, match="in row 7"):
        ours = PriorRegressor().fit(X, y)
    assert (
        ours.score(X_new, y_new)
        > RidgeCV(np.geomspace(1, 1e5, 20)).fit(X, y).score(X_new, y_new) - 0.05
    )


def test_a_fit_on_all_rows_is_exact_whatever_scored_it():
    X, y = make("gaussian", 400, 150)
    model = PriorRegressor("zero").fit(X, y)
    penalty = np.diag(model.cv_results_["theta"][4] * X.var(axis=0))
    assert_allclose(
        model.coef_path_[4], solve("gaussian", X, y, penalty, np.zeros(150))[1], atol=1e-9
    )


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("shape", [(3000, 30), (600, 200), (150, 900)])
def test_a_race_gives_nearly_the_model_of_all_candidates(family, shape, monkeypatch):
    X, y = make(family, *shape, seed=1)
    raced = ESTIMATORS[family]().fit(X, y)
    drop_nothing(monkeypatch)
    complete = ESTIMATORS[family]().fit(X, y)
    assert len(raced.coef_path_) < len(complete.coef_path_) + (family == "poisson")
    assert raced.prior_weights_.keys() == complete.prior_weights_.keys()
    eta, expected = (X @ model.coef_.ravel() for model in (raced, complete))
    assert (eta - expected).std() < 0.03 * max(expected.std(), 1)


def test_a_race_does_not_depend_on_the_threads():
    X, y = make("binomial", 600, 200)
    one, two = (PriorClassifier(n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.cv_results_["theta"], two.cv_results_["theta"])
    assert_allclose(one.coef_, two.coef_, atol=1e-9)


@pytest.mark.parametrize("hidden_by", ["collinearity", "units"])
def test_a_race_reaches_a_direction_far_below_the_turn(hidden_by):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 60))
    y = 2 * X[:, 0] + rng.logistic(size=4000) > 0
    X[:, 0] = 1e-3 * X[:, 0] + (X[:, 1] if hidden_by == "collinearity" else 0)
    model = PriorClassifier("zero", standardize=hidden_by != "units").fit(X[:2000], y[:2000])
    assert log_loss(y[2000:], model.predict_proba(X[2000:])) < 0.5


def test_a_sparse_race_finds_a_nearly_exact_fit():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((4000, 200), density=0.05, format="csr", random_state=rng)
    coef = rng.standard_normal(200)
    model = PriorRegressor().fit(X, X @ coef + 1e-4 * rng.standard_normal(4000))
    assert_allclose(model.coef_, coef, atol=2e-4)


@pytest.mark.parametrize("shape", [(500, 100), (3000, 100)])
def test_a_race_on_sparse_columns_that_are_few_enough_to_be_made_dense(shape):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array(shape, density=0.1, format="csr", random_state=rng)
    y = X @ rng.standard_normal(shape[1]) + rng.standard_normal(shape[0])
    sparse, dense = (PriorRegressor().fit(form, y).predict(X) for form in (X, X.toarray()))
    assert (sparse - dense).std() < 0.1 * dense.std()


def test_a_users_own_folds_are_not_raced():
    X, y = make("binomial", 600, 100)
    rows = np.arange(600)
    folds = [(rows[2:], rows[:2]), (rows[:300], rows[300:])]
    first, second = (PriorClassifier(cv=cv).fit(X, y) for cv in (folds, folds[::-1]))
    assert_allclose(first.coef_, second.coef_, atol=1e-9)


@pytest.mark.filterwarnings("ignore::robust_priors.RangeWarning")
@pytest.mark.parametrize("seed", range(4))
def test_a_race_keeps_the_candidates_that_survive_skewed_columns(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X = np.exp(1.5 * rng.standard_normal((1000, 60)))
    y = rng.poisson(np.exp(np.log(X[:, :5]).sum(axis=1) / 3))
    raced = PriorRegressor(family="poisson").fit(X, y).cv_results_["mean_loss"]
    drop_nothing(monkeypatch)
    complete = PriorRegressor(family="poisson").fit(X, y).cv_results_["mean_loss"]
    assert raced.min() < 1.02 * complete.min()


def test_a_large_table_of_constants_predicts_the_mean():
    y = np.random.default_rng(0).standard_normal(300)
    assert PriorRegressor().fit(np.ones((300, 200)), y).intercept_ == pytest.approx(y.mean())
