"""Judging risks under competing events and late entry, where the truth is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import cohort, split_intervals
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from robust_priors import InputError, PriorCox, compare, hold_out, validate
from robust_priors.outcomes.follow_up import FollowUp, observed_risk
from robust_priors.priors import Fixed

X, y = cohort(4000)
NEW_X, NEW_Y = cohort(4000, seed=1)


@pytest.fixture(scope="module")
def model():
    """So many rows give nearly the true risks."""
    return PriorCox("zero", theta=0, event=1).fit(*cohort(40_000))


def test_the_metrics_are_those_of_the_true_risks(model):
    many, ends = cohort(40_000, seed=2)
    rates = 0.4 * 3.0**many
    truth = rates[:, 0] / rates.sum(1) * -np.expm1(-rates.sum(1) * (2 - ends[:, 0]))
    happened = np.random.default_rng(0).random(len(truth)) < truth
    found = validate(model, NEW_X, NEW_Y, 2)
    for metric, value in {
        "auc": roc_auc_score(happened, truth),
        "brier": np.mean(truth * (1 - truth)),
        "observed_over_expected": 1,
        "calibration_slope": 1,
    }.items():
        assert found.metrics.loc[metric, "value"] == pytest.approx(value, rel=0.06)
    assert_allclose(found.calibration["observed"], found.calibration["predicted"], atol=0.07)
    benefit = np.mean((truth >= 0.3) * (truth - (1 - truth) * 0.3 / 0.7))
    assert found.net_benefit.loc[0.3, "model"] == pytest.approx(benefit, abs=0.015)


def test_a_model_that_ignores_either_is_rejected():
    plain = PriorCox("zero", theta=0).fit(X, np.column_stack([y[:, :2], y[:, 2] == 1]))
    assert validate(plain, NEW_X, NEW_Y, 2).metrics.loc["observed_over_expected", "upper"] < 0.9
    early = PriorCox("zero", theta=0, event=1).fit(X, y[:, 1:])
    assert validate(early, NEW_X, NEW_Y, 1).metrics.loc["observed_over_expected", "lower"] > 1.1


def test_the_observed_risk_is_aalen_and_johansens():
    time, status = np.ceil(5 * y[:200, 1]), y[:200, 2]
    survival, risk = 1.0, 0.0
    for when in range(1, 11):
        ended = status[time == when]
        risk += survival * np.sum(ended == 1) / np.sum(time >= when)
        survival *= 1 - np.sum(ended > 0) / np.sum(time >= when)
    follow_up = FollowUp.of(0 * time, time, status, 10, np.ones(200))
    assert observed_risk(follow_up.tally(slice(None))) == pytest.approx(risk)
    assert np.mean(follow_up.happened * follow_up.inverse_chances()) == pytest.approx(risk)


def test_a_patients_intervals_count_once(model):
    whole = validate(model, NEW_X[:300], NEW_Y[:300], 2).metrics
    halves, cut, patients = split_intervals(NEW_X[:300], NEW_Y[:300])
    assert_allclose(validate(model, halves, cut, 2).metrics, whole)
    order = np.random.default_rng(0).permutation(600)
    assert_allclose(validate(model, halves[order], cut[order], 2, patients[order]).metrics, whole)
    by_centre = validate(model, halves, cut, 2, patients % 3).metrics
    assert_allclose(by_centre["value"], whole["value"])


def test_every_tool_can_be_told_the_statuses(model):
    with pytest.raises(InputError, match="Name the one of interest"):
        validate(Fixed([1.1, 0]), X, y)
    assert (
        validate(Fixed([1.1, 0]), X[:300], y[:300], event=1).metrics.loc["c_index", "lower"] > 0.6
    )
    results = compare(X[:80], y[:80], [PriorCox("zero", theta=1)], event=1, repeats=1)
    assert results["value"].notna().all()
    pipeline = make_pipeline(StandardScaler(), PriorCox("zero", theta=0, event=1))
    expected = hold_out(model, X[:150], y[:150]).metrics
    assert_allclose(hold_out(pipeline, X[:150], y[:150]).metrics, expected, atol=1e-5)


def test_rows_that_enter_when_none_is_followed_to_the_horizon_are_left_out(caplog):
    rng = np.random.default_rng(0)
    x, late = rng.normal(size=(6000, 1)), rng.random(6000) < 0.5
    entry = late * rng.uniform(1, 4, 6000)
    event = entry + rng.exponential(8 * np.exp(-0.7 * x[:, 0]))
    lost = entry + np.where(late, rng.uniform(2, 10, 6000), rng.uniform(0.5, 3, 6000))
    ends = entry, np.minimum(event, lost), event < lost
    found = validate(PriorCox("zero", theta=0).fit(x, ends), x, ends, 5)
    assert found.metrics.loc["observed_over_expected", "value"] == pytest.approx(1, abs=0.05)
    assert found.n_events_by_horizon == pytest.approx(
        np.sum(late & ends[2] & (event <= 5)), rel=0.1
    )
    assert "of 6,000 follow-ups" in caplog.text


def test_a_horizon_before_every_entry_is_refused(model):
    with pytest.raises(InputError, match="not a time since entry"):
        validate(model, NEW_X, NEW_Y + np.array([50, 50, 0]), 2)
