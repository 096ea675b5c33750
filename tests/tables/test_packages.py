"""Dates, durations and value labels of SPSS, Stata and SAS, from the numbers that they store."""

import json
import shutil
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robust_priors.tables.interface import read_table

CASES = Path(__file__).parents[1] / "data/cases"
SAV, DTA, XPT = pyreadstat.write_sav, pyreadstat.write_dta, pyreadstat.write_xport
DATES = [date(1959, 7, 1), date(2024, 1, 1), date(9999, 12, 31)]
SINCE_1960 = np.array([(day - date(1960, 1, 1)).days for day in DATES], float)
SINCE_1582 = np.array([(day - date(1582, 10, 14)).days for day in DATES], float)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(write, display, values):
    table = pd.DataFrame({"x": [*values, np.nan], "y": np.arange(len(values) + 1.0)})
    write(table, "study", variable_format={"x": display})
    return read_table("study", "y")["x"].to_numpy()


@pytest.mark.parametrize(
    ("write", "display", "values"),
    [
        *((SAV, name, SINCE_1582 * 86400) for name in ("DATE11", "EDATE10", "DATETIME20", "MOYR8")),
        *((DTA, name, SINCE_1960) for name in ("%td", "%tdDD/NN/CCYY", "%-tdMon_dd,_CCYY", "%d")),
        *((DTA, name, SINCE_1960 * 864e5) for name in ("%tc", "%tcDDmonCCYY_HH:MM")),
        *((XPT, name, SINCE_1960) for name in ("DATE9.", "date9", "YYMMDD10.", "WORDDATE18.")),
        *((XPT, name, SINCE_1960 * 86400) for name in ("DATETIME22.3", "E8601DT19.", "DTDATE9.")),
    ],
)
def test_dates_in_any_display_and_however_far(run, write, display, values):
    assert_array_equal(stored(write, display, values), np.array([*DATES, None], "datetime64[D]"))
    assert "'x' counts days" in run("fit", "study", "--target", "y").out
    assert read_table("study", "y", na="9999-12-31")["x"].isna().tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("display", "value", "first_day"),
    [
        ("%tw", 53, "1961-01-08"),
        ("%tmCCYY-NN", -1, "1959-12-01"),
        ("%tq", 6, "1961-07-01"),
        ("%th", 3, "1961-07-01"),
    ],
)
def test_statas_periods_are_their_first_days(display, value, first_day):
    assert_array_equal(stored(DTA, display, [value]), np.array([first_day, None], "datetime64[D]"))


@pytest.mark.parametrize(
    ("write", "display", "an_hour"),
    [
        (SAV, "TIME8", 3600),
        (SAV, "TIME11.2", 3600),
        (SAV, "DTIME11", 3600),
        (DTA, "%tcHH:MM:SS", 3.6e6),
        (XPT, "TIME8.", 3600),
        (XPT, "HHMM5", 3600),
    ],
)
def test_durations_count_days(write, display, an_hour):
    durations = stored(write, display, an_hour * np.array([6, 30, 240]))
    assert_allclose(durations, [0.25, 1.25, 10, np.nan])


def test_a_model_of_spelled_times_of_day_predicts_stored_ones(run):
    hours = np.tile([8, 12, 16, 20], 10)
    table = pd.DataFrame({"x": [f"{hour:02}:00:00" for hour in hours], "y": np.sin(hours)})
    table.to_csv("spelled.csv", index=False)
    SAV(table.assign(x=3600.0 * hours), "stored.sav", variable_format={"x": "TIME8"})
    run("fit", "spelled.csv", "--target", "y", "--family", "gaussian", "--out", "model.json")
    expected = run("predict", "model.json", "spelled.csv").out
    assert run("predict", "model.json", "stored.sav").out == expected


def test_numbers_under_a_dates_format_by_mistake_stay_numbers():
    assert_array_equal(stored(DTA, "%td", [2e12, 3e12]), [2e12, 3e12, np.nan])


@pytest.mark.parametrize("kind", ["iso", "day first", "xlsx", "parquet"])
def test_far_dates_in_other_files(kind):
    days = [date(1600, 2, 29), *DATES]
    table = pd.DataFrame({"x": days, "y": range(4)})
    if kind == "xlsx":
        times = [datetime(1900, 3, 1), *(datetime(*day.timetuple()[:3]) for day in DATES)]
        days[0] = date(1900, 3, 1)
        table.assign(x=pd.Series(times, dtype=object)).to_excel("study.xlsx", index=False)
    elif kind == "parquet":
        table.to_parquet("study.parquet")
    else:
        spelled = [f"{day:%d/%m/%Y}" if kind == "day first" else str(day) for day in days]
        table.assign(x=spelled).to_csv("study.csv", index=False)
    (path,) = Path().iterdir()
    assert_array_equal(read_table(path, "y")["x"].to_numpy(), np.array(days, "datetime64[D]"))


@pytest.mark.parametrize("display", ["SEXF", "SEXF.", "SEXF8.", "sexf8", "SEXF8.2"])
def test_a_sas_format_finds_its_labels_in_any_spelling(display):
    shutil.copy(CASES / "sas-catalog/formats.sas7bcat", "study.sas7bcat")
    XPT(pd.DataFrame({"sex": [2.0, 1]}), "study", variable_format={"sex": display})
    assert read_table("study")["sex"].tolist() == ["female", "male"]


def test_a_sas_data_set_beside_its_catalog():
    table = read_table(CASES / "sas-catalog/study.sas7bdat")
    assert (table["sex"].tolist(), table["day"].dt.year.tolist()) == (
        ["male", "female"],
        [1960, 9999],
    )


def test_an_answer_that_is_no_grade_is_a_question(run, caplog):
    path = CASES / "spss-ordinal/undeclared.sav"
    command = ["fit", path, "--target", "support", "--family", "ordinal", "--json"]
    message = run(*command, status=2).err
    assert all(words in message for words in ("9 (Don't know)", "--na support=9", "--order"))
    grades = ["None", "Little", "Some", "A lot"]
    assert '"A lot"\n  ]' in run(*command, "--na", "support=9").out
    assert '"Little",\n    "Don\'t know"' in run(*command, "--order", 1, 2, 9, 3, 4).out

    assert not read_table(path, "support")["support"].cat.ordered
    assert 'na=["support=9"]' in caplog.text
    ordered = read_table(path, "support", na=["support=9"])["support"]
    assert ordered.dtype == pd.CategoricalDtype(grades, ordered=True)


@pytest.mark.parametrize(
    ("codes", "labels", "asked"),
    [
        ([1, 2, 3, 4], ["low", "mid", "high", "Prefer not to say"], "y=4"),
        ([-1, 0, 1, 2], ["Refused", "low", "mid", "high"], "y=-1"),
        ([1, 2, 3, 98, 99], ["laag", "midden", "hoog", "weet niet", "geweigerd"], "y=98 y=99"),
        ([1, 2, 3, 4, 5, 8], ["worst", None, None, None, "best", "?!"], "y=8"),
        ([-2, -1, 0, 1, 2], ["no", "hardly", "neutral", "mostly", "yes"], None),
        ([0, 1, 2, 5, 10], ["none", "one", "two", "a few", "many"], None),
        ([1, 3, 5, 7, 9], ["e", "d", "c", "b", "a"], None),
        ([1, 2, 3, 4, 5], ["e", "d", None, "b", "a"], None),
    ],
)
def test_which_codes_are_grades(run, codes, labels, asked):
    named = {code: label for code, label in zip(codes, labels, strict=True) if label}
    table = pd.DataFrame({"x": range(4 * len(codes)), "y": codes * 4})
    SAV(table, "study", variable_value_labels={"y": named})
    command = ["fit", "study", "--target", "y", "--family", "ordinal", "--json"]
    if asked:
        assert f"--na {asked}." in run(*command, status=2).err
    else:
        classes = json.loads(run(*command).out)["classes"]
        assert classes == [named.get(code, str(code)) for code in codes]
