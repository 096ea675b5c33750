"""The columns of a training set: weighted, centred, and compressed where that pays."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpstrf

from robust_priors._caching import cached_property
from robust_priors._typing import Floats, Indices
from robust_priors.solvers.block import Block, stack
from robust_priors.solvers.sparse import SMALL_BLOCK, SparseRows

# Share of a sum of squares below which a Gram matrix holds only rounding error.
GRAM_NOISE = 1e-13
# A Gram matrix gives eigenvalues above this share of the largest to about nine digits.
WELL_RESOLVED = 1e-7


@dataclass(frozen=True)
class Design:
    """A matrix `rows` whose Gram matrix is that of `sqrt(weights) * (X - origin)`."""

    rows: Any  # (rows or fewer, columns): Floats, or SparseRows
    squares: Floats  # (columns,): sums of squares; 0 marks a column that the data cannot see
    origin: Floats  # (columns,): the weighted means with an intercept, else 0
    sd: Floats  # (columns,): weighted, about the mean; 1 for a constant column
    total_weight: float
    # If stored by column, the root weights above `rows.T`, in the memory of `rows`.
    stacked: Floats | None = None
    # The factorisations that priors and targets share, by their penalty.
    bases: dict[bytes, Any] = field(default_factory=dict)

    @property
    def is_sparse(self) -> bool:
        """Whether `rows` is sparse. A small sparse X makes a dense design."""
        return isinstance(self.rows, SparseRows)

    @cached_property
    def block(self) -> Block:
        """All columns. Only least squares, which needs no intercept, leaves them unstacked."""
        if self.stacked is not None:
            return Block(self.stacked[None], self.squares)
        top = self.rows.root_weights if self.is_sparse else np.zeros(len(self.rows))
        return Block.of(top, self.rows, self.squares)

    def scores(self, coef: Floats) -> Floats:
        """Return `rows` times `coef` (predictors, columns), as (predictors, rows)."""
        return np.ascontiguousarray((self.rows @ coef.T).T)

    @cached_property
    def unexplained_shares(self) -> Floats:
        """What the columns before it leave of each dense column, in the order of largest shares.

        The shares are of sums of squares. Columns that the others explain wholly are left out.
        """
        gram = self.rows.T @ self.rows
        root, pivots = gram_root(gram)
        return np.square(root[np.arange(len(pivots)), pivots]) / gram.diagonal()[pivots]

    @property
    def is_well_conditioned(self) -> bool:
        """Whether the other columns leave a clear part of each dense column unexplained."""
        return np.count_nonzero(self.unexplained_shares > WELL_RESOLVED) == len(self.squares)

    @cached_property
    def collinearity(self) -> float:
        """The largest variance inflation of a column that the data can tell from the others.

        It is 1 where no single column can be told apart, or only at great cost: in a wide design,
        or a large sparse one.
        """
        if self.is_sparse or self.rows.shape[1] >= self.rows.shape[0]:
            return 1.0
        return 1 / float(self.unexplained_shares.min(initial=1.0))


def weighted_design(
    X: Any, index: Indices, weights: Floats, *, centred: bool, by_column: bool = False
) -> Design:
    """Return the design of the rows `index` of X, which have the given `weights`.

    A tall one is always stored column by column, as kernels take it, and a wide one if asked.
    """
    if not isinstance(X, np.ndarray):
        if len(index) * X.shape[1] > SMALL_BLOCK:
            return _sparse_design(X[index].tocsc(), weights, centred=centred)
        X, index = X[index].toarray(), np.arange(len(index))
    total_weight = float(weights.sum())
    root_weights = np.sqrt(weights)
    stacked = stack(root_weights, X, index) if by_column or len(index) >= X.shape[1] else None
    rows = np.ascontiguousarray(X[index]) if stacked is None else stacked[1:].T
    origin = centre_in_place(rows, weights)
    if (weights != 1).any():
        rows *= root_weights[:, None]
    squares = column_squares(rows)
    sd = standard_deviations(squares, total_weight)
    if not centred:
        np.multiply(X[index], root_weights[:, None], out=rows)
        origin, squares = np.zeros_like(origin), column_squares(rows)
    return Design(rows, squares, origin, sd, total_weight, stacked)


def _sparse_design(values: Any, weights: Floats, *, centred: bool) -> Design:
    """Return the design of a CSC array, which is overwritten."""
    total_weight, root_weights = float(weights.sum()), np.sqrt(weights)
    counts, shift = np.diff(values.indptr), np.zeros(values.shape[1])
    # Only a column without zeros can lie far from zero, where implicit centring would lose its
    # digits. Shifting it outright fills nothing in.
    full = np.flatnonzero(counts == len(weights))
    shift[full] = values.data[values.indptr[full]]
    shifted = values if centred else values.copy()
    if full.size:
        shifted.data -= np.repeat(shift, counts)
    shifted.data *= root_weights[values.indices]
    means = root_weights @ shifted / total_weight
    squares = np.maximum(shifted.power(2).sum(axis=0) - total_weight * means**2, 0.0)
    sd = standard_deviations(squares, total_weight)
    if not centred:
        values.data *= root_weights[values.indices]
        means = shift = np.zeros_like(means)
        squares = values.power(2).sum(axis=0)
    return Design(SparseRows(values, root_weights, means), squares, shift + means, sd, total_weight)


def centre_in_place(values: Floats, weights: Floats) -> Floats:
    """Subtract the weighted mean along the first axis, and return that mean."""
    # Removing the first row first turns a constant column into exact zeros.
    first = values[0].copy()
    values -= first
    mean = weights @ values / weights.sum()
    values -= mean
    return first + mean


def column_squares(rows: Floats) -> Floats:
    """Return each column's sum of squares."""
    by_column = rows.flags.f_contiguous
    return np.vecdot(rows.T, rows.T) if by_column else np.einsum("ij,ij->j", rows, rows)


def standard_deviations(squares: Floats, total_weight: float) -> Floats:
    """Turn centred sums of squares into standard deviations; a constant column takes 1."""
    return np.where(squares > 0, np.sqrt(squares / total_weight), 1.0)


def gram_root(gram: Floats, noise: float = GRAM_NOISE) -> tuple[Floats, Indices]:
    """Factorise `gram` as `root.T @ root`, where `root` has full row rank.

    Returns `root`, shaped (rank, columns), and the columns that make it upper triangular.
    The rank does not depend on the columns' units.
    """
    norms = standard_deviations(gram.diagonal(), 1.0)
    factor, pivots, rank, _ = dpstrf(gram / np.outer(norms, norms), tol=noise)
    pivots = pivots.astype(np.intp) - 1
    root = np.empty((rank, len(gram)))
    root[:, pivots] = np.triu(factor[:rank])
    return root * norms, pivots[:rank]
