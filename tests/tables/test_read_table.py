"""An estimator that is fitted to what `read_table` returns is the command's model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

from robust_priors import InputError, PriorClassifier, PriorCox, PriorRegressor
from robust_priors.tables.interface import read_table

DATA = Path(__file__).parents[1] / "data"
CASES = DATA / "cases"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_file(text, encoding="utf-8"):
    Path("table.csv").write_text(text, encoding=encoding)
    return "table.csv"


@pytest.fixture
def check(run):
    def same_as_command(model, path, target, *flags):
        record = json.loads(run("fit", path, "--target", target, "--json", *flags).out)
        names = model.encoding_.feature_names if model.encoding_ else model.feature_names_in_
        assert dict(zip(names, model.coef_.ravel(), strict=True)) == pytest.approx(record["coef"])

    return same_as_command


def fitted(model, table, target, **arguments):
    return model.set_params(missing="impute").fit(
        table.drop(columns=target), table[target], **arguments
    )


@pytest.mark.parametrize(
    ("file", "target", "keywords", "flags"),
    [
        ("two-digit-birth-year/in.csv", "sbp", {}, []),
        ("merged-cells/in.xlsx", "response", {}, []),
        ("percent-xlsx-then-csv/mixed.xlsx", "score", {}, []),
        ("qualtrics-header-rows/in.csv", "Q3", {}, []),
        ("r-write-table/space.txt", "y", {}, []),
        ("missing-codes/in.csv", "sbp", {"na": ["age=999", -99]}, ["--na", "age=999", "-99"]),
        ("missing-codes/in.csv", "sbp", {"na": {"age": 999, "bmi": [-99]}, "missing": "drop"},
         ["--na", "age=999", "bmi=-99", "--missing", "drop"]),
        ("qualtrics-multi-select/in.csv", "score", {"categorical": "conditions"},
         ["--categorical", "conditions"]),
        ("thousands-points/data.csv", "time", {"decimal": ",", "drop": ["status"]},
         ["--decimal", ",", "--drop", "status"]),
    ],
)  # fmt: skip
def test_the_commands_regression(check, file, target, keywords, flags):
    table = read_table(str(CASES / file), target, **keywords)
    check(fitted(PriorRegressor(), table, target), CASES / file, target, *flags)


def test_a_table_with_every_flaw(check, caplog):
    clean = pd.read_csv(DATA / "clinic.csv").assign(ward="A")
    text = clean.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
    path = as_file("Relapse\n\n" + text.replace("north", "NORTH", 2) + "P041;50;1;north;;;;A\n")
    table = read_table(path, "Relapse")
    assert list(table) == [name for name in clean if name not in {"patient", "ward"}]
    assert (len(table), table["visit"].dtype.kind) == (39, "M")
    said = "'patient', which looks like an identifier", "'NORTH' as 'north'", "Dropped 2 row"
    assert all(words in caplog.text for words in said)
    check(fitted(PriorClassifier(), table, "relapse"), path, "relapse")


def test_value_labels_keep_the_order_of_their_codes(check):
    path = CASES / "spss-ordinal/undeclared.sav"
    for keywords, flags in [
        ({"na": 9}, ["--na", 9, "--family", "ordinal"]),
        ({"order": [1, 2, 9, 3, 4]}, ["--order", 1, 2, 9, 3, 4]),
    ]:
        table = read_table(path, "support", **keywords)
        check(fitted(PriorClassifier(family="ordinal"), table, "support"), path, "support", *flags)


def test_a_positive_class_that_sorts_first_is_pointed_out(check, caplog):
    table = pd.DataFrame({"x": range(20), "y": [0, 0, 1, 0] * 2 + [1, 1, 0] * 4})
    pyreadstat.write_sav(table, "study", variable_value_labels={"y": {0: "Control", 1: "Case"}})
    assert list(read_table("study", "y")["y"].cat.categories) == ["Control", "Case"]
    assert 'say positive="Case"' in caplog.text
    check(fitted(PriorClassifier(), read_table("study", "y", positive="Case"), "y"), "study", "y")


def test_survival(check):
    path = CASES / "thousands-points/data.csv"
    table = read_table(path, "time", event="status", positive=1, decimal=",")
    flags = "--event", "status", "--positive", 1, "--decimal", ","
    check(fitted(PriorCox(), table, ["time", "status"]), path, "time", *flags)


def test_a_repeating_identifier_is_no_predictor(check, caplog):
    path = CASES / "repeated-patient-id/in.csv"
    subject, *_, target = pd.read_csv(path)
    table = read_table(path, target)
    assert (subject in table, table.index.name) == (False, subject)
    assert f'groups="{subject}"' in caplog.text
    check(fitted(PriorClassifier(), table, target, groups=table.index), path, target)
    assert read_table(path, target, groups=subject)[subject].tolist() == table.index.tolist()


def test_a_row_without_an_identifier_is_a_subject_of_its_own():
    rows = "".join(f"{'' if row < 2 else row // 2},{row % 3},{row}\n" for row in range(14))
    path = as_file("patient,x,y\n" + rows)
    assert read_table(path, "y").index.nunique() == 8
    with pytest.raises(InputError, match="row 2, column 'patient': an empty cell names no group"):
        read_table(path, "y", groups="patient")


def test_rows_to_predict_keep_their_constant_columns():
    table = read_table(as_file("arm,x,y\na,1,1\nb,2,5\na,3,3\nb,0,3\n"), "y")
    model = fitted(PriorRegressor("zero", theta=0), table, "y")
    assert_allclose(model.predict(read_table(as_file("arm,x\nB,1\nB,4\n"))), [4, 7])


def test_an_identifier_can_be_kept():
    path = as_file("id,x,y\n" + "".join(f"{row},{row % 3},{row % 4}\n" for row in range(9)))
    assert list(read_table(path, "y")) == ["x", "y"]
    assert list(read_table(path, "y", keep="id")) == ["id", "x", "y"]


@pytest.mark.parametrize(
    ("text", "given", "keyword", "flag"),
    [
        ("x;y\n1,234;2\n3,456;4\n", {}, 'decimal=","', "--decimal ,"),
        ("x,y\n01/02/2024,2\n03/04/2024,4\n", {}, "day_first=False", "--no-day-first"),
        ("x,y\n" + "".join(f"13/01/{y:02},{y}\n" for y in range(0, 99, 5)), {},
         "earliest_year=", "--earliest-year"),
        ("x,y\n1,2\n3,4\nfive,6\n", {}, "in categorical", "in --categorical"),
        ("x,y\n1,2\n,4\n", {"missing": "error"}, 'missing="drop"', "--missing drop"),
        ("x,y\n1,2\n3,4\n", {"na": "z=1"}, 'na=["z=1"]', "--na z=1"),
        ("x,y\né,2\n3,4\n", {"encoding": "ascii"}, "in encoding", "in --encoding"),
        ("x,y\n1,a\n3,b\n", {"order": "a"}, "order leaves out", "--order leaves out"),
    ],
    ids=range(8),
)  # fmt: skip
def test_messages_name_keywords_in_python_and_flags_in_the_command(run, text, given, keyword, flag):
    with pytest.raises(InputError) as raised:
        read_table(as_file(text), "y", **given)
    assert (keyword in str(raised.value), "--" in str(raised.value)) == (True, False)
    flags = [word for name, value in given.items() for word in (f"--{name}", value)]
    assert flag in run("fit", "table.csv", "--target", "y", *flags, status=2).err


def test_an_estimator_names_the_keyword_too():
    with pytest.raises(InputError, match=r'read_table does, given decimal="\." or decimal=","'):
        PriorRegressor().fit(pd.DataFrame({"x": ["1,234", "2,345"]}), [1, 2])


@pytest.mark.parametrize("keyword", ["decimal", "day_first", "earliest_year", "missing"])
def test_a_keyword_is_checked(keyword):
    with pytest.raises(InputError, match=f"{keyword} must be"):
        read_table(as_file("x,y\n1,2\n"), **{keyword: "yes"})


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("x;y\n667;1\n1.456;2\n", "utf-8"),
        ("x;y\n667;1\n1.456;2\n", "utf-16"),
        ("x;y\n12.000;1\n1.456;2\n", "utf-8"),
        ("x;y\n667 €;1\n1.456 €;2\n", "utf-8"),
        ("x\ty\n667\t1\n1.456\t2\n", "utf-8"),
        ("x;y\n" + "667;1\n" * 30_000 + "1.456;2\n", "utf-8"),
    ],
    ids=range(6),
)
def test_points_that_may_mark_thousands_are_a_question(text, encoding):
    path = as_file(text, encoding)
    with pytest.raises(InputError, match="may be a fraction or thousands"):
        read_table(path, "y")
    assert [read_table(path, decimal=mark)["x"].iloc[-1] for mark in ",."] == [1456, 1.456]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x;y\n667;0.5\n1.456;2\n", 1.456),
        ("x;y\n0.667;1\n1.456;2\n", 1.456),
        ("x;y\n667;1.200.000\n1.456;2\n", 1456),
        ("x\ty\n2.125\t1\n1.456\t2\n", 1.456),
        ("x,y\n667,1\n1.456,2\n", 1.456),
    ],
    ids=range(5),
)
def test_points_that_the_table_explains(text, value):
    assert np.array(read_table(as_file(text), "y")["x"])[-1] == value


def test_a_prior_file_is_asked_nothing_that_no_flag_answers(run):
    Path("prior.csv").write_text("name;coef\nx;1.456\n")
    flags = "--target", "y", "--prior", "prior.csv", "--theta", "inf", "--json"
    printed = run("fit", as_file("x,y\n0,0\n1,2\n2,4\n"), *flags)
    assert json.loads(printed.out)["coef"] == {"x": 1.456}


@pytest.mark.parametrize("spelling", ["{}", "P{}", "{:03d}"])
def test_the_index_names_the_groups_of_the_commands_model(run, tmp_path, spelling):
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(1, 21), 3))
    table = pd.DataFrame(rng.normal(size=(60, 3)).round(2), columns=["a", "b", "y"])
    table = table.assign(y=table["y"] + table["a"], patient=list(map(spelling.format, ids)))
    table.to_csv(path := tmp_path / "visits.csv", index=False)
    record = json.loads(run("fit", path, "--target", "y", "--json").out)
    X = read_table(path, "y")
    y = X.pop("y")
    model = PriorRegressor(missing="impute").fit(X, y, groups="patient")
    assert model.roles_ == {"groups": "patient"}
    assert_allclose(model.coef_, list(record["coef"].values()), rtol=1e-10)
    assert_allclose(model.fit(X, y).coef_, list(record["coef"].values()), rtol=1e-10)
