"""The calculator, driven in headless Chromium, against `predict`."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from robust_priors import (
    BayesianClassifier,
    PriorClassifier,
    PriorCox,
    PriorRegressor,
    calculator,
    save,
)

MARKUP = "<img src=x onerror=document.title='run'></script>"
# Types each row into the fields, and leaves what the page then shows in an element of its own.
DRIVER = """<script>
const shown = ROWS.map((row) => {
  for (const label of document.querySelectorAll("label")) {
    const field = label.control, text = row[label.textContent] ?? "";
    field.value = field.options ? [...field.options].find((o) => o.text === text).value : text;
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
  return {
    values: [...document.querySelectorAll("data")].map((each) => Number(each.value)),
    text: byId("results").textContent + byId("flags").textContent,
    images: document.images.length,
  };
});
document.body.replaceChildren(element("output", JSON.stringify(shown)));
</script>"""
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": RNG.uniform(20, 80, 120).round(1),
        "dose": RNG.gamma(4, 1, 120).round(2),
        MARKUP: RNG.choice(["a", "b", MARKUP], 120),
        "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 900, 120), "D"),
    }
)
ETA = np.sin(X["age"] / 9) + (X["dose"] - 4) * (X["age"] - 50) / 60 + RNG.normal(0, 0.4, 120)
GRADES, COUNTS = np.digitize(ETA, [-0.7, 0.3]), RNG.poisson(np.exp(ETA / 2 + 1))
SURVIVAL = np.column_stack([RNG.exponential(np.exp(-ETA)), np.arange(120) % 4 > 0])
NEW = X[:4].assign(age=[30, 55.5, 95, np.nan])
CURVED = {"smooth": True, "interactions": True, "missing": "impute"}


@pytest.fixture
def drive(tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the path")

    def run(page, frame):
        rows = frame.astype(str).where(frame.notna(), "").to_dict("records")
        driver = DRIVER.replace("ROWS", json.dumps(rows).replace("<", "\\u003c"))
        (tmp_path / "page.html").write_text(page.replace("</body>", driver), encoding="utf-8")
        flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
        flags += ["--disable-component-update", f"--user-data-dir={tmp_path / 'profile'}"]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command = [browser, *flags, "--dump-dom", (tmp_path / "page.html").as_uri()]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
        return json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))

    return run


@pytest.mark.filterwarnings("ignore::robust_priors.RangeWarning")
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (PriorRegressor(**CURVED), ETA),
        (PriorRegressor(family="negative_binomial", missing="impute"), COUNTS),
        (PriorRegressor(family="gamma", missing="impute"), np.exp(ETA / 3)),
        (PriorRegressor(family="binomial", missing="impute"), 1 / (1 + np.exp(ETA))),
        (PriorClassifier(interactions=True, missing="impute"), ETA > 0),
        (PriorClassifier(**CURVED), GRADES),
        (PriorClassifier(family="ordinal", missing="impute"), GRADES),
        (BayesianClassifier(missing="impute"), ETA > 0),
    ],
)
def test_the_numbers_are_predicts(drive, model, y):
    shown = drive(calculator(model.fit(X, y)), NEW)
    expected = getattr(model, "predict_proba", model.predict)(NEW).reshape(4, -1)
    expected = expected[:, 1:] if expected.shape[1] == 2 else expected
    assert_allclose([row["values"] for row in shown], expected, rtol=1e-9)
    assert ["outside the training range" in row["text"] for row in shown] == [0, 0, 1, 0]
    assert "training average: age" in shown[3]["text"]
    assert not any(row["images"] for row in shown)


@pytest.mark.parametrize("horizons", [None, [0.5]])
def test_survival_with_curves_and_strata(drive, horizons):
    model = PriorCox(smooth=True).fit(X, SURVIVAL, strata=MARKUP)
    page = calculator(model, horizons)
    shown = drive(page, NEW[:2].assign(**{"Risk by the time": 0.5}))
    assert_allclose([row["values"] for row in shown], 1 - model.predict_survival(NEW[:2], [0.5]))
    assert (repr(model.event_times_[3].item()) in page) == (horizons is None)


@pytest.mark.parametrize(("horizons", "smooth"), [(None, True), ([0.1, 0.5], False)])
def test_competing_events_and_each_stratums_follow_up(drive, horizons, smooth):
    time = np.minimum(SURVIVAL[:, 0], np.where(X[MARKUP] == "a", 0.3, 9))
    status = np.where(time < SURVIVAL[:, 0], "alive", np.resize(["ill", MARKUP, "alive"], 120))
    model = PriorCox("zero", theta=0, event="ill", smooth=smooth, missing="impute")
    model.fit(X, pd.DataFrame({"time": time, "status": status}), strata=MARKUP)
    rows, page = (
        NEW.assign(**{MARKUP: ["b", "a", "b", MARKUP]}).drop(index=2),
        calculator(model, horizons),
    )
    shown = drive(page, rows.assign(**{"Risk by the time": 0.5}))
    for row, risks in zip(
        shown, model.predict_risk(rows, horizons or [0.5], beyond="nan"), strict=True
    ):
        assert_allclose(row["values"], risks[~np.isnan(risks)], rtol=1e-9)
    assert ["No risk by time 0.5" in row["text"] for row in shown] == [False, True, False]
    assert not any(row["images"] for row in shown)
    assert (repr(model.event_times_[3].item()) in page) == (horizons is None)


def test_the_page_grows_with_the_rows_and_not_with_strata_times_events():
    rng = np.random.default_rng(0)
    y = np.column_stack([rng.exponential(size=2000), np.ones(2000)])
    model = PriorCox("zero", theta=1).fit(
        rng.normal(size=(2000, 1)), y, strata=np.arange(2000) // 2
    )
    assert len(calculator(model)) < 200_000


def test_the_command_keeps_an_exposure_and_refuses_what_is_no_number(drive, run, tmp_path):
    X[["age"]].assign(years=X["dose"], falls=COUNTS).to_csv(tmp_path / "t.csv", index=False)
    files = [tmp_path / name for name in ("t.csv", "m.json", "c.html")]
    run("fit", files[0], "--target", "falls", "--exposure", "years", "--out", files[1])
    run("export", files[1], "--out", files[2])
    expected = float(run("predict", files[1], files[0]).out.split()[1])
    rows = pd.DataFrame({"age": [str(X["age"][0]).replace(".", ","), "1,200", "50"]})
    shown = drive(files[2].read_text(), rows.assign(years=[X["dose"][0], 1, 0]))
    assert shown[0]["values"] == pytest.approx([expected])
    assert [row["text"][:15] for row in shown[1:]] == ["age must be a n", "years must be a"]


def test_the_page_holds_no_training_row_and_fetches_nothing(run, tmp_path):
    save(PriorRegressor(**CURVED).fit(X, ETA), tmp_path / "m.json")
    run("export", tmp_path / "m.json", "--out", tmp_path / "c.html")
    page = (tmp_path / "c.html").read_text()
    assert MARKUP not in page
    assert "://" not in page
    assert sum(bool(re.search(rf"\b{dose}\b", page)) for dose in X["dose"].unique()) < 8
    assert (
        "survival" in run("export", tmp_path / "m.json", "--out", "x", "--horizon", 1, status=2).err
    )


def test_a_risk_runs_from_the_entry(drive):
    status = np.resize(["ill", "died", "alive"], 120)
    model = PriorCox("zero", theta=0, event="ill").fit(X[["age"]], (SURVIVAL[:, 0], status))
    rows, entry = NEW[["age"]][:3], [0.1, 0.4, 0.7]
    fields = {"Free of events until": entry, "Risk by the time": 0.5}
    *shown, too_late = drive(calculator(model), rows.assign(**fields))
    expected = model.predict_risk(rows, [0.5], entry=entry)[:2]
    assert_allclose([row["values"] for row in shown], expected, rtol=1e-9)
    assert not too_late["values"]
