"""From a table and the flags about it to what an estimator takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, notify, suggestion
from robust_priors.cli.columns import column_use, read_cells, select, with_recording
from robust_priors.cli.options import Question, Reading, assignments
from robust_priors.cli.outcome import read_outcome, report_hidden_survival, with_family
from robust_priors.estimators.arguments import NAMED_PRIORS
from robust_priors.io.prior_files import read_prior_file, restated_score
from robust_priors.report.provenance import Provenance
from robust_priors.tables.cells import Cells
from robust_priors.tables.encoding import Encoding
from robust_priors.tables.features import ColumnNames
from robust_priors.tables.learning import Mentions, learn_encoding
from robust_priors.tables.published import Published
from robust_priors.tables.subjects import subject_labels
from robust_priors.tables.survival import Recording
from robust_priors.tables.target import Target

if TYPE_CHECKING:
    from robust_priors.estimators.data import Data
    from robust_priors.estimators.roles import Roles

ROLE_FLAGS = ("sample_weight", "offset", "exposure", "groups", "strata")
_SIGNS = {"+": 1, "+1": 1, "1": 1, "-": -1, "-1": -1}


@dataclass(frozen=True)
class PreparedTable:
    """A table, ready to fit."""

    data: "Data"
    encoding: Encoding
    prior: Any  # None unless the user gave one
    settings: dict[str, Any]  # the other arguments of an estimator that the table decides
    provenance: Provenance  # without its notices, to which a fit adds


def prepare(
    path: Path, question: Question, reading: Reading, named: Sequence[str] = ()
) -> PreparedTable:
    """Read and encode a table. Other flags speak of the columns and levels `named`."""
    priors: list[Any] = [_read_prior(entry) for entry in question.prior or ()]
    signs = _directions(assignments("--direction", question.direction))
    cells = read_cells(path, question, reading)
    header = list(cells.table.cells.columns)
    files = {i: p.beside(header) for i, p in enumerate(priors) if isinstance(p, Published)}
    for file in files.values():
        question = _continued(question, file, header)
    question = with_family(question)
    given = [name for file in files.values() for name in file.coef]
    mentions = Mentions(given, [*signs, *named], _references(question.reference, header))
    use = column_use(question, list(mentions.levels(header)))
    earlier = next((file.survival for file in files.values() if file.survival), None)
    cells, recording, use = with_recording(_with_weight(cells, question), question, use, earlier)
    cells, predictors, groups = select(cells, use)
    target = read_outcome(cells, question, recording)
    is_chosen = bool(question.family or question.event)
    is_chosen = is_chosen or report_hidden_survival(cells, target, predictors)
    roles = read_roles(cells, question, {"groups": groups} if groups else {}, recording)
    encoding = learn_encoding(cells, predictors, mentions, roles.columns.values(), target.name)
    encoding = replace(encoding, survival=recording.record if recording else None)
    for position, file in files.items():
        priors[position] = restated_score(file, encoding, target)
    restated = encoding.features.restated("--direction", signs)[0]
    settings = {
        "directions": {feature: int(np.sign(sign)) for feature, sign in restated.items()} or None,
        "reference": dict(mentions.reference) or None,
        "missing": "impute" if question.missing == "impute" else "error",
    }
    if question.sample_weight:
        settings["weight_kind"] = question.weight_kind
    if question.family == "ordinal":
        settings["order"] = np.asarray(target.classes).tolist()
    settings |= recording.statuses.settings if recording else {}
    data = table_data(cells, encoding, target, roles, recording, is_chosen=is_chosen)
    sources = [file.name for file in question.prior_files]
    source, said = Path(cells.table.source).name, recording.sentences if recording else ()
    provenance = Provenance(source, target.name, len(data), (), sources, said)
    prior = priors[0] if len(priors) == 1 else priors or None
    return PreparedTable(data, encoding, prior, settings, provenance)


def table_data(
    cells: Cells,
    encoding: Encoding,
    target: Target,
    roles: "Roles",
    recording: Recording | None,
    *,
    is_chosen: bool = True,
) -> "Data":
    """Read a table for a new model. A family that `is_chosen` needs no advice."""
    # Imported here so that a table is read, and perhaps refused, before scikit-learn loads.
    from robust_priors.estimators.data import read_data
    from robust_priors.evaluation.lineup import estimator_for
    from robust_priors.outcomes.classes import Classes, Grades
    from robust_priors.outcomes.quantity import Quantity

    family, y = target.family or "gaussian", target.values
    outcome: Any = Quantity(y, family, is_chosen=is_chosen) if family == "gaussian" else y
    if target.classes is not None:
        family = target.family or "nominal"
        outcome = (Grades if target.family else Classes)(y, family, target.classes)
    settings = recording.statuses.settings if recording else {}
    reader = estimator_for(family)(missing="impute", **settings)
    return read_data(reader, encoding.encode(cells), outcome, roles)


def read_roles(
    cells: Cells,
    question: Question,
    others: Mapping[str, str | None],
    recording: Recording | None = None,
) -> "Roles":
    """Read the columns that flags give roles to, and any of `others` that the table has."""
    from robust_priors.estimators.roles import Memory, Roles, role_columns

    given = {
        role: cells.table.find(name) for role in ROLE_FLAGS if (name := getattr(question, role))
    }
    columns = role_columns(list(cells.table.cells.columns), given, Memory(others))
    if name := given.get("groups"):
        cells.require(name, cells.labels(name).notna().to_numpy(), "names no group")
    roles = Roles.in_cells(cells, columns)._replace(weight_kind=question.weight_kind)
    if (name := columns.get("sample_weight")) and question.weight_kind == "counts":
        cells.require(name, roles.values["sample_weight"] % 1 == 0, "is not a count")
    if recording and recording.subject and "groups" in columns:
        roles.values["subjects"] = subject_labels(cells, recording.subject)
    return roles


def _with_weight(cells: Cells, question: Question) -> Cells:
    """Leave out the rows of weight 0, so that they decide no level, class or column."""
    if not question.sample_weight:
        return cells
    name = cells.table.find(question.sample_weight)
    weightless = pd.Series(cells.numbers(name) == 0, cells.table.cells.index)
    if weightless.all():
        raise InputError(f"Every weight in column {name!r} is zero.")
    return cells.without(weightless) if weightless.any() else cells


def _continued(question: Question, earlier: Published, header: Sequence[str]) -> Question:
    """Take over, aloud, a saved model's family and roles where the flags leave them open."""
    taken: dict[str, Any] = {}
    if earlier.family == "cox" and not question.event:
        raise InputError("The prior is a survival model. Name the column of events in --event.")
    is_open = not (question.family or question.event or question.order or question.positive)
    if is_open and earlier.family not in {None, "gaussian", "nominal"}:
        taken["family"] = earlier.family
    if taken.get("family", question.family) == "ordinal" == earlier.family and not question.order:
        taken["order"] = earlier.classes
    has_offset = question.offset or question.exposure
    for role, column in earlier.roles.items():
        if getattr(question, role) or (role in {"offset", "exposure"} and has_offset):
            continue
        if column and ColumnNames(header).position(column) is not None:
            taken[role] = column
        elif role in {"offset", "exposure"}:
            raise InputError(
                f"The prior was fitted with an {role}, without which its coefficients mean "
                "something else. Name its column in --offset or --exposure."
            )
    if flags := [f"--{k.replace('_', '-')} {v}" for k, v in taken.items() if isinstance(v, str)]:
        notify(f"As in the prior's own fit: {' '.join(flags)}.")
    return replace(question, **taken)


def _references(entries: Sequence[str] | None, header: Sequence[str]) -> dict[str, str]:
    references, names = {}, ColumnNames(header)
    for entry in entries or ():
        position, level = names.split(entry) or (0, None)
        if level is None:
            hint = "" if names.split(entry) else suggestion(entry.partition("=")[0], header)
            raise InputError(f"--reference takes COLUMN=LEVEL, not {entry!r}. {hint}")
        references[header[position]] = level
    return references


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
