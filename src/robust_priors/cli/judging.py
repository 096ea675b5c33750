"""From a model's or a score's file and a table to their validation."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robust_priors._messages import InputError, listing, notify, recorded_notices
from robust_priors._typing import Indices
from robust_priors.cli.columns import read_cells
from robust_priors.cli.new_rows import new_roles, predictable, read_new_rows
from robust_priors.cli.options import Question, Reading
from robust_priors.cli.outcome import read_outcome, with_family
from robust_priors.cli.training import ROLE_FLAGS, read_roles, table_data
from robust_priors.estimators.data import Data, read_data
from robust_priors.estimators.predictors import encoding_of
from robust_priors.estimators.roles import memory_of
from robust_priors.evaluation.validation import Validation, validate
from robust_priors.io.models import load
from robust_priors.io.prior_files import is_model_file, read_prior_file, restated_score
from robust_priors.outcomes.classes import Classes
from robust_priors.report.provenance import Provenance
from robust_priors.tables.cells import Cells
from robust_priors.tables.labels import level_matcher
from robust_priors.tables.learning import Mentions, learn_encoding
from robust_priors.tables.names import name_key
from robust_priors.tables.subjects import subject_columns
from robust_priors.tables.usable import with_values


def judge(
    path: Path, table: Path, question: Question, reading: Reading, horizon: float | None
) -> tuple[Validation, Provenance, str]:
    """Return the findings, what was done to the table, and a sentence about its rows."""
    with recorded_notices() as notices:
        read = _saved if is_model_file(path) else _published
        model, data, cells = read(path, table, question, reading)
        found = validate(model, data, None, horizon)
    source, target = Path(cells.table.source).name, cells.table.find(question.target)
    provenance = Provenance(source, target, found.n_rows, notices, [path.name])
    return found, provenance, data.outcome.summary(data.sampling.counts)


def _saved(
    path: Path, table: Path, question: Question, reading: Reading
) -> tuple[Any, Data, Cells]:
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
    question = replace(question, strata=question.strata or model.roles_.get("strata"))
    cells = read_new_rows(table, model, reading, [question.target, question.event, question.strata])
    cells, encoding = _with_outcomes(cells, question), encoding_of(model)
    others = dict(model.roles_)
    if not others.get("groups"):
        others |= _subjects(cells, question, [*encoding.names, *others.values()])
    X = encoding.encode(cells)
    kept, roles = predictable(X, new_roles(cells, model, question, others), model)
    if (classes := memory_of(model).classes) is None:
        quantity = question if question.event else replace(question, family="gaussian")
        y: Any = read_outcome(cells, quantity).values[kept]
    else:
        positions = _class_positions(cells, cells.table.find(question.target), [*map(str, classes)])
        y = Classes(positions[kept], "nominal", classes)
    return model, read_data(model, X[kept], y, roles, "judge"), cells


def _published(
    path: Path, table: Path, question: Question, reading: Reading
) -> tuple[Any, Data, Cells]:
    cells = _with_outcomes(read_cells(table, question, reading), question)
    header = list(cells.table.cells.columns)
    score = read_prior_file(path).beside(header)
    if score.ratio == "rate_ratio" and not (question.family or question.event):
        question = replace(question, family="poisson")
    target, mentions = read_outcome(cells, with_family(question)), Mentions(list(score.coef))
    if target.classes is not None and len(target.classes) > 2:
        raise InputError(f"{target.name!r} has more than two classes. Choose one with --positive.")
    used = mentions.levels(header)
    if target.name in used:
        raise InputError(f"The score uses {target.name!r}, which is the target.")
    # Without any of the score's columns, the error should name the first and offer the nearest.
    names = [name for name in header if name in used or not used]
    encoding = learn_encoding(cells, names, mentions, target=target.name)
    score = restated_score(score, encoding, target)
    roles = read_roles(cells, question, _subjects(cells, question, list(used)))
    return score, table_data(cells, encoding, target, roles), cells


def _with_outcomes(cells: Cells, question: Question) -> Cells:
    for name in filter(None, [question.target, question.event, question.strata]):
        cells = with_values(cells, cells.table.find(name))
    return cells


def _class_positions(cells: Cells, name: str, classes: list[str]) -> Indices:
    codes, labels = cells.labels(name).factorize()
    # A model of one class against the rest calls them "not" that class.
    rest = 0 if classes == [f"not {classes[-1]}", classes[-1]] else -1
    found = np.array([rest if k is None else k for k in map(level_matcher(classes), labels)])[codes]
    cells.require(name, found >= 0, f"is none of the model's classes, {listing(classes)}")
    return found


def _subjects(cells: Cells, question: Question, used: list[str | None]) -> dict[str, str | None]:
    """Find an identifier among the columns that are not `used`, unless a flag names the groups."""
    flags = [getattr(question, flag) for flag in ("target", "event", *ROLE_FLAGS)]
    taken = {name_key(name) for name in [*flags, *used] if name}
    others = [name for name in cells.table.cells.columns if name_key(name) not in taken]
    target = cells.table.find(question.target)
    if question.groups or not (subjects := subject_columns(cells, others, target)):
        return {}
    notify(
        f"Column {subjects[0]!r} looks like an identifier. Each one's rows count as one in the "
        "intervals."
    )
    return {"groups": subjects[0]}
