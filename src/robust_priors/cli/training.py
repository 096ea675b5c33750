"""From a table and the flags about it to what an estimator takes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robust_priors._messages import listing, suggestion
from robust_priors._typing import Floats, Indices
from robust_priors.cli import checks
from robust_priors.cli.notices import recorded_notices
from robust_priors.cli.options import Question, Reading
from robust_priors.estimators.arguments import NAMED_PRIORS
from robust_priors.evaluation.rows import Rows
from robust_priors.io.encoding import Column, by_feature, encode, feature_key, learn_columns
from robust_priors.io.given_prior import as_fixed, with_prior_levels
from robust_priors.io.prior_files import PriorFile, read_prior_file
from robust_priors.io.subjects import subject_columns
from robust_priors.io.target import Target, read_target
from robust_priors.report.provenance import Provenance
from robust_priors.tables.cells import Cells
from robust_priors.tables.layout import row_listing
from robust_priors.tables.names import name_key
from robust_priors.tables.reader import Table, read_table

_SIGNS = {"+": 1, "+1": 1, "1": 1, "-": -1, "-1": -1}

_notices = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    """A table, ready to fit."""

    rows: Rows
    target: Target
    columns: Sequence[Column]
    prior: Any  # None unless the user gave one
    directions: dict[str, int] | None
    imputing: bool
    counts: bool  # whether the family is Poisson
    row_flags: Sequence[str]  # the flags that were given about weights and groups
    provenance: Provenance

    @property
    def X(self) -> pd.DataFrame:
        """The predictors, indexed by the file's row numbers."""
        return self.rows.X

    @property
    def settings(self) -> dict[str, Any]:
        """The estimator arguments that the table decides, apart from the prior."""
        settings = {
            "directions": self.directions,
            "missing": "impute" if self.imputing else "error",
        }
        return settings | ({"family": "poisson"} if self.counts else {})


def prepare(path: Path, question: Question, reading: Reading) -> Training:
    """Read and encode a table."""
    priors: list[Any] = [_read_prior(entry) for entry in question.prior or ()]
    given = [name for prior in priors if isinstance(prior, PriorFile) for name in prior.coef]
    signs = _directions(assignments("--direction", question.direction))
    with recorded_notices() as notices:
        cells, columns, groups = _usable_cells(path, question, reading, named=[*signs, *given])
        columns = [with_prior_levels(column, given) for column in columns]
        X, target = encode(cells, columns), _target(cells, question)
        rows = Rows(
            X, target.values, _weights(cells, question), _groups(cells, groups, question),
            question.weight_kind,
        )  # fmt: skip
        checks.report_outliers(X, target)
        checks.report_units(rows, target.classes is not None)
        directions = by_feature("--direction", signs, columns)
        checks.report_contrary_signs(directions, rows, target)
        for position, prior in enumerate(priors):
            if isinstance(prior, PriorFile):
                priors[position] = as_fixed(prior, columns, target)
                checks.report_contrary_prior(priors[position], rows, target)
    codings = list(filter(None, map(Column.describe, columns)))
    files = [file.name for file in question.prior_files]
    return Training(
        rows=rows,
        target=target,
        columns=columns,
        prior=priors[0] if len(priors) == 1 else priors or None,
        directions=directions or None,
        imputing=question.missing == "impute",
        counts=question.family == "poisson",
        row_flags=[flag for flag in ("sample_weight", "groups") if getattr(question, flag)],
        provenance=Provenance(
            Path(cells.table.source).name, target.name, len(X), notices, codings, files
        ),
    )


def _usable_cells(
    path: Path, question: Question, reading: Reading, named: Sequence[str]
) -> tuple[Cells, list[Column], str | None]:
    """Return the rows that can be fitted, the columns that can predict, and the one of groups."""
    table = read_table(
        path,
        [question.target],
        encoding=reading.encoding,
        decimal=reading.decimal,
        verbatim=question.categorical or (),
    )
    target = table.find(question.target)
    dropped = [table.find(name) for name in question.drop or ()]
    if dropped:
        _notices.info("Left out %s, as asked.", listing(dropped))
    aside = [table.find(name) for name in (question.sample_weight, question.groups) if name]
    table = _without(table, table.cells[target].isna(), f"no value of {target!r}")
    cells = Cells(table, reading.decimal, reading.day_first)
    others = [name for name in table.cells.columns if name not in {target, *aside}]
    categorical = [table.find(name) for name in question.categorical or ()]
    wanted = {feature_key(name).partition("=")[0] for name in [*named, *categorical]}
    subjects = subject_columns(cells, [name for name in others if name_key(name) not in wanted])
    groups = table.find(question.groups) if question.groups else next(iter(subjects), None)
    for name in subjects:
        use = " Its values are the groups: each one's rows are held out together." * (
            name == groups
        )
        _notices.warning("Left out column %r, which looks like an identifier.%s", name, use)
    predictors = [name for name in others if name not in {*dropped, *subjects}]
    columns = learn_columns(cells, predictors, named=named, categorical=categorical)
    table = _handle_gaps(table, [column.name for column in columns], question.missing)
    return replace(cells, table=table), columns, groups


def _weights(cells: Cells, question: Question) -> Floats | None:
    if not question.sample_weight:
        return None
    name = cells.table.find(question.sample_weight)
    weights = cells.numbers(name)
    cells.require(name, weights >= 0, "is not a weight of 0 or more")
    if question.weight_kind == "counts":
        cells.require(name, weights % 1 == 0, "is not a count")
    if not weights.any():
        raise ValueError(f"Every weight in column {name!r} is zero.")
    return weights


def _groups(cells: Cells, name: str | None, question: Question) -> Indices | None:
    if name is None:
        return None
    groups = cells.labels(name).factorize()[0]
    if question.groups:
        cells.require(name, groups >= 0, "names no group")
    # A row without an identifier is a subject of its own.
    return np.where(groups < 0, groups.max() + np.cumsum(groups < 0), groups)


def _target(cells: Cells, question: Question) -> Target:
    classify = None if question.family is None else question.family == "binomial"
    name = cells.table.find(question.target)
    if question.family == "poisson":
        cells.require(name, cells.numbers(name) >= 0, "is negative, and so no count")
    return read_target(cells, name, classify=classify, positive=question.positive)


def assignments(flag: str, entries: Sequence[str] | None) -> dict[str, str]:
    """Split entries of the form COLUMN=VALUE."""
    for entry in entries or ():
        if "=" not in entry:
            raise ValueError(f"{flag} takes COLUMN=VALUE, not {entry!r}.")
    return dict(entry.rsplit("=", 1) for entry in entries or ())


def _directions(signs: Mapping[str, str]) -> dict[str, int]:
    for name, sign in signs.items():
        if sign.strip() not in _SIGNS:
            raise ValueError(f"The direction of {name!r} must be + or -, not {sign!r}.")
    return {name: _SIGNS[sign.strip()] for name, sign in signs.items()}


def _read_prior(entry: str) -> str | PriorFile:
    names = ["auto", *NAMED_PRIORS]
    if (name := entry.lower().replace("-", "_")) in names:
        return name
    if not Path(entry).is_file():
        raise ValueError(
            f"--prior {entry!r} is no prior's name and no file. {suggestion(entry, names)}"
        )
    return read_prior_file(Path(entry))


def _handle_gaps(table: Table, predictors: Sequence[str], missing: str) -> Table:
    gaps = table.cells.isna()[predictors]
    if not gaps.any(axis=None):
        return table
    if missing == "drop":
        return _without(table, gaps.any(axis=1), "an empty cell")
    if missing == "error":
        row, column = np.argwhere(gaps)[0]
        raise ValueError(
            f"{table.source}, row {gaps.index[row]}, column {predictors[column]!r} is empty. "
            "Fill it in, or use --missing impute or --missing drop."
        )
    report_gaps(gaps)
    return table


def report_gaps(gaps: pd.DataFrame) -> None:
    """Count aloud the cells that will be imputed."""
    counts = gaps.sum()
    if counts.any():
        _notices.warning(
            "Imputed %d empty cell(s) of %s with the column's average in the training data (%s).",
            counts.sum(), listing(counts.index[counts > 0]),
            row_listing(gaps.index[gaps.any(axis=1)]),
        )  # fmt: skip


def _without(table: Table, dropped: "pd.Series[bool]", reason: str) -> Table:
    if dropped.all():
        raise ValueError(f"Every row of {table.source} has {reason}.")
    if not dropped.any():
        return table
    rows = table.cells.index[dropped]
    _notices.warning("Dropped %d row(s) with %s (%s).", len(rows), reason, row_listing(rows))
    return replace(table, cells=table.cells[~dropped])
