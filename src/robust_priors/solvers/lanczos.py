"""A Gaussian ridge path on sparse columns, by Golub and Kahan's bidiagonalisation.

It minimises `|response - rows @ d|**2 / 2 + theta / 2 * sum_j (d_j / spread_j)**2`. The same
Krylov space serves every theta, so the path costs what its smallest theta does.
"""

from collections.abc import Iterator
from itertools import islice
from typing import cast

import numpy as np

from robust_priors._typing import Floats
from robust_priors.solvers.path import Stopping
from robust_priors.solvers.ridge import Ridge
from robust_priors.solvers.sparse import SparseRows

# Each step stores a vector of coefficients, and is orthogonalised against all earlier ones.
_FIRST_STEPS, _MOST_STEPS = 25, 200


def lanczos_path(
    ridge: Ridge, response: Floats, thetas: Floats, stopping: Stopping
) -> tuple[Floats, int] | None:
    """Return the coefficients and the steps taken, or None if another solver suits better.

    It stops when, at every theta, both the standardised slopes and the next step are within the
    tolerance. Between nearly collinear columns, a small slope can still mean a long step.
    """
    design, finite = ridge.design, thetas < np.inf
    if design.rows.is_small or not ridge.holds_every_column:
        return None
    sd = np.sqrt(design.squares / design.total_weight)
    spread = cast(Floats, ridge.spread) * (sd > 0)
    step_units = spread * sd
    slope_units = np.divide(
        1 / design.total_weight, step_units, out=np.zeros_like(sd), where=sd > 0
    )

    # With B the bidiagonal matrix, each theta solves (B'B + theta I) z = alpha_1 beta_1 e_1. Its
    # factors L D L' grow by a row a step: `pivots` are D, `multipliers` are minus L's subdiagonal,
    # `slopes` solve L, and `quotients` solve L D. The last slope is the gradient.
    slopes, carried, pivots = np.ones((3, np.count_nonzero(finite)))
    multipliers, quotients = [], []
    steps = _bidiagonalise(design.rows, spread, response)
    for vectors, alpha, beta, next_beta in islice(steps, min(stopping.max_iter, _MOST_STEPS) + 1):
        multipliers.append(-alpha * beta / pivots)
        slopes = slopes * multipliers[-1]
        # In this form, which is LSQR's, nothing is subtracted.
        rest = alpha**2 * carried + thetas[finite]
        pivots = np.maximum(rest + next_beta**2, np.finfo(float).tiny)
        carried = rest / pivots
        sizes = np.abs(vectors[-1])
        errors = np.maximum((sizes * slope_units).max(), (sizes * step_units).max() / pivots)
        if (np.abs(slopes) * errors <= stopping.tol).all():
            break
        quotients.append(-slopes / pivots)
    else:
        return None

    coordinates = np.zeros((len(thetas), len(vectors)))
    for k in reversed(range(len(quotients))):
        coordinates[finite, k] = quotients[k] + multipliers[k + 1] * coordinates[finite, k + 1]
    return coordinates @ vectors * spread, len(vectors)


def _bidiagonalise(
    rows: SparseRows, spread: Floats, start: Floats
) -> Iterator[tuple[Floats, float, float, float]]:
    """Yield the right vectors so far, the last one's diagonal entry, and the two beside that."""
    vectors, size = np.empty((_FIRST_STEPS, len(spread))), 0
    left, beta = _normalised(start)
    right = np.zeros_like(spread)
    while True:
        right = left @ rows * spread - beta * right
        right, alpha = _normalised(right - vectors[:size] @ right @ vectors[:size])
        if size == len(vectors):
            vectors = np.resize(vectors, (2 * size, len(spread)))
        vectors[size], size = right, size + 1
        left, next_beta = _normalised(rows @ (right * spread) - alpha * left)
        yield vectors[:size], alpha, beta, next_beta
        beta = next_beta


def _normalised(vector: Floats) -> tuple[Floats, float]:
    length = float(np.linalg.norm(vector))
    return vector / (length or 1.0), length
