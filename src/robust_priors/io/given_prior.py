"""Matching the names in a prior file to a table's columns, levels and classes."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from robust_priors._messages import listing
from robust_priors.io.encoding import Column, by_feature, feature_key, level_keys
from robust_priors.io.prior_files import PriorFile
from robust_priors.io.target import Target
from robust_priors.priors import Fixed
from robust_priors.tables.labels import answer_key, key_among, label_key
from robust_priors.tables.names import name_key

_notices = logging.getLogger(__name__)


def with_prior_levels(column: Column, names: Iterable[str]) -> Column:
    """Add the levels that a prior names and no row holds, so that their coefficients survive."""
    if column.kind != "text":
        return column
    named = {label_key(level): level for level in _named_levels(column, names)}
    present = set(map(label_key, column.levels))
    absent = [level for key, level in named.items() if key not in present]
    unnamed = [level for level in column.levels if label_key(level) not in named]
    # One level that the prior leaves out is its reference. A second may be a different spelling.
    if absent and len(unnamed) > 1:
        raise ValueError(
            f"The prior names {listing(absent)} as a level of {column.name!r}, but no row holds "
            f"that, and it does not name {listing(unnamed)}. Spell the levels alike in both "
            "files, or give each of those a coefficient."
        )
    if absent:
        _notices.warning(
            "No row has %s in %r, so the data cannot correct the prior there.",
            listing(absent), column.name,
        )  # fmt: skip
    return replace(column, levels=[*column.levels, *absent])


def as_fixed(file: PriorFile, columns: Sequence[Column], target: Target) -> Fixed:
    """Restate a file's score for the table's reference levels and positive class."""
    sign = _sign(file, target)
    coef, intercept = dict(file.coef), file.intercept
    for column in (column for column in columns if column.kind == "text"):
        keys = level_keys(column.name, column.levels[0])
        # Only a prior that names every level has a coefficient for the reference.
        for name in [name for name in coef if feature_key(name) in keys]:
            baseline, aliases = coef.pop(name), column.aliases()
            coef |= {
                n: np.subtract(c, baseline) for n, c in coef.items() if feature_key(n) in aliases
            }
            intercept = None if intercept is None else intercept + baseline
    coef = by_feature("The prior", coef, columns)
    return Fixed(
        {feature: (sign * np.asarray(value)).tolist() for feature, value in coef.items()},
        None if intercept is None else sign * intercept,
    )


def _named_levels(column: Column, names: Iterable[str]) -> Iterable[str]:
    answers = {answer_key(level): level for level in column.levels}
    yes_or_no = answers.keys() <= {"yes", "no"}
    for name in names:
        owner, equals, level = name.partition("=")
        if name_key(owner) == name_key(column.name) and (equals or yes_or_no):
            yield level.strip() if equals else answers.get("yes", "yes")


def _sign(file: PriorFile, target: Target) -> int:
    """Return -1 if a saved classifier's two classes come in the other order, else 1."""
    if file.classes is None:
        return 1
    key = key_among(file.classes)
    earlier = [key(label) for label in file.classes]
    present = [] if target.classes is None else [key(label) for label in target.classes]
    sign = -1 if len(present) == 2 and earlier == present[::-1] else 1
    if earlier[::sign] != present:
        raise ValueError(
            f"The prior was fitted to the classes {listing(file.classes)}, "
            f"which are not those of {target.name!r}."
        )
    return sign
