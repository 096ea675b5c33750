"""The steps that all models share: the local scales, tau, and a sampled centre.

A scale can be drawn with the coefficients held still, which mixes when the data pin them
down, or with them stretching along, which mixes when the data do not. Each scale gets both
steps, interwoven as in Yu and Meng (2011).
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from robust_priors._typing import Flags, Floats
from robust_priors.bayes.gibbs.state import TAU, K, Prior, State, Trace
from robust_priors.bayes.gibbs.variates import (
    exponential,
    half_cauchy,
    normal,
    reciprocal_wald,
    slice_sampler,
)
from robust_priors.bayes.model import Shrinkage
from robust_priors.solvers.compiled import inlined, subroutine
from robust_priors.solvers.vectors import add_scaled, weighted_inner

_LASSO, _HORSESHOE = int(Shrinkage.LASSO), int(Shrinkage.HORSESHOE)
# Heavy tails and signs need several of these cheap rounds to keep up with one block draw.
_ROUNDS = 4


class Stretch(NamedTuple):
    """The log density of `log(g)`, for a factor g on some scales, as a sum of these terms."""

    power: float  # power * log(g)
    tau: float  # -log(1 + (tau * g)**2), from tau's prior; 0 if tau stays
    half_normal: float  # -(half_normal * g)**2 / 2, from the prior of sigma or k
    slope: float  # slope * (g - 1)
    curvature: float  # -curvature * (g - 1)**2 / 2
    absolutes: float  # -absolutes / g
    squares: float  # -squares / g**2 / 2


@subroutine
def stretch_density(g: float, terms: Stretch) -> float:
    """Add up the terms, less their values at g = 1 where those can be large."""
    step, tau, bounded = g - 1.0, terms.tau * g, terms.half_normal * g
    priors = terms.power * math.log(g) - math.log(1.0 + tau * tau) - bounded * bounded / 2.0
    falling = terms.absolutes + terms.squares * (g + 1.0) / (2.0 * g)
    return priors + step * (terms.slope - terms.curvature * step / 2.0 + falling / g)


draw_stretch = slice_sampler(stretch_density)


@inlined
def update_hierarchy(
    rng: Generator, columns: Floats, prior: Prior, unsigned: Flags | None,
    state: State, image: Floats,
) -> None:  # fmt: skip
    """Update everything above the coefficients. `image` is scratch space, one value a row.

    `unsigned` marks the columns whose sign is sampled. It is None in a model with neither
    k nor a horseshoe, so that numba leaves their steps uncompiled.
    """
    n_shrunk = prior.n_shrunk
    if unsigned is not None:
        for _ in range(_ROUNDS):
            _update_singly(rng, columns, prior, unsigned, state)
            if prior.has_k:
                _update_k(rng, columns, n_shrunk, state, image)
            if prior.shrinkage == _HORSESHOE:
                _update_horseshoe(rng, n_shrunk, state)
            # About n_shrunk / cutoff local scales exceed a cutoff, so any sparsity gets a turn.
            cutoff = math.exp(rng.random() * math.log(n_shrunk))
            _update_tau(rng, columns, n_shrunk, state, image, cutoff)
    if prior.shrinkage == _LASSO:
        _update_lasso(rng, n_shrunk, state)
    else:
        _update_tau(rng, columns, n_shrunk, state, image, 0.0)
    _update_tau(rng, columns, n_shrunk, state, image, math.inf)


@inlined
def record(state: State, trace: Trace, sweep: int) -> None:
    """Write the state into the trace."""
    for position in range(len(state.scales)):
        trace.scales[sweep, position] = state.scales[position]
    for j in range(len(state.deviation)):
        centre = state.scales[K] * state.pattern[j]
        trace.coef[sweep, j] = centre + state.deviation[j]
        trace.centre_total[j] += centre


@subroutine
def _update_tau(
    rng: Generator, columns: Floats, n_shrunk: int, state: State, image: Floats, cutoff: float
) -> None:
    """Draw tau, stretching along with it the deviations whose local scale is below `cutoff`."""
    deviation, spread, tau = state.deviation, state.spread, state.scales[TAU]
    power, squares = 1.0, 0.0
    for i in range(len(image)):
        image[i] = 0.0
    for j in range(n_shrunk):
        if spread[j] < cutoff * tau:
            add_scaled(image, columns[j], deviation[j])
        else:
            power -= 1.0
            squares += deviation[j] * deviation[j] / (spread[j] * spread[j])
    slope = weighted_inner(image, state.residual, state.weights)
    curvature = weighted_inner(image, image, state.weights)
    g = draw_stretch(rng, Stretch(power, tau, 0.0, slope, curvature, 0.0, squares))
    add_scaled(state.residual, image, 1.0 - g)
    for j in range(n_shrunk):
        deviation[j] *= g if spread[j] < cutoff * tau else 1.0
        spread[j] *= g
    state.scales[TAU] *= g


@subroutine
def _update_lasso(rng: Generator, n_shrunk: int, state: State) -> None:
    """Draw tau with the local scales integrated out, and then those."""
    tau, absolutes = state.scales[TAU], 0.0
    for j in range(n_shrunk):
        absolutes += abs(state.deviation[j]) / tau
    tau *= draw_stretch(rng, Stretch(1.0 - n_shrunk, tau, 0.0, 0.0, 0.0, absolutes, 0.0))
    for j in range(n_shrunk):
        state.spread[j] = tau * math.sqrt(reciprocal_wald(rng, abs(state.deviation[j]) / tau))
    state.scales[TAU] = tau


@subroutine
def _update_horseshoe(rng: Generator, n_shrunk: int, state: State) -> None:
    """Draw the local scales, and then tau with each `tau * lambda` held still.

    The Cauchy density's factor `1 / (1 + lambda**-2)` is a mixture of exponentials, whose
    rate is drawn first (Makalic and Schmidt 2016).
    """
    tau, total = state.scales[TAU], 0.0
    for j in range(n_shrunk):
        inverse, size = tau / state.spread[j], state.deviation[j] / tau
        rate = exponential(rng) / (1.0 + inverse * inverse)
        precision = exponential(rng) / (rate + size * size / 2.0)
        state.spread[j] = tau / math.sqrt(precision)
        total += rate * precision
    terms = Stretch(1.0 + n_shrunk, tau, math.sqrt(2.0 * total), 0.0, 0.0, 0.0, 0.0)
    state.scales[TAU] *= draw_stretch(rng, terms)


@subroutine
def _update_singly(
    rng: Generator, columns: Floats, prior: Prior, unsigned: Flags, state: State
) -> None:
    """Draw each column's horseshoe scale and sign with its deviation integrated out.

    A coefficient can so leap between zero and its estimate, or between the two signs.
    """
    for j in range(prior.n_shrunk):
        column, spread, centre = columns[j], state.spread[j], state.scales[K] * state.pattern[j]
        before = centre + state.deviation[j]
        precision = weighted_inner(column, column, state.weights)
        score = weighted_inner(column, state.residual, state.weights) + precision * before
        if prior.shrinkage == _HORSESHOE:
            offer = state.scales[TAU] * half_cauchy(rng)
            if rng.random() < _evidence_ratio(offer, spread, precision, score - precision * centre):
                spread = state.spread[j] = offer
        kept = 1.0 / (1.0 + precision * spread * spread)
        if unsigned[j] and rng.random() * (1.0 + math.exp(2.0 * score * centre * kept)) < 1.0:
            state.pattern[j], centre = -state.pattern[j], -centre
        sd = spread * math.sqrt(kept)
        state.deviation[j] = sd * (sd * (score - precision * centre) + normal(rng))
        add_scaled(state.residual, column, before - centre - state.deviation[j])


@subroutine
def _evidence_ratio(offer: float, spread: float, precision: float, score: float) -> float:
    """Return how much better one column's data suit the prior sd `offer` than `spread`."""
    new, old = 1.0 + precision * offer * offer, 1.0 + precision * spread * spread
    gain = score * score * (offer * offer - spread * spread) / (new * old)
    return math.sqrt(old / new) * math.exp(gain / 2.0)


@subroutine
def _update_k(rng: Generator, columns: Floats, n_shrunk: int, state: State, image: Floats) -> None:
    """Draw k with the coefficients held still, and again with the deviations held still."""
    k, slope, curvature = state.scales[K], 0.0, 0.0
    for i in range(len(image)):
        image[i] = 0.0
    for j in range(n_shrunk):
        centre = k * state.pattern[j] / state.spread[j]
        slope += centre * state.deviation[j] / state.spread[j]
        curvature += centre * centre
        add_scaled(image, columns[j], state.pattern[j])
    g = draw_stretch(rng, Stretch(1.0, 0.0, k, slope, curvature, 0.0, 0.0))
    add_scaled(state.deviation, state.pattern, k * (1.0 - g))
    k *= g

    slope = k * weighted_inner(image, state.residual, state.weights)
    curvature = k * k * weighted_inner(image, image, state.weights)
    g = draw_stretch(rng, Stretch(1.0, 0.0, k, slope, curvature, 0.0, 0.0))
    add_scaled(state.residual, image, k * (1.0 - g))
    state.scales[K] = k * g
