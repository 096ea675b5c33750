"""Cox models, against statsmodels, glmnet and sums written out by hand."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from problems import make
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from statsmodels.duration.hazard_regression import PHReg

from robust_priors import PriorCox, SeparationWarning, load, priors, save


def survival(n=120, p=5, seed=0):
    """Return X, and times with ties and censoring beside their events."""
    (X, latent), rng = make(n=n, p=p, seed=seed), np.random.default_rng(seed)
    time, end = rng.exponential(np.exp(2 - latent)), rng.exponential(3, n)
    return X, np.column_stack([np.ceil(10 * np.minimum(time, end)), time <= end])


def breslow_deviance(eta, y):
    at_risk = y[:, 0] >= y[:, [0]]
    return 2 * y[:, 1] @ (np.log(at_risk @ np.exp(eta)) - eta)


X, y = survival()
STRATA = np.array(["a", "b", "c"])[np.arange(120) % 3]


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("strata", [None, STRATA])
def test_without_a_penalty_it_is_statsmodels(ties, strata):
    offset = np.linspace(-1, 1, 120)
    ours = PriorCox("zero", theta=0, ties=ties).fit(X, y, offset=offset, strata=strata)
    peer = PHReg(y[:, 0], X, y[:, 1], strata=strata, offset=offset, ties=ties).fit()
    assert_allclose(ours.coef_, peer.params, atol=1e-6)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_with_a_penalty_it_is_glmnets(ties, l1_ratio):
    reference = json.loads((Path(__file__).parents[1] / "data/glmnet.json").read_text())
    model = PriorCox(
        "zero", theta=120 * np.array(reference["lambda"]), l1_ratio=l1_ratio, ties=ties
    )
    assert_allclose(model.fit(X, y).coef_path_, reference[f"cox {ties} {l1_ratio}"], atol=1e-4)


def test_weights_are_repeated_rows():
    counts = np.arange(120) % 3
    model = PriorCox("tallying", theta=5, ties="breslow")
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts, axis=0))
    assert_allclose(model.fit(X, y, counts).coef_, repeated.coef_, atol=1e-7)
    assert_allclose(
        model.predict_survival(X, [3, 9]), repeated.predict_survival(X, [3, 9]), atol=1e-7
    )


def test_survival_follows_breslows_estimate():
    far = X + 1e5
    model = PriorCox(ties="breslow").fit(far, y, strata=STRATA)
    risk, times = np.exp(X @ model.coef_), np.array([0, 1, 4.5, 20])
    expected = np.empty((120, 4))
    for label in "abc":
        own = label == STRATA
        jumps = y[own, 1] / ((y[own, 0] >= y[own, :1]) @ risk[own])
        expected[own] = np.exp(-np.outer(risk[own], jumps @ (y[own, :1] <= times)))
    assert_allclose(model.predict_survival(far, times, strata=STRATA), expected, atol=1e-9)


def test_a_fold_is_scored_by_what_it_adds_to_the_partial_likelihood():
    train, test = np.arange(100), np.arange(100, 120)
    model = PriorCox("zero", theta=[300, 3], ties="breslow", cv=[(train, test)]).fit(X, y)
    added = []
    for theta in (300, 3):
        eta = (
            X
            @ PriorCox("zero", theta=theta * 100 / 120, ties="breslow")
            .fit(X[train], y[train])
            .coef_
        )
        added.append((breslow_deviance(eta, y) - breslow_deviance(eta[train], y[train])) / 20)
    assert_allclose(np.diff(model.cv_results_["mean_loss"]), np.diff(added), atol=1e-6)


def test_a_cue_that_only_foretells_censoring_has_no_validity():
    rng = np.random.default_rng(0)
    cues = rng.standard_normal((3000, 2))
    time, end = rng.exponential(np.exp(-0.3 * cues[:, 0])), rng.exponential(np.exp(-2 * cues[:, 1]))
    coef = (
        PriorCox("correlation", theta=np.inf)
        .fit(cues, np.column_stack([np.minimum(time, end), time < end]))
        .coef_
    )
    assert_allclose(coef, [0.3, 0], atol=0.07)


def test_the_score_is_harrells_c():
    model, weights = PriorCox("zero", theta=1).fit(X[:, :1].round(), y), 1 + np.arange(120) % 2
    eta, (time, event) = model.predict(X[:, :1].round()), y.T
    outlasts = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    pairs = outlasts * np.outer(event * weights, weights)
    right = (pairs * (1 + np.sign(eta[:, None] - eta)) / 2).sum()
    assert model.score(X[:, :1].round(), y, weights) == pytest.approx(right / pairs.sum())
    assert cross_val_score(PriorCox(), X, y, cv=3).mean() > 0.6


def test_every_form_of_y_and_x_gives_one_model():
    expected = PriorCox().fit(X, y).coef_
    structured = np.array([(e, t) for t, e in y], dtype=[("status", "?"), ("days", "f8")])
    for given in (
        structured,
        pd.DataFrame(y),
        pd.DataFrame({"event": y[:, 1], "time": y[:, 0]}),
        y.tolist(),
    ):
        assert_array_equal(PriorCox().fit(X, given).coef_, expected)
    assert_allclose(PriorCox().fit(scipy.sparse.csr_array(X), y).coef_, expected)


@pytest.mark.parametrize(
    "arguments",
    [
        {"prior": priors.Fixed([0.1] * 5, rescale=True)},
        {"prior": priors.PermutedOLS()},
        {"directions": {"a": 1}, "l1_ratio": 0.5, "bounds": (-0.2, None)},
        {"smooth": True, "missing": "impute"},
    ],
    ids=str,
)
def test_a_model_with_strata_in_its_table_is_saved_whole(arguments, tmp_path):
    table = pd.DataFrame(X, columns=list("abcde")).assign(site=STRATA)
    model = PriorCox(**arguments).fit(table, y, strata="site")
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert_array_equal(
        loaded.predict_survival(table, [2, 8]), model.predict_survival(table, [2, 8])
    )
    assert_allclose(loaded.effects(table).sum(axis=1), model.predict(table))
    assert loaded.baseline_hazard_.columns.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("shape", [(25, 60), (12, 3), (40, 30)])
def test_few_events_and_many_columns_give_a_model(shape):
    assert np.isfinite(PriorCox().fit(*survival(*shape)).coef_).all()


def test_a_column_that_orders_the_events_is_a_separation():
    with pytest.warns(SeparationWarning):
        PriorCox("zero", theta=0).fit(np.column_stack([X, y[:, 1]]), y)
    assert (
        0
        < PriorCox("tallying", theta=np.inf)
        .fit(-np.arange(9.0)[:, None], [[t, 1] for t in range(9)])
        .coef_
        < 10
    )


def test_bad_input_is_named():
    for change, message in [
        (y * [[-1, 1]], "time cannot be negative, but it is -.* in row 0"),
        (y * [[1, 0]], "at least one event"),
        (np.column_stack([y[:, 0], y[:, 1] + 1]), "1 for an event and 0 for a censored row"),
        (y[:, 0], "two columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            PriorCox().fit(X, change)
    model = PriorCox().fit(X, y, strata=STRATA)
    with pytest.raises(ValueError, match=f"last follow-up, which is {y[:, 0].max():g}"):
        model.predict_survival(X, [1, 1e4], strata=STRATA)
    with pytest.raises(ValueError, match="needs them"):
        model.predict_survival(X, [1])
    with pytest.raises(ValueError, match="Row 1 is of the stratum 'z'"):
        model.predict_survival(X[:2], [1], strata=["a", "z"])
