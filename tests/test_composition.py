"""Every family, with every modifier, in every tool.

A study is fitted twice: to a table whose columns hold its roles, and to plain arrays that were
made by hand. A tool gets only the first model and the table. It must agree with the second model,
to which everything is handed again, or with a formula. A new family, modifier or tool is one entry.
"""

import json
import re
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.base import clone

import robust_priors as rp
from robust_priors.report import page

N = 36
RNG = np.random.default_rng(1)
NUMBERS = pd.DataFrame({"age": RNG.normal(size=N), "dose": RNG.normal(size=N)})
ETA = 0.8 * NUMBERS["age"].to_numpy()
LATENT = 2 * ETA + RNG.logistic(size=N)
THIRDS = np.digitize(LATENT, np.quantile(LATENT, [1 / 3, 2 / 3]))
GRADES = ["low", "medium", "high"]
WARD = np.array(["north", "north", "south", "west"] * (N // 4))


def ordinal_chances(model, eta):
    at_most = expit(np.r_[-np.inf, model.thresholds_, np.inf] - eta)
    return pd.DataFrame(np.diff(at_most), columns=GRADES)[sorted(GRADES)].to_numpy()


def regression(family, y, mean):
    return partial(rp.PriorRegressor, family=family), y, lambda _, eta: mean(eta[:, 0])


# Each family's estimator, its outcome, and its prediction from the linear predictors.
FAMILIES = {
    "gaussian": regression("gaussian", LATENT, np.asarray),
    "poisson": regression("poisson", RNG.poisson(np.exp(1 + ETA)), np.exp),
    "negative_binomial": regression("negative_binomial", RNG.poisson(np.exp(LATENT / 2)), np.exp),
    "gamma": regression("gamma", np.exp(ETA) * RNG.gamma(4, size=N), np.exp),
    "shares": regression("binomial", expit(LATENT), expit),
    "two classes": (
        rp.PriorClassifier,
        np.where(LATENT > 0, "yes", "no"),
        lambda _, eta: expit(eta * [-1, 1]),
    ),
    "several classes": (rp.PriorClassifier, THIRDS, lambda _, eta: softmax(eta, axis=1)),
    "ordinal": (
        partial(rp.PriorClassifier, family="ordinal"),
        pd.Categorical.from_codes(THIRDS, GRADES, ordered=True),
        ordinal_chances,
    ),
    "cox": (
        rp.PriorCox,
        np.column_stack([RNG.exponential(np.exp(-ETA)), np.arange(N) % 4 > 0]),
        lambda _, eta: eta[:, 0],
    ),
}
_, TIMES, LOG_HAZARD = FAMILIES["cox"]
FAMILIES["late entry"] = (
    rp.PriorCox,
    np.column_stack([TIMES[:, 0] * (np.arange(N) % 5) / 10, TIMES]),
    LOG_HAZARD,
)
FAMILIES["competing events"] = (
    partial(rp.PriorCox, event=1),
    np.column_stack([TIMES[:, 0], np.where(np.arange(N) % 5 == 2, 2, TIMES[:, 1])]),
    LOG_HAZARD,
)
SURVIVAL = {"cox", "late entry", "competing events"}


@dataclass(frozen=True)
class Modifier:
    roles: dict = field(default_factory=dict)  # arrays, which the table gets as columns
    settings: dict = field(default_factory=dict)
    table: Any = field(default_factory=lambda: NUMBERS)
    by_hand: Any = None  # the table as numbers, if it holds anything else
    plain_settings: dict = field(default_factory=dict)  # for the model of arrays, if they differ


MODIFIERS = {
    "weights": Modifier({"sample_weight": np.r_[0, RNG.uniform(0.5, 2, N - 1)]}),
    "offset": Modifier({"offset": RNG.normal(0, 0.5, N)}),
    "groups": Modifier({"groups": np.arange(N) // 9}),
    "strata": Modifier({"strata": np.array(["a", "b", "b"] * (N // 3))}),
    "gaps": Modifier(settings={"missing": "impute"}, table=NUMBERS.mask(RNG.random((N, 2)) < 0.1)),
    "text": Modifier(
        table=NUMBERS.assign(ward=WARD),
        by_hand=np.column_stack([NUMBERS, WARD == "south", WARD == "west"]),
    ),
    "curves": Modifier(settings={"smooth": True}),
    "published prior": Modifier(
        settings={"prior": pd.DataFrame({"name": ["dose", "age"], "coef": [-0.2, 0.6]})},
        plain_settings={"prior": np.array([0.6, -0.2])},
    ),
}
# The cells that have no meaning, and what the refusal says.
REFUSED = {
    ("several classes", "offset"): "offset must have the shape",
    ("several classes", "published prior"): "each of the 3 classes",
    **{(family, "strata"): "for a survival model" for family in FAMILIES if family not in SURVIVAL},
}
CELLS = [(f, m) for f in FAMILIES for m in MODIFIERS if (f, m) not in REFUSED]


class Study:
    def __init__(self, family, modifier):
        make, self.y, self.formula = FAMILIES[family]
        given = MODIFIERS[modifier]
        settings = {"prior": "zero", "theta": 4.0, "cv": 2} | given.settings
        self.family, self.roles, self.names = family, given.roles, {r: r[:4] for r in given.roles}
        self.table = given.table.assign(**{self.names[r]: v for r, v in given.roles.items()})
        self.numbers = given.table.to_numpy() if given.by_hand is None else given.by_hand
        self.model, self.plain = make(**settings), make(**settings | given.plain_settings)
        self.weights = self.roles.get("sample_weight", np.ones(N))

    def expected(self):
        """Predict by hand. Only a curve's shape is taken from the model."""
        effects = self.plain.effects(self.numbers).to_numpy() if self.plain.curves_ else None
        if effects is None:
            X = np.where(np.isnan(self.numbers), np.nanmean(self.numbers, axis=0), self.numbers)
            effects = X[:, None] * np.atleast_2d(self.plain.coef_)
        eta = effects.reshape(N, -1, self.numbers.shape[1]).sum(axis=2) + self.plain.intercept_
        return self.formula(self.plain, eta + self.roles.get("offset", np.zeros(N))[:, None])

    def loss(self, rows=slice(None)):
        """Return one of `validate`'s metrics by its name, computed from the definition."""
        y, predicted, weights = np.asarray(self.y)[rows], self.expected()[rows], self.weights[rows]
        if self.family in SURVIVAL:
            strata = self.roles.get("strata", np.zeros(N))[rows]
            time, entry = y[:, -2], y[:, 0] * (y.shape[1] == 3)
            pairs = (time[:, None] < time) * (y[:, -1:] == 1) * np.outer(weights, weights)
            pairs *= (strata[:, None] == strata) & (entry < time[:, None])
            return "c_index", (pairs * (predicted[:, None] > predicted)).sum() / pairs.sum()
        if predicted.ndim == 1:
            return "rmse", metrics.root_mean_squared_error(y, predicted, sample_weight=weights)
        labels = self.plain.classes_
        return "log_loss", metrics.log_loss(y, predicted, sample_weight=weights, labels=labels)


@cache
def fitted(family, modifier):
    study = Study(family, modifier)
    study.model.fit(study.table, study.y, **study.names)
    study.plain.fit(study.numbers, study.y, **study.roles)
    return study


def predictions(model, table):
    return getattr(model, "predict_proba", model.predict)(table)


def predict(study, _):
    unasked = [study.names[role] for role in study.names if role in {"sample_weight", "groups"}]
    assert_allclose(predictions(study.model, study.table.drop(columns=unasked)), study.expected())


def score(study, _):
    predicted, weights = study.expected(), study.weights
    if study.family in SURVIVAL:
        expected = study.loss()[1]
    elif predicted.ndim == 1:
        expected = metrics.r2_score(study.y, predicted, sample_weight=weights)
    else:
        hits = study.plain.classes_[predicted.argmax(axis=1)] == np.asarray(study.y)
        expected = np.average(hits, weights=weights)
    assert study.model.score(study.table, study.y) == pytest.approx(expected)


def save_and_load(study, folder):
    rp.save(study.model, folder / "model.json")
    loaded = rp.load(folder / "model.json")
    assert_allclose(predictions(loaded, study.table), study.expected())
    if study.family in SURVIVAL:
        roles = {role: study.roles[role] for role in study.roles.keys() & {"offset", "strata"}}
        risks = study.plain.predict_risk(study.numbers, [0.5], **roles)
        assert_allclose(loaded.predict_risk(study.table, [0.5]), risks)
    assert (loaded.roles_, loaded.notices_) == (study.names, study.model.notices_)


def refit(study, folder):
    rp.save(study.model, folder / "model.json")
    for model in (clone(study.model), rp.load(folder / "model.json")):
        assert_allclose(predictions(model.fit(study.table, study.y), study.table), study.expected())


def validate(study, _):
    found, (metric, value) = rp.validate(study.model, study.table, study.y), study.loss()
    assert found.metrics.loc[metric, "value"] == pytest.approx(value)
    if "groups" in study.roles:
        each = [study.loss(study.roles["groups"] == group)[1] for group in range(4)]
        assert_allclose(found.by_group[metric], each)
    else:
        assert found.by_group is None


def hold_out(study, _):
    found = rp.hold_out(study.model, study.table, study.y).metrics
    assert_allclose(found, rp.hold_out(study.plain, study.numbers, study.y, **study.roles).metrics)
    metric, own_rows = study.loss()
    assert found.loc[metric, "value"] != pytest.approx(own_rows)


def stability(study, _):
    found = rp.stability(study.model, study.table, study.y, 2)
    expected = rp.stability(study.plain, study.numbers, study.y, 2, **study.roles)
    assert_allclose(found.coefficients["fitted"], study.plain.coef_.ravel())
    assert_allclose(found.predictions, expected.predictions)


def compare(study, _):
    run = partial(rp.compare, y=study.y, train_sizes=[24], repeats=1)
    expected = run(study.numbers, models={"it": study.plain}, **study.roles)
    pd.testing.assert_frame_equal(run(study.table, models={"it": study.model}), expected)


def report(study, _):
    text = rp.fit_report(study.model, study.table, study.y)
    found = rp.hold_out(study.model, study.table, study.y).metrics["value"]
    assert f"Calibration slope is {found.get('calibration_slope', 0):.2f}" in text or (
        f"C-statistic is {found['auc']:.2f}" in text
        and study.family in {"several classes", "ordinal"}
    )
    assert all(f"from &#39;{name}&#39;" in text for name in study.names.values())
    assert ("Recalibrated" in text) == isinstance(study.model.prior, pd.DataFrame)


def calculator(study, _):
    shown = json.loads(re.search(r'application/json">(.*)</script>', rp.calculator(study.model))[1])
    predictors = [name for name in study.table if name not in study.names.values()]
    assert [column["name"] for column in shown["columns"]] == predictors
    assert_allclose(shown["coef"], np.atleast_2d(study.plain.coef_))
    assert (shown["offset"] or None) == study.names.get("offset")
    assert bool(shown["curves"]) == bool(study.plain.curves_)
    if study.family == "ordinal":
        assert shown["classes"] == GRADES
    if "strata" in study.names:
        assert shown["baseline"]["strata_name"] == study.names["strata"]


TOOLS = [predict, score, save_and_load, refit, validate, hold_out, stability, compare]
TOOLS += [report, calculator]


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    """Rendering the reports' figures would take most of the time, and is tested elsewhere."""
    monkeypatch.setattr(page, "picture", lambda _, alt: page.Picture("", alt, 1))


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.__name__)
@pytest.mark.parametrize(("family", "modifier"), CELLS)
def test_a_tool_agrees_with_the_fitted_model(family, modifier, tool, tmp_path):
    tool(fitted(family, modifier), tmp_path)


@pytest.mark.parametrize(("family", "modifier"), REFUSED)
def test_a_cell_without_meaning_is_refused(family, modifier):
    study = Study(family, modifier)
    in_compare = partial(rp.compare, models=[study.model], repeats=1)
    for tool in (rp.hold_out, rp.stability, rp.fit_report, None):
        run = in_compare if tool is None else partial(tool, study.model)
        with pytest.raises(rp.InputError, match=REFUSED[family, modifier]):
            run(study.table, study.y, **study.names)


@pytest.mark.parametrize(("family", "role"), [("poisson", "offset"), ("cox", "strata")])
@pytest.mark.parametrize("named", [True, False])
def test_a_tool_that_lacks_a_needed_role_says_so(family, role, named):
    study = fitted(family, role)
    model, X = (study.model, NUMBERS) if named else (study.plain, study.numbers)
    tools = [partial(tool, model) for tool in (rp.validate, rp.hold_out, rp.stability)]
    tools += [model.score, partial(rp.fit_report, model), partial(rp.compare, models=[model])]
    for tool in tools + [clone(model).fit] * named:
        with pytest.raises(rp.InputError, match=f"fitted with (an )?{role}.* so it needs"):
            tool(X, study.y)
