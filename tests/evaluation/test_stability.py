import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from problems import make

from robust_priors import PriorClassifier, PriorCox, PriorRegressor, stability


def test_unpenalised_refits_spread_as_their_standard_errors():
    X, y = make("gaussian", 300, 3)
    found = stability(PriorRegressor("zero", theta=0), X, y, 400).coefficients
    peer = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC0")
    assert_allclose(found["fitted"], peer.params[1:])
    assert_allclose((found["upper"] - found["lower"]) / 3.92, peer.bse[1:], rtol=0.15)


def test_a_row_that_is_drawn_twice_does_not_reward_overfitting():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((40, 60)), rng.standard_normal(40)
    found = stability(PriorRegressor("zero"), X, y, 20).predictions
    assert (found["upper"] - found["lower"]).mean() < 1.2


@pytest.mark.parametrize("kind", ["groups", "counts"])
def test_copies_add_no_certainty_unless_they_are_counts(kind):
    (X, y), model = make("gaussian", 60, 2), PriorRegressor("zero", theta=0)
    once = stability(model, X, y).coefficients
    if kind == "groups":
        again = stability(model, X.repeat(4, 0), y.repeat(4), groups=np.arange(60).repeat(4))
    else:
        again = stability(
            model.set_params(weight_kind="counts"), X, y, sample_weight=np.full(60, 4)
        )
    ratio = again.coefficients.eval("upper - lower") / once.eval("upper - lower")
    assert_allclose(ratio, 1 if kind == "groups" else 0.5, rtol=0.25)


@pytest.mark.parametrize("n_classes", [2, 3, None])
def test_a_table_with_a_rare_level(n_classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"age": rng.normal(size=40), "site": ["rare"] + ["a", "b", "b"] * 13}, range(5, 45)
    )
    y = np.column_stack([rng.exponential(size=40), np.arange(40) % 2])
    model, y = (PriorClassifier(), np.arange(40) % n_classes) if n_classes else (PriorCox(), y)
    found = stability(model, X, y, 5)
    assert found.predictions.index.equals(X.index)
    assert_allclose(found.coefficients["fitted"], model.fit(X, y).coef_.ravel())
