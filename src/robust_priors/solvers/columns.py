"""The deviance's gradient and Hessian along dense columns, compiled.

`columns` is (columns, rows), C-contiguous, and multiplied by the root weights. Loops run along
the rows, so that they vectorise however few the columns are.
"""

import math
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers.compiled import add_scaled, inner, multiply, subroutine, weighted_norm
from robust_priors.solvers.derivatives import Responses, differentiate_rows

# Entries handled at a time: few enough to stay in cache between two products.
_BLOCK_ENTRIES = 65536
_BLOCK_ROWS = 512
# Not a power of two, at which the columns would compete for the same lines of the cache.
_GRAM_ROWS = 360
# Conjugate gradients cut the residual by the step's own length, since the quadratic model errs by
# that share. These are the limits on the cut.
_DEEPEST_CUT, _LEAST_CUT = 0.01, 0.3


class RowWork(NamedTuple):
    """The rows at the last evaluation, and room to work in."""

    eta: Floats  # (rows,)
    curvature: Floats  # (rows,)
    values: Floats  # (rows,)
    block: Floats  # flat room for `_GRAM_ROWS` rows of the columns
    products: Floats  # flat room for their Gram matrix

    @classmethod
    def empty(cls, width: int, n_rows: int) -> "RowWork":
        """Return room for up to `width` columns."""
        block, products = np.empty(width * min(n_rows, _GRAM_ROWS)), np.empty(width**2)
        return cls(np.zeros(n_rows), np.empty(n_rows), np.empty(n_rows), block, products)


@subroutine
def evaluate(
    columns: Floats, x: Floats, responses: Responses, work: RowWork, gradient: Floats
) -> float:
    """Fill in the `gradient` of half the deviance at `x`, and update `work`.

    Returns the largest change in the linear predictor, which is `offset + x @ columns` over the
    root weights.
    """
    gradient.fill(0.0)
    move, n_rows, block_rows = 0.0, columns.shape[1], _block_rows(columns)
    for start in range(0, n_rows, block_rows):
        values = work.values[: min(block_rows, n_rows - start)]
        _combine(columns, start, x, values)
        move = max(move, differentiate_rows(responses, start, values, work.eta, work.curvature))
        _project(columns, start, values, gradient)
    return move


@subroutine
def _combine(columns: Floats, start: int, x: Floats, values: Floats) -> None:
    """Set `values` to `x @ columns[:, start:]`. Four columns at a time spare loads and stores."""
    values.fill(0.0)
    fours = len(x) - len(x) % 4
    for j in range(0, fours, 4):
        xa, xb, xc, xd = x[j], x[j + 1], x[j + 2], x[j + 3]
        if xa != 0 or xb != 0 or xc != 0 or xd != 0:
            a, b, c, d = _four(columns, j, start)
            for i in range(len(values)):
                values[i] += xa * a[i] + xb * b[i] + xc * c[i] + xd * d[i]
    for j in range(fours, len(x)):
        add_scaled(values, columns[j, start:], x[j])


@subroutine
def _project(columns: Floats, start: int, values: Floats, sums: Floats) -> None:
    """Add `columns[:, start:] @ values` to `sums`."""
    fours = len(sums) - len(sums) % 4
    for j in range(0, fours, 4):
        a, b, c, d = _four(columns, j, start)
        sa, sb, sc, sd = sums[j], sums[j + 1], sums[j + 2], sums[j + 3]
        for i in range(len(values)):
            value = values[i]
            sa, sb, sc, sd = (
                sa + a[i] * value,
                sb + b[i] * value,
                sc + c[i] * value,
                sd + d[i] * value,
            )
        sums[j], sums[j + 1], sums[j + 2], sums[j + 3] = sa, sb, sc, sd
    for j in range(fours, len(sums)):
        sums[j] += inner(values, columns[j, start:])


@subroutine
def _four(columns: Floats, j: int, start: int) -> tuple[Floats, Floats, Floats, Floats]:
    return (
        columns[j, start:],
        columns[j + 1, start:],
        columns[j + 2, start:],
        columns[j + 3, start:],
    )


@subroutine
def fill_hessian(
    columns: Floats, members: Indices, work: RowWork, stride: int, hessian: Floats
) -> None:
    """Write the `members`' Hessian at the last evaluation into the top left of `hessian`.

    It is estimated from one block of rows in every `stride`.
    """
    size, n_rows = len(members), columns.shape[1]
    for k in range(size):
        hessian[k, :size].fill(0.0)
    products = work.products[: size * size].reshape(size, size)
    for start in range(0, n_rows if size else 0, stride * _GRAM_ROWS):
        curvature = work.curvature[start : start + _GRAM_ROWS]
        roots = work.values[: len(curvature)]
        for i in range(len(roots)):
            roots[i] = math.sqrt(stride * curvature[i])
        block = work.block[: size * len(roots)].reshape(size, len(roots))
        for k in range(size):
            column, scaled = columns[members[k], start:], block[k]
            for i in range(len(roots)):
                scaled[i] = roots[i] * column[i]
        multiply(block, block.T, products)
        for k in range(size):
            add_scaled(hessian[k, :size], products[k], 1.0)


@subroutine
def conjugate_gradients(
    columns: Floats, mean_squares: Floats, ridge: Floats, gradient: Floats,
    work: RowWork, room: Floats, step: Floats,
) -> float:  # fmt: skip
    """Fill in Newton's `step` for the Hessian at the last evaluation plus the diagonal `ridge`.

    Returns its length, in the units of `mean_squares`. `room` is (4, columns).
    """
    diagonal, rest, direction, image = room[0], room[1], room[2], room[3]
    for k in range(len(step)):
        column, total = columns[k], ridge[k]
        for i in range(len(column)):
            total += work.curvature[i] * column[i] ** 2
        diagonal[k], step[k], direction[k], rest[k] = total, 0.0, 0.0, -gradient[k]
    first = previous = np.inf
    for count in range(2 * len(step)):
        square = 0.0
        for k in range(len(step)):
            square += rest[k] ** 2 / diagonal[k]
        first = first if count else square
        cut = min(max(weighted_norm(step, mean_squares), _DEEPEST_CUT), _LEAST_CUT)
        if square <= cut**2 * first:
            break
        for k in range(len(step)):
            direction[k] = rest[k] / diagonal[k] + square / previous * direction[k]
            image[k] = ridge[k] * direction[k]
        _apply_hessian(columns, direction, work, image)
        share, previous = square / inner(direction, image), square
        add_scaled(step, direction, share)
        add_scaled(rest, image, -share)
    return weighted_norm(step, mean_squares)


@subroutine
def _apply_hessian(columns: Floats, direction: Floats, work: RowWork, image: Floats) -> None:
    """Add the Hessian at the last evaluation, times `direction`, to `image`."""
    block_rows = _block_rows(columns)
    for start in range(0, columns.shape[1], block_rows):
        curvature = work.curvature[start : start + block_rows]
        values = work.values[: len(curvature)]
        _combine(columns, start, direction, values)
        for i in range(len(values)):
            values[i] *= curvature[i]
        _project(columns, start, values, image)


@subroutine
def _block_rows(columns: Floats) -> int:
    return max(_BLOCK_ENTRIES // len(columns) // _BLOCK_ROWS, 1) * _BLOCK_ROWS
