"""Paths with an L1 term, bounds or sparse columns, solved on working sets.

Most columns of a wide table never leave the centre. So a stretch of the path is solved on the
columns that are closest to leaving, and then one matrix product checks all the others at all
of its thetas. The path goes on from the first theta at which one of them should have left.
"""

from typing import Any

import numpy as np
import scipy.sparse

from robust_priors._caching import cached_property
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.solvers.active_set import active_set_path
from robust_priors.solvers.derivatives import Responses
from robust_priors.solvers.descent import descent_path
from robust_priors.solvers.design import Design, stack, standard_deviations
from robust_priors.solvers.families import Family
from robust_priors.solvers.path import SEPARATED, Path, Solutions, Stopping, thetas_per_call
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.sparse import SparseRows

# Thetas in a stretch. The columns at the centre that join it: at least, and for each that is off.
_STRETCH = 25
_FEWEST_CANDIDATES = 256
_CANDIDATES_PER_MOVER = 2.0
# The same for sparse columns, which join if their slope is within this share of leaving.
_SPARSE_STRETCH = 8
_SPARSE_MARGIN = 0.75
# A larger fall from one theta to the next is taken in several steps.
_LARGEST_FALL = 0.5
# A block is too wide to factorise beyond this many columns and three times its rows.
_WIDEST_FACTOR = 1500


class ElasticNet:
    """One response, whose offset already holds the centre, with one penalty.

    It also holds the intercept `level`, to which the solver adds if `fit_intercept`.
    """

    def __init__(
        self,
        design: Design,
        responses: Responses,
        penalty: Penalty,
        level: float,
        fit_intercept: bool,
        stopping: Stopping,
    ) -> None:
        self._design, self._responses, self._penalty = design, responses, penalty
        self._level, self._fit_intercept, self._stopping = level, fit_intercept, stopping
        self._rest = penalty.rest
        self._reach = np.sqrt(design.squares * design.total_weight)
        self._seen = (design.squares > 0) & (penalty.lower < penalty.upper)
        self._sticky = self._seen & (penalty.l1 > 0) & (self._rest == 0)

    @cached_property
    def largest_theta(self) -> float:
        """The theta below which a column with an L1 term first leaves the centre."""
        return float(self._first_pulls.max())

    def path(self, thetas: Floats) -> Path:
        """Return the distances from the centre, at thetas from 0 to inf in any order."""
        top = self.largest_theta
        falling = _with_steps(np.append(np.inf, thetas), top)
        # Without these, nothing moves above the largest theta.
        smooth = self._seen & ~self._sticky & (self._penalty.l1 + self._penalty.l2 > 0)
        n_still = np.count_nonzero(falling >= (np.inf if smooth.any() else top))
        whole = Path.empty(len(falling), len(self._rest))
        whole.put(slice(n_still), self._at_rest)
        self._follow(falling[n_still:], whole.take(slice(n_still - 1, None)))
        # Unpenalised columns that separate the classes do so at every theta.
        if whole.status[0] == SEPARATED:
            whole.status[:] = SEPARATED
        whole.level[:] += self._level
        last = slice(max(len(falling) - len(thetas), 0), None)
        in_order = np.array_equal(falling[last], thetas)
        return whole.take(last if in_order else (-falling).searchsorted(-thetas))

    @cached_property
    def _at_rest(self) -> Path:
        """The solution at an infinite theta."""
        start = Path.empty(1, len(self._rest))
        start.coef[0] = self._rest
        free = np.flatnonzero(self._seen & (self._penalty.l1 + self._penalty.l2 == 0))
        if free.size or self._fit_intercept:
            self._solve(free, np.zeros(1), start.coef[0], start.level[0], start)
        return start

    @cached_property
    def _first_pulls(self) -> Floats:
        """The theta below which each column would be the first to leave the centre."""
        return self._pulls(self._residuals(self._at_rest) @ self._design.rows, 1.0)[0]

    def _follow(self, thetas: Floats, whole: Path) -> None:
        """Fill in `whole`, whose first entry is the solution above all `thetas`."""
        always = self._seen & ~self._sticky
        sparse = isinstance(self._design.rows, SparseRows)
        longest = _SPARSE_STRETCH if sparse else _STRETCH
        done, closeness, kept = 0, self._first_pulls / (self.largest_theta or 1.0), always
        while done < len(thetas):
            kept = kept | self._seen & (whole.coef[done] != 0)
            if sparse:
                # Sparse columns overlap so little that their slopes hardly change in a stretch.
                ahead = thetas[done : done + longest]
                kept |= closeness > _SPARSE_MARGIN * ahead[-1] / max(ahead[0], np.finfo(float).tiny)
            working = self._working_set(kept, closeness, 0 if sparse else _CANDIDATES_PER_MOVER)
            complete = len(working) == np.count_nonzero(self._seen)
            length = thetas_per_call(len(working) * len(self._responses.y))
            stretch = thetas[done : done + (length if complete else longest)]
            part = whole.take(slice(done + 1, done + 1 + len(stretch)))
            self._solve(working, stretch, whole.coef[done], whole.level[done], part)
            n_optimal = len(stretch)
            if not complete:
                n_optimal, closeness = self._check(part, stretch, working)
            done, kept = done + n_optimal, always.copy()
            # A working set that only grows must succeed in the end.
            kept[working] |= n_optimal == 0

    def _working_set(self, kept: Flags, closeness: Floats, growth: float) -> Indices:
        n_new = max(int(growth * np.count_nonzero(kept)), _FEWEST_CANDIDATES)
        others = np.flatnonzero(self._seen & ~kept)
        if len(others) <= n_new:
            return np.flatnonzero(self._seen)
        chosen = kept.copy()
        chosen[others[np.argpartition(-closeness[others], n_new)[:n_new]]] = True
        return np.flatnonzero(chosen)

    def _check(self, part: Path, thetas: Floats, working: Indices) -> tuple[int, Floats]:
        """Count the leading optimal solutions, and say how near to leaving each column gets."""
        residuals = self._residuals(part)
        sizes = np.maximum(np.linalg.norm(residuals, axis=1), np.finfo(float).tiny)
        screen, units = self._screen
        pulls = self._pulls((residuals / sizes[:, None]).astype(screen.dtype) @ screen, units)
        pulls *= (sizes / np.maximum(thetas, 1e-12 * (self.largest_theta or 1.0)))[:, None]
        inside = pulls[:, working]
        pulls[:, working] = 0
        n_optimal = int(np.append(pulls.max(axis=1) > 1, True).argmax())
        pulls[:, working] = inside
        return n_optimal, pulls[min(n_optimal, len(thetas) - 1) :].max(axis=0)

    @cached_property
    def _screen(self) -> tuple[Any, Floats | float]:
        """The columns to check against, and their units.

        Single precision halves the time of the check, and errs by less than its tolerance.
        """
        rows = self._design.rows
        if isinstance(rows, SparseRows):
            return rows, 1.0
        norms = standard_deviations(self._design.squares, 1.0)
        return np.multiply(rows, 1 / norms, out=np.empty(rows.shape, "f4")), norms

    def _residuals(self, part: Path) -> Floats:
        """Return the weighted residuals: (thetas, rows)."""
        family, y, offset, root_weights = self._responses
        movers = np.flatnonzero(part.coef.any(axis=0))
        eta = offset + part.level[:, None]
        if movers.size:
            eta += (self._design.rows[:, movers] @ part.coef[:, movers].T).T / root_weights
        return (y - Family(family).mean(eta)) * root_weights

    def _pulls(self, downhill: Floats, units: Floats | float) -> Floats:
        """Turn slopes, in `units`, into the thetas below which the columns leave the centre."""
        l1, _, lower, upper = self._penalty
        leverage = np.divide(units, l1, out=np.zeros_like(l1), where=self._sticky)
        if lower.all() and upper.all():
            return np.abs(downhill) * leverage
        return np.maximum(downhill * (upper > 0), -downhill * (lower < 0)) * leverage

    def _solve(
        self, working: Indices, thetas: Floats, coef: Floats, level: float, out: Path
    ) -> None:
        """Solve on the `working` columns from one solution, with the others at rest."""
        design, responses, stopping = self._design, self._responses, self._stopping
        outside = self._rest.copy()
        outside[working] = 0
        if outside.any():
            fixed = design.rows @ outside / responses.root_weights
            responses = responses._replace(offset=responses.offset + fixed)
        # The intercept joins as a first column, pinned at 0 if there is none.
        span = np.inf if self._fit_intercept else 0.0
        table = np.empty((6, 1 + len(working)))
        table[:, 0] = 0.0, 0.0, -span, span, design.total_weight, level
        for row, values in zip(table, (*self._penalty, self._reach, coef), strict=True):
            row[1:] = values[working]
        penalty, reach, start = Penalty(*table[:4]), table[4], table[5]

        block = design.rows[:, working] if len(working) < len(coef) else design.rows
        found = Solutions(np.empty((len(thetas), len(start))), out.n_iter, out.status)
        if _factorisable(block):
            columns = self._columns(block)
            active_set_path(columns, responses, penalty, reach, thetas, start, stopping, found)
        else:
            # Its intercept is the one at zero columns, where the sparse ones are not centred.
            sparse = isinstance(block, SparseRows)
            origin = block.origin if sparse else np.zeros(len(working))
            start[0] -= origin @ start[1:]
            columns = block.values if sparse else scipy.sparse.csc_array(block)
            descent_path(columns, responses, penalty, reach, thetas, start, stopping, found)
            found.x[:, 0] += found.x[:, 1:] @ origin
        out.coef[:] = self._rest
        out.coef[:, working], out.level[:] = found.x[:, 1:], found.x[:, 0]

    def _columns(self, block: Floats | SparseRows) -> Floats:
        """Return the intercept's column above `block.T`."""
        # A dense Gaussian problem has other root weights, but its intercept is pinned at 0.
        if block is self._design.rows and self._design.stacked is not None:
            return self._design.stacked
        dense = block.dense() if isinstance(block, SparseRows) else block
        return stack(self._responses.root_weights, dense)


def _factorisable(block: Floats | SparseRows) -> bool:
    n_rows, width = block.shape
    small = not isinstance(block, SparseRows) or block.is_small
    return small and width <= max(_WIDEST_FACTOR, 3 * n_rows)


def _with_steps(thetas: Floats, top: float) -> Floats:
    """Return the distinct thetas, decreasing, with steps in each long fall below `top`."""
    thetas = -np.unique(-thetas)
    above = np.minimum(np.append(top, thetas[:-1]), top)
    steep = np.flatnonzero((thetas < _LARGEST_FALL * above) & (thetas > 0))
    if not steep.size:
        return thetas
    steps = [above[i] * _LARGEST_FALL ** np.arange(1, 30) for i in steep]
    steps = [values[values > thetas[i]] for i, values in zip(steep, steps, strict=True)]
    return -np.unique(-np.concatenate([thetas, *steps]))
