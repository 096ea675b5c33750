"""The answers of R's glmnet, at the tolerances that its own error allows."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import ESTIMATORS, weighted_sd
from sklearn.model_selection import PredefinedSplit

from robust_priors import PriorRegressor


def translated(lambdas, alpha, total_weight, response_scale):
    """Return theta and l1_ratio. glmnet divides its L2 term by a Gaussian response's scale."""
    both = alpha + (1 - alpha) / response_scale
    return {"theta": np.array(lambdas) * total_weight * both, "l1_ratio": alpha / both}


@pytest.mark.parametrize("number", range(13))
@pytest.mark.parametrize("name", ["diabetes_gaussian", "pima_binomial", "quakes_poisson"])
def test_paths_and_curves(shared, name, number):
    reference = json.loads((shared / "reference/glmnet" / f"{name}.json").read_text())
    table = pd.read_csv(shared / "reference/glmnet" / reference["data"])
    X, y = table[reference["features"]].to_numpy(), table["y"].to_numpy()
    case, gaussian = reference["cases"][number], reference["family"] == "gaussian"
    weights = table["weight"].to_numpy() if case["weighted"] else np.ones(len(y))
    factor = np.array(case["penalty_factor"])
    scale = weighted_sd(y - X @ case["prior"], weights) if gaussian else 1.0
    settings = translated(reference["lambda"], case["alpha"], weights.sum(), scale) | {
        "penalty_factor": factor / factor.mean(),
        "bounds": (0, None) if case["nonnegative"] else None,
        "standardize": case["standardize"],
        "cv": PredefinedSplit(table["foldid"]),
    }
    estimator = ESTIMATORS[reference["family"]]
    model = estimator(case["prior"], select="1se", **settings).fit(X, y, sample_weight=weights)

    path = model.coef_path_.reshape(len(case["coef"]), -1)
    assert np.abs((path - case["coef"]) * X.std(axis=0)).max() < 2e-5 * (y.std() if gaussian else 1)
    if case["alpha"] == 1 or not gaussian:
        assert_allclose(model.cv_results_["mean_loss"], case["cvm"], rtol=5e-6)
        assert_allclose(model.cv_results_["se_loss"], case["cvsd"], rtol=5e-6)
        assert model.cv_results_["weight"].argmax() == case["index_1se"]


@pytest.mark.parametrize("number", range(4))
def test_without_an_intercept(shared, number):
    reference = json.loads((shared / "reference/glmnet/admissions.json").read_text())
    table = pd.read_csv(next((shared / "data/admissions").glob("*.csv"))).to_numpy()[:20, 1:]
    table = (table - reference["center"]) / reference["scale"]
    X, y, case = table[:, :-1], table[:, -1], reference["cases"][number]
    model = PriorRegressor(
        "zero", fit_intercept=False, standardize=case["standardize"],
        cv=PredefinedSplit(np.arange(20) % 10),
        **translated(reference["lambda"], case["alpha"], len(y), np.sqrt(np.mean(y**2))),
    ).fit(X, y)  # fmt: skip
    assert_allclose(model.coef_path_, case["coef"], atol=2e-5)
    if case["alpha"] == 1:
        assert_allclose(model.cv_results_["mean_loss"], case["cvm"], rtol=5e-6)
