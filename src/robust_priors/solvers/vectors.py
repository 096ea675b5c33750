"""Linear algebra as plain loops, for kernels.

They compile in a fraction of the time that numba's LAPACK bindings take, cost nothing to call, and
round the same way on any number of threads.
"""

import numpy as np

from robust_priors._typing import Floats
from robust_priors.solvers.compiled import kernel, subroutine


@subroutine
def inner(left: Floats, right: Floats) -> float:
    """Return the inner product over the length of `left`."""
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@subroutine
def weighted_inner(left: Floats, right: Floats, weights: Floats) -> float:
    """Return `sum(left * right * weights)` over the length of `weights`."""
    total = 0.0
    for k in range(len(weights)):
        total += left[k] * right[k] * weights[k]
    return total


@subroutine
def add_scaled(values: Floats, step: Floats, share: float) -> None:
    """Add `share * step` to `values`, over the length of `values`."""
    for k in range(len(values)):
        values[k] += share * step[k]


@subroutine
def assign(values: Floats, source: Floats) -> None:
    """Copy `source` into `values`. A slice assignment would take seconds to compile."""
    for k in range(len(values)):
        values[k] = source[k]


@subroutine
def add_combination(values: Floats, share: float, columns: Floats, start: int, x: Floats) -> None:
    """Add `share * x @ columns[:, start:]` to `values`. Four columns at a time spare stores."""
    fours = len(x) - len(x) % 4
    for j in range(0, fours, 4):
        xa, xb, xc, xd = share * x[j], share * x[j + 1], share * x[j + 2], share * x[j + 3]
        if xa != 0 or xb != 0 or xc != 0 or xd != 0:
            a, b = columns[j, start:], columns[j + 1, start:]
            c, d = columns[j + 2, start:], columns[j + 3, start:]
            for i in range(len(values)):
                values[i] += xa * a[i] + xb * b[i] + xc * c[i] + xd * d[i]
    for j in range(fours, len(x)):
        add_scaled(values, columns[j, start:], share * x[j])


@kernel
def multiply(left: Floats, right: Floats, product: Floats) -> None:
    """Write `left @ right` into `product`. A subroutine cannot call BLAS itself."""
    np.dot(left, right, product)
