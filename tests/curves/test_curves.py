"""Curves and products that shrink toward a straight line."""

import io
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, MEANS, linear_predictor, make
from scipy.special import softmax

from robust_priors import PriorClassifier, PriorRegressor, compare, load, plots, save, verdict
from robust_priors.selection.variances import dense_posterior

BOTH = {"smooth": True, "interactions": True}
pytestmark = pytest.mark.filterwarnings("ignore::robust_priors.RangeWarning")
CLINIC = Path(__file__).parents[1] / "data/clinic.csv"


def truth(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.5 * X[:, 3]


def wavy(family="gaussian", n=400, p=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1.5, 1.5, (n, p))
    mean = MEANS[family](truth(X))
    if family == "gaussian":
        return X, rng.normal(mean, 0.3)
    return X, rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean)


@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1.0}, {"prior": "tallying"}])
@pytest.mark.parametrize("family", list(ESTIMATORS))
def test_a_curve_and_a_product_are_recovered(family, settings):
    (X, y), new = wavy(family, 2000 if family == "binomial" else 500), wavy(seed=1)[0]
    errors = []
    for switches in (BOTH, {}):
        eta = linear_predictor(ESTIMATORS[family](**switches, **settings).fit(X, y), new)
        errors.append(np.mean(((np.log(eta) if family == "poisson" else eta) - truth(new)) ** 2))
    assert errors[0] < 0.3 * errors[1]


def test_a_straight_line_stays_straight():
    X, _ = make(n=100)
    model = PriorRegressor(**BOTH).fit(X, X @ np.arange(1.0, 6))
    assert_allclose(model.coef_, np.arange(1, 6), rtol=1e-4)
    assert model.bend_sizes_.max() < 1e-3


def test_noise_shows_no_skill_even_where_terms_are_screened():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((60, 80)), rng.standard_normal(60)
    assert PriorRegressor(**BOTH).fit(X, y).cv_results_["mean_loss"].min() > 0.9 * y.var()


def test_a_coefficient_is_the_slope_of_the_line_nearest_to_its_curve():
    X, y = wavy()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = PriorRegressor(**BOTH).fit(X, y, weights)
    effects = model.effects(X)
    slopes = [np.polyfit(X[:, j], effects[f"x{j}"], 1, w=weights**0.5)[0] for j in range(5)]
    assert_allclose(model.coef_, slopes, atol=1e-9)
    assert max(model.pair_sizes_, key=model.pair_sizes_.get) == "x1:x2"
    assert model.summary()["bend"].idxmax() == "x0"


@pytest.mark.parametrize("switches", [{}, BOTH, {"smooth": ["age"]}, {"interactions": True}])
@pytest.mark.parametrize("target", ["dose", "relapse", "site"])
def test_effects_sum_to_the_linear_predictor_and_are_saved(tmp_path, switches, target):
    X = pd.read_csv(CLINIC).drop(columns="patient").dropna(subset=target)
    y, estimator = X.pop(target), PriorRegressor if target == "dose" else PriorClassifier
    model = estimator(missing="impute", **switches).fit(X, y)
    effects, eta = model.effects(X), linear_predictor(model, X)
    totals = effects.T.groupby(level=0).sum().T if target == "site" else effects.sum(axis=1)
    assert_allclose(totals + model.intercept_, eta, atol=1e-9)
    assert list(effects["east"] if target == "site" else effects)[:5] == list(X)
    save(model, tmp_path / "model.json")
    assert_array_equal(linear_predictor(load(tmp_path / "model.json"), X), eta)


def test_only_the_named_columns_bend_and_the_named_pairs_interact():
    X, y = wavy()
    model = PriorRegressor(smooth=["x0"], interactions=[("x2", "x1")]).fit(X, y)
    effects = model.effects(100 * X)
    assert list(effects) == ["x0", "x1", "x2", "x3", "x4", "x1:x2"]
    assert_allclose(effects["x3"], 100 * X[:, 3] * model.coef_[3])
    assert effects["x0"].abs().max() < np.ptp(y) / 2
    assert model.score(X, y) > 0.85


def test_a_given_prior_and_bounds_speak_of_the_straight_part():
    X, y = wavy()
    score = np.array([1.0, 2, 3, 4, 5])
    model = PriorRegressor(score, theta=np.inf, **BOTH).fit(X, y)
    assert_array_equal(model.coef_, score)
    assert_allclose(model.predict(X), X @ score + np.mean(y - X @ score))
    assert PriorRegressor(bounds={"x3": (None, 0.2)}, **BOTH).fit(X, y).coef_[3] <= 0.2


def test_units_do_not_matter():
    X, y = wavy(n=80)
    moved = X * np.geomspace(1e-3, 1e4, 5) + 2000
    expected = PriorRegressor(**BOTH).fit(X, y).predict(X)
    assert_allclose(
        PriorRegressor(**BOTH).fit(moved, 1e-6 * y).predict(moved) * 1e6, expected, atol=1e-5
    )


def test_one_cell_times_100_costs_little_and_runs_nowhere():
    X = pd.read_csv(Path(__file__).parents[2] / "examples/diabetes.csv").to_numpy()
    X, y = X[:, :-1], X[:, -1]
    clean, rng, changes = PriorRegressor(**BOTH).fit(X[:300], y[:300]), np.random.default_rng(0), []
    for column in range(0, 10, 2):
        flawed = X.copy()
        flawed[[rng.integers(300), -1], column] *= 100
        model = PriorRegressor(**BOTH).fit(flawed[:300], y[:300])
        changes.append(model.score(X[300:], y[300:]) - clean.score(X[300:], y[300:]))
        assert abs(model.predict(flawed[-1:]) - y.mean()) < np.ptp(y)
    assert np.abs(changes).max() < 0.02


@pytest.mark.parametrize("switches", [{"interactions": True}, {"smooth": ["x1"]}])
def test_a_slip_in_a_straight_column_costs_no_more_than_without_curves(switches):
    errors = np.zeros(2)
    for seed in range(10):
        X, y = make(n=580, seed=seed)
        X[7, 0] = 999
        for k, model in enumerate([PriorRegressor(**switches), PriorRegressor()]):
            errors[k] += np.mean((model.fit(X[:80], y[:80]).predict(X[80:]) - y[80:]) ** 2) - 1
    assert errors[0] < 1.2 * errors[1]


@pytest.mark.filterwarnings("error::robust_priors.RangeWarning")
@pytest.mark.parametrize(("n_rows", "jitter"), [(50, 0), (300, 0), (300, 1), (3000, 0)])
def test_many_rows_that_agree_are_data_and_not_slips(n_rows, jitter):
    rng = np.random.default_rng(0)
    dose, some = rng.uniform(0, 10, n_rows), round(0.08 * n_rows)
    dose[: 2 * some] = np.repeat([50, 100], some) + jitter * rng.standard_normal(2 * some)
    model = PriorRegressor(smooth=True).fit(dose[:, None], rng.normal(dose / 5, 0.5))
    assert_allclose(model.predict([[50], [100]]), [10, 20], atol=0.7)


def test_a_pair_is_found_among_many_columns_without_building_all():
    X, y = wavy(n=500, p=300)
    tracemalloc.start()
    model = PriorRegressor(cv=3, **BOTH).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert next(iter(model.pair_sizes_)) == "x1:x2"
    assert peak < 0.3 * X.nbytes * 300 / 2


def test_threads_change_nothing():
    X, y = wavy(n=60, p=20)
    one, two = (PriorRegressor(n_jobs=n, **BOTH).fit(X, y).predict(X) for n in (1, 2))
    assert_allclose(one, two, atol=1e-10)


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_the_posterior_equals_its_textbook_form(shape):
    rng = np.random.default_rng(0)
    X, y, variances = (
        rng.standard_normal(shape),
        rng.standard_normal(shape[0]),
        softmax(rng.normal(size=shape[1])),
    )
    covariance = np.linalg.inv(X.T @ X + np.diag(1 / variances))
    coef, determined, _ = dense_posterior(X, y, len(y))(variances)
    assert_allclose(coef, covariance @ X.T @ y)
    assert_allclose(determined, 1 - covariance.diagonal() / variances)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"smooth": "age"}, "True, False or a list"),
        ({"smooth": ["site"]}, "holds levels"),
        ({"smooth": ["agee"]}, "Did you mean 'age'"),
        ({"interactions": ["age", "site"]}, "must list pairs"),
        ({"interactions": [("age", "age")]}, "with itself"),
        ({"smooth": True, "penalty_factor": np.eye(3)}, "cannot be combined with smooth"),
    ],
)
def test_bad_settings(settings, message):
    table = pd.read_csv(CLINIC).dropna()
    with pytest.raises(ValueError, match=message):
        PriorRegressor(**settings).fit(table[["age", "site"]], table["dose"])


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = wavy(n=150, p=4)
    table = pd.DataFrame(X, columns=list("abcd")).assign(site=["x", "y", "z"] * 50, y=y)
    table.to_csv("table.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--smooth --interactions", BOTH),
        (
            "--smooth A --interactions b:c d:site",
            {"smooth": ["a"], "interactions": [("b", "c"), ("d", "site")]},
        ),
    ],
)
def test_the_command_fits_the_same_curves_and_tells_of_them(run, table, flags, settings):
    printed = run("fit", "table.csv", "--target", "y", "--out", "m.json", *flags.split()).out
    assert "These columns bend: 'a'." in printed
    assert "These pairs interact: 'b:c'." in printed
    model = PriorRegressor(**settings).fit(table.drop(columns="y"), table["y"])
    predicted = pd.read_csv(io.StringIO(run("predict", "m.json", "table.csv").out))
    assert_allclose(predicted["prediction"], model.predict(table), atol=1e-9)
    assert json.loads(Path("m.json").read_text())["needs"] == ["curves"]


def test_the_report_and_compare_say_when_curves_are_clearly_better(run, table):
    run("fit", "table.csv", "--target", "y", "--report", "page.html")
    assert "Fit again with --smooth --interactions." in Path("page.html").read_text()
    run("fit", "table.csv", "--target", "y", "--report", "page.html", "--smooth", "--interactions")
    page = Path("page.html").read_text()
    assert "Better than the same model with straight lines only" in page
    assert "How each column acts" in page
    results = compare(table.drop(columns="y"), table["y"], train_sizes=[60], repeats=4)
    assert "curved model is clearly better" in verdict(results)


def test_a_panel_shows_a_columns_effect_in_its_own_units(table):
    X = table.drop(columns="y")
    model = PriorRegressor(**BOTH).fit(X, table["y"])
    axes = plots.plot_effects(model, X, Figure())
    assert [ax.get_xlabel() for ax in axes] == [*X, "b"]
    effect = model.effects(X)["a"]
    assert_allclose(np.interp(X["a"], *axes[0].lines[0].get_data()), effect - effect.mean())


@pytest.mark.parametrize("flags", ["", "--smooth", "--smooth a --interactions"])
@pytest.mark.parametrize("target", ["y", "third"])
def test_a_saved_model_keeps_its_curves_as_a_prior(run, table, flags, target):
    X, y = wavy(n=900, p=4, seed=1)
    rows = pd.DataFrame(X, columns=list("abcd"))
    rows[target] = y if target == "y" else np.array(list("lmn"))[np.digitize(y, [-0.5, 0.5])]
    rows[:400].to_csv("old.csv", index=False)
    new = rows[400:430].assign(extra=np.cos(np.arange(30)))[["extra", *"dcba", target]]
    new.to_csv("new.csv", index=False)
    run("fit", "old.csv", "--target", target, "--smooth", "--interactions", "--out", "old.json")
    update = "fit", "new.csv", "--target", target, "--prior", "old.json", *flags.split()
    run(*update, "--out", "new.json")
    run(*update, "--theta", "inf", "--out", "same.json")
    old, updated, same = (load(f"{name}.json") for name in ("old", "new", "same"))
    test = rows[430:].assign(extra=0.0)
    columns = list(new)[:-1]
    assert (
        updated.score(test[columns], test[target]) > old.score(test[[*"abcd"]], test[target]) - 0.06
    )
    # Only the intercepts are new. Beyond the new rows' range, a newly smooth column levels off.
    shift = linear_predictor(same, new[columns]) - linear_predictor(old, new[[*"abcd"]])
    assert np.ptp(shift, axis=0).max() < 1e-8
