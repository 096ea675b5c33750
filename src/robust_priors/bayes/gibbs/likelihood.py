"""A classifier's steps that do without the Pólya-Gamma weights.

Given those, log odds of size `eta` move by only about `sqrt(eta)`, which stalls a chain when
the classes are nearly separable. The steps here mix equally well at any size. They leave
`state.residual` for the next augmentation to rewrite.
"""

import math

from numpy.random import Generator

from robust_priors._typing import Floats
from robust_priors.bayes.gibbs.hierarchy import Stretch, stretch_density
from robust_priors.bayes.gibbs.state import TAU, K, Prior, State
from robust_priors.bayes.gibbs.variates import normal, slice_sampler
from robust_priors.solvers.compiled import inlined, subroutine
from robust_priors.solvers.vectors import add_scaled, weighted_inner


@inlined
def stretch_all(
    rng: Generator, columns: Floats, signs: Floats, offset: Floats,
    prior: Prior, state: State, eta: Floats,
) -> None:  # fmt: skip
    """Multiply the coefficients and their scales by one factor, and write the log odds to `eta`."""
    deviation, spread, scales, still = state.deviation, state.spread, state.scales, state.residual
    # The intercept must come along if it sets the boundary, and else its prior only holds back.
    n_moving = len(deviation) if rng.random() < 0.5 else prior.n_shrunk
    for i in range(len(eta)):
        eta[i], still[i] = 0.0, offset[i]
    for j in range(len(deviation)):
        coef = scales[K] * state.pattern[j] + deviation[j]
        add_scaled(eta if j < n_moving else still, columns[j], coef)
    power, squares = 2.0 if prior.has_k else 1.0, scales[K] * scales[K]
    for j in range(prior.n_shrunk, n_moving):
        power += 1.0
        squares += deviation[j] * deviation[j] / (spread[j] * spread[j])
    priors = Stretch(power, scales[TAU], math.sqrt(squares), 0.0, 0.0, 0.0, 0.0)
    g = _draw_common_factor(rng, (priors, signs, still, eta))
    scales[TAU] *= g
    scales[K] *= g
    for j in range(n_moving):
        deviation[j] *= g
        spread[j] *= g if j < prior.n_shrunk else 1.0
    for i in range(len(eta)):
        eta[i] = still[i] + g * eta[i]


@inlined
def move_rows(
    rng: Generator, directions: Floats, signs: Floats, state: State, eta: Floats, precisions: Floats
) -> None:
    """Offer each row new log odds from the prior, along the direction that moves no other row.

    `eta` is left as it was, for `stretch_all` to compute afresh.
    """
    for i in range(len(directions)):
        direction = directions[i]
        precision = weighted_inner(direction, direction, precisions)
        mean = -weighted_inner(direction, state.deviation, precisions) / precision
        step = mean + normal(rng) / math.sqrt(precision)
        old, new = signs[i] * eta[i], signs[i] * (eta[i] + step)
        if rng.random() * (1.0 + math.exp(-new)) < 1.0 + math.exp(-old):
            add_scaled(state.deviation, direction, step)


@subroutine
def _common_density(g: float, terms: tuple[Stretch, Floats, Floats, Floats]) -> float:
    priors, signs, still, moving = terms
    total, product = stretch_density(g, priors), 1.0
    for i in range(len(signs)):
        margin = signs[i] * (still[i] + g * moving[i])
        total += (margin - abs(margin)) / 2.0
        # One logarithm serves hundreds of rows, since each factor is at most 2.
        product *= 1.0 + math.exp(-abs(margin))
        if product > 1e300:
            total, product = total - math.log(product), 1.0
    return total - math.log(product)


_draw_common_factor = slice_sampler(_common_density)
