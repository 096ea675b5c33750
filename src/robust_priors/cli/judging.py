"""From a model's or a score's file and a table to their validation."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robust_priors._messages import InputError, listing
from robust_priors._typing import Indices
from robust_priors.cli import checks
from robust_priors.cli.columns import read_cells, with_values
from robust_priors.cli.new_rows import encoding_for, known_strata, predictable, read_new_rows
from robust_priors.cli.notices import recorded_notices
from robust_priors.cli.options import Question, Reading
from robust_priors.cli.outcome import read_outcome, with_family
from robust_priors.cli.training import read_groups, read_strata, read_weights
from robust_priors.evaluation.lineup import is_complete, published_model
from robust_priors.evaluation.rows import Rows
from robust_priors.evaluation.scoring import family_of
from robust_priors.evaluation.validation import Validation, relative_only, validate
from robust_priors.io.models import load
from robust_priors.io.prior_files import is_model_file, read_prior_file, restated_score
from robust_priors.report.provenance import Provenance
from robust_priors.report.wording import sample_summary
from robust_priors.tables.cells import Cells
from robust_priors.tables.labels import level_matcher
from robust_priors.tables.learning import Mentions, learn_encoding
from robust_priors.tables.subjects import subject_columns


class _Case(NamedTuple):
    """A fitted model, and the rows that it is to predict."""

    model: Any
    rows: Rows  # with classes as their positions in the model
    cells: Cells
    is_complete: bool = True


def judge(
    path: Path, table: Path, question: Question, reading: Reading, horizon: float | None
) -> tuple[Validation, Provenance, str]:
    """Return the findings, what was done to the table, and a sentence about its rows."""
    with recorded_notices() as notices:
        case = (_saved if is_model_file(path) else _published)(path, table, question, reading)
        model, rows, cells, complete = case
        classes = getattr(model, "classes_", ())
        found = validate(
            model, rows.X, classes[rows.y] if len(classes) else rows.y,
            horizon if complete or not question.event else None, rows.groups, strata=rows.strata,
            sample_weight=rows.sample_weight, weight_kind=question.weight_kind,
        )  # fmt: skip
        found = found if complete else relative_only(found, family_of(model))
    source, target = Path(cells.table.source).name, cells.table.find(question.target)
    provenance = Provenance(source, target, found.n_rows, notices, prior_files=[path.name])
    counted = replace(rows, weight_kind="relative" if found.n_rows <= len(rows.y) else "counts")
    return found, provenance, sample_summary(counted, classes)


def _saved(path: Path, table: Path, question: Question, reading: Reading) -> _Case:
    model = load(path)
    family, classes = family_of(model), getattr(model, "classes_", None)
    if (family == "cox") != bool(question.event):
        raise InputError(
            f"{path} is no survival model, and takes no --event."
            if question.event
            else f"{path} is a survival model. Name the column of events in --event."
        )
    if question.family or (question.positive and not question.event):
        raise InputError(
            f"{path} knows its own family and classes. Leave out --family and --positive."
        )
    encoding = encoding_for(model, path, question.offset, question.exposure)
    strata = question.strata or getattr(model, "strata_name_", None)
    named = list(filter(None, [question.target, question.event, strata]))
    cells = _with_outcomes(read_new_rows(table, encoding, reading, named), question)
    if classes is None:
        quantity = question if question.event else replace(question, family="gaussian")
        y = read_outcome(cells, quantity).values
    else:
        y = _class_positions(cells, cells.table.find(question.target), list(map(str, classes)))
    X = encoding.encode(cells)
    known = getattr(model, "strata_", None)
    labels = np.array(known_strata(cells, strata, known), str) if strata else None
    rows = Rows(
        X, y, read_weights(cells, question), _groups(cells, question, encoding.names), strata=labels
    )
    return _Case(model, rows.take(np.arange(len(X))[predictable(X, model)]), cells)


def _published(path: Path, table: Path, question: Question, reading: Reading) -> _Case:
    cells = _with_outcomes(read_cells(table, question, reading), question)
    header = list(cells.table.cells.columns)
    score = read_prior_file(path).beside(header)
    if score.ratio == "rate_ratio" and not (question.family or question.event):
        question = replace(question, family="poisson")
    target, mentions = read_outcome(cells, with_family(question)), Mentions(list(score.coef))
    if target.classes is not None and len(target.classes) > 2:
        raise InputError(f"{target.name!r} has more than two classes. Choose one with --positive.")
    roles = {key: getattr(question, key) for key in ("target", "offset", "exposure")}
    roles = {key: cells.table.find(name) for key, name in roles.items() if name}
    used = mentions.levels(header)
    if target.name in used:
        raise InputError(f"The score uses {target.name!r}, which is the target.")
    # Without any of the score's columns, the error should name the first and offer the nearest.
    encoding = learn_encoding(
        cells, [n for n in header if n in used or not used], mentions, **roles
    )
    prior = restated_score(score, encoding, target)
    rows = Rows(
        encoding.encode(cells), target.values, read_weights(cells, question),
        _groups(cells, question, list(used)),
        strata=read_strata(cells, question),
    )  # fmt: skip
    checks.report_gaps(rows.X)
    checks.report_outliers(rows.X, target)
    if not score.ratio:
        checks.report_pasted_ratios(prior, rows, target)
    checks.report_contrary_prior(prior, rows, target)
    family = target.family or ("gaussian" if target.classes is None else "nominal")
    model = published_model(prior, family, rows)
    if target.classes is not None:
        model.classes_ = target.classes
    return _Case(model, rows, cells, is_complete(prior, family))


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


def _groups(cells: Cells, question: Question, predictors: list[str]) -> Indices | None:
    if question.groups:
        return read_groups(cells, cells.table.find(question.groups), asked=True)
    roles = question.target, question.event, question.sample_weight, question.strata
    used = [cells.table.find(name) for name in [*roles, *predictors] if name]
    others = [name for name in cells.table.cells.columns if name not in used]
    subject = next(iter(subject_columns(cells, others, used[0])), None)
    if subject:
        logging.getLogger(__name__).warning(
            "Column %r looks like an identifier. Each one's rows count as one in the intervals.",
            subject,
        )
    return read_groups(cells, subject, asked=False)
