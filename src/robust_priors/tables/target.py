"""A table's target column: a quantity to regress on, or classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robust_priors._messages import InputError, argument, listing, notify, suggestion
from robust_priors._typing import Indices
from robust_priors.tables.cells import Cells
from robust_priors.tables.durations import dates_for_times
from robust_priors.tables.labels import level_matcher, report_lone_labels
from robust_priors.tables.scales import off_the_scale

MAX_CLASSES = 100


@dataclass(frozen=True)
class Target:
    """The target's values: numbers, positions in `classes`, or a table of follow-up."""

    name: str
    values: Any
    classes: NDArray[Any] | None = None  # with two, the positive one is second
    family: str | None = None  # unless it is the default for such values


def read_target(cells: Cells, name: str, *, classify: bool | None, positive: str | None) -> Target:
    """Interpret a column without empty cells. Text, or two distinct values, make classes."""
    kind = cells.kind(name)
    if kind == "date" and not classify and positive is None:
        raise InputError(dates_for_times(name))
    if classify is None:
        classify = (
            kind in {"text", "boolean"} or positive is not None or _has_two_values(cells, name)
        )
    if not classify:
        if positive is not None:
            option = argument("positive")
            raise InputError(f"{option} names a class, but this is a regression.")
        return Target(name, cells.numbers(name))

    classes, codes = _classes(cells, name, numeric=kind == "number")
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"Classification needs from 2 to {MAX_CLASSES} classes, but {name!r} has "
            f"{len(classes):,} in {len(codes):,} rows: {listing(classes)}."
        )
    if len(classes) > 2:
        report_lone_labels(name, classes[np.bincount(codes) == 1])
    positive = positive and cells.codes(name).get(positive, positive)
    return _with_positive(Target(name, codes, classes), classes, positive)


def with_order(cells: Cells, target: Target, order: Sequence[str] | None) -> Target:
    """Put the classes in the given order. Numbers and labelled codes have one of their own."""
    classes, name = np.asarray(target.classes), target.name
    option = argument("order")
    if not order:
        if cells.kind(name) == "text" and not cells.codes(name):
            raise InputError(
                f"List the classes of {name!r} in {option}, from lowest up: {listing(classes)}."
            )
        if doubt := doubt_about_order(cells, name):
            raise InputError(doubt)
        return target
    # The classes are labels, unless so few of the codes have one that the column holds numbers.
    match, codes = level_matcher(list(map(str, classes))), cells.codes(name)
    twins = codes if cells.kind(name) == "text" else {label: code for code, label in codes.items()}
    found = [match(twins.get(label, label)) for label in order]
    ranking = [position for position in found if position is not None]
    if lacking := [str(label) for position, label in enumerate(classes) if position not in ranking]:
        raise InputError(
            f"{option} leaves out {listing(lacking)}, which {name!r} holds. List every grade, and "
            f"name any other answer in {argument('na')}."
        )
    if len(ranking) > len(classes):
        raise InputError(f"{option} names a class of {name!r} twice.")
    if None in found:
        absent = [label for label, position in zip(order, found, strict=True) if position is None]
        notify(f"No row of {name!r} is {listing(absent)}, so the model lacks it.")
    return Target(name, np.argsort(ranking)[target.values], classes[ranking])


def doubt_about_order(cells: Cells, name: str) -> str | None:
    """Ask about any labelled codes that would be taken for the highest or lowest grade."""
    if not (doubted := off_the_scale(cells, name)):
        return None
    shown = listing((f"{code} ({label})" for code, label in doubted.items()), quoted=False)
    return (
        f"{name!r} holds {shown}, which may be no grade of its scale. To drop those rows, say "
        f"{argument('na', [f'{name}={code}' for code in doubted])}. To keep them, list all the "
        f"classes in {argument('order')}, from lowest up."
    )


def _has_two_values(cells: Cells, name: str) -> bool:
    values = cells.numbers(name)
    others = values[values != values[0]]
    return len(others) > 0 and bool((others == others[0]).all())


def _classes(cells: Cells, name: str, *, numeric: bool) -> tuple[NDArray[Any], Indices]:
    """Return the classes in order, and each row's position among them."""
    if numeric:
        classes, codes = np.unique(cells.numbers(name), return_inverse=True)
        return classes.astype(int) if (classes % 1 == 0).all() else classes, codes
    column = cells.labels(name)
    cells.report_respellings(name)
    # Value labels keep the order of their codes, so that a code of 1 is the positive class.
    names = cells.in_code_order(name, column.dropna().unique())
    return np.array(names, dtype=str), pd.Index(names).get_indexer(column)


def _with_positive(target: Target, classes: NDArray[Any], positive: str | None) -> Target:
    """Set the class `positive` against all others."""
    if positive is None:
        return target
    chosen = level_matcher(list(map(str, classes)))(positive)
    if chosen is None:
        raise InputError(
            f"{target.name!r} has no class {positive!r}. {suggestion(positive, classes)}"
        )
    if len(classes) == 2:
        classes = classes[[1 - chosen, chosen]]
    else:
        classes = np.array([f"not {classes[chosen]}", str(classes[chosen])])
    return Target(target.name, (target.values == chosen).astype(int), classes)
