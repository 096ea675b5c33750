"""The hazards of the events that compete with the one of interest."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from robust_priors._messages import quietly
from robust_priors.estimators.data import Data
from robust_priors.estimators.roles import OFFSETS

# A cause of fewer events tells nothing of what brings it on, and gets a baseline hazard alone.
_FEWEST_EVENTS = 5
# The arguments that describe the table, its folds or the solver, and so hold for every cause.
_SHARED = ("smooth", "interactions", "ties", "missing", "tol", "max_iter", "n_jobs", "random_state")


def competing_effects(model: Any, data: Any, default: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each competing cause's coefficients and any curves, from a `default` of its own.

    What the user knows of the event, in a prior or an offset, says nothing of other causes. Only a
    theta of 0, which asks for no shrinkage at all, holds for them too.
    """
    settings = {name: getattr(model, name) for name in _SHARED}
    # Splits that could be read only once are spent.
    settings["cv"] = None if isinstance(model.cv, Iterator) else model.cv
    if model.theta is not None and not np.any(model.theta):
        settings |= {"prior": "zero", "theta": 0}
    for status in range(2, 2 + len(data.outcome.statuses.competing)):
        data = data.settled()
        own = _of_cause(data, status)
        can_split = own.clusters is None or own.clusters.any()
        if not can_split or own.sampling.counts @ own.outcome.y[:, 1] < _FEWEST_EVENTS:
            yield np.zeros(data.X.shape[1]), None
            continue
        with quietly():
            fitted = default(**settings)._fit(own)
        yield fitted.coef_, fitted.curves_


def _of_cause(data: Any, status: int) -> Data:
    roles = {role: column for role, column in data.roles.items() if role not in OFFSETS}
    return replace(data, outcome=data.outcome.of_cause(status), offset=None, roles=roles)
