"""Grades, counts, amounts and shares, against statsmodels and refits by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from problems import make
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_gamma_deviance, mean_poisson_deviance
from statsmodels.miscmodels.ordinal_model import OrderedModel

from robust_priors import PriorClassifier, PriorRegressor, compare, load, save

X, LATENT = make(n=150, p=4)
RNG = np.random.default_rng(0)
TRIALS = RNG.integers(5, 40, 150)
TARGETS = {
    "poisson": RNG.poisson(np.exp(LATENT / 2)),
    "negative_binomial": RNG.poisson(np.exp(LATENT / 2) * RNG.gamma(2, 0.5, 150)),
    "gamma": np.exp(LATENT / 3) * RNG.gamma(3, 100, 150),
    "binomial": RNG.binomial(TRIALS, expit(LATENT - 2)) / TRIALS,
    "ordinal": np.digitize(LATENT, [1, 2, 2.5]),
}
GRADES = np.array(["none", "mild", "marked", "severe"])
A = sm.add_constant(X)


def estimator(family, *prior, **arguments):
    return (PriorClassifier if family == "ordinal" else PriorRegressor)(
        *prior, family=family, **arguments
    )


def unpenalised(family, **fitting):
    model = estimator(family, "zero", theta=0).fit(X, TARGETS[family], **fitting)
    return model, np.append(model.intercept_, model.coef_)


def test_negative_binomial_is_statsmodels():
    offset = np.linspace(-0.5, 0.5, 150)
    model, coef = unpenalised("negative_binomial", offset=offset)
    peer = sm.NegativeBinomial(TARGETS["negative_binomial"], A, offset=offset)
    start = peer.fit(disp=0, maxiter=200).params
    assert_allclose([*coef, model.dispersion_], peer.fit(start, "newton", disp=0).params, atol=1e-6)


def test_counts_that_vary_little_get_the_poisson_fit():
    y = RNG.binomial(3, expit(LATENT - 2))
    ours, poisson = (
        estimator(f, "zero", theta=0).fit(X, y) for f in ("negative_binomial", "poisson")
    )
    assert ours.dispersion_ < 1e-5
    assert_allclose(ours.coef_, poisson.coef_, atol=1e-5)


def test_gamma_is_statsmodels():
    model, coef = unpenalised("gamma")
    peer = sm.GLM(TARGETS["gamma"], A, sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-13)
    assert_allclose([*coef, model.dispersion_], [*peer.params, peer.scale], atol=1e-6)


def test_proportions_are_statsmodels():
    model, coef = unpenalised("binomial", sample_weight=TRIALS)
    peer = sm.GLM(TARGETS["binomial"], A, sm.families.Binomial(), var_weights=TRIALS).fit()
    assert_allclose(coef, peer.params, atol=1e-6)
    assert model.weight_kind_ == "relative"


def test_ordinal_is_statsmodels():
    model, peer = unpenalised("ordinal")[0], OrderedModel(TARGETS["ordinal"], X, distr="logit")
    found = peer.fit(method="newton", disp=0)
    assert_allclose(model.coef_[0], found.params[:4], atol=1e-5)
    assert_allclose(
        model.thresholds_, peer.transform_threshold_params(found.params)[1:-1], atol=1e-5
    )
    assert_allclose(model.predict_proba(X), found.predict(X), atol=1e-5)
    assert_allclose(
        model.predict_proba(X).cumsum(axis=1)[:, :-1], expit(model.thresholds_ - X @ model.coef_.T)
    )


def test_an_ordered_categorical_gives_the_order():
    labels, expected = (
        GRADES[TARGETS["ordinal"]],
        estimator("ordinal", theta=5).fit(X, TARGETS["ordinal"]),
    )
    categorical = pd.Categorical(labels, ["unseen", *GRADES], ordered=True)
    for y in (categorical, pd.Series(categorical), pl.Series(labels, dtype=pl.Enum(GRADES))):
        model = estimator("ordinal", theta=5).fit(X, y)
        assert model.order_.tolist() == GRADES.tolist()
        assert_allclose(model.predict_proba(X), expected.predict_proba(X)[:, GRADES.argsort()])
        assert_array_equal(model.predict(X), np.sort(GRADES)[model.predict_proba(X).argmax(axis=1)])
    scores = [
        compare(X, y, [estimator("ordinal", "zero", theta=5)], train_sizes=[40], repeats=2)
        for y in (categorical, TARGETS["ordinal"])
    ]
    pd.testing.assert_frame_equal(*scores)


@pytest.mark.parametrize("family", ["poisson", "gamma", "binomial", "ordinal"])
def test_a_held_out_loss_is_that_of_a_refit(family):
    y, train, test = TARGETS[family], np.arange(100), np.arange(100, 150)
    model = estimator(family, "tallying", theta=[np.inf, 30], cv=[(train, test)]).fit(X, y)
    for theta, loss in zip([np.inf, 20], model.cv_results_["mean_loss"], strict=True):
        refit = estimator(family, "tallying", theta=theta).fit(X[train], y[train])
        if family == "ordinal":
            expected = 2 * log_loss(y[test], refit.predict_proba(X[test]))
        elif family == "binomial":
            expected = sm.families.Binomial().deviance(y[test], refit.predict(X[test])) / 50
        else:
            measure = mean_gamma_deviance if family == "gamma" else mean_poisson_deviance
            expected = measure(y[test], refit.predict(X[test]))
        assert loss == pytest.approx(expected, rel=1e-5)


def test_a_fold_learns_its_own_dispersion():
    y, train, test = TARGETS["negative_binomial"], np.arange(100), np.arange(100, 150)
    model = estimator("negative_binomial", ["tallying", "zero"], theta=30, cv=[(train, test)]).fit(
        X, y
    )
    means = (
        estimator("negative_binomial", "tallying", theta=20)
        .fit(X[train], y[train])
        .predict(X[test])
    )
    alpha = estimator("negative_binomial", "tallying", theta=30).fit(X, y).dispersion_
    expected = sm.families.NegativeBinomial(alpha=alpha).deviance(y[test], means) / 50
    assert model.cv_results_["mean_loss"][0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("family", list(TARGETS)[1:])
@pytest.mark.parametrize(
    "arguments",
    [{}, {"directions": [1, 0, 0, 0], "l1_ratio": 1, "bounds": (-0.1, None)}, {"smooth": True}],
    ids=str,
)
def test_each_learns_and_is_saved_whole(family, arguments, tmp_path):
    y, weights = TARGETS[family], np.linspace(0.5, 2, 150)
    model = estimator(family, **arguments).fit(X, y, weights)
    save(model, tmp_path / "model.json")
    method = "predict_proba" if family == "ordinal" else "predict"
    assert_array_equal(*(getattr(m, method)(X) for m in (model, load(tmp_path / "model.json"))))
    assert np.corrcoef(model.effects(X).sum(axis=1), LATENT)[0, 1] > 0.3


def test_the_unit_of_an_amount_does_not_matter():
    model = estimator("gamma")
    assert_allclose(
        clone(model).fit(X, 1e9 * TARGETS["gamma"]).coef_,
        model.fit(X, TARGETS["gamma"]).coef_,
        atol=1e-7,
    )


def test_a_fold_may_lack_a_grade():
    y = TARGETS["ordinal"]
    model = estimator("ordinal").fit(X, y, groups=np.where(y == 2, 0, np.arange(150) % 4))
    assert np.isfinite(model.cv_results_["mean_loss"]).all()


@pytest.mark.parametrize(
    ("family", "value", "message"),
    [
        ("negative_binomial", -1, "count cannot be negative, but y is -1 in row 3"),
        ("gamma", 0, "above 0, but y is 0 in row 3"),
        ("binomial", 1.2, "from 0 to 1, but y is 1.2 in row 3"),
    ],
)
def test_a_value_out_of_range_is_named(family, value, message):
    y = TARGETS[family].astype(float)
    y[3] = value
    with pytest.raises(ValueError, match=message):
        estimator(family).fit(X, y)


def test_compare_scores_by_the_familys_deviance():
    results = compare(X, TARGETS["poisson"], [estimator("poisson")], train_sizes=[40], repeats=1)
    assert results["metric"].tolist() == ["deviance", "mse"]
    assert results["value"][0] < results["value"][1]
