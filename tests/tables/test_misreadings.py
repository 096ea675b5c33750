"""Files that invite a wrong guess are read rightly, or stop with the flag that settles them."""

import gzip
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

from robust_priors import PriorRegressor, load

CASES = Path(__file__).parents[1] / "data/cases"
EXACT = ["--prior", "zero", "--theta", "0"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_file(table):
    if isinstance(table, Path):
        return table
    Path("table.csv").write_text(table, encoding="utf-8")
    return "table.csv"


@pytest.fixture
def fit(run):
    def fit_table(table, target="y", *flags, status=0):
        arguments = [as_file(table), "--target", target, "--json", "--out", "model.json", *flags]
        printed = run("fit", *arguments, status=status)
        return printed.err if status else json.loads(printed.out) | {"notices": printed.err}

    return fit_table


@pytest.fixture
def predict(run):
    def predict_table(table, *flags):
        printed = run("predict", "model.json", as_file(table), *flags)
        return pd.read_csv(io.StringIO(printed.out))["prediction"].to_numpy()

    return predict_table


def test_two_digit_years_lie_in_one_span(fit, predict):
    folder = CASES / "two-digit-birth-year"
    expected = fit(folder / "four-digit.csv", "sbp")["coef"]
    later = predict(folder / "new.csv")
    record = fit(folder / "in.csv", "sbp")
    assert record["coef"] == pytest.approx(expected)
    assert "as 1945 to 1994" in record["notices"]
    assert_allclose(predict(folder / "new.csv"), later)
    assert_allclose(predict("dob,bmi\n15 Mar 1950,27\n15-Mar-90,27\n"), later)


def test_two_digit_years_of_a_whole_century_are_a_question(fit):
    table = "born,y\n" + "".join(f"13/01/{year % 100:02},{year}\n" for year in range(1925, 2020, 5))
    assert "--earliest-year" in fit(table, status=2)
    coef = fit(table, "y", "--earliest-year", "1925", *EXACT)["coef"]
    assert coef["born"] == pytest.approx(1 / 365.25, rel=1e-4)


def test_a_percentage_is_the_same_in_a_workbook_and_its_csv(fit, predict):
    folder = CASES / "percent-xlsx-then-csv"
    expected = fit(folder / "same-sheet.csv", "score")["coef"]
    for name in ("mixed.xlsx", "train.xlsx"):
        assert fit(folder / name, "score")["coef"] == pytest.approx(expected)
    assert predict(folder / "same-sheet.csv")[0] == pytest.approx(38.5, abs=0.2)


def test_the_decimal_mark_and_date_order_are_remembered(fit, predict):
    fit("x;day;y\n1.234;13/01/2024;2,5\n2.500;02/03/2024;4\n7.000;05/04/2024;1\n", "y", *EXACT)
    expected = predict("x,day\n5500,2024-02-01\n")
    assert_allclose(predict("x;day\n5.500;01/02/2024\n"), expected)
    frame = pd.DataFrame({"x": ["5.500"], "day": ["01/02/2024"]})
    assert_allclose(load("model.json").predict(frame), expected)
    # What the new file shows counts for more.
    assert_allclose(predict("x;day\n5500.0;02/01/2024\n3000.5;02/13/2024\n")[0], expected)


@pytest.mark.parametrize("separator", ",\t")
def test_lists_of_answers_are_no_fractions(fit, separator):
    table = pd.read_csv(CASES / "qualtrics-multi-select/in.csv").to_csv(sep=separator, index=False)
    assert "list of answers" in fit(table, "score", status=2)
    assert "conditions=1,2" in fit(table, "score", "--categorical", "conditions")["coef"]


def test_a_merged_cell_holds_in_each_of_its_rows(fit):
    table = pd.read_excel(CASES / "merged-cells/in.xlsx").ffill()
    expected = PriorRegressor().fit(table.drop(columns="response"), table["response"]).coef_
    assert_allclose([*fit(CASES / "merged-cells/in.xlsx", "response")["coef"].values()], expected)


def workbook(rows, hidden=()):
    book = openpyxl.Workbook()
    for row in hidden:
        book.active.append(row)
    sheet = book.create_sheet() if hidden else book.active
    for row in rows:
        sheet.append(row)
    if hidden:
        book.active, book.worksheets[0].sheet_state = 1, "hidden"
    book.save("book.xlsx")
    return Path("book.xlsx")


@pytest.mark.parametrize("result", [b"<v/>", b"<v>0</v>"])
def test_a_formula_without_a_result_gets_a_message(fit, result):
    path = workbook([["x", "y", "twice"], *([i, i % 3, f"=2*A{i + 2}"] for i in range(9))])
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            for empty in (b"<v />", b"<v></v>", b"<v/>"):
                content = content.replace(empty, result)
            archive.writestr(name, content)
    message = fit(path, status=2)
    assert "row 2, column 'twice'" in message
    assert "formula without a result" in message
    assert list(fit(path, "y", "--drop", "twice")["coef"]) == ["x"]


def test_a_hidden_sheet_is_passed_over(fit):
    path = workbook([["x", "y"], [0, 0], [1, 2], [2, 4]], [["x", "y"], [0, 0], [1, 7], [2, 14]])
    assert fit(path, "y", *EXACT)["coef"] == pytest.approx({"x": 2})


def test_a_parquet_index_and_category_are_columns(fit):
    table = pd.DataFrame({"x": range(6), "stage": pd.Categorical(list("aAbaAa")), "y": range(6)})
    table.set_index("x").to_parquet("table.parquet")
    assert list(fit(Path("table.parquet"))["coef"]) == ["x", "stage=A", "stage=b"]


def test_numbers_among_marks_never_become_levels(fit):
    path = CASES / "below-detection-limit/in.csv"
    assert "row 2, column 'troponin': '<0.5' is not a number" in fit(path, "stay", status=2)
    assert "troponin" in fit(path, "stay", "--na", "<0.5")["coef"]
    with pytest.raises(ValueError, match=r"'<0\.5' is not a number"):
        PriorRegressor().fit(pd.read_csv(path), np.arange(80))
    assert "'ND' is not" in fit("x,y\n" + "ND,1\nND,2\n" * 9 + "0.7,3\n1.2,4\n", status=2)


@pytest.mark.parametrize("mark", [".a", "#NULL!", "."])
def test_a_packages_marks_for_missing_are_empty(fit, mark):
    record = fit("x,y\n" + f"{mark},2\n" * 9 + "1,1\n3,3\n", "y", *EXACT)
    assert record["coef"] == pytest.approx({"x": 1})


def test_codes_for_missing_are_named_and_then_remembered(fit, predict):
    path = CASES / "missing-codes/in.csv"
    notices = fit(path, "sbp")["notices"]
    assert all(words in notices for words in ("'age' has 999 in row 7", "-99 in row", "--na"))
    table = pd.read_csv(path, na_values=[999, -99])
    model = PriorRegressor(missing="impute").fit(table[["age", "bmi"]], table["sbp"])
    fit(path, "sbp", "--na", "age=999", "-99")
    assert_allclose(predict(path), model.predict(table))
    assert_allclose(load("model.json").predict(pd.read_csv(path)), model.predict(table))


def test_a_code_for_missing_in_the_target(fit):
    path = CASES / "missing-codes/target-1-2-9.csv"
    assert "'diabetes' has 9 in row 5" in fit(path, "diabetes")["notices"]
    assert fit(path, "diabetes", "--na", "9")["classes"] == [1, 2]


@pytest.mark.parametrize(
    ("levels", "flags"),
    [
        (["AA", "Aa", "aa"], []),
        (["+", "++", "-"], []),
        (["EU", "APAC", "NA"], []),
        (["good", "poor", "average"], []),
        (["north", "North", "n/a"], ["--categorical", "x"]),
        (["a", "b", "Total"], ["--categorical", "x"]),
    ],
)
def test_real_labels_stay(fit, predict, levels, flags):
    first, second, last = levels
    table = "x,y\n" + f"{first},1\n{second},5\n{first},1\n" * 3 + f"{last},4\n"
    assert fit(table, "y", *EXACT, *flags)["coef"] == pytest.approx(
        {f"x={second}": 4, f"x={last}": 3}
    )
    assert_allclose(predict("x,z\n" + "".join(f"{level},0\n" for level in levels)), [1, 5, 4])


@pytest.mark.parametrize(
    "cells", ["M m F f M F m f", "east EAST west East west west NA -", "yes no Y N NA no yes ?"]
)
def test_slips_of_case_and_marks_of_gaps_are_no_labels(fit, cells):
    table = "x,y\n" + "".join(f"{cell},{y}\n" for y, cell in enumerate(cells.split() * 3))
    assert len(fit(table)["coef"]) == 1


@pytest.mark.parametrize("name", ["in.csv", "labels.csv"])
def test_a_surveys_extra_header_rows(fit, name):
    path = CASES / "qualtrics-header-rows" / name
    record = fit(path, "Q3")
    assert record["n_rows"] == 40
    assert (
        record["coef"] == fit(pd.read_csv(path, skiprows=[1, 2]).to_csv(index=False), "Q3")["coef"]
    )


@pytest.mark.parametrize("name", ["space.txt", "tab.tsv"])
def test_rows_that_r_has_named(fit, name):
    clean = pd.read_csv(CASES / "r-write-table/tab.tsv", sep="\t").to_csv(index=False)
    assert fit(CASES / "r-write-table" / name)["coef"] == fit(clean)["coef"]


def test_a_gzipped_file(fit):
    Path("table.gz").write_bytes(gzip.compress(b"x,y\n0,0\n1,2\n2,4\n"))
    assert fit(Path("table.gz"), "y", *EXACT)["coef"] == pytest.approx({"x": 2})


def test_a_column_named_like_an_intercept_keeps_its_name(fit):
    Path("prior.csv").write_text("name,coef\ncons,3\nIntercept,7\n")
    record = fit("cons,y\n0,0\n1,2\n2,4\n", "y", "--prior", "prior.csv", "--theta", "inf")
    assert record["coef"] == {"cons": 3}


STUDY = pd.DataFrame(
    {
        "age": [40.0, 51, 999, 63, 47, 58, 70, 35],
        "smoking": [1.0, 2, 3, 1, 9, 2, 1, 3],
        "pain": [1.0, 3, 5, 2, 4, 1, 2, 5],
        "seen": pd.date_range("2024-01-05", periods=8, freq="9D"),
        "y": [3.0, 5, 9, 4, 6, 7, 5, 8],
    }
)
LEVELS = {1: "never", 2: "former", 3: "current"}
PLAIN = STUDY.assign(
    age=STUDY["age"].mask(STUDY["age"] == 999), smoking=STUDY["smoking"].map(LEVELS)
)


def spss(path):
    labels = {"smoking": LEVELS | {9: "unknown"}, "pain": {1: "none", 5: "worst"}}
    missing = {"age": [999], "smoking": [9]}
    pyreadstat.write_sav(STUDY, path, variable_value_labels=labels, missing_ranges=missing)


def stata(path):
    smoking = pd.Categorical(PLAIN["smoking"], LEVELS.values())
    PLAIN.assign(smoking=smoking).to_stata(path, write_index=False, convert_dates={"seen": "td"})


def sas(path):
    pyreadstat.write_xport(PLAIN, path)


@pytest.mark.parametrize("write", [spss, stata, sas])
def test_a_statistics_packages_file_gives_the_result_of_its_labels(fit, predict, write):
    expected = fit(PLAIN.to_csv(index=False))["coef"]
    write("study")
    assert fit(Path("study"))["coef"] == pytest.approx(expected)
    assert_allclose(predict(Path("study")), predict(PLAIN.to_csv(index=False)))
    Path("study").write_bytes(Path("study").read_bytes()[:150])
    assert "not an intact" in fit(Path("study"), status=2)


def test_value_labels_keep_their_codes(fit, predict):
    table = STUDY[["smoking"]].assign(y=[0, 1, 1, 0, 1, 0, 0, 1])
    labels = {"smoking": LEVELS | {9: "Refused"}, "y": {0: "Control", 1: "Case"}}
    pyreadstat.write_sav(table, "study", variable_value_labels=labels)
    record = fit(Path("study"), "y", "--na", "refused", "--reference", "smoking=3")
    assert record["classes"] == ["Control", "Case"]
    assert list(record["coef"]) == ["smoking=former", "smoking=never"]
    assert list(predict(table.to_csv(index=False))) == list(predict(Path("study")))


@pytest.mark.parametrize(
    ("code", "values"), [(999, range(20, 65)), (99, [1, 2, 3] * 15), (-1, range(20, 65))]
)
def test_a_code_is_named_in_any_share_of_the_rows(fit, code, values):
    table = pd.DataFrame({"x": [*values, *[code] * 15], "y": np.arange(60) % 7})
    assert f"'x' has {code} in row 47" in fit(table.to_csv(index=False))["notices"]


def test_answers_in_click_order_beside_decimal_points(fit):
    assert "list of answers" in fit('x,y\n"2,1",1.5\n3,2\n"3,1",2.5\n1,4\n', status=2)


@pytest.mark.parametrize(("flags", "value"), [([], 2037), (["--decimal", ","], 2.037)])
def test_a_quoted_comma_is_read_again_as_it_was(fit, predict, flags, value):
    table = 'x,y\n"1,000",1\n"2,037",2\n"3,074",3\n'
    assert fit(table, "y", *EXACT, *flags)["coef"]["x"] * value == pytest.approx(2037 / 1037)
    assert_allclose(predict(table), [1, 2, 3])
    assert_allclose(load("model.json").predict(pd.read_csv("table.csv")), [1, 2, 3])


def test_rs_na_beside_capitals_is_a_gap(fit):
    assert list(fit("x,y\n" + "CT,1\nMRI,2\nCT,3\nNA,4\n" * 3)["coef"]) == ["x=MRI"]
