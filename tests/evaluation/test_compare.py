import numpy as np
import pandas as pd
import pytest
from problems import make
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import LinearSVC

from robust_priors import compare, summarize, verdict

LINEUP = {"default", "ridge", "unpenalized", "tallying", "take_the_best"} | {
    f"{name}_prior" for name in ("tallying", "take_the_best", "correlation")
}


@pytest.mark.parametrize(
    ("family", "paired", "metrics"),
    [
        ("gaussian", False, {"mse"}),
        ("binomial", False, {"log_loss", "accuracy"}),
        ("gaussian", True, {"log_loss", "accuracy"}),
    ],
)
def test_tidy_results_for_the_standard_models(family, paired, metrics):
    results = compare(*make(family, n=40), repeats=2, paired=paired)
    lineup = LINEUP if paired else LINEUP | {"curved"}
    assert results.columns.tolist() == ["model", "train_size", "repeat", "metric", "value"]
    assert [set(results[name]) for name in results.columns[:4]] == [
        lineup,
        {10, 20},
        {0, 1},
        metrics,
    ]
    assert len(results) == len(lineup) * 4 * len(metrics)
    assert np.isfinite(results["value"]).all()
    assert "than ridge" in verdict(results)


def test_scores_match_theory():
    rng = np.random.default_rng(0)
    X, y = np.zeros((3000, 1)), rng.standard_normal(3000)
    scores = summarize(compare(X, y, [DummyRegressor()], train_sizes=[4], repeats=300))
    assert abs(scores["mean"].item() - y.var() * (1 + 1 / 4)) < 3 * scores["se"].item()
    guessing = compare(X, y > 0, {"coin": DummyClassifier(strategy="uniform")}, repeats=1)
    assert guessing.groupby("metric")["value"].mean().tolist() == pytest.approx([0.5, np.log(2)])


def test_a_model_that_memorises_gains_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((60, 20)), rng.standard_normal(60)
    rows = compare(X, y, [KNeighborsRegressor(1)], train_sizes=[45], repeats=20)
    assert rows["value"].mean() > y.var()
    pairs = compare(X, y, [KNeighborsClassifier(1)], train_sizes=[40], repeats=20, paired=True)
    assert pairs.loc[pairs["metric"] == "accuracy", "value"].mean() < 0.6


def test_pairs_of_a_large_table_with_many_ties():
    X, y = make(n=100_000)
    results = compare(X, y > 5, [LinearSVC()], train_sizes=[10], repeats=3, paired=True)
    assert set(results["metric"]) == {"accuracy"}
    assert verdict(results) == "Least error rate: LinearSVC()."


def test_rare_text_classes_reach_every_training_set():
    X, _ = make(n=80)
    results = compare(X, ["common"] * 74 + ["rare", "odd"] * 3, train_sizes=[8], repeats=2)
    assert np.isfinite(results["value"]).all()


def test_workers_change_nothing():
    arguments = {"train_sizes": [15], "repeats": 4}
    pd.testing.assert_frame_equal(
        compare(*make(), **arguments), compare(*make(), n_jobs=2, **arguments)
    )


def test_bad_arguments():
    X, y = make()
    with pytest.raises(ValueError, match="from 4 to 59"):
        compare(X, y, train_sizes=[60])
    X[41, 2] = np.nan
    with pytest.raises(ValueError, match="column 'x2', row 41"):
        compare(X, y)


@pytest.mark.parametrize("named", [True, False])
def test_a_subject_is_never_both_trained_and_tested_on(named):
    rng, subject = np.random.default_rng(0), np.arange(120) % 30
    X, y = rng.standard_normal((30, 6))[subject], rng.standard_normal(30)[subject]
    models, groups = [KNeighborsRegressor(1)], subject if named else None
    results = compare(X, y, models, train_sizes=[90], repeats=20, groups=groups)
    assert results["value"].mean() > y.var()


def test_the_standard_models_can_impute():
    X, y = make(n=40)
    X[::7, 1] = np.nan
    assert np.isfinite(compare(X, y, repeats=1, missing="impute")["value"]).all()
