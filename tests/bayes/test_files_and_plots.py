import io
import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from robust_priors import (
    BayesianClassifier,
    BayesianRegressor,
    PriorClassifier,
    PriorRegressor,
    load,
    plots,
    save,
)

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.standard_normal((40, 3)), columns=["a", "b", "$c$"])
Y = X["a"].to_numpy() + RNG.standard_normal(40)


@pytest.fixture(scope="module", params=["regressor", "classifier"])
def fitted(request):
    if request.param == "regressor":
        return BayesianRegressor({"a": 0.5}, missing="impute").fit(X, Y), Y
    labels = np.where(Y > 0, "yes", "no")
    return BayesianClassifier("tallying", directions={"a": 1}).fit(X, labels), labels


@pytest.fixture
def path(fitted, tmp_path):
    save(fitted[0], tmp_path / "model.json")
    return tmp_path / "model.json"


def test_a_loaded_model_is_the_saved_one(fitted, path):
    (model, y), loaded = fitted, load(path)
    for method in ("predict", "predict_interval", "sample_predictive"):
        assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    pd.testing.assert_frame_equal(loaded.summary(), model.summary(), check_exact=True)
    assert path.stat().st_size < 11 * sum(draws.size for draws in model.posterior_.values())
    with pytest.raises(ValueError, match="Pass both X and y"):
        loaded.to_arviz()
    assert_array_equal(*(m.log_likelihood["y"] for m in (loaded.to_arviz(X, y), model.to_arviz())))


@pytest.mark.parametrize("damage", [{"base64": "AAAA"}, {"base64": "?"}, {"shape": [4, 3, 1000]}])
def test_damaged_draws_are_refused(path, damage):
    document = json.loads(path.read_text())
    dict(document["fitted"]["posterior_"]["items"])["coef"]["packed"].update(damage)
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged model file"):
        load(path)


@pytest.mark.parametrize(("flags", "level"), [([], 0.95), (["--level", 0.5], 0.5)])
def test_the_command_predicts_intervals(fitted, path, run, flags, level):
    X.to_csv(path.with_name("new.csv"), index=False)
    table = pd.read_csv(io.StringIO(run("predict", path, path.with_name("new.csv"), *flags).out))
    assert_allclose(table[["lower", "upper"]], fitted[0].predict_interval(X, level))


def test_a_level_needs_a_regression_or_a_bayesian_model(tmp_path, run):
    save(PriorClassifier().fit(X, Y.mean() < Y), tmp_path / "model.json")
    X.to_csv(tmp_path / "new.csv", index=False)
    printed = run(
        "predict", tmp_path / "model.json", tmp_path / "new.csv", "--level", 0.5, status=2
    )
    assert "--bayes" in printed.err


def drawn(ax, label):
    return next(artist for artist in ax.get_children() if artist.get_label() == label)


def test_the_posterior_plot_shows_the_summary(fitted):
    ax = plots.plot_posterior(fitted[0], Figure().subplots(), level=0.8, X=X)
    table = fitted[0].summary(0.8).iloc[:3].mul(X.std(ddof=0), axis=0)
    segments = np.array(drawn(ax, "80% interval").get_segments())
    assert_allclose(segments[:, :, 0], table[["lower", "upper"]])
    assert_allclose(drawn(ax, "prior centre").get_xdata(), table["prior"])
    ax.figure.savefig(io.BytesIO())


def test_the_predictive_plot_keeps_each_row_with_its_interval(fitted):
    model, y = fitted
    ax = plots.plot_predictive(model, X, y, Figure().subplots())
    order = getattr(model, "decision_function", model.predict)(X).argsort()
    segments = np.array(drawn(ax, "95% interval").get_segments())
    assert_allclose(segments[:, :, 1], model.predict_interval(X)[order])
    assert_array_equal(drawn(ax, "observed").get_ydata() > 0, Y[order] > 0)


def test_the_plots_refuse_other_models():
    with pytest.raises(TypeError, match="needs a Bayesian model"):
        plots.plot_posterior(PriorRegressor().fit(X, Y))
