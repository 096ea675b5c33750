"""Reading `smooth` and `interactions`, and telling a model's effects column by column."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from robust_priors._messages import InputError
from robust_priors._typing import Floats
from robust_priors.curves.forms import Request
from robust_priors.curves.terms import Curves
from robust_priors.estimators.arguments import Columns
from robust_priors.estimators.predictors import encoding_of
from robust_priors.solvers.sample import filled
from robust_priors.tables.encoding import Encoding

# Enough rows to tell the size of an effect.
_MOST_ROWS = 2000


def resolve_request(smooth: Any, interactions: Any, columns: Columns) -> Request:
    """Return what may bend or interact."""
    owners = np.arange(columns.count) if columns.encoding is None else columns.encoding.owners
    flags = np.full(columns.count, _is_switch(smooth) and bool(smooth))
    for label in () if _is_switch(smooth) else _listed("smooth", smooth, "columns"):
        positions = _positions("smooth", label, columns)
        if columns.encoding and columns.encoding.columns[owners[positions[0]]].kind == "text":
            raise InputError(f"smooth names {label!r}, which holds levels and so has no curve.")
        flags[positions] = True
    if _is_switch(interactions) and interactions:
        return Request(flags, None, owners)
    pairs = set()
    for pair in () if _is_switch(interactions) else _listed("interactions", interactions, "pairs"):
        if not (isinstance(pair, list | tuple | np.ndarray) and len(pair) == 2):
            raise InputError(f"interactions must list pairs of columns, but it holds {pair!r}.")
        first, second = (_positions("interactions", label, columns) for label in pair)
        if owners[first[0]] == owners[second[0]]:
            raise InputError(f"interactions pairs {pair[0]!r} with itself. Use smooth for a curve.")
        pairs |= {(min(j, k), max(j, k)) for j in first for k in second}
    return Request(flags, np.array(sorted(pairs), np.intp).reshape(-1, 2).T, owners)


def term_effects(model: Any, X: Floats) -> list[pd.DataFrame]:
    """Return for each response the effect of each of the table's columns, and of each pair."""
    slopes, curves, encoding = np.atleast_2d(model.coef_), model.curves_, encoding_of(model)
    effects = (filled(X, model.fill_values_) if curves is None else curves.basis.held(X)) * slopes[
        :, None
    ]
    names = _column_names(encoding)
    if curves is not None:
        effects = np.concatenate([effects + curves.bend_effects(X), curves.product_effects(X)], 2)
        names = np.append(names, _pair_names(curves, encoding))
    return [_summed(values, names) for values in effects]


def term_sizes(
    slopes: Floats, curves: Curves, encoding: Encoding, X: Floats
) -> tuple[Floats, dict[str, float]]:
    """Return the size of each bend (responses, columns) and pair, the largest pair first.

    A size is a standard deviation over the rows, as a share of the linear predictor's.
    """
    X = X[:: len(X) // _MOST_ROWS + 1]
    whole = curves.linear_predictor(slopes, X).std(axis=1, keepdims=True)
    whole[whole == 0] = 1
    labels = _pair_names(curves, encoding)
    products = curves.product_effects(X) / whole[:, None]
    pairs = pd.concat([_summed(values, labels).std(ddof=0) for values in products], axis=1).max(
        axis=1
    )
    return curves.bend_effects(X).std(axis=1) / whole, pairs.sort_values(ascending=False).to_dict()


def _summed(values: Floats, names: Any) -> pd.DataFrame:
    """Add up the columns that share a name, as the levels of one column do."""
    frame = pd.DataFrame(values, columns=names)
    return frame if frame.columns.is_unique else frame.T.groupby(level=0, sort=False).sum().T


def _column_names(encoding: Encoding) -> Any:
    return np.array(encoding.names, dtype=object)[encoding.owners]


def _pair_names(curves: Curves, encoding: Encoding) -> Any:
    first, second = _column_names(encoding)[curves.pairs]
    return first + ":" + second


def _positions(argument: str, label: Any, columns: Columns) -> list[int]:
    if columns.encoding is None:
        return [columns.position(argument, label)]
    features = columns.encoding.features.named(argument, str(label), whole=True)
    if not features:
        raise InputError(f"{argument} names {label!r}, which holds a single level.")
    return [columns.position(argument, feature) for feature in features]


def _is_switch(value: Any) -> bool:
    return isinstance(value, bool | np.bool_ | None)


def is_on(value: Any) -> bool:
    """Tell whether `smooth` or `interactions` asks for anything."""
    return bool(value) if _is_switch(value) else not (isinstance(value, list | tuple) and not value)


def _listed(argument: str, value: Any, what: str) -> list[Any]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise InputError(f"{argument} must be True, False or a list of {what}, not {value!r}.")
    return list(value)
