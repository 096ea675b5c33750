"""Many targets at once, against one at a time."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from problems import make

from robust_priors import PriorRegressor, RangeWarning, load, plots, save
from robust_priors.priors import Cautious, Correlation
from robust_priors.selection import targets

THETAS = np.geomspace(1e3, 0.1, 5)


def several(n_rows=60, n_columns=5, n_targets=5):
    """Return targets that run from pure noise to none at all."""
    rng, X = np.random.default_rng(0), make(n=n_rows, p=n_columns)[0]
    coef = rng.standard_normal((n_targets, n_columns)) / X.std(axis=0)
    coef[0] = 0
    return (
        X,
        X @ coef.T + rng.standard_normal((n_rows, n_targets)) * np.geomspace(5, 1e-6, n_targets),
        coef,
    )


def assert_as_alone(arguments, X, Y, per_target=None, **fitting):
    per_target = per_target or {}
    model = PriorRegressor(**arguments, **per_target).fit(X, Y, **fitting)
    for k in range(Y.shape[1]):
        own = {
            name: value[:, k] if np.ndim(value) == 2 else value for name, value in fitting.items()
        }
        alone = PriorRegressor(
            **arguments, **{name: value[k] for name, value in per_target.items()}
        )
        alone.fit(X, Y[:, k], **own)
        assert_allclose(model.coef_[k], alone.coef_, atol=1e-8)
        assert_allclose(model.prior_coef_[k], alone.prior_coef_, atol=1e-8)
        assert model.intercept_[k] == pytest.approx(alone.intercept_, abs=1e-8)
        assert model.theta_[k] == pytest.approx(alone.theta_)
        assert {n: s[k] for n, s in model.prior_weights_.items()} == pytest.approx(
            alone.prior_weights_, abs=1e-6
        )
    return model


@pytest.mark.parametrize("shape", [(60, 5), (25, 40), (320, 160)])
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"prior": "zero"},
        {"prior": "zero", "theta": THETAS, "cv": 5, "select": "min"},
        {"prior": ["tallying", Cautious(Correlation())], "theta": THETAS, "select": "1se"},
        {"prior": "zero", "theta": 0},
        {"prior": "tallying", "theta": 3.0, "fit_intercept": False, "standardize": False},
        {"l1_ratio": 1, "theta": THETAS[:3], "cv": 3},
    ],
    ids=str,
)
def test_each_target_is_fitted_as_if_alone(shape, arguments):
    assert_as_alone(arguments, *several(*shape, n_targets=3)[:2])


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_blocks_with_priors_weights_and_offsets(n_jobs, monkeypatch):
    monkeypatch.setattr(targets, "_BLOCK_ENTRIES", 0)
    monkeypatch.setattr(targets, "_FEWEST_TARGETS", 2)
    X, Y, coef = several()
    rng = np.random.default_rng(0)
    fitting = {"sample_weight": rng.integers(0, 4, 60), "offset": rng.standard_normal(Y.shape)}
    arguments = {"penalty_factor": [0, 1, 2, 1, 1], "n_jobs": n_jobs}
    assert_as_alone(arguments, X, Y, {"prior": 0.9 * coef}, **fitting)
    assert_as_alone(
        {"prior": "tallying"}, X, Y, {"directions": np.sign(coef)}, groups=np.arange(60) // 3
    )
    assert_as_alone({"prior": coef[1], "bounds": (-0.5, None), "theta": THETAS}, X, Y)


@pytest.mark.filterwarnings("ignore::robust_priors.RangeWarning")
@pytest.mark.parametrize("flaw", ["cell of X", "cell of y", "gap", "sparse", "copies"])
def test_flawed_rows_get_the_same_rules(flaw):
    X, Y, _ = several(n_targets=8)
    X[3, 1] = {"cell of X": 500, "gap": np.nan}.get(flaw, X[3, 1])
    Y[5, 2] += 900 * (flaw == "cell of y")
    if flaw == "copies":
        X, Y = np.repeat(X[:20], 2, axis=0), np.repeat(Y[:20], 2, axis=0)
    arguments = {"prior": "zero", "missing": "impute" if flaw == "gap" else "error"}
    assert_as_alone(arguments, scipy.sparse.csr_array(X) if flaw == "sparse" else X, Y)


def test_a_table_of_targets_predicts_and_is_saved(tmp_path):
    X, Y, _ = several()
    X = pd.DataFrame(X, columns=list("abcde")).assign(site=["north", "south"] * 30)
    model = PriorRegressor({"a": 0.5}, directions={"b": 1}).fit(X, pd.DataFrame(Y))
    assert model.predict(X).shape == Y.shape
    assert model.summary().loc[3, "fitted"].tolist() == model.coef_[3].tolist()
    assert_allclose(model.effects(X)[2].sum(axis=1) + model.intercept_[2], model.predict(X)[:, 2])
    save(model, tmp_path / "model.json")
    assert_array_equal(load(tmp_path / "model.json").predict(X), model.predict(X))
    with pytest.raises(ValueError, match="several targets"):
        plots.plot_loss(model)


def test_bad_targets_are_named():
    X, Y, coef = several()
    with pytest.raises(ValueError, match="each of the 5 targets"):
        PriorRegressor(coef[:2]).fit(X, Y)
    for arguments in ({"family": "poisson"}, {"smooth": True}):
        with pytest.raises(ValueError, match="one at a time"):
            PriorRegressor(**arguments).fit(X, np.abs(Y))
    Y[4, 3] = 9999
    with pytest.warns(RangeWarning, match=r"'y\[3\]' has 9999 in row 4"):
        PriorRegressor("zero").fit(X, Y)
    Y[4, 3] = np.nan
    with pytest.raises(ValueError, match="NaN in row 4, column 3"):
        PriorRegressor().fit(X, Y)


def test_memory_does_not_grow_with_the_thetas():
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((200, 50)), rng.standard_normal((200, 20_000))
    tracemalloc.start()
    PriorRegressor("zero", theta=np.geomspace(1, 1e4, 20), cv=3).fit(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * Y.nbytes
