"""A Hessian of the deviance that is kept from one Newton step, and one theta, to the next.

A new one costs many passes over the rows. So the kept one is corrected by each pass's gradient,
and renewed only once its slow steps have cost as much as a new one would.
"""

from typing import Any, NamedTuple

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers import cholesky
from robust_priors.solvers.columns import RowWork, fill_hessian
from robust_priors.solvers.compiled import assign, inlined, inner, subroutine, weighted_norm

# A new Hessian costs a pass over the rows for each so many columns.
_COLUMNS_PER_PASS = 8
# A path's first Hessian is estimated from at least so many rows for each column. It cannot
# overstate a curvature by more than the stride, so a short step still shows convergence.
_SAMPLED_ROWS, _LONGEST_STRIDE = 40, 4
# A correction by more than this factor is not trusted.
_LARGEST_CORRECTION = 10.0
# Over a shorter step than this, the gradient's change is blurred by rounding.
_SHORTEST_SECANT = 1e-7
# Added to the diagonal, as a share of it, so that rounding cannot make the Hessian singular.
_JITTER = 1e-13

_LEDGER = np.dtype(
    [
        ("total_curvature", float),  # at `last_x`
        ("trusted", bool),
        ("slow_steps", int),  # since the last renewal
        ("price", int),  # how many slow steps a renewal is worth
        ("stride", int),  # of the next renewal
    ]
)


class KeptHessian(NamedTuple):
    """The Hessian, the Cholesky factor of its penalised form, and what corrections need."""

    matrix: Floats
    factor: Floats
    last_x: Floats  # where it was last corrected
    last_slopes: Floats  # the deviance's gradient there
    image: Floats  # room for a product
    members: Indices  # all columns
    ledger: Any  # one record of `_LEDGER`

    @classmethod
    def empty(cls, size: int, n_rows: int, *, thrifty: bool) -> "KeptHessian":
        """Return room for a Hessian. Unless `thrifty`, every slow step renews it."""
        price = size // _COLUMNS_PER_PASS if thrifty else 0
        stride = min(n_rows // (_SAMPLED_ROWS * size) or 1, _LONGEST_STRIDE) if price > 1 else 1
        ledger = np.array([(1.0, False, 0, price, stride)], _LEDGER)
        matrix, factor = np.empty((2, size, size))
        last_x, last_slopes, image = np.zeros((3, size))
        return cls(matrix, factor, last_x, last_slopes, image, np.arange(size), ledger)


@subroutine
def correct(
    kept: KeptHessian, x: Floats, slopes: Floats, total_curvature: float, mean_squares: Floats
) -> None:
    """Scale the Hessian as the total curvature has changed, and match the `slopes` by BFGS."""
    matrix, image, ledger = kept.matrix, kept.image, kept.ledger[0]
    # The last point and slopes are needed only for these differences, which take their room.
    step, change = kept.last_x, kept.last_slopes
    for k in range(len(x)):
        step[k], change[k] = x[k] - step[k], slopes[k] - change[k]
    if ledger.trusted and weighted_norm(step, mean_squares) > _SHORTEST_SECANT:
        scale = total_curvature / ledger.total_curvature
        for k in range(len(x)):
            image[k] = scale * inner(matrix[k], step)
        expected, found = inner(step, image), inner(step, change)
        if _modest(scale) and _modest(found / expected):
            for j in range(len(x)):
                row, gained, lost = matrix[j], change[j] / found, image[j] / expected
                for k in range(len(row)):
                    row[k] = scale * row[k] + gained * change[k] - lost * image[k]
        else:
            distrust(kept)
    ledger.total_curvature = total_curvature
    assign(kept.last_x, x)
    assign(kept.last_slopes, slopes)


@inlined
def distrust(kept: KeptHessian) -> None:
    """Have the Hessian renewed now, and sooner from now on: the curvature is changing quickly."""
    kept.ledger[0].trusted = False
    kept.ledger[0].price //= 2


@inlined
def charge_slow_step(kept: KeptHessian, columns: Floats, rows: RowWork) -> None:
    """Count a slow step, and renew the Hessian if that is due."""
    ledger = kept.ledger[0]
    ledger.slow_steps += 1
    if ledger.slow_steps > ledger.price or not ledger.trusted:
        fill_hessian(columns, kept.members, rows, ledger.stride, kept.matrix)
        ledger.trusted, ledger.slow_steps, ledger.stride = True, 0, 1


@subroutine
def factorise(kept: KeptHessian, penalty: Floats) -> None:
    """Factorise the Hessian plus the diagonal `penalty`."""
    for i in range(len(kept.matrix)):
        assign(kept.factor[i, : i + 1], kept.matrix[i])
        kept.factor[i, i] += penalty[i]
        cholesky.extend(kept.factor, i, _JITTER * kept.matrix[i, i])


@inlined
def _modest(factor: float) -> bool:
    return 1 / _LARGEST_CORRECTION < factor < _LARGEST_CORRECTION
