"""Scoring the rows that one fold holds out."""

from typing import NamedTuple

import numpy as np

from robust_priors._caching import cached_property
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.selection.training import Training
from robust_priors.solvers.path import Path, Status

# Predictions scored at a time, though a matrix product is slow on fewer thetas than these.
_BLOCK_ENTRIES, _FEWEST_THETAS = 65536, 16
# A fold's deviances are summed in up to this many batches, whose spread gives standard errors.
_BATCHES = 100
# Held-out residuals that place a 95% quantile to within half a percent.
_KEPT_ROWS = 2000


class Heat(NamedTuple):
    """What one fold found. Several targets add a first axis to `totals`."""

    totals: Floats  # (thetas, batches): weighted sums of held-out deviances
    weights: Floats  # (batches,)
    hit_iteration_limit: Flags  # (thetas,)
    rows: Indices  # some held-out rows of a single quantity, for prediction intervals
    eta: Floats  # (thetas, rows): their linear predictors

    @classmethod
    def joined(cls, parts: list["Heat"]) -> "Heat":
        """Put the thetas of one fold one after another."""
        if len(parts) == 1:
            return parts[0]
        totals, weights, limited, rows, eta = zip(*parts, strict=True)
        return cls(np.vstack(totals), weights[0], np.hstack(limited), rows[0], np.vstack(eta))

    def take(self, kept: Flags) -> "Heat":
        """Return what it found of some thetas."""
        totals, weights, limited, rows, eta = self
        return Heat(totals[kept], weights, limited[kept], rows, eta[kept])


def kept_rows(n_rows: int) -> slice:
    """Return the share of any held-out rows that leaves enough of a whole table's."""
    return slice(None, None, n_rows // _KEPT_ROWS + 1)


class HeldOutRows:
    """The rows `test`, and what was learned without them. Only those marked `scored` count."""

    def __init__(self, training: Training, test: Indices, scored: Flags) -> None:
        self.training, self.test, self.counted = training, test, scored[test]
        self.sample = sample = training.sample
        self.weights = sample.weights[test] * self.counted
        # A fold's theta is that of all rows times its share of their weight.
        self.share = training.design.total_weight / sample.total_weight

    def score_all(self, grids: list[Floats]) -> Heat:
        """Fit and score each prior at its thetas."""
        return self.score(self.training.paths([thetas * self.share for thetas in grids]))

    def score(self, path: Path) -> Heat:
        """Score some solutions. One that overflows gets NaN or infinity."""
        length = max(_BLOCK_ENTRIES // self._offset.size, _FEWEST_THETAS)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            if len(path.coef) <= length:
                return self._score(path)
            starts = range(0, len(path.coef), length)
            return Heat.joined([self._score(path.take(slice(i, i + length))) for i in starts])

    def _score(self, path: Path) -> Heat:
        eta, loss = self._predictors(path), self.sample.loss
        deviances = self._coupled(eta) if loss.couples_rows else loss.take(self.test).deviance(eta)
        deviances *= self.weights
        deviances[:, ~self.counted] = 0.0
        starts = np.arange(0, len(self.test), len(self.test) // _BATCHES + 1)
        kept = kept_rows(len(self.sample.weights)) if loss.is_quantity else slice(0)
        return Heat(
            np.add.reduceat(deviances, starts, axis=1),
            np.add.reduceat(self.weights, starts),
            path.status == Status.ITERATION_LIMIT,
            self.test[kept],
            eta[:, 0, kept].copy(),
        )

    def _coupled(self, eta: Floats) -> Floats:
        """Return the deviances under a loss in which a row's part depends on the other rows."""
        from robust_priors.solvers.objective import nuisance

        train, trained = self.training.index, self.training.likelihood.loss
        deviances = np.zeros((len(eta), len(self.test)))
        deviances[:, self.counted] = self.sample.loss.held_out_deviance(
            eta, train, self.test[self.counted], trained, nuisance(trained, eta[..., train])
        )
        return deviances

    def _predictors(self, path: Path) -> Floats:
        """Return the linear predictors: (thetas, predictors, rows)."""
        X, coef, intercept = self._X, path.coef.reshape(-1, path.coef.shape[-1]), path.intercept
        if self.sample.is_sparse:
            intercept = intercept - path.coef @ self.training.design.origin
            # A sparse product copies the coefficients, most of which a lasso leaves at zero.
            if (used := coef.any(axis=0)).mean() < 0.5:
                X, coef = X[:, used], coef[:, used]
        eta = (coef @ X.T).reshape(*intercept.shape, -1)
        eta += intercept[..., None]
        if self.sample.has_offset:
            eta += self._offset
        return eta

    @property
    def _predicted(self) -> Indices | slice:
        return slice(None) if self.sample.loss.couples_rows else self.test

    @cached_property
    def _X(self) -> Floats:
        """A path's intercepts are at the design's origin, so dense rows are measured from it."""
        X = self.sample.X[self._predicted]
        return X if self.sample.is_sparse else X - self.training.design.origin

    @cached_property
    def _offset(self) -> Floats:
        return self.sample.offset[:, self._predicted]
