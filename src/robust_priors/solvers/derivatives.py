"""The derivatives of each family's half deviance by the linear predictor, compiled."""

import math
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats
from robust_priors.solvers.compiled import inlined
from robust_priors.solvers.families import LARGEST_LOG_MEAN, Family

GAUSSIAN, BINOMIAL, POISSON = (int(family) for family in Family)

# Keeps a Hessian positive where every mean has saturated.
_LEAST_CURVATURE = 1e-30
_INVERSE_FACTORIALS = tuple(1 / math.factorial(k) for k in range(12, -1, -1))


class Responses(NamedTuple):
    """What a kernel knows of each row. Every array is C-contiguous and writable."""

    family: int
    y: Floats
    offset: Floats
    root_weights: Floats


@inlined
def differentiate_rows(
    responses: Responses, start: int, values: Floats, eta: Floats, curvature: Floats
) -> float:
    """Differentiate at the rows from `start`; return the largest change in `eta`.

    `values` come in as the linear predictor less the offset, and leave as the slopes. Both are
    multiplied by the root weights. `eta` and `curvature` cover all rows, and are updated.
    """
    rows = slice(start, start + len(values))
    y, offset, root_weights = (
        responses.y[rows],
        responses.offset[rows],
        responses.root_weights[rows],
    )
    eta, curvature = eta[rows], curvature[rows]
    # Positive floats are ordered as their bits are, and only a maximum of integers vectorises.
    move_bits = np.int64(0)
    for i in range(len(values)):
        predictor = offset[i] + values[i] / root_weights[i]
        move_bits = max(move_bits, np.float64(abs(predictor - eta[i])).view(np.int64))
        eta[i] = predictor
    if responses.family == GAUSSIAN:
        for i in range(len(values)):
            values[i], curvature[i] = root_weights[i] * (eta[i] - y[i]), 1.0
    elif responses.family == BINOMIAL:
        for i in range(len(values)):
            odds = _exp(-abs(eta[i]))
            rarer = odds / (1 + odds)
            # Taken from the rarer outcome, a tiny slope keeps its digits.
            slope = rarer - y[i] if eta[i] <= 0 else -rarer if y[i] == 1 else 1 - rarer - y[i]
            values[i] = root_weights[i] * slope
            curvature[i] = max(rarer * (1 - rarer), _LEAST_CURVATURE)
    else:
        for i in range(len(values)):
            mean = _exp(eta[i])
            values[i], curvature[i] = root_weights[i] * (mean - y[i]), max(mean, _LEAST_CURVATURE)
    return np.int64(move_bits).view(np.float64)


@inlined
def _exp(x: float) -> float:
    """Return `math.exp(x)` to 14 digits, in a form that the compiler can vectorise."""
    x = min(max(x, -LARGEST_LOG_MEAN), LARGEST_LOG_MEAN)
    doublings = np.rint(x / math.log(2))
    rest, series = x - doublings * math.log(2), 0.0
    for coefficient in _INVERSE_FACTORIALS:
        series = series * rest + coefficient
    return series * np.int64((np.int64(doublings) + 1023) << 52).view(np.float64)
