"""The Bayesian estimators as a user meets them."""

import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from robust_priors import BayesianClassifier, BayesianRegressor, priors

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.standard_normal((60, 4)), columns=list("abcd"))
Y = X.to_numpy() @ [1, -1, 1, -1] + 5 + RNG.standard_normal(60)
LABELS = np.where(Y + RNG.standard_normal(60) > 5, "yes", "no")
SHRINKAGES = ["ridge", "lasso", "horseshoe"]
PUBLIC = [
    BayesianRegressor(),
    BayesianRegressor(shrinkage="lasso", missing="impute"),
    BayesianClassifier(),
]


@pytest.fixture(scope="module")
def regressor():
    return BayesianRegressor().fit(X, Y)


@pytest.fixture(scope="module")
def classifier():
    return BayesianClassifier().fit(X, LABELS)


def linear(model):
    return model.posterior_["coef"] @ X.to_numpy().T + model.posterior_["intercept"][..., None]


@parametrize_with_checks(PUBLIC)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", PUBLIC, ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_a_predictive_interval_holds_its_share_of_the_mixture(regressor, level):
    sigma = regressor.posterior_["sigma"][..., None]
    for side, limit in zip([-1, 1], regressor.predict_interval(X, level).T, strict=True):
        share = stats.norm.cdf(limit, linear(regressor), sigma).mean(axis=(0, 1))
        # Three errors of 4,000 independent draws, which no row may exceed.
        assert_allclose(share, 0.5 + side * level / 2, atol=1.5 * np.sqrt((1 - level**2) / 4000))


def test_predictive_draws(regressor, classifier):
    draws = regressor.sample_predictive(X)
    noise = (draws - linear(regressor)) / regressor.posterior_["sigma"][..., None]
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001
    assert (regressor.sample_predictive(X, random_state=1) != draws).all()
    share = (classifier.sample_predictive(X) == "yes").mean(axis=(0, 1))
    assert_allclose(share, classifier.predict_proba(X)[:, 1], atol=4 * 0.5 / np.sqrt(4000))


def test_probabilities_average_over_the_posterior(classifier):
    probabilities = expit(linear(classifier)).reshape(-1, len(X))
    assert_allclose(classifier.predict_proba(X)[:, 1], probabilities.mean(axis=0))
    expected = np.quantile(probabilities, [0.1, 0.9], axis=0).T
    assert_allclose(classifier.predict_interval(X, 0.8), expected, atol=1e-6)


def test_summary(classifier):
    table, draws = classifier.summary(0.9), classifier.posterior_["coef"][:, :, 1]
    assert table.index.tolist() == [*"abcd", "(intercept)", "(tau)"]
    expected = [0, draws.mean(), draws.std(), *np.quantile(draws, [0.05, 0.95]), (draws > 0).mean()]
    assert_allclose(table.loc["b"], [*expected, az.rhat(draws), az.ess(draws)], rtol=1e-5)


def test_arviz_gets_the_log_likelihood(regressor, classifier):
    gaussian = stats.norm.logpdf(Y, linear(regressor), regressor.posterior_["sigma"][..., None])
    binomial = stats.bernoulli.logpmf(LABELS == "yes", expit(linear(classifier)))
    for model, expected in [(regressor, gaussian), (classifier, binomial)]:
        data = model.to_arviz()
        assert_allclose(data.log_likelihood["y"], expected, atol=1e-9)
        assert_array_equal(data.posterior["coef"].sel(column="b"), model.posterior_["coef"][..., 1])
        loo = az.loo(data)
        assert 3 < (loo.p if hasattr(loo, "p") else loo.p_loo) < 8


def test_without_arviz_the_error_names_the_extra(regressor, monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ImportError, match=r"\[arviz\]"):
        regressor.to_arviz()


@pytest.mark.parametrize("shrinkage", ["ridge", "lasso"])
def test_results_follow_the_units(shrinkage):
    scale, centre = np.array([1e-4, 1, 1e3, 1]), np.array([1, 0, 0.5, -1])
    moved = X * scale + [0, 2000, 0, 1.7e9]
    plain = BayesianRegressor(centre, shrinkage=shrinkage).fit(X, Y)
    model = BayesianRegressor(centre / scale * 1e-6, shrinkage=shrinkage).fit(moved, Y * 1e-6)
    # Two runs of 1,600 effective draws differ by 0.035 sd; quadrature differs by rounding.
    share = 4 * 0.035 if shrinkage == "lasso" else 1e-5
    for name, unit in {"coef": 1e-6 / scale, "sigma": 1e-6, "tau": 1}.items():
        mean, sd = plain.moments_[name]
        assert (np.abs(model.moments_[name][0] / unit - mean) < share * sd).all()
    assert_allclose(model.predict_interval(moved) * 1e6, plain.predict_interval(X), atol=0.2)


@pytest.mark.parametrize(("estimator", "y"), [(BayesianRegressor, Y), (BayesianClassifier, LABELS)])
def test_what_the_data_cannot_see_stays_at_the_centre(estimator, y):
    model = estimator({"e": 3.0}, shrinkage="lasso").fit(X.assign(e=7.0), y)
    assert model.summary().loc["e", "prior"] == 3
    assert np.median(model.posterior_["coef"][..., 4]) == pytest.approx(3, abs=0.1)


def test_tallying_samples_the_signs_that_are_not_given():
    unseen = X.assign(e=0.0, f=0.0)
    model = BayesianRegressor("tallying", directions={"e": -1}, standardize=False).fit(unseen, Y)
    table = model.summary()
    assert table.loc["(k)", "lower"] < 1 < table.loc["(k)", "upper"]
    assert_allclose(table["p_positive"].iloc[:6], [1, 0, 1, 0, 0, 0.5], atol=0.05)
    assert_allclose(model.prior_coef_, [1, -1, 1, -1, -1, 0], atol=0.2)


def test_rescaling_samples_the_multiple():
    model = BayesianRegressor(priors.Fixed([0.2, -0.2, 0.2, -0.2], rescale=True)).fit(10 * X, Y)
    assert model.summary().loc["(k)", "lower"] < 0.5 < model.summary().loc["(k)", "upper"] < 0.8


@pytest.mark.parametrize("shrinkage", SHRINKAGES)
def test_an_exact_fit_or_a_constant(shrinkage):
    model = BayesianRegressor(shrinkage=shrinkage)
    assert_allclose(model.fit(X, 2 * X["a"]).coef_, [2, 0, 0, 0], atol=1e-6)
    assert_allclose(model.fit(X, np.full(60, 3.0)).predict_interval(X), 3, atol=1e-6)
    assert model.fit(0 * X, Y).moments_["sigma"][0] == pytest.approx(Y.std(), rel=0.05)


def test_separable_classes_have_a_posterior():
    model = BayesianClassifier().fit(X, X["a"] > 0)
    assert model.score(X, X["a"] > 0) == 1
    assert model.summary().loc["a", "lower"] > 0


def test_imputation_is_by_the_training_means():
    holed = X.mask(X > 1.5)
    model = BayesianRegressor(missing="impute").fit(holed, Y)
    filled = holed.fillna(holed.mean())
    assert_allclose(model.fill_values_, holed.mean())
    assert_allclose(model.predict(holed), BayesianRegressor().fit(filled, Y).predict(filled))


def test_an_improper_posterior_is_refused():
    wide, y = (X[:4] - X[:4].mean()).round(8), Y[:4] - Y[:4].mean()
    with pytest.raises(ValueError, match=r"improper.*fit_intercept=True"):
        BayesianRegressor(fit_intercept=False).fit(wide, y)
    assert BayesianRegressor().fit(wide, y).moments_["sigma"][0] > 0.01


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prior": "take_the_best"}, "count them twice"),
        ({"prior": "auto"}, "count them twice"),
        ({"prior": ["zero", "tallying"]}, "count them twice"),
        ({"prior": {"z": 1}}, "'z', which is not a column"),
        ({"directions": {"a": 1}}, 'only with prior="tallying"'),
        ({"shrinkage": "elastic"}, "shrinkage must be one of"),
        ({"draws": 3}, "at least 4"),
        ({"chains": 1.5}, "chains must be a positive whole number"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        BayesianRegressor(**settings).fit(X, Y)


def test_bad_data(regressor, classifier):
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        regressor.predict_interval(X, 95)
    with pytest.raises(ValueError, match="NaN in column 'a', row 0"):
        regressor.predict_interval(X.assign(a=np.nan))
    with pytest.raises(ValueError, match="one class against the rest"):
        BayesianClassifier().fit(X, np.arange(60) % 3)
    with pytest.raises(ValueError, match="'maybe' in row 0, but the model's classes are 'no'"):
        classifier.to_arviz(X, ["maybe"] * 60)
