"""Sparse columns that act as if they were weighted and centred."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robust_priors._typing import Floats

# Sparse columns are factorised only if a dense copy of them has at most this many entries.
SMALL_BLOCK = 2**18


@dataclass(frozen=True)
class SparseRows:
    """The matrix `values - outer(root_weights, origin)`, as far as products need it."""

    values: Any  # a CSC array, already multiplied by the root weights
    root_weights: Floats
    origin: Floats

    # Makes NumPy hand `array @ self` to `__rmatmul__`.
    __array_ufunc__ = None
    dtype = np.float64

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.values.shape

    @property
    def is_small(self) -> bool:
        """Whether a dense copy is affordable."""
        return self.shape[0] * self.shape[1] <= SMALL_BLOCK

    def dense(self) -> Floats:
        """Return the matrix itself. Only a small block of columns ever asks."""
        return self.values.toarray() - np.outer(self.root_weights, self.origin)

    def __getitem__(self, key: tuple[slice, Any]) -> "SparseRows":
        return SparseRows(self.values[:, key[1]], self.root_weights, self.origin[key[1]])

    def __matmul__(self, coef: Floats) -> Floats:
        return self.values @ coef - np.multiply.outer(self.root_weights, self.origin @ coef)

    def __rmatmul__(self, series: Floats) -> Floats:
        product = np.ascontiguousarray(series @ self.values)
        product -= np.multiply.outer(series @ self.root_weights, self.origin)
        return product

    def __abs__(self) -> "SparseRows":
        """Return the sizes of the entries of a matrix that is not centred."""
        return SparseRows(abs(self.values), self.root_weights, self.origin)
