"""The least-squares problems of all folds at once, as views of that of all rows.

Every array has a first axis of folds, and then one that targets broadcast along. That is as much as
priors need in order to be learned.
"""

from dataclasses import dataclass, field

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.solvers.design import GRAM_NOISE, Design
from robust_priors.solvers.least_squares import LeastSquares

# Entries of X squared at a time, so that a large table is never copied whole.
_BLOCK_ENTRIES = 2**18


@dataclass(frozen=True)
class _Designs(Design):
    """`rows` stay those of the whole table. A residual that is 0 in held-out rows cannot tell."""

    is_trained: Floats = field(kw_only=True)  # (folds, 1, rows): 0 for a held-out row, else 1
    unit: Floats = field(kw_only=True)  # (folds, 1, rows): the intercept's column, of length 1

    def scores(self, coef: Floats) -> Floats:
        flat = coef.reshape(-1, coef.shape[-1]) @ self.rows.T
        return _centred(flat.reshape(*coef.shape[:-1], -1), self.is_trained, self.unit)


def stacked_problem(whole: LeastSquares, weights: Floats, tests: list[Indices]) -> LeastSquares:
    """Return the problems without each of the `tests`. `whole` is dense and uncompressed."""
    rows, is_trained = whole.design.rows, np.ones((len(tests), len(weights)))
    for fold, test in enumerate(tests):
        is_trained[fold, test] = 0.0
    total_weight = (is_trained @ weights)[:, None]
    unit = is_trained * np.sqrt(weights / total_weight)
    length = _BLOCK_ENTRIES // len(rows) + 1
    blocks = (rows[:, start : start + length] for start in range(0, rows.shape[1], length))
    uncentred = np.concatenate([is_trained @ np.square(block) for block in blocks], axis=1)
    squares = uncentred - np.square(unit @ rows)
    # What the subtraction leaves of a column that is constant in a fold is rounding error.
    is_constant = squares <= 100 * GRAM_NOISE * uncentred
    squares[is_constant] = 0.0
    sd = np.sqrt(squares / total_weight) + is_constant
    is_trained, unit = is_trained[:, None], unit[:, None]
    design = _Designs(
        rows, squares[:, None], whole.design.origin, sd[:, None], total_weight,  # type: ignore[arg-type]
        is_trained=is_trained, unit=unit,
    )  # fmt: skip
    return LeastSquares(design, _centred(whole.residual, is_trained, unit), whole.intercept)


def _centred(values: Floats, is_trained: Floats, unit: Floats) -> Floats:
    centred = values - np.vecdot(values, unit)[..., None] * unit
    centred *= is_trained
    return centred
