"""A loss that is ready for Newton's method, and the choice of a method for a block of columns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from robust_priors._typing import Floats
from robust_priors.losses import Loss
from robust_priors.solvers.active_set import ActiveSet
from robust_priors.solvers.block import Block
from robust_priors.solvers.columns import DenseColumns, SparseColumns
from robust_priors.solvers.conjugate_gradients import ConjugateGradients
from robust_priors.solvers.coordinate_descent import CoordinateDescent
from robust_priors.solvers.newton import Method, Rule, newton_path
from robust_priors.solvers.objective import Objective
from robust_priors.solvers.path import Path, Stopping
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.sparse import SparseRows

# An active set is too large to factorise beyond this many columns and three times the rows, or
# beyond twice as many coordinates in several predictors.
_WIDEST_FACTOR = 1500
# Dense entries that stay in cache between two products, and the rows that a vector loop needs.
_BLOCK_ENTRIES, _BLOCK_ROWS = 65536, 512


class Model(NamedTuple):
    """A loss with everything that is fixed moved into its offset."""

    loss: Loss
    offset: Floats  # (predictors, rows)
    root_weights: Floats
    intercept: Floats  # (predictors,): held in the offset
    fit_intercept: bool  # whether a solver may add to it
    total_weight: float
    information: float  # the summed curvature without predictors
    unit: float = 1.0  # of the linear predictor, to which gaps are relative

    def solve(
        self, block: Block, penalty: Penalty, thetas: Floats, stopping: Stopping,
        start: Path | None = None,
    ) -> Path:  # fmt: skip
        """Solve at finite, decreasing thetas, from the last solution of `start` or from zero."""
        return Path.joined(list(self.follow(block, penalty, thetas, stopping, start)))

    def follow(
        self, block: Block, penalty: Penalty, thetas: Floats, stopping: Stopping,
        start: Path | None = None, *, stepwise: bool = False, passes_left: Floats | None = None,
    ) -> Iterator[Path]:  # fmt: skip
        """Yield the same in stretches, or theta by theta if `stepwise`.

        `passes_left` asks for conjugate gradients, and is their budget.
        """
        shape = len(self.offset), block.width
        # The intercept joins as a first coordinate, pinned at 0 if there is none.
        table, span = np.zeros((6, *shape)), np.inf if self.fit_intercept else 0.0
        l1, l2, lower, upper, mean_squares, x = table
        l1[:, 1:], l2[:, 1:], lower[:, 1:], upper[:, 1:] = penalty
        lower[:, 0], upper[:, 0], mean_squares[:, 0] = -span, span, 1.0
        mean_squares[:, 1:] = block.squares / self.total_weight
        if not mean_squares.all():
            table[2:4, mean_squares == 0] = 0.0
        if start is not None:
            x[:, 0], x[:, 1:] = start.intercept[-1] - self.intercept, start.coef[-1]
        flat = table.reshape(6, -1)
        kinked = not penalty.is_ridge
        if kinked and not (block.is_sparse or _is_factorisable(shape, len(self.root_weights))):
            values = scipy.sparse.csc_array(block.columns[0, 1:].T)
            block = Block(
                SparseRows(values, self.root_weights, np.zeros(shape[1] - 1)), block.squares
            )
        objective = Objective(
            SparseColumns.of(block.columns) if block.is_sparse else DenseColumns(block.columns),
            self.loss, self.offset, self.root_weights, Penalty(*flat[:4]), flat[4],
            self.information, self.loss.is_quadratic, self._block_rows(block),
        )  # fmt: skip
        method: Method
        if kinked:
            method = (CoordinateDescent if block.is_sparse else ActiveSet).of(objective)
        elif block.is_sparse or passes_left is not None:
            collinear = stopping.collinear and not block.orthogonal
            method = ConjugateGradients.of(
                objective, stopping.tol, passes_left, collinear=collinear
            )
        else:
            method = ActiveSet.of(objective)
        rule = Rule.of(
            stopping, self.unit, self.information, may_separate=not (l1 + l2)[:, 1:].all(),
            steps_ahead=isinstance(method, ActiveSet),
        )  # fmt: skip
        for found in newton_path(objective, method, thetas, flat[5], rule, kinked, stepwise):
            solutions = found.x.reshape(-1, *shape)
            intercept = solutions[..., 0] + self.intercept
            yield Path(
                solutions[..., 1:], intercept, found.n_iter, found.gap / self.unit, found.status
            )

    def _block_rows(self, block: Block) -> int:
        if block.is_sparse or self.loss.couples_rows:
            return len(self.root_weights)
        return max(_BLOCK_ENTRIES // block.width // _BLOCK_ROWS, 1) * _BLOCK_ROWS


def _is_factorisable(shape: tuple[int, int], n_rows: int) -> bool:
    n_predictors, width = shape
    few_active = n_predictors == 1 or n_predictors * min(width, n_rows) <= 2 * _WIDEST_FACTOR
    return few_active and width <= max(_WIDEST_FACTOR, 3 * n_rows)
