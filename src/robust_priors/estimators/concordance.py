"""Harrell's C, in `n log n` time."""

import numpy as np

from robust_priors._typing import Floats, Indices


def concordance(time: Floats, event: Floats, risk: Floats, weights: Floats) -> tuple[float, float]:
    """Return the weight of the pairs that `risk` orders rightly, a tie counting half, and of all.

    A pair is an event and a row that outlasts it, as one does that is censored at the same time.
    """
    ranks = np.unique(risk, return_inverse=True)[1]
    counts = []
    for values in (ranks, ranks.max() - ranks):
        # Among events of one time the higher values come first, so that none counts for another.
        order = np.lexsort([-values, event, -time])
        counts.append(
            (event * weights)[order] @ _weight_of_lower_before(values[order], weights[order])
        )
    keys = (2 * np.unique(-time, return_inverse=True)[1] + event).astype(np.intp)
    totals = np.bincount(keys, weights)
    pairs = float(event * weights @ (totals.cumsum() - totals)[keys])
    return float(pairs + counts[0] - counts[1]) / 2, pairs


def _weight_of_lower_before(values: Indices, weights: Floats) -> Floats:
    """Sum for each position the weights of the earlier ones that have a lower value.

    Each such pair is counted at the highest bit in which the two values differ.
    """
    sums = np.zeros(len(values))
    for bit in range(int(values.max()).bit_length()):
        order = np.argsort(values >> (bit + 1), kind="stable")
        prefixes, is_set = values[order] >> (bit + 1), (values[order] >> bit) & 1
        running = np.append(0, (weights[order] * (1 - is_set)).cumsum())
        sums[order] += is_set * (running[:-1] - running[prefixes.searchsorted(prefixes)])
    return sums
