"""Each closed form of Gaussian ridge, against least squares on an augmented matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robust_priors.losses import Gaussian
from robust_priors.solvers.fold_stack import stacked_problem
from robust_priors.solvers.poser import Poser
from robust_priors.solvers.ridge import Ridge
from robust_priors.solvers.sample import Sample

SCALES = {
    "even": np.ones,
    "graded": lambda p: np.maximum(0.1 ** np.arange(p), 1e-6),
    "one free": lambda p: np.append(np.inf, np.ones(p - 1)),
}


def sample_of(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns)) + 5
    loss = Gaussian(X[None, :, 0] + rng.standard_normal(n_rows), rng.uniform(0.5, 2, n_rows))
    return Sample(X, loss, np.zeros((1, n_rows)), fit_intercept=True, n_observations=n_rows)


@pytest.mark.parametrize("shape", [(60, 8), (20, 70), (3000, 12), (230, 225)])
@pytest.mark.parametrize("scales", SCALES)
@pytest.mark.parametrize("thetas", [[2.0], [50.0, 2.0, 0.01]])
@pytest.mark.parametrize("updated", [False, True])
def test_every_route(shape, scales, thetas, updated):
    sample, prior_scale = sample_of(*shape), SCALES[scales](shape[1])
    rows = np.arange(3, shape[0])
    problem = Poser(sample, n_folds=5).problem(rows)
    even = Ridge(problem.design, np.where(np.isinf(prior_scale), np.inf, 1.0))
    assert not updated or even.basis.eigenvalues.min() > 0
    ridge = Ridge(problem.design, prior_scale, even)
    found = ridge.least_squares(problem.residual[0], np.array(thetas))

    roots = np.sqrt(sample.weights[rows])[:, None]
    X = roots * np.column_stack([np.ones(len(rows)), sample.X[rows]])
    y = np.append(roots[:, 0] * sample.y[0, rows], np.zeros(shape[1] + 1))
    for theta, coef in zip(thetas, found, strict=True):
        stacked = np.vstack([X, np.diag(np.append(0, np.sqrt(theta) / prior_scale))])
        norms = np.linalg.norm(stacked, axis=0)
        assert_allclose(coef, (np.linalg.lstsq(stacked / norms, y)[0] / norms)[1:], atol=1e-8)


def test_a_stack_of_folds_holds_each_folds_own_problem():
    sample, tests = sample_of(40, 6), np.split(np.arange(40), [10, 30])
    sample.X[:30, 2] = 0.3
    stack = stacked_problem(Poser(sample).problem(np.arange(40)), sample.weights, tests)
    scores = stack.design.scores(np.tile(np.eye(6), (3, 1, 1)))
    for fold, test in enumerate(tests):
        train = np.setdiff1d(np.arange(40), test)
        expected = Poser(sample).problem(train)
        assert_allclose(stack.design.squares[fold, 0], expected.design.squares)
        assert_allclose(stack.design.sd[fold, 0], expected.design.sd)
        assert_allclose(stack.residual[fold][:, train], expected.residual, atol=1e-12)
        assert_allclose(scores[fold][:, train], expected.design.rows.T, atol=1e-12)
        assert not scores[fold][:, test].any()
