import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, FAMILIES, deviance, linear_predictor, make
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from robust_priors import PriorClassifier, PriorRegressor, priors
from robust_priors.losses import Gaussian

THETAS = [np.inf, 30.0, 0.5]


def rare_values(X):
    """Give one fold a column of its own, and another an outlier that dwarfs its column."""
    X[:, 0] = np.arange(len(X)) == 0
    X[-1, 1] = 1e9
    return X


@pytest.mark.filterwarnings("ignore::robust_priors.RangeWarning")
@pytest.mark.parametrize(
    ("family", "shape", "change"),
    [
        ("gaussian", (40, 5), np.copy),
        ("gaussian", (20, 50), np.copy),
        ("gaussian", (4000, 6), np.copy),
        ("gaussian", (4000, 6), rare_values),
        ("binomial", (60, 5), np.copy),
        ("binomial", (30, 50), np.copy),
    ],
)
def test_cross_validation_equals_refitting_from_scratch(family, shape, change):
    X, y = make(family, *shape)
    X = change(X)
    rng = np.random.default_rng(0)
    weights, offset = rng.integers(1, 4, len(y)).astype(float), rng.normal(0, 0.3, len(y))
    candidates = [
        "tallying",
        "take_the_best",
        priors.Cautious(priors.Correlation()),
        priors.PermutedOLS(),
    ]
    model = ESTIMATORS[family](candidates, theta=THETAS, cv=KFold(3)).fit(X, y, weights, offset)

    losses, shares = [], []
    for train, test in KFold(3).split(X):
        share = weights[train].sum() / weights.sum()
        fits = [
            ESTIMATORS[family](prior, theta=theta * share).fit(
                X[train], y[train], weights[train], offset[train]
            )
            for prior in candidates
            for theta in THETAS
        ]
        # The row with an outlier is trained on, but never scored.
        test = test[X[test, 1] < 1e9]
        eta = np.array([linear_predictor(fit, X[test], offset=offset[test]) for fit in fits])
        losses.append(np.average(deviance(family, y[test], eta), axis=1, weights=weights[test]))
        shares.append(weights[test].sum())
    mean = np.average(losses, axis=0, weights=shares)
    error = np.sqrt(np.average((losses - mean) ** 2, axis=0, weights=shares) / 2)
    assert_allclose(model.cv_results_["mean_loss"], mean, rtol=1e-6)
    assert_allclose(model.cv_results_["se_loss"], error, rtol=1e-4)


def test_three_classes_share_one_selection_by_their_log_loss():
    X, y = load_iris(return_X_y=True)
    train, test = np.arange(0, 150, 2), np.arange(1, 150, 2)
    model = PriorClassifier("tallying", theta=[2.0], cv=[(train, test)]).fit(X, y)
    fold = PriorClassifier("tallying", theta=1.0).fit(X[train], y[train])
    assert_allclose(
        model.cv_results_["mean_loss"], 2 * log_loss(y[test], fold.predict_proba(X[test]))
    )


def test_gaps_are_filled_from_each_folds_own_rows():
    X, y = make(n=30)
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    train, test = np.arange(15), np.arange(15, 30)
    model = PriorRegressor("tallying", theta=[2.0], cv=[(train, test)], missing="impute").fit(X, y)

    def pipeline(theta):
        return make_pipeline(SimpleImputer(), PriorRegressor("tallying", theta=theta))

    held_out = pipeline(1.0).fit(X[train], y[train]).predict(X[test])
    assert_allclose(model.cv_results_["mean_loss"], np.mean((held_out - y[test]) ** 2))
    assert_allclose(model.predict(X), pipeline(2.0).fit(X, y).predict(X))


@pytest.mark.parametrize("family", FAMILIES)
def test_pure_noise_shows_no_skill(family):
    rng = np.random.default_rng(0)
    losses = []
    for _ in range(20):
        X, y = rng.standard_normal((40, 30)), np.arange(40) % 2
        model = ESTIMATORS[family](["zero", "tallying", "take_the_best"], theta=[np.inf]).fit(X, y)
        losses.append(model.cv_results_["mean_loss"])
    guessing, *heuristics = np.mean(losses, axis=0)
    assert min(heuristics) > guessing


@pytest.mark.parametrize("family", FAMILIES)
def test_average_follows_the_documented_formula(family):
    X, y = make(family, n=40)
    thetas = np.array([0.1, 1, 10, 100, np.inf])
    model = ESTIMATORS[family](["zero", "tallying"], theta=thetas).fit(X, y)
    cumulative = np.arctan(np.sqrt(thetas / (8 * 5)))
    middles = np.arctan(np.sqrt(np.sqrt(10) * thetas[:3] / (8 * 5)))
    belief = np.diff([cumulative[0], *middles, cumulative[3:].mean(), cumulative[-1]])
    loss = model.cv_results_["mean_loss"]
    weights = np.tile(belief, 2) * (loss**-8 if family == "gaussian" else np.exp(-8 * loss))
    weights /= weights.sum()
    assert_allclose(model.cv_results_["weight"], weights)
    assert_allclose(model.coef_, np.tensordot(weights, model.coef_path_, 1))
    assert_allclose(model.intercept_, weights @ model.intercept_path_)
    assert_allclose(list(model.prior_weights_.values()), weights.reshape(2, -1).sum(axis=1))
    assert_allclose(model.prior_coef_, weights[5:].sum() * model.coef_path_[-1])
    assert model.theta_ == model.cv_results_["theta"][weights.argmax()]


@pytest.mark.parametrize("family", FAMILIES)
def test_average_does_not_depend_on_the_density_of_the_grid(family):
    X, y = make(family, n=30)
    even = np.geomspace(1e-4, 1e6, 41)
    lopsided = np.append(even, np.geomspace(1e3, 1e6, 300))
    coefs = [ESTIMATORS[family](theta=grid).fit(X, y).coef_ for grid in (even, lopsided, None)]
    for other in coefs[1:]:
        assert_allclose(other, coefs[0], atol=0.01 * np.abs(coefs[0]).max())


@pytest.mark.parametrize("prior", ["tallying", "take_the_best"])
def test_default_grid_reaches_from_the_prior_to_nearly_no_penalty(prior):
    X, y = make(n=100, p=30)
    model = PriorRegressor(prior).fit(X, y)
    assert_array_equal(model.coef_path_[0], model.prior_coef_)
    # Ridge shrinks no direction by more than theta over the least eigenvalue.
    least = np.linalg.eigvalsh(np.corrcoef(X.T))[0]
    unpenalised = PriorRegressor(prior, theta=0).fit(X, y).coef_
    left = (
        Gaussian.grid_depth / least * np.linalg.norm((unpenalised - model.prior_coef_) * X.std(0))
    )
    assert np.linalg.norm((model.coef_path_[-1] - unpenalised) * X.std(0)) < left


def test_min_and_one_standard_error():
    X, y = make(n=50)
    best = PriorRegressor(select="min").fit(X, y)
    results, row = best.cv_results_, best.cv_results_["mean_loss"].argmin()
    assert_array_equal(best.coef_, best.coef_path_[row])
    close = results["mean_loss"] <= results["mean_loss"][row] + results["se_loss"][row]
    cautious = PriorRegressor(select="1se").fit(X, y)
    assert (
        cautious.theta_
        == results["theta"][close & (results["prior"] == results["prior"][row])].max()
    )
    assert cautious.prior_weights_ == best.prior_weights_


def test_one_prior_and_one_theta_run_no_cross_validation():
    results = PriorRegressor("zero", theta=2.0).fit([[1.0]], [1.0]).cv_results_
    assert np.isnan([results["mean_loss"], results["se_loss"]]).all()
    assert results["weight"].tolist() == [1]


def test_as_many_folds_as_rows_leave_one_out():
    X, y = make(n=9)
    default, own = (PriorRegressor(cv=cv, standardize=False) for cv in (None, LeaveOneOut()))
    assert_allclose(default.fit(X, y).coef_, own.fit(X, y).coef_)


@pytest.mark.parametrize("family", FAMILIES)
def test_default_folds_keep_groups_together(family):
    training_sets = []

    class Recorder:
        name = "recorder"

        def learn(self, data):
            training_sets.append(data.X[:, 0])
            return priors.Anchor(np.zeros(5))

    X, y = make(family)
    X[:, 0] = groups = np.arange(60) // 4
    ESTIMATORS[family](Recorder()).fit(X, y, groups=groups)
    assert len(training_sets) == 11
    assert all(set(np.unique(rows, return_counts=True)[1]) == {4} for rows in training_sets)


@pytest.mark.parametrize("family", FAMILIES)
def test_threads_change_nothing_and_the_seed_moves_the_folds(family):
    X, y = make(family)
    coef = ESTIMATORS[family]().fit(X, y).coef_
    assert_array_equal(ESTIMATORS[family](n_jobs=2).fit(X, y).coef_, coef)
    assert not np.array_equal(ESTIMATORS[family](random_state=1).fit(X, y).coef_, coef)


def test_default_beats_tuned_ridge_on_few_real_rows():
    X, y = load_diabetes(return_X_y=True)
    peer = make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1e-2, 1e4, 19)))
    rng, errors = np.random.default_rng(0), np.zeros(2)
    for _ in range(60):
        train, test = np.split(rng.permutation(len(y)), [20])
        for i, model in enumerate([PriorRegressor(), peer]):
            errors[i] += np.mean((model.fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2)
    assert errors[0] < 0.95 * errors[1]


def test_default_converges_on_few_separable_rows_of_many_columns():
    X, y = load_breast_cancer(return_X_y=True)
    for start in range(10):
        model = PriorClassifier().fit(X[start::20], y[start::20])
        assert log_loss(y, model.predict_proba(X)) < 0.4


@pytest.mark.parametrize("thetas", [[1e6, 1e5], [60, 40, 30]])
def test_a_sparse_lasso_that_uses_few_columns_has_the_dense_held_out_loss(thetas):
    rng = np.random.default_rng(0)
    X = (rng.random((200, 500)) < 0.1).astype(float)
    y = 2 * X[:, :5].sum(axis=1) + rng.standard_normal(200)
    sparse, dense = (
        PriorRegressor("zero", theta=thetas, l1_ratio=1, cv=4, select="min").fit(table, y)
        for table in (scipy.sparse.csr_array(X), X)
    )
    assert_allclose(sparse.cv_results_["mean_loss"], dense.cv_results_["mean_loss"], rtol=1e-5)
