"""Scoring a large Gaussian table from one factorisation of all its rows.

Each prior is still learned in folds. But the ridge toward it that predicts a held-out row is fitted
to all other rows, since that residual has a closed form: with `M` the matrix that turns a response
into its ridge residuals, it is `(M r)_i / M_ii`. Neither has seen the row's response. Only the
columns' scales, which ignore the response, come from all rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robust_priors._caching import cached_property
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.priors import Anchor
from robust_priors.selection.cross_validation import Predictions, Score, kept_rows
from robust_priors.selection.folds import LARGE_TABLE, Folds, Split
from robust_priors.selection.ranges import Extremes, Outliers
from robust_priors.selection.training import Plan, Training
from robust_priors.solvers.least_squares import LeastSquares
from robust_priors.solvers.ridge import loose_columns
from robust_priors.solvers.sample import Sample
from robust_priors.solvers.subset import design_without

# From this many rows to a column, folds are quicker to get by subtracting Gram matrices.
_TALL = 20
# A slack that favours more columns than this is quicker to factorise for in each fold.
_MOST_LOOSE = 64
# A row's share outside the columns' span is rounding error below this.
_ROUNDING = 1e-8
# The largest share of the rows that go unscored for their outliers.
_MOST_UNSCORED = 0.1


def can_leave_one_out(plan: Plan, sample: Sample, folds: Folds) -> bool:
    """Tell whether the closed form holds, and is worth its while."""
    n_rows, n_columns = sample.X.shape
    factor = plan.penalty_factor
    plain = plan.is_ridge and isinstance(factor, np.ndarray) and bool(factor.all())
    complete = sample.fit_intercept and not sample.is_sparse and sample.with_gaps is None
    large = math.prod(sample.X.shape) >= LARGE_TABLE and n_rows < _TALL * n_columns
    return folds.free and sample.loss.is_quadratic and plain and complete and large


def has_few_loose_columns(whole: Training) -> bool:
    """Tell whether every prior's slack is the same for all but a few columns."""
    slacks = (whole.anchor(prior).slack for prior in range(len(whole.plan.priors)))
    return all(slack is None or len(loose_columns(slack[0])[0]) <= _MOST_LOOSE for slack in slacks)


def scored_rows(sample: Sample, outliers: Sequence[Outliers]) -> Flags:
    """Leave out the rows with the worst outliers, any one of which could outweigh all others."""
    gaps = np.zeros(len(sample.weights))
    for _, rows, values, low, high in [
        *outliers,
        *Extremes.of(sample.net_response[:, None]).outliers,
    ]:
        gaps[rows] = np.maximum(gaps[rows], np.maximum(values - high, low - values) / (high - low))
    scored = np.ones(len(gaps), bool)
    scored[
        np.argsort(-gaps)[: min(np.count_nonzero(gaps), math.ceil(_MOST_UNSCORED * len(gaps)))]
    ] = False
    return scored


@dataclass(frozen=True)
class LeaveOneOut:
    """The fit on all rows, for one target or several, and which of the rows count."""

    whole: Training
    sample: Sample
    scored: Flags

    def score(self, grids: Sequence[Floats], split: Split) -> Score:
        """Score each prior on its grid, for the only target."""
        sample, rows = self.sample, split[1][self.scored[split[1]]]
        residuals = np.vstack(list(self._fold_residuals(grids, split)))[:, 0]
        weight, errors = float(sample.weights[rows].sum()), np.vecdot(residuals, residuals)
        kept = kept_rows(sample, np.arange(len(rows)))
        eta = sample.y[0, rows[kept]] - residuals[:, kept] / np.sqrt(sample.weights[rows[kept]])
        limited = np.zeros(len(errors), bool)
        return Score(errors / (weight or 1.0), weight, limited, Predictions(rows[kept], eta))

    def squared_errors(self, grids: Sequence[Floats], split: Split) -> Floats:
        """Return the weighted sums over the held-out rows: (targets, candidates)."""
        return np.vstack([np.vecdot(each, each) for each in self._fold_residuals(grids, split)]).T

    def _fold_residuals(self, grids: Sequence[Floats], split: Split) -> Iterator[Floats]:
        train, test = split
        design = design_without(self.whole.design, self.sample, train, test)
        fold = Training(
            self.whole.plan, self.sample, train, LeastSquares.of(design, self.sample, train)
        )
        rows = test[self.scored[test]]
        return (self._residuals(fold.anchor(i), grid, rows) for i, grid in enumerate(grids))

    def _residuals(self, anchor: Anchor, thetas: Floats, rows: Indices) -> Floats:
        """Return the weighted leave-one-out residuals: (thetas, targets, rows)."""
        even = self.whole.ridge(None)
        loose, extra, least = np.empty(0, np.intp), np.empty(0), 1.0
        if anchor.slack is not None:
            loose, extra, least = loose_columns(anchor.slack[0])
        # Each loose column gets a second coefficient, and is passed through `M` like a target.
        second = (self.whole.design.rows[:, loose] * (extra * even.scale_of(loose))).T
        series = np.vstack([self.whole.problem.residual_about(anchor.centre), second])
        vectors, eigenvalues = even.basis.vectors, even.basis.eigenvalues
        own, inside = vectors[rows], series @ vectors
        left = 1 / (1 + eigenvalues * (least**2 / thetas[:, None]))  # (thetas, rank)
        kept = (left[:, None] * inside).reshape(len(thetas) * len(series), -1)
        products = (kept @ own.T).reshape(len(thetas), len(series), len(rows))
        diagonal = left @ np.square(own).T + self._outside[rows]
        spanned = not self._outside.any()
        if not spanned:
            products += (series[:, rows] - inside @ own.T) * (self._outside[rows] > 0)
        if not loose.size:
            return products / diagonal[:, None]

        # Woodbury's identity takes the second coefficients out of `M`.
        gram = kept.reshape(len(thetas), len(series), -1)[:, 1:] @ inside.T
        if not spanned:
            gram += series[1:] @ series.T - inside[1:] @ inside.T
        system = gram[..., 1:] / thetas[:, None, None]
        # The jitter keeps twin columns from making the system singular.
        np.einsum("tii->ti", system)[:] += 1 + 1e-12 * np.einsum("tii->ti", system)
        solved = np.linalg.inv(system) @ products[:, 1:] / thetas[:, None, None]
        numerator = products[:, 0] - np.einsum("tl,tlr->tr", gram[..., 0], solved)
        return (numerator / (diagonal - np.einsum("tlr,tlr->tr", products[:, 1:], solved)))[:, None]

    @cached_property
    def _outside(self) -> Floats:
        """The diagonal of the projection onto what neither the columns nor the intercept span."""
        vectors = self.whole.ridge(None).basis.vectors
        shares = 1 - self.sample.weights / self.sample.total_weight - np.vecdot(vectors, vectors)
        return np.where(shares > _ROUNDING, shares, 0.0)
