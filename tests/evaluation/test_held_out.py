import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import make
from scipy.stats import sem
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from robust_priors import PriorClassifier, PriorRegressor
from robust_priors.estimators.data import read_data
from robust_priors.evaluation.held_out import HeldOut, cross_predict
from robust_priors.evaluation.lineup import BASELINE, NO_PREDICTORS, rivals
from robust_priors.outcomes.follow_up import FollowUp
from robust_priors.outcomes.risk_curves import calibration_curve


def held_out(models, X, y, **roles):
    return cross_predict(models, read_data(next(iter(models.values())), X, y, roles))


def test_predictions_are_those_of_nested_cross_validation():
    X, y = make()
    weights = np.arange(60) % 3 + 1.0
    model = PriorRegressor()
    result = held_out({"ours": model}, X, y, sample_weight=weights)
    order = result.data.rows.argsort()
    expected = cross_val_predict(
        model, X, y, cv=PredefinedSplit(result.folds[order]), params={"sample_weight": weights}
    )
    assert_allclose(result.predictions["ours"][order], expected)
    error = metrics.mean_squared_error(y, expected, sample_weight=weights)
    assert result.scores("ours")["mse"] == pytest.approx(error)


def test_a_group_is_never_predicted_from_its_own_rows():
    X, y = make(n=8)
    groups = np.arange(60) % 8
    X, models = pd.DataFrame(X[groups]), {"recall": KNeighborsRegressor(1)}
    assert not held_out(models, X, y[groups]).losses("recall").all()
    assert held_out(models, X, y[groups], groups=groups).losses("recall").all()


def test_rows_without_weight_are_not_scored():
    X, y = make()
    result = held_out({"ours": PriorRegressor()}, X, y, sample_weight=np.arange(60) % 2.0)
    assert sorted(result.data.rows) == list(range(1, 60, 2))


def test_noise_is_not_reported_as_predictable():
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 40)))
    model = PriorClassifier("tallying")
    result = held_out({"ours": model} | rivals(model), X, np.arange(60) % 2)
    gain, error = result.gain("ours", NO_PREDICTORS)
    assert gain < 2 * error
    assert result.scores(NO_PREDICTORS)["auc"] == 0.5


def test_rivals_share_the_settings_that_describe_the_data_and_no_others():
    model = PriorClassifier("tallying", theta=3, class_weight="balanced", missing="impute")
    expected = PriorClassifier("zero", class_weight="balanced", missing="impute")
    assert rivals(model)[BASELINE].get_params() == expected.get_params()


def test_a_classifiers_scores_equal_scikit_learns():
    rng = np.random.default_rng(0)
    chance, weights = rng.random(50), rng.random(50)
    y = (rng.random(50) < chance).astype(int)
    predictions = {"ours": np.column_stack([1 - chance, chance])}
    data = read_data(PriorClassifier(), chance[:, None], y, {"sample_weight": weights})
    scores = HeldOut(data, np.zeros(50, int), predictions).scores("ours")
    assert scores == pytest.approx(
        {
            "log_loss": metrics.log_loss(y, chance, sample_weight=weights),
            "brier": metrics.brier_score_loss(y, chance, sample_weight=weights),
            "auc": metrics.roc_auc_score(y, chance, sample_weight=weights),
            "accuracy": metrics.accuracy_score(y, chance > 0.5, sample_weight=weights),
        }
    )


@pytest.mark.parametrize("copies", [1, 3])
def test_copies_within_a_group_do_not_shrink_the_error_of_a_gain(copies):
    ours, rival = np.random.default_rng(0).standard_normal((2, 30))
    groups = np.arange(30 * copies) % 30
    rows = read_data(PriorRegressor(), groups[:, None], np.zeros(len(groups)), {"groups": groups})
    result = HeldOut(rows, groups, {"ours": ours[groups], "rival": rival[groups]})
    saved = (rival**2 - ours**2) / np.mean(rival**2)
    assert result.gain("ours", "rival") == pytest.approx((saved.mean(), sem(saved)))


def test_calibration_keeps_equal_probabilities_together():
    chance = np.repeat([0.2, 0.8], 50)
    happened = np.repeat([1.0, 0.0, 1.0, 0.0], [5, 45, 30, 20])
    curve = calibration_curve(chance, FollowUp.complete(happened, np.ones(100)))
    predicted, observed, low, high = curve.to_numpy().T
    assert_allclose([predicted, observed], [[0.2, 0.8], [0.1, 0.6]])
    assert ((low < observed) & (observed < high)).all()
