"""Testing whether each term's hazard ratio stays the same over time."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from robust_priors._messages import InputError, argument, listing
from robust_priors._typing import Floats
from robust_priors.estimators.data import Data
from robust_priors.estimators.predictors import encoding_of
from robust_priors.losses import Cox
from robust_priors.outcomes.hazards import Moments
from robust_priors.solvers.sample import filled

# With fewer events than this for each column, the columns cannot all be freed at once.
_EVENTS_PER_COLUMN = 3
# A fit runs the test unasked only up to this many rows times squared columns.
_MOST_WORK = 5e8
# The chance that a fit says anything when all of its hazards are proportional.
_FALSE_ALARMS = 0.01
# The statistic is corrected for what is left of the way to the unpenalised fit, so Newton's method
# may stop at a decrement of 1. No step moves a row's log hazard further than the last number.
_CLOSE_ENOUGH, _MOST_STEPS, _LONGEST_STEP = 1.0, 25, 4.0
# Information below this much for each event is rounding error.
_NO_INFORMATION = 1e-9


def proportional_hazards(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
) -> pd.DataFrame:
    """Test for each term whether its hazard ratio drifts with time.

    This is the score test of Grambsch and Therneau on the Kaplan-Meier scale of time, as in R's
    ``cox.zph``. The shrinkage is undone first, so that a shrunken coefficient raises no alarm. With
    under three events for each column, that is done for one term at a time.

    Parameters
    ----------
    model : fitted PriorCox
        Of competing events, the one of interest is tested.
    X, y, sample_weight, offset, strata
        As for `fit`. Roles that the model took from columns of X need not be given again.

    Returns
    -------
    DataFrame
        A row for each term, with the chi-squared `statistic`, its degrees of freedom `df`, and `p`.
        The levels of a text column are one term. A term that never varies gets NaN.

    Examples
    --------
    >>> from robust_priors import PriorCox
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"age": rng.normal(size=200), "surgery": np.arange(200) % 2})
    >>> y = np.column_stack([rng.weibull(2 - 1.3 * X["surgery"]), np.ones(200)])
    >>> (proportional_hazards(PriorCox().fit(X, y), X, y)["p"] < 0.001).to_dict()
    {'age': False, 'surgery': True}
    """
    if not hasattr(model, "predict_risk"):
        raise InputError(f"proportional_hazards takes a PriorCox, not a {type(model).__name__}.")
    data = model._new_rows(X, y, sample_weight=sample_weight, offset=offset, strata=strata)
    outcome: Any = data.outcome
    loss = outcome.loss(data.weights, efron=model.ties == "efron")
    statistics, degrees = _statistics(model, data, loss)
    table = {"statistic": statistics, "df": degrees.astype(int), "p": chdtrc(degrees, statistics)}
    return pd.DataFrame(table, pd.Index(encoding_of(model).names, name="term"))


def review(model: Any, data: Data, loss: Cox) -> list[str]:
    """Say which terms clearly fail, allowing for their number, if the test is sound and cheap."""
    n_rows, n_columns = data.X.shape
    if n_rows * n_columns**2 > _MOST_WORK or not _are_enough(loss, n_columns):
        return []
    statistics, degrees = _statistics(model, data, loss)
    terms, p = np.array(encoding_of(model).names), chdtrc(degrees, statistics)
    failed = p * np.count_nonzero(p == p) < _FALSE_ALARMS
    if not failed.any():
        return []
    least = "below 0.0001" if (smallest := p[failed].min()) < 1e-4 else f"= {smallest:.1g}"
    return [
        f"The hazards of {listing(terms[failed])} are not proportional (p {least}), so a hazard "
        "ratio is an average over the follow-up, and early or late risks may be off. Consider "
        f"{argument('strata')}, or a shorter follow-up."
    ]


def _are_enough(loss: Cox, n_columns: int) -> bool:
    return bool(loss.y.sum() >= _EVENTS_PER_COLUMN * n_columns)


def _statistics(model: Any, data: Data, loss: Cox) -> Floats:
    """Return each term's statistic and degrees of freedom: (2, terms)."""
    encoding, eta, sampling = encoding_of(model), model.predict(data), data.sampling
    terms = [np.flatnonzero(encoding.owners == term) for term in range(len(encoding.names))]
    found, clock = np.tile([[np.nan], [0.0]], len(terms)), _clock(loss)
    least = _NO_INFORMATION * (loss.y[0] @ loss.weights)
    together = _are_enough(loss, data.X.shape[1])
    if together:
        score, variance = _drifts(loss, _columns(model, data, slice(None)), eta, clock)
    for term, own in enumerate(terms):
        if not own.size:
            continue
        if not together:
            score, variance = _drifts(loss, _columns(model, data, own), eta, clock)
            own = np.arange(len(own))
        if len(root := _inverse_root(variance[own[:, None], own], least)):
            found[:, term] = np.square(root @ score[own]).sum(), len(root)
    if not sampling.counted:
        # Relative weights have no scale, and are worth Kish's effective number of rows.
        found[0] *= data.weights.sum() / (data.weights @ data.weights)
    return found


def _columns(model: Any, data: Data, which: Any) -> Floats:
    X = data.X[:, which] if isinstance(data.X, np.ndarray) else data.X[:, which].toarray()
    fill = None if model.fill_values_ is None else model.fill_values_[which]
    return Moments.positive(np.ascontiguousarray(filled(X, fill).T))


def _clock(loss: Cox) -> Floats:
    """Return for each row 1 more than the unweighted Kaplan-Meier risk just before its time."""
    sets = loss.extras
    times, steps = np.unique(sets.time, return_inverse=True)
    at_risk = np.bincount(steps)[::-1].cumsum()[::-1]
    if sets.entry is not None:
        entered = times.searchsorted(sets.entry, side="right")
        at_risk -= np.bincount(entered, None, len(times) + 1)[:0:-1].cumsum()[::-1]
    surviving = np.cumprod(1 - np.bincount(steps, loss.y[0]) / at_risk)
    return 2 - np.append(1, surviving)[steps]


def _drifts(loss: Cox, columns: Floats, eta: Floats, clock: Floats) -> tuple[Floats, Floats]:
    """Return the score of each column times the clock, and its variance, net of the columns."""
    spans, turns = loss.spans(), loss.turns()
    least = _NO_INFORMATION * turns.weights.sum()
    for _ in range(_MOST_STEPS):
        moments = Moments.of(loss, spans, turns, columns, eta)
        root = _inverse_root(moments.information(), least)
        whitened = root @ moments.score()
        if whitened @ whitened < _CLOSE_ENOUGH * loss.weights.mean():
            break
        step = whitened @ root @ columns
        eta = eta + step / max(np.abs(step - step.mean()).max() / _LONGEST_STEP, 1.0)
    times = clock[turns.rows]
    shared = root @ moments.information(times)
    score = moments.score(times) - whitened @ shared
    return score, moments.information(times**2) - shared.T @ shared


def _inverse_root(matrix: Floats, least: float) -> Floats:
    """Return R whose R'R inverts a matrix, in the directions where that exceeds the `least`."""
    values, vectors = (matrix[0], np.ones((1, 1))) if len(matrix) == 1 else np.linalg.eigh(matrix)
    kept = values > least
    return vectors.T[kept] / np.sqrt(values[kept, None])
