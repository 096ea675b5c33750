"""A lower Cholesky factor that grows and shrinks by one row and column at a time.

The factor occupies the first `size` rows and columns of a larger C-contiguous array.
"""

import math

from robust_priors._typing import Floats
from robust_priors.solvers.compiled import subroutine
from robust_priors.solvers.vectors import inner


@subroutine
def extend(factor: Floats, size: int, floor: float) -> None:
    """Turn `factor[size, : size + 1]`, a new row of the matrix, into that row of the factor.

    The square of its pivot is at least `floor`, which keeps a singular matrix solvable.
    """
    row = factor[size]
    solve_lower(factor, size, row)
    row[size] = math.sqrt(max(row[size] - inner(row[:size], row), floor))


@subroutine
def remove(factor: Floats, size: int, position: int, cosines: Floats, sines: Floats) -> None:
    """Drop one row and column of the matrix. `cosines` and `sines` are work space."""
    for i in range(position, size - 1):
        source, row = factor[i + 1], factor[i]
        for k in range(position):
            row[k] = source[k]
        # Rotations push the entry that now lies above the diagonal out of each row.
        carried = source[position]
        for k in range(position, i):
            row[k] = cosines[k] * carried + sines[k] * source[k + 1]
            carried = cosines[k] * source[k + 1] - sines[k] * carried
        row[i] = math.sqrt(carried**2 + source[i + 1] ** 2)
        cosines[i], sines[i] = carried / row[i], source[i + 1] / row[i]


@subroutine
def solve(factor: Floats, size: int, values: Floats) -> None:
    """Multiply the first `size` of `values` by the inverse of the matrix."""
    solve_lower(factor, size, values)
    solve_upper(factor, size, values)


@subroutine
def solve_lower(factor: Floats, size: int, values: Floats) -> None:
    """Multiply them by the inverse of the factor."""
    for i in range(size):
        rest = values[i]
        for k in range(i):
            rest -= factor[i, k] * values[k]
        values[i] = rest / factor[i, i]


@subroutine
def solve_upper(factor: Floats, size: int, values: Floats) -> None:
    """Multiply them by the inverse of the factor's transpose."""
    for i in range(size - 1, -1, -1):
        solved = values[i] = values[i] / factor[i, i]
        for k in range(i):
            values[k] -= factor[i, k] * solved
