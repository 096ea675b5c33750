"""The commands on tables with slips, counts, weights and repeated subjects."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

CASES = Path(__file__).parents[1] / "data/cases"
PATIENTS = pd.read_csv(CASES / "repeated-patient-id/in.csv")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gain_over_no_predictors(report="report.html"):
    found = re.search(r"using no predictors: .* was (\d+)% (\w+)", Path(report).read_text())
    return int(found[1]) * (1 if found[2] == "lower" else -1)


def test_a_gross_cell_is_named_by_its_row_in_the_file(run):
    table = pd.read_csv(Path(__file__).parents[2] / "examples/diabetes.csv")
    table.loc[17, "bmi"] = 9999
    table[:300].to_csv("train.csv", index=False)
    table[300:].to_csv("test.csv", index=False)
    notices = run("fit", "train.csv", "--target", "progression", "--out", "m.json").err
    assert notices.count("9999") == notices.count("'bmi' has 9999 in row 19") == 1
    predicted = pd.read_csv(io.StringIO(run("predict", "m.json", "test.csv").out))
    assert r2_score(table["progression"][300:], predicted) >= 0.43


def test_counts_give_the_model_and_the_verdict_of_their_rows(run):
    common = ["--target", "responded", "--json", "--report", "report.html"]
    expanded = run("fit", CASES / "aggregated-binomial/expanded.csv", *common)
    gain = gain_over_no_predictors()
    counted = run("fit", CASES / "aggregated-binomial/counts.csv", *common, "--sample-weight=count")
    assert "counts, of 600 observations" in counted.err
    assert json.loads(counted.out)["coef"] == pytest.approx(
        json.loads(expanded.out)["coef"], rel=0.03
    )
    assert gain_over_no_predictors() == pytest.approx(gain, abs=1)
    assert "Better than using no predictors" in Path("report.html").read_text()


def test_compare_draws_counted_observations(run):
    losses = []
    for arguments in (["expanded.csv"], ["counts.csv", "--sample-weight", "count"]):
        path = CASES / "aggregated-binomial" / arguments[0]
        common = ["--target", "responded", "--train-sizes", 200, "--repeats", 5, "--out", "r.csv"]
        run("compare", path, *arguments[1:], *common)
        losses.append(pd.read_csv("r.csv").query("metric == 'log_loss'")["value"].mean())
    assert losses[0] == pytest.approx(losses[1], abs=0.02)


def test_survey_weights_are_relative_aloud_unless_overruled(run):
    def fit(name, *flags):
        path = CASES / "whole-number-weights" / name
        printed = run("fit", path, "--target", "y", "--sample-weight", "w", "--json", *flags)
        return json.loads(printed.out)["coef"], printed.err

    coef, notice = fit("in.csv")
    assert coef == pytest.approx(fit("plus-0.01.csv")[0], rel=1e-4)
    assert "relative weights, worth 36 observations" in notice
    assert "as counts" in fit("in.csv", "--weight-kind", "counts")[1]


@pytest.mark.parametrize(
    ("table", "notice"),
    [
        (PATIENTS, "'patient_id', which looks like an identifier. Its values are the groups"),
        (PATIENTS.assign(patient_id="P" + PATIENTS["patient_id"].astype(str)), "are the groups"),
        (
            PATIENTS.iloc[:, 1:].assign(who=[f"S{i // 5 + 1:02}" for i in range(100)]),
            "'who', which looks like an identifier. Its values are the groups",
        ),
        (PATIENTS.iloc[:, 1:].assign(study_no=PATIENTS["patient_id"]), "'study_no', which looks"),
        (PATIENTS.iloc[:, 1:].assign(name=np.repeat([*"abcdefghijklmnopqrst"], 5)), "the groups"),
        (PATIENTS.iloc[:, 1:], "The 100 rows are 20 sets of rows too alike for chance"),
        (pd.concat([PATIENTS.iloc[::5, 1:]] * 2), "The 40 rows are 20 sets"),
    ],
)
def test_repeated_subjects_show_no_skill_on_noise(run, table, notice):
    table.to_csv("t.csv", index=False)
    printed = run("fit", "t.csv", "--target", "relapse", "--json", "--report", "report.html")
    assert notice in printed.err
    assert all(name.startswith("lab") for name in json.loads(printed.out)["coef"])
    assert gain_over_no_predictors() < 5
    run("compare", "t.csv", "--target=relapse", "--train-sizes=24", "--repeats=4", "--out=r.csv")
    assert pd.read_csv("r.csv").query("metric == 'log_loss'")["value"].min() > 0.5


@pytest.mark.parametrize("name", ["visit_no", "site_id", "case", "child"])
def test_a_few_repeated_codes_are_no_subjects(run, name):
    PATIENTS.assign(**{name: np.arange(100) % 6}).to_csv("t.csv", index=False)
    assert name in json.loads(run("fit", "t.csv", "--target", "relapse", "--json").out)["coef"]


def test_signs_for_the_other_class_are_pointed_out(run):
    common = ["fit", CASES / "aggregated-binomial/expanded.csv", "--target", "responded"]
    assert not run(*common, "--direction", "dose=+").err
    assert "If it predicts 'yes'" in run(*common, "--direction", "dose=+", "--positive", "no").err
    assert "'sex=m' clearly runs against" in run(*common, "--direction", "dose=+", "sex=m=-").err
