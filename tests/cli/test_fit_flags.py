"""The flags of `fit` give the model that the same arguments give in Python."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import make

from robust_priors import BayesianClassifier, BayesianRegressor, PriorClassifier, PriorRegressor


def table(tmp_path, family):
    X, y = make(family, p=3)
    X = pd.DataFrame(X, columns=list("abc"))
    X.assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv", X, y


@pytest.mark.parametrize(
    ("family", "flags", "model"),
    [
        ("gaussian", "--l1-ratio 1 --select 1se", PriorRegressor(l1_ratio=1, select="1se")),
        (
            "binomial",
            "--l1-ratio 0.5 --bounds 0: B=-2:-1",
            PriorClassifier(l1_ratio=0.5, bounds=([0, -2, 0], [np.inf, -1, np.inf])),
        ),
        ("gaussian", "--bounds=-0.1:0.1", PriorRegressor(bounds=(-0.1, 0.1))),
        ("poisson", "--family poisson", PriorRegressor(family="poisson")),
        ("gaussian", "--bayes", BayesianRegressor()),
        (
            "binomial",
            "--bayes --shrinkage lasso --prior tallying --direction a=+ --draws 1500 --chains 2",
            BayesianClassifier(
                "tallying", shrinkage="lasso", directions={"a": 1}, draws=1500, chains=2
            ),
        ),
    ],
)
def test_flags_match_python(run, tmp_path, family, flags, model):
    path, X, y = table(tmp_path, family)
    arguments = ["fit", path, "--target", "y", *flags.split()]
    record = json.loads(run(*arguments, "--json", "--out", tmp_path / "model.json").out)
    model.fit(X, y)
    assert_allclose(list(record["coef"].values()), model.coef_.ravel(), atol=1e-6)
    predictions = pd.read_csv(io.StringIO(run("predict", tmp_path / "model.json", path).out))
    assert_allclose(predictions["prediction"], model.predict(X), atol=1e-6)
    assert ("lower" in predictions) == ("lower" in record) == ("--bayes" in flags)


@pytest.mark.parametrize(
    ("family", "flags", "words"),
    [
        ("gaussian", "--l1-ratio 1", "left the prior"),
        ("poisson", "--family poisson", "expected count"),
        ("gaussian", "--bayes", "95% interval"),
    ],
)
def test_terminal_and_report_explain_the_model(run, tmp_path, family, flags, words):
    path, report = table(tmp_path, family)[0], tmp_path / "report.html"
    assert words in run("fit", path, "--target", "y", *flags.split(), "--report", report).out
    assert words in report.read_text().lower()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--family poisson", "column 'y': '-"),
        ("--bounds a=1", "LOWER:UPPER"),
        ("--bounds a=1:0", "at most the upper, but it is 1 for column 'a'"),
        ("--bayes --theta 1", "--theta cannot be combined with --bayes"),
        ("--bayes --groups a", "--groups cannot be combined with --bayes"),
        ("--draws 10", "--draws needs --bayes"),
    ],
)
def test_flags_that_do_not_fit(run, tmp_path, flags, message):
    path = table(tmp_path, "gaussian")[0]
    assert message in run("fit", path, "--target", "y", *flags.split(), status=2).err
