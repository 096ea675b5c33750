"""What a model remembers of its table, what it says of it, and how other libraries can use it."""

import logging

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from problems import make
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import robust_priors as rp
from robust_priors import InputError, PriorClassifier, PriorCox, PriorRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 3)), columns=list("abc"))
Y = (X["a"] + RNG.normal(size=120)).to_numpy()
GRADES = ["low", "medium", "high"]
CODES = np.digitize(2 * X["a"] + RNG.logistic(size=120), [-1, 1])
WORDS = pd.Series(pd.Categorical.from_codes(CODES, GRADES, ordered=True))
SITE = np.arange(120) % 2
TIMES = np.column_stack([RNG.exponential(np.exp(5 * SITE - X["a"])), np.ones(120)])


def ordinal(**settings):
    return PriorClassifier("zero", theta=1, family="ordinal", **settings)


def test_a_grid_search_scores_within_the_named_strata():
    table, model = X.assign(site=SITE), PriorCox("zero", theta=1)
    search = GridSearchCV(model, {"theta": [1]}, cv=2).fit(table, TIMES, strata="site")
    expected = [
        rp.validate(
            model.fit(table.iloc[train], TIMES[train], strata="site"), table.iloc[test], TIMES[test]
        ).metrics.loc["c_index", "value"]
        for train, test in KFold(2).split(X)
    ]
    assert search.best_score_ == pytest.approx(np.mean(expected))
    assert search.best_score_ > 0.7
    assert_allclose(cross_val_score(search.best_estimator_, table, TIMES, cv=2), expected)


def test_stability_keeps_the_order_and_the_kind_of_weights():
    model = PriorClassifier(family="ordinal", weight_kind="relative")
    table = X.assign(w=1.0 + SITE)
    model.fit(table, WORDS, sample_weight="w")
    found = rp.stability(model, table, WORDS.astype(str), 2)
    assert_allclose(found.coefficients["fitted"], model.coef_[0])


def test_a_predictor_may_name_the_groups_of_a_fitted_models_test():
    table = X.assign(site=SITE)
    model = PriorRegressor("zero", theta=1).fit(table, Y)
    for tool in (rp.validate, rp.hold_out):
        with_array = tool(model, table, Y, groups=np.arange(120) % 4)
        assert with_array.by_group.index.tolist() == [0, 1, 2, 3]
    expected = rp.validate(model, table[SITE == 1], Y[SITE == 1]).metrics["value"]
    assert_allclose(rp.validate(model, table, Y, groups="site").by_group.loc[1], expected)


def test_a_group_of_one_class_has_no_c_statistic():
    model = PriorClassifier("zero", theta=1).fit(X, Y > 0)
    by_group = rp.validate(model, X, Y > 0, groups=np.where(Y > 1, "ill", "mixed")).by_group
    assert by_group["auc"].isna().to_dict() == {"ill": True, "mixed": False}
    assert by_group["brier"].notna().all()


def test_a_model_refuses_a_role_that_it_cannot_use():
    model = rp.BayesianRegressor().fit(X, Y)
    with pytest.raises(InputError, match="cannot take an offset"):
        rp.validate(model, X, Y, offset=Y)
    with pytest.raises(InputError, match="cannot be fitted with weights"):
        rp.hold_out(model, X, Y, sample_weight=1.5 + SITE)


def test_lacking_weights_are_said_and_never_needed_to_predict(caplog):
    model = PriorRegressor().fit(X.assign(w=1.5 + SITE), Y, sample_weight="w")
    caplog.clear()
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)
    assert not caplog.text
    rp.validate(model, X, Y)
    assert "weights in the column 'w', which is not in this table" in caplog.text


def test_scikit_learn_gives_ordered_words_the_figures_of_their_codes():
    def auc(y):
        return cross_val_score(ordinal(), X, y, cv=KFold(3), scoring="roc_auc_ovr")

    assert_allclose(auc(WORDS), auc(CODES))
    expected = cross_val_predict(ordinal(), X, CODES, cv=KFold(3), method="predict_proba")
    found = cross_val_predict(ordinal(order=GRADES), X, WORDS, cv=KFold(3), method="predict_proba")
    assert_allclose(found, expected[:, np.argsort(GRADES)])


def test_classes_in_the_wrong_order_are_pointed_out():
    assert not ordinal().fit(X, CODES).notices_
    assert "Check the order" in ordinal(order=[1, 0, 2]).fit(X, CODES).notices_[0]


def test_words_that_scikit_learn_has_numbered_are_refused_in_the_wrong_order():
    with pytest.raises(InputError, match="state it in order"):
        cross_val_predict(ordinal(), X, WORDS, cv=KFold(3), method="predict_proba")
    with pytest.raises(InputError, match="state it in order"):
        CalibratedClassifierCV(ordinal(), cv=3, ensemble=False).fit(X, WORDS)


def test_codes_are_not_taken_for_places_in_the_alphabet_in_silence():
    with pytest.raises(InputError, match="order lists"):
        ordinal(order=GRADES).fit(X, WORDS.cat.codes)
    with pytest.raises(InputError, match="leave out order"):
        ordinal(order=GRADES).fit(X, CODES)
    places = np.unique(WORDS.astype(str), return_inverse=True)[1]
    assert "are read as 'high', 'low'" in ordinal(order=GRADES).fit(X, places).notices_[0]


def test_an_inherited_order_of_numbers_is_said():
    falling = pd.Categorical.from_codes(CODES, [3, 2, 1], ordered=True)
    again = clone(ordinal().fit(X, falling)).fit(X, 3 - CODES)
    assert again.order_.tolist() == [3, 2, 1]
    assert "order of the earlier fit" in again.notices_[0]


def test_a_clone_knows_that_it_lacks_an_offset():
    model = PriorRegressor("zero", theta=1).fit(X, Y, offset=X["a"])
    with pytest.raises(InputError, match="fitted with an offset"):
        rp.stability(clone(model), X, Y, 2)


def test_a_tool_takes_no_other_column_in_the_place_of_a_lacking_one(caplog):
    model, fewer = PriorRegressor("zero", theta=1).fit(X, Y), X.drop(columns="a")
    found = rp.hold_out(model, fewer.assign(y=Y), Y).metrics
    assert "lacks the model's 'a'" in caplog.text
    assert_allclose(found, rp.hold_out(PriorRegressor("zero", theta=1), fewer, Y).metrics)


def test_a_pipeline_hands_on_the_roles_of_its_last_step():
    table, model = X.assign(site=np.arange(120) % 6, o=X["b"] ** 2), PriorRegressor("zero", theta=1)
    roles = {"priorregressor__groups": "site", "priorregressor__offset": "o"}
    pipeline = make_pipeline(FunctionTransformer(), model).fit(table, Y, **roles)
    found, expected = rp.hold_out(pipeline, table, Y), rp.hold_out(model, table, Y)
    assert_allclose(found.metrics, expected.metrics)
    assert_allclose(found.by_group, expected.by_group)


def test_a_predictor_is_not_taken_for_a_role_that_is_spelled_like_it():
    model = PriorRegressor("zero", theta=1).fit(X.assign(B=SITE), Y, groups="B")
    again = clone(model).fit(X, Y)
    assert not again.roles_
    assert list(again.feature_names_in_) == ["a", "b", "c"]


def test_groups_may_mix_numbers_and_words():
    groups = np.array([1, "a", "b"] * 40, object)
    found, expected = (PriorRegressor().fit(X, Y, groups=g) for g in (groups, groups.astype(str)))
    assert_allclose(found.coef_, expected.coef_)


def test_strata_may_be_dates():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(SITE, "D")
    found, expected = (
        PriorCox("zero", theta=1).fit(table, TIMES, strata="s").predict_survival(table, [0.1])
        for table in (X.assign(s=days), X.assign(s=SITE))
    )
    assert_allclose(found, expected)


def test_a_fit_that_fails_leaves_the_model_as_it_was():
    model = PriorRegressor().fit(X, Y)
    before = model.summary()
    with pytest.raises(InputError):
        model.set_params(directions={"absent": 1}).fit(X[["c", "b", "a"]], Y)
    assert model.summary().equals(before)


@pytest.mark.parametrize("prior", ["auto", ["auto"], ("auto",)])
def test_a_lasso_has_one_prior_however_the_default_is_spelled(prior):
    assert list(PriorRegressor(prior, l1_ratio=1).fit(X, Y).prior_weights_) == ["zero"]


@pytest.mark.parametrize("y", [CODES, WORDS])
def test_an_ordinal_model_can_be_calibrated(y):
    chances = CalibratedClassifierCV(ordinal(), cv=3).fit(X, y).predict_proba(X)
    assert np.abs(chances - ordinal().fit(X, y).predict_proba(X)).mean() < 0.05


ARROW = pa.DictionaryArray.from_arrays(pa.array(CODES), GRADES, ordered=True)


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize(
    "y",
    [
        ARROW,
        pa.chunked_array([ARROW]),
        pa.table({"grade": ARROW}),
        pd.Series(pd.arrays.ArrowExtensionArray(ARROW)),
        WORDS.to_frame("grade"),
        pl.Series(WORDS.tolist(), dtype=pl.Enum(GRADES)).to_frame(),
    ],
    ids=lambda y: type(y).__name__,
)
def test_every_ordered_type_gives_its_order(y):
    assert_allclose(ordinal().fit(X, y).coef_, ordinal().fit(X, CODES).coef_)


def test_plain_words_need_an_order():
    with pytest.raises(InputError, match="no order of their own"):
        ordinal().fit(X, WORDS.astype(str))
    nominal = PriorClassifier("zero", theta=1).fit(X, WORDS)
    with pytest.raises(InputError, match="no order of their own"):
        nominal.set_params(family="ordinal").fit(X, WORDS.astype(str))
    with pytest.raises(InputError, match="order lists 'low', 'high', but"):
        ordinal(order=["low", "high"]).fit(X, WORDS.astype(str))
    assert ordinal(order=GRADES).fit(X, WORDS.astype(str)).order_.tolist() == GRADES


def test_copies_are_said_once_and_not_by_a_tools_refits(caplog):
    copies, y = pd.concat([X[:40]] * 3), np.tile(Y[:40], 3)
    model = PriorRegressor().fit(copies, y)
    assert "The 120 rows are 40 sets" in model.notices_[0]
    rp.hold_out(model, copies, y)
    rp.stability(model, copies, y, 2)
    assert caplog.messages == model.notices_
    rp.compare(copies, y, [PriorRegressor()], train_sizes=[30], repeats=2)
    assert caplog.messages == model.notices_ * 2


@pytest.mark.parametrize(("median", "other"), [(19, "relative"), (20, "counts")])
def test_the_reading_of_weights_names_the_argument_that_overrules_it(median, other):
    weights, cues = median + np.arange(120) % 3 - 1, np.sign(X)
    model = PriorRegressor().fit(cues, Y, weights)
    assert f'If they are not, say weight_kind="{other}".' in model.notices_[0]
    assert "If" not in model.set_params(weight_kind=other).fit(cues, Y, weights).notices_[0]


def test_notices_hold_no_cell_and_no_row(caplog):
    table = X.copy()
    table.loc[77, "a"], table.loc[88, "b"] = 4321, np.nan
    with caplog.at_level(logging.INFO), pytest.warns(rp.RangeWarning, match="4321 in row 77"):
        notices = " ".join(PriorRegressor(missing="impute").fit(table, Y).notices_)
    assert "row 88" in caplog.text
    assert "1 empty cell(s) of 'b'" in notices
    assert "cells of 'a' lie far outside" in notices
    assert not any(secret in notices for secret in ("4321", "77", "88"))


def test_an_overruled_sign_names_bounds():
    model = PriorRegressor(directions={"a": -1}).fit(X, Y)
    assert "sign of 'a' is not the stated one" in model.notices_[-1]
    assert "use bounds" in model.notices_[-1]
    assert not PriorRegressor(directions={"a": 1}).fit(X, Y).notices_


@pytest.mark.filterwarnings("ignore::robust_priors.RangeWarning")
def test_families_and_priors_are_checked_in_python():
    counts = RNG.poisson(RNG.gamma(0.5, 8, 120))
    assert 'family="negative_binomial"' in PriorRegressor().fit(X, counts).notices_[-1]
    assert "times as much" in PriorRegressor(family="poisson").fit(X, counts).notices_[-1]
    ratios = pd.DataFrame({"name": ["a", "b"], "coef": [1.1, 1.05]})
    with pytest.raises(InputError, match="as if they were ratios"):
        PriorClassifier(ratios).fit(10 * X, Y > 0)


@pytest.mark.parametrize("settings", [{"select": "average"}, {"prior": [{"a": -3.0}]}])
def test_spelling_out_a_default_changes_nothing(settings):
    expected = PriorRegressor({"a": -3.0}).fit(X, Y)
    model = PriorRegressor({"a": -3.0}).set_params(**settings).fit(X, Y)
    assert model.prior_weights_ == expected.prior_weights_
    pd.testing.assert_frame_equal(model.summary(), expected.summary())


def test_a_row_of_weight_zero_is_as_without_it():
    # With the first row, this table would be large enough for fewer folds.
    wide, y = make(n=500, p=100)
    weights = np.arange(500) > 0
    assert_allclose(
        PriorRegressor().fit(wide, y, weights).coef_, PriorRegressor().fit(wide[1:], y[1:]).coef_
    )
    table = X.assign(ward=["lone", *["a", "b"] * 59, "a"])
    table.loc[0, "a"] = np.nan
    pd.testing.assert_frame_equal(
        PriorRegressor().fit(table, Y, weights[:120]).summary(),
        PriorRegressor().fit(table[1:], Y[1:]).summary(),
    )


def test_pairs_count_by_their_objects_in_every_tool():
    cues, outcome, objects = rp.paired_comparisons(X[:24], Y[:24])
    model = PriorClassifier("zero", fit_intercept=False).fit(cues, outcome, groups=objects)

    def width(table):
        return (table["upper"] - table["lower"]).to_numpy()

    as_rows, as_pairs = (rp.validate(model, cues, outcome, groups=g) for g in (None, objects))
    assert (width(as_pairs.metrics) > 2 * width(as_rows.metrics))[:3].all()
    assert len(as_pairs.by_group) == 24
    found = rp.stability(model, cues, outcome, 5, groups=objects).coefficients
    assert_allclose(found["fitted"], model.coef_[0])
    assert rp.hold_out(model, cues, outcome, objects).metrics.loc["auc", "value"] > 0.6


def test_a_sparse_table_gives_the_results_of_a_dense_one():
    dense = X.to_numpy() * (RNG.random(X.shape) < 0.7)
    sparse, model = scipy.sparse.csr_matrix(dense), PriorRegressor("zero", theta=3)
    found, expected = (
        rp.compare(table, Y, train_sizes=[30], repeats=1) for table in (sparse, dense)
    )
    assert set(expected["model"]) - set(found["model"]) == {"curved"}
    found, expected = (each.query("model == 'unpenalized'")["value"] for each in (found, expected))
    assert_allclose(found, expected, rtol=1e-4)
    assert_allclose(
        rp.hold_out(model, sparse, Y).metrics, rp.hold_out(model, dense, Y).metrics, 1e-4
    )
    assert "R-squared" in rp.fit_report(model, sparse, Y)


def test_partial_dependence_of_a_cox_model_is_its_line():
    model = PriorCox("zero", theta=1).fit(X, TIMES)
    found = partial_dependence(model, X, ["a"], grid_resolution=3)
    assert_allclose(np.diff(found["average"][0]) / np.diff(found["grid_values"][0]), model.coef_[0])


def test_select_from_model_keeps_whole_columns_of_text():
    table = X.assign(ward=np.array(["x", "y", "z"])[np.arange(120) % 3])
    selector = SelectFromModel(PriorRegressor(), importance_getter="feature_importances_")
    selector.fit(table, Y + 2 * (table["ward"] == "z"))
    assert selector.get_feature_names_out().tolist() == ["a", "ward"]


@pytest.mark.parametrize("form", [lambda t: pl.from_pandas(t).lazy(), pa.RecordBatch.from_pandas])
def test_lazy_frames_and_record_batches_are_tables(form):
    table = X.assign(ward=np.array(["x", "y"])[SITE], shift=X["b"] ** 2)
    expected = PriorRegressor().fit(table, Y, offset="shift").predict(table)
    assert_allclose(
        PriorRegressor().fit(form(table), Y, offset="shift").predict(form(table)), expected
    )
