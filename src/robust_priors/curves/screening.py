"""Choosing, on a fold's own rows, the few of a wide table's bends and pairs that are built."""

from collections.abc import Sequence

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.curves.basis import Basis
from robust_priors.rules import RULES
from robust_priors.solvers.sample import Sample

# Only this many columns, the most relevant, are searched for pairs that stand out.
_MOST_SEARCHED = 1000
# Enough rows to rank the terms. Their coefficients then come from all rows.
_MOST_ROWS = 5000
_BLOCK_COLUMNS = 64


def some_rows(train: Indices) -> Indices:
    """Return the rows to screen on."""
    return train[:: len(train) // _MOST_ROWS + 1]


def bent_columns(
    basis: Basis, columns: Indices, X: Floats, sample: Sample, train: Indices
) -> Indices:
    """Return those of some columns whose line and bends, taken alone, explain the most."""
    if len(columns) <= RULES.most_bent:
        return columns
    rows = some_rows(train)
    X, weights = X[rows], sample.weights[rows]
    residuals = weights * (sample.y[:, rows] - np.average(sample.y[:, rows], 1, weights)[:, None])
    scores = []
    for some in np.array_split(columns, len(columns) // _BLOCK_COLUMNS + 1):
        functions = basis.bends(X, some, n_cosines=2)
        functions[0] = basis.factors(X, some)
        scores.append(np.square(residuals @ functions).sum(axis=(0, 1)))
    return np.sort(columns[np.argsort(-np.concatenate(scores))[: RULES.most_bent]])


def all_pairs(columns: Indices, owners: Indices) -> Indices:
    """Return the pairs (2, products) of some columns, but for two levels of one."""
    pairs = np.sort(columns)[np.array(np.triu_indices(len(columns), 1))]
    return pairs[:, owners[pairs[0]] != owners[pairs[1]]]


def likely_pairs(
    basis: Basis, X: Floats, ranked: Indices, residuals: Sequence[Floats], owners: Indices
) -> Indices:
    """Return all pairs of the columns `ranked` first, and any other that stands out from chance.

    One matrix product gives every pair's association with the weighted `residuals` of the bent fit,
    without building any pair.
    """
    searched = ranked[:_MOST_SEARCHED]
    factors = basis.factors(X, searched)
    squared_z = np.zeros((len(searched), len(searched)))
    for residual in residuals:
        weighted = factors * residual[:, None]
        variances = np.square(weighted).T @ np.square(factors)
        ratios = np.square(weighted.T @ factors) / np.where(variances > 0, variances, 1)
        np.maximum(squared_z, ratios, out=squared_z)
    squared_z[: RULES.most_interacting, : RULES.most_interacting] = 0
    squared_z[np.tri(len(searched), dtype=bool) | (owners[searched, None] == owners[searched])] = 0
    # The largest of m squared normal values is about 2 log m.
    found = np.argwhere(squared_z > 2 * np.log(squared_z.size))
    found = found[np.argsort(-squared_z[tuple(found.T)])[: RULES.most_standing_out]]
    standing_out = np.sort(searched[found]).T
    return np.hstack([all_pairs(ranked[: RULES.most_interacting], owners), standing_out])
