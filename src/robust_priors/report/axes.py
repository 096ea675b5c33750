"""What the plots share: their axes, labels and legends."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.sparse import csr_matrix, issparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from robust_priors._messages import InputError, RangeWarning, listing
from robust_priors._typing import Floats
from robust_priors.estimators.data import Data
from robust_priors.estimators.predictors import read_rows
from robust_priors.tables.frames import is_frame

# More names than this cannot be read on one axis.
MOST_BARS = 30


def given_or_new(ax: Axes | None) -> Axes:
    """Return the given axes, or new ones, without the top and right lines of their frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7.5, 4.5), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def coefficient_unit(model: Any, X: Any) -> tuple[Any, str]:
    """Return what to multiply coefficients by, and the label of their axis."""
    if X is None:
        return 1.0, "coefficient"
    with warnings.catch_warnings(action="ignore", category=RangeWarning):
        X = X.X if isinstance(X, Data) else read_rows(model, X)[0] if is_frame(X) else X
    if issparse(X):
        deviations = np.sqrt(mean_variance_axis(csr_matrix(X, dtype=float), axis=0)[1])
    else:
        deviations = pd.DataFrame(np.asarray(X, dtype=float)).std(ddof=0).fillna(0).to_numpy()
    return deviations, "coefficient per standard deviation"


def check_one_target(model: Any) -> None:
    """Raise for a model of several targets."""
    if np.ndim(getattr(model, "theta_", 0)):
        raise InputError("A model of several targets keeps no paths. Fit the one to plot alone.")


def response_of(model: Any, class_label: Any) -> int:
    """Return the row of `coef_` that is to be shown."""
    check_one_target(model)
    classes = list(getattr(model, "classes_", ()))
    if len(np.atleast_2d(model.coef_)) == 1:
        return 0
    if class_label not in classes:
        raise InputError(f"Pass class_label, one of {listing(classes)}.")
    return classes.index(class_label)


def literal(text: object) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return str(text).replace("$", r"\$")


def short_label(name: object) -> str:
    """Cut the middle out of a name so long that it would squeeze the plot."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return literal(text if len(text) <= 28 else f"{text[:14]}\N{HORIZONTAL ELLIPSIS}{text[-13:]}")


def legend_beside(ax: Axes, lines: list[Any], names: Iterable[object]) -> None:
    """Name the lines to the right of the axes."""
    ax.legend(
        lines, [*map(short_label, names)], frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )


def largest(sizes: Floats, count: int) -> Any:
    """Return the positions of the `count` largest sizes, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def legend_above(ax: Axes) -> None:
    """Name the labelled artists in one row above the axes."""
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)
