"""A table's rows with all that goes with them: weights, groups, and what they stand for."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from robust_priors._messages import RangeWarning
from robust_priors._typing import Floats, Indices
from robust_priors.estimators.base import SeparationWarning
from robust_priors.estimators.splitting import group_numbers, resolve_units
from robust_priors.selection.units import Units, WeightKind
from robust_priors.solvers.sample import filled, observed_means


def rows_of(X: Any, index: Indices) -> Any:
    """Return the rows at some positions."""
    return X.iloc[index] if isinstance(X, pd.DataFrame) else X[index]


@dataclass(frozen=True)
class Rows:
    """Training data. For a classifier's report, `y` holds the positions of its classes.

    For survival, it has the two columns time and event.
    """

    X: Any  # `Encoded`, a DataFrame or an array
    y: NDArray[Any]
    sample_weight: Floats | None = None
    groups: Indices | None = None
    weight_kind: WeightKind = "auto"
    strata: NDArray[Any] | None = None
    offset: Floats | None = None  # unless X holds it

    @property
    def weights(self) -> Floats:
        """Each row's weight, 1 unless given."""
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    @property
    def stratum_numbers(self) -> Indices:
        """Each row's stratum, counting from 0."""
        return np.zeros(len(self.y), np.intp) if self.strata is None else group_numbers(self.strata)

    def classes(self, classifying: bool) -> Indices | None:
        """Return what every sample should have its share of: the classes, or the events."""
        if self.y.ndim > 1:
            return self.y[:, 1].astype(np.intp)
        return np.unique(self.y, return_inverse=True)[1] if classifying else None

    def take(self, index: Indices) -> "Rows":
        """Return the rows at some positions."""
        names = "sample_weight", "groups", "strata", "offset"
        optional = {name: getattr(self, name) for name in names}
        taken = {name: values[index] for name, values in optional.items() if values is not None}
        return replace(self, X=rows_of(self.X, index), y=self.y[index], **taken)

    def counted(self, classifying: bool) -> "Rows":
        """Return the rows that have weight, numbering their classes as a fitted model does."""
        if self.weights.all():
            return self
        rows = self.take(np.flatnonzero(self.weights))
        return replace(rows, y=np.unique(rows.y, return_inverse=True)[1]) if classifying else rows

    def as_read_by(self, model: Any) -> "Rows":
        """Return the rows with their weights of the kind that a fitted model took them for."""
        kind: Any = getattr(model, "weight_kind_", "auto")
        return replace(self, weight_kind=kind)

    def units(self, classifying: bool) -> Units:
        """Tell what the rows stand for, as a model's own folds would. All must have weight."""
        X = np.asarray(self.X, dtype=float)
        y = np.unique(self.y)[:, None] == self.y if classifying else np.atleast_2d(self.y.T)
        return resolve_units(
            filled(X, observed_means(X, self.weights)), y.astype(float), self.weights,
            self.weight_kind, self.groups, own_folds=True,
        )  # fmt: skip

    def fit(self, model: Any) -> Any:
        """Return a copy of the model, fitted to these rows, whose outliers are known already."""
        model, extras = clone(model), {}
        if self.sample_weight is not None:
            extras["sample_weight"] = self.sample_weight
            if hasattr(model, "weight_kind"):
                model.set_params(weight_kind=self.weight_kind)
        if self.groups is not None and has_fit_parameter(model, "groups"):
            extras["groups"] = self.groups  # type: ignore[assignment]
        for name in ("strata", "offset"):
            if getattr(self, name) is not None:
                extras[name] = getattr(self, name)
        with warnings.catch_warnings(action="ignore", category=RangeWarning):
            return model.fit(self.X, self.y, **extras)


@contextmanager
def trying_out() -> Iterator[None]:
    """Fit and predict only to score. What separation or a far cell costs is part of the score."""
    with warnings.catch_warnings(action="ignore", category=SeparationWarning):
        warnings.simplefilter("ignore", RangeWarning)
        yield
