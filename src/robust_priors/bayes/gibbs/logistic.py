"""The sweeps for two classes, by Pólya-Gamma augmentation (Polson, Scott and Windle 2013)."""

import math
from typing import NamedTuple

from numpy.random import Generator

from robust_priors._typing import Flags, Floats
from robust_priors.bayes.gibbs.algebra import factorise, fill_gram
from robust_priors.bayes.gibbs.block import Workspace, draw_by_columns, draw_by_rows, integrate_out
from robust_priors.bayes.gibbs.hierarchy import record, update_hierarchy
from robust_priors.bayes.gibbs.likelihood import move_rows, stretch_all
from robust_priors.bayes.gibbs.state import Prior, State, Trace
from robust_priors.bayes.gibbs.variates import fill_polya_gamma, normal
from robust_priors.solvers.compiled import inlined, kernel, subroutine
from robust_priors.solvers.vectors import add_scaled, weighted_inner

# Landing this far beyond the conditional mean offsets the augmentation's drag (Adler 1981).
_OVERSHOOT = 0.7
# So many passes over the rows cost about as much as one Gram matrix.
_ROW_ROUNDS = 7
# Where rows abound, the classes are seldom nearly separable, and the costly stretch seldom needed.
_SWEEPS_PER_STRETCH = 4


class LogisticData(NamedTuple):
    """The design, with the intercept's column if there is one."""

    columns: Floats  # (columns, rows)
    rows: Floats  # its transpose
    signs: Floats  # (rows,): the classes as -1 and +1
    offset: Floats  # (rows,)
    # (lines, columns): X's principal axes if it is tall, a line for each row if it is wide
    directions: Floats
    images: Floats  # `directions @ columns` if X is tall


@kernel
def sweep_tall(
    rng: Generator, data: LogisticData, prior: Prior, unsigned: Flags | None,
    state: State, work: Workspace, trace: Trace,
) -> None:  # fmt: skip
    """Fill the trace where rows so abound that the axes are nearly independent at any weights."""
    eta = work.per_row
    for sweep in range(len(trace.coef)):
        if sweep % _SWEEPS_PER_STRETCH == 0:
            stretch_all(rng, data.columns, data.signs, data.offset, prior, state, eta)
        else:
            for i in range(len(eta)):
                eta[i] = data.signs[i] / (2.0 * state.weights[i]) - state.residual[i]
        _augment(rng, data.signs, state, eta)
        _fill_precisions(work.per_column, state.spread)
        _move_along_axes(rng, data.directions, data.images, state, work.per_column)
        update_hierarchy(rng, data.columns, prior, unsigned, state, work.per_row)
        record(state, trace, sweep)


@kernel
def sweep_block(
    rng: Generator, data: LogisticData, prior: Prior, unsigned: Flags | None,
    state: State, work: Workspace, trace: Trace,
) -> None:  # fmt: skip
    """Fill the trace, drawing the deviations through the columns' Gram matrix."""
    eta = work.per_row
    for sweep in range(len(trace.coef)):
        stretch_all(rng, data.columns, data.signs, data.offset, prior, state, eta)
        _augment(rng, data.signs, state, eta)
        fill_gram(work.gram, data.columns, state.weights)
        draw_by_columns(rng, data.columns, state, work, 1.0)
        update_hierarchy(rng, data.columns, prior, unsigned, state, work.per_row)
        record(state, trace, sweep)


@kernel
def sweep_wide(
    rng: Generator, data: LogisticData, prior: Prior, unsigned: Flags | None,
    state: State, work: Workspace, trace: Trace,
) -> None:  # fmt: skip
    """Fill the trace where rows are few, and the classes therefore always separable."""
    eta = work.per_row
    for sweep in range(len(trace.coef)):
        for turn in range(_ROW_ROUNDS if len(data.directions) else 1):
            if turn:
                _fill_precisions(work.per_column, state.spread)
                move_rows(rng, data.directions, data.signs, state, eta, work.per_column)
            stretch_all(rng, data.columns, data.signs, data.offset, prior, state, eta)
        _augment(rng, data.signs, state, eta)
        integrate_out(data.rows, data.columns, state, work)
        for i in range(len(work.per_row)):
            work.per_row[i] = math.sqrt(state.weights[i])
        factorise(work.root, work.gram, work.per_row)
        draw_by_rows(rng, data.columns, state, work)
        update_hierarchy(rng, data.columns, prior, unsigned, state, work.per_row)
        record(state, trace, sweep)


@inlined
def _augment(rng: Generator, signs: Floats, state: State, eta: Floats) -> None:
    """Draw the weights under which the likelihood is Gaussian, and set the residual."""
    fill_polya_gamma(rng, eta, state.weights)
    for i in range(len(eta)):
        state.residual[i] = signs[i] / (2.0 * state.weights[i]) - eta[i]


@subroutine
def _fill_precisions(precisions: Floats, spread: Floats) -> None:
    for j in range(len(spread)):
        precisions[j] = 1.0 / (spread[j] * spread[j])


@inlined
def _move_along_axes(
    rng: Generator, axes: Floats, images: Floats, state: State, precisions: Floats
) -> None:
    """Draw the deviations along one axis at a time, which needs no Gram matrix."""
    for index in range(len(axes)):
        axis, image = axes[index], images[index]
        precision = weighted_inner(image, image, state.weights) + weighted_inner(
            axis, axis, precisions
        )
        score = weighted_inner(image, state.residual, state.weights)
        score -= weighted_inner(axis, state.deviation, precisions)
        step = (1.0 + _OVERSHOOT) * score / precision
        step += math.sqrt((1.0 - _OVERSHOOT * _OVERSHOOT) / precision) * normal(rng)
        add_scaled(state.deviation, axis, step)
        add_scaled(state.residual, image, -step)
