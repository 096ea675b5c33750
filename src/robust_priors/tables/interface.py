"""`read_table`: a file as a data frame, to which an estimator fits the command's model."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, argument, check_choice, notify
from robust_priors.tables.cells import Cells
from robust_priors.tables.conventions import Conventions, as_words
from robust_priors.tables.dates import as_times
from robust_priors.tables.labels import level_matcher
from robust_priors.tables.scales import off_the_scale
from robust_priors.tables.subjects import subject_labels
from robust_priors.tables.survival import SurvivalOptions, check_needs_event, read_recording
from robust_priors.tables.table import Mark, holds_times
from robust_priors.tables.target import doubt_about_order, read_target, with_order
from robust_priors.tables.usable import ColumnUse, usable_part

# Floats hold every whole number below this one.
_EXACT_WHOLE = 2.0**53


def read_table(
    path: str | os.PathLike[str],
    target: str | None = None,
    *,
    encoding: str | None = None,
    decimal: Mark | None = None,
    day_first: bool | None = None,
    earliest_year: int | None = None,
    na: Any = None,
    categorical: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    missing: Literal["impute", "drop", "error"] = "impute",
    positive: Any = None,
    order: Sequence[Any] | None = None,
    event: str | None = None,
    entry: str | None = None,
    since: str | None = None,
    censored: Any = None,
    strata: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    sample_weight: str | None = None,
    groups: str | None = None,
) -> pd.DataFrame:
    """Read a file by the command's rules, and log whatever is left out or respelled.

    Parameters
    ----------
    path : str or path
        A CSV, TSV, xlsx, Parquet, SPSS, Stata or SAS file.
    target : str, optional
        The column to predict. It tells the header from any titles above it, and rows without it are
        dropped. With no target, as for rows to predict, empty and constant columns stay.
    encoding : str, optional
        The text encoding, if it is not Unicode or Windows-1252.
    decimal : {".", ","}, optional
        The decimal mark.
    day_first : bool, optional
        Whether 01/02/2024 is the first of February.
    earliest_year : int, optional
        The year from which two-digit years count.
    na : code, list or dict, optional
        Codes that mark an empty cell: `[999, "refused"]` in all columns, `{"age": 999}` or
        `"age=999"` in one.
    categorical : str or list of str, optional
        Columns to take as labels, exactly as they are spelled.
    drop, keep : str or list of str, optional
        Columns to leave out; and columns that stay even if they look like identifiers.
    missing : {"impute", "drop", "error"}, default "impute"
        Whether empty predictor cells stay, for a model with `missing="impute"`, lose their rows, or
        are refused.
    positive : optional
        The class of the target that becomes 1, while all others become 0. Or the value of `event`
        that is the event of interest.
    order : list, optional
        The classes of an ordinal target, from lowest to highest.
    event : str, optional
        The column that says how the follow-up ended, whose time is the target. It becomes 1 or 0,
        or "event" and "censored" if its name or its codes say the opposite. If other events
        compete, each event keeps its value, and censoring is 0 or "censored".
    entry : str, optional
        The column of times after which rows are at risk. One that the table shows is found unasked.
    since : str, optional
        If the target is a date, the column of dates to count days from. It is not returned.
    censored : value or list, optional
        The values of `event` that are no event. By default 0, or words such as "alive".
    strata, offset, exposure : str, optional
        Columns with these roles. Rows without them, or without a part of the outcome, are dropped.
    sample_weight, groups : str, optional
        Columns with these roles, which stay whatever they look like.

    Returns
    -------
    DataFrame
        The target, the predictors and the columns with roles, in the file's order. They hold
        numbers, times or a `category`, which is ordered by the codes of any value labels.
        Identifiers are no columns. Unless `groups` is given, one that repeats becomes the index.

    Raises
    ------
    InputError
        If the cells leave a question open. The message names the keyword that answers it.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "study.csv")
    ...     lines = ["Ward 3", "dose;smoker;stay", "0,5;yes;3", "1,5;no;999", "2;no;1.204"]
    ...     _ = path.write_text(os.linesep.join(lines), newline="")
    ...     read_table(path, target="stay", na=999)
       dose smoker  stay
    0   0.5    yes     3
    1   2.0     no  1204
    """
    check_choice("missing", missing, ["impute", "drop", "error"])
    _check_outcome(target, event, positive, order)
    check_needs_event(event, entry=entry, since=since, censored=censored)
    stated = Conventions(
        encoding=encoding,
        decimal=decimal,
        day_first=day_first,
        earliest_year=earliest_year,
        na=na,
        categorical=as_words(categorical),
    )
    use = ColumnUse(
        target=target,
        required=list(filter(None, [strata, offset, exposure])),
        sample_weight=sample_weight,
        groups=groups,
        drop=as_words(drop),
        keep=[*as_words(keep), *stated.categorical],
        missing=missing,
    )
    roles = list(filter(None, [target, event, *use.required, sample_weight, groups]))
    cells = stated.read(Path(path).expanduser(), roles or [*use.drop, *use.keep])
    label, recording = None if positive is None else str(positive), None
    if event:
        options = SurvivalOptions(
            event=event, entry=entry, since=since, positive=label, censored=as_words(censored)
        )
        cells, recording, use = read_recording(cells, options, use)
    cells, predictors, subject = usable_part(cells, use)

    find = cells.table.find
    given: dict[str, Any] = {}
    if recording:
        statuses = recording.statuses
        given = recording.times(cells) | {statuses.column: statuses.plain_values(cells)}
        notify(" ".join(recording.sentences), logging.INFO)
    elif target:
        given[find(target)] = _target(cells, find(target), label, as_words(order))
    if subject and groups:
        cells.require(subject, ~cells.gaps(subject).to_numpy(), "names no group")
        given[subject] = subject_labels(cells, subject)
    shown = {*predictors, *map(find, roles), *given}
    columns = {
        name: given[name] if name in given else _values(cells, name)
        for name in cells.table.cells.columns
        if name in shown
    }
    return pd.DataFrame(columns, _index(cells, None if groups else subject))


def _check_outcome(target: Any, event: str | None, positive: Any, order: Any) -> None:
    if not isinstance(target, str | None):
        raise InputError(f"target names one column, not {target!r}. Name a status in event.")
    if order is not None and (event or positive is not None):
        raise InputError("order is for an ordinal target, which takes no event or positive.")
    if not target and (event or order is not None or positive is not None):
        raise InputError(
            "event, order and positive describe the target. Name its column in target."
        )


def _values(cells: Cells, name: str) -> Any:
    """Return a column in a type that leaves the estimators nothing to interpret."""
    kind = cells.kind(name)
    if kind == "text":
        return _categories(cells, name)
    if kind == "date":
        column = cells.column(name)
        return column.array if holds_times(column) else as_times(cells.dates(name).days)
    numbers = cells.numbers(name)
    if (numbers % 1 == 0).all() and np.abs(numbers).max() < _EXACT_WHOLE:
        return numbers.astype(bool if kind == "boolean" else np.int64)
    return numbers


def _categories(cells: Cells, name: str) -> pd.Categorical:
    labels = cells.labels(name).array
    cells.report_respellings(name)
    levels = cells.in_code_order(name, labels.categories)
    # A level that the file's own type declares stays even if no row holds it, as in the command.
    if declared := list(cells.table.verbatim.get(name, ())):
        match = level_matcher(levels)
        levels = [level for level in declared if level in levels or match(level) is None]
    graded = bool(cells.codes(name)) and not off_the_scale(cells, name)
    return labels.set_categories(levels, ordered=graded)


def _target(cells: Cells, name: str, positive: str | None, order: Sequence[str]) -> Any:
    if positive is not None:
        return read_target(cells, name, classify=True, positive=positive).values
    if order:
        ranked = with_order(cells, read_target(cells, name, classify=True, positive=None), order)
        return pd.Categorical.from_codes(ranked.values, ranked.classes, ordered=True)
    if doubt := doubt_about_order(cells, name):
        notify(doubt)
    values = _values(cells, name)
    classes = cells.in_code_order(name, values.unique()) if cells.kind(name) == "text" else []
    if len(classes) == 2 and classes != sorted(classes):
        notify(
            f"A classifier sorts its classes, so its coefficients will be for {classes[0]!r}, "
            f"where the command's are for {classes[1]!r}. To model the latter, say "
            f"{argument('positive', classes[1])}."
        )
    return values


def _index(cells: Cells, subject: str | None) -> pd.Index:
    """Hold a subject's identifier in the index, where no estimator takes it for a predictor."""
    if subject is None:
        return pd.RangeIndex(len(cells.table.cells))
    notify(
        f"Column {subject!r} looks like an identifier, and became the index. To hold each one's "
        f"rows out together, fit with {argument('groups', subject)}."
    )
    return pd.Index(subject_labels(cells, subject), name=subject)
