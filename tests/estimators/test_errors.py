import numpy as np
import pandas as pd
import pytest
from problems import make

from robust_priors import PriorClassifier, PriorRegressor, priors

X, y = make(n=12, p=2)
X = pd.DataFrame(X, columns=["age", "dose"])


def spoiled(values, bad):
    values = np.array(values, dtype=float)
    values[3] = bad
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X.assign(dose=spoiled(y, np.nan))}, "NaN in column 'dose', row 3"),
        ({"X": X.assign(age=spoiled(y, -np.inf))}, "infinity in column 'age', row 3"),
        ({"X": X.assign(age=spoiled(y, 1e200))}, "past the limit"),
        ({"X": X.assign(dose=[*range(11), "high"])}, "row 11, column 'dose': 'high' is not a"),
        ({"X": X[:0], "y": y[:0]}, "0 sample"),
        ({"X": X[:1], "y": y[:1]}, "no rows to hold out"),
        ({"y": y[:-1]}, "12 and 11 rows"),
        ({"y": spoiled(y, np.nan)}, "y contains NaN in row 3"),
        ({"y": np.ones((12, 2, 2))}, "dim"),
        ({"y": ["tall"] * 12}, "y must hold numbers"),
        ({"sample_weight": spoiled(np.ones(12), -1)}, "negative in row 3"),
        ({"sample_weight": np.zeros(12)}, "zero in every row"),
        ({"offset": np.ones(5)}, "12 and 5 rows"),
        ({"offset": spoiled(y, np.inf)}, "offset contains infinity in row 3"),
        ({"groups": np.ones(5)}, "groups has 5"),
        ({"groups": np.ones(12)}, "single group"),
    ],
)
def test_bad_data(arguments, message):
    with pytest.raises(ValueError, match=message):
        PriorRegressor().fit(**{"X": X, "y": y} | arguments)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prior": "talying"}, "Did you mean 'tallying'"),
        ({"prior": [1, 2, 3]}, "each of the 2 columns"),
        ({"prior": {"age": np.nan}}, "nan for column 'age'"),
        ({"prior": []}, "empty list"),
        ({"prior": 3}, "prior must be a name"),
        ({"directions": {"dose": 2}}, "2 for column 'dose'"),
        ({"directions": {"dos": 1}}, "Did you mean 'dose'"),
        ({"theta": -1}, "from 0 to inf"),
        ({"theta": [1, np.nan]}, "from 0 to inf"),
        ({"select": "best"}, "select must be one of"),
        ({"cv": 1}, "at least 2 folds"),
        ({"cv": [([0, 1], [99])]}, "row numbers of X"),
        ({"penalty_factor": [1, -1]}, "-1 for column 'dose'"),
        ({"penalty_factor": [[1, 2], [2, 1]]}, "positive semidefinite"),
        ({"penalty_factor": [[1, 0], [1, 1]]}, "symmetric"),
        ({"penalty_factor": np.eye(3)}, r"shape \(2, 2\)"),
        ({"tol": 0}, "tol must be a positive number"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        PriorRegressor(**settings).fit(X, y)


def test_bad_classes():
    with pytest.raises(ValueError, match="one class: 'ill' in all 12 rows"):
        PriorClassifier().fit(X, ["ill"] * 12)
    with pytest.raises(ValueError, match="row 11"):
        PriorClassifier().fit(X, np.array(["a", "b"] * 5 + ["a", None]))
    with pytest.raises(ValueError, match="each of the 3 classes"):
        PriorClassifier(directions=[1, 1]).fit(X, np.arange(12) % 3)
    with pytest.raises(ValueError, match="class_weight names 'c'"):
        PriorClassifier(class_weight={"c": 2}).fit(X, ["a", "b"] * 6)


def test_phi_below_one():
    with pytest.raises(ValueError, match="at least 1"):
        priors.TakeTheBest(0.5)


@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_log_proba", "decision_function"]
)
def test_an_offset_at_fit_is_needed_to_predict(method):
    model = PriorClassifier().fit(X, y > 2, offset=y / 10)
    with pytest.raises(ValueError, match="fitted with an offset"):
        getattr(model, method)(X)
