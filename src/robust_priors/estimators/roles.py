"""What goes with each row beside its predictors and outcome: weight, offset, group and stratum.

Each role is given as an array or by the name of X's column or index. A model remembers such names.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from robust_priors._messages import InputError, argument, check_choice, in_command, notify
from robust_priors._typing import Floats
from robust_priors.outcomes.inputs import checked_numbers
from robust_priors.selection.units import WeightKind, are_whole
from robust_priors.tables.cells import Cells
from robust_priors.tables.encoding import Encoding
from robust_priors.tables.features import ColumnNames
from robust_priors.tables.frames import frame_table
from robust_priors.tables.names import match_name
from robust_priors.tables.subjects import subject_labels

# An exposure is a column whose logarithm joins the offset. The command gives it.
OFFSETS = ("offset", "exposure")
# What each role is called, and what follows for the rows if it is left out. None means an error.
ROLES = {
    "sample_weight": ("weights", "These rows count equally"),
    "offset": ("an offset", None),
    "exposure": ("an exposure", None),
    "groups": ("groups", "These rows are not grouped"),
    "strata": ("strata", None),
}


class Memory(NamedTuple):
    """What a model knows of its table, and hands on to its clones and its next fit."""

    roles: Mapping[str, str | None] = {}  # each one's column, or None if it was an array
    encoding: Encoding | None = None
    classes: NDArray[Any] | None = None  # in the order that the coefficients speak of
    are_grades: bool = False
    predictors: Collection[str] = ()

    def columns_in(self, header: list[str]) -> dict[str, str]:
        """Return each role's column as a table spells it, unless that is a predictor's name."""
        if not any(self.roles.values()):
            return {}
        taken = {*self.predictors} - {*self.roles.values()}
        free = [name for name in header if name not in taken]
        find = ColumnNames(free).position
        found = {role: find(column) for role, column in self.roles.items() if column}
        return {role: free[position] for role, position in found.items() if position is not None}


def memory_of(model: Any) -> Memory:
    """Return what a model remembers. Those of other libraries remember nothing."""
    if isinstance(model, Pipeline):
        # The rest is of the columns as the earlier steps leave them.
        return Memory(memory_of(model[-1]).roles)
    known = getattr(model, "__dict__", {})
    if "roles_" not in known:
        return known.get("_inherited", Memory())
    order = known.get("order_")
    classes = known.get("classes_") if order is None else order
    predictors = known.get("feature_names_in_", ())
    return Memory(known["roles_"], known["encoding_"], classes, order is not None, predictors)


class Roles(NamedTuple):
    """The roles that some rows have."""

    columns: dict[str, str | None]  # by role: its column, or None for an array
    values: dict[str, Any]  # by role, unchecked; any exposure is part of the offset
    weight_kind: Any = "auto"  # if it overrules the model's

    @classmethod
    def of(
        cls, X: Any, given: Mapping[str, Any], memory: Memory, wanted: Collection[str] = ROLES
    ) -> "Roles":
        """Gather those that are `given`, and any others that are `wanted` from their columns."""
        given = {role: value for role, value in given.items() if value is not None}
        check_choice("weight_kind", kind := given.pop("weight_kind", "auto"), get_args(WeightKind))
        if not isinstance(X, pd.DataFrame):
            for role, value in given.items():
                if isinstance(value, str):
                    raise InputError(f"{role} names a column, so X must be a data frame.")
            return cls(dict.fromkeys(given), given, kind)
        if not (given or memory.roles):
            return cls({}, {}, kind)
        # A named index is a column that is held apart, as `read_table` holds an identifier.
        if indexed := [name for name in X.index.names if isinstance(name, str) and name not in X]:
            X = X.reset_index(indexed)
        header = list(map(str, X.columns))
        found = role_columns(header, given, memory)
        names = {role: name for role, name in found.items() if role in wanted or role in given}
        values = {role: value for role, value in given.items() if role not in names}
        columns: dict[str, str | None] = {**dict.fromkeys(values), **names}
        # Labels keep their own type, so that a column and its array make the same folds.
        for role in names.keys() & {"groups", "strata"}:
            values[role] = X.iloc[:, header.index(names.pop(role))].to_numpy()
        if names:
            table = frame_table(X.loc[:, np.isin(header, list(names.values()))])
            cells = memory.encoding.cells(table, {}) if memory.encoding else Cells(table)
            values |= cls.in_cells(cells, names).values
        return cls(columns, values, kind)

    @classmethod
    def in_cells(cls, cells: Cells, columns: Mapping[str, str]) -> "Roles":
        """Read the columns of some roles. An empty cell of an offset becomes NaN."""
        values: dict[str, Any] = {}
        for role, name in columns.items():
            if role == "groups":
                values[role] = subject_labels(cells, name)
                continue
            if role == "strata":
                values[role] = cells.labels(name).to_numpy(object)
                continue
            numbers = cells.numbers(name)
            if role == "sample_weight":
                cells.require(name, numbers >= 0, "is not a weight of 0 or more")
                values[role] = numbers
                continue
            if role == "exposure":
                cells.require(name, ~(numbers <= 0), "is not an exposure above 0")
                numbers = np.log(numbers)
            values["offset"] = values.get("offset", 0.0) + numbers
        return cls(dict(columns), values)

    def check(self, remembered: Mapping[str, str | None]) -> None:
        """Raise if a model's offset or strata are lacking, and say if its weights or groups are."""
        offsets = {(role, self.columns[role]) for role in OFFSETS if role in self.columns}
        has_other_offset = any(not column or column != remembered.get(r) for r, column in offsets)
        for role, column in remembered.items():
            noun, consequence = ROLES[role]
            if role in self.columns or (role in OFFSETS and has_other_offset):
                continue
            where = f" in the column {column!r}, which is not in this table" if column else ""
            if consequence:
                notify(f"The model was fitted with {noun}{where}. {consequence}.")
                continue
            remedy = f"them: give {argument(role)}"
            if role in OFFSETS:
                remedy = f"one: give {argument('offset')}{in_command(' or --exposure')}"
            raise InputError(f"This model was fitted with {noun}{where}, so it needs {remedy}.")


def role_columns(header: list[str], given: Mapping[str, Any], memory: Memory) -> dict[str, str]:
    """Return each role's column as a table spells it: the `given` one, or else the remembered."""
    names = {
        role: match_name(value, header, f"{argument(role)} names a column, but the table has no")
        for role, value in given.items()
        if isinstance(value, str)
    }
    # A given offset or exposure stands for the whole of the remembered one.
    settled = {*given, *(OFFSETS if given.keys() & OFFSETS else ())}
    return names | {r: name for r, name in memory.columns_in(header).items() if r not in settled}


def checked_weights(sample_weight: Any, n_rows: int, *, counts: bool = False) -> Floats:
    """Return one non-negative weight for each row; whole numbers, if they are `counts`."""
    if sample_weight is None:
        return np.ones(n_rows)
    name = argument("sample_weight")
    weights = checked_numbers(name, sample_weight, n_rows)
    if weights.ndim != 1:
        raise InputError(f"{name} must be 1-D, but its shape is {weights.shape}.")
    if weights.min() < 0:
        raise InputError(f"{name} is negative in row {np.argmax(weights < 0)}.")
    if not weights.any():
        raise InputError(f"{name} is zero in every row; at least one must be non-zero.")
    if counts and not are_whole(weights):
        row = np.argmax(np.where(weights == np.rint(weights), weights, np.inf))
        raise InputError(f"{name} holds counts, but it is {weights[row]:g} in row {row}.")
    return weights


def by_predictor(offset: Floats, n_predictors: int) -> Floats:
    """Return an offset, which has its rows first, as (predictors, rows)."""
    n_rows = len(offset)
    if offset.size != n_rows * n_predictors:
        shape = (n_rows,) if n_predictors == 1 else (n_rows, n_predictors)
        raise InputError(f"offset must have the shape {shape}, not {offset.shape}.")
    return np.ascontiguousarray(offset.reshape(n_rows, n_predictors).T)


def checked_groups(groups: Any, n_rows: int) -> NDArray[Any]:
    """Return one label for each row, or the two objects of each pair."""
    labels = np.asarray(groups)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.shape[1:] not in {(), (2,)} or not labels.ndim:
        raise InputError(
            f"groups must hold a label, or a pair's two objects, for each row. Its shape is "
            f"{labels.shape}."
        )
    if len(labels) != n_rows:
        raise InputError(f"X has {n_rows} rows, but groups has {len(labels)}.")
    if (gaps := pd.isna(labels)).any():
        raise InputError(f"groups names no group in row {np.argwhere(gaps)[0, 0]}.")
    # Numbers and words cannot be sorted together.
    is_mixed = pd.api.types.infer_dtype(labels.ravel()) in {"mixed", "mixed-integer"}
    return labels.astype(str) if is_mixed else labels
