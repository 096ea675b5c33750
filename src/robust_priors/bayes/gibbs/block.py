"""Drawing all the deviations at once, through the smaller of two Gram matrices."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from robust_priors._typing import Floats
from robust_priors.bayes.gibbs.algebra import (
    factorise,
    fill_gram,
)
from robust_priors.bayes.gibbs.state import State
from robust_priors.bayes.gibbs.variates import normal
from robust_priors.solvers import cholesky
from robust_priors.solvers.compiled import inlined
from robust_priors.solvers.vectors import add_combination, weighted_inner


class Workspace(NamedTuple):
    """One chain's scratch arrays. `size` counts the rows or the columns, whichever form is used."""

    gram: Floats  # (size, size)
    root: Floats  # (size, size)
    per_row: Floats
    per_column: Floats

    @classmethod
    def blank(cls, size: int, n_rows: int, n_columns: int) -> "Workspace":
        """Allocate the arrays."""
        gram, root = np.zeros((2, size, size))
        return cls(gram, root, np.zeros(n_rows), np.zeros(n_columns))


@inlined
def draw_by_columns(
    rng: Generator, columns: Floats, state: State, work: Workspace, precision: float
) -> None:
    """Draw the deviations, given `X' diag(weights) X` as `precision * work.gram`."""
    deviation, spread, vector = state.deviation, state.spread, work.per_column
    add_combination(state.residual, 1.0, columns, 0, deviation)
    for j in range(len(columns)):
        vector[j] = spread[j] * math.sqrt(precision)
    factorise(work.root, work.gram, vector)
    for j in range(len(columns)):
        vector[j] = spread[j] * weighted_inner(columns[j], state.residual, state.weights)
    cholesky.solve_lower(work.root, len(vector), vector)
    for j in range(len(columns)):
        vector[j] += normal(rng)
    cholesky.solve_upper(work.root, len(vector), vector)
    for j in range(len(columns)):
        deviation[j] = spread[j] * vector[j]
    add_combination(state.residual, -1.0, columns, 0, deviation)


@inlined
def integrate_out(rows: Floats, columns: Floats, state: State, work: Workspace) -> None:
    """Put the deviations' effect back in the residual, and its covariance in `work.gram`."""
    add_combination(state.residual, 1.0, columns, 0, state.deviation)
    for j in range(len(columns)):
        work.per_column[j] = state.spread[j] * state.spread[j]
    fill_gram(work.gram, rows, work.per_column)


@inlined
def draw_by_rows(rng: Generator, columns: Floats, state: State, work: Workspace) -> None:
    """Draw the deviations, given the factor of `I + W^1/2 X diag(spread**2) X' W^1/2`.

    A draw from the prior is corrected by its misfit to the data (Bhattacharya, Chakraborty
    and Mallick 2016). The residual must be as `integrate_out` leaves it.
    """
    deviation, spread, misfit = state.deviation, state.spread, work.per_row
    for j in range(len(columns)):
        deviation[j] = spread[j] * normal(rng)
    add_combination(state.residual, -1.0, columns, 0, deviation)
    for i in range(len(misfit)):
        misfit[i] = math.sqrt(state.weights[i]) * state.residual[i] + normal(rng)
    cholesky.solve(work.root, len(misfit), misfit)
    for i in range(len(misfit)):
        misfit[i] /= math.sqrt(state.weights[i])
    for j in range(len(columns)):
        change = spread[j] * spread[j] * weighted_inner(columns[j], misfit, state.weights)
        deviation[j] += change
        work.per_column[j] = change
    add_combination(state.residual, -1.0, columns, 0, work.per_column)
