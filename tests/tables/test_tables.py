"""A table as people save it gives the clean table's result, or a message that names the cause."""

import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from robust_priors.tables.cells import Cells
from robust_priors.tables.reader import read_file

CLEAN = pd.read_csv(Path(__file__).parents[1] / "data/clinic.csv").rename(columns={"age": "âge"})
DATES = pd.to_datetime(CLEAN["visit"])


def text(table=CLEAN, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


@pytest.fixture
def fit(run, tmp_path):
    def fit_content(content, *flags, target="relapse", status=0):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        printed = run("fit", path, "--target", target, "--json", *flags, status=status)
        return printed.err if status else json.loads(printed.out)

    return fit_content


def workbook():
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        pd.DataFrame({"Notes": ["none"]}).to_excel(writer, sheet_name="About")
        CLEAN.assign(visit=DATES).to_excel(
            writer, sheet_name="Data", startrow=2, startcol=1, index=False
        )
    return buffer.getvalue()


SPELLINGS = {
    "tabs": lambda: text(sep="\t"),
    "bars": lambda: text(sep="|"),
    "decimal commas": lambda: text(sep=";", decimal=","),
    "quoted decimal commas": lambda: text(decimal=","),
    "all quoted": lambda: text(quoting=csv.QUOTE_ALL),
    "title": lambda: "Relapse\nExported 2024; ward 3, all patients\n\n" + text(),
    "empty rows": lambda: text().replace("\n", "\n,,,,,,\n\n", 3),
    "trailing separator": lambda: text().replace("\n", ",\n"),
    "trailing separator in rows only": lambda: text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "spaces": lambda: text().replace(",", " , "),
    "windows": lambda: text().replace("\n", "\r\n").encode("cp1252"),
    "byte order mark": lambda: text().encode("utf-8-sig"),
    "utf-16": lambda: text(sep="\t").encode("utf-16"),
    "missing spelled out": lambda: text(na_rep="n/a"),
    "letter case": lambda: text().replace("north", "NORTH ", 2).replace(",yes", ",Y", 2),
    "day first": lambda: text(CLEAN.assign(visit=DATES.dt.strftime("%d/%m/%Y"))),
    "month first": lambda: text(CLEAN.assign(visit=DATES.dt.strftime("%m/%d/%y"))),
    "month names": lambda: text(CLEAN.assign(visit=DATES.dt.strftime("%B %d, %Y"))),
    "row numbers": lambda: CLEAN.to_csv(),
    "full stop": lambda: text().replace("north", "north.", 1),
    "units": lambda: text().replace("\n", "\n,years,mg/m2,-,,,\n", 1),
    "totals": lambda: text() + "Total,2295,193.7,,,,14\nMean:,57,4.8,,,,0.35\n",
    "numbered patients": lambda: text(CLEAN.assign(patient=range(101, 141))),
    "a patient twice": lambda: text().replace("P002", "P001"),
    "carriage returns": lambda: text().replace("\n", "\r"),
    "xlsx": workbook,
    "parquet": lambda: CLEAN.assign(visit=DATES).to_parquet(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_result(fit, spelling):
    assert fit(SPELLINGS[spelling]())["coef"] == pytest.approx(fit(text())["coef"], rel=1e-9)


def test_standard_input(fit, run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text().encode())))
    assert json.loads(run("fit", "-", "--target", "relapse", "--json").out) == fit(text())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,2\n3\n5,6\n", "Line 3 "),
        ("Title\nx,y\n1,2\n3,4,5\n", "Line 4 "),
        ("x,y\n1,2,3,4\n3,4\n", "Line 2 "),
        ("x,x,y\n1,2,3\n", "two columns named 'x'"),
        ("x,y\n1,2\n3,4\nfive,6\n", "row 4, column 'x': 'five' is not a number"),
        ("x,y\n1,2\ninf,4\n5,6\n", "row 3, column 'x': 'inf' is not finite"),
        ("x;y\n1,234;2\n3,456;4\n5;5\n", "--decimal"),
        ("x;y\n1,5;2\n3.25;4\n5,5;5\n", "row 3, column 'x': '3.25' has another decimal mark"),
        ("x,y\n01/02/2024,2\n03/04/2024,4\n05/06/2024,5\n", "--day-first"),
        ("x,y\n2024-02-01,2\n2024-02-31,4\n2024-03-01,5\n", "row 3, column 'x'"),
        (b"PK\x03\x04broken", "not an intact xlsx"),
        (b"PAR1broken", "not an intact Parquet"),
        (bytes(range(256)) * 9, "not text"),
    ],
)
def test_an_unreadable_table_names_the_cause(fit, content, message):
    assert message in fit(content, target="y", status=2)


@pytest.mark.parametrize(
    ("content", "conventions", "expected"),
    [
        ("price\n1,5\n2\n", {}, [1.5, 2]),
        ('price,y\n"1,234",1\n"$2,000.50",1\n', {}, [1234, 2000.5]),
        ("price;y\n1.234;0,5\n12;1\n", {}, [1234, 12]),
        ("price;y\n1,234;1\n12;1\n", {"decimal": ","}, [1.234, 12]),
        ("price;y\n1.234;1\n12;1\n", {"decimal": ","}, [1234, 12]),
        ("price\n1\n\n2\n\n", {}, [1, np.nan, 2]),
        ("price,y\n1,1\nNA,NA\n\n2,1\n", {}, [1, np.nan, 2]),
        ("price,y\nn/a,n/a\n2,1\n", {}, [np.nan, 2]),
        ("cut,price\ntotal,1\npartial,2\ntotal,3\n", {}, [1, 2, 3]),
        ("price;y\n1 234,5 €;1\n\N{MINUS SIGN}2;1\n(3);1\n", {}, [1234.5, -2, -3]),
        ("price,y\n" + "1,1\n" * 30_000 + "1.6,1\n", {}, [1] * 30_000 + [1.6]),
    ],
    ids=range(11),
)
def test_numbers(tmp_path, content, conventions, expected):
    (tmp_path / "t.csv").write_text(content, encoding="utf-8")
    cells = Cells(read_file(tmp_path / "t.csv", ["price"], **conventions), **conventions)
    np.testing.assert_array_equal(cells.numbers("price"), expected)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_in_the_last_of_many_rows(tmp_path, encoding):
    (tmp_path / "t.csv").write_bytes(
        ("x,y\n" + "Bern,1\n" * 99_000 + "Zürich,2\n").encode(encoding)
    )
    assert read_file(tmp_path / "t.csv", ["y"]).cells["x"].iloc[-1] == "Zürich"


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        (text().replace("north", "nroth", 1), "In 'site', only one row holds 'nroth'"),
        (text(CLEAN.assign(ward="A")), "'ward', which holds nothing but 'A'"),
        (text().replace("\nP003", "\n\nP003"), "Skipped blank row 4."),
        (SPELLINGS["units"](), "Skipped row 2, which holds units"),
        (SPELLINGS["totals"](), "Skipped row 42, 'Total'"),
    ],
    ids=range(5),
)
def test_what_is_doubtful_or_skipped_is_said_aloud(run, tmp_path, content, notice):
    (tmp_path / "t.csv").write_text(content, encoding="utf-8")
    assert notice in run("fit", tmp_path / "t.csv", "--target", "relapse").err


def test_a_word_in_the_last_of_many_rows(fit):
    content = "x;y\n" + "1,5;2\n" * 300_000 + "ten;3\n"
    assert "row 300002, column 'x': 'ten'" in fit(content, target="y", status=2)


def test_numbers_as_labels(fit):
    record = fit("x,y\n" + "1,2\n2,3\n2,4\n3+,1\n" * 3, "--categorical", "x", target="y")
    assert list(record["coef"]) == ["x=1", "x=3+"]


def test_a_missing_extra_names_the_install_command(fit, monkeypatch):
    content = workbook()
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert 'pip install ".[xlsx]"' in fit(content, status=2)


def test_letter_codes_are_no_answers(fit):
    effects = {"F": 0, "N": 3, "P": 1, "T": -2, "Y": 5}
    content = "code,y\n" + "".join(f"{code},{y}\n" for code, y in effects.items()) * 3 + "F,0\n"
    coef = fit(content, "--prior", "zero", "--theta", "0", target="y")["coef"]
    assert coef == pytest.approx({f"code={code}": effects[code] for code in "NPTY"})


@pytest.mark.parametrize(("yes", "no"), [("TRUE", "FALSE"), ("t", "f"), ("Y", "N"), ("1", "0")])
def test_answers_match_in_any_spelling(fit, run, tmp_path, yes, no):
    model, new = tmp_path / "model.json", tmp_path / "new.csv"
    flags = ["--prior", "zero", "--theta", "0", "--direction", "ill=+", "--out", model]
    fit("ill,y\nT,3\nF,1\ntrue,5\nF,1\nT,4\n", *flags, target="y")
    new.write_text(f"ill\n{yes}\n{no}\n")
    predictions = pd.read_csv(io.StringIO(run("predict", model, new).out))["prediction"]
    assert predictions.tolist() == pytest.approx([4, 1])


def test_merged_spellings_are_named(run, tmp_path):
    (tmp_path / "t.csv").write_text("site,x,y\n" + "east,1,1\neast,2,3\nEast,3,2\nB,4,5\n" * 3)
    assert (
        "In 'site', read 'East' as 'east'." in run("fit", tmp_path / "t.csv", "--target", "y").err
    )


@pytest.mark.parametrize("mark", ".,")
def test_a_large_file_shows_its_decimal_mark_early(tmp_path, mark):
    rows = "".join(f"Smith, J;{i}.25;1.250;1,250\n" for i in range(1200))
    content = rows if mark == "." else rows.translate(str.maketrans(".,", ",."))
    (tmp_path / "t.csv").write_text("name;a;fraction;thousands\n" + content)
    cells = Cells(read_file(tmp_path / "t.csv", ["a"]))
    assert [cells.numbers(name)[1] for name in ("a", "fraction", "thousands")] == [1.25, 1.25, 1250]


def test_a_stray_comma_does_not_set_the_decimal_mark(tmp_path):
    content = "y\ta\tb\n1\t1.125\t1,2\n" + "1\t1.125\tx\n" * 20 + "1.5\t2.375\tx\n" * 30
    (tmp_path / "t.tsv").write_text(content)
    assert Cells(read_file(tmp_path / "t.tsv", ["y"])).numbers("a")[0] == 1.125


@pytest.mark.parametrize(
    ("levels", "later"),
    [(["0,5", "1,5", "2"], ["0.50", "1,5", "2.0"]), (["1.1", "1.10", "2"], ["1.1", "1.10", "2"])],
)
def test_numbers_as_levels_match_at_predict(fit, run, tmp_path, levels, later):
    model, new = tmp_path / "model.json", tmp_path / "new.csv"
    content = "dose;y\n" + "".join(f"{level};{y}\n" for y, level in enumerate(levels)) * 2
    flags = ["--categorical", "dose", "--prior", "zero", "--theta", "0", "--out", model]
    fit(content, *flags, target="y")
    new.write_text("dose;note\n" + "".join(f"{level};x\n" for level in later))
    predictions = pd.read_csv(io.StringIO(run("predict", model, new).out))["prediction"]
    assert predictions.tolist() == pytest.approx([0, 1, 2], abs=1e-9)
