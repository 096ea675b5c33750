"""Some columns of a design, laid out for Newton's method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers.sparse import SparseRows

# Entries of X transposed at a time: few enough to stay in cache.
_BLOCK_ENTRIES = 65536


@dataclass(frozen=True)
class Block:
    """Columns that are multiplied by the root weights."""

    # Floats (predictors or 1, 1 + columns, rows), with the intercept's first; or SparseRows.
    columns: Any
    squares: Floats | float  # the sums of squares of all but the intercept's
    orthogonal: bool = False

    @classmethod
    def of(
        cls, root_weights: Floats, rows: Floats | SparseRows, squares: Floats | float
    ) -> "Block":
        """Lay out `rows` (rows, columns). A small sparse block becomes dense."""
        if isinstance(rows, SparseRows):
            if not rows.is_small:
                return cls(rows, squares)
            rows = rows.dense()
        return cls(stack(root_weights, rows)[None], squares)

    @property
    def is_sparse(self) -> bool:
        """Whether the columns are sparse."""
        return isinstance(self.columns, SparseRows)

    @property
    def width(self) -> int:
        """The number of columns, with the intercept's."""
        return self.columns.shape[1] + self.is_sparse


def stack(
    top: Floats, rows: Floats, index: Indices | None = None, out: Floats | None = None
) -> Floats:
    """Return `top` above the transpose of `rows`, or of `rows[index]`, C-contiguous."""
    stacked = np.empty((1 + rows.shape[1], len(top))) if out is None else out
    stacked[0] = top
    length = max(_BLOCK_ENTRIES // len(stacked), 256)
    for start in range(0, len(top), length):
        block = slice(start, start + length)
        stacked[1:, block] = rows[block if index is None else index[block]].T
    return stacked
