"""A ridge path by Newton's method: on the columns as they are, or in a factorisation's basis."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial

import numpy as np

from robust_priors._typing import Floats
from robust_priors.solvers.block import Block, stack
from robust_priors.solvers.model import Model
from robust_priors.solvers.path import Enough, Path, Status, Stopping
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.ridge import Ridge

# Passes over the rows that conjugate gradients usually need: to start, and for each theta.
_FIRST_PASSES, _PASSES_PER_THETA = 20, 5
# And for a single theta on more columns than rows, where no path leads up to it.
_COLD_WIDE_PASSES = 300
# Beyond this many coordinates, conjugate gradients usually cost less than factorising each step.
_MANY_COORDINATES, _MANY_ORTHOGONAL = 128, 48


def ridge_path(
    model: Model, ridges: Sequence[Ridge], thetas: Floats, stopping: Stopping, enough: Enough | None
) -> Path:
    """Return the distances from the centre at decreasing thetas, with a ridge for each predictor.

    If `enough` ends the path, it is shorter than `thetas`.
    """
    n_infinite, parts = np.count_nonzero(thetas == np.inf), []
    at_prior = _at_prior(model, ridges, stopping) if n_infinite or ridges[0].n_free else None
    if at_prior is not None and n_infinite:
        parts.append(at_prior if n_infinite == 1 else at_prior.take(np.zeros(n_infinite, np.intp)))
        if enough:
            enough(parts[0])
    for part in _stretches(model, ridges, thetas[n_infinite:], stopping, stepwise=bool(enough)):
        parts.append(part)
        if enough and enough(part):
            break
    path = Path.joined(parts)
    # Above theta 0 only unpenalised columns can separate the classes, and then at every theta.
    if at_prior is not None and at_prior.status[0] == Status.SEPARATED:
        path.status[:] = Status.SEPARATED
    elif thetas[-1] > 0:
        path.status[path.status == Status.SEPARATED] = Status.ROUNDING
    return path


def unpenalised_fit(model: Model, block: Block, stopping: Stopping) -> Path:
    """Fit some columns without a penalty."""
    path = model.solve(block, Penalty.ridge(0.0), np.zeros(1), stopping)
    # Predictors with columns of their own cannot trade a coefficient between them.
    if block.is_sparse or len(block.columns) == 1:
        _identify(model, path.coef)
    return path


def _at_prior(model: Model, ridges: Sequence[Ridge], stopping: Stopping) -> Path:
    """Solve at an infinite theta, where only the intercept and the free columns move."""
    ridge, design = ridges[0], ridges[0].design
    coef = np.zeros((1, len(ridges), len(design.squares)))
    if ridge.n_free and not design.is_sparse:
        basis = ridge.basis
        path = unpenalised_fit(
            model, Block.of(model.root_weights, basis.vectors[:, : basis.n_free], 1.0), stopping
        )
        padding = (0, 0), (0, len(basis.eigenvalues))
        return path._replace(coef=basis.to_coef(np.pad(path.coef[0], padding))[None])
    free = np.flatnonzero(ridge.l2 == 0) if ridge.n_free else np.empty(0, np.intp)
    rows = design.rows[:, free] if free.size else np.empty((len(model.root_weights), 0))
    path = unpenalised_fit(
        model, Block.of(model.root_weights, rows, design.squares[free]), stopping
    )
    coef[..., free] = path.coef
    return path._replace(coef=coef)


def _stretches(
    model: Model, ridges: Sequence[Ridge], thetas: Floats, stopping: Stopping, *, stepwise: bool
) -> Iterator[Path]:
    """Yield the solutions at finite thetas, each by the cheapest route that is sound.

    Conjugate gradients need no factorisation, but nobody knows beforehand how many passes they will
    take. So they may spend what the factorisation would cost, which then takes over.
    """
    design, done = ridges[0].design, 0
    if n_iterated := _count_iterated(model, ridges, thetas, stepwise):
        budget = None if design.is_sparse else ridges[0].passes_left
        parts = _on_columns(model, ridges, thetas[:n_iterated], stopping, stepwise, budget)
        if budget is None:
            yield from parts
            return
        done = yield from _until_spent(parts)
    if done == len(thetas):
        return
    few = len(ridges) * (1 + len(design.squares)) <= _MANY_COORDINATES
    lowest = thetas[-1] / max(model.information / model.total_weight, 1.0)
    if few and all(ridge.needs_no_basis(lowest) for ridge in ridges):
        yield from _on_columns(model, ridges, thetas[done:], stopping, stepwise, None)
    else:
        yield from _in_basis(model, ridges, thetas[done:], stopping, stepwise)


def _until_spent(parts: Iterator[Path]) -> Generator[Path, None, int]:
    """Yield the solutions that conjugate gradients find within their budget, and count them."""
    done = 0
    for part in parts:
        n_solved = int(np.append(part.gap == np.inf, True).argmax())
        if n_solved:
            yield part.take(slice(n_solved))
        done += n_solved
        if n_solved < len(part.gap):
            break
    return done


def _count_iterated(model: Model, ridges: Sequence[Ridge], thetas: Floats, stepwise: bool) -> int:
    """Count the leading thetas that conjugate gradients should try on the columns as they are."""
    ridge = ridges[0]
    if ridge.design.is_sparse:
        return len(thetas)
    # A path that is watched usually ends about halfway.
    expected = _FIRST_PASSES + _PASSES_PER_THETA * len(thetas) / (2 if stepwise else 1)
    if len(thetas) == 1 and len(ridge.design.squares) > len(model.root_weights):
        expected = _COLD_WIDE_PASSES
    if ridge.passes_left[0] < expected:
        return 0
    return int(
        np.count_nonzero(thetas > ridge.resolved_theta * model.information / model.total_weight)
    )


def _on_columns(
    model: Model, ridges: Sequence[Ridge], thetas: Floats, stopping: Stopping, stepwise: bool,
    passes_left: Floats | None,
) -> Iterator[Path]:  # fmt: skip
    design, l2 = ridges[0].design, np.array([ridge.l2 for ridge in ridges])
    block = design.block
    for part in model.follow(
        block, Penalty.ridge(l2), thetas, stopping, stepwise=stepwise, passes_left=passes_left
    ):
        if len(ridges) > 1 and (free := l2[0] * thetas[-1] == 0).any():
            part.coef[..., free] = _identify(model, part.coef[..., free])
        yield part


def _in_basis(
    model: Model, ridges: Sequence[Ridge], thetas: Floats, stopping: Stopping, stepwise: bool
) -> Iterator[Path]:
    bases = [ridge.basis for ridge in ridges]
    distinct = bases[:1] if all(basis is bases[0] for basis in bases) else bases
    # Bases of a lower rank are padded with columns of zeros.
    ranks, n_free = [basis.vectors.shape[1] for basis in bases], bases[0].n_free
    columns = np.zeros((len(distinct), 1 + max(ranks), len(model.root_weights)))
    squares, l2 = np.zeros((len(distinct), max(ranks))), np.ones((len(distinct), max(ranks)))
    for k, basis in enumerate(distinct):
        stack(model.root_weights, basis.vectors, out=columns[k, : 1 + ranks[k]])
        squares[k, : ranks[k]], l2[k, :n_free], l2[k, n_free : ranks[k]] = (
            1,
            0,
            1 / basis.eigenvalues,
        )
    block = Block(columns, squares, orthogonal=True)
    for part in _follow_orthogonal(model, block, Penalty.ridge(l2), thetas, stopping, stepwise):
        _identify(model, part.coef[..., : n_free if thetas[-1] else None])
        coef = [basis.to_coef(part.coef[:, k, : ranks[k]]) for k, basis in enumerate(bases)]
        yield part._replace(coef=coef[0][:, None] if len(coef) == 1 else np.stack(coef, axis=1))


def _follow_orthogonal(
    model: Model, block: Block, penalty: Penalty, thetas: Floats, stopping: Stopping, stepwise: bool
) -> Iterator[Path]:
    follow = partial(model.follow, block, penalty, stopping=stopping, stepwise=stepwise)
    size, done = len(model.offset) * block.width, 0
    if size > _MANY_ORTHOGONAL and thetas[-1] > 0:
        # About what factorising at every step would cost, in passes over the rows.
        budget = np.array([len(thetas) * size * (1 + size / len(model.root_weights))])
        done = yield from _until_spent(follow(thetas, passes_left=budget))
    if done < len(thetas):
        yield from follow(thetas[done:])


def _identify(model: Model, coef: Floats) -> Floats:
    """Settle unpenalised coefficients in place, where the loss leaves a choice."""
    model.loss.identify(coef)
    return coef
