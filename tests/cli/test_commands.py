import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import make

from robust_priors import PriorClassifier, PriorRegressor, load, save

CLINIC = Path(__file__).parents[1] / "data/clinic.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(CLINIC, tmp_path)


@pytest.fixture
def table():
    X, y = make(p=3)
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y)
    table.to_csv("table.csv", index=False)
    return table


def read(printed):
    return pd.read_csv(io.StringIO(printed.out), skip_blank_lines=False)


def fitted(run, *arguments):
    return json.loads(run("fit", *arguments, "--json").out)


def test_twenty_applicants_predict_the_other_480(run, shared):
    rows = pd.read_csv(next((shared / "data/admissions").glob("*.csv")))
    rows[:20].to_csv("train.csv", index=False)
    rows.iloc[20:, ::-1].to_csv("test.csv", index=False)
    run(
        "fit", "train.csv", "--target", "Chance of Admit", "--drop", "Serial No.", "--out", "m.json"
    )
    predictions = read(run("predict", "m.json", "test.csv"))["prediction"]
    assert np.corrcoef(predictions, rows.iloc[20:, -1])[0, 1] >= 0.87


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("", {}),
        (
            "--direction a=+ B=- --cv 4 --random-state 3",
            {"directions": [1, -1, 0], "cv": 4, "random_state": 3},
        ),
        (
            "--prior tallying --theta inf --no-standardize",
            {"prior": "tallying", "theta": np.inf, "standardize": False},
        ),
        (
            "--prior zero take-the-best --theta 1 9 --select 1se",
            {"prior": ["zero", "take_the_best"], "theta": [1, 9], "select": "1se"},
        ),
        (
            "--penalty-factor a=0 --no-fit-intercept",
            {"penalty_factor": [0, 1, 1], "fit_intercept": False},
        ),
    ],
)
def test_fit_and_predict_equal_the_library(run, table, flags, settings):
    model = PriorRegressor(**settings).fit(table[list("abc")], table["y"])
    record = fitted(run, "table.csv", "--target", "y", "--out", "m.json", *flags.split())
    assert (record["n_rows"], record["intercept"]) == (60, pytest.approx(model.intercept_))
    assert record["coef"] == pytest.approx(dict(zip("abc", model.coef_, strict=True)))
    table[list("cba")].rename(columns=str.upper).to_csv("new.csv", index=False)
    run("predict", "m.json", "new.csv", "--out", "p.csv")
    assert_allclose(pd.read_csv("p.csv")["prediction"], model.predict(table[list("abc")]))


def test_weights_and_groups_come_from_columns(run, table):
    table.assign(w=np.arange(60) % 3, g=np.arange(60) // 5).to_csv("table.csv", index=False)
    model = PriorRegressor().fit(
        table[list("abc")], table["y"], np.arange(60) % 3, groups=np.arange(60) // 5
    )
    record = fitted(run, "table.csv", "--target", "y", "--sample-weight", "w", "--groups", "g")
    assert list(record["coef"].values()) == pytest.approx(model.coef_)


def test_text_dates_gaps_and_identifiers(run):
    printed = run("fit", "clinic.csv", "--target", "relapse", "--out", "m.json")
    assert "Classification of 'relapse' on 39 rows" in printed.out
    assert "log odds of 'yes'" in printed.out
    for notice in ("'patient', which looks like an identifier", "Dropped 1 row", "Imputed 3 empty"):
        assert notice in printed.err

    rows = pd.read_csv("clinic.csv").dropna(subset="relapse")
    X = (
        rows[["age", "dose"]]
        .assign(
            **{
                f"site={level}": (rows["site"] == level).where(rows["site"].notna())
                for level in ("east", "south")
            },
            **{"smoker=yes": rows["smoker"] == "yes"},
            visit=(pd.to_datetime(rows["visit"]) - pd.Timestamp(0)).dt.days,
        )
        .astype(float)
    )
    model = PriorClassifier(missing="impute").fit(X, rows["relapse"])
    pd.testing.assert_frame_equal(load("m.json").summary(), model.summary())
    predictions = read(run("predict", "m.json", "clinic.csv"))
    assert len(predictions) == 40
    assert_allclose(predictions["probability"][rows.index], model.predict_proba(X)[:, 1])


def test_an_unseen_level_is_reported_and_imputed(run):
    run("fit", "clinic.csv", "--target", "relapse", "--out", "m.json")
    pd.read_csv("clinic.csv").iloc[[0, 0]].assign(site=["moon", None]).to_csv("new.csv")
    printed = run("predict", "m.json", "new.csv")
    assert "'moon'" in printed.err
    assert read(printed)["probability"].nunique() == 1


def test_missing_drop_and_error(run):
    assert (
        fitted(run, "clinic.csv", "--target", "relapse", "--missing", "drop", "--out", "m.json")[
            "n_rows"
        ]
        == 36
    )
    assert read(run("predict", "m.json", "clinic.csv"))["probability"].isna().sum() == 3
    assert (
        "row 5, column 'age'"
        in run("fit", "clinic.csv", "--target", "relapse", "--missing", "error", status=2).err
    )


def test_the_target_decides_the_task_unless_overruled(run, table):
    table.assign(y=(table["y"] > 2) * 1).to_csv("two.csv", index=False)
    assert fitted(run, "two.csv", "--target", "y")["classes"] == [0, 1]
    assert fitted(run, "two.csv", "--target", "y", "--family", "gaussian")["task"] == "regression"
    sites = fitted(run, "clinic.csv", "--target", "site", "--out", "m.json")
    assert list(sites["intercept"]) == ["east", "north", "south"]
    assert_allclose(read(run("predict", "m.json", "clinic.csv")).iloc[:, 2:].sum(axis=1), 1)
    assert "(intercept)" in run("fit", "clinic.csv", "--target", "site").out
    assert fitted(run, "clinic.csv", "--target", "site", "--positive", "EAST")["classes"] == [
        "not east",
        "east",
    ]


def test_a_saved_model_as_prior_follows_the_positive_class(run):
    common = ["clinic.csv", "--target", "relapse"]
    earlier = fitted(run, *common, "--out", "m.json")["coef"]
    flipped = fitted(run, *common, "--prior", "m.json", "--positive", "no")
    assert flipped["classes"] == ["yes", "no"]
    assert flipped["prior_coef"] == {name: -value for name, value in earlier.items()}


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ("Site = North,0.5\nsite=south,2\n", {"site=north": 0.5, "site=south": 2}),
        (
            "site=north,0.5\nsite=south,2\nsite=east,1\nsite=west,7\n",
            {"site=east": 0.5, "site=south": 1.5, "site=west": 6.5},
        ),
    ],
)
def test_a_table_as_prior_sets_the_reference_level(run, levels, expected):
    Path("prior.csv").write_text(f"name,coef\nIntercept,-3\nAGE,0.04\nsmoker,0.7\n{levels}")
    record = fitted(
        run, "clinic.csv", "--target", "relapse", "--prior", "prior.csv", "--theta", "inf"
    )
    assert record["coef"] == {"age": 0.04, "dose": 0, "visit": 0, "smoker=yes": 0.7} | expected


def test_a_prior_that_spells_levels_otherwise_is_refused(run):
    Path("prior.csv").write_text("name,coef\nsite=N,1\nsite=south,2\n")
    printed = run("fit", "clinic.csv", "--target", "relapse", "--prior", "prior.csv", status=2)
    assert "names 'N' as a level of 'site'" in printed.err


def test_a_prior_that_names_levels_makes_numbers_labels(run, table):
    table.assign(a=np.arange(60) % 3).to_csv("table.csv", index=False)
    Path("prior.csv").write_text("name,coef\na=1,0.5\na=2,3\n")
    record = fitted(run, "table.csv", "--target", "y", "--prior", "prior.csv")
    assert record["prior_coef"] == {"a=1": 0.5, "a=2": 3, "b": 0, "c": 0}


def test_a_prior_for_the_other_class_is_pointed_out(run):
    Path("prior.csv").write_text("name,coef\nage,0.05\n")
    common = ["fit", "clinic.csv", "--target", "relapse", "--prior", "prior.csv"]
    assert "--positive" not in run(*common).err
    assert "If it predicts 'yes'" in run(*common, "--positive", "no").err


def test_a_model_saved_from_python_predicts_a_table(run, table):
    model = PriorRegressor().fit(table[list("abc")], table["y"])
    save(model, "m.json")
    assert_allclose(
        read(run("predict", "m.json", "table.csv"))["prediction"], model.predict(table[list("abc")])
    )


@pytest.mark.parametrize(
    "flags", [[], ["--paired"], ["--prior", "prior.csv", "--direction", "a=+"]]
)
def test_compare(run, table, flags):
    Path("prior.csv").write_text("name,coef\na,1\n")
    printed = run(
        "compare",
        "table.csv",
        "--target",
        "y",
        "--train-sizes",
        12,
        20,
        "--repeats",
        2,
        "--out",
        "r.csv",
        *flags,
    )
    results = pd.read_csv("r.csv")
    assert set(results["train_size"]) == {12, 20}
    assert ("given_recalibrated" in set(results["model"])) == ("--prior" in flags)
    assert printed.out.splitlines()[-1].startswith("Least ")


def test_users_text_stays_text(run, table):
    table.rename(columns={"a": "[bold]\x1b[2J"}).assign(y=["=cmd()", "-1"] * 30).to_csv(
        "t.csv", index=False
    )
    printed = run("fit", "t.csv", "--target", "y", "--out", "m.json")
    assert "[bold]\\x1b[2J" in printed.out
    assert set(read(run("predict", "m.json", "t.csv"))["prediction"]) == {"'=cmd()", "-1"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit table.csv", "--target"),
        ("fit absent.csv --target y", "absent.csv: No such file"),
        ("fit clinic.csv --target relaps", "Did you mean 'relapse'"),
        ("fit clinic.csv --target relapse --direction agee=+", "Did you mean 'age'"),
        ("fit clinic.csv --target relapse --direction age=up", "must be + or -"),
        ("fit clinic.csv --target relapse --positive maybe", "has no class 'maybe'"),
        ("fit table.csv --target y --prior talying", "Did you mean 'tallying'"),
        ("fit table.csv --target y --drop a b c", "no column left"),
        ("fit table.csv --target y --theta -1", "theta must be"),
        ("fit table.csv --target y --out ./table.csv", "is an input"),
        ("fit table.csv --target y --out nowhere/m.json", "no folder nowhere"),
        ("fit table.csv --target y --report table.csv", "is an input"),
        ("compare table.csv --target y --out r --report r", "both named"),
        ("predict table.csv table.csv", "not a model file"),
        ("compare table.csv --target y --train-sizes 600", "from 4 to 59"),
    ],
)
def test_a_mistake_exits_2_with_a_message(run, table, arguments, message):
    printed = run(*arguments.split(), status=2)
    assert message in printed.err
    assert not printed.out
