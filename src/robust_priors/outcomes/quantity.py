"""A measurement, count, amount or share, with the family that describes its scatter."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, argument, number
from robust_priors._typing import Floats, Indices
from robust_priors.losses import REGRESSION_FAMILIES, Loss
from robust_priors.outcomes.base import Outcome, counted_rows, weighted_mean
from robust_priors.outcomes.inputs import checked_numbers, checked_target
from robust_priors.outcomes.metrics import Metrics, quantity_metrics
from robust_priors.outcomes.precision import Sampling

# A target is clearly skewed, and counts clearly overdispersed, from these values and rows.
_SKEWED, _OVERDISPERSED, _ENOUGH_ROWS = 1.5, 2.0, 30


@dataclass(frozen=True)
class Quantity(Outcome):
    """Numbers: (rows,), or (rows, targets)."""

    dispersion: float | None = None  # at which deviances are scored
    is_chosen: bool = False  # whether the user is known to have chosen a Gaussian family

    task = "regression"

    @classmethod
    def read(cls, y: Any, weights: Floats, family: str) -> Self:
        """Check y as the user gave it."""
        y = checked_numbers("y", checked_target(y, len(weights), many=True), len(weights))
        if y.ndim > 1 and family != "gaussian":
            raise InputError(
                f"y has {y.shape[1]} columns, but several targets need the gaussian family. Fit "
                "them one at a time, or use PriorCox for times and events."
            )
        outcome = cls(y, family)
        outcome.loss(weights).check()
        return outcome

    def loss(self, weights: Floats) -> Loss:
        family = REGRESSION_FAMILIES[self.family]
        return family(self.observed, weights, family.first_dispersion)

    @property
    def weights_are_trials(self) -> bool:
        return REGRESSION_FAMILIES[self.family].weights_are_trials

    @property
    def measurements(self) -> Floats:
        return self.observed

    def advice(self, name: str) -> list[str]:
        is_open = self.family == "gaussian" and not self.is_chosen and self.y.ndim == 1
        if not (suited := is_open and _suited_family(self.y)):
            return []
        return [
            f"{name!r} holds {suited[0]}, which a straight line can predict out of range. "
            f"Consider {argument('family', suited[1])}."
        ]

    def overdispersion(self, means: Floats, weights: Floats) -> list[str]:
        """Say if counts scatter about a Poisson model's `means` far more than it allows."""
        ratio = weighted_mean(np.square(self.y - means) / np.maximum(means, 1e-12), weights)
        if len(means) < _ENOUGH_ROWS or ratio <= _OVERDISPERSED:
            return []
        return [
            f"The counts vary {ratio:.1f} times as much as a Poisson model allows. Consider "
            f"{argument('family', 'negative_binomial')}."
        ]

    def check_judgeable(self) -> None:
        if self.y.ndim > 1:
            raise InputError(f"This takes a model of one target, but y has {self.y.shape[1]}.")

    def with_dispersion(self, fit: Callable[[], Any]) -> Self:
        if REGRESSION_FAMILIES[self.family].first_dispersion is None:
            return self
        return replace(self, dispersion=fit().dispersion_)

    def predict(self, model: Any, X: Any, **arguments: Any) -> Floats:
        predicted = np.asarray(model.predict(X, **arguments))
        if predicted.size != len(self.y):
            raise InputError("This takes a model of one target.")
        return predicted.ravel()

    def losses(self, predicted: Floats, weights: Floats, folds: Indices) -> Floats:
        family = REGRESSION_FAMILIES[self.family]
        if family.is_quadratic:
            return np.square(predicted - self.y)
        return family(self.observed, weights, self.dispersion).deviance(
            family.link(predicted)[None]
        )

    def scores(self, predicted: Floats, weights: Floats, folds: Indices) -> dict[str, float]:
        misses, scores = np.abs(predicted - self.y), {}
        if self.family != "gaussian":
            scores["deviance"] = weighted_mean(self.losses(predicted, weights, folds), weights)
        mse = weighted_mean(np.square(misses), weights)
        return scores | {"mse": mse, "rmse": mse**0.5, "mae": weighted_mean(misses, weights)}

    def measure(self, predicted: Floats, sampling: Sampling, folds: Indices) -> Metrics:
        return quantity_metrics(self.y, predicted, self.family, sampling)

    def curves(self, predicted: Floats, sampling: Sampling) -> dict[str, pd.DataFrame]:
        return {"calibration": pd.DataFrame({"predicted": predicted, "observed": self.y})}

    def heading(self, name: str, counts: Floats) -> list[str]:
        return [f"Regression of {name!r} on {len(self.y):,} rows."]

    def aim(self, name: str) -> str:
        return f"the value of {name}"

    def summary(self, counts: Floats) -> str:
        return f"Over {counted_rows(counts)}, the outcome runs {self._span}."

    def census(self, name: str) -> str:
        return f"In them, {name} runs {self._span}."

    @property
    def _span(self) -> str:
        return f"from {number(self.y.min())} to {number(self.y.max())}"


def _suited_family(y: Floats) -> tuple[str, str] | None:
    """Return what the values look like, and the family for that, unless it is the Gaussian."""
    if len(y) < _ENOUGH_ROWS or (low := y.min()) < 0 or low == (high := y.max()):
        return None
    mean = y.sum() / len(y)
    variance = (deviations := y - mean) @ deviations / len(y)
    if high <= 1:
        near_an_end = min(mean, 1 - mean) < 2 * variance**0.5
        return ("shares from 0 to 1", "binomial") if near_an_end else None
    if np.square(deviations) @ deviations / len(y) < _SKEWED * variance**1.5:
        return None
    if low <= 1 and not (y % 1).any():
        if variance > _OVERDISPERSED * mean:
            return "overdispersed counts", "negative_binomial"
        return "skewed counts", "poisson"
    return ("positive, skewed amounts", "gamma") if low > 0 else None
