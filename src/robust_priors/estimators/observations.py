"""The rows of a fit that have weight, with their gaps filled and their units known."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.estimators.inputs import checked_offset
from robust_priors.estimators.outliers import describe_outliers, describe_response
from robust_priors.estimators.predictors import Predictors, encoding_of
from robust_priors.estimators.splitting import checked_groups, resolve_folds, resolve_units
from robust_priors.losses import Loss
from robust_priors.selection.folds import Folds
from robust_priors.selection.ranges import Extremes, Outliers, Range
from robust_priors.selection.units import Units
from robust_priors.solvers.sample import Sample, filled, observed_means


@dataclass(frozen=True)
class Response:
    """The target, as numbers."""

    loss: Loss  # its weights include any class weights
    labels: NDArray[Any]  # as a user's splitter sees them
    classes: Indices | None = None  # (rows,), to stratify by
    observed: Floats | None = None  # (values, rows): what copies of a row share, if more than y

    @property
    def has_many_targets(self) -> bool:
        """Whether the rows of y are separate quantities."""
        return self.loss.is_quantity and len(self.loss.y) > 1


@dataclass(frozen=True)
class Observations:
    """A sample, and how it came from the rows that were given."""

    sample: Sample
    units: Units
    extent: Range
    fill_values: Floats | None
    kept: Flags  # (given rows,): those that have weight
    predictors: Predictors
    response: Response
    groups: NDArray[Any] | None

    @classmethod
    def of(
        cls, model: Any, predictors: Predictors, response: Response, weights: Floats,
        offset: Any, groups: Any, *, selecting: bool,
    ) -> "Observations":  # fmt: skip
        """Gather the rows as a model's settings ask. `weights` are the user's own."""
        kept, groups = weights > 0, checked_groups(groups, len(weights))
        rows = slice(None) if np.count_nonzero(kept) == len(kept) else kept
        given = predictors.values[rows]
        loss = response.loss.take(kept) if rows is kept else response.loss
        imputing = model.missing == "impute"
        fill_values = observed_means(given, loss.weights) if imputing else None
        X = filled(given, fill_values)
        trials = loss.weights_are_trials and model.weight_kind == "auto" and (weights != 1).any()
        units = resolve_units(
            X, loss.y if response.observed is None else response.observed[:, rows], weights[rows],
            "relative" if trials else model.weight_kind, None if groups is None else groups[rows],
            own_folds=selecting and isinstance(model.cv, Integral | None),
        )  # fmt: skip
        sample = Sample(
            X=X,
            loss=loss,
            offset=checked_offset(offset, len(kept), len(loss.y))[:, rows],
            fit_intercept=bool(model.fit_intercept),
            n_observations=units.n_observations,
            with_gaps=None if X is given else given,
        )
        extent = Range.of(given, skip_nan=True) if rows is kept else predictors.extent
        return cls(sample, units, extent, fill_values, kept, predictors, response, groups)

    def folds(self, model: Any, *, averaging: bool) -> Folds:
        """Return the folds that a model asks for."""
        return resolve_folds(
            model.cv, self.predictors.values, self.response.labels, units=self.units,
            classes=self.response.classes,
            groups=self.groups, kept=self.kept, random_state=model.random_state,
            averaging=averaging,
        )  # fmt: skip

    def extremes(self) -> Extremes:
        """Find what lies far out in X, among the cells that were given."""
        return Extremes.of(self.sample.given, self.extent)

    def describe(self, outliers: list[Outliers], model: Any) -> list[str]:
        """Return sentences about the outliers of X, and about any of the response."""
        numbers = self.predictors.rows
        numbers = np.flatnonzero(self.kept) if numbers is None else numbers[self.kept]
        sentences = describe_outliers(outliers, encoding_of(model), numbers) if outliers else []
        if self.sample.loss.is_quantity:
            sentences += describe_response(self.sample.y, "y", numbers)
        return sentences
