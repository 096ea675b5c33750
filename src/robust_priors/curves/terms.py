"""The bends and products that one fit uses, and the fitted curves that a model keeps."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.curves.basis import N_COSINES, Basis

# Rows expanded at a time, so that predicting never holds all of a large table's terms.
_BLOCK_ENTRIES = 2**21


class Terms(NamedTuple):
    """Columns of a design beyond the straight parts: the bends, order by order, then products."""

    bent: Indices  # (bent,): columns of X
    pairs: Indices  # (2, products): columns of X

    @property
    def n_bends(self) -> int:
        """The number of design columns that are bends."""
        return (1 + N_COSINES) * len(self.bent)

    def design(self, basis: Basis, X: Floats) -> Floats:
        """Return the terms' values: (rows, bends + products)."""
        bends = basis.bends(X, self.bent).transpose(1, 0, 2).reshape(len(X), self.n_bends)
        return np.hstack([bends, _products(basis, X, self.pairs)])


@dataclass(frozen=True)
class Curves:
    """What a curved model adds to its average slopes. Coefficients have responses first."""

    basis: Basis
    squash: Floats  # (responses, columns): of each column's first bend
    bent: Indices  # (bent,): the columns that have cosines too
    cosines: Floats  # (responses, cosines, bent)
    pairs: Indices  # (2, products)
    products: Floats  # (responses, products)

    @classmethod
    def straight(cls, basis: Basis, n_responses: int) -> "Curves":
        """Return the curves that add nothing."""
        none, squash = np.empty(0, np.intp), np.zeros((n_responses, len(basis.sd)))
        cosines = np.empty((n_responses, N_COSINES, 0))
        return cls(basis, squash, none, cosines, none.reshape(2, 0), cosines[:, 0])

    def __add__(self, other: "Curves") -> "Curves":
        """Add curves on the same basis."""
        bent, cosines = _merged([self.bent, other.bent], [self.cosines, other.cosines])
        n_columns = len(self.basis.sd)
        keys = [first * n_columns + second for first, second in (self.pairs, other.pairs)]
        pairs, products = _merged(keys, [self.products, other.products])
        pairs = np.array(np.divmod(pairs, n_columns))
        return Curves(self.basis, self.squash + other.squash, bent, cosines, pairs, products)

    def mixed(self, multiples: Floats) -> "Curves":
        """Return for each response a sum of `multiples` (responses, responses) of the curves."""
        return replace(
            self,
            squash=multiples @ self.squash,
            cosines=np.tensordot(multiples, self.cosines, 1),
            products=multiples @ self.products,
        )

    def linear_predictor(self, slopes: Floats, X: Floats) -> Floats:
        """Return the sum of all effects: (responses, rows)."""
        length = _BLOCK_ENTRIES // (X.shape[1] + self.cosines[0].size + self.pairs.size) + 1
        blocks = [X[start : start + length] for start in range(0, len(X), length)]
        return np.hstack(
            [
                slopes @ self.basis.held(block).T
                + self.bend_effects(block).sum(axis=2)
                + self.products @ _products(self.basis, block, self.pairs).T
                for block in blocks
            ]
        )

    def bend_effects(self, X: Floats) -> Floats:
        """Return how far each column's curve lies from its line: (responses, rows, columns)."""
        effects = np.zeros((len(self.squash), *X.shape))
        squashed = np.flatnonzero(self.squash.any(axis=0))
        effects[:, :, squashed] = self.basis.bends(X, squashed, 0) * self.squash[:, None, squashed]
        cosines = self.basis.bends(X, self.bent)[1:]
        effects[:, :, self.bent] += np.einsum("kij,rkj->rij", cosines, self.cosines)
        return effects

    def product_effects(self, X: Floats) -> Floats:
        """Return each pair's effect: (responses, rows, products)."""
        return _products(self.basis, X, self.pairs) * self.products[:, None]


def _merged(keys: list[Indices], values: list[Floats]) -> tuple[Indices, Floats]:
    """Return the distinct keys, and the values summed by key along their last axis."""
    distinct = np.union1d(*keys)
    sums = np.zeros((*values[0].shape[:-1], len(distinct)))
    for own, part in zip(keys, values, strict=True):
        sums[..., distinct.searchsorted(own)] += part
    return distinct, sums


def _products(basis: Basis, X: Floats, pairs: Indices) -> Floats:
    columns, positions = np.unique(pairs, return_inverse=True)
    factors, (first, second) = basis.factors(X, columns), positions.reshape(pairs.shape)
    return factors[:, first] * factors[:, second]
