"""Paths with an L1 term or bounds, solved on working sets.

Most columns of a wide table never leave the centre. So a stretch of the path is solved on the
columns that are closest to leaving, and then one matrix product checks all the others at all
of its thetas. The path goes on from the first theta at which one of them should have left.
"""

import numpy as np

from robust_priors._caching import cached_property
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.solvers.block import Block
from robust_priors.solvers.design import Design
from robust_priors.solvers.model import Model
from robust_priors.solvers.objective import residuals
from robust_priors.solvers.path import Path, Status, Stopping
from robust_priors.solvers.penalty import Penalty

# Thetas in a stretch.
_STRETCH = 20
# A stretch takes in at least this many columns that are still at the centre, and at least this
# many for each one that has left it.
_FEWEST_CANDIDATES, _CANDIDATES_PER_ACTIVE = 160, 1.3
# Sparse columns get shorter stretches, and join if their gradient is within this share of leaving.
_SPARSE_STRETCH, _SPARSE_MARGIN = 8, 0.75
# A larger fall from one theta to the next is taken in several steps.
_LARGEST_FALL = 0.5


class WorkingSets:
    """One model, whose offset already holds the centre, with one penalty."""

    def __init__(self, design: Design, model: Model, penalty: Penalty, stopping: Stopping) -> None:
        self._design, self._model, self._penalty, self._stopping = design, model, penalty, stopping
        self._rest = penalty.rest
        # These masks are (predictors, columns). A column is in a working set for all predictors.
        self._movable = (design.squares > 0) & (penalty.lower < penalty.upper)
        self._at_kink = self._movable & (penalty.l1 > 0) & (self._rest == 0)
        self._usable = self._movable.any(axis=0)

    @cached_property
    def largest_theta(self) -> float:
        """The theta below which a column with an L1 term first leaves the centre."""
        return float(self._first_entries.max())

    def path(self, thetas: Floats) -> Path:
        """Return the distances from the centre at decreasing thetas, from inf to 0."""
        top, (l1, l2, *_) = self.largest_theta, self._penalty
        falling = _with_steps(np.append(np.inf, thetas), top)
        # Without these, nothing moves above the largest theta.
        smooth = self._movable & ~self._at_kink & (l1 + l2 > 0)
        n_still = np.count_nonzero(falling >= (np.inf if smooth.any() else top))
        whole = Path.exact(np.zeros((len(falling), *l1.shape)), self._model.intercept)
        whole.put(slice(n_still), self._at_rest)
        self._follow(falling[n_still:], whole.take(slice(n_still - 1, None)))
        # Unpenalised columns that separate the classes do so at every theta.
        if whole.status[0] == Status.SEPARATED:
            whole.status[:] = Status.SEPARATED
        if len(l1) > 1:
            flat = np.flatnonzero(whole.coef.any(axis=(0, 1)) & ~l2.any(axis=0))
            coef = whole.coef[..., flat]
            weights, _, lower, upper = self._penalty.take(flat)
            self._model.loss.identify(coef, weights, (lower, upper))
            whole.coef[..., flat] = coef
        last = slice(max(len(falling) - len(thetas), 0), None)
        in_order = np.array_equal(falling[last], thetas)
        return whole.take(last if in_order else (-falling).searchsorted(-thetas))

    @cached_property
    def _at_rest(self) -> Path:
        """The solution at an infinite theta."""
        start = Path.exact(self._rest[None].copy(), self._model.intercept)
        unpenalised = self._movable & (self._penalty.l1 + self._penalty.l2 == 0)
        free = np.flatnonzero(unpenalised.any(axis=0))
        # Beside a constant offset, the model's first intercept is the best one already.
        uneven = self._rest.any() or np.ptp(self._model.offset, axis=1).any()
        if free.size or (self._model.fit_intercept and uneven):
            self._solve(free, np.zeros(1), start, start)
        return start

    @cached_property
    def _first_entries(self) -> Floats:
        """The theta below which each column would be the first to leave the centre."""
        return self._entry_thetas(self._at_rest)[0]

    def _follow(self, thetas: Floats, whole: Path) -> None:
        """Fill in `whole`, whose first entry is the solution above all `thetas`."""
        always, sparse = (self._movable & ~self._at_kink).any(axis=0), self._design.is_sparse
        longest = _SPARSE_STRETCH if sparse else _STRETCH
        done, closeness, kept = 0, self._first_entries / (self.largest_theta or 1.0), always
        while done < len(thetas):
            kept = kept | self._usable & whole.coef[done].any(axis=0)
            if sparse:
                # Sparse columns overlap so little that their gradients hardly change in a stretch.
                ahead = thetas[done : done + longest]
                kept |= closeness > _SPARSE_MARGIN * ahead[-1] / max(ahead[0], np.finfo(float).tiny)
            working = self._working_set(kept, closeness, 0 if sparse else _CANDIDATES_PER_ACTIVE)
            complete = len(working) == np.count_nonzero(self._usable)
            stretch = thetas[done : None if complete else done + longest]
            part = whole.take(slice(done + 1, done + 1 + len(stretch)))
            self._solve(working, stretch, whole.take(slice(done, done + 1)), part)
            n_optimal = len(stretch)
            if not complete:
                n_optimal, closeness = self._check(part, stretch, working)
            done, kept = done + n_optimal, always.copy()
            # A working set that only grows must succeed in the end.
            kept[working] |= n_optimal == 0

    def _working_set(self, kept: Flags, closeness: Floats, growth: float) -> Indices:
        n_new = max(int(growth * np.count_nonzero(kept)), _FEWEST_CANDIDATES)
        others = np.flatnonzero(self._usable & ~kept)
        if len(others) <= n_new:
            return np.flatnonzero(self._usable)
        chosen = kept.copy()
        chosen[others[np.argpartition(-closeness[others], n_new)[:n_new]]] = True
        return np.flatnonzero(chosen)

    def _check(self, part: Path, thetas: Floats, working: Indices) -> tuple[int, Floats]:
        """Count the leading optimal solutions, and say how near to leaving each column gets."""
        closeness = self._entry_thetas(part)
        closeness /= np.maximum(thetas, 1e-12 * (self.largest_theta or 1.0))[:, None]
        inside = closeness[:, working]
        closeness[:, working] = 0
        n_optimal = int(np.append(closeness.max(axis=1) > 1, True).argmax())
        closeness[:, working] = inside
        return n_optimal, closeness[min(n_optimal, len(thetas) - 1) :].max(axis=0)

    def _entry_thetas(self, part: Path) -> Floats:
        """Return the theta below which each column would leave the centre: (solutions, columns)."""
        model, rows, (l1, _, lower, upper) = self._model, self._design.rows, self._penalty
        eta = model.offset + (part.intercept - model.intercept)[..., None]
        if (moved := np.flatnonzero(part.coef.any(axis=(0, 1)))).size:
            scores = rows[:, moved] @ part.coef[..., moved].reshape(-1, len(moved)).T
            eta += scores.T.reshape(eta.shape) / model.root_weights
        weighted = residuals(model.loss, eta) * model.root_weights
        downhill = (weighted.reshape(-1, eta.shape[-1]) @ rows).reshape(part.coef.shape)
        if lower.all() and upper.all():
            np.abs(downhill, out=downhill)
        else:
            downhill = np.maximum(downhill * (upper > 0), -downhill * (lower < 0))
        downhill *= np.divide(1, l1, out=np.zeros_like(l1), where=self._at_kink)
        return downhill[:, 0] if len(l1) == 1 else downhill.max(axis=1)

    def _solve(self, working: Indices, thetas: Floats, start: Path, out: Path) -> None:
        """Solve on the `working` columns from one solution, with the others at rest."""
        design, model, outside = self._design, self._model, self._rest.copy()
        outside[:, working] = 0
        if outside.any():
            model = model._replace(
                offset=model.offset + design.scores(outside) / model.root_weights
            )
        if len(working) < len(design.squares):
            block = Block.of(model.root_weights, design.rows[:, working], design.squares[working])
        else:
            block = design.block
        start = start._replace(coef=start.coef[..., working])
        found = model.solve(block, self._penalty.take(working), thetas, self._stopping, start)
        out.coef[:] = self._rest
        out.coef[..., working] = found.coef
        out.intercept[:], out.n_iter[:], out.gap[:], out.status[:] = found[1:]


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
