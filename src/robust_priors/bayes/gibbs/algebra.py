"""The two matrix operations of a sweep, as loops that round alike on any number of threads."""

import math

from robust_priors._typing import Floats
from robust_priors.solvers.compiled import subroutine


@subroutine
def fill_gram(gram: Floats, vectors: Floats, weights: Floats) -> None:
    """Write `(vectors * weights) @ vectors.T` into the lower triangle of `gram`."""
    last = len(vectors) - 1
    # Tiles of 2 by 2 halve the reads from memory. An odd last vector pairs with itself.
    for a in range(0, last + 1, 2):
        b = a + (a < last)
        for c in range(0, a + 1, 2):
            d = c + (c < last)
            ac = ad = bc = bd = 0.0
            for i in range(len(weights)):
                upper, lower = vectors[a, i] * weights[i], vectors[b, i] * weights[i]
                ac += upper * vectors[c, i]
                ad += upper * vectors[d, i]
                bc += lower * vectors[c, i]
                bd += lower * vectors[d, i]
            gram[a, c], gram[a, d], gram[b, c], gram[b, d] = ac, ad, bc, bd


@subroutine
def factorise(root: Floats, gram: Floats, scale: Floats) -> None:
    """Write the Cholesky factor of `I + scale[:, None] * gram * scale` into `root`."""
    for j in range(len(root)):
        # Going down a column, no entry waits for the one before it.
        for i in range(j, len(root)):
            total = scale[i] * gram[i, j] * scale[j]
            for k in range(j):
                total -= root[i, k] * root[j, k]
            if i > j:
                root[i, j] = total / root[j, j]
            else:
                # Only rounding can make the total negative.
                root[j, j] = math.sqrt(1.0 + abs(total))
