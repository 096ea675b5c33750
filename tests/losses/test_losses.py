"""Every family's derivatives, against differences of its own deviance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import LOSSES, random_loss, total_deviance
from scipy.optimize import minimize

from robust_priors.losses.base import exp

pytestmark = pytest.mark.parametrize("name", LOSSES)
ROWS = slice(0, 12)


def half_deviance(loss, eta):
    return total_deviance(loss, eta[None])[0] / 2


def derivatives(loss, eta):
    """Run the compiled methods as plain Python."""
    gradient, curvature = np.empty_like(eta), np.empty((loss.curvature_depth * len(eta), 12))
    loss.differentiate(ROWS, eta, gradient, curvature)
    return gradient * loss.weights, curvature


@pytest.mark.parametrize("seed", range(3))
def test_gradient_and_hessian(name, seed):
    rng = np.random.default_rng(seed)
    loss = random_loss(name, 12, rng)
    eta, direction = rng.standard_normal((2, *loss.y.shape))
    gradient, curvature = derivatives(loss, eta)
    ahead, behind = eta + 1e-5 * direction, eta - 1e-5 * direction
    rise = (half_deviance(loss, ahead) - half_deviance(loss, behind)) / 2e-5
    assert np.vdot(gradient, direction) == pytest.approx(rise, rel=1e-6)

    roots, product = np.sqrt(loss.weights), np.zeros_like(eta)
    for source, target in np.ndindex(len(eta), len(eta)):
        moved = roots * direction[source]
        loss.add_hessian_product(ROWS, curvature, source, moved, target, product[target])
    change = (derivatives(loss, ahead)[0] - derivatives(loss, behind)[0]) / 2e-5
    assert_allclose(roots * product, change, atol=1e-7)


def test_the_null_model(name):
    loss = random_loss(name, 12, np.random.default_rng(0))
    zeros = np.zeros(loss.y.shape)
    best = minimize(lambda b: half_deviance(loss, zeros + b[:, None]), zeros[:, 0], tol=1e-10)
    eta = zeros + loss.null_intercepts(zeros)[:, None] if loss.has_intercept else zeros
    assert half_deviance(loss, eta) == pytest.approx(best.fun, abs=1e-8)


def test_candidates_are_scored_one_by_one(name):
    rng = np.random.default_rng(0)
    loss = random_loss(name, 12, rng)
    eta = rng.standard_normal((3, *loss.y.shape))
    assert_allclose(total_deviance(loss, eta) / 2, [half_deviance(loss, each) for each in eta])


def test_extreme_predictors_give_numbers(name):
    loss = random_loss(name, 12, np.random.default_rng(0))
    eta = np.random.default_rng(1).choice([-200.0, -40, 0, 40, 200], loss.y.shape)
    gradient, curvature = derivatives(loss, eta)
    assert np.isfinite(gradient).all()
    assert (curvature[: len(eta)] > 0).all()
    assert_allclose([exp(value) for value in eta[0]], np.exp(eta[0]), rtol=1e-13)
