import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from robust_priors import InputError, PriorRegressor, load, save

DRAWS = {
    "gaussian": lambda rng, eta: eta + rng.standard_t(5, len(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(3 + eta / 2)),
    "negative_binomial": lambda rng, eta: rng.poisson(
        np.exp(3 + eta / 2) * rng.gamma(3, 1 / 3, len(eta))
    ),
    "gamma": lambda rng, eta: np.exp(eta) * rng.gamma(3, 10, len(eta)),
    "binomial": lambda rng, eta: 1 / (1 + np.exp(rng.standard_normal(len(eta)) - eta)),
}


def coverage(model, shape, seed, form=np.asarray):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1.5, 1.5, (shape[0] + 1000, shape[1]))
    y = DRAWS[model.family](rng, X[:, 0] - X[:, 1] / 2)
    lower, upper = model.fit(form(X[1000:]), y[1000:]).predict_interval(form(X[:1000]), 0.9).T
    assert model.family == "gaussian" or lower.min() >= 0
    assert model.family != "binomial" or upper.max() <= 1
    return np.mean((lower <= y[:1000]) & (y[:1000] <= upper))


@pytest.mark.filterwarnings("ignore::robust_priors.RangeWarning")
@pytest.mark.parametrize("family", DRAWS)
def test_intervals_cover_from_few_rows(family):
    shares = [coverage(PriorRegressor(family=family), (40, 5), seed) for seed in range(30)]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.03)


@pytest.mark.filterwarnings("ignore::robust_priors.RangeWarning")
@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({}, (600, 700)),
        ({}, (5000, 12)),
        ({"family": "poisson"}, (2000, 30)),
        ({"smooth": True, "interactions": True}, (600, 3)),
        ({"smooth": True}, (14_000, 2)),
        ({"l1_ratio": 1}, (600, 20)),
    ],
)
def test_every_route_keeps_held_out_residuals(settings, shape):
    assert coverage(PriorRegressor(**settings), shape, 0) == pytest.approx(0.9, abs=0.035)


@pytest.mark.filterwarnings("ignore::robust_priors.RangeWarning")
def test_sparse_columns():
    share = coverage(PriorRegressor(), (1000, 60), 0, scipy.sparse.csr_array)
    assert share == pytest.approx(0.9, abs=0.035)


def test_the_residuals_are_those_of_the_folds(tmp_path):
    y, X = np.arange(19.0) ** 1.5, np.ones((19, 1))
    model = PriorRegressor("zero", cv=19).fit(X, y)
    residuals = np.sort(np.abs(y - y.mean()) * 19 / 18)
    assert_allclose(
        model.predict_interval(X[:1], 0.9)[0], y.mean() + residuals[17] * np.array([-1, 1])
    )
    widths = [np.ptp(model.predict_interval(X[:1], level)) for level in (0.01, 0.5, 0.95, 0.99)]
    assert (np.diff(widths) > 0).all()
    save(model, tmp_path / "model.json")
    assert_array_equal(load(tmp_path / "model.json").predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_rare_counts_and_uneven_trials(family):
    rng = np.random.default_rng(0)
    X, trials = rng.uniform(-1, 1, (2000, 1)), rng.choice([10, 100], 2000)
    y = (
        rng.poisson(np.exp(X[:, 0] - 1))
        if family == "poisson"
        else rng.binomial(trials, 0.3) / trials
    )
    model = PriorRegressor(family=family).fit(
        X[:500], y[:500], trials[:500] if family == "binomial" else None
    )
    lower, upper = model.predict_interval(X[500:], 0.9).T
    assert np.mean((lower <= y[500:]) & (y[500:] <= upper)) == pytest.approx(0.9, abs=0.04)


def test_a_fit_without_folds_says_so():
    with pytest.raises(InputError, match="no held-out residuals"):
        PriorRegressor("zero", theta=1).fit(np.eye(3), [1, 2, 3]).predict_interval(np.eye(3))
