"""Deciding how to encode a table: each column's kind, its levels and their reference."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robust_priors._messages import InputError, listing, notify, suggestion
from robust_priors.tables import limits
from robust_priors.tables.cells import Cells
from robust_priors.tables.dates import century_around
from robust_priors.tables.encoding import Encoding
from robust_priors.tables.features import Column, ColumnNames, yes_level
from robust_priors.tables.labels import label_key, level_matcher
from robust_priors.tables.names import match_name


@dataclass(frozen=True)
class Mentions:
    """What a model's arguments say of a table's columns, as `column` or `column=level`."""

    in_priors: Sequence[str] = ()
    elsewhere: Sequence[str] = ()  # in directions, bounds and penalty factors
    reference: Mapping[str, Any] = field(default_factory=dict)  # a level, by column

    def levels(self, names: Sequence[str]) -> dict[str, dict[str | None, bool]]:
        """Return the levels that are named of each column, and whether a prior names them.

        None stands for the column's name alone.
        """
        columns = ColumnNames(names)
        mentioned: dict[str, dict[str | None, bool]] = defaultdict(dict)
        for labels in (self.elsewhere, self.in_priors):
            for position, level in filter(None, map(columns.split, labels)):
                mentioned[names[position]][level] = labels is self.in_priors
        for name in self.references(names):
            mentioned.setdefault(name, {})
        return dict(mentioned)

    def references(self, names: Collection[str]) -> dict[str, Any]:
        """Return the chosen reference levels under the table's spelling of their columns."""
        complaint = "A reference level is given, but there is no predictor"
        return {match_name(str(k), names, complaint): v for k, v in self.reference.items()}

    def with_levels(self, names: Sequence[str]) -> set[str]:
        """Name the columns that are spoken of as sets of levels, whatever they hold."""
        named = {name for name, levels in self.levels(names).items() if levels.keys() - {None}}
        return named | self.references(names).keys()


def learn_encoding(
    cells: Cells,
    names: Sequence[str],
    mentions: Mentions,
    roles: Collection[str | None] = (),
    target: str | None = None,
) -> Encoding:
    """Encode the predictors `names`. The columns `roles` keep their codes for missing too."""
    mentioned, references = mentions.levels(names), mentions.references(names)
    with_levels, columns = mentions.with_levels(names), []
    for name in names:
        kind = "text" if name in with_levels else cells.kind(name)
        if kind == "text":
            levels = _levels(cells, name, mentioned.get(name, {}), references.get(name))
            columns.append(Column(name, "text", levels, codes=cells.codes(name) or None))
        elif kind == "date":
            days, day_first = cells.dates(name)
            century = None if np.isnan(days).all() else century_around(days)
            columns.append(Column(name, "date", (), day_first, cells.earliest_year or century))
        else:
            columns.append(Column(name))
    used = {*names, *roles}
    na = {name: list(codes) for name, codes in cells.na.items() if codes and name in used}
    encoding = Encoding(columns, target, cells.decimals.likely, na)
    if not encoding.feature_names:
        raise InputError(f"{cells.table.source} has no column left to predict from.")
    if len(set(encoding.feature_names)) < len(encoding.feature_names):
        clash = next(name for name in names if encoding.feature_names.count(name) > 1)
        raise InputError(f"Column {clash!r} has the name of another column's level. Rename it.")
    return encoding


def _levels(
    cells: Cells, name: str, mentioned: Mapping[str | None, bool], reference: Any
) -> list[str]:
    """List a column's levels. First is `reference`, or the commonest that no argument names."""
    counts = cells.labels(name).value_counts().to_dict()
    if not counts:
        raise InputError(f"Column {name!r} is empty, so it has no levels.")
    limits.check_levels(len(counts), name)
    cells.report_respellings(name)
    levels = sorted(counts, key=lambda level: (label_key(level), level))
    spoken = {
        spelled: in_prior
        for level, in_prior in mentioned.items()
        if (spelled := yes_level(levels) if level is None else level) is not None
    }
    match = level_matcher(levels)
    named = {levels[position] for position in map(match, spoken) if position is not None}
    unnamed = [level for level in levels if level not in named]
    # A level that no row holds stays if it is declared, or if a prior has a coefficient for it.
    levels += [level for level in cells.table.verbatim.get(name, ()) if match(level) is None]
    limits.check_levels(len(levels), name)
    match = level_matcher(levels)
    absent = [level for level, in_prior in spoken.items() if in_prior and match(level) is None]
    _check_absent(name, absent, unnamed)
    levels += absent
    reference = cells.codes(name).get(str(reference), reference)
    if reference is None:
        first = min(unnamed or named, key=lambda level: (-counts[level], levels.index(level)))
    elif (position := level_matcher(levels)(reference)) is not None:
        first = levels[position]
    else:
        raise InputError(
            f"The reference of {name!r} is {reference!r}, which is none of its levels. "
            f"{suggestion(reference, levels)}"
        )
    return [first, *(level for level in levels if level != first)]


def _check_absent(name: str, absent: Sequence[str], unnamed: Sequence[str]) -> None:
    # One level that the prior leaves out is its reference. A second may be a different spelling.
    if absent and len(unnamed) > 1:
        raise InputError(
            f"The prior names {listing(absent)} as a level of {name!r}, but no row holds that, and "
            f"it does not name {listing(unnamed)}. Spell the levels alike in both, or give each of "
            "those a coefficient."
        )
    if absent:
        notify(
            f"No row has {listing(absent)} in {name!r}, so the data cannot correct the prior there."
        )
