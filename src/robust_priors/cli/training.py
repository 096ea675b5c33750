"""From a table and the flags about it to what an estimator takes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from robust_priors._messages import InputError, suggestion
from robust_priors._typing import Floats, Indices
from robust_priors.cli import checks
from robust_priors.cli.columns import read_cells, select
from robust_priors.cli.notices import recorded_notices
from robust_priors.cli.options import Question, Reading, assignments
from robust_priors.cli.outcome import read_outcome, suggest_family, with_family
from robust_priors.estimators.arguments import NAMED_PRIORS
from robust_priors.io.prior_files import read_prior_file, restated_score
from robust_priors.io.target import Target
from robust_priors.report.provenance import Provenance
from robust_priors.tables.cells import Cells
from robust_priors.tables.encoding import Encoded
from robust_priors.tables.features import Column, ColumnNames
from robust_priors.tables.learning import Mentions, learn_encoding
from robust_priors.tables.published import Published

if TYPE_CHECKING:
    from robust_priors.evaluation.lineup import Task
    from robust_priors.evaluation.rows import Rows

_SIGNS = {"+": 1, "+1": 1, "1": 1, "-": -1, "-1": -1}

_notices = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    """A table, ready to fit."""

    rows: "Rows"
    target: Target
    prior: Any  # None unless the user gave one
    directions: dict[str, int] | None
    reference: dict[str, str] | None
    imputing: bool
    strata: str | None  # their column
    row_flags: Sequence[str]  # the flags that were given about weights, groups and offsets
    provenance: Provenance

    @property
    def X(self) -> Encoded:
        """The predictors, with the file's row numbers."""
        return self.rows.X

    @property
    def settings(self) -> dict[str, Any]:
        """The estimator arguments that the table decides, apart from the prior."""
        settings = {
            "directions": self.directions,
            "reference": self.reference,
            "missing": "impute" if self.imputing else "error",
        }
        family = self.target.family
        return settings if family in {None, "cox"} else settings | {"family": family}

    @property
    def task(self) -> "Task":
        """The kind of estimator that the target needs."""
        if self.target.family == "cox":
            return "survival"
        return "regression" if self.target.classes is None else "classification"


def prepare(
    path: Path, question: Question, reading: Reading, named: Sequence[str] = ()
) -> Training:
    """Read and encode a table. Other flags speak of the columns and levels `named`."""
    question = with_family(question)
    priors: list[Any] = [_read_prior(entry) for entry in question.prior or ()]
    signs = _directions(assignments("--direction", question.direction))
    with recorded_notices() as notices:
        cells = read_cells(path, question, reading)
        header = list(cells.table.cells.columns)
        files = {i: p.beside(header) for i, p in enumerate(priors) if isinstance(p, Published)}
        given = [name for file in files.values() for name in file.coef]
        mentions = Mentions(given, [*signs, *named], _references(question.reference, header))
        cells, predictors, groups = select(cells, question, mentions)
        target = read_outcome(cells, question)
        if not (question.family or question.event):
            suggest_family(cells, target, predictors)
        roles = {key: getattr(question, key) for key in ("target", "offset", "exposure")}
        roles = {key: cells.table.find(name) for key, name in roles.items() if name}
        encoding = learn_encoding(cells, predictors, mentions, **roles)
        X = encoding.encode(cells)
        rows = _rows(X, target, cells, groups, question)
        restated = encoding.features.restated("--direction", signs)[0]
        directions = {feature: int(np.sign(sign)) for feature, sign in restated.items()}
        checks.report_gaps(X)
        checks.report_outliers(X, target)
        checks.report_units(rows, target.classes is not None)
        checks.report_contrary_signs(directions, rows, target)
        for position, file in files.items():
            priors[position] = restated_score(file, encoding, target)
            if not file.ratio:
                checks.report_pasted_ratios(priors[position], rows, target)
            checks.report_contrary_prior(priors[position], rows, target)
    codings = list(filter(None, map(Column.describe, encoding.columns)))
    sources = [file.name for file in question.prior_files]
    row_flags = ("sample_weight", "groups", "offset", "exposure", "event")
    return Training(
        rows=rows,
        target=target,
        prior=priors[0] if len(priors) == 1 else priors or None,
        directions=directions or None,
        reference=dict(mentions.reference) or None,
        imputing=question.missing == "impute",
        strata=question.strata and cells.table.find(question.strata),
        row_flags=[flag for flag in row_flags if getattr(question, flag)],
        provenance=Provenance(
            Path(cells.table.source).name, target.name, len(X), notices, codings, sources
        ),
    )


def _references(entries: Sequence[str] | None, header: Sequence[str]) -> dict[str, str]:
    references, names = {}, ColumnNames(header)
    for entry in entries or ():
        position, level = names.split(entry) or (0, None)
        if level is None:
            hint = "" if names.split(entry) else suggestion(entry.partition("=")[0], header)
            raise InputError(f"--reference takes COLUMN=LEVEL, not {entry!r}. {hint}")
        references[header[position]] = level
    return references


def _rows(
    X: Encoded, target: Target, cells: Cells, groups: str | None, question: Question
) -> "Rows":
    # Imported here so that a table is read, and perhaps refused, before scikit-learn loads.
    from robust_priors.evaluation.rows import Rows

    weights, numbers = (
        read_weights(cells, question),
        read_groups(cells, groups, asked=bool(question.groups)),
    )
    trials = target.family == "binomial" and weights is not None and question.weight_kind == "auto"
    strata = read_strata(cells, question)
    return Rows(
        X, target.values, weights, numbers, "relative" if trials else question.weight_kind, strata
    )


def read_strata(cells: Cells, question: Question) -> Any:
    """Return each row's stratum, if there are any."""
    name = question.strata
    return np.array(cells.labels(cells.table.find(name)), str) if name else None


def read_weights(cells: Cells, question: Question) -> Floats | None:
    """Return the rows' weights, if there are any."""
    if not question.sample_weight:
        return None
    name = cells.table.find(question.sample_weight)
    weights = cells.numbers(name)
    cells.require(name, weights >= 0, "is not a weight of 0 or more")
    if question.weight_kind == "counts":
        cells.require(name, weights % 1 == 0, "is not a count")
    if not weights.any():
        raise InputError(f"Every weight in column {name!r} is zero.")
    return weights


def read_groups(cells: Cells, name: str | None, *, asked: bool) -> Indices | None:
    """Return the groups of a column, which must be complete if the user `asked` for it."""
    if name is None:
        return None
    groups = cells.labels(name).factorize()[0]
    if asked:
        cells.require(name, groups >= 0, "names no group")
    # A row without an identifier is a subject of its own.
    return np.where(groups < 0, groups.max() + np.cumsum(groups < 0), groups)


def _directions(signs: Mapping[str, str]) -> dict[str, int]:
    for name, sign in signs.items():
        if sign.strip() not in _SIGNS:
            raise InputError(f"The direction of {name!r} must be + or -, not {sign!r}.")
    return {name: _SIGNS[sign.strip()] for name, sign in signs.items()}


def _read_prior(entry: str) -> str | Published:
    names = ["auto", *NAMED_PRIORS]
    if (name := entry.lower().replace("-", "_")) in names:
        return name
    if not Path(entry).is_file():
        raise InputError(
            f"--prior {entry!r} is no prior's name and no file. {suggestion(entry, names)}"
        )
    return read_prior_file(Path(entry))
