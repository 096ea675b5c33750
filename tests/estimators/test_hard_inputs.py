"""Inputs that are known to break penalised regression."""

import os
import signal
import subprocess
import sys
from fractions import Fraction

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, FAMILIES, linear_predictor, make, solve
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit

from robust_priors import PriorClassifier, PriorRegressor, SeparationWarning

families = pytest.mark.parametrize("family", FAMILIES)
shapes = pytest.mark.parametrize("shape", [(60, 5), (20, 40), (4200, 5)])


@families
@shapes
@pytest.mark.parametrize("shift", [2000, 1.7e9])
def test_a_column_far_from_zero_keeps_its_slope(family, shape, shift):
    X, y = make(family, *shape)
    X[:, 0] = np.round(X[:, 0] * 8) / 8
    shifted = X + shift * (np.arange(shape[1]) == 0)
    assert_allclose(
        ESTIMATORS[family]().fit(shifted, y).coef_, ESTIMATORS[family]().fit(X, y).coef_, atol=1e-6
    )


@families
@shapes
def test_units_do_not_matter(family, shape):
    X, y = make(family, *shape)
    units, y_unit = np.geomspace(1e-3, 1e4, shape[1]), 1e-6 if family == "gaussian" else 1
    expected = linear_predictor(ESTIMATORS[family]().fit(X, y), X)
    model = ESTIMATORS[family]().fit(X * units, y * y_unit)
    assert_allclose(linear_predictor(model, X * units) / y_unit, expected, atol=1e-6)


def test_unstandardised_columns_of_very_different_scales():
    X, y = make()
    X *= np.geomspace(1e-3, 1e7, 5)
    model = PriorRegressor("zero", theta=1e-4, standardize=False).fit(X, y)
    assert_allclose(model.coef_, Ridge(1e-4, solver="svd").fit(X, y).coef_, rtol=1e-5)


@families
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8, bool])
def test_other_dtypes_give_the_float64_result(family, dtype):
    X, y = make(family)
    X = {np.float32: X + 1e4, bool: np.median(X, axis=0) < X}.get(dtype, np.abs(X) * 10).astype(
        dtype
    )
    assert_allclose(
        ESTIMATORS[family]().fit(X, y).coef_, ESTIMATORS[family]().fit(X.astype(float), y).coef_
    )


@pytest.mark.parametrize("overlap", [0, 2])
def test_separation_warns_at_theta_zero_and_defaults_stay_finite(overlap):
    x = np.concatenate([np.arange(-10.0, 0), np.arange(1.0, 11), np.zeros(overlap)])
    y = np.concatenate([np.zeros(10), np.ones(10), np.arange(overlap)])
    with pytest.warns(SeparationWarning, match="Separation"):
        PriorClassifier("zero", theta=0).fit(x[:, None], y)
    for model in (PriorClassifier(), PriorClassifier("tallying", theta=np.inf)):
        assert 0 < model.fit(x[:, None], y).coef_[0, 0] < 2


@families
@pytest.mark.parametrize("n", [200, 4000])
@pytest.mark.parametrize("theta", [0, 1e-9, 1.0])
@pytest.mark.parametrize("standardize", [True, False])
def test_what_the_data_cannot_tell_stays_at_the_prior(family, n, theta, standardize):
    X, y = make(family, n, 3)
    X = np.column_stack([X * [1, 100, 1], X[:, 0], np.full(n, 0.1), np.zeros(n)])
    centre = np.array([0.5, 0, 0, -0.25, 0.3, 0.7])
    coef = ESTIMATORS[family](centre, theta=theta, standardize=standardize).fit(X, y).coef_.ravel()
    assert_array_equal(coef[4:], centre[4:])
    assert coef[0] - coef[3] == pytest.approx(0.75, abs=1e-8)


def test_more_columns_than_rows_at_theta_zero_move_least_from_the_prior():
    X, y = make(n=10, p=30)
    centre = np.linspace(-1, 1, 30)
    move = np.linalg.pinv(X - X.mean(axis=0), rcond=1e-10) @ (y - X @ centre)
    assert_allclose(
        PriorRegressor(centre, theta=0, standardize=False).fit(X, y).coef_, centre + move
    )


@pytest.mark.parametrize("level", [5, 500])
def test_a_prior_with_a_large_linear_predictor_converges_as_fast(level):
    X, y = make("binomial", 200)
    centre = np.full(5, 0.2)
    X += (level - (X @ centre).mean()) / centre.sum()
    model = PriorClassifier(centre, theta=1.0).fit(X, y)
    _, coef = solve("binomial", X - X.mean(axis=0), y, np.diag(X.var(axis=0)), centre)
    assert_allclose(model.coef_[0], coef, atol=1e-6)
    assert model.n_iter_ < 12


def test_a_wildly_wrong_prior_still_converges():
    X, y = make("binomial", 200)
    model = PriorClassifier(np.full(5, 300.0), theta=[np.inf, 10, 1e-6]).fit(X, y)
    assert_allclose(
        model.coef_path_[-1], PriorClassifier("zero", theta=0).fit(X, y).coef_, atol=1e-3
    )


@families
@shapes
def test_weights_equal_repeated_rows(family, shape):
    X, y = make(family, *shape)
    counts, folds = np.random.default_rng(0).integers(0, 4, len(y)), np.arange(len(y)) % 3
    weighted = ESTIMATORS[family](cv=PredefinedSplit(folds)).fit(X, y, sample_weight=counts)
    repeated = ESTIMATORS[family](cv=PredefinedSplit(folds.repeat(counts)))
    repeated.fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.cv_results_["theta"], repeated.cv_results_["theta"])
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-7)


@families
def test_fractional_weights_are_relative(family):
    X, y = make(family)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    small, large = (ESTIMATORS[family]().fit(X, y, weights * k).coef_ for k in (1e-4, 1e3))
    assert_allclose(small, large, atol=1e-7)


def test_class_weights_are_row_weights():
    X, y = make("binomial")
    balanced = len(y) / (2 * np.bincount(y))
    expected = PriorClassifier("tallying", theta=1.0).fit(X, y, balanced[y]).coef_
    for class_weight in ("balanced", dict(enumerate(balanced))):
        assert_allclose(
            PriorClassifier("tallying", theta=1.0, class_weight=class_weight).fit(X, y).coef_,
            expected,
        )


@pytest.mark.parametrize("n_rare", [1, 3])
def test_a_class_with_fewer_rows_than_folds_fits(n_rare):
    X, _ = make(n=40)
    model = PriorClassifier().fit(X, np.arange(40) < n_rare)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(n_rare / 40, abs=0.03)


@families
def test_a_flat_curve_chooses_the_largest_theta(family):
    _, y = make(family)
    model = ESTIMATORS[family]("zero", theta=[1, 100, 10], select="min").fit(
        np.full((60, 2), 0.1), y
    )
    assert model.theta_ == 100


def test_a_constant_response_is_predicted():
    X, _ = make()
    assert_array_equal(PriorRegressor().fit(X, np.full(60, 0.1)).predict(X), 0.1)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_row_order_never_changes_a_prior(fit_intercept):
    rng = np.random.default_rng(0)
    for _ in range(100):
        X, y, order = rng.integers(0, 2, (12, 8)) * 0.1, np.arange(12) % 2, rng.permutation(12)
        model = PriorClassifier("take_the_best", theta=np.inf, fit_intercept=fit_intercept)
        assert_allclose(model.fit(X, y).coef_, model.fit(X[order], y[order]).coef_, atol=1e-7)


def exact_ridge(A, residual, theta):
    """Solve (A A' + theta) dual = residual in rational numbers, and return A' dual."""
    to_fractions = np.vectorize(Fraction, otypes=[object])
    A = to_fractions(A)
    system = np.column_stack(
        [A @ A.T + to_fractions(np.eye(len(A)) * theta), to_fractions(residual)]
    )
    for i in range(len(A)):
        system[i] /= system[i, i]
        others = np.arange(len(A)) != i
        system[others] -= np.outer(system[others, i], system[i])
    return (A.T @ system[:, -1]).astype(float)


@pytest.mark.parametrize("shape", [(200, 60), (24, 2000)])
@pytest.mark.parametrize("theta", [1e-14, 1e-9, 1e-3, 1e3])
def test_take_the_best_is_accurate_on_many_columns(shape, theta):
    X, y = make("gaussian", *shape)
    model = PriorRegressor("take_the_best", theta=theta, standardize=False, fit_intercept=False)
    centre = model.fit(X, y).prior_coef_
    validity = np.abs(y @ X) / (np.abs(y) @ np.abs(X))
    slack = np.maximum(2.0 ** (rankdata(validity) - shape[1]), 2.0**-20)
    if shape[0] > shape[1]:
        _, expected = solve(
            "gaussian", X, y, np.diag(theta / slack**2), centre, fit_intercept=False
        )
    else:
        expected = centre + slack * exact_ridge(X * slack, y - X @ centre, theta)
    assert_allclose(model.coef_, expected, atol=1e-8 * np.abs(expected).max())


def test_the_iteration_limit_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        PriorClassifier("zero", theta=0.1, max_iter=1).fit(*make("binomial"))


@families
@shapes
def test_inputs_are_never_written_to(family, shape):
    X, y = make(family, *shape)
    arrays = [X, y.astype(float), np.ones(len(y)), np.zeros(len(y)), np.zeros(shape[1])]
    copies = [array.copy() for array in arrays]
    for array in arrays:
        array.flags.writeable = False
    ESTIMATORS[family]([arrays[-1], "auto"]).fit(*arrays[:-1]).predict(X, offset=arrays[3])
    for array, copy in zip(arrays, copies, strict=True):
        assert_array_equal(array, copy)


def test_reordered_columns_are_refused():
    X, y = make()
    X = pd.DataFrame(X, columns=list("abcde"))
    with pytest.raises(ValueError, match="same order"):
        PriorRegressor().fit(X, y).predict(X[list("edcba")])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("l1_ratio", [0, 0.1])
@pytest.mark.parametrize("seconds", [0.2, 0.3, 0.4])
def test_ctrl_c_in_a_kernel_arrives_as_itself(l1_ratio, seconds):
    model = PriorClassifier(l1_ratio=l1_ratio, select="min", cv=50)
    # Compiled beforehand, on a problem of the same kind.
    clone(model).set_params(theta=100).fit(*make("binomial", 200, 150))
    X, y = make("binomial", 3000, 300)
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def test_other_peoples_generated_functions_still_compile():
    PriorClassifier(theta=1).fit(*make("binomial"))
    assert numba.njit(eval("lambda x: x + 1", {}))(1) == 2


FIT = """
import numpy as np
from robust_priors import PriorClassifier
X, y = np.arange(40.0).reshape(20, 2) % 7, np.arange(20) % 2
fit = lambda: PriorClassifier(n_jobs=2).fit(X, y).coef_
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_fit():
    script = FIT + (
        "import os; coef = fit()\n"
        "if not os.fork(): os._exit(0 if (fit() == coef).all() else 1)\n"
        "raise SystemExit(os.wait()[1] != 0)"
    )
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0
