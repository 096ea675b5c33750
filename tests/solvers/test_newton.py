"""Each method under the one Newton loop, on each family, against the optimality conditions."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from problems import LOSSES, random_loss, total_deviance

from robust_priors.losses import Binomial
from robust_priors.losses.log_link import LogLinkLoss
from robust_priors.solvers import model as models
from robust_priors.solvers.path import Status, Stopping
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.poser import uncompressed_problem
from robust_priors.solvers.ridge import Ridge
from robust_priors.solvers.sample import Sample

THETAS = np.array([300.0, 100, 30, 10])
# Rows, columns, whether sparse, whether with an L1 term; and the method that this calls for.
ROUTES = {
    "ridge by a factor": (80, 6, False, False, "ActiveSet"),
    "ridge in a basis": (70, 150, False, False, "ConjugateGradients"),
    "ridge on the columns": (500, 400, False, False, "ConjugateGradients"),
    "sparse ridge": (900, 300, True, False, "ConjugateGradients"),
    "lasso by a factor": (80, 300, False, True, "ActiveSet"),
    "lasso by descent": (1200, 250, True, True, "CoordinateDescent"),
}
# Each pair of a family and a method is compiled anew, so the families that differ only in one row's
# derivatives do not all take every route.
CASES = [(name, route) for name in LOSSES for route in ROUTES if "factor" in route] + [
    ("efron", "lasso by descent"),
    ("efron", "ridge in a basis"),
    ("gaussian", "sparse ridge"),
    ("gaussian", "lasso by descent"),
    *[
        (name, route)
        for name in ("logistic", "multinomial")
        for route in ROUTES
        if "factor" not in route
    ],
]


def posed(loss, X):
    sample = Sample(X, loss, np.zeros(loss.y.shape), fit_intercept=True, n_observations=X.shape[0])
    return uncompressed_problem(sample, np.arange(X.shape[0]))


def solved(problem, l1, thetas=THETAS, **stopping):
    shape = len(problem.residual), len(problem.design.squares)
    centre, ones = np.zeros(shape), np.ones(shape)
    if l1:
        penalty = Penalty(0.1 * ones, 0.01 * ones, -np.inf * ones, 0.2 * ones)
        return problem.elastic_net(centre, penalty, Stopping(**stopping)).path(thetas)
    ridges = [Ridge(problem.design, ones[0])] * shape[0]
    return problem.ridge_path(ridges, centre, thetas, Stopping(**stopping))


def violations(loss, X, problem, path, l1):
    """Return the KKT violation at each theta, from differences of the deviance alone."""
    X, worst = X - problem.design.origin, []
    for theta, coef, intercept in zip(THETAS, path.coef, path.intercept, strict=True):
        eta = coef @ X.T + intercept[:, None]
        gradient = np.empty((len(eta), X.shape[1] + 1))
        for k in range(len(eta)):
            steps = np.zeros((X.shape[1] + 1, *eta.shape))
            steps[:, k] = 1e-5 * np.vstack([X.T, np.ones(len(X))])
            gradient[k] = (
                total_deviance(loss, eta + steps) - total_deviance(loss, eta - steps)
            ) / 4e-5
        smooth = gradient[:, :-1] + theta * (0.01 if l1 else 1) * coef
        kink, free = 0.1 * theta * l1, coef < (0.2 if l1 else np.inf)
        rising = free * (-smooth - np.where(coef >= 0, kink, -kink))
        falling = smooth - np.where(coef <= 0, kink, -kink)
        worst.append(max(rising.max(), falling.max(), np.abs(gradient[:, -1]).max()))
    return np.array(worst) / loss.weights.sum()


@pytest.mark.parametrize(("name", "route"), CASES)
def test_every_route_meets_its_tolerance(name, route, monkeypatch):
    n_rows, n_columns, sparse, l1, expected = ROUTES[route]
    rng, used, follow = np.random.default_rng(0), [], models.newton_path
    monkeypatch.setattr(models, "newton_path", lambda *a: used.append(type(a[1])) or follow(*a))
    X = rng.standard_normal((n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.3)
    loss = random_loss(name, n_rows, rng, X[:, :3].sum(axis=1))
    problem = posed(loss, scipy.sparse.csr_array(X) if sparse else X)
    path = solved(problem, l1)
    if name != "gaussian" or l1 or sparse:
        assert used[-1].__name__ == expected
    assert (path.status == Status.CONVERGED).all()
    assert path.gap.max() <= 1e-6
    assert violations(loss, X, problem, path, l1).max() < 2e-6
    assert np.count_nonzero(path.coef[-1]) >= 3


@pytest.mark.parametrize("l1", [False, True])
def test_a_status_tells_whether_the_gap_is_closed(l1):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 6))
    problem = posed(random_loss("logistic", 80, rng, 2 * X[:, 0]), X)
    hasty = solved(problem, l1, np.array([0.1]), max_iter=1)
    assert hasty.status[0] == Status.ITERATION_LIMIT
    assert hasty.gap[0] > 1e-6
    exacting = solved(problem, l1, tol=1e-300)
    assert set(exacting.status[exacting.gap > 0]) == {Status.ROUNDING}
    assert_allclose(exacting.coef, solved(problem, l1).coef, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_one_separated_group_is_found(form):
    rng = np.random.default_rng(0)
    X, y = 1.0 * (rng.random((3000, 100)) < 0.05), 1.0 * (rng.random((1, 3000)) < 0.5)
    sound = solved(posed(Binomial(y, np.ones(3000)), form(X)), False, np.zeros(1))
    y[0, X[:, 0] > 0] = 1
    separated = solved(posed(Binomial(y, np.ones(3000)), form(X)), False, np.zeros(1))
    assert (sound.status[0], separated.status[0]) == (Status.CONVERGED, Status.SEPARATED)


def test_a_factorisation_takes_over_from_slow_conjugate_gradients():
    rng = np.random.default_rng(0)
    X = (
        rng.standard_normal((1500, 200))
        @ (rng.standard_normal((200, 200)) * np.geomspace(1, 1e-3, 200)).T
    )
    loss = random_loss("logistic", 1500, rng, X[:, 0] / X[:, 0].std())
    problem = posed(loss, X)
    path = solved(problem, False)
    assert problem.design.bases
    assert violations(loss, X, problem, path, False).max() < 2e-6


class Exponential(LogLinkLoss):
    """A family that the package lacks, written as the manual says."""

    def deviance(self, eta):
        ratio = self.y[0] / self.mean(eta[..., 0, :])
        return 2 * (ratio - 1 - np.log(ratio))

    def derivatives(self, y, eta):
        ratio = y * np.exp(-eta)
        return 1 - ratio, ratio

    information = 1.0


def test_a_family_is_one_class():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 6))
    loss = Exponential(rng.exponential(np.exp(X[None, :, 0])), np.ones(80))
    problem = posed(loss, X)
    assert violations(loss, X, problem, solved(problem, False), False).max() < 2e-6
