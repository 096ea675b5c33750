"""How a table's columns become a model's: learned at fit, saved, and repeated at predict."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robust_priors._messages import listing, suggestion
from robust_priors._typing import Floats
from robust_priors.io.subjects import is_identifier
from robust_priors.tables import limits
from robust_priors.tables.cells import Cells, Kind
from robust_priors.tables.labels import answer_key, key_among, label_key, report_lone_labels
from robust_priors.tables.names import name_key

_notices = logging.getLogger(__name__)


@dataclass(frozen=True)
class Column:
    """One predictor of the table. A text column lists its levels, the reference level first."""

    name: str
    kind: Kind
    levels: Sequence[str] = ()

    @property
    def features(self) -> list[str]:
        """The names of the model's columns that this one becomes."""
        if self.kind == "text":
            return [f"{self.name}={level}" for level in self.levels[1:]]
        return [self.name]

    def encode(self, cells: Cells) -> Floats:
        """Return the values (rows, features); NaN marks a missing cell or an unknown level."""
        name = cells.table.find(self.name)
        if self.kind != "text":
            return (cells.numbers(name) if self.kind == "number" else cells.days(name))[:, None]
        labels = cells.labels(name)
        key = key_among(self.levels)
        positions = {key(level): i for i, level in enumerate(self.levels)}
        codes = {label: positions.get(key(label)) for label in labels.dropna().unique()}
        if unknown := [label for label, code in codes.items() if code is None]:
            _notices.warning(
                "Column %r holds levels that the model has not seen, taken as empty cells: %s.",
                name, listing(unknown),
            )  # fmt: skip
        code = labels.map(codes).to_numpy(dtype=float, na_value=np.nan)[:, None]
        return np.where(np.isnan(code), np.nan, code == np.arange(1, len(self.levels)))

    def describe(self) -> str | None:
        """Say how the column became numbers, unless it held them already."""
        if self.kind == "text":
            return f"The levels of {self.name!r} are compared with {self.levels[0]!r}."
        return f"{self.name!r} counts days." if self.kind == "date" else None

    def aliases(self) -> dict[str, str]:
        """Map the key of each way to name a feature to the feature's own name."""
        if self.kind != "text":
            return {name_key(self.name): self.name}
        return {
            key: feature
            for level, feature in zip(self.levels[1:], self.features, strict=True)
            for key in level_keys(self.name, level)
        }


def feature_key(feature: str) -> str:
    """Return the key under which `Column.aliases` lists a feature that a user named."""
    name, equals, level = feature.rpartition("=")
    return name_key(name + equals + (label_key(level) if equals else level))


def learn_columns(
    cells: Cells, names: Sequence[str], *, named: Collection[str], categorical: Collection[str]
) -> list[Column]:
    """Decide how to encode the predictors `names`, leaving out those that cannot predict.

    `named` are the features that a prior or a direction speaks of: none of them becomes a
    reference level or is left out. A column whose levels they name is text even if it holds
    numbers, as are those in `categorical`.
    """
    keys = set(map(feature_key, named))
    levels_named = (name for name in named if "=" in name and name not in names)
    with_levels = {name_key(name.partition("=")[0]) for name in levels_named}
    columns = []
    for name in names:
        as_text = name in categorical or name_key(name) in with_levels
        kind = "text" if as_text else cells.kind(name)
        values = cells.labels(name) if kind == "text" else cells.table.cells[name]
        if kind == "text":
            cells.report_respellings(name, values)
        if not (as_text or name_key(name) in keys) and (flaw := _flaw(name, kind, values)):
            _notices.warning("Left out column %r, which %s.", name, flaw)
        else:
            columns.append(
                Column(name, kind, _levels(name, values, keys) if kind == "text" else ())
            )
    if not columns:
        raise ValueError(f"{cells.table.source} has no column left to predict from.")
    return columns


def encode(cells: Cells, columns: Sequence[Column]) -> pd.DataFrame:
    """Return the model's columns for a table, indexed by the file's row numbers."""
    features = [feature for column in columns for feature in column.features]
    rows = cells.table.cells.index
    limits.check_shape(
        len(rows), len(features), f"{cells.table.source}, with its levels as columns,"
    )
    # Stored column by column, each is one contiguous copy.
    values = np.concatenate([column.encode(cells).T for column in columns]).T
    return pd.DataFrame(values, index=rows, columns=features, copy=False)


def by_feature(source: str, values: Mapping[str, Any], columns: Sequence[Column]) -> dict[str, Any]:
    """Respell the keys of `values` as the model's features are spelled."""
    features = [feature for column in columns for feature in column.features]
    aliases = {key: feature for column in columns for key, feature in column.aliases().items()}
    exact = set(features)
    respelled = {}
    for name, value in values.items():
        feature = name if name in exact else aliases.get(feature_key(name))
        if feature is None:
            raise ValueError(
                f"{source} names {name!r}, which is not a predictor. {suggestion(name, features)}"
            )
        respelled[feature] = value
    return respelled


def _flaw(name: str, kind: Kind, values: pd.Series) -> str | None:
    """Say why a column cannot predict, if it cannot."""
    if not values.count():
        return "is empty"
    if kind == "text" and values.nunique() == 1:
        return f"holds nothing but {values.dropna().iloc[0]!r}"
    return "looks like an identifier" if is_identifier(name, kind, values) else None


def _levels(name: str, labels: "pd.Series[str]", named: set[str]) -> list[str]:
    """List a column's levels. First is the commonest of those that `named` leaves out."""
    counts = labels.value_counts()
    if counts.empty:
        raise ValueError(f"Column {name!r} is empty, so it has no levels.")
    limits.check_levels(len(counts), name)
    report_lone_labels(name, counts.index[counts == 1])
    levels = sorted(map(str, counts.index), key=label_key)
    reference = min(
        levels, key=lambda level: (not named.isdisjoint(level_keys(name, level)), -counts[level])
    )
    return [reference, *(level for level in levels if level != reference)]


def level_keys(name: str, level: str) -> list[str]:
    """Return the keys that name a level: `column=level`, and for a yes the column alone."""
    own = feature_key(f"{name}={level}")
    return [own, name_key(name)] if answer_key(level) == "yes" else [own]
