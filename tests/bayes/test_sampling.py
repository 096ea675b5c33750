"""The sampler's parts, its mixing on hard posteriors, and how it runs."""

import _thread
import signal
import subprocess
import sys
import threading
import time

import arviz as az
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.signal import lfilter
from scipy.stats import ks_2samp

from robust_priors import BayesianClassifier, BayesianRegressor, MixingWarning
from robust_priors.bayes.diagnostics import mixing
from robust_priors.bayes.gibbs import chains
from robust_priors.bayes.gibbs.variates import fill_polya_gamma


def problem(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns))
    return X, X[:, :3].sum(axis=1) + rng.standard_normal(n_rows)


@numba.njit
def polya_gamma_draws(rng, eta, draws):
    fill_polya_gamma(rng, np.full(len(draws), eta), draws)
    return draws


@pytest.mark.parametrize("eta", [1e-3, 1.0, 3.1, -3.2, 10.0, 178.0, -2000.0, 1e9])
def test_polya_gamma_moments_at_any_size(eta):
    draws = polya_gamma_draws(np.random.default_rng(0), eta, np.empty(200_000))
    slope = np.tanh(eta / 2)
    mean, variance = slope / (2 * eta), (2 * slope - eta * (1 - slope**2)) / (4 * eta**3)
    for values, expected in [(draws, mean), (np.square(draws - mean), variance)]:
        assert abs(values.mean() - expected) < 4 * values.std() / np.sqrt(len(values))


@pytest.mark.parametrize("eta", [0.0, 2.0, 5.0])
def test_polya_gamma_is_its_sum_of_exponentials(eta):
    rng = np.random.default_rng(0)
    terms = 1 / (2 * np.pi**2 * (np.arange(100_000) + 0.5) ** 2 + eta**2 / 2)
    summed = rng.standard_exponential((50_000, 30)) @ terms[:30] + terms[30:].sum()
    assert ks_2samp(polya_gamma_draws(rng, eta, np.empty(50_000)), summed).pvalue > 0.001


@pytest.mark.parametrize(("n_chains", "n_draws"), [(4, 1000), (2, 101), (3, 10), (2, 4)])
def test_diagnostics_are_those_of_arviz(n_chains, n_draws):
    noise = np.random.default_rng(0).standard_normal((n_chains, n_draws))
    series = [lfilter([1], [1, -memory], noise) for memory in (-0.9, -0.3, 0, 0.5, 0.95, 1)]
    by_chain = np.arange(1, n_chains + 1)[:, None]
    series += [noise + by_chain, noise * by_chain, np.exp(5 * noise)]
    expected = [[az.rhat(draws) for draws in series], [az.ess(draws) for draws in series]]
    # The two draws beside the median tie in their distance from it, and ArviZ averages ties.
    assert_allclose(mixing(np.dstack(series))[0], expected[0], rtol=0.5 / n_draws)
    assert_allclose(mixing(np.dstack(series))[1], expected[1], rtol=1e-9)


@pytest.mark.parametrize("shrinkage", ["lasso", "horseshoe"])
def test_sigma_mixes_with_more_columns_than_rows(shrinkage):
    table = BayesianRegressor(shrinkage=shrinkage).fit(*problem(20, 60)).summary()
    assert table.loc["(sigma)", "lower"] < 0.1 * table.loc["(sigma)", "upper"]
    assert table.loc["(sigma)", "ess"] > 400


@pytest.mark.parametrize("shrinkage", ["lasso", "horseshoe"])
def test_tau_mixes_when_the_centre_is_the_truth(shrinkage):
    model = BayesianRegressor([1, 1, 1] + [0] * 17, shrinkage=shrinkage).fit(*problem(300, 20))
    assert model.summary().loc["(tau)", "upper"] < 0.05
    assert model.summary().loc["(tau)", "ess"] > 800


@pytest.mark.filterwarnings("ignore::robust_priors.RangeWarning")
def test_log_odds_in_the_hundreds():
    X, y = problem(200, 3)
    X[:20] *= 200
    y[:20] = X[:20].sum(axis=1)
    settings = {"standardize": False, "fit_intercept": False}
    full = BayesianClassifier(**settings).fit(X, y > 0)
    # The far rows are all but certain, so they say little that the others do not.
    near = BayesianClassifier(**settings).fit(X[20:], y[20:] > 0)
    assert np.abs(X @ full.coef_[0]).max() > 500
    assert (np.abs(full.coef_ - near.coef_) < near.moments_["coef"][1]).all()


def test_poor_mixing_warns_and_independent_draws_do_not():
    with pytest.warns(MixingWarning, match="effective sample size falls to .* Raise draws"):
        BayesianRegressor(shrinkage="lasso", draws=10).fit(*problem(30, 4))
    BayesianRegressor(draws=10).fit(*problem(30, 4))


@pytest.mark.parametrize("estimator", [BayesianRegressor, BayesianClassifier])
@pytest.mark.parametrize("shrinkage", ["ridge", "horseshoe"])
def test_the_seed_alone_sets_the_draws(monkeypatch, estimator, shrinkage):
    X, y = problem(40, 4)
    model = estimator(shrinkage=shrinkage, draws=300)
    first = model.fit(X, y > 0).posterior_
    monkeypatch.setattr(chains, "_CHUNK_COST", 2e8)
    assert_equal(model.set_params(n_jobs=2).fit(X, y > 0).posterior_, first)
    assert len(np.unique(first["tau"])) == first["tau"].size
    assert (model.set_params(random_state=1).fit(X, y > 0).posterior_["tau"] != first["tau"]).all()


def test_ctrl_c_stops_a_long_run(request):
    # A shell starts its background jobs with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    model = BayesianRegressor(shrinkage="lasso").fit(*problem(10, 20))
    threading.Timer(0.3, _thread.interrupt_main).start()
    start = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(draws=10_000).fit(*problem(100, 300))
    assert time.process_time() - start < 2


def test_a_long_run_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    model = BayesianRegressor(shrinkage="lasso").fit(*problem(30, 4))
    assert not capsys.readouterr().err
    monkeypatch.setattr(chains, "_CHUNK_COST", 1e7)
    model.fit(*problem(30, 4))
    assert "Sampling" in capsys.readouterr().err


def test_ridge_and_its_summary_need_neither_numba_nor_arviz():
    code = (
        "import sys, robust_priors as rp;"
        "rp.BayesianRegressor().fit([[0], [1], [3]], [0, 2, 3]).summary();"
        "assert not sys.modules.keys() & {'numba', 'arviz'}"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert result.returncode == 0, result.stderr
