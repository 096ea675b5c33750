import pickle
import subprocess
import sys

import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from problems import ESTIMATORS, FAMILIES, make
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import robust_priors as rp

PUBLIC = [
    rp.PriorRegressor(),
    rp.PriorClassifier(),
    rp.PriorRegressor(missing="impute"),
    rp.PriorRegressor(l1_ratio=1.0),
    rp.PriorRegressor(family="poisson"),
    rp.PriorClassifier(l1_ratio=0.5),
    rp.PriorRegressor(smooth=True, interactions=True),
    rp.PriorClassifier(smooth=True),
    rp.TallyingClassifier(),
    rp.TakeTheBestClassifier(),
    rp.MedianSplit(),
]


@parametrize_with_checks(PUBLIC)
def test_estimator_checks(estimator, check):
    two_classes = isinstance(estimator, rp.TallyingClassifier | rp.TakeTheBestClassifier)
    if (
        two_classes
        and "weight_equivalence" in repr(check)
        and sklearn.__version__.startswith("1.6.")
    ):
        pytest.skip("scikit-learn 1.6 reduces this check's two copies of y to different classes")
    check(estimator)


@pytest.mark.parametrize("estimator", PUBLIC, ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("family", FAMILIES)
def test_pipeline_grid_search_and_pickle(family):
    X, y = make(family, p=3)
    X = pd.DataFrame(X, columns=list("abc"))
    model = ESTIMATORS[family](directions={"a": 1})
    pipeline = make_pipeline(StandardScaler(), model).set_output(transform="pandas")
    grid = {f"{pipeline.steps[-1][0]}__prior": ["tallying", rp.priors.TakeTheBest(3), {"b": 0.1}]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
    assert search.best_estimator_[-1].summary().index.tolist() == ["a", "b", "c"]


def test_every_public_name_loads():
    assert all(getattr(rp, name).__doc__ for name in rp.__all__)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from robust_priors.cli import main; main(['fit', '--help'])", "numpy pandas sklearn"),
        (
            "import robust_priors as rp; rp.PriorRegressor().fit([[0], [1]], [0, 1])",
            "numba matplotlib",
        ),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, absent):
    check = f"import sys; assert not sys.modules.keys() & {set(absent.split())}"
    result = subprocess.run([sys.executable, "-c", f"{code}; {check}"], capture_output=True)
    assert result.returncode == 0, result.stderr
