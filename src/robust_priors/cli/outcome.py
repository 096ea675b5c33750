"""From the flags about a target to its values and its family."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, notify
from robust_priors.cli.options import Question
from robust_priors.tables.cells import Cells
from robust_priors.tables.survival import Recording, check_needs_event
from robust_priors.tables.target import Target, read_target, with_order

_COUNTS = ("poisson", "negative_binomial")
_TIME = re.compile(
    r"time|days|weeks|months|years|durat|follow|surv|^(fu|os|pfs|t)\b", re.IGNORECASE
)
_STATUS = re.compile(r"status|event|death|dead|died|cens|relapse", re.IGNORECASE)


def with_family(question: Question) -> Question:
    """Settle the family that other flags imply, and refuse those that contradict it."""
    of_survival = ("strata", "entry", "since", "censored")
    check_needs_event(question.event, **{key: getattr(question, key) for key in of_survival})
    if question.event and (question.family or question.order or question.exposure):
        raise InputError(
            "--event makes a Cox model, which takes no --family, --order or --exposure."
        )
    if question.order and question.family not in {None, "ordinal"}:
        raise InputError("--order is for --family ordinal.")
    if question.order:
        question = replace(question, family="ordinal")
    if not question.exposure or question.family in _COUNTS:
        return question
    if question.family:
        raise InputError("--exposure is for counts. Use --family poisson, or --offset.")
    notify("With an exposure, the target is taken as counts (--family poisson).")
    return replace(question, family="poisson")


def read_outcome(cells: Cells, question: Question, recording: Recording | None) -> Target:
    """Read the target, with any events beside it."""
    name, family = cells.table.find(question.target), question.family
    if recording:
        times = recording.times(cells).values()
        y = dict(zip(["entry", "time"][-len(times) :], times, strict=True))
        y["status"] = recording.statuses.values(cells)
        return Target(name, pd.DataFrame(y), family="cox")
    if family in _COUNTS:
        cells.require(name, cells.numbers(name) >= 0, "is negative, and so no count")
    elif family == "gamma":
        cells.require(name, cells.numbers(name) > 0, "is not above 0, as --family gamma needs")
    shares = family == "binomial" and question.positive is None and _holds_shares(cells, name)
    if shares:
        values = cells.numbers(name)
        cells.require(name, (values >= 0) & (values <= 1), "is no share from 0 to 1 (76% is 0.76)")
    classify = None if family is None else family in {"binomial", "ordinal"} and not shares
    if family == "ordinal" and question.positive is not None:
        raise InputError("An ordinal target has no --positive class. Give its --order.")
    target = read_target(cells, name, classify=classify, positive=question.positive)
    if family == "ordinal":
        return replace(with_order(cells, target, question.order), family=family)
    if question.offset and target.classes is not None and len(target.classes) > 2:
        raise InputError(f"--offset takes one column, which cannot serve the classes of {name!r}.")
    return (
        replace(target, family=family)
        if target.classes is None and family != "gaussian"
        else target
    )


def report_hidden_survival(cells: Cells, target: Target, predictors: Sequence[str]) -> bool:
    """Say if the target and a predictor are named like a time and its status, and tell whether."""
    times = [name for name in [target.name, *predictors] if _is_time(cells, name)]
    statuses = [name for name in [target.name, *predictors] if _is_status(cells, name)]
    if not (times and statuses and target.name in {times[0], statuses[0]}):
        return False
    notify(
        f"{times[0]!r} and {statuses[0]!r} look like a follow-up time and its status. If so, "
        f"neither may predict the other: use --target {times[0]} --event {statuses[0]}."
    )
    return True


def _holds_shares(cells: Cells, name: str) -> bool:
    """Tell proportions from classes, which are labels, whole numbers or just two values."""
    if cells.kind(name) != "number":
        return False
    values = np.unique(cells.numbers(name))
    return bool((values % 1).any() and (len(values) > 2 or values.max() <= 1))


def _is_time(cells: Cells, name: str) -> bool:
    if not _TIME.search(name.replace("_", " ")) or cells.kind(name) != "number":
        return False
    return cells.column(name).nunique() > 3 and not (cells.numbers(name) < 0).any()


def _is_status(cells: Cells, name: str) -> bool:
    return bool(_STATUS.search(name)) and 2 <= cells.column(name).nunique() <= 3
