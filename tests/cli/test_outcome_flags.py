"""Survival, grades, counts, amounts and shares through the commands."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from robust_priors import PriorClassifier, PriorCox, PriorRegressor, load

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.normal(60, 9, 80).round(1), "arm": RNG.choice(["a", "b"], 80)})
ETA = (X["age"].to_numpy() - 60) / 12
TIME = np.ceil(100 * RNG.exponential(np.exp(-ETA)))
SURVIVAL = {
    "days": np.minimum(TIME, 200),
    "status": 1 * (TIME <= 200),
    "site": RNG.choice([1, 2], 80),
}
GRADES = ["low", "medium", "high"]
TARGETS = {
    "negative_binomial": RNG.poisson(np.exp(1 + ETA) * RNG.gamma(0.7, 2, 80)),
    "gamma": (np.exp(ETA) * RNG.gamma(2, 500, 80)).round(2),
    "binomial": expit(2 * ETA + RNG.normal(size=80)).round(3),
    "ordinal": np.array(GRADES)[np.digitize(2 * ETA + RNG.logistic(size=80), [-1, 1])],
}
COX = ["--target", "days", "--event", "status"]


@pytest.fixture
def table(tmp_path):
    def write(**columns):
        X.assign(**columns).to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv"

    return write


def test_survival_from_file_to_risks(run, table, tmp_path):
    path, out, page = table(**SURVIVAL), tmp_path / "model.json", tmp_path / "fit.html"
    printed = run("fit", path, *COX, "--strata", "site", "--out", out, "--report", page).out
    assert "hazard ratio" in printed
    assert all(word in page.read_text() for word in ["Hazard ratio", "Harrell", "had the event"])
    y = np.column_stack([SURVIVAL["days"], SURVIVAL["status"]])
    expected = PriorCox().fit(X, y, strata=SURVIVAL["site"])
    risks = pd.read_csv(io.StringIO(run("predict", out, path, "--horizon", 30, 182.5).out))
    survival = expected.predict_survival(X, [30, 182.5], strata=SURVIVAL["site"])
    assert_allclose(risks[["risk_30", "risk_182.5"]], 1 - survival, atol=1e-9)
    assert_allclose(load(out).predict_survival(pd.read_csv(path), [30, 182.5]), survival, atol=1e-9)
    assert (
        "last follow-up, which is 200" in run("predict", out, path, "--horizon", 900, status=2).err
    )
    assert (
        "Published"
        in run("fit", path, *COX, "--prior", out, "--report", page).out + page.read_text()
    )
    scores = run("compare", path, *COX, "--strata", "site", "--train-sizes", 30, "--repeats", 1).out
    assert "C-index (standard error); higher is better" in scores


@pytest.mark.parametrize("family", TARGETS)
def test_a_family_from_file_to_report(run, table, tmp_path, family):
    y, page = TARGETS[family], tmp_path / "fit.html"
    flags = ["--order", *GRADES] if family == "ordinal" else ["--family", family]
    record = json.loads(run("fit", table(y=y), "--target", "y", "--json", *flags).out)
    expected = PriorRegressor(family=family)
    if family == "ordinal":
        expected, y = PriorClassifier(family=family), pd.Categorical(y, GRADES, ordered=True)
    assert_allclose(list(record["coef"].values()), expected.fit(X, y).coef_.ravel(), atol=1e-9)
    run(
        "fit",
        table(y=y),
        "--target",
        "y",
        "--theta",
        5,
        "--prior",
        "zero",
        "--report",
        page,
        *flags,
    )
    assert ("log loss" if family == "ordinal" else "deviance") in page.read_text()
    assert "atio" in page.read_text()


@pytest.mark.parametrize(
    ("columns", "flags", "advice"),
    [
        ({"y": TARGETS["negative_binomial"]}, ["--target", "y"], "--family negative_binomial"),
        (
            {"y": TARGETS["negative_binomial"]},
            ["--target", "y", "--family", "poisson"],
            "times as much",
        ),
        ({"y": TARGETS["gamma"]}, ["--target", "y"], "--family gamma"),
        ({"y": TARGETS["binomial"]}, ["--target", "y"], "--family binomial"),
        (SURVIVAL, ["--target", "days"], "--target days --event status"),
        (SURVIVAL, ["--target", "status"], "--target days --event status"),
        (SURVIVAL, [*COX, "--direction", "age=-"], "runs against its --direction"),
    ],
)
def test_a_better_choice_is_pointed_out(run, table, columns, flags, advice):
    assert advice in run("fit", table(**columns), *flags).err


def test_an_ordinary_target_gets_no_advice(run, table):
    assert (
        "--family"
        not in run("fit", table(y=50 + 5 * ETA + RNG.normal(size=80)), "--target", "y").err
    )


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        (SURVIVAL | {"days": -TIME}, COX, "row 2, column 'days'"),
        (SURVIVAL | {"status": 0}, COX, "no event"),
        (SURVIVAL | {"status": SURVIVAL["status"] + 1}, COX, "--positive"),
        ({"days": TIME, "censored": SURVIVAL["status"]}, [*COX[:3], "censored"], "--positive"),
        (SURVIVAL, [*COX, "--bayes"], "--bayes"),
        (SURVIVAL, ["--target", "days", "--strata", "site"], "needs --event"),
        ({"y": 100 * TARGETS["binomial"]}, ["--target", "y", "--family", "binomial"], "no share"),
        ({"y": ETA}, ["--target", "y", "--family", "gamma"], "not above 0"),
        (
            {"y": TARGETS["ordinal"]},
            ["--target", "y", "--order", "low", "high"],
            "leaves out 'medium'",
        ),
        ({"y": TARGETS["ordinal"]}, ["--target", "y", "--family", "ordinal"], "--order"),
    ],
)
def test_a_mistake_is_named(run, table, columns, flags, message):
    assert message in run("fit", table(**columns), *flags, status=2).err
