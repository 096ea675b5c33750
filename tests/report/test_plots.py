import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from problems import make

from robust_priors import PriorClassifier, PriorRegressor, compare, plots

X, y = make(p=3)
X = pd.DataFrame(X, columns=["$\\oops$", "_b", "c"])


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO())


def test_loss_has_a_curve_for_each_prior(ax):
    model = PriorRegressor(["tallying", "zero"], theta=[0, 1, np.inf]).fit(X, y)
    assert plots.plot_loss(model, ax) is ax
    assert_array_equal(
        [line.get_ydata() for line in ax.lines[:2]], model.cv_results_["mean_loss"].reshape(2, 3)
    )


def test_paths_end_at_the_prior(ax):
    model = PriorRegressor("tallying").fit(X, y)
    plots.plot_path(model, ax)
    assert_array_equal([line.get_ydata()[-1] for line in ax.lines[:3]], model.prior_coef_)
    assert len(ax.get_legend().get_texts()) == 3


def test_weights_of_one_of_three_classes(ax):
    model = PriorClassifier().fit(X, np.arange(60) % 3)
    with pytest.raises(ValueError, match="class_label"):
        plots.plot_weights(model, ax)
    prior, fitted = plots.plot_weights(model, ax, class_label=2).lines[1:]
    assert_array_equal(
        [prior.get_xdata(), fitted.get_xdata()], [model.prior_coef_[2], model.coef_[2]]
    )


def test_weights_per_standard_deviation_ignore_units(ax):
    rescaled = X * [1000, 1, 0.01]
    fitted = plots.plot_weights(PriorRegressor().fit(rescaled, y), ax, X=rescaled).lines[2]
    assert_allclose(fitted.get_xdata(), PriorRegressor().fit(X, y).coef_ * X.std(ddof=0))


def test_learning_curves_on_new_axes():
    results = compare(X, y, {"ours": PriorRegressor()}, train_sizes=[10, 30], repeats=3)
    ax = plots.plot_learning_curves(results)
    assert_allclose(
        ax.lines[0].get_ydata().astype(float), results.groupby("train_size")["value"].mean()
    )
    pyplot.close(ax.figure)
