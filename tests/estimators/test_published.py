"""Scores as papers print them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from problems import make
from scipy.special import expit
from sklearn.base import clone

from robust_priors import InputError, PriorClassifier, PriorRegressor, load, save
from robust_priors.priors import Fixed
from robust_priors.tables.published import as_published

TABLE = {
    "Name": ["Intercept", "age", "smoking=never", "smoking=current"],
    "Odds ratio": [0.01, 2.0, 1.0, 6.8],
    "lower": [None, 1.6, None, 5.0],
    "upper": [None, 2.5, None, 9.4],
    "per": [None, 10, None, None],
}


def patients(n_rows, seed, odds_ratio=6.8):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"age": rng.uniform(30, 60, n_rows), "smoking": rng.choice(["never", "current"], n_rows)}
    )
    eta = -5.3 + np.log(2) / 10 * X["age"] + np.log(odds_ratio) * (X["smoking"] == "current")
    return X, rng.random(n_rows) < expit(eta)


def test_ratios_intervals_and_units_become_coefficients():
    score = as_published(pd.DataFrame(TABLE))
    assert score.intercept == pytest.approx(np.log(0.01))
    assert_allclose(list(score.coef.values()), [np.log(2) / 10, 0, np.log(6.8)])
    expected = {"age": np.log(2.5 / 1.6) / 39.2, "smoking=current": np.log(9.4 / 5) / 3.92}
    assert score.se == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "columns",
    [
        {"OR (95% CI)": ["0.01", "2.0 (1.6-2.5)", "Ref", "6.8 (5.0 to 9.4)"]},
        {
            "OR": ["0.01", "2", "1 (reference)", "6.8"],
            "95% CI": [None, "1.6\N{EN DASH}2.5", "-", "[5.0, 9.4]"],
        },
        {"or": TABLE["Odds ratio"], "CI lower": TABLE["lower"], "conf.high": TABLE["upper"]},
    ],
)
def test_other_ways_to_print_a_table(columns):
    found = as_published(pd.DataFrame({"name": TABLE["Name"], "per unit": TABLE["per"]} | columns))
    expected = as_published(pd.DataFrame(TABLE))
    assert (found.coef, found.se, found.notices) == (expected.coef, expected.se, [])


def test_an_unused_column_is_named(caplog):
    PriorClassifier(pd.DataFrame(TABLE).assign(step=10)).fit(*patients(30, 0))
    assert caplog.text.count("'step' are not used") == 1


def test_a_precise_ratio_survives_few_events():
    ratios = []
    for seed in range(20):
        model = PriorClassifier(pd.DataFrame(TABLE), reference={"smoking": "never"})
        ratios.append(np.exp(model.fit(*patients(50, seed)).coef_[0, 1]))
    assert 5 < np.median(ratios) < 9.4
    assert np.quantile(ratios, 0.1) > 3.5
    assert list(model.prior_weights_) == ["fixed", "recalibrated", "zero"]


def test_the_reference_level_and_the_library_change_nothing(tmp_path):
    X, y = patients(60, 0)
    models = [
        PriorClassifier(frame(TABLE), reference={"smoking": level}).fit(X, y)
        for frame, level in [
            (pd.DataFrame, "never"),
            (lambda t: pl.DataFrame(t, strict=False), "current"),
        ]
    ]
    save(models[0], tmp_path / "model.json")
    models.append(clone(load(tmp_path / "model.json")).fit(X, y))
    for model in models[1:]:
        assert_allclose(model.predict_proba(X), models[0].predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_precise_coefficient_moves_least_and_a_new_one_most(standardize):
    rng = np.random.default_rng(0)
    X = np.linalg.qr(rng.standard_normal((40, 6)))[0] * np.sqrt(40)
    prior, se = np.array([1, 1, 1, 1, 1, 0]), [0.01, 0.05, 0.15, 0.01, 0.01, np.nan]
    model = PriorRegressor(Fixed(prior, se=se), theta=40, standardize=standardize)
    moved = model.fit(X, X @ (prior + 0.5)).coef_ - prior
    assert moved[0] < moved[1] < moved[2] < moved[5]
    assert moved[0] < 0.1 * moved[5]


def test_a_column_that_the_score_lacks_is_learned():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 10))
    y = X.sum(axis=1) + rng.standard_normal(40)
    coef = PriorRegressor([1] * 9 + [0]).fit(X, y).coef_
    assert coef[-1] > 0.7
    assert np.std(coef[:-1]) < np.std(np.linalg.lstsq(X, y)[0][:-1])


def test_of_several_scores_the_right_one_gets_the_weight():
    X, y = make("gaussian", 60, 6)
    right = PriorRegressor("zero", theta=0).fit(X, y).coef_
    weights = PriorRegressor([Fixed(right[::-1]), Fixed(right)]).fit(X, y).prior_weights_
    assert max(weights, key=weights.get) == "fixed_2"
    assert "zero" in weights


def test_many_targets_with_new_columns_equal_single_fits():
    rng = np.random.default_rng(0)
    X, prior = rng.standard_normal((50, 4)), rng.standard_normal((3, 4))
    prior[1, 2], y = 0, X @ prior.T + rng.standard_normal((50, 3))
    alone = [PriorRegressor(prior[k]).fit(X, y[:, k]).coef_ for k in range(3)]
    assert_allclose(PriorRegressor(prior).fit(X, y).coef_, alone, atol=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Odds ratio": None, "coef": TABLE["Odds ratio"]}, "name their column odds_ratio"),
        ({"Odds ratio": [-4.6, 2, 1, 6.8]}, "row 0: a ratio must be above 0"),
        ({"lower": [None, 2.2, None, 5]}, "row 1: the value lies outside"),
        ({"upper": None}, "both lower and upper"),
        ({"se": [None, -1, None, 1]}, "cannot be negative"),
        ({"coef": [None, 0.07, None, None]}, "row 1: the coef is not the logarithm"),
        ({"per": [None, 0, None, 1]}, "per must be"),
        ({"hazard_ratio": [1] * 4}, "needs the column coef, or one of"),
    ],
)
def test_flawed_tables(change, message):
    table = {key: value for key, value in (TABLE | change).items() if value is not None}
    with pytest.raises(InputError, match=message):
        PriorClassifier(pd.DataFrame(table)).fit(*patients(30, 0))


def test_a_gaussian_regression_has_no_ratios():
    with pytest.raises(InputError, match="has no ratios"):
        PriorRegressor(pd.DataFrame(TABLE)).fit(*patients(30, 0))
