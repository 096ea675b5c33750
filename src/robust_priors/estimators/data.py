"""A study's rows with all that goes with them, read once for a fit or for any tool."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from robust_priors._caching import cached_property
from robust_priors._messages import InputError
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.estimators import predictors
from robust_priors.estimators.arguments import Columns
from robust_priors.estimators.predictors import reads_tables
from robust_priors.estimators.roles import (
    Memory,
    Roles,
    checked_groups,
    checked_weights,
    memory_of,
)
from robust_priors.losses import REGRESSION_FAMILIES
from robust_priors.outcomes.base import Outcome
from robust_priors.outcomes.classes import Classes, Grades
from robust_priors.outcomes.inputs import checked_numbers
from robust_priors.outcomes.precision import Sampling
from robust_priors.outcomes.quantity import Quantity
from robust_priors.outcomes.survival import Survival
from robust_priors.selection.ranges import Outliers, Range, find_outliers
from robust_priors.selection.units import Units, WeightKind
from robust_priors.solvers.sample import filled, observed_means
from robust_priors.tables.encoding import Encoded

# A "fit" is free to be another model than the last. A "refit" repeats that one, as a tool does.
# To "judge" is to read new rows as the fitted model read its own.
Purpose: TypeAlias = Literal["fit", "refit", "judge"]


class AllRows(NamedTuple):
    """The rows as the user numbers them, with those of weight 0, for the user's own splitter."""

    X: Any
    outcome: Outcome
    groups: NDArray[Any] | None
    kept: Flags


@dataclass(frozen=True)
class Data:
    """The rows that have weight. This package's estimators and tools take it in the place of X."""

    X: Any  # (rows, features): Floats with NaN for gaps, or a CSR array
    columns: Columns
    rows: Indices  # their numbers in the user's table
    outcome: Outcome  # with any strata
    weights: Floats
    roles: Mapping[str, str | None]  # those that were given: each one's column, or None
    offset: Floats | None = None  # (rows,), or (rows, predictors)
    groups: NDArray[Any] | None = None  # labels (rows,), or each pair's objects (rows, 2)
    weight_kind: WeightKind = "auto"
    copies: Indices | None = None  # (rows,): equal for rows that a tool keeps together
    is_settled: bool = False  # whether what the rows stand for has been decided, and said
    table: Any = None  # X as it was given, for a model of another library
    all_rows: AllRows | None = None  # if some have no weight

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: Indices) -> "Data":
        """Return the rows at some positions."""
        offset, groups, copies, table = (
            None if values is None else predictors.rows_of(values, index)
            for values in (self.offset, self.groups, self.copies, self.table)
        )
        return Data(
            X=self.X[index],
            columns=self.columns,
            rows=self.rows[index],
            outcome=self.outcome.take(index),
            weights=self.weights[index],
            roles=self.roles,
            offset=offset,
            groups=groups,
            weight_kind=self.weight_kind,
            copies=copies,
            is_settled=self.is_settled,
            table=table,
        )

    def settled(self) -> "Data":
        """Decide on all rows what the weights mean and which rows are copies, for all refits."""
        if self.is_settled:
            return self
        kind, copies = self.units.weight_kind, self.units.copies
        copies = self.copies if copies is None else copies
        return replace(self, weight_kind=kind, copies=copies, is_settled=True)

    def steadied(self) -> "Data":
        """Return the rows with each column constant that varies by rounding error alone."""
        X = predictors.steadied(self.X, self.extent)
        return self if X is self.X else replace(self, X=X)

    @cached_property
    def extent(self) -> Range:
        """Each column's range, among the cells that are not empty."""
        return Range.of(self.X, skip_nan=True)

    @cached_property
    def outliers(self) -> list[Outliers]:
        """What lies far out in X."""
        return find_outliers(self.X, self.extent)

    @cached_property
    def clusters(self) -> Indices | None:
        """The sets of rows that stay together, or each pair's objects, numbered from 0."""
        labels = self.groups if self.copies is None else self.copies
        if labels is None:
            return None
        return np.unique(labels, return_inverse=True)[1].reshape(labels.shape)

    @property
    def n_objects(self) -> int | None:
        """The number of objects, if the rows are paired comparisons."""
        return None if self.clusters is None or self.clusters.ndim == 1 else self.clusters.max() + 1

    @cached_property
    def units(self) -> Units:
        """What the rows stand for."""
        is_dense = isinstance(self.X, np.ndarray)
        X = filled(self.X, observed_means(self.X, self.weights)) if is_dense else self.X
        return self.find_units(X, search=True)

    def find_units(self, X: Any, *, search: bool) -> Units:
        """Tell what the rows stand for, from X without gaps. `search` looks for copies."""
        kind, n_objects = self.weight_kind, self.n_objects
        if kind == "auto" and self.outcome.weights_are_trials and (self.weights != 1).any():
            kind = "relative"
        groups = None if n_objects else self.clusters
        search = search and not (n_objects or self.is_settled)
        units = Units.of(
            X,
            self.outcome.observed,
            self.weights,
            kind,
            groups=groups,
            search=search,
            with_gaps=self.X,
        )
        # All the pairs of some objects tell little more than the objects themselves do.
        if n_objects and n_objects < units.n_observations:
            return replace(units, n_observations=n_objects)
        return units

    @property
    def sampling(self) -> Sampling:
        """How the rows count in a measure of predictions, and in its interval."""
        kind = self.weight_kind
        if kind == "auto" and "sample_weight" in self.roles:
            kind = self.units.weight_kind
        return Sampling(self.weights, kind == "counts", self.clusters)


def read_data(
    model: Any,
    X: Any,
    y: Any,
    given: Mapping[str, Any] | Roles,
    purpose: Purpose = "fit",
    leader: Any = None,
) -> Data:
    """Check what a user hands to a model or a tool, and read it as the model's settings ask.

    `given` holds roles by name, as arrays or names of columns, and may hold a `weight_kind`. A
    caller that has read the outcome or the roles already passes those. The outcome is of the
    model's kind, or of a `leader`'s.
    """
    if isinstance(X, Data):
        return X
    memory, X = memory_of(model), predictors.as_table(model, X, is_new=purpose == "judge")
    roles = given if isinstance(given, Roles) else Roles.of(X, given, memory)
    names, values, kind = roles
    kind = getattr(final_step(model), "weight_kind", kind) if kind == "auto" else kind
    if memory.roles:
        roles.check(_expected_roles(memory, purpose))
    n_rows, offset, groups = X.shape[0], values.get("offset"), values.get("groups")
    weights = checked_weights(values.get("sample_weight"), n_rows, counts=kind == "counts")
    offset = None if offset is None else checked_numbers("offset", offset, n_rows)
    groups = None if groups is None else checked_groups(groups, n_rows)
    if not isinstance(y, Outcome):
        leader = model if leader is None else leader
        y = read_outcome(leader, y, weights, values.get("strata"), purpose)

    if isinstance(X, pd.DataFrame):
        X = predictors.predictor_columns(X, names, memory, None if purpose == "fit" else model)
    rows, all_rows, weighted = np.arange(n_rows), None, weights > 0
    if not weighted.all():
        rows, all_rows = np.flatnonzero(weighted), AllRows(X, y, groups, weighted)
        X, y, weights = predictors.rows_of(X, rows), y.take(rows), weights[rows]
        offset, groups = (None if each is None else each[rows] for each in (offset, groups))
    read = predictors.read_new if purpose == "judge" else predictors.read_training
    found = read(model, X, rows) if reads_tables(model) else predictors.comparable(X)
    table = None if predictors.is_ours(model) else X
    rows = X.rows if isinstance(X, Encoded) else rows
    # Where the groups are centres, the command may have found the patients within them.
    y, subjects = y.within(values["subjects"][weighted] if "subjects" in values else groups)
    extras = {"weight_kind": kind, "copies": subjects, "table": table, "all_rows": all_rows}
    data = Data(found.values, found.columns, rows, y, weights, names, offset, groups, **extras)
    if found.extent is not None:
        # Checking the cells has measured it already.
        vars(data)["extent"] = found.extent
    return data


def read_outcome(model: Any, y: Any, weights: Floats, strata: Any, purpose: Purpose) -> Outcome:
    """Return the outcome of the kind that a model predicts."""
    model = final_step(model)
    family, memory = family_of(model), memory_of(model)
    # The alphabetical classes of a nominal fit are no order of grades.
    classes = memory.classes if memory.are_grades == (family == "ordinal") else None
    if family == "cox" or (not reads_tables(model) and Survival.describes(y)):
        meanings = {name: getattr(model, name, None) for name in ("event", "censored")}
        earlier = getattr(model, "_statuses", None) if purpose == "judge" else None
        return Survival.read(y, weights, strata, earlier=earlier, **meanings)
    if strata is not None:
        raise InputError("Strata are for a survival model.")
    if family in REGRESSION_FAMILIES:
        return Quantity.read(y, weights, family)
    if purpose == "judge":
        return Classes.among(
            y, len(weights), np.asarray(model.classes_ if classes is None else classes)
        )
    if family == "ordinal":
        return Grades.read(y, weights, classes, getattr(model, "order", None))
    return Classes.read(y, weights, classes)


def final_step(model: Any) -> Any:
    """Return the estimator at the end of a pipeline, or any other model as it is."""
    return model[-1] if isinstance(model, Pipeline) else model


def family_of(model: Any) -> str:
    """Return "cox", "nominal", "ordinal" or a regression's family. Other models' is the default."""
    family = getattr(model := final_step(model), "family", None)
    if isinstance(family, str) and (reads_tables(model) or family in REGRESSION_FAMILIES):
        return family
    return "nominal" if is_classifier(model) else "gaussian"


def _expected_roles(memory: Memory, purpose: Purpose) -> dict[str, str | None]:
    """Return the roles whose absence is worth a word. An array belongs to its own rows alone."""
    arrays = {"fit": (), "judge": ("offset", "strata"), "refit": memory.roles}[purpose]
    return {role: column for role, column in memory.roles.items() if column or role in arrays}
