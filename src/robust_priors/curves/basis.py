"""What each column may become: held near its range, squashed, and bent. The response has no say.

A column's straight part is `held`: the column itself, levelling off past its training range. Its
bends are what a straight line leaves of some smooth functions, so they add no average slope. The
first bend turns the straight part into `asinh` about the median, and the others are cosines of it.
"""

from dataclasses import dataclass

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.selection.ranges import Range, find_outliers, lone_outliers

N_COSINES = 5
# Past the training range, a column goes on for this many standard deviations.
_MARGIN = 1.0
# The unit of asinh over the distance between the quartiles: it leaves the middle half straight.
_SPREAD = 1.25
# Enough rows to place medians and quartiles, and to make bends orthogonal to their line.
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Basis:
    """Every array has an entry for each column, last. A gap stands for the column's average."""

    smooth: Flags  # whether the column is held, and not left as it is
    bendable: Flags  # whether it also has three values or more
    low: Floats  # the training range, without outliers
    high: Floats
    mean: Floats
    sd: Floats
    median: Floats
    spread: Floats  # the unit of asinh
    lines: Floats  # (2, 1 + cosines, columns): the intercept and slope that each bend is net of

    @classmethod
    def of(cls, X: Floats, weights: Floats, smooth: Flags) -> "Basis":
        """Place the functions on the training rows, which may have gaps."""
        low, high = np.nan_to_num(Range.of(X, skip_nan=True))
        for outliers in lone_outliers(find_outliers(X)):
            low[outliers.column], high[outliers.column] = outliers.low, outliers.high
        some = slice(None, None, len(X) // _MOST_ROWS + 1)
        X = np.clip(X[some], low, high)
        weights = weights[some, None] * ~np.isnan(X)
        weights /= np.maximum(weights.sum(axis=0), np.finfo(float).tiny)
        X = np.where(weights > 0, X, low)
        mean = low + (weights * (X - low)).sum(axis=0)
        sd = np.sqrt((weights * np.square(X - mean)).sum(axis=0))
        sd = np.where(sd > 0, sd, np.where(high > low, high - low, 1.0))
        lower, median, upper = _quantiles(X, weights, [0.25, 0.5, 0.75])
        spread = np.where(upper > lower, _SPREAD * (upper - lower), sd)
        smooth = smooth & (high > low)
        bendable = smooth & ((low < X) & (high > X)).any(axis=0) & (np.ptp(X, axis=0) > 0)
        lines = np.zeros((2, 1 + N_COSINES, len(low)))
        basis = cls(smooth, bendable, low, high, mean, sd, median, spread, lines)
        columns = np.flatnonzero(bendable)
        z, weights = (X - mean)[:, columns] / sd[columns], weights[:, columns]
        for order, values in enumerate(basis._functions(X[:, columns], columns, N_COSINES)):
            lines[:, order, columns] = (weights * values).sum(0), (weights * values * z).sum(0)
        return basis

    def followed_by(self, other: "Basis") -> "Basis":
        """Return the basis of these columns and then another's."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Basis(*(np.concatenate(pair, axis=-1) for pair in pairs))

    def held(self, X: Floats) -> Floats:
        """Return the straight parts, in the columns' own units."""
        values = np.where(np.isnan(X), self.mean, X)
        columns = np.flatnonzero(self.smooth)
        values[:, columns] = self._levelled(values[:, columns], columns)
        return values

    def bends(self, X: Floats, columns: Indices, n_cosines: int = N_COSINES) -> Floats:
        """Return the bends (1 + cosines, rows, columns) of some bendable columns of X.

        The first is in the column's units, and the cosines have a variance of about 1.
        """
        held = self._levelled(X[:, columns], columns)
        intercepts, slopes = self.lines[:, : 1 + n_cosines, None, columns]
        bends = self._functions(held, columns, n_cosines)
        bends -= intercepts + slopes * ((held - self.mean[columns]) / self.sd[columns])
        bends[0] *= self.sd[columns] / slopes[0]
        return np.nan_to_num(bends, copy=False)

    def factors(self, X: Floats, columns: Indices) -> Floats:
        """Return some columns of X as they enter a product: squashed, centred and scaled."""
        centred = self._levelled(X[:, columns], columns) - self.mean[columns]
        bendable = self.bendable[columns]
        centred[:, bendable] += self.bends(X, columns[bendable], 0)[0]
        return np.nan_to_num(centred / self.sd[columns], copy=False)

    def _levelled(self, values: Floats, columns: Indices) -> Floats:
        inside = np.clip(values, self.low[columns], self.high[columns])
        rows, beyond = np.nonzero(np.abs(values - inside) > 0)
        margin = _MARGIN * self.sd[columns][beyond]
        inside[rows, beyond] += margin * np.tanh((values - inside)[rows, beyond] / margin)
        return inside

    def _functions(self, held: Floats, columns: Indices, n_cosines: int) -> Floats:
        def squashed(values: Floats) -> Floats:
            return np.arcsinh((values - self.median[columns]) / self.spread[columns])

        functions = np.empty((1 + n_cosines, *held.shape))
        functions[0] = squashed(held)
        if n_cosines:
            first, last = squashed(self.low[columns]), squashed(self.high[columns])
            # Cosines of 2, 3, ... half-turns across the range, by Chebyshev's recurrence.
            turn = np.cos(np.pi * np.clip((functions[0] - first) / (last - first), 0, 1))
            before, cosine = np.sqrt(2), np.sqrt(2) * turn
            for order in range(1, 1 + n_cosines):
                before, cosine = cosine, 2 * turn * cosine - before
                functions[order] = cosine
        return functions


def _quantiles(X: Floats, weights: Floats, shares: list[float]) -> Floats:
    """Return each column's weighted quantiles; one that divides two values lies halfway."""
    order = np.argsort(X, axis=0)
    ordered, below = (
        np.take_along_axis(X, order, 0),
        np.take_along_axis(weights, order, 0).cumsum(0),
    )
    ends = [
        np.take_along_axis(ordered, np.array([(below > s + nudge).argmax(0) for s in shares]), 0)
        for nudge in (-1e-9, 1e-9)
    ]
    return (ends[0] + ends[1]) / 2
