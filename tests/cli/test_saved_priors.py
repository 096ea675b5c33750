"""What a model that the command saved hands on: to a later fit as its prior, and to Python."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from robust_priors import hold_out, load

TABLE = pd.read_csv(Path(__file__).parents[1] / "data/trial.csv")
RATES = ["t.csv", "--target", "visits", "--drop", "grade", "days", "died"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)


def test_a_priors_family_and_exposure_carry_over(run):
    run("fit", *RATES, "--exposure", "years", "--out", "m.json")
    plain = run("fit", *RATES, "--prior", "m.json", "--json")
    assert "As in the prior's own fit: --family poisson --exposure years." in plain.err
    assert plain.out == run("fit", *RATES, "--prior=m.json", "--exposure=years", "--json").out
    assert "years" not in json.loads(plain.out)["coef"]
    TABLE.drop(columns="years").to_csv("t.csv", index=False)
    assert "--exposure" in run("fit", *RATES, "--prior", "m.json", status=2).err


@pytest.mark.parametrize(
    ("earlier", "later", "message"),
    [
        ("--target years", "--target died", "a gaussian model, whose coefficients are slopes"),
        ("--target died", "--target years", "a nominal model"),
        ("--target visits --family poisson", "--target visits --family gaussian", "log ratios"),
        ("--target days --event died", "--target days", "--event"),
    ],
)
def test_a_prior_on_another_scale_is_refused(run, earlier, later, message):
    unused = [name for name in TABLE if name not in {"age", *earlier.split()}]
    run("fit", "t.csv", *earlier.split(), "--drop", *unused, "--out", "m.json", "--json")
    assert message in run("fit", "t.csv", *later.split(), "--prior", "m.json", status=2).err


def test_a_loaded_model_is_refitted_with_its_exposure_and_codes(run):
    table = TABLE.drop(columns=["grade", "days", "died"]).assign(stage=np.arange(40) % 3)
    table.loc[[3, 9], "age"] = 999
    table.to_csv("t.csv", index=False)
    flags = ["--exposure", "years", "--na", 999, "--categorical", "stage", "--out", "m.json"]
    run("fit", *RATES[:3], *flags, "--json")
    saved, model = load("m.json"), load("m.json")
    for _ in range(2):
        pd.testing.assert_frame_equal(model.fit(table, table["visits"]).summary(), saved.summary())
    assert_allclose(model.predict(table), saved.predict(table))


def test_python_repeats_the_commands_test_of_a_positive_class(run):
    flags = ["--target", "arm", "--positive", "a", "--drop", "grade", "--out", "m.json"]
    printed, model = run("fit", "t.csv", *flags).out, load("m.json")
    auc = hold_out(model, TABLE, TABLE["arm"]).metrics.loc["auc", "value"]
    assert f"C-statistic is {auc:.2f}" in printed
    assert model.fit(TABLE.drop(columns="grade"), TABLE["arm"]).classes_.tolist() == ["b", "a"]


def test_messages_name_flags(run):
    printed = run("fit", *RATES, "--sample-weight", "days", "--direction", "age=-")
    assert "say --weight-kind counts" in printed.err
    assert "use --bounds" in printed.err
    assert "--l1-ratio must be" in run("fit", *RATES, "--l1-ratio", 2, status=2).err
