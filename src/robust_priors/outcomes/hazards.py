"""The score and information of a Cox model along some columns, and the metrics built on them."""

from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats
from robust_priors.losses import Cox
from robust_priors.losses.cox import Turns
from robust_priors.losses.spans import Spans
from robust_priors.outcomes.concordance import concordance
from robust_priors.outcomes.metrics import Metrics
from robust_priors.outcomes.precision import Estimate, Sampling, estimate

# No finite slope of a Cox model passes this many units of log hazard to a standard deviation.
_STEEPEST = 30.0
_TOLERANCE = 1e-7


class Moments(NamedTuple):
    """The columns' means over the risk set of each event, at some linear predictor."""

    columns: Floats  # (columns, rows): standardised, and shifted to be positive
    weights: Floats
    spans: Spans
    turns: Turns
    risk: Floats  # (rows,): weighted
    hazards: Floats  # (events,): what each adds to the baseline
    means: Floats  # (columns, events)

    @staticmethod
    def positive(columns: Floats) -> Floats:
        """Scale and shift columns (columns, rows), since `Spans` sums positive values."""
        spread = columns.std(axis=1, keepdims=True)
        return (columns - columns.min(axis=1, keepdims=True)) / np.where(spread, spread, 1) + 1

    @classmethod
    def of(cls, loss: Cox, spans: Spans, turns: Turns, columns: Floats, eta: Floats) -> "Moments":
        """Sum `positive` columns over the risk sets of a loss."""
        risk = loss.weights * np.exp(np.maximum(eta - loss.stratum_maxima(eta), -300))
        values = np.vstack([risk, risk * columns])
        sums = spans.totals(values)[:, turns.steps]
        if turns.removed.any():
            tied = np.add.reduceat(values[:, turns.rows], turns.heads, axis=1)
            sums -= turns.removed * tied[:, turns.steps]
        hazards, means = turns.weights / sums[0], sums[1:] / sums[0]
        return cls(columns, loss.weights, spans, turns, risk, hazards, means)

    def score(self, factors: Floats | float = 1.0) -> Floats:
        """Return the score of the columns, each multiplied at every event by its factor."""
        rows = self.turns.rows
        observed = self.columns[:, rows] @ (self.weights[rows] * factors)
        return observed - self.means @ (self.turns.weights * factors)

    def information(self, factors: Floats | float = 1.0) -> Floats:
        """Sum over the events the columns' covariance in the risk set, times a positive factor."""
        squares = self.columns * self._expected(factors) @ self.columns.T
        return squares - self.means * (self.turns.weights * factors) @ self.means.T

    def score_residuals(self) -> Floats:
        """Return each row's unweighted part in the score of the first column (Lin and Wei)."""
        turns, x, means = self.turns, self.columns[0], self.means[0]
        residuals = (self._expected(means) - x * self._expected(1.0)) / self.weights
        shared = np.add.reduceat(means, turns.heads) / self.spans.counts
        residuals[turns.rows] += x[turns.rows] - shared[turns.steps]
        return residuals

    def _expected(self, factors: Floats | float) -> Floats:
        """Return each row's expected number of events, with a factor for each event's time."""
        turns, hazards = self.turns, self.hazards * factors
        accrued = self.spans.accrued(np.add.reduceat(hazards, turns.heads))
        accrued[turns.rows] -= np.add.reduceat(hazards * turns.removed, turns.heads)[turns.steps]
        return self.risk * accrued


def harrells_c(loss: Cox, eta: Floats) -> tuple[float, Floats]:
    """Return the concordance within the strata of a loss, and its derivative in each weight."""
    sets = loss.extras
    y = np.column_stack([sets.time, loss.y[0]])
    return concordance(y, eta, loss.weights, sets.strata, sets.entry)


def hazard_metrics(loss: Cox, eta: Floats, sampling: Sampling) -> Metrics:
    """Judge log relative hazards over the whole follow-up, within each stratum of the loss."""
    c_index, terms = harrells_c(loss, eta)
    return {
        "c_index": estimate(c_index, terms * sampling.weights.sum(), sampling, "logit"),
        "calibration_slope": _slope(loss, eta, sampling) if np.ptp(eta) else Estimate(),
    }


def _slope(loss: Cox, eta: Floats, sampling: Sampling) -> Estimate:
    """Return the coefficient of `eta` in a Cox model of it alone."""
    from scipy.optimize import brentq

    from robust_priors.solvers.objective import residuals

    weights, x = sampling.weights, (eta - eta.mean()) / eta.std()

    def score(slope: float) -> float:
        return float(weights @ (x * residuals(loss, slope * x[None])[0]) / weights.sum())

    if not score(-_STEEPEST) > _TOLERANCE or not score(_STEEPEST) < -_TOLERANCE:
        return Estimate()
    slope = brentq(score, -_STEEPEST, _STEEPEST, xtol=1e-10)
    moments = Moments.of(loss, loss.spans(), loss.turns(), Moments.positive(x[None]), slope * x)
    terms = moments.score_residuals() * weights.sum() / moments.information().item()
    return estimate(slope / eta.std(), terms / eta.std(), sampling)
