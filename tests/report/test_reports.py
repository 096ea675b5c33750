import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, log_loss

from robust_priors.report import page as toolkit

EXAMPLES = Path(__file__).parents[2] / "examples"
PATIENTS = pd.read_csv(EXAMPLES / "patients.csv")
FIT = ["fit", "patients.csv", "--target", "readmitted", "--report", "page.html"]
COMPARE = ["compare", *FIT[1:], "--repeats", 2, "--train-sizes", 20]


class Page(HTMLParser):
    """The tags, text and table rows of the report."""

    def __init__(self):
        super().__init__()
        self.tags, self.rows, self.pieces = [], [], []
        self.feed(Path("page.html").read_text(encoding="utf-8"))
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        self.pieces.append(data)
        if self.lasttag in {"td", "th"} and data.strip():
            self.rows[-1].append(data)

    def handle_endtag(self, tag):
        self.lasttag = None

    def numbers(self, label):
        """Return the figures of the last table row that starts with `label`."""
        row = [row for row in self.rows if row[0] == label][-1]
        return [float(cell) for cell in row[1:]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_a_clinician_updates_a_score_from_a_workbook(run):
    PATIENTS.rename(columns=str.title).to_excel("ward.xlsx", startrow=2, index=False)
    run("fit", "ward.xlsx", *FIT[2:], "--prior", "published_score.csv")
    page = Page()
    for phrase in ("28 in 80 rows", "'Patient', which looks like", "Imputed 5", "Calibrat"):
        assert phrase in page.text
    assert ["Column", "Published", "Recalibrated", "Updated"] in page.rows
    assert page.numbers("(intercept)")[0] == -11.7
    (age, new_age, _), (diabetes, new_diabetes, _) = map(page.numbers, ["Age", "Diabetes=yes"])
    assert new_age / age == pytest.approx(new_diabetes / diabetes, rel=0.01)
    assert page.numbers("Updated")[1] < page.numbers("No predictors")[1]


def test_the_published_score_is_judged_as_it_stands(run):
    rows = PATIENTS.dropna()
    # With every level named, the table's reference level moves the intercept.
    points = {"never": 0.7, "former": 1.0, "current": 2.0}
    levels = "".join(f"smoking={level},{value}\n" for level, value in points.items())
    Path("score.csv").write_text(f"name,coef\nConstant,-5\nage,0.05\n{levels}")
    run(*FIT, "--prior", "score.csv", "--missing", "drop")
    chance = expit(-5 + 0.05 * rows["age"] + rows["smoking"].map(points))
    truth = rows["readmitted"] == "yes"
    expected = [log_loss(truth, chance), brier_score_loss(truth, chance)]
    assert Page().numbers("Published")[1:3] == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--target age --drop patient", "Typical error"),
        ("--target smoking", "which of 3 classes"),
        ("--target readmitted --groups age --sample-weight age", "keeping each group together"),
        ("--target readmitted --class-weight balanced --theta 3", "overstate the rarer class"),
        ("--target readmitted --groups diabetes --prior zero --theta 3", "too few rows or groups"),
    ],
)
def test_each_kind_of_fit_has_a_page(run, flags, phrase):
    run("fit", "patients.csv", "--report", "page.html", *flags.split())
    assert phrase in Page().text


def test_a_class_without_weight_is_not_on_the_page(run):
    PATIENTS.assign(w=(PATIENTS["smoking"] != "current") * 1).to_csv("weighted.csv", index=False)
    run("fit", "weighted.csv", "--target", "smoking", "--sample-weight", "w", *FIT[-2:])
    counts = PATIENTS["smoking"].value_counts()
    assert f"former in {counts['former']}, never in {counts['never']}." in Page().text


@pytest.mark.parametrize("paired", [False, True])
def test_the_page_of_compare_shows_the_scores_that_are_saved(run, paired):
    flags = ["--target", "age", "--paired"] if paired else ["--target", "readmitted"]
    run(*COMPARE[:2], *COMPARE[4:], *flags, "--out", "scores.csv")
    scores = pd.read_csv("scores.csv").query("model == 'ridge' and metric == 'log_loss'")
    shown = next(row for row in Page().rows if row[0] == "ridge")
    assert shown[1].startswith(toolkit.number(scores["value"].mean()))


@pytest.mark.parametrize("command", [FIT, COMPARE], ids=["fit", "compare"])
def test_a_page_is_self_contained_and_users_text_stays_text(run, command):
    script = "<script>alert(1)</script>"
    names = {"age": "$\\oops$ 年齢", "creatinine": script, "readmitted": f"=cmd(){script}"}
    table = PATIENTS.replace({"never": f'"{script}', "yes": "$\\oops$"}).rename(columns=names)
    table.to_csv("patients.csv", index=False)
    printed = run(*command[:3], names["readmitted"], *command[4:])
    page = Page()
    assert script in printed.err
    assert f"=cmd(){script}" in page.text
    assert not {tag for tag, _ in page.tags} & {"script", "link", "iframe"}
    images = [attributes for tag, attributes in page.tags if tag == "img"]
    assert images
    assert all(image["src"].startswith("data:image/png") and image["alt"] for image in images)


@pytest.mark.parametrize("command", [FIT, COMPARE], ids=["fit", "compare"])
@pytest.mark.parametrize("moment", ["drawing", "writing"])
def test_an_interrupted_run_leaves_the_earlier_outputs(run, monkeypatch, command, moment):
    for name in ("page.html", "out"):
        Path(name).write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}

    def interrupt(path, *_, **__):
        if moment == "writing":
            path.write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(
        *((Path, "write_text") if moment == "writing" else (toolkit, "picture")), interrupt
    )
    run(*command, "--out", "out", status=130)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("n_rows", [3, 5, 6])
@pytest.mark.parametrize("target", ["age", "event"])
def test_a_tiny_table_is_tested_only_if_it_can_be(run, n_rows, target):
    table = PATIENTS[["age", "creatinine"]][:n_rows].assign(event=np.arange(n_rows) % 2)
    table.to_csv("tiny.csv", index=False)
    run("fit", "tiny.csv", "--target", target, "--report", "page.html")
    assert ("too few rows" in Page().text) == (n_rows == 3)
