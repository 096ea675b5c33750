"""From the flags about a target to its values and its family, and whether another would suit."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import skew

from robust_priors._messages import InputError
from robust_priors._typing import Floats
from robust_priors.cli.options import Question
from robust_priors.io.target import Target, read_events, read_target, with_order
from robust_priors.tables.cells import Cells

_COUNTS = ("poisson", "negative_binomial")
_TIME = re.compile(
    r"time|days|weeks|months|years|durat|follow|surv|^(fu|os|pfs|t)\b", re.IGNORECASE
)
_STATUS = re.compile(r"status|event|death|dead|died|cens|relapse", re.IGNORECASE)
# A target is clearly skewed, and counts clearly overdispersed, from these values and rows.
_SKEWED, _OVERDISPERSED, _ENOUGH_ROWS = 1.5, 2.0, 30
# Where this share of the rows at risk have their event at one time, risks are off by a twentieth.
_COARSE = 0.1

_notices = logging.getLogger(__name__)


def with_family(question: Question) -> Question:
    """Settle the family that other flags imply, and refuse those that contradict it."""
    if question.strata and not question.event:
        raise InputError("--strata is for survival, and needs --event.")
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
    _notices.warning("With an exposure, the target is taken as counts (--family poisson).")
    return replace(question, family="poisson")


def read_outcome(cells: Cells, question: Question) -> Target:
    """Read the target, with any events beside it."""
    name, family = cells.table.find(question.target), question.family
    if question.event:
        times = cells.numbers(name)
        cells.require(name, times >= 0, "is negative, and so no time")
        events = read_events(cells, cells.table.find(question.event), question.positive)
        _report_coarse_times(name, times, events)
        return Target(name, np.column_stack([times, events]), family="cox")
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


def suggest_family(cells: Cells, target: Target, predictors: Sequence[str]) -> None:
    """Say when a target that got its family by default clearly suits another."""
    times = [name for name in [target.name, *predictors] if _is_time(cells, name)]
    statuses = [name for name in [target.name, *predictors] if _is_status(cells, name)]
    if times and statuses and target.name in {times[0], statuses[0]}:
        _notices.warning(
            "%r and %r look like a follow-up time and its status. If so, neither may predict the "
            "other: use --target %s --event %s.", times[0], statuses[0], times[0], statuses[0],
        )  # fmt: skip
    elif target.classes is None and (suited := _suited_family(target.values)):
        _notices.warning(
            "%r holds %s, which a straight line can predict out of range. Consider --family %s.",
            target.name, *suited,
        )  # fmt: skip


def report_overdispersion(y: Floats, means: Floats, weights: Floats) -> None:
    """Say when counts scatter about a Poisson model far more than it allows."""
    ratio = np.average(np.square(y - means) / np.maximum(means, 1e-12), weights=weights)
    if len(y) >= _ENOUGH_ROWS and ratio > _OVERDISPERSED:
        _notices.warning(
            "The counts vary %.1f times as much as a Poisson model allows. Consider --family "
            "negative_binomial.", ratio,
        )  # fmt: skip


def _report_coarse_times(name: str, times: Floats, events: Floats) -> None:
    steps = np.unique(times, return_inverse=True)[1]
    tied, at_risk = np.bincount(steps, events), np.bincount(steps)[::-1].cumsum()[::-1]
    if tied[(tied > 1) & (tied > _COARSE * at_risk)].sum() > events.sum() / 2:
        _notices.warning(
            "The times in %r are so coarse that many rows have their event at once. A Cox model "
            "then understates the risks. Use finer times, or model each period as a class.", name,
        )  # fmt: skip


def _suited_family(y: Floats) -> tuple[str, str] | None:
    if len(y) < _ENOUGH_ROWS or y.min() < 0 or y.min() == y.max():
        return None
    if y.max() <= 1:
        near_an_end = min(y.mean(), 1 - y.mean()) < 2 * y.std()
        return ("shares from 0 to 1", "binomial") if near_an_end else None
    if skew(y) < _SKEWED:
        return None
    if y.min() <= 1 and not (y % 1).any():
        if y.var() > _OVERDISPERSED * y.mean():
            return "overdispersed counts", "negative_binomial"
        return "skewed counts", "poisson"
    return ("positive, skewed amounts", "gamma") if y.min() > 0 else None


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
