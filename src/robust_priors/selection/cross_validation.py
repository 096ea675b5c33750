"""The held-out deviance of every prior at every theta."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from robust_priors._caching import cached_property
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.losses import Loss
from robust_priors.selection.folds import LARGE_TABLE, Split
from robust_priors.selection.ranges import Range, doubtful_columns
from robust_priors.selection.training import Plan, Training
from robust_priors.solvers.path import Path, Status
from robust_priors.solvers.poser import Poser
from robust_priors.solvers.sample import Sample, filled, observed_means

# Predictions scored at a time: few enough to stay in cache.
_BLOCK_ENTRIES = 65536
# A held-out loss is uncertain in its second or third digit, so costly folds need not give seven.
# A last Newton step gains another digit, but coordinate descent takes none. And a measurement's
# noise can be a small share of its spread, to which the gap is relative.
_LOOSER, _LOOSER_DESCENT, _LOOSER_GAUSSIAN = 1000.0, 100.0, 10.0
# Held-out residuals that place a 95% quantile to within half a percent.
_KEPT_ROWS = 2000


class Predictions(NamedTuple):
    """Each candidate's linear predictor for some held-out rows, kept for prediction intervals."""

    rows: Indices
    eta: Floats  # (candidates, rows)

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """Return those of several sets of rows."""
        return parts[0] if len(parts) == 1 else cls._make(map(np.hstack, zip(*parts, strict=True)))

    def take(self, candidates: Flags) -> "Predictions":
        """Return those of some candidates."""
        return Predictions(self.rows, self.eta[candidates])


def kept_rows(sample: Sample, test: Indices) -> Indices:
    """Return an even share of a split's held-out rows, so that all splits keep enough of them."""
    return test[:: len(sample.weights) // _KEPT_ROWS + 1]


class Score(NamedTuple):
    """What one split found."""

    mean_deviance: Floats  # (candidates,)
    weight: float  # of the held-out rows
    hit_iteration_limit: Flags  # (candidates,)
    predictions: Predictions | None  # if the response is a quantity


@dataclass(frozen=True)
class Losses:
    """Mean deviance and its standard error, for each candidate: prior by prior, then by theta.

    A candidate that failed in any split has an infinite mean.
    """

    mean: Floats
    standard_error: Floats
    hit_iteration_limit: Flags
    predictions: Predictions | None = None

    @classmethod
    def of(cls, scores: Sequence[Score]) -> "Losses":
        """Pool the splits, each by its held-out weight."""
        means, weights, limits, predictions = zip(*scores, strict=True)
        losses = cls.pooled(np.array(means), np.array(weights), np.logical_or.reduce(limits))
        if predictions[0] is None:
            return losses
        return replace(losses, predictions=Predictions.joined(predictions))

    @classmethod
    def pooled(cls, fold_means: Floats, fold_weights: Floats, limited: Flags) -> "Losses":
        """Do the same for `fold_means` (splits, ..., candidates)."""
        shares, by_split = fold_weights / fold_weights.sum(), np.moveaxis(fold_means, 0, -1)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = by_split @ shares
            variance = np.square(by_split - mean[..., None]) @ shares
        mean[np.isnan(mean)] = np.inf
        return cls(mean, np.sqrt(variance / ((len(shares) - 1) or np.nan)), limited)


@dataclass(frozen=True)
class CrossValidation:
    """What the splits of one sample share."""

    plan: Plan
    poser: Poser
    doubtful: Indices  # the columns that may have outliers to a fold
    repose: Callable[[Indices], tuple[Plan, Poser]] | None = None  # if a fold chooses its design

    @cached_property
    def _doubtful_response(self) -> bool:
        sample = self.poser.sample
        numeric = sample.loss.is_quantity
        return numeric and bool(doubtful_columns(sample.net_response[:, None]).size)

    def fold(self, split: Split) -> "Fold":
        """Learn what the training rows of a split can tell."""
        train, test = split
        plan, poser = (self.plan, self.poser) if self.repose is None else self.repose(train)
        if math.prod(poser.sample.X.shape) >= LARGE_TABLE:
            factor = _LOOSER_DESCENT if poser.sample.is_sparse and not plan.is_ridge else _LOOSER
            if poser.sample.loss.is_quadratic and plan.is_ridge:
                factor = _LOOSER_GAUSSIAN
            plan = replace(plan, stopping=plan.stopping.loosened(factor))
        if (with_gaps := poser.sample.with_gaps) is not None:
            means = observed_means(with_gaps[train], poser.sample.weights[train])
            poser = Poser(replace(poser.sample, X=filled(with_gaps, means)))
        seen = SeenRange.of(poser.sample, train, self.doubtful, self._doubtful_response)
        return Fold(Training.of(plan, poser, train), poser.sample, train, test, seen)

    def score(self, grids: Sequence[Floats], split: Split) -> Score:
        """Score each prior on its grid."""
        fold = self.fold(split)
        path = fold.training.paths([thetas * fold.share for thetas in grids])
        if fold.sample.loss.couples_rows:
            total, predictions = fold.coupled_deviance(path), None
        else:
            total, predictions = fold.deviance(path)
        weight = float(fold.sample.weights[fold.test].sum())
        limited = path.status == Status.ITERATION_LIMIT
        return Score(total / weight, weight, limited, predictions)


class Fold(NamedTuple):
    """The training rows of one split, and those that it holds out."""

    training: Training
    sample: Sample
    train: Indices
    test: Indices
    seen: "SeenRange"

    @property
    def share(self) -> float:
        """The training rows' share of all weight, by which theta is multiplied."""
        return self.training.design.total_weight / self.sample.total_weight

    def deviance(self, path: Path) -> tuple[Floats, Predictions | None]:
        """Return each candidate's weighted sum over the held-out rows, and some `predictions`."""
        total, parts, start = np.zeros(len(path.coef)), [], 0
        wanted = kept_rows(self.sample, np.arange(len(self.test)))
        block_rows = max(_BLOCK_ENTRIES // path.intercept.size, 64)
        if self.sample.is_sparse:
            # Each product with a sparse block copies the coefficients, so it gets few blocks.
            block_rows = max(block_rows, self.sample.X.shape[1])
        for rows in self.held_out(block_rows):
            with np.errstate(over="ignore", invalid="ignore"):
                eta = rows.predictors(path)
                total += rows.deviances(path, eta) @ rows.loss.weights
            if self.sample.loss.is_quantity:
                kept = wanted[(start <= wanted) & (wanted < start + eta.shape[-1])]
                parts.append(Predictions(self.test[kept], eta[:, 0, kept - start]))
                start += eta.shape[-1]
        return total, Predictions.joined(parts) if parts else None

    def predictions(self, path: Path) -> Predictions | None:
        """Predict some held-out rows, if the response is a quantity."""
        sample, rows = self.sample, kept_rows(self.sample, self.test)
        if not sample.loss.is_quantity:
            return None
        kept = HeldOutRows.of(
            sample.X[rows], sample.loss, sample.offset[:, rows], self.training.design.origin
        )
        with np.errstate(over="ignore", invalid="ignore"):
            return Predictions(rows, kept.predictors(path)[:, 0])

    def coupled_deviance(self, path: Path) -> Floats:
        """Return each candidate's held-out sum, for a loss that cannot score rows apart."""
        from robust_priors.solvers.objective import nuisance

        sample, train, test = self.sample, self.train, self.test
        every = HeldOutRows.of(sample.X, sample.loss, sample.offset, self.training.design.origin)
        clipped, trained = next(self.held_out(len(test))).clipped, sample.loss.take(train)
        length, totals = _BLOCK_ENTRIES // len(sample.weights) + 8, []
        for start in range(0, len(path.coef), length):
            part = path.take(slice(start, start + length))
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                eta = every.predictors(part)
                fitted = nuisance(trained, eta[..., train])
                totals.append(sample.loss.held_out_deviance(eta, train, test, fitted))
                if clipped is not None:
                    eta[..., test] = clipped.predictors(part)
                    other = sample.loss.held_out_deviance(eta, train, test, fitted)
                    totals[-1] = np.fmin(totals[-1], other)
        return np.concatenate(totals)

    def held_out(self, block_rows: int) -> Iterator["HeldOutRows"]:
        """Yield the held-out rows in blocks."""
        sample, origin = self.sample, self.training.design.origin
        for start in range(0, len(self.test), block_rows):
            rows = self.test[start : start + block_rows]
            X, loss, offset = sample.X[rows], sample.loss.take(rows), sample.offset[:, rows]
            clipped = self.seen.clip(X, loss, offset)
            yield HeldOutRows.of(
                X, loss, offset, origin, clipped and HeldOutRows.of(*clipped, offset, origin)
            )


class HeldOutRows(NamedTuple):
    """Some rows, ready to score paths whose intercepts are at a design's origin."""

    X: Any  # less the origin, unless it is sparse
    loss: Loss
    offset: Floats
    origin: Floats | None  # if X is sparse
    clipped: "HeldOutRows | None"  # the same, with any outliers moved into the training range

    @classmethod
    def of(
        cls,
        X: Any,
        loss: Loss,
        offset: Floats,
        origin: Floats,
        clipped: "HeldOutRows | None" = None,
    ) -> "HeldOutRows":
        """Centre the rows."""
        dense = isinstance(X, np.ndarray)
        return cls(X - origin if dense else X, loss, offset, None if dense else origin, clipped)

    def predictors(self, path: Path) -> Floats:
        """Return the linear predictors: (candidates, predictors, rows)."""
        X, coef, intercept = self.X, path.coef.reshape(-1, path.coef.shape[-1]), path.intercept
        if self.origin is not None:
            intercept = intercept - path.coef @ self.origin
            # A sparse product copies the coefficients, most of which a lasso leaves at zero.
            if (used := coef.any(axis=0)).mean() < 0.5:
                X, coef = X[:, used], coef[:, used]
        eta = (coef @ X.T).reshape(*intercept.shape, -1)
        eta += intercept[..., None]
        if self.offset.any():
            eta += self.offset
        return eta

    def deviances(self, path: Path, eta: Floats | None = None) -> Floats:
        """Return the deviances (candidates, rows), from the `predictors` if they are at hand.

        A candidate that overflows gets NaN or inf.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            deviances = self.loss.deviance(self.predictors(path) if eta is None else eta)
        # An outlier may be real or a slip. Scored by the reading that suits each candidate
        # better, it cannot outweigh all the other rows in either case.
        return (
            deviances if self.clipped is None else np.fmin(deviances, self.clipped.deviances(path))
        )


class SeenRange(NamedTuple):
    """The range of a fold's training rows, wherever other rows may hold outliers to it."""

    columns: Indices
    predictors: Range | None  # of those columns
    response: Range | None  # apart from its offset

    @classmethod
    def of(cls, sample: Sample, train: Indices, columns: Indices, response: bool) -> "SeenRange":
        """Measure the given columns, and the response if asked."""
        X = sample.X if sample.is_sparse else sample.X[:, columns]
        return cls(
            columns,
            Range.of(X[train]) if columns.size else None,
            Range.of(sample.net_response[train, None]) if response else None,
        )

    def clip(self, X: Any, loss: Loss, offset: Floats) -> tuple[Any, Loss] | None:
        """Move the outliers of some rows to the nearest value seen; None if there are none."""
        clipped_X, clipped_loss = X, loss
        if self.response is not None:
            net = loss.net_of(offset)
            if (clipped := self.response.clip_outliers(net)) is not net:
                clipped_loss = loss.with_net(clipped, offset)
        if (seen := self.predictors) is not None and isinstance(X, np.ndarray):
            cells = X[:, self.columns]
            if (clipped := seen.clip_outliers(cells)) is not cells:
                clipped_X = X.copy()
                clipped_X[:, self.columns] = clipped
        elif seen is not None:
            clipped = Range(seen.low[X.indices], seen.high[X.indices]).clip_outliers(X.data)
            if clipped is not X.data:
                clipped_X = type(X)((clipped, X.indices, X.indptr), X.shape)
        return None if clipped_X is X and clipped_loss is loss else (clipped_X, clipped_loss)
