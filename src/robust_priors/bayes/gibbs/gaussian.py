"""The sweep for a Gaussian response, on data that `Spectrum` has reduced."""

import math
from typing import NamedTuple

from numpy.random import Generator

from robust_priors._typing import Flags, Floats
from robust_priors.bayes.gibbs.algebra import factorise
from robust_priors.bayes.gibbs.block import Workspace, draw_by_columns, draw_by_rows, integrate_out
from robust_priors.bayes.gibbs.hierarchy import Stretch, draw_stretch, record, update_hierarchy
from robust_priors.bayes.gibbs.state import SIGMA, TAU, Prior, State, Trace
from robust_priors.bayes.gibbs.variates import slice_sampler
from robust_priors.solvers import cholesky
from robust_priors.solvers.compiled import inlined, kernel, subroutine
from robust_priors.solvers.vectors import weighted_inner


class GaussianData(NamedTuple):
    """The reduced design, and what it leaves over."""

    columns: Floats  # (columns, rank)
    rows: Floats  # its transpose
    leftover_squares: float
    freedom: float  # the degrees of freedom of the whole response


@kernel
def sweep_tall(
    rng: Generator, data: GaussianData, prior: Prior, unsigned: Flags | None,
    state: State, work: Workspace, trace: Trace,
) -> None:  # fmt: skip
    """Fill the trace where rows abound. `work.gram` must hold `X' X`."""
    for sweep in range(len(trace.coef)):
        sigma = state.scales[SIGMA]
        draw_by_columns(rng, data.columns, state, work, 1.0 / (sigma * sigma))
        squares = weighted_inner(state.residual, state.residual, state.weights)
        squares += data.leftover_squares / (sigma * sigma)
        terms = Stretch(1.0 - data.freedom, 0.0, sigma, 0.0, 0.0, 0.0, squares)
        _set_sigma(state, sigma * draw_stretch(rng, terms))
        update_hierarchy(rng, data.columns, prior, unsigned, state, work.per_row)
        record(state, trace, sweep)


@kernel
def sweep_wide(
    rng: Generator, data: GaussianData, prior: Prior, unsigned: Flags | None,
    state: State, work: Workspace, trace: Trace,
) -> None:  # fmt: skip
    """Fill the trace where rows are few. There, fixed coefficients would hold sigma in place."""
    for sweep in range(len(trace.coef)):
        integrate_out(data.rows, data.columns, state, work)
        _update_scales(rng, data, state, work)
        draw_by_rows(rng, data.columns, state, work)
        update_hierarchy(rng, data.columns, prior, unsigned, state, work.per_row)
        record(state, trace, sweep)


@inlined
def _set_sigma(state: State, sigma: float) -> None:
    state.scales[SIGMA] = sigma
    for i in range(len(state.weights)):
        state.weights[i] = 1.0 / (sigma * sigma)


@inlined
def _update_scales(rng: Generator, data: GaussianData, state: State, work: Workspace) -> None:
    """Draw tau / sigma and then their common size, and leave the new factor in `work.root`.

    The data fix the total variance far better than its split, so while the ratio moves, sigma
    follows in such a way that the whitened sum of squares stays the same.
    """
    sigma, tau = state.scales[SIGMA], state.scales[TAU]
    squares = _evidence(1.0 / sigma, data.leftover_squares, state.residual, work)[0] / sigma / sigma
    gain = _draw_ratio_factor(rng, (sigma, tau, squares, data, state.residual, work)) / sigma
    sigma = math.sqrt(_evidence(gain, data.leftover_squares, state.residual, work)[0] / squares)
    terms = Stretch(2.0 - data.freedom, tau * gain * sigma, sigma, 0.0, 0.0, 0.0, squares)
    sigma *= draw_stretch(rng, terms)
    _set_sigma(state, sigma)
    state.scales[TAU] *= gain * sigma
    for j in range(len(state.spread)):
        state.spread[j] *= gain * sigma


@subroutine
def _evidence(
    gain: float, leftover_squares: float, response: Floats, work: Workspace
) -> tuple[float, float]:
    """Factorise `I + gain**2 * gram`; return the squares it leaves, and its log determinant."""
    vector = work.per_row
    for i in range(len(vector)):
        vector[i] = gain
    factorise(work.root, work.gram, vector)
    for i in range(len(vector)):
        vector[i] = response[i]
    cholesky.solve_lower(work.root, len(vector), vector)
    squares, log_determinant = leftover_squares, 0.0
    for i in range(len(vector)):
        squares += vector[i] * vector[i]
        log_determinant += 2.0 * math.log(work.root[i, i])
    return squares, log_determinant


@subroutine
def _ratio_density(
    g: float, terms: tuple[float, float, float, GaussianData, Floats, Workspace]
) -> float:
    """Return the log density after tau / sigma grows by `g`, at fixed whitened squares."""
    sigma, tau, whitened_squares, data, response, work = terms
    squares, log_determinant = _evidence(g / sigma, data.leftover_squares, response, work)
    moved = math.sqrt(squares / whitened_squares)
    tau *= g * moved / sigma
    priors = math.log(moved * tau / (1.0 + tau * tau)) - moved * moved / 2.0
    return priors - data.freedom * math.log(moved) - log_determinant / 2.0


_draw_ratio_factor = slice_sampler(_ratio_density)
