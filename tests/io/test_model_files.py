import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from problems import make
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import robust_priors as rp
from robust_priors import load, priors, save

DATA = Path(__file__).parents[1] / "data"
X, y = make(p=3)
FRAME = pd.DataFrame(X, columns=["âge", "b", "c"])
CANDIDATES = [priors.Fixed({"b": 0.1}, 2.0), priors.Cautious(priors.TakeTheBest(3)), np.ones(3)]


@pytest.mark.parametrize(
    ("model", "features", "target"),
    [
        (rp.PriorRegressor(), X, y),
        (rp.PriorRegressor("zero", theta=np.inf), X, y),
        (rp.PriorRegressor(CANDIDATES, directions=pd.Series({"c": 1})), FRAME, y),
        (rp.PriorRegressor(missing="impute"), FRAME.mask(FRAME > 3), y),
        (rp.PriorClassifier(class_weight={0: 2}), FRAME, (y > 2).astype(int)),
        (rp.PriorClassifier(), X, y > 2),
        (rp.PriorClassifier(), X, np.array(["a", "b", "c"] * 20)),
        (rp.PriorClassifier(), X, pd.Series(["a", "b"] * 30)),
        (rp.TallyingClassifier(), FRAME, y > 2),
        (rp.TakeTheBestClassifier([1, 0, -1]), X, y > 2),
    ],
)
def test_a_loaded_model_is_the_saved_one(tmp_path, model, features, target):
    save(model.fit(features, target), tmp_path / "model.json")
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    loaded = load(tmp_path / "model.json")
    learned = {key: value for key, value in vars(model).items() if key.endswith("_")}
    assert_equal({key: getattr(loaded, key) for key in learned}, learned)
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    expected = getattr(model, method)(features)
    assert_array_equal(getattr(loaded, method)(features), expected)
    assert_array_equal(getattr(loaded.fit(features, target), method)(features), expected)


def test_an_argument_that_is_code_is_named_and_must_be_set_again(tmp_path):
    model = rp.PriorRegressor(cv=KFold(3)).fit(X, y, offset=y / 2)
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(X, offset=y), model.predict(X, offset=y))
    with pytest.raises(ValueError, match="KFold"):
        loaded.fit(X, y)


def test_only_fitted_models_of_this_package_are_saved(tmp_path):
    with pytest.raises(NotFittedError):
        save(rp.PriorRegressor(), tmp_path / "model.json")
    with pytest.raises(TypeError, match="not KFold"):
        save(KFold(), tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


TABLES = {
    "percentages": "cases/percent-xlsx-then-csv/train.xlsx",
    "years": "cases/two-digit-birth-year/in.csv",
    "trial": "trial.csv",
}


@pytest.mark.parametrize("path", sorted(DATA.glob("format_*.json")), ids=lambda path: path.stem)
def test_a_released_file_predicts_as_it_did_and_again_once_saved(run, tmp_path, path):
    table = DATA / TABLES.get(path.stem.split("_")[-1], "clinic.csv")
    expected = pd.read_csv(DATA / f"{path.stem}_predictions.csv", skip_blank_lines=False)
    save(load(path), tmp_path / "again.json")
    flags = ["--horizon", 50] if "risk_50" in expected else []
    for model in (path, tmp_path / "again.json"):
        text = run("predict", model, table, *flags).out
        printed = pd.read_csv(io.StringIO(text), skip_blank_lines=False)
        pd.testing.assert_frame_equal(printed, expected, rtol=1e-12)


def test_a_file_of_format_1_takes_its_table_raw_or_encoded():
    model, raw = load(DATA / "format_1.json"), pd.read_csv(DATA / "clinic.csv")
    expected = pd.read_csv(DATA / "format_1_predictions.csv")["probability"]
    assert_allclose(model.predict_proba(raw)[:, 1], expected, rtol=1e-12)
    days = (pd.to_datetime(raw["visit"]) - pd.Timestamp(0)).dt.days
    by_hand = pd.get_dummies(raw.dropna().assign(visit=days), prefix_sep="=")[model.summary().index]
    assert_allclose(model.predict_proba(by_hand)[:, 1], expected[by_hand.index], rtol=1e-12)


def test_an_ordinal_file_of_format_2_gives_each_label_its_old_probability():
    model, table = load(DATA / "format_2_ordinal_trial.json"), pd.read_csv(DATA / "trial.csv")
    expected = pd.read_csv(DATA / "format_2_ordinal_trial_predictions.csv")
    assert model.classes_.tolist() == ["high", "low", "medium"]
    assert model.order_.tolist() == ["low", "medium", "high"]
    by_label = expected[[f"probability_{label}" for label in model.classes_]]
    assert_allclose(model.predict_proba(table), by_label, rtol=1e-12)
    assert_array_equal(model.predict(table), expected["prediction"])


def places(value, path=()):
    """Yield the path to every part of a document, but only to the first entry of a long list."""
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from places(value[key], (*path, key))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["ordinal", "exposure", "strata"])
def test_an_odd_value_anywhere_is_refused_or_harmless(tmp_path, name):
    path, table = tmp_path / "model.json", pd.read_csv(DATA / "trial.csv")[:3]
    save(load(DATA / f"format_2_{name}_trial.json"), path)
    sound, n_refused = path.read_text(), 0
    for *parents, last in list(places(json.loads(sound)))[1:]:
        for odd in (None, "odd", [], -1.5):
            document = part = json.loads(sound)
            for key in parents:
                part = part[key]
            part[last] = odd
            path.write_text(json.dumps(document))
            # Any other exception fails the test.
            try:
                model = load(path)
                model.predict(table)
                model.summary()
            except rp.InputError:
                n_refused += 1
            except ValueError as error:
                # A column may have been renamed, which scikit-learn's words then report.
                assert "feature names" in str(error), (parents, last, odd)  # noqa: PT017
    assert n_refused > 300


@pytest.mark.parametrize("odd", [None, "odd", -1.0, [1.0]])
def test_an_odd_dispersion_is_damage(tmp_path, odd):
    path = tmp_path / "model.json"
    save(rp.PriorRegressor("zero", theta=1, family="gamma").fit(X, np.exp(y / 9)), path)
    document = json.loads(path.read_text())
    document["fitted"]["dispersion_"] = odd
    path.write_text(json.dumps(document))
    with pytest.raises(rp.InputError, match="damaged model file: dispersion_"):
        load(path)


def test_a_file_that_needs_a_later_ability_asks_for_an_upgrade(tmp_path):
    path = tmp_path / "model.json"
    save(rp.PriorRegressor().fit(X, y), path)
    path.write_text(path.read_text().replace('"needs": []', '"needs": ["telepathy"]'))
    with pytest.raises(ValueError, match="needs 'telepathy', which this release lacks"):
        load(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: "[1]", "not a robust-priors model"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 99'), "Upgrade"),
        (
            lambda text: text.replace('"PriorClassifier"', '"os.system"'),
            "'os.system' is missing or unknown",
        ),
        (lambda text: text.replace('"coef_"', '"coef"'), "'coef_' is missing"),
        (lambda text: text.replace('"coef_": {"floats": [[', '"coef_": {"floats": [[1, '), "shape"),
        (lambda text: text.replace('"name": "age"', '"name": "dose"'), "do not match"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    (tmp_path / "model.json").write_text(damage((DATA / "format_1.json").read_text()))
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "model.json")


def test_an_interrupted_save_harms_no_earlier_file(tmp_path, monkeypatch):
    path = tmp_path / "model.json"
    path.write_text("earlier")

    def interrupted(self, text, **_):
        self.write_bytes(text[:10].encode())
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_text", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save(rp.PriorRegressor().fit(X, y), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
