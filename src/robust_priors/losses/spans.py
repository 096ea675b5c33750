"""Sums over risk sets that rows both join and leave, as they do with late entry or strata.

A step is a time at which a stratum has events. Each row is at risk over a span of steps. A running
sum less the rows that have left takes linear time, but loses its digits where those outweigh the
rest. That is measured, and such sums are then taken over a binary tree, which never subtracts.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from robust_priors._typing import Flags, Floats, Indices

# A difference that is at least this share of what was subtracted keeps seven digits or more.
_LEAST_SHARE = 1e-9
# Up to this many rows times steps, a matrix product is quicker than running sums.
_MOST_MARKED = 2**15


class Spans(NamedTuple):
    """Steps run by stratum, and then from the last time to the first."""

    first: Indices  # (rows,): the first step at which a row is at risk, and that of its event
    stop: Indices  # (rows,): one past the last. Both are 0 for a row that is never at risk.
    counts: Indices  # (steps,): of events
    restarts: Flags  # (steps,): whether a stratum begins

    def totals(self, values: Floats) -> Floats:
        """Sum positive `values` (sums, rows) over each step's risk set: (sums, steps)."""
        if len(self.first) * len(self.counts) <= _MOST_MARKED:
            steps = np.arange(len(self.counts))
            return values @ ((self.first[:, None] <= steps) & (steps < self.stop[:, None]))
        joined, left = self._running(values)
        totals = joined - left
        if (lost := (totals < _LEAST_SHARE * left).any(axis=1)).any():
            nodes = self._cover() @ values[lost].T
            totals[lost] = np.transpose(sum(nodes[level] for level in self._ancestors()))
        return totals

    def accrued(self, values: Floats) -> Floats:
        """Sum positive `values` (steps,) over each row's span: (rows,)."""
        earlier = np.append(values[::-1].cumsum()[::-1], 0.0)
        sums, before = earlier[self.first] - earlier[self.stop], earlier[self.stop]
        if not ((sums < _LEAST_SHARE * before) & (self.stop > 0)).any():
            return sums
        nodes = sum(np.bincount(level, values, 2 * len(values)) for level in self._ancestors())
        return self._cover().T @ nodes

    def _running(self, values: Floats) -> Floats:
        """Sum the values of the rows that have joined, and that have left: (2, sums, steps)."""
        n_rows, n_marks = len(self.first), len(self.counts) + 1
        marks = np.column_stack([self.first, n_marks + self.stop]).ravel()
        changes = csc_array(
            ((self.stop > 0).repeat(2).astype(float), marks, np.arange(0, 2 * n_rows + 1, 2)),
            (2 * n_marks, n_rows),
        )
        return (changes @ values.T).reshape(2, n_marks, -1)[:, :-1].cumsum(axis=1).mT

    def _ancestors(self) -> list[Indices]:
        """Return each step's node at every level. Node k is the parent of 2k and 2k + 1."""
        leaves = np.arange(len(self.counts), 2 * len(self.counts))
        return [leaves >> level for level in range(len(self.counts).bit_length() + 1)]

    def _cover(self) -> csr_array:
        """Mark the few nodes whose leaves make up each row's span: (nodes, rows)."""
        n_steps, rows, found = len(self.counts), np.arange(len(self.first)), []
        low, high = self.first + n_steps, self.stop + n_steps
        while (is_open := low < high).any():
            rows, low, high = rows[is_open], low[is_open], high[is_open]
            found += [np.array([low, rows])[:, low % 2 == 1]]
            found += [np.array([high - 1, rows])[:, high % 2 == 1]]
            low, high = (low + 1) // 2, high // 2
        nodes, rows = np.hstack(found)
        return csr_array((np.ones(len(rows)), (nodes, rows)), (2 * n_steps, len(self.first)))


def keys(strata: Indices, times: Floats) -> np.ndarray:
    """Return values that sort by stratum and then by time, as complex numbers do."""
    return strata + 1j * times
