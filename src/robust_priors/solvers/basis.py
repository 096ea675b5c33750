"""One factorisation that serves every theta, centre and response of a ridge problem.

For a matrix `rows` (m, p) and the penalty `theta / 2 * sum_j (d_j / spread_j)**2`, a
change of variables `d = to_coef(a)` makes `rows @ d` equal to `vectors @ a`, with
orthonormal `vectors`, and the penalty equal to `theta / 2 * sum_k a_k**2 / eigenvalues_k`.
Directions that `rows` cannot see are left out, so `d` is exactly zero along them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from robust_priors._messages import InputError
from robust_priors._typing import Flags, Floats
from robust_priors.solvers.design import GRAM_NOISE, WELL_RESOLVED, column_squares, gram_root

# Column sums of squares within this ratio cannot pass a real direction off as rounding.
_EVEN_COLUMNS = 1e-2
# An SVD's rounding error for each root of a column, as a share of the largest singular value.
_SVD_NOISE = 2e-15
# A nearly square matrix has tiny singular values by its shape alone. If it is large, an SVD takes
# several times as long as a Gram matrix does, for digits that matter only at a theta near 0.
_NEARLY_SQUARE, _LARGE_SQUARE = 0.9, 200
# Columns scaled at a time, so that a wide matrix is never copied whole.
_BLOCK_COLUMNS = 512


@dataclass(frozen=True)
class RidgeBasis:
    """Coordinates in which both the squared error and the ridge penalty are diagonal."""

    vectors: Floats  # (m, rank): the unpenalised directions, then the penalised ones
    eigenvalues: Floats  # one for each penalised direction
    to_coef: Callable[[Floats], Floats]  # (k, rank) -> (k, p)

    @property
    def n_free(self) -> int:
        """The number of unpenalised directions."""
        return int(self.vectors.shape[1] - self.eigenvalues.size)

    def shrinkage(self, thetas: Floats) -> Floats:
        """Return the share of each least-squares coordinate that ridge keeps: (thetas, rank)."""
        kept = np.ones((len(thetas), self.vectors.shape[1]))
        kept[:, self.n_free :] = self.eigenvalues / (self.eigenvalues + thetas[:, None])
        return kept


def ridge_basis(rows: Floats, prior_scale: Floats) -> RidgeBasis:
    """Factorise `rows` for a diagonal penalty; an infinite `prior_scale` marks a free column."""
    free = np.isinf(prior_scale)
    squares = column_squares(rows)
    if not free.any():
        return _penalised_basis(rows, prior_scale, squares)

    unit_scale = np.divide(1, np.sqrt(squares), out=np.zeros(len(free)), where=squares > 0)
    head = _penalised_basis(rows[:, free], unit_scale[free], squares[free])
    overlap = head.vectors.T @ rows  # (n_free, p)
    remainder = head.vectors @ -overlap
    remainder += rows
    tail = _penalised_basis(remainder, np.where(free, 0.0, prior_scale), squares)
    n_free = len(overlap)

    def to_coef(coordinates: Floats) -> Floats:
        coef = tail.to_coef(coordinates[:, n_free:])
        coef[:, free] = head.to_coef(coordinates[:, :n_free] - coef @ overlap.T)
        return coef

    return RidgeBasis(np.hstack([head.vectors, tail.vectors]), tail.eigenvalues, to_coef)


@dataclass(frozen=True)
class MatrixPenalty:
    """The penalty `theta / 2 * d' F d`, as a diagonal one in the variables `rotation^-1 d`."""

    rotation: Floats  # (p, p)
    prior_scale: Floats  # (p,)

    @classmethod
    def of(cls, matrix: Floats) -> "MatrixPenalty":
        """Diagonalise a symmetric matrix, or raise if it is not positive semidefinite."""
        diagonal = np.abs(matrix.diagonal())
        norms = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        values, vectors = np.linalg.eigh(matrix / np.outer(norms, norms))
        if values[0] < -np.sqrt(GRAM_NOISE):
            raise InputError(
                "A penalty_factor matrix must be positive semidefinite, "
                "but this one has a negative eigenvalue."
            )
        penalised = values > GRAM_NOISE * values[-1]
        prior_scale = np.full(len(values), np.inf)
        prior_scale[penalised] = values[penalised] ** -0.5
        return cls(vectors / norms[:, None], prior_scale)

    def basis(self, rows: Floats) -> RidgeBasis:
        """Factorise `rows` for this penalty."""
        rotated = ridge_basis(rows @ self.rotation, self.prior_scale)
        return RidgeBasis(
            rotated.vectors, rotated.eigenvalues, lambda a: rotated.to_coef(a) @ self.rotation.T
        )


def _penalised_basis(rows: Floats, prior_scale: Floats, squares: Floats) -> RidgeBasis:
    """Take the fast route through a Gram matrix where it is accurate, else an SVD.

    `squares` are the columns' sums of squares before any projection: they set the size
    of the rounding error.
    """
    sizes = squares * prior_scale**2
    largest = sizes.max()
    if largest == 0:
        return RidgeBasis(rows[:, :0], sizes[:0], lambda a: np.zeros((len(a), len(prior_scale))))

    shorter, longer = sorted(rows.shape)
    even = sizes[sizes > 0].min() >= _EVEN_COLUMNS * largest
    square = even and shorter > _LARGE_SQUARE and shorter > _NEARLY_SQUARE * longer
    wide = square or rows.shape[1] > rows.shape[0]
    if wide and not even:
        # No more columns than there are rows can stand far above the rest.
        heavy = sizes > np.partition(sizes, -len(rows))[-len(rows)] / np.sqrt(_EVEN_COLUMNS)
        if heavy.any() and sizes[~heavy].sum() < WELL_RESOLVED * len(rows) * largest:
            return _graded_basis(rows, prior_scale, squares, heavy)
    gram = None if wide else rows.T @ rows
    if gram is not None and sizes[sizes > 0].min() < WELL_RESOLVED * largest:
        return _tall_svd_basis(rows, gram, prior_scale, svd_noise(rows) * np.sqrt(sizes.sum()))
    values, vectors = np.linalg.eigh(
        row_products(rows, prior_scale)
        if gram is None
        else gram * prior_scale * prior_scale[:, None]
    )
    top = max(values[-1], largest)
    n_small = int(values.searchsorted((GRAM_NOISE if square else WELL_RESOLVED) * top))
    if n_small and (values[n_small - 1] > GRAM_NOISE * top or not even):
        noise = svd_noise(rows) * np.sqrt(top)
        if gram is None:
            return _wide_svd_basis(rows, prior_scale, noise)
        return _tall_svd_basis(rows, gram, prior_scale, noise)

    values, vectors = values[n_small:], vectors[:, n_small:]
    if wide:
        return _chained(
            np.ascontiguousarray(vectors), values, (vectors / values).T, rows, prior_scale**2
        )
    return _loaded(rows, values, vectors * prior_scale[:, None] / np.sqrt(values))


def row_products(rows: Floats, prior_scale: Floats) -> Floats:
    """Return the inner products of the rows of `rows * prior_scale`."""
    if prior_scale.min() == prior_scale.max():
        return rows @ rows.T * prior_scale[0] ** 2
    kernel = np.zeros((len(rows), len(rows)))
    for start in range(0, len(prior_scale), _BLOCK_COLUMNS):
        columns = slice(start, start + _BLOCK_COLUMNS)
        block = rows[:, columns] * prior_scale[columns]
        kernel += block @ block.T
    return kernel


def _tall_svd_basis(rows: Floats, gram: Floats, prior_scale: Floats, noise: float) -> RidgeBasis:
    scaled = gram_root(gram)[0] * prior_scale
    # Small singular values keep their digits when the large columns come first.
    order = np.argsort(-column_squares(scaled))
    _, singular, right = np.linalg.svd(scaled[:, order], full_matrices=False)
    kept = singular > noise
    loadings = np.empty((len(prior_scale), int(kept.sum())))
    loadings[order] = right[kept].T / singular[kept]
    loadings[~rows.any(axis=0)] = 0
    return _loaded(rows, singular[kept] ** 2, loadings * prior_scale[:, None])


def _wide_svd_basis(rows: Floats, prior_scale: Floats, noise: float) -> RidgeBasis:
    orthonormal, triangle = scipy.linalg.qr(
        (rows * prior_scale).T, mode="economic", overwrite_a=True, check_finite=False
    )
    left, singular, right = np.linalg.svd(triangle.T)
    kept = singular > noise
    return _chained(
        np.ascontiguousarray(left[:, kept]),
        singular[kept] ** 2,
        right[kept] / singular[kept, None],
        orthonormal.T,
        prior_scale * rows.any(axis=0),
    )


def _graded_basis(rows: Floats, prior_scale: Floats, squares: Floats, heavy: Flags) -> RidgeBasis:
    """Compress the many light columns on their own, where the few heavy ones cannot swamp them."""
    light = _penalised_basis(rows, np.where(heavy, 0.0, prior_scale), squares)
    lengths = np.sqrt(light.eigenvalues)
    sizes = squares * prior_scale**2
    # Small singular values keep their digits when the large columns come first.
    first = np.argsort(-sizes)[: np.count_nonzero(heavy)]
    joined = np.hstack([rows[:, first] * prior_scale[first], light.vectors * lengths])
    left, singular, right = np.linalg.svd(joined, full_matrices=False)
    kept = singular > svd_noise(rows) * max(singular[0], np.sqrt(sizes.max()))
    loadings = right[kept] / singular[kept, None]

    def to_coef(coordinates: Floats) -> Floats:
        scaled = coordinates @ loadings
        coef = light.to_coef(scaled[:, len(first) :] * lengths)
        coef[:, first] = scaled[:, : len(first)] * prior_scale[first]
        return coef

    return RidgeBasis(left[:, kept], singular[kept] ** 2, to_coef)


def svd_noise(rows: Floats) -> float:
    """Return the share of the largest singular value below which there is only rounding error."""
    return float(_SVD_NOISE * np.sqrt(max(rows.shape[1], 10)))


def _loaded(rows: Floats, eigenvalues: Floats, loadings: Floats) -> RidgeBasis:
    """Return the basis whose coordinates map to coefficients by `loadings` (p, rank)."""
    return RidgeBasis(rows @ loadings, eigenvalues, lambda a: a @ loadings.T)


def _chained(
    vectors: Floats, eigenvalues: Floats, mixing: Floats, carrier: Floats, scale: Floats
) -> RidgeBasis:
    """Return a basis whose loadings, as large as a wide X, stay a product of factors."""

    def to_coef(coordinates: Floats) -> Floats:
        coef = (coordinates @ mixing) @ carrier
        coef *= scale
        return coef

    return RidgeBasis(vectors, eigenvalues, to_coef)
