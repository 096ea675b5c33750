"""Folds split counted observations, and keep together the rows that are really one."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, make
from scipy.special import expit

from robust_priors import PriorClassifier, PriorRegressor
from robust_priors.selection.folds import counted_folds, grouped_folds
from robust_priors.selection.units import Units


def units(X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else 1.0 * weights
    return Units.of(X, 1.0 * y[None], weights, "auto", groups=None, search=True)


def trial(per_arm):
    """Return the four cells of a two-arm trial whose log odds ratio is -0.51."""
    risks = expit([-1, -1.51])
    counts = np.rint(per_arm * np.append(risks, 1 - risks))
    return np.array([[0.0], [1], [0], [1]]), np.array([1, 1, 0, 0]), counts


@pytest.mark.parametrize("per_arm", [1000, 50_000, 10**10])
def test_a_table_of_counts_keeps_its_treatment_effect(per_arm):
    model = PriorClassifier().fit(*trial(per_arm))
    assert model.weight_kind_ == "counts"
    assert model.coef_.item() == pytest.approx(-0.51, abs=0.03)


@pytest.mark.parametrize("family", list(ESTIMATORS))
def test_counts_give_the_model_of_their_rows(family):
    X, y = make(family, 500, 3)
    table = np.column_stack([X.mean(axis=0) < X, np.rint(y)])
    cells, counts = np.unique(table, axis=0, return_counts=True)
    expanded = ESTIMATORS[family]().fit(table[:, :-1], table[:, -1])
    counted = ESTIMATORS[family]().fit(cells[:, :-1], cells[:, -1], counts)
    assert_allclose(counted.coef_, expanded.coef_, atol=0.03)


def test_counted_folds_deal_every_observation_once_and_evenly():
    counts, classes = np.array([30, 1, 7, 12, 1]), np.array([0, 0, 1, 1, 2])
    splits, rows, shares, *_ = counted_folds(counts, 5, classes, np.random.default_rng(0))
    dealt = counts[rows] * shares
    assert_allclose(np.bincount(rows, dealt), counts)
    held_out = np.array([np.bincount(classes[rows[test]], dealt[test], 3) for _, test in splits])
    assert_allclose(held_out.sum(axis=0), [31, 19, 0])
    assert (np.ptp(held_out, axis=0) < 1.001).all()


def test_grouped_folds_spread_a_rare_class():
    groups = np.arange(90) // 3
    classes = 1 * np.isin(np.arange(90), [0, 10, 20, 30, 40])
    for train, test in grouped_folds(groups, 5, classes, np.random.default_rng(0)).splits:
        assert not set(groups[train]) & set(groups[test])
        assert (len(test), classes[test].sum()) == (18, 1)


@pytest.mark.parametrize("levels", [None, 2])
def test_survey_weights_are_relative_unless_overruled(levels):
    X, y = make(n=40, p=15 if levels is None else 3)
    X = X if levels is None else 1.0 * (X.mean(axis=0) < X)
    weights = np.random.default_rng(0).integers(8000, 30_000, 40)
    model = PriorRegressor().fit(X, y, weights)
    assert model.weight_kind_ == "relative"
    assert_allclose(model.coef_, PriorRegressor().fit(X, y, weights / 7.3).coef_)
    unshrunk = PriorRegressor("zero", theta=0).fit(X, y, weights).coef_
    assert_allclose(
        PriorRegressor(weight_kind="counts").fit(X, y, weights).coef_, unshrunk, atol=0.01
    )


def test_counts_must_be_whole():
    with pytest.raises(ValueError, match=r"counts, but it is 0\.5 in row 59"):
        PriorRegressor(weight_kind="counts").fit(*make(), np.append(np.ones(59), 0.5))


@pytest.mark.parametrize("family", list(ESTIMATORS))
def test_rows_entered_twice_give_the_model_of_the_rows_entered_once(family):
    X, y = make(family, 30, 20)
    once = ESTIMATORS[family]().fit(X, y, groups=np.arange(30)).coef_
    assert_allclose(ESTIMATORS[family]().fit(X.repeat(2, 0), y.repeat(2)).coef_, once, atol=0.03)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("shape", "jitter"), [((40, 2), 0), ((40, 12), 1e-9), ((40, 12), 0.1), ((600, 300), 0.1)]
)
def test_copies_are_found(shape, jitter, form):
    rng = np.random.default_rng(0)
    subject = rng.permutation(np.repeat(np.arange(shape[0]), 3))
    X = rng.standard_normal(shape)[subject] + jitter * rng.standard_normal((len(subject), shape[1]))
    found = units(form(X), rng.standard_normal(shape[0])[subject])
    assert_array_equal(found.copies[:, None] == found.copies, subject[:, None] == subject)
    assert found.n_observations == pytest.approx(shape[0])


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_merely_share_levels_are_no_copies(seed):
    rng = np.random.default_rng(seed)
    levels, doses = 1.0 * rng.integers(0, 2, (200, 5)), np.arange(200) % 12 / 3
    centres = rng.normal(0, 10, (4, 8))[np.arange(200) % 4]
    for X, y in [
        (levels, rng.integers(0, 2, 200)),
        (levels, levels.sum(axis=1) > 2),
        (np.vander(doses, 5), doses + rng.standard_normal(200)),
        (centres + rng.standard_normal(centres.shape), np.arange(200) % 2),
        make(n=200, p=8, seed=seed),
    ]:
        assert units(X, y) == Units("counts", 200)


def test_a_stratum_without_events_leaves_counts_as_counts():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]]).repeat(2, axis=0)
    counts = np.array([120, 880, 200, 800, 110, 900, 190, 790, 150])
    found = units(np.vstack([X, [1, 2]]), np.append([1, 0] * 4, 0), counts)
    assert found.weight_kind == "counts"


@pytest.mark.parametrize("seed", range(5))
def test_one_small_survey_weight_makes_no_counts(seed):
    rng = np.random.default_rng(seed)
    X, weights = 1.0 * rng.integers(0, 2, (60, 8)), np.append(9, rng.integers(8000, 30_000, 59))
    assert units(X, rng.integers(0, 2, 60), weights).weight_kind == "relative"


def test_copies_are_found_across_groups():
    X, y = make(n=30, p=20)
    groups = np.append(np.arange(30) // 3, (np.arange(30) + 15) // 3 % 10)
    found = Units.of(
        np.tile(X, (2, 1)), np.tile(y, (1, 2)), np.ones(60), "auto", groups=groups, search=True
    )
    assert_array_equal(found.copies[:30], found.copies[30:])
    assert found.copies.max() == 4


def visits(rng, n_people, kind):
    """Return five visits a person. One column changes, and the responses differ widely."""
    person = np.arange(n_people).repeat(5)
    traits = rng.standard_normal((n_people, 14))
    traits = {"numbers": traits, "rounded": np.rint(2 * traits), "yes or no": traits > 0}[kind]
    X = np.column_stack([traits[person], rng.standard_normal(len(person))])
    return X, rng.standard_normal(n_people)[person] + rng.standard_normal(len(person)), person


@pytest.mark.parametrize("kind", ["numbers", "rounded", "yes or no"])
@pytest.mark.parametrize("seed", range(3))
def test_a_persons_visits_stay_together_whatever_their_responses(kind, seed):
    X, y, person = visits(np.random.default_rng(seed), 20, kind)
    assert_array_equal(units(X, y).copies, person)
    assert_allclose(
        PriorRegressor().fit(X, y).coef_, PriorRegressor().fit(X, y, groups=person).coef_
    )


@pytest.mark.parametrize("seed", range(3))
def test_visits_stay_together_although_most_columns_change(seed):
    rng = np.random.default_rng(seed)
    X, y, person = visits(rng, 20, "numbers")
    assert_array_equal(units(np.hstack([X, rng.standard_normal((100, 30))]), y).copies, person)


@pytest.mark.parametrize("kind", ["numbers", "yes or no"])
@pytest.mark.parametrize("seed", range(3))
def test_visits_stay_together_although_cells_are_empty(kind, seed):
    rng = np.random.default_rng(seed)
    X, y, person = visits(rng, 20, kind)
    X[rng.random(X.shape) < 0.03] = np.nan
    model = PriorRegressor(missing="impute")
    assert_allclose(model.fit(X, y).coef_, model.fit(X, y, groups=person).coef_)


def test_intervals_cover_new_people_although_no_groups_were_given():
    covered = []
    for seed in range(30):
        X, y, _ = visits(np.random.default_rng(seed), 120, "numbers")
        lower, upper = PriorRegressor().fit(X[:100], y[:100]).predict_interval(X[100:], 0.9).T
        covered.append(np.mean((lower <= y[100:]) & (y[100:] <= upper)))
    assert np.mean(covered) > 0.86
