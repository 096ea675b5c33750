"""A model owns the encoding of its table, so Python and the command give the same numbers."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import robust_priors as rp
from robust_priors import PriorClassifier, PriorRegressor, RangeWarning, load, save

RAW = pd.read_csv(Path(__file__).parents[1] / "data/clinic.csv").drop(columns="patient")
RAW = RAW.assign(insured=np.arange(40) % 3 > 0).dropna(subset=["relapse", "dose"])
COMPLETE = RAW.dropna().reset_index(drop=True)
X, DOSE = COMPLETE.drop(columns=["dose", "relapse"]), COMPLETE["dose"].to_numpy()
BY_HAND = pd.DataFrame(
    {
        "age": X["age"],
        "site=east": X["site"] == "east",
        "site=south": X["site"] == "south",
        "smoker=yes": X["smoker"] == "yes",
        "visit": (pd.to_datetime(X["visit"]) - pd.Timestamp(0)).dt.days,
        "insured": X["insured"],
    }
).astype(float)
REFERENCE = {"site": "north", "smoker": "no"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RAW.to_csv("table.csv", index=False)


def printed_table(printed):
    return pd.read_csv(io.StringIO(printed.out), skip_blank_lines=False)


@pytest.mark.parametrize(
    ("target", "flags", "model"),
    [
        ("dose", "", PriorRegressor()),
        ("dose", "--bayes", rp.BayesianRegressor()),
        ("relapse", "--bayes --shrinkage lasso", rp.BayesianClassifier(shrinkage="lasso")),
        (
            "relapse",
            "--direction site=north=+ smoker=+ --reference Site=south --penalty-factor site=2",
            PriorClassifier(
                directions={"site=north": 1, "smoker": 1},
                reference={"site": "south"},
                penalty_factor={"site": 2},
            ),
        ),
    ],
)
def test_all_four_ways_agree_before_and_after_saving_again(run, target, flags, model):
    features = RAW.drop(columns=target)
    model.set_params(missing="impute").fit(features, RAW[target])
    classifying = hasattr(model, "classes_")

    def numbers(fitted, table):
        return fitted.predict_proba(table)[:, 1] if classifying else fitted.predict(table)

    save(model, "python.json")
    run("fit", "table.csv", "--target", target, "--out", "command.json", *flags.split())
    for path in ["python.json", "command.json"] * 2:
        loaded = load(path)
        assert list(loaded.feature_names_in_) == list(features)
        assert loaded.summary().index.equals(model.summary().index)
        assert_allclose(numbers(loaded, RAW), numbers(model, features), atol=1e-9)
        column = "probability" if classifying else "prediction"
        printed = printed_table(run("predict", path, "table.csv"))[column]
        assert_allclose(printed, numbers(model, features), atol=1e-9)
        save(loaded, path)


def typed(frame):
    return frame.assign(visit=pd.to_datetime(frame["visit"]), site=frame["site"].astype("category"))


FORMS = {
    "text": lambda frame: frame,
    "typed": typed,
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: typed(frame).convert_dtypes(),
    "zoned": lambda frame: frame.assign(
        visit=pd.to_datetime(frame["visit"], utc=True).dt.tz_convert("Asia/Tokyo")
    ),
    "polars": lambda frame: pl.from_pandas(typed(frame)).with_columns(pl.col("visit").dt.date()),
    "polars text": pl.from_pandas,
    "pyarrow": lambda frame: pa.Table.from_pandas(typed(frame), preserve_index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table_gives_the_model_of_its_dummies(form):
    gaps, by_hand = X.astype({"insured": object}), BY_HAND.copy()
    for row, name in enumerate(X):
        gaps.loc[row, name] = None
        by_hand.loc[row, by_hand.columns.str.startswith(name)] = np.nan
    expected = PriorRegressor(missing="impute").fit(by_hand, DOSE)
    model = PriorRegressor(missing="impute", reference=REFERENCE).fit(FORMS[form](gaps), DOSE)
    pd.testing.assert_frame_equal(model.summary(), expected.summary())
    for other in FORMS.values():
        assert_allclose(model.predict(other(gaps)), expected.predict(by_hand))


@pytest.mark.parametrize("model", [rp.TallyingClassifier(), rp.TakeTheBestClassifier()])
def test_the_heuristics_take_tables(model):
    expected = model.fit(BY_HAND, DOSE > 4).predict_proba(BY_HAND)
    save(model.set_params(reference=REFERENCE).fit(X, DOSE > 4), "model.json")
    assert_array_equal(load("model.json").predict_proba(X), expected)


def test_a_median_split_and_pairs_name_their_levels():
    cues = rp.MedianSplit().set_output(transform="pandas").fit_transform(X)
    assert list(cues) == list(rp.paired_comparisons(X, DOSE).differences) == list(BY_HAND)


def test_a_category_of_numbers_is_a_set_of_levels(run):
    stage = pd.DataFrame({"stage": pd.Categorical([1, 2, 2, 3] * 3, [1, 2, 3, 4])})
    model = PriorRegressor("zero", theta=0).fit(stage, [5, 0, 0, 1] * 3)
    assert model.summary()["fitted"].to_dict() == pytest.approx(
        {"stage=1": 5, "stage=3": 1, "stage=4": 0}
    )
    assert_allclose(model.predict(pd.DataFrame({"stage": [3.0, 1.0]})), [1, 5])


def test_python_drops_no_column():
    table = X.assign(ward="A", patient=[f"P{i}" for i in range(len(X))], id=range(len(X)))
    assert list(PriorRegressor().fit(table, DOSE).feature_names_in_) == list(table)


def test_a_prior_is_restated_against_the_reference():
    score = {"site=east": 1.0, "site=south": 3.0}
    model = PriorRegressor(score, theta=np.inf, reference={"site": "east"}).fit(X, DOSE)
    assert model.summary()["prior"].filter(like="site").to_dict() == {
        "site=north": -1,
        "site=south": 2,
    }


def test_bounds_go_by_column_and_by_level():
    model = PriorRegressor(bounds={"site": (1, 2), "smoker=yes": (-3, -3)}).fit(X, DOSE)
    fitted = model.summary()["fitted"]
    assert fitted.filter(like="site").between(1, 2).all()
    assert fitted["smoker=yes"] == -3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reference": {"site": "nrth"}}, "none of its levels. Did you mean 'north'"),
        ({"reference": {"sight": "north"}}, "Did you mean 'site'"),
        ({"directions": {"site=sooth": 1}}, "Did you mean 'site=south'"),
        ({"directions": {"site": 1}}, "holds levels. Name one of them"),
        ({"bounds": {"site=north": (0, 1)}, "reference": REFERENCE}, "is the reference level"),
    ],
)
def test_a_wrong_name_gets_a_message(settings, message):
    with pytest.raises(ValueError, match=message):
        PriorRegressor(**settings).fit(X, DOSE)


def test_an_unseen_level_is_an_empty_cell():
    new = X[:2].assign(site=["moon", "north"])
    with pytest.raises(ValueError, match="row 0, column 'site': 'moon' is a level that the model"):
        PriorRegressor().fit(X, DOSE).predict(new)
    model = PriorRegressor(missing="impute").fit(X, DOSE)
    with pytest.warns(RangeWarning, match="'moon'"):
        assert_allclose(model.predict(new), model.predict(new.assign(site=[None, "north"])))


def test_reordered_and_missing_columns_are_refused():
    model = PriorRegressor().fit(X, DOSE)
    with pytest.raises(ValueError, match="same order"):
        model.predict(COMPLETE.iloc[:, ::-1])
    with pytest.raises(ValueError, match="missing:\n- site"):
        model.predict(X.drop(columns="site"))


@pytest.mark.parametrize("model", [PriorRegressor(), rp.BayesianRegressor()])
def test_cells_far_outside_the_training_range_are_named(run, model):
    save(model.fit(X, DOSE), "model.json")
    new = X[:3].assign(age=[50, 900, 60], visit=["2024-05-01", "2024-05-01", "2204-05-01"])
    with pytest.warns(RangeWarning, match="'age' has 900 in row 1, .* 2204-05-01 in row 2"):
        load("model.json").predict(new)
    new.to_csv("new.csv", index=False)
    assert run("predict", "model.json", "new.csv").err.count("'age' has 900 in row 3") == 1


@pytest.mark.parametrize("n_rows", [1, 5000, 50_000])
def test_an_array_far_outside_the_training_range_is_named(n_rows):
    model, new = PriorRegressor().fit(BY_HAND.to_numpy(), DOSE), BY_HAND.to_numpy()[[0] * n_rows]
    new[-1, 0] = -900
    with pytest.warns(RangeWarning, match=f"'x0' has -900 in row {n_rows - 1},"):
        model.predict(new)


def test_an_exposure_is_found_by_its_column(run):
    table = X.assign(years=DOSE, events=np.random.default_rng(0).poisson(DOSE))
    table.to_csv("table.csv", index=False)
    flags = ["table.csv", "--target", "events", "--exposure", "years"]
    run("fit", *flags, "--out", "model.json", "--report", "report.html")
    run("compare", *flags, "--repeats", 1, "--train-sizes", 20)
    model = PriorRegressor(family="poisson").fit(X, table["events"], offset=np.log(DOSE))
    expected = model.predict(X, offset=np.log(DOSE))
    assert_allclose(
        printed_table(run("predict", "model.json", "table.csv"))["prediction"], expected
    )
    assert_allclose(load("model.json").predict(table), expected)
    assert_allclose(load("model.json").predict(X, offset=0), expected / DOSE)

    save(model, "model.json")
    assert "--exposure" in run("predict", "model.json", "table.csv", status=2).err
    printed = run("predict", "model.json", "table.csv", "--exposure", "years")
    assert_allclose(printed_table(printed)["prediction"], expected)


def test_an_offset_may_name_a_column(run):
    table = X.assign(base=np.arange(len(X)) / 9)
    expected = PriorRegressor().fit(X, DOSE, offset=table["base"]).predict(X, offset=table["base"])
    save(PriorRegressor().fit(table, DOSE, offset="base"), "python.json")
    table.assign(dose=DOSE).to_csv("table.csv", index=False)
    run("fit", "table.csv", "--target", "dose", "--offset", "base", "--out", "command.json")
    for path in ("python.json", "command.json"):
        assert_allclose(printed_table(run("predict", path, "table.csv"))["prediction"], expected)
        assert_allclose(load(path).predict(table.assign(z=0), offset="z"), expected - table["base"])


def test_a_column_in_smaller_units_is_named():
    model = PriorRegressor().fit(X, DOSE)
    with pytest.warns(RangeWarning, match="'age' has 3.5 in row 0"):
        model.predict(X[:1].assign(age=3.5))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--exposure insured", "column 'insured': 'False' is not an exposure above 0"),
        ("--exposure dose --family gaussian", "--exposure is for counts"),
        ("--offset dose --bayes", "--offset cannot be combined with --bayes"),
        ("--reference site", "COLUMN=LEVEL"),
        ("--na agee=9", "Did you mean 'age'"),
    ],
)
def test_flags_that_do_not_fit(run, flags, message):
    assert message in run("fit", "table.csv", "--target", "age", *flags.split(), status=2).err


@pytest.mark.parametrize("form", ["text", "polars", "pyarrow"])
def test_compare_takes_tables(form):
    settings = {"train_sizes": [8], "repeats": 2}
    # Dummies made by hand do not tell the curved model which of them cannot interact.
    expected, results = (
        rp.compare(table, DOSE, **settings).query("model != 'curved'")
        for table in (BY_HAND, FORMS[form](X))
    )
    pd.testing.assert_frame_equal(results, expected)


def test_compare_hands_other_models_the_table_as_it_is():
    dummies = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["site"]))
    models = {
        "theirs": make_pipeline(dummies, Ridge()),
        "ours": PriorRegressor(directions={"site=north": 1}),
    }
    results = rp.compare(X, DOSE, models, train_sizes=[8], repeats=2)
    assert np.isfinite(results["value"]).all()
    assert len(results) == 4


def test_plots_scale_levels_too():
    model = PriorRegressor().fit(X, DOSE)
    dots = rp.plots.plot_weights(model, X=X).lines[-1].get_xdata()
    assert_allclose(dots, model.coef_ * BY_HAND.std(ddof=0))
