"""The lasso, the elastic net, bounds, Poisson models and sparse columns."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, MEANS, make, weighted_sd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, PoissonRegressor

from robust_priors import PriorClassifier, PriorRegressor, SeparationWarning, priors


def violation(family, model, X, y, weights=None, offset=0.0, slack=1.0):
    """Return by how much, per row and standardised, the path breaks the optimality conditions."""
    weights = np.ones(len(y)) if weights is None else weights
    sd = weighted_sd(X, weights)
    sd[sd < 1e-12] = 1
    unit = (sd if model.standardize else 1) / slack
    factor = 1 if model.penalty_factor is None else model.penalty_factor
    lower, upper = model.bounds or (-np.inf, np.inf)
    worst, path = 0.0, model.coef_path_.reshape(-1, X.shape[1])
    columns = X - model.fit_intercept * np.average(X, axis=0, weights=weights)
    for theta, coef, intercept in zip(
        model.cv_results_["theta"], path, model.intercept_path_.ravel(), strict=True
    ):
        assert ((lower <= coef) & (coef <= upper)).all()
        residual = weights * (MEANS[family](X @ coef + intercept + offset) - y)
        distance = (coef - model.prior_coef_.ravel()) * unit
        slope = residual @ columns + theta * factor * (1 - model.l1_ratio) * distance * unit
        kink = theta * factor * model.l1_ratio * unit
        rising = np.where(coef < upper, -slope - np.where(distance >= 0, kink, -kink), 0)
        falling = np.where(coef > lower, slope - np.where(distance <= 0, kink, -kink), 0)
        level = abs(residual.sum()) * model.fit_intercept
        worst = max(worst, level, (np.maximum(rising, falling) / sd).max())
    return worst / weights.sum() / (y.std() if family == "gaussian" else 1)


@pytest.mark.parametrize("family", ESTIMATORS)
@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(8, 80),
    p=st.sampled_from([1, 2, 7, 30, 100, 400]),
    l1_ratio=st.sampled_from([0.0, 0.05, 0.5, 1.0, 1.0]),
    extras=st.sets(st.sampled_from(["weights", "prior", "bounds", "factor", "twins", "sparse"])),
    flags=st.fixed_dictionaries({"standardize": st.booleans(), "fit_intercept": st.booleans()}),
)
def test_optimality(family, seed, n, p, l1_ratio, extras, flags):
    rng = np.random.default_rng(seed)
    X, y = make(family, n, p, seed)
    X *= 10 ** rng.uniform(-1, 1, p) if not flags["standardize"] else 10 ** rng.uniform(-4, 4, p)
    if "twins" in extras:
        X[:, -1] = X[:, 0]
    size = 0.3 / X.std(axis=0) / np.sqrt(p)
    arguments = {"theta": n * 10 ** rng.uniform(-3, 0), "l1_ratio": l1_ratio} | flags
    if "bounds" in extras:
        lower = np.where(rng.random(p) < 0.7, size * rng.integers(-2, 2, p), -np.inf)
        arguments["bounds"] = lower, np.maximum(lower, size * rng.choice([0, 1, np.inf], p))
    if "factor" in extras:
        arguments["penalty_factor"] = rng.uniform(0.1, 3, p)
        arguments["penalty_factor"][0] *= family != "gaussian" and n < 40
    weights = rng.uniform(0.2, 3, n) if "weights" in extras else None
    offset = 0.3 * rng.standard_normal(n)
    model = ESTIMATORS[family](size * rng.standard_normal(p) * ("prior" in extras), **arguments)
    model.fit(scipy.sparse.csr_array(X) if "sparse" in extras else X, y, weights, offset)
    assert violation(family, model, X, y, weights, offset) < 1e-5


@pytest.mark.parametrize("family", ESTIMATORS)
@pytest.mark.parametrize("l1_ratio", [0.3, 1.0])
@pytest.mark.parametrize("shape", [(1500, 20), (40, 600), (300, 200)])
def test_every_point_of_a_path_is_optimal(family, l1_ratio, shape):
    X, y = make(family, *shape)
    thetas = len(y) * np.geomspace(1, 1e-3, 60)
    model = ESTIMATORS[family](theta=thetas, l1_ratio=l1_ratio, cv=2).fit(X, y)
    assert violation(family, model, X, y) < 1e-5


@pytest.mark.parametrize("p", [60, 2000])
def test_take_the_best_on_many_columns(p):
    X, y = make(n=80, p=p)
    ranks = np.abs([np.corrcoef(column, y)[0, 1] for column in X.T]).argsort().argsort()
    model = PriorRegressor("take_the_best", theta=np.geomspace(10, 1e-6, 15), l1_ratio=1, cv=2)
    slack = np.maximum(2.0 ** (ranks - ranks.max()), 2.0**-20)
    assert violation("gaussian", model.fit(X, y), X, y, slack=slack) < 1e-5


def sparse_problem(family, n, p, density, seed=0):
    rng = np.random.default_rng(seed)
    X = scipy.sparse.random_array((n, p), density=density, format="csr", random_state=rng)
    eta = X[:, :50] @ rng.standard_normal(50)
    noisy = {
        "gaussian": rng.normal,
        "poisson": rng.poisson,
        "binomial": lambda m: rng.random(n) < m,
    }
    return X, noisy[family](MEANS[family](eta / eta.std() / 2)).astype(float)


@pytest.mark.parametrize("family", ESTIMATORS)
@pytest.mark.parametrize(
    "arguments",
    [
        {"l1_ratio": 1},
        {"l1_ratio": 0.2, "bounds": (-0.5, 0.1), "fit_intercept": False},
        {"prior": "tallying"},
    ],
)
def test_large_sparse_blocks_agree_with_dense_ones(family, arguments):
    X, y = sparse_problem(family, 2500, 300, 0.03)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = ESTIMATORS[family](**{"prior": "zero"} | arguments, theta=[60, 40, 25, 10], cv=2)
    dense = model.fit(X.toarray(), y, weights).cv_results_["mean_loss"]
    assert_allclose(model.fit(X, y, weights).cv_results_["mean_loss"], dense, rtol=1e-3)
    assert violation(family, model, X.toarray(), y, weights) < 1e-5
    assert_allclose(model.predict(X), model.predict(X.toarray()))


def test_a_dense_block_too_wide_to_factorise():
    X, y = make(n=30, p=1600)
    model = PriorRegressor("zero", theta=300, bounds=(0, np.inf)).fit(X, y)
    assert violation("gaussian", model, X, y) < 1e-5


@pytest.mark.parametrize("family", ESTIMATORS)
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_small_sparse_tables_give_the_dense_model(family, l1_ratio):
    X, y = make(family)
    X = np.column_stack([X * (X > 0), np.full(len(y), 0.1), np.zeros(len(y))])
    model = ESTIMATORS[family](l1_ratio=l1_ratio)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(scipy.sparse.coo_matrix(X), y).coef_, expected, atol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_sparse_columns_stay_sparse(l1_ratio):
    X, y = sparse_problem("gaussian", 5000, 20_000, 5e-4)
    model = PriorRegressor("tallying", theta=[3000, 100], l1_ratio=l1_ratio, cv=2).fit(X, y)
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 20_000 * 8 / 40


@pytest.mark.parametrize("family", ESTIMATORS)
@pytest.mark.parametrize("shape", [(200, 50), (2500, 120)])
def test_a_timestamp_among_sparse_columns_keeps_its_slope(family, shape):
    X, y = sparse_problem(family, *shape, 0.1)
    seconds = (y + np.random.default_rng(1).standard_normal(len(y)))[:, None]
    model = ESTIMATORS[family](theta=3, l1_ratio=0.5)
    expected = model.fit(np.hstack([X.toarray(), seconds]), y).coef_
    assert_allclose(
        model.fit(scipy.sparse.hstack([X, seconds + 1.7e9]), y).coef_, expected, 0, 1e-4
    )


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("shape", [(300, 50), (2500, 120)])
def test_a_reference_level_without_events_is_separation(family, shape):
    X, y = sparse_problem(family, *shape, 0.2)
    level = np.arange(len(y)) % 3
    X = scipy.sparse.hstack([X, np.eye(3)[level, 1:]])
    model = ESTIMATORS[family]("zero", theta=0).fit(X, y)
    with pytest.warns(SeparationWarning):
        model.fit(X, y * (level > 0))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_at_theta_zero_the_penalty_has_no_say(form):
    X, y = make(n=30, p=300)
    expected = PriorRegressor("tallying", theta=0).fit(X, y).coef_
    model = PriorRegressor("tallying", theta=[5, 0, np.inf, 0], l1_ratio=1, cv=2).fit(form(X), y)
    assert_allclose(model.coef_path_[[1, 3]], [expected, expected], atol=1e-5)


def test_nearly_equal_columns_converge():
    X, y = make()
    X = np.hstack([X, X + 1e-6 * np.random.default_rng(0).standard_normal(X.shape)])
    expected = PriorRegressor(cv=3).fit(X, y).predict(X)
    model = PriorRegressor(cv=3).fit(scipy.sparse.csr_array(X), y)
    assert_allclose(model.predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_size_of_counts_costs_no_accuracy(unit):
    X, y = make("poisson")
    model = PriorRegressor("tallying", family="poisson", theta=3, l1_ratio=1)
    expected = model.fit(X, y).coef_
    assert_allclose(model.set_params(theta=3 * unit).fit(X, y * unit).coef_, expected, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.4, 1])
def test_scikit_learns_elastic_net(l1_ratio):
    X, y = make(p=12)
    theirs = ElasticNet(0.1, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**5).fit(X, y)
    ours = PriorRegressor(theta=0.1 * len(y), l1_ratio=l1_ratio, standardize=False).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)


@pytest.mark.parametrize("counts", [1, 10_000])
def test_scikit_learns_poisson_ridge(counts):
    X, y = make("poisson")
    theirs = PoissonRegressor(alpha=0.5, solver="newton-cholesky", tol=1e-12 * counts)
    theirs.fit(X, y * counts)
    ours = PriorRegressor("zero", family="poisson", theta=0.5 * len(y), standardize=False)
    assert_allclose(ours.fit(X, y * counts).predict(X), theirs.predict(X), rtol=1e-6)


@pytest.mark.parametrize("family", ESTIMATORS)
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize(
    "prior", ["auto", "tallying", "take_the_best", priors.PermutedOLS(), [0.1, 0, 0, -0.2, 0]]
)
def test_every_prior_ends_at_its_centre_within_the_bounds(family, l1_ratio, prior):
    X, y = make(family)
    model = ESTIMATORS[family](prior, l1_ratio=l1_ratio, bounds=(-0.05, 0.3), cv=3, select="min")
    path = model.fit(X, y).coef_path_
    assert -0.05 <= path.min() <= path.max() <= 0.3
    model.set_params(theta=np.inf).fit(X, y)
    assert_array_equal(model.coef_, model.prior_coef_.clip(-0.05, 0.3))


def test_summary_marks_the_weights_that_left():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((200, 6)), columns=list("abcdef"))
    belief = pd.Series(rng.standard_normal(6), X.columns)
    y = X @ belief + 2 * X["c"] + rng.standard_normal(200)
    summary = PriorRegressor(belief, l1_ratio=1, select="1se").fit(X, y).summary()
    assert summary.index[summary["left_prior"]].tolist() == ["c"]
    assert_array_equal(summary["fitted"].drop("c"), belief.drop("c"))


def test_bounds_by_name():
    X, y = make(p=3)
    named = PriorRegressor(bounds={"b": (0.5, None), "c": (None, -1)})
    named.fit(pd.DataFrame(X, columns=list("abc")), y)
    plain = PriorRegressor(bounds=([-np.inf, 0.5, -np.inf], [np.inf, np.inf, -1])).fit(X, y)
    assert_allclose(named.coef_, plain.coef_)
    assert_array_equal(named.coef_[1:], [0.5, -1])


@pytest.mark.parametrize("family", ESTIMATORS)
def test_units_and_threads_change_nothing(family):
    X, y = make(family)
    model = ESTIMATORS[family]("tallying", l1_ratio=0.5)
    expected = model.fit(X, y).coef_path_
    scales = np.array([1e-3, 1, 1e4, 1, 1])
    model.set_params(n_jobs=2).fit(X * scales + [0, 2000, 1.7e9, 0, 0], y)
    assert_allclose(model.coef_path_ * scales, expected, atol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_units_of_y_cost_no_accuracy(l1_ratio, unit):
    X, y = make(n=400)
    model = PriorRegressor(l1_ratio=l1_ratio)
    expected = model.fit(X, y).score(X, y)
    assert model.fit(X, y * unit).score(X, y * unit) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("family", ESTIMATORS)
def test_weights_are_repeated_rows(family):
    X, y = make(family)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    model = ESTIMATORS[family]("correlation", theta=3, l1_ratio=0.7)
    expected = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).coef_
    assert_allclose(model.fit(X, y, counts).coef_, expected, atol=1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_prior_far_from_the_data(family, l1_ratio):
    X, y = make(family)
    model = ESTIMATORS[family]([5.0, 0, 0, 0, 0], theta=2, l1_ratio=l1_ratio).fit(X + 1, y)
    assert violation(family, model, X + 1, y) < 1e-5


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_one_group_holds_every_event(family, l1_ratio):
    X, y = make(n=75)[0], np.arange(75) < 2
    model = ESTIMATORS[family](l1_ratio=l1_ratio).fit(X, y, groups=np.arange(75) // 25)
    assert np.isfinite(model.cv_results_["mean_loss"]).all()


def test_trouble_is_reported():
    X, y = make("binomial")
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        PriorClassifier(theta=0.1, l1_ratio=1, max_iter=1).fit(X, y)
    X[:, 0] = y
    with pytest.warns(SeparationWarning):
        PriorClassifier(theta=1, l1_ratio=1, penalty_factor=[0, 1, 1, 1, 1]).fit(X, y)
    with pytest.warns(SeparationWarning):
        PriorRegressor("zero", family="poisson", theta=0).fit(X, y)
    assert np.abs(PriorClassifier(l1_ratio=1).fit(X, y).coef_).max() < 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"family": "poisson"}, "cannot be negative, but y is -"),
        ({"family": "tweedie"}, "family must be one of"),
        ({"l1_ratio": 1.5}, "l1_ratio must be"),
        ({"bounds": {"x2": (1, 0)}}, "at most the upper, but it is 1 for column 2"),
        ({"bounds": (np.nan, 1)}, "it is nan for column 0"),
        ({"bounds": 0}, r"must be \(lower, upper\)"),
        ({"bounds": ([0, 0], None)}, "each of the 5 columns"),
        ({"penalty_factor": np.eye(5), "l1_ratio": 0.1}, "matrix .* an L1 term"),
        ({"penalty_factor": np.eye(5), "bounds": (0, 1)}, "matrix .* bounds"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises(ValueError, match=message):
        PriorRegressor(**arguments).fit(*make())


def test_a_bad_sparse_cell_is_named():
    X, y = make()
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match="NaN in column 'x3', row 7"):
        PriorRegressor().fit(scipy.sparse.csc_array(X), y)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(160, 400), (400, 150)])
def test_ridge_of_a_rank_too_large_to_factorise(family, fit_intercept, shape):
    X, y = make(family, *shape)
    thetas = np.geomspace(1e5, 1e-2, 12)
    model = ESTIMATORS[family]("zero", theta=thetas, fit_intercept=fit_intercept, cv=2)
    assert violation(family, model.fit(X, y), X, y) < 1e-7


@pytest.mark.parametrize("seed", [16, 23, 61])
def test_the_default_converges_on_few_rows_of_rare_cues(seed):
    rng = np.random.default_rng(seed)
    X = 1.0 * (rng.random((30, 19)) < rng.uniform(0.03, 0.5, 19))
    assert PriorClassifier().fit(X, X[:, 0] + rng.logistic(size=30) > 0).n_iter_ < 100
