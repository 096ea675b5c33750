"""From a model's or a score's file and a table to their validation."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robust_priors._messages import InputError, listing, notify, recorded_notices
from robust_priors._typing import Indices
from robust_priors.cli.columns import column_use, read_cells, with_recording
from robust_priors.cli.new_rows import new_roles, predictable, read_new_rows
from robust_priors.cli.options import Question, Reading
from robust_priors.cli.outcome import read_outcome, with_family
from robust_priors.cli.training import ROLE_FLAGS, read_roles, table_data
from robust_priors.estimators.data import Data, read_data
from robust_priors.estimators.predictors import encoding_of
from robust_priors.estimators.roles import memory_of
from robust_priors.estimators.survival import PriorCox
from robust_priors.evaluation.validation import Validation, validate
from robust_priors.io.models import load
from robust_priors.io.prior_files import (
    is_model_file,
    read_prior_file,
    restated_score,
    survival_record,
)
from robust_priors.outcomes.classes import Classes
from robust_priors.report.provenance import Provenance
from robust_priors.tables.cells import Cells
from robust_priors.tables.features import ColumnNames
from robust_priors.tables.labels import level_matcher
from robust_priors.tables.learning import Mentions, learn_encoding
from robust_priors.tables.names import name_key
from robust_priors.tables.subjects import subject_columns
from robust_priors.tables.survival import Recording, check_needs_event
from robust_priors.tables.usable import with_values


class Judged(NamedTuple):
    """What `validate` found, and in which rows."""

    found: Validation
    provenance: Provenance
    sample: str  # the numbers of rows and events, and what any statuses were taken for
    recording: Recording | None


class _Rows(NamedTuple):
    """The rows that have an outcome."""

    cells: Cells
    recording: Recording | None
    subject: dict[str, str | None]  # the role of groups, if an identifier has it unasked


def judge(
    path: Path, table: Path, question: Question, reading: Reading, horizon: float | None
) -> Judged:
    """Validate the model or score in the file at `path`."""
    with recorded_notices() as notices:
        read = _saved if is_model_file(path) else _published
        model, data, (cells, recording, _) = read(path, table, question, reading)
        found = validate(model, data, None, horizon)
    source, target = Path(cells.table.source).name, cells.table.find(question.target)
    provenance = Provenance(source, target, found.n_rows, notices, [path.name])
    sample = [
        data.outcome.summary(data.sampling.counts),
        *(recording.sentences if recording else ()),
    ]
    return Judged(found, provenance, " ".join(sample), recording)


def _saved(
    path: Path, table: Path, question: Question, reading: Reading
) -> tuple[Any, Data, _Rows]:
    model = load(path)
    if hasattr(model, "predict_survival") != bool(question.event):
        raise InputError(
            f"{path} is no survival model, and takes no --event."
            if question.event
            else f"{path} is a survival model. Name the column of events in --event."
        )
    if question.family or (question.positive and not question.event):
        raise InputError(
            f"{path} knows its own family and classes. Leave out --family and --positive."
        )
    check_needs_event(
        question.event, entry=question.entry, since=question.since, censored=question.censored
    )
    question = replace(question, strata=question.strata or model.roles_.get("strata"))
    cells = read_new_rows(table, model, reading, [question.target, question.event, question.strata])
    encoding, others = encoding_of(model), dict(model.roles_)
    rows = _with_outcomes(cells, question, encoding.names, others, survival_record(model))
    cells, X = rows.cells, encoding.encode(rows.cells)
    roles = new_roles(cells, model, question, others | rows.subject, rows.recording)
    kept, roles = predictable(X, roles, model)
    reader = None
    if rows.recording:
        # This table's statuses need not be spelled as the model's were.
        y: Any = read_outcome(cells, question, rows.recording).values.iloc[kept]
        reader = PriorCox(**rows.recording.statuses.settings)
    elif (classes := memory_of(model).classes) is None:
        y = read_outcome(cells, replace(question, family="gaussian"), None).values[kept]
    else:
        positions = _class_positions(cells, cells.table.find(question.target), [*map(str, classes)])
        y = Classes(positions[kept], "nominal", classes)
    return model, read_data(model, X[kept], y, roles, "judge", reader), rows


def _published(
    path: Path, table: Path, question: Question, reading: Reading
) -> tuple[Any, Data, _Rows]:
    cells = read_cells(table, question, reading)
    header = list(cells.table.cells.columns)
    score = read_prior_file(path).beside(header)
    if score.ratio == "rate_ratio" and not (question.family or question.event):
        question = replace(question, family="poisson")
    question, mentions = with_family(question), Mentions(list(score.coef))
    used = mentions.levels(header)
    cells, recording, subject = rows = _with_outcomes(cells, question, list(used), {}, None)
    target = read_outcome(cells, question, recording)
    if target.classes is not None and len(target.classes) > 2:
        raise InputError(f"{target.name!r} has more than two classes. Choose one with --positive.")
    if target.name in used:
        raise InputError(f"The score uses {target.name!r}, which is the target.")
    # Without any of the score's columns, the error should name the first and offer the nearest.
    names = [name for name in header if name in used or not used]
    encoding = learn_encoding(cells, names, mentions, target=target.name)
    score = restated_score(score, encoding, target)
    roles = read_roles(cells, question, subject, recording)
    return score, table_data(cells, encoding, target, roles, recording), rows


def _with_outcomes(
    cells: Cells,
    question: Question,
    predictors: list[str],
    roles: Mapping[str, str | None],
    earlier: Mapping[str, Any] | None,
) -> _Rows:
    """Keep the rows that a model with these `predictors` and `roles` can be judged on."""
    use = column_use(replace(question, offset=None, exposure=None), predictors)
    cells, recording, use = with_recording(cells, question, use, earlier)
    for name in [question.target, *use.required]:
        cells = with_values(cells, cells.table.find(name))
    find = ColumnNames(list(cells.table.cells.columns)).position
    if question.groups or ((groups := roles.get("groups")) and find(groups) is not None):
        return _Rows(cells, recording, {})
    flags = [getattr(question, flag) for flag in ("target", *ROLE_FLAGS)]
    used = [*flags, *use.required, *predictors, *roles.values()]
    taken = {name_key(name) for name in used if name}
    others = [name for name in cells.table.cells.columns if name_key(name) not in taken]
    subjects = subject_columns(cells, others, cells.table.find(question.target))
    if not (subject := use.subject or next(iter(subjects), None)):
        return _Rows(cells, recording, {})
    notify(
        f"Column {subject!r} looks like an identifier. Each one's rows count as one in the "
        "intervals."
    )
    return _Rows(cells, recording, {"groups": subject})


def _class_positions(cells: Cells, name: str, classes: list[str]) -> Indices:
    codes, labels = cells.labels(name).factorize()
    # A model of one class against the rest calls them "not" that class.
    rest = 0 if classes == [f"not {classes[-1]}", classes[-1]] else -1
    found = np.array([rest if k is None else k for k in map(level_matcher(classes), labels)])[codes]
    cells.require(name, found >= 0, f"is none of the model's classes, {listing(classes)}")
    return found
