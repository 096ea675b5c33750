"""Harrell's C, in `n log n` time however many parts the rows fall into."""

import numpy as np

from robust_priors._typing import Floats, Indices


def concordance(
    y: Floats, risk: Floats, weights: Floats, parts: Indices, entry: Floats | None = None
) -> tuple[float, Floats]:
    """Return the share of pairs in the right order, and its derivative in each row's weight.

    `y` holds times and events. A pair is an event and a row of the same of the `parts` that had
    entered before it and outlasts it, as one does that is censored at the same time.
    """
    if entry is None:
        right, pairs = _pair_weights(y[:, 0], y[:, 1], risk, weights, parts)
    else:
        # A twin of negative weight, censored at a row's entry, cancels its pairs up to then.
        time, event = np.append(y[:, 0], entry), np.append(y[:, 1], 0 * entry)
        signed = np.append(weights, -weights)
        both = _pair_weights(time, event, np.tile(risk, 2), signed, np.tile(parts, 2))
        right, pairs = both[:, : len(risk)] - both[:, len(risk) :]
    # Where there is no pair, those cancellations leave rounding error.
    if (n_pairs := weights @ pairs / 2) <= 1e-12 * weights.sum() * weights.max(initial=0):
        return np.nan, np.zeros(len(risk))
    share = float(weights @ right / 2 / n_pairs)
    return share, (right - share * pairs) / n_pairs


def _pair_weights(
    time: Floats, event: Floats, risk: Floats, weights: Floats, parts: Indices
) -> Floats:
    """Return the weight of each row's partners, in rightly ordered pairs and in all: (2, rows).

    A tie of `risk` counts half.
    """
    ranks, events = np.unique(risk, return_inverse=True)[1], event * weights
    if np.array_equal(time, 1 - event):
        # Every event is paired with every other row, as for the AUC.
        lower, higher = _below_and_above(ranks, parts, weights - events, events)
        reverse = _below_and_above(ranks.max() - ranks, parts, weights - events, events)
        lead = np.where(event, lower - reverse[0], higher - reverse[1])
        others, cases = (np.bincount(parts, each)[parts] for each in (weights - events, events))
        pairs = np.where(event, others, cases)
        return np.array([(pairs + lead) / 2, pairs])
    turns = (2 * np.unique(-time, return_inverse=True)[1] + event).astype(np.intp)
    lead = np.zeros(len(risk))
    for sign, values in ((1, ranks), (-1, ranks.max() - ranks)):
        # Among events of one time the higher values come first, so that none counts for another.
        order = np.lexsort([-values, turns, parts])
        back = order[::-1]
        lead[order] += sign * event[order] * _lower_before(values, weights, parts, order)
        lead[back] += sign * _lower_before(ranks.max() - values, events, parts, back)
    outlasting, earlier = _below_and_above(turns, parts, weights, events)
    pairs = event * outlasting + earlier
    return np.array([(pairs + lead) / 2, pairs])


def _below_and_above(ranks: Indices, parts: Indices, below: Floats, above: Floats) -> Floats:
    """Sum within each row's part `below` over the lower ranks, and `above` over the higher."""
    span = int(ranks.max()) + 1
    distinct, cells = np.unique(parts * span + ranks, return_inverse=True)
    starts, stops = (distinct.searchsorted((distinct // span + k) * span)[cells] for k in (0, 1))
    lower, higher = (np.append(0, np.bincount(cells, each).cumsum()) for each in (below, above))
    return np.array([lower[cells] - lower[starts], higher[stops] - higher[cells + 1]])


def _lower_before(values: Indices, weights: Floats, parts: Indices, order: Indices) -> Floats:
    """Sum for each place in `order` the weights of its part's earlier rows of a lower value.

    Each such pair is counted at the highest bit in which the two values differ. Sorting by one bit
    after another keeps together, and in order, the rows that agree in all the bits above.
    """
    n_bits, places = int(values.max()).bit_length(), np.arange(len(order))
    keys, weights = (parts[order] << n_bits) + values[order], weights[order]
    sums, origins = np.zeros(len(order)), places
    for bit in range(n_bits - 1, -1, -1):
        is_set = (keys >> bit) & 1 == 1
        running = np.append(0, np.where(is_set, 0, weights).cumsum())
        starts = np.maximum.accumulate(places * (np.diff(keys >> (bit + 1), prepend=-1) != 0))
        sums += is_set * (running[:-1] - running[starts])
        moved = np.append(np.flatnonzero(~is_set), np.flatnonzero(is_set))
        keys, weights, sums, origins = keys[moved], weights[moved], sums[moved], origins[moved]
    found = np.empty(len(order))
    found[origins] = sums
    return found
