import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, FAMILIES, make, solve, ternary, weighted_sd
from scipy.stats import rankdata
from sklearn.linear_model import LinearRegression

from robust_priors import (
    MedianSplit,
    PriorClassifier,
    PriorRegressor,
    TakeTheBestClassifier,
    TallyingClassifier,
    priors,
)


def correlations(X, y):
    return np.corrcoef(X.T, y)[-1, :-1]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("n", [80, 5000])
@pytest.mark.parametrize("prior", ["tallying", "correlation", priors.TakeTheBest(phi=3)])
def test_centre_is_the_heuristic_times_its_most_likely_scale(family, n, prior):
    X, y = make(family, n)
    r = correlations(X, y)
    slack = 3 ** (rankdata(np.abs(r)) - 5) if isinstance(prior, priors.TakeTheBest) else np.ones(5)
    shape = (r if prior == "correlation" else np.sign(r) * slack) / X.std(axis=0)
    _, (k,) = solve(family, (X @ shape)[:, None], y, [[0.0]], np.zeros(1))
    model = ESTIMATORS[family](prior, theta=4.0).fit(X, y)
    assert_allclose(model.prior_coef_.ravel(), k * shape, rtol=1e-7)
    _, coef = solve(family, X, y, np.diag(4 * X.var(axis=0) / slack**2), k * shape)
    assert_allclose(model.coef_.ravel(), coef, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_scale_is_fitted_with_the_weights_and_offset(family):
    X, y = make(family, 100)
    rng = np.random.default_rng(0)
    weights, offset = rng.uniform(0.1, 2, 100), rng.normal(0, 0.3, 100)
    signs = np.sign(correlations(X, y))
    shape = signs / weighted_sd(X, weights)
    _, (k,) = solve(family, (X @ shape)[:, None], y, [[0.0]], np.zeros(1), weights, offset)
    model = ESTIMATORS[family]("tallying", directions=signs, theta=np.inf)
    assert_allclose(model.fit(X, y, weights, offset).coef_.ravel(), k * shape, rtol=1e-7)


def test_cautious_prior_discounts_learned_directions_only():
    X, y = make(n=30)
    r = correlations(X, y)

    def centre(prior, directions):
        return PriorRegressor(prior, directions=directions, theta=np.inf).fit(X, y).coef_

    cautious = priors.Cautious(priors.Tallying())
    assert_allclose(centre(cautious, None), centre("tallying", None) * (r @ r) / (r @ r + 5 / 30))
    assert_allclose(centre(cautious, np.sign(r)), centre("tallying", None))


def test_directions_are_a_belief_that_data_can_overrule():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((400, 3)), columns=list("abc"))
    y = X @ [3, 2, -1] + rng.standard_normal(400)
    model = PriorRegressor("tallying", directions={"c": +1}).fit(X, y)
    assert (model.prior_coef_ > 0).all()
    assert model.coef_[2] == pytest.approx(-1, abs=0.15)
    all_wrong = PriorRegressor("tallying", directions=[-1, -1, 1], theta=np.inf).fit(X, y)
    assert not all_wrong.coef_.any()


def test_a_direction_for_a_constant_column_puts_no_weight_on_it():
    X, y = make()
    X[:, 0] = 1e6
    assert PriorRegressor(directions=np.ones(5)).fit(X, y).coef_[0] == 0


def test_given_coefficients_in_every_form():
    X, y = make(p=3)
    X = pd.DataFrame(X, columns=list("abc"))
    named = {"c": 2.0, "a": -1.0}
    for prior in (
        [-1, 0, 2],
        np.array([-1, 0, 2]),
        named,
        pd.Series(named),
        priors.Fixed(named, 9),
    ):
        assert PriorRegressor(prior, theta=np.inf).fit(X, y).coef_.tolist() == [-1, 0, 2]
    with pytest.raises(ValueError, match=r"'A', which is not a column of X. Did you mean 'a'"):
        PriorRegressor({"A": 1}).fit(X, y)


def test_rescaled_coefficients_recalibrate():
    X, y = make()
    coef = LinearRegression().fit(X, y).coef_
    model = PriorRegressor(priors.Fixed(7 * coef, rescale=True), theta=np.inf).fit(X, y)
    assert_allclose(model.coef_, coef)


def test_good_earlier_coefficients_help_and_bad_ones_cost_little():
    errors = np.zeros(3)
    for seed in range(30):
        X, y = make(n=1025, p=12, seed=seed)
        good = LinearRegression().fit(X[25:], y[25:]).coef_
        for i, prior in enumerate(["zero", good, -100 * good]):
            model = PriorRegressor(prior).fit(X[:25], y[:25])
            errors[i] += np.mean((model.predict(X[25:]) - y[25:]) ** 2)
    assert errors[1] < 0.85 * errors[0]
    assert errors[2] < 1.05 * errors[0]
    assert_array_equal(model.prior_coef_, -100 * good)
    assert list(model.prior_weights_) == ["fixed", "recalibrated", "zero"]
    assert list(PriorRegressor(good, select="min").fit(X, y).prior_weights_) == ["fixed"]


def test_permuted_ols_shuffles_the_standardised_weights():
    X, y = make()
    standardised = LinearRegression().fit(X, y).coef_ * X.std(axis=0)
    centre = PriorRegressor(priors.PermutedOLS(), theta=np.inf).fit(X, y).coef_ * X.std(axis=0)
    assert_allclose(np.sort(centre), np.sort(standardised))
    assert not np.allclose(centre, standardised)


def test_a_users_prior_is_learned_on_each_folds_rows_alone():
    seen = []

    class Recorder:
        name = "recorder"

        def learn(self, data):
            seen.append((data.X, data.y, data.weights, data.offset))
            return np.zeros(5), np.arange(1, 6)

    X, y = make(n=30)
    train, test = np.arange(20), np.arange(20, 30)
    PriorRegressor(Recorder(), cv=[(train, test)]).fit(X, y, sample_weight=y**2, offset=-y / 2)
    for actual, expected in zip(seen[1], (X, y, y**2, -y / 2), strict=True):
        assert_array_equal(actual, expected[train])
    assert len(seen) == 2


@pytest.mark.parametrize("anchor", [(np.zeros(2), None), (np.zeros(5), np.zeros(5))])
def test_a_users_prior_is_checked(anchor):
    class Broken:
        name = "broken"

        def learn(self, data):
            return anchor

    with pytest.raises(ValueError, match="'broken' must return"):
        PriorRegressor(Broken()).fit(*make())


@pytest.mark.parametrize("seed", range(20))
def test_infinite_theta_makes_the_heuristics_decisions(seed):
    X, y = ternary(seed=seed)
    new, _ = ternary(500, seed=99)
    for prior, heuristic in [
        ("tallying", TallyingClassifier),
        ("take_the_best", TakeTheBestClassifier),
    ]:
        rule = heuristic().fit(X, y)
        tied = len(np.unique(np.abs(rule.validities_).round(10))) < X.shape[1]
        if prior == "tallying" or not tied:
            model = PriorClassifier(prior, theta=np.inf, standardize=False, fit_intercept=False)
            assert_array_equal(model.fit(X, y).predict(new), rule.predict(new))


def test_heuristics_on_a_worked_example():
    X = np.array([[1, 1, 0, 0], [2, -1, 1, 0], [-1, -1, 1, 0], [0, -3, 1, 0]])
    y = ["b", "b", "a", "a"]
    new = [[1, -1, 1, 0], [0, 1, 1, 5], [0, 0, 0, 1]]
    tally, best = TallyingClassifier().fit(X, y), TakeTheBestClassifier().fit(X, y)
    assert_allclose(tally.validities_, [1, 1 / 2, -1 / 3, 0])
    assert tally.directions_.tolist() == [1, 1, -1, 0]
    assert tally.predict_proba(new)[:, 1].tolist() == [0, 0.5, 0.5]
    assert tally.predict(new).tolist() == ["a", "a", "a"]
    assert best.predict_proba(new)[:, 1].tolist() == [1, 1, 0.5]
    assert TallyingClassifier([0, 0, 1, 0]).fit(X, y).predict(new).tolist() == ["b", "b", "a"]


def test_median_split_uses_the_training_medians_and_keeps_names():
    split = MedianSplit().set_output(transform="pandas").fit(pd.DataFrame({"age": [1, 2, 9]}))
    assert split.transform(pd.DataFrame({"age": [2, 3, 0]}))["age"].tolist() == [0, 1, -1]
