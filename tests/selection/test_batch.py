"""The batched Gaussian scorer, against the loop over folds and against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import make, solve, weighted_sd

from robust_priors import PriorRegressor
from robust_priors.priors import Anchor, Fixed
from robust_priors.selection.folds import grouped_folds, shuffled_folds


class Squares:
    name = "squares"

    def learn(self, data):
        return Anchor(data.rescaled(data.validities**3), 0.1 + data.validities**2)


PRIORS = {
    "default": lambda p: {},
    "signs": lambda p: {"directions": np.resize([1, 0, -1], p)},
    "score": lambda p: {"prior": Fixed(np.resize([0.2, 0, -0.1], p), se=np.full(p, 0.1))},
    "own": lambda p: {"prior": ["zero", Squares()]},
    "deep": lambda p: {"prior": "take_the_best", "penalty_factor": np.linspace(1, 2, p)},
}


@pytest.mark.parametrize("shape", [(7, 3), (20, 6), (20, 19), (30, 90), (50, 40)])
@pytest.mark.parametrize("priors", PRIORS)
@pytest.mark.parametrize("grouped", [False, True])
def test_whole_folds_are_left_out_as_the_loop_leaves_them(shape, priors, grouped):
    (X, y), rng = make("gaussian", *shape), np.random.default_rng(0)
    offset, groups = rng.standard_normal(len(y)), np.arange(len(y)) % 10 if grouped else None
    folds = shuffled_folds(np.random.default_rng(0).permutation(len(y)), 10, None)
    if grouped:
        folds = grouped_folds(groups, 10, None, np.random.default_rng(0))
    batched, looped = (
        PriorRegressor(**PRIORS[priors](shape[1]), standardize=False, cv=cv).fit(
            X, y, offset=offset, groups=groups
        )
        for cv in (None, folds.splits)
    )
    # Take-the-best's lightest columns are pinned in the batch, and rounding rules its last thetas.
    compared = batched.cv_results_["weight"] > 1e-6
    losses = (model.cv_results_["mean_loss"][compared] for model in (batched, looped))
    assert_allclose(*losses, rtol=0.02 if priors in {"default", "signs"} else 1e-5)
    assert_allclose(batched.predict(X, offset), looped.predict(X, offset), atol=1e-3)
    assert_allclose(batched.residual_quantiles_, looped.residual_quantiles_, atol=2e-3)


def test_uneven_folds_with_weights_take_their_scales_from_all_rows():
    X, y = make(n=23)
    weights = np.random.default_rng(1).uniform(0.5, 2, 23)
    results = PriorRegressor("zero").fit(X, y, weights).cv_results_
    for theta, loss in list(zip(results["theta"], results["mean_loss"], strict=True))[1::4]:
        penalty, total = np.diag(0.9 * theta * weighted_sd(X, weights) ** 2), 0
        for train, test in shuffled_folds(
            np.random.default_rng(0).permutation(23), 10, None
        ).splits:
            intercept, coef = solve(
                "gaussian", X[train], y[train], penalty, np.zeros(5), weights[train]
            )
            total += weights[test] @ (y[test] - intercept - X[test] @ coef) ** 2
        assert loss == pytest.approx(total / weights.sum())


def test_spelling_out_the_number_of_folds_changes_nothing():
    X, y = make(n=90)
    assert_allclose(PriorRegressor(cv=10).fit(X, y).coef_, PriorRegressor().fit(X, y).coef_)
