"""`validate` against other libraries, and its intervals against simulated truth."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from robust_priors import InputError, PriorClassifier, PriorCox, PriorRegressor, validate
from robust_priors.priors import Fixed

PEERS = json.loads((Path(__file__).parents[1] / "data/survival_peers.json").read_text())
TABLE = np.array(PEERS["table"])
OLD, NEW = (TABLE[:80, :2], TABLE[:80, 2:]), (TABLE[80:, :2], TABLE[80:, 2:])


def simulate(kind, n_rows, rng, coef=(0.8, -0.5), visits=1):
    X = rng.uniform(-2, 2, (n_rows, 2))
    eta = X @ coef
    if kind == "cox":
        time, end = rng.exponential(np.exp(-eta)), rng.exponential(2, n_rows)
        y = np.column_stack([np.minimum(time, end), time < end])
    elif kind == "classes":
        y = np.digitize(eta + rng.logistic(size=n_rows), [-1, 1])
    elif kind == "binary":
        y = 1 * (eta + rng.logistic(size=n_rows) > 0.7)
    else:
        y = (
            eta + rng.standard_normal(n_rows)
            if kind == "gaussian"
            else rng.poisson(np.exp(eta / 2))
        )
    return X.repeat(visits, axis=0), y.repeat(visits, axis=0)


def fitted(kind):
    model = {"cox": PriorCox(), "binary": PriorClassifier(), "classes": PriorClassifier()}.get(kind)
    X, y = simulate(kind, 200, np.random.default_rng(1), coef=(1, -0.2))
    return (model or PriorRegressor(family=kind)).set_params(prior="zero", theta=5).fit(X, y)


def test_two_classes_equal_scikit_learn_and_statsmodels():
    X, y = simulate("binary", 150, np.random.default_rng(0))
    model = LogisticRegression().fit(X[:50], y[:50])
    X, y, risk = X[50:], y[50:], model.predict_proba(X[50:])[:, 1]
    slope = sm.Logit(y, sm.add_constant(logit(risk))).fit(disp=0)
    intercept = sm.Logit(y, np.ones(100), offset=logit(risk)).fit(disp=0)
    assert validate(model, X, y).metrics["value"].to_dict() == pytest.approx(
        {
            "auc": metrics.roc_auc_score(y, risk),
            "log_loss": metrics.log_loss(y, risk),
            "brier": metrics.brier_score_loss(y, risk),
            "calibration_slope": slope.params[1],
            "calibration_intercept": intercept.params[0],
            "observed_over_expected": y.sum() / risk.sum(),
        },
        abs=1e-6,
    )


@pytest.mark.parametrize("kind", ["gaussian", "poisson"])
def test_quantities_equal_scikit_learn_and_statsmodels(kind):
    model, (X, y) = fitted(kind), simulate(kind, 100, np.random.default_rng(0))
    means, found = model.predict(X), validate(model, X, y).metrics["value"]
    family = getattr(sm.families, kind.capitalize())()
    slope = sm.GLM(y, sm.add_constant(family.link(means)), family).fit().params[1]
    intercept = sm.GLM(y, np.ones(100), family, offset=family.link(means)).fit().params[0]
    expected = (
        metrics.r2_score(y, means),
        metrics.root_mean_squared_error(y, means),
        slope,
        intercept,
    )
    assert_allclose(found.iloc[:4], expected, atol=1e-6)


def test_three_classes_equal_scikit_learn():
    model, (X, y) = fitted("classes"), simulate("classes", 100, np.random.default_rng(0))
    chances, found = model.predict_proba(X), validate(model, X, y)
    expected = metrics.roc_auc_score(y, chances, multi_class="ovr"), metrics.log_loss(y, chances)
    assert_allclose(found.metrics["value"].iloc[:2], expected)
    assert set(found.calibration["class"]) == {0, 1, 2}


def test_survival_equals_lifelines_and_dcurves():
    # lifelines puts Breslow's baseline beside Efron's coefficients.
    coef, horizon = PriorCox("zero", theta=0).fit(*OLD).coef_, PEERS["horizon"]
    model = PriorCox(coef, theta=np.inf, ties="breslow").fit(*OLD)
    assert_allclose(
        model.predict_survival(NEW[0][:5], PEERS["times"]), PEERS["survival"], atol=1e-6
    )
    found, risk = (
        validate(model, *NEW, horizon),
        1 - model.predict_survival(NEW[0], [horizon])[:, 0],
    )
    value, lower, upper = found.metrics.loc["calibration_slope"]
    assert value == pytest.approx(PEERS["slope"][0], abs=1e-4)
    assert (upper - lower) / 4 == pytest.approx(PEERS["slope"][1], rel=0.1)
    assert found.metrics.loc["c_index", "value"] == pytest.approx(PEERS["c_index"])
    observed = found.metrics.loc["observed_over_expected", "value"] * risk.mean()
    assert observed == pytest.approx(PEERS["observed"])
    binary = validate(Fixed([1], 0), logit(risk)[:, None], NEW[1][:, 1])
    for name, result in {"survival": found, "binary": binary}.items():
        ours, theirs = result.net_benefit.loc[PEERS["thresholds"]], PEERS["net_benefit"][name]
        assert_allclose(ours.T, [theirs[key] for key in ("risk", "all", "none")], atol=1e-9)


def test_censoring_leaves_the_scores_at_a_horizon_unbiased():
    rng, model = np.random.default_rng(0), fitted("cox")
    X = rng.uniform(-2, 2, (20_000, 2))
    time, end = rng.exponential(np.exp(-X[:, 0])), rng.exponential(1, 20_000)
    found = validate(model, X, np.column_stack([np.minimum(time, end), time < end]), 1).metrics
    risk = 1 - model.predict_survival(X, [1])[:, 0]
    expected = metrics.roc_auc_score(time < 1, risk), metrics.brier_score_loss(time < 1, risk)
    assert_allclose(found.loc[["auc", "brier"], "value"], expected, atol=0.006)


@pytest.mark.parametrize(
    ("kind", "visits"), [("binary", 1), ("binary", 3), ("gaussian", 1), ("cox", 1)]
)
def test_intervals_hold_the_truth(kind, visits):
    """With 200 draws, a right interval passes 99 times in 100. benchmarks/ has the exact shares."""
    rng, model, horizon = np.random.default_rng(0), fitted(kind), 0.8 if kind == "cox" else None
    truth = validate(model, *simulate(kind, 100_000, rng), horizon).metrics["value"]
    groups, held = np.arange(200).repeat(visits), []
    for _ in range(200):
        found = validate(model, *simulate(kind, 200, rng, visits=visits), horizon, groups).metrics
        held.append((found["lower"] < truth) & (truth < found["upper"]))
    assert_allclose(np.mean(held, axis=0), 0.95, atol=0.045)


def test_a_published_table_is_judged_as_it_stands():
    X, y = simulate("binary", 100, np.random.default_rng(0))
    frame = pd.DataFrame({"note": list("ab") * 50, "age": X[:, 0], "dose": X[:, 1]})
    score = pd.DataFrame({"name": ["intercept", "age", "dose"], "odds_ratio": [0.5, 2.0, 0.7]})
    risk = expit(np.log(0.5) + X @ np.log([2, 0.7]))
    assert validate(score, frame, y).metrics.loc["brier", "value"] == pytest.approx(
        metrics.brier_score_loss(y, risk)
    )
    without_intercept = validate(score[1:], frame, y)
    assert list(without_intercept.metrics.index) == ["auc", "calibration_slope"]
    assert without_intercept.net_benefit is None


def test_a_level_that_is_these_rows_reference_keeps_its_points():
    frame, y = pd.DataFrame({"sex": ["M"] * 20, "age": np.linspace(-1, 1, 20)}), np.arange(20) % 2
    found = validate(Fixed({"sex=M": 0.5, "age": 1}, -1), frame, y).metrics
    expected = y.mean() / expit(frame["age"] - 0.5).mean()
    assert found.loc["observed_over_expected", "value"] == pytest.approx(expected)
    with pytest.raises(InputError, match="'age', which is empty"):
        validate(Fixed({"age": 1}, -1), frame.assign(age=np.nan), y)


def test_counts_are_judged_as_their_rows():
    (X, y), counts = simulate("binary", 40, np.random.default_rng(0)), np.arange(40) % 4
    model = make_pipeline(StandardScaler(), PriorClassifier("zero", theta=3)).fit(X, y)
    counted = validate(model, X, y, sample_weight=counts, weight_kind="counts")
    expanded = validate(model, X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(counted.metrics, expanded.metrics, atol=1e-5)
    assert counted.n_events == expanded.n_events


def test_saturated_risks_have_the_intercept_that_matches_their_events():
    X, y = np.repeat([-1.0, 1.0], 10)[:, None], np.arange(20) % 4 == 0
    found = validate(Fixed([30], 0), X, y).metrics
    # Only the ten rows of high risk can be lowered, until they expect all five events.
    assert found.loc["calibration_intercept", "value"] == pytest.approx(-30, abs=0.01)


def test_a_score_that_separates_has_no_calibration_slope():
    found = validate(Fixed([1], 0), np.arange(-5.0, 5)[:, None], np.arange(10) > 4).metrics
    assert found.loc["auc", "value"] == 1
    assert found.loc["calibration_slope"].isna().all()


@pytest.mark.parametrize(
    ("kind", "y", "horizon", "message"),
    [
        ("binary", np.full(80, 2), None, "'2' in row 0"),
        ("binary", np.zeros(80), None, "in every row"),
        ("binary", np.arange(80) % 2, 5, "for a survival model"),
        ("cox", NEW[1] * [1, 0], None, "no event"),
        ("cox", NEW[1] / [1000, 1], 1, "past these rows' last follow-up"),
        ("poisson", -np.ones(80), None, "cannot be negative"),
    ],
)
def test_errors(kind, y, horizon, message):
    with pytest.raises(InputError, match=message):
        validate(fitted(kind), NEW[0].clip(-2, 2), y, horizon)
