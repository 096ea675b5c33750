"""What the commands point out about a table before they fit it."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from robust_priors._messages import InputError, listing
from robust_priors._typing import Floats
from robust_priors.estimators.outliers import (
    abridged,
    describe_outliers,
    describe_response,
    suspects,
)
from robust_priors.io.target import Target
from robust_priors.losses import Cox
from robust_priors.priors import Fixed
from robust_priors.tables.encoding import Encoded
from robust_priors.tables.layout import row_listing

if TYPE_CHECKING:
    from robust_priors.evaluation.rows import Rows

# Standard errors by which the data must oppose all stated signs together, or a single one.
_ALL_CONTRADICTED, _ONE_CONTRADICTED = 2.0, 3.0
# Standard deviations of a score on a log scale: few real ones pass the first, and none the second.
_WIDE_SCORE, _ABSURD_SCORE = 2.0, 8.0

_notices = logging.getLogger(__name__)


def report_outliers(X: Encoded, target: Target) -> None:
    """Name the cells that lie far from the rest of their column, by the file's row numbers."""
    sentences = describe_outliers(suspects(X.values), X.encoding, X.rows)
    if target.classes is None:
        quantity = np.atleast_2d(target.values.T)[0]
        sentences += describe_response(quantity, target.name, X.rows)
    if sentences:
        _notices.warning(
            "%s One such cell can hide an effect. Correct any slip, and name any code for missing "
            "in --na.", abridged(sentences),
        )  # fmt: skip


def report_gaps(X: Encoded) -> None:
    """Count aloud the cells that will be imputed."""
    gaps = X.gaps()
    if gaps.any():
        counts = gaps.sum(axis=0)
        _notices.warning(
            "Imputed %d empty cell(s) of %s with the column's average in the training data (%s).",
            counts.sum(), listing(np.array(X.encoding.names)[counts > 0]),
            row_listing(X.rows[gaps.any(axis=1)]),
        )  # fmt: skip


def report_units(rows: "Rows", classifying: bool) -> None:
    """Say how the weights are read, and whether rows are taken for copies of one another."""
    rows = rows.counted(classifying)
    units = rows.units(classifying)
    if units.copies is not None:
        _notices.warning(
            "The %d rows are %d sets of rows too alike for chance, such as repeats or one "
            "subject's visits. Each set is held out whole.",
            len(units.copies), units.copies.max() + 1,
        )  # fmt: skip
    if rows.sample_weight is None:
        return
    total = f"{units.n_observations:,.0f}"
    if units.weight_kind == "counts":
        reading, other = f"counts, of {total} observations in all", "relative"
    else:
        reading, other = f"relative weights, worth {total} observations", "counts"
    doubt = f" If they are not, say --weight-kind {other}." if rows.weight_kind == "auto" else ""
    _notices.warning("Read the weights as %s.%s", reading, doubt)


def report_pasted_ratios(prior: Fixed, rows: "Rows", target: Target) -> None:
    """Point out coefficients that make far more sense as ratios, and refuse absurd ones."""
    values = np.array(list(prior.coef.values()))
    if (target.classes is None and not target.family) or values.ndim > 1 or (values < 0).any():
        return
    logs = np.log(values, out=np.zeros_like(values), where=values > 0)
    as_given, as_ratios = (_centred(rows, list(prior.coef)) @ np.array([values, logs]).T).std(
        axis=0
    )
    if as_given < _WIDE_SCORE or as_ratios > min(_WIDE_SCORE, as_given / 2):
        return
    message = (
        "The prior's coefficients are all positive and very large, as if they were ratios. If so, "
        "name their column odds_ratio, hazard_ratio or rate_ratio instead of coef."
    )
    if as_given > _ABSURD_SCORE:
        raise InputError(message)
    _notices.warning(message)


def report_contrary_prior(prior: Fixed, rows: "Rows", target: Target) -> None:
    """Point out a score that runs against two classes, as one made for the other class does."""
    if target.classes is None or len(target.classes) != 2:
        return
    scores = _centred(rows, list(prior.coef)) @ np.array(list(prior.coef.values()))
    if _association(scores[:, None], rows)[0] < 0:
        _report_other_class("The prior gives", target)


def report_contrary_signs(directions: Mapping[str, int], rows: "Rows", target: Target) -> None:
    """Point out stated signs that the data flatly contradict."""
    two_classes = target.classes is not None and target.family is None
    if not directions or (two_classes and rows.y.max() > 1):
        return
    signed = _centred(rows, list(directions)) * list(directions.values())
    tally = (signed / np.where(signed.any(axis=0), signed.std(axis=0), 1)).sum(axis=1)
    *each, together = _association(np.column_stack([signed, tally]), rows)
    if two_classes and together < -_ALL_CONTRADICTED:
        _report_other_class("The directions give", target)
    elif wrong := [
        name for name, z in zip(directions, each, strict=True) if z < -_ONE_CONTRADICTED
    ]:
        _notices.warning(
            "Taken alone, %s clearly runs against its --direction. Check the sign.", listing(wrong)
        )


def _report_other_class(subject: str, target: Target) -> None:
    negative, positive = map(str, target.classes)  # type: ignore[arg-type]
    _notices.warning(
        "%s lower scores to rows with %r. If it predicts %r, name that class with --positive.",
        subject, positive, negative,
    )  # fmt: skip


def _centred(rows: "Rows", names: list[str]) -> Floats:
    columns = rows.X.frame()[names]
    return (columns - columns.mean()).fillna(0).to_numpy()


def _association(scores: Floats, rows: "Rows") -> Floats:
    """Return each score's correlation with the target, in standard errors."""
    y = rows.y
    if y.ndim > 1:
        from robust_priors.solvers.objective import residuals

        # An event counts for more the earlier it comes, and a censored row against it.
        counted = rows.weights + np.finfo(float).eps
        loss = Cox.of(y[:, 0], y[:, 1], counted, rows.stratum_numbers, efron=True)
        y = residuals(loss, np.zeros((1, len(y))))[0]
    covariance = np.cov(y, scores, rowvar=False, aweights=rows.weights, ddof=0)
    spread = np.sqrt(covariance[0, 0] * covariance.diagonal()[1:])
    n_observations = rows.counted(False).units(False).n_observations
    return covariance[0, 1:] / np.where(spread > 0, spread, 1) * np.sqrt(n_observations)
