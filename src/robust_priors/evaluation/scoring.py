"""Scoring predicted means and risks by their family's own loss."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from robust_priors._typing import Floats
from robust_priors.estimators.concordance import concordance
from robust_priors.estimators.survival import PriorCox
from robust_priors.evaluation.rows import Rows
from robust_priors.losses import REGRESSION_FAMILIES, Cox


def family_of(model: Any) -> str:
    """Return "cox", "nominal", "ordinal" or a regression's family. Other models' is the default."""
    model = model[-1] if isinstance(model, Pipeline) else model
    if isinstance(model, PriorCox):
        return "cox"
    family = getattr(model, "family", None)
    if is_classifier(model):
        return "ordinal" if family == "ordinal" else "nominal"
    return family if isinstance(family, str) and family in REGRESSION_FAMILIES else "gaussian"


def leading_model(models: Iterable[Any]) -> Any:
    """Return the model whose family scores all: the first that has no default family."""
    models = list(models)
    return next((m for m in models if family_of(m) not in {"gaussian", "nominal"}), models[0])


class Scorer(NamedTuple):
    """The one yardstick of some models."""

    family: str
    dispersion: float | None = None

    @classmethod
    def of(cls, model: Any, rows: Rows) -> "Scorer":
        """Take a model's family. A dispersion comes from all rows, so that all models share it."""
        family = family_of(model)
        if (
            family not in REGRESSION_FAMILIES
            or REGRESSION_FAMILIES[family].first_dispersion is None
        ):
            return cls(family)
        fitted = rows.fit(model)
        return cls(family, (fitted[-1] if isinstance(fitted, Pipeline) else fitted).dispersion_)

    def losses(self, rows: Rows, predicted: Floats) -> Floats:
        """Return each row's deviance. That of a Cox model is among these rows alone."""
        if self.family == "gaussian":
            return np.square(predicted - rows.y)
        if self.family == "cox":
            loss = Cox.of(
                rows.y[:, 0], rows.y[:, 1], rows.weights, rows.stratum_numbers, efron=True
            )
            return loss.deviance(predicted[None])
        family = REGRESSION_FAMILIES[self.family]
        return family(rows.y[None], rows.weights, self.dispersion).deviance(
            family.link(predicted)[None]
        )


def concordance_of(rows: Rows, risks: Floats) -> Floats:
    """Return the weights of the rightly ordered pairs and of all, each within its stratum."""
    strata = rows.stratum_numbers
    parts = np.split(strata.argsort(), np.bincount(strata).cumsum()[:-1])
    return np.sum(
        [concordance(rows.y[i, 0], rows.y[i, 1], risks[i], rows.weights[i]) for i in parts], axis=0
    )
