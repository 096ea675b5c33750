"""Harrell's C, in `n log n` time."""

import numpy as np

from robust_priors._typing import Floats, Indices


def pair_weights(time: Floats, event: Floats, risk: Floats, weights: Floats) -> Floats:
    """Return the weight of each row's partners, in rightly ordered pairs and in all: (2, rows).

    A pair is an event and a row that outlasts it, as one does that is censored at the same time. A
    tie of `risk` counts half.
    """
    ranks, lead = np.unique(risk, return_inverse=True)[1], np.zeros(len(risk))
    if np.array_equal(time, 1 - event):
        return _class_pair_weights(event.astype(np.intp), ranks, weights)
    for sign, values in ((1, ranks), (-1, ranks.max() - ranks)):
        # Among events of one time the higher values come first, so that none counts for another.
        order = np.lexsort([-values, event, -time])
        lead[order] += sign * event[order] * _weight_of_lower_before(values[order], weights[order])
        back = order[::-1]
        lead[back] += sign * _weight_of_lower_before(
            ranks.max() - values[back], (event * weights)[back]
        )
    keys = (2 * np.unique(-time, return_inverse=True)[1] + event).astype(np.intp)
    totals, events = np.bincount(keys, weights), np.bincount(keys, event * weights)
    pairs = event * (totals.cumsum() - totals)[keys] + (events.sum() - events.cumsum())[keys]
    return np.array([(pairs + lead) / 2, pairs])


def _class_pair_weights(event: Indices, ranks: Indices, weights: Floats) -> Floats:
    """Do the same where every event is paired with every other row, as for the AUC."""
    n_ranks = ranks.max() + 1
    by_rank = np.bincount(event * n_ranks + ranks, weights, 2 * n_ranks).reshape(2, -1)
    below, pairs = (
        (by_rank.cumsum(axis=1) - by_rank / 2)[1 - event, ranks],
        by_rank.sum(1)[1 - event],
    )
    return np.array([np.where(event, below, pairs - below), pairs])


def _weight_of_lower_before(values: Indices, weights: Floats) -> Floats:
    """Sum for each position the weights of the earlier ones that have a lower value.

    Each such pair is counted at the highest bit in which the two values differ.
    """
    sums = np.zeros(len(values))
    for bit in range(int(values.max()).bit_length()):
        order = np.argsort(values >> (bit + 1), kind="stable")
        prefixes, is_set = values[order] >> (bit + 1), (values[order] >> bit) & 1
        running = np.append(0, (weights[order] * (1 - is_set)).cumsum())
        starts = np.diff(prefixes, prepend=-1) > 0
        sums[order] += is_set * (running[:-1] - np.maximum.accumulate(running[:-1] * starts))
    return sums
