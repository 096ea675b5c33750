"""What estimators and tools may ask of an outcome, whatever its kind."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robust_priors._messages import InputError
from robust_priors._typing import Floats, Indices
from robust_priors.losses import Loss
from robust_priors.outcomes.metrics import Metrics
from robust_priors.outcomes.precision import Sampling


@dataclass(frozen=True)
class Outcome:
    """The checked responses of some rows.

    `predicted` is always what `predict` returned. Predictions are ranked only within their `folds`,
    since the models of different folds have different intercepts.
    """

    y: NDArray[Any]  # rows first
    family: str

    task: ClassVar[str]
    # What a score without its intercept or baseline cannot give.
    constant_name: ClassVar[str] = "intercept"

    def take(self, rows: Indices) -> Self:
        """Return the outcome of the rows at some positions."""
        return replace(self, y=self.y[rows])

    def within(self, groups: Any) -> tuple[Self, Indices | None]:
        """Link the rows that continue one another. Without `groups`, number any such subjects."""
        return self, None

    # Fitting.

    def loss(self, weights: Floats) -> Loss:
        """Return the loss that a model minimises."""
        raise NotImplementedError

    @property
    def labels(self) -> Any:
        """The responses, as the `fit` of any estimator takes them."""
        return self.y

    @property
    def splitter_labels(self) -> Any:
        """What a user's splitter stratifies by."""
        return self.labels

    @property
    def fit_arguments(self) -> dict[str, Any]:
        """What `fit` takes beside `labels`."""
        return {}

    @property
    def observed(self) -> Floats:
        """The numbers that copies of a row would share: (values, rows)."""
        return np.atleast_2d(self.y.T)

    @property
    def balanced(self) -> Indices | None:
        """Each row's class or status, of which every fold and sample should have its share."""
        return None

    @property
    def weights_are_trials(self) -> bool:
        """Whether a row's weight is its number of trials, and so no count of rows like it."""
        return False

    def is_trainable(self, counts: Floats) -> bool:
        """Tell whether rows of so many observations leave a model something to cross-validate."""
        return True

    # Reviewing.

    def signal(self, weights: Floats) -> Floats | None:
        """Return a number for each row that rises with the linear predictor, if there is one."""
        return self.y if self.y.ndim == 1 else None

    @property
    def measurements(self) -> Floats | None:
        """The values among which a slip of the keyboard would stand out: (values, rows)."""
        return None

    def reading(self, *, grouped: bool) -> list[str]:
        """Say how y was read, where that was not plain. The rows may have been `grouped`."""
        return []

    def advice(self, name: str) -> list[str]:
        """Say if the values of the column `name` clearly suit another kind of model."""
        return []

    def other_class(self, subject: str) -> list[str]:
        """Say that a score runs against the outcome because it is for the other of two classes."""
        return []

    # Judging.

    def check_judgeable(self) -> None:
        """Raise if no prediction of these rows can be judged."""

    def at(self, horizon: float | None) -> Self:
        """Return the outcome as it is known by a time."""
        if horizon is not None:
            raise InputError("A horizon is for a survival model.")
        return self

    def held_out_at(self, horizon: float | None, trainings: list[Indices]) -> Self:
        """Do the same for models of the rows `trainings`. Without a horizon, choose any."""
        return self.at(horizon)

    def with_dispersion(self, fit: Callable[[], Any]) -> Self:
        """Take any dispersion that `losses` need from one fit, so that all models share it."""
        return self

    def predict(self, model: Any, X: Any, **arguments: Any) -> Floats:
        """Return what a fitted model expects of these rows."""
        return model.predict(X, **arguments)

    def followed(self, predicted: Floats, fitted: Floats) -> Floats:
        """Return the one number for each row that is compared with the `fitted` model's."""
        return predicted

    def losses(self, predicted: Floats, weights: Floats, folds: Indices) -> Floats:
        """Return each row's loss."""
        raise NotImplementedError

    def scores(self, predicted: Floats, weights: Floats, folds: Indices) -> dict[str, float]:
        """Return the figures by which models are compared. They are quick, and have no interval."""
        raise NotImplementedError

    def measure(self, predicted: Floats, sampling: Sampling, folds: Indices) -> Metrics:
        """Return discrimination, calibration and error, each with its interval."""
        raise NotImplementedError

    def curves(self, predicted: Floats, sampling: Sampling) -> dict[str, pd.DataFrame]:
        """Return the `calibration` and `net_benefit` of a `Validation`, as far as they exist."""
        raise NotImplementedError

    def events(self, counts: Floats) -> dict[str, Any]:
        """Return the numbers of events, and any horizon, under the names of a `Validation`."""
        return {}

    # Describing.

    def heading(self, name: str, counts: Floats) -> list[str]:
        """Name the kind of model of the column `name`, and count its rows."""
        raise NotImplementedError

    def aim(self, name: str) -> str:
        """Complete the sentence "This model predicts"."""
        raise NotImplementedError

    def summary(self, counts: Floats) -> str:
        """Count the rows and their events in one sentence."""
        raise NotImplementedError

    def census(self, name: str) -> str:
        """Say how the rows' responses are spread."""
        raise NotImplementedError


def counted_rows(counts: Floats) -> str:
    """Say how many rows there are or, if some count for more, how many observations."""
    return f"{counts.sum():,.0f} {'rows' if counts.sum() == len(counts) else 'observations'}"


def weighted_mean(values: NDArray[Any], weights: Floats) -> float:
    """Return it without the checks of `np.average`, which outlast a small model's prediction."""
    return float(weights @ values / weights.sum())
