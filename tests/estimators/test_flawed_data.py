"""The default on tables with slips, near-collinear columns and other flaws of real data."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, MEANS, make, solve
from scipy.special import expit, xlogy
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from robust_priors import (
    BayesianRegressor,
    PriorClassifier,
    PriorRegressor,
    RangeWarning,
    load,
    save,
)
from robust_priors.priors import Anchor, Cautious, Fixed
from robust_priors.selection.ranges import Range, find_outliers

DIABETES = pd.read_csv(Path(__file__).parents[2] / "examples/diabetes.csv")
PREDICTORS, PROGRESSION = DIABETES.drop(columns="progression"), DIABETES["progression"]
quietly = pytest.mark.filterwarnings("ignore::robust_priors.RangeWarning")
every_family = pytest.mark.parametrize("family", list(ESTIMATORS))


def tuned_ridge():
    return make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1e-2, 1e4, 19)))


@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1.0}, {"family": "poisson"}])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_one_gross_cell_is_named_and_costs_only_its_column(settings, form):
    X, y = PREDICTORS.to_numpy(copy=True), PROGRESSION.to_numpy()
    X[17, 2] = 9999
    with pytest.warns(RangeWarning, match="'x2' has 9999 in row 17, but its other values run"):
        model = PriorRegressor(**settings).fit(form(X[:300]), y[:300])
    peer = tuned_ridge().fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > peer.score(X[300:], y[300:]) - 0.02


@quietly
def test_a_random_cell_times_100_never_ruins_the_fit():
    rng, y = np.random.default_rng(0), PROGRESSION.to_numpy()
    for _ in range(30):
        X = PREDICTORS.to_numpy(copy=True)
        X[rng.integers(300), rng.integers(10)] *= 100
        ours, peer = (
            model.fit(X[:300], y[:300]).score(X[300:], y[300:])
            for model in (PriorRegressor(), tuned_ridge())
        )
        assert ours > peer - 0.02


def test_one_gross_response_is_named_and_costs_no_more_than_with_ridge():
    X, errors = PREDICTORS.to_numpy(), []
    for row in range(0, 40, 4):
        y = PROGRESSION.to_numpy(float, copy=True)
        y[row] = 9999
        with pytest.warns(RangeWarning, match=f"'y' has 9999 in row {row},"):
            models = [model.fit(X[:40], y[:40]) for model in (PriorRegressor(), tuned_ridge())]
        errors.append([np.mean((model.predict(X[40:]) - y[40:]) ** 2) for model in models])
    ours, peer = np.transpose(errors)
    assert (ours <= 1.1 * peer).all()


@quietly
def test_a_far_row_that_follows_the_line_costs_nothing():
    X, _ = make(n=30)
    X[0, 0] = 500
    coef = np.arange(1.0, 6)
    assert_allclose(PriorRegressor().fit(X, X @ coef).coef_, coef, rtol=1e-3)


@quietly
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_level_of_one_row_does_not_cancel_that_rows_gross_cell(l1_ratio):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(10, 3, (40, 2)), np.arange(40) == 7])
    y = X[:, 0] + X[:, 1] + rng.standard_normal(40)
    X[7, 0] *= 100
    assert abs(PriorRegressor(l1_ratio=l1_ratio).fit(X, y).coef_[2]) < np.ptp(y)


def test_a_given_theta_is_the_exact_minimiser_despite_a_gross_cell():
    X, y = make()
    X[3, 1] = 1e4
    expected = solve("gaussian", X, y, np.diag(3 * X.var(axis=0)), np.zeros(5))[1]
    assert_allclose(PriorRegressor("zero", theta=3.0).fit(X, y).coef_, expected)
    with pytest.warns(RangeWarning):
        model = PriorRegressor("zero", theta=[3.0, 30.0]).fit(X, y)
    assert_allclose(model.coef_path_[0], expected)


@pytest.mark.parametrize("n_rows", [30, 5000])
def test_outliers_are_found_on_both_sides_and_among_gaps(n_rows):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(50, 5, (n_rows, 2)), np.arange(n_rows) % 4 == 0])
    X[[1, 5, 7], 0], X[::3, 1], X[4, 1], X[8, 2] = [999, -99, 999], np.nan, 5000, 100
    found = find_outliers(X)
    assert [(each.column, each.rows.tolist()) for each in found] == [
        (0, [1, 5, 7]),
        (1, [4]),
        (2, [8]),
    ]


def test_rare_levels_and_skewed_columns_are_no_outliers():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.exponential(size=(200, 50)), rng.random((200, 50)) < 0.01, np.arange(200) % 3 * 9]
    )
    assert not find_outliers(X)


@pytest.mark.parametrize("shape", [(5, 3), (9000, 20), (100, 3000)])
def test_ranges_equal_numpys(shape):
    X = np.random.default_rng(0).standard_normal(shape)
    assert_array_equal(Range.of(X), [X.min(axis=0), X.max(axis=0)])
    X[-1, 0] = np.nan
    assert_array_equal(Range.of(X, skip_nan=True), [np.nanmin(X, axis=0), np.nanmax(X, axis=0)])


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize(
    ("family", "peer", "days"),
    [
        ("gaussian", Ridge(0), 365_000),
        ("binomial", LogisticRegression(C=np.inf, tol=1e-8), 3650),
        ("poisson", PoissonRegressor(alpha=0, tol=1e-8), 36_500),
    ],
)
def test_the_grid_reaches_the_difference_of_two_dates(family, peer, days, l1_ratio):
    rng = np.random.default_rng(0)
    admission, stay, age = rng.integers(0, days, 8000), rng.poisson(4, 8000), rng.normal(size=8000)
    mean = MEANS[family](0.3 * (stay - 4) + age)
    draw = {"gaussian": rng.normal, "poisson": rng.poisson}.get(
        family, lambda p: rng.binomial(1, p)
    )
    y = draw(mean)
    X = np.column_stack([admission, admission + stay, age])
    expected = peer.fit(np.column_stack([stay, age]), y).coef_.ravel()[0]
    coef = ESTIMATORS[family](l1_ratio=l1_ratio).fit(X, y).coef_.ravel()
    assert coef[1] == pytest.approx(expected, rel=0.05)


def test_the_grid_goes_on_while_the_loss_still_falls():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000, 2))
    y = rng.random(8000) < expit(X @ [100, -50])
    expected = LogisticRegression(C=np.inf, tol=1e-10, max_iter=1000).fit(X, y).coef_
    assert_allclose(PriorClassifier("zero").fit(X, y).coef_, expected, rtol=0.15)


@quietly
def test_nearly_separable_classes_keep_up_with_tuned_logistic_regression():
    rng, losses = np.random.default_rng(0), np.zeros(2)
    y = np.arange(530) % 2
    for _ in range(8):
        X = rng.standard_normal((530, 10)) + rng.standard_normal((530, 1)) / 2 + 2 * y[:, None]
        grid = {"C": np.geomspace(1e-3, 1e4, 8)}
        peer = GridSearchCV(LogisticRegression(max_iter=1000), grid, scoring="neg_log_loss")
        for i, model in enumerate([PriorClassifier(), peer]):
            losses[i] += log_loss(y[30:], model.fit(X[:30], y[:30]).predict_proba(X[30:]))
    assert losses[0] < 1.05 * losses[1]


class Overflowing:
    name = "overflowing"

    def learn(self, data):
        return Anchor(np.full(len(data.scale), 1e160))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("select", ["average", "min", "1se"])
def test_a_candidate_that_fails_gets_no_weight(select):
    X, y = make()
    model = PriorRegressor(["zero", Overflowing()], select=select).fit(X, y)
    assert model.prior_weights_["overflowing"] == 0
    assert_allclose(model.coef_, PriorRegressor("zero", select=select).fit(X, y).coef_)


@quietly
def test_few_events_among_many_rare_columns_stay_finite():
    rng = np.random.default_rng(0)
    for _ in range(15):
        X, time = 1.0 * (rng.random((40, 24)) < 0.15), rng.exponential(400, 40) + 1
        model = PriorRegressor(family="poisson").fit(X, rng.random(40) < 0.4, offset=np.log(time))
        assert np.isfinite(model.coef_path_).all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "model", [PriorRegressor(), PriorRegressor("zero", theta=0), BayesianRegressor()]
)
@pytest.mark.parametrize("less", [0, 1])
def test_a_column_of_totals_is_constant(model, dtype, less):
    X, y = make()
    totals = np.random.default_rng(0).dirichlet(np.ones(7), 60).astype(dtype).sum(axis=1)
    totals -= less * (dtype is np.float64)
    assert totals.std() > 0
    expected = model.fit(np.column_stack([X, np.ones(60)]), y).coef_
    assert_allclose(model.fit(np.column_stack([X, totals]), y).coef_, expected)


@pytest.mark.parametrize("form", [pd.Series, lambda d: pl.DataFrame([d]), pa.Table.from_pydict])
@pytest.mark.parametrize("wrap", [Fixed, lambda coef: Cautious(Fixed(coef)), lambda coef: coef])
def test_priors_go_by_name_in_any_container(form, wrap):
    X, y = make(p=3)
    X, coef = pd.DataFrame(X, columns=list("abc")), {"c": 3.0, "a": 1.0, "b": 2.0}
    given = form({k: [v] for k, v in coef.items()} if form == pa.Table.from_pydict else coef)
    expected = PriorRegressor(wrap(np.array([1.0, 2, 3])), theta=np.inf).fit(X, y).coef_
    assert_array_equal(PriorRegressor(wrap(given), theta=np.inf).fit(X, y).coef_, expected)


@pytest.mark.parametrize("form", [pa.table, pl.DataFrame])
def test_directions_go_by_name_in_any_table(form):
    X, y = make(p=3)
    model = PriorRegressor(directions={"c": -1}).fit(form(dict(zip("abc", X.T, strict=True))), y)
    assert_allclose(model.coef_, PriorRegressor(directions=[0, 0, -1]).fit(X, y).coef_)


@pytest.mark.parametrize("y", [np.arange(40) < 2, np.append(0, np.arange(39) % 2 + 1)])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_bagging_with_a_rare_class(y, class_weight):
    X = make(n=40)[0]
    bag = BaggingClassifier(PriorClassifier(class_weight=class_weight), 20, random_state=0)
    assert_allclose(bag.fit(X, y).predict_proba(X).sum(axis=1), 1)


def test_a_loaded_model_refits_with_its_penalty_matrix(tmp_path):
    X, y = make(p=3)
    X, matrix = pd.DataFrame(X, columns=list("abc")), np.array([[3, 1, 0], [1, 2, 0], [0, 0, 1.0]])
    frame = pd.DataFrame(matrix, list("abc"), list("abc")).loc[list("bac"), list("cab")]
    save(PriorRegressor(penalty_factor=frame).fit(X, y), tmp_path / "model.json")
    expected = PriorRegressor(penalty_factor=matrix).fit(X, y).coef_
    assert_allclose(load(tmp_path / "model.json").fit(X, y).coef_, expected)


def gross_cells(X, y, weights, rng):
    X[rng.integers(len(X), size=2), rng.integers(X.shape[1], size=2)] *= 10 ** rng.uniform(2, 6)
    return X, y, weights


def extreme_weights(X, y, weights, rng):
    return X, y, np.exp(rng.normal(0, 2, len(y))) * 10.0 ** rng.integers(-8, 8)


def repeated_rows(X, y, weights, rng):
    rows = rng.permutation(np.repeat(np.arange(len(y)), rng.integers(1, 6, len(y))))
    return X[rows], y[rows], weights[rows]


def flawed_problem(family, rng):
    """Return flawed training rows with their weights, and clean test rows."""
    n, p = rng.choice([20, 40, 150]), rng.choice([3, 8, 25])
    X, y = make(family, n + 1000, p, rng.integers(2**31))
    if rng.random() < 0.5:
        X[:, 1] = X[:, 0] + 10 ** -rng.uniform(2, 9) * rng.standard_normal(len(X))
    if rng.random() < 0.5:
        X = np.column_stack([X, rng.random((len(X), 3)) < 1.5 / n])
    training = X[:n].copy(), y[:n], np.ones(n)
    for flaw in (gross_cells, extreme_weights, repeated_rows):
        if rng.random() < 0.5:
            training = flaw(*training, rng)
    return training, (X[n:], y[n:])


def mean_deviance(family, y, mean, weights=None):
    if family == "gaussian":
        return np.average((y - mean) ** 2, weights=weights)
    if family == "poisson":
        return 2 * np.average(xlogy(y, y / mean) - y + mean, weights=weights)
    return -2 * np.average(np.log(np.where(y, mean, 1 - mean) + 1e-15), weights=weights)


def independent_ridge(family, X, y, weights, new):
    """Predict `new` by scikit-learn's ridge of the family, tuned by cross-validation."""

    def predict(alpha, rows, target):
        model = {
            "gaussian": Ridge(alpha),
            "binomial": LogisticRegression(C=1 / alpha, solver="newton-cholesky"),
            "poisson": PoissonRegressor(alpha=alpha / len(rows), solver="newton-cholesky"),
        }[family].fit(X[rows], y[rows], weights[rows])
        return model.predict_proba(target)[:, 1] if family == "binomial" else model.predict(target)

    def loss(alpha):
        return sum(
            mean_deviance(family, y[test], predict(alpha, train, X[test]), weights[test])
            for train, test in KFold(3, shuffle=True, random_state=0).split(X)
        )

    scaler, weights = StandardScaler().fit(X), weights / weights.mean()
    X = scaler.transform(X)
    with warnings.catch_warnings(action="ignore"):
        return predict(min([1, 10, 100, 1e3], key=loss), np.arange(len(y)), scaler.transform(new))


@quietly
@every_family
@pytest.mark.parametrize("seed", range(20))
def test_flaws_never_leave_the_default_far_worse_than_both_ridge_and_no_predictors(family, seed):
    (X, y, weights), (new, truth) = flawed_problem(family, np.random.default_rng(seed))
    model = ESTIMATORS[family]().fit(X, y, weights)
    assert np.isfinite(model.coef_).all()
    assert np.isfinite(model.intercept_).all()
    mean = model.predict_proba(new)[:, 1] if family == "binomial" else model.predict(new)
    rivals = [independent_ridge(family, X, y, weights, new), np.average(y, weights=weights)]
    worst = max(mean_deviance(family, truth, rival) for rival in rivals)
    assert mean_deviance(family, truth, mean) < 1.5 * worst
