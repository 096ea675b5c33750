"""A panel for each column's effect in its own units, and for the pairs that matter."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from robust_priors._typing import Floats
from robust_priors.estimators.predictors import encoding_of
from robust_priors.estimators.shapes import term_effects
from robust_priors.report.axes import given_or_new, largest, response_of, short_label
from robust_priors.report.wording import notable_pairs
from robust_priors.tables.features import Column

# More panels, levels or rows than these cannot be told apart in one figure.
_MOST_COLUMNS, _MOST_PAIRS, _MOST_LEVELS, _MOST_ROWS = 20, 4, 12, 1000
_ACROSS, _CURVE_POINTS = 4, 200


def plot_effects(
    model: Any, X: Any, figure: Figure | None = None, *, class_label: Any = None
) -> list[Axes]:
    """Plot what each column adds to the linear predictor, with the rows of X marked beneath.

    Effects are measured from their mean over X, on one scale. A dashed line shows a curve's average
    slope. Of many columns, the 20 with the largest effects are drawn; then the pairs that matter.

    Parameters
    ----------
    model : fitted PriorRegressor or PriorClassifier
    X : array-like or data frame
    figure : Figure, optional
        Is resized to hold the panels.
    class_label : optional
        Which class to show, of three or more.

    Returns
    -------
    list of Axes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from robust_priors import PriorRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> plot_effects(PriorRegressor(smooth=True).fit(X, y), X, Figure())[2].get_xlabel()
    'bmi'
    """
    check_is_fitted(model)
    view = _Effects(model, X, response_of(model, class_label))
    sizes = view.by_row[[column.name for column in view.columns]].std(ddof=0).to_numpy()
    columns = [view.columns[j] for j in largest(sizes, _MOST_COLUMNS)]
    pairs = notable_pairs(model)[:_MOST_PAIRS] if model.curves_ else []
    axes = _panels(figure, len(columns) + len(pairs))
    for position, (ax, column) in enumerate(zip(axes, columns, strict=False)):
        (_draw_levels if column.kind == "text" else _draw_curve)(ax, view, column)
        ax.axhline(0, color="0.85", lw=0.6, zorder=0)
        ax.set(xlabel=short_label(column.name), ylabel="" if position % _ACROSS else "effect")
        if position:
            ax.sharey(axes[0])
    axes[0].autoscale(axis="y")
    for ax, pair in zip(axes[len(columns) :], pairs, strict=True):
        _draw_pair(ax, view, pair)
    return axes


class _Effects:
    """One response's effects on some rows, and on rows made up to trace them."""

    def __init__(self, model: Any, X: Any, response: int) -> None:
        self._model, self._response, self._encoding = model, response, encoding_of(model)
        values = model._features(X)
        self.X = values[:: len(values) // _MOST_ROWS + 1]
        self.columns = [column for column in self._encoding.columns if column.features]
        self.by_row = self._at(self.X)

    def positions(self, column: Column) -> list[int]:
        return list(map(self._encoding.feature_names.index, column.features))

    def values(self, column: Column) -> Floats:
        """Return a column's cells; for text, the positions of their levels."""
        cells = self.X[:, self.positions(column)]
        return cells @ np.arange(1, cells.shape[1] + 1) if column.kind == "text" else cells[:, 0]

    def slope(self, column: Column) -> float:
        return np.atleast_2d(self._model.coef_)[self._response, self.positions(column)[0]]

    def traced(self, column: Column, cells: Floats) -> Floats:
        """Return a column's effect at some of its values (points, features), from its mean."""
        X = np.zeros((len(cells), self.X.shape[1]))
        X[:, self.positions(column)] = cells
        return self._at(X)[column.name].to_numpy() - self.by_row[column.name].mean()

    def _at(self, X: Floats) -> pd.DataFrame:
        return term_effects(self._model, X)[self._response]


def _panels(figure: Figure | None, count: int) -> list[Axes]:
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(layout="constrained")
    across, down = min(count, _ACROSS), -(-count // _ACROSS)
    figure.set_size_inches(0.4 + 2.1 * across, 0.2 + 1.9 * down)
    return [given_or_new(figure.add_subplot(down, across, i + 1)) for i in range(count)]


def _draw_curve(ax: Axes, view: _Effects, column: Column) -> None:
    values = view.values(column)
    values = np.nan_to_num(values[:1]) if np.isnan(values).all() else values[~np.isnan(values)]
    x = np.linspace(values.min(), values.max(), _CURVE_POINTS)
    # The rows themselves keep the curve exact where an outlier stretches the axis.
    x = np.union1d(x, values)
    curve, line = view.traced(column, x[:, None]), view.slope(column) * (x - values.mean())
    ax.plot(x, curve)
    reach = np.abs(curve).max() * 1.5
    ax.plot(x, np.where(np.abs(line) <= reach, line, np.nan), "--", color="0.5", lw=0.8)
    _mark_rows(ax, values)
    _label_axis(ax.xaxis, column)


def _draw_levels(ax: Axes, view: _Effects, column: Column) -> None:
    effects = view.traced(column, np.eye(len(column.levels))[:, 1:])
    shown = largest(np.abs(effects), _MOST_LEVELS)
    ax.plot(effects[shown], "o")
    ax.set_xticks(range(len(shown)), [short_label(column.levels[level]) for level in shown])
    ax.tick_params(axis="x", labelrotation=90 if len(shown) > 3 else 0)
    ax.set_xlim(-0.5, len(shown) - 0.5)
    values = view.values(column)
    _mark_rows(ax, _spread_out(shown.searchsorted(values[np.isin(values, shown)])))


def _draw_pair(ax: Axes, view: _Effects, pair: str) -> None:
    effect = view.by_row[pair] - view.by_row[pair].mean()
    both = next((a, b) for a in view.columns for b in view.columns if f"{a.name}:{b.name}" == pair)
    x, y = (_spread_out(view.values(c)) if c.kind == "text" else view.values(c) for c in both)
    limit = np.quantile(np.abs(effect), 0.95) or 1.0
    ax.scatter(x[::-1], y[::-1], s=9, c=effect[::-1], cmap="coolwarm", vmin=-limit, vmax=limit)
    for axis, column in zip((ax.xaxis, ax.yaxis), both, strict=True):
        axis.set_label_text(short_label(column.name))
        _label_axis(axis, column)


def _label_axis(axis: Any, column: Column) -> None:
    if column.kind == "date":
        # matplotlib counts days from 1970 too.
        axis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=4))
        axis.set_major_formatter(ConciseDateFormatter(locator))
    elif column.kind == "text" and len(column.levels) <= _MOST_LEVELS:
        axis.set_ticks(range(len(column.levels)), list(map(short_label, column.levels)))


def _mark_rows(ax: Axes, values: Floats) -> None:
    beneath = ax.get_xaxis_transform()
    ax.plot(
        values, np.full(len(values), 0.03), "|", color="0.2", ms=5, alpha=0.3, transform=beneath
    )


def _spread_out(levels: Any) -> Floats:
    """Move the rows of a level apart, so that their number shows."""
    return levels + np.random.default_rng(0).uniform(-0.25, 0.25, len(levels))
