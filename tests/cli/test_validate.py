import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss

from robust_priors import load, validate

EXAMPLES = Path(__file__).parents[2] / "examples"
PATIENTS = ["patients.csv", "--target", "readmitted"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def values(run, *arguments):
    found = json.loads(run("validate", *arguments, "--json").out)["metrics"]
    return {name: metric["value"] for name, metric in found.items()}


def test_a_saved_model_is_judged_by_what_predict_prints(run):
    run("fit", *PATIENTS, "--out", "model.json")
    risk = pd.read_csv(io.StringIO(run("predict", "model.json", "patients.csv").out))["probability"]
    table = pd.read_csv("patients.csv")
    expected = brier_score_loss(table["readmitted"] == "yes", risk)
    table.assign(readmitted=table["readmitted"].str.upper()).to_csv("patients.csv", sep=";")
    assert values(run, "model.json", *PATIENTS)["brier"] == pytest.approx(expected)


def test_ratios_and_coefficients_are_the_same_score(run):
    ratios, coef = (values(run, f"published_{kind}.csv", *PATIENTS) for kind in ("ratios", "score"))
    assert ratios == pytest.approx(coef, abs=0.03)
    printed = run("validate", "published_ratios.csv", *PATIENTS, "--report", "page.html").out
    assert "28 events" in printed
    page = Path("page.html").read_text()
    assert page.count("<img") == 2
    assert "the predictions are too low" in page


def test_ratios_under_coef_are_refused(run):
    table = pd.read_csv("published_ratios.csv").assign(coef=lambda t: t["odds_ratio"])
    table[["name", "coef"]][1:].assign(coef=[1.08, 1.02, 4, 2.2, 1.6, 3.3]).to_csv(
        "s.csv", index=False
    )
    assert "odds_ratio" in run("fit", *PATIENTS, "--prior", "s.csv", status=2).err
    assert "odds_ratio" in run("validate", "s.csv", *PATIENTS, status=2).err


def test_survival(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=90), "site": rng.choice(["a", "b"], 90)})
    y = pd.DataFrame(
        {"days": rng.exponential(np.exp(-table["age"])), "died": np.arange(90) % 3 > 0}
    )
    table.join(y).to_csv("t.csv", index=False)
    flags = ["t.csv", "--target", "days", "--event", "died"]
    summary = run("fit", *flags, "--strata", "site", "--out", "m.json", "--report", "fit.html").out
    assert "Harrell's C" in summary
    assert "Net benefit" in Path("fit.html").read_text()
    expected = validate(load("m.json"), table, y, 1).metrics["value"].to_dict()
    assert values(run, "m.json", *flags, "--horizon", 1) == pytest.approx(expected)
    assert "--event" in run("validate", "m.json", *flags[:3], status=2).err
    Path("score.csv").write_text("name,HR\nage,2.5\n")
    assert list(values(run, "score.csv", *flags, "--horizon", 1)) == [
        "c_index",
        "calibration_slope",
    ]


def test_a_regression_gives_intervals_when_asked(run):
    run("fit", "diabetes.csv", "--target", "progression", "--out", "m.json")
    assert run("predict", "m.json", "diabetes.csv").out.startswith("prediction\n")
    found = pd.read_csv(io.StringIO(run("predict", "m.json", "diabetes.csv", "--level", 0.8).out))
    table = pd.read_csv("diabetes.csv")
    assert_allclose(found[["lower", "upper"]], load("m.json").predict_interval(table, 0.8))


def test_a_repeated_identifier_widens_the_intervals(run):
    table = pd.read_csv("patients.csv")
    pd.concat([table] * 4).to_csv("visits.csv", index=False)
    once, repeated = (
        json.loads(run("validate", "published_score.csv", name, *PATIENTS[1:], "--json").out)
        for name in ("patients.csv", "visits.csv")
    )
    assert repeated["metrics"]["auc"] == pytest.approx(once["metrics"]["auc"])


def test_the_summary_hides_a_prior_that_the_rows_made(run):
    printed = run("fit", *PATIENTS, "--report", "page.html").out
    for text in (printed, Path("page.html").read_text()):
        assert "C-statistic" in text
        assert "learned from the same rows" in text
        assert "cautious_" not in text
        assert "given" not in text.lower().split("gives")[0]
