"""The models that `compare` and the reports set side by side."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from robust_priors._messages import InputError
from robust_priors.estimators.arguments import as_score, is_named, listed_priors
from robust_priors.estimators.classifier import PriorClassifier
from robust_priors.estimators.data import Data, family_of
from robust_priors.estimators.regressor import PriorRegressor
from robust_priors.estimators.shapes import is_on
from robust_priors.estimators.survival import PriorCox
from robust_priors.evaluation.refitting import refit, trying_out
from robust_priors.priors import Fixed
from robust_priors.tables.frames import columns_of

Task: TypeAlias = Literal["regression", "classification", "survival", "paired"]

DEFAULT, BASELINE, NO_PREDICTORS = "default", "ridge", "no_predictors"
CURVED, STRAIGHT = "curved", "straight"
PUBLISHED, RECALIBRATED, GIVEN = "given_published", "given_recalibrated", "given_prior"

# The arguments that describe the data or the folds, and so hold for a model's rivals too.
_SHARED_SETTINGS = frozenset(
    {"order", "ties", "reference", "missing", "class_weight", "fit_intercept", "standardize"}
    | {"event", "censored", "cv", "n_jobs", "random_state"}
)


@dataclass(frozen=True)
class _WithIntercept:
    """A recipe whose refit is that of `model`, with its intercept replaced."""

    model: Any
    intercept: Any

    def _fitted_to(self, data: Data) -> Any:
        fitted = refit(self.model, data)
        coef, intercept = self.model.prior.coef, self.intercept
        if fitted.encoding_ and is_named(coef):
            # What the score gives to these rows' reference levels joins its intercept.
            named = {str(name): value for name, value in columns_of(coef).items()}
            intercept = intercept + fitted.encoding_.features.restated("The prior", named)[1]
        fitted.intercept_ = np.full_like(fitted.intercept_, intercept)
        return fitted


def estimator_for(family: str) -> Callable[..., Any]:
    """Return what makes this package's models of a family."""
    if family == "cox":
        return PriorCox
    estimator = PriorClassifier if family in {"nominal", "ordinal"} else PriorRegressor
    return partial(estimator, family=family)


def named_statuses(family: str, event: Any, censored: Any) -> dict[str, Any]:
    """Return those of the two arguments that a tool was given, for a model of a family."""
    given = {"event": event, "censored": censored}
    given = {name: value for name, value in given.items() if value is not None}
    if given and not given.keys() <= estimator_for(family)().get_params().keys():
        raise InputError("event and censored are for a survival model.")
    return given


def standard_models(
    family: str, prior: Any = None, *, paired: bool = False, **settings: Any
) -> dict[str, Any]:
    """Return the default, its curved form, each prior, both heuristics, ridge and no penalty.

    A `prior` of the user's joins them, and `settings` go to every model.
    """
    if paired:
        family, settings["fit_intercept"] = "nominal", False
    model = partial(estimator_for(family), **settings)
    models: dict[str, Any] = {DEFAULT: model()}
    if not paired:
        models[CURVED] = model(smooth=True, interactions=True)
    if prior is not None:
        models[GIVEN] = model(prior)
    models |= _earlier_scores(model, prior)
    if paired:
        # Coefficients for the criterion are not on the scale of a pair's log odds.
        models.pop(PUBLISHED, None)
    for name in ("tallying", "take_the_best", "correlation"):
        models[f"{name}_prior"] = model(name)
    # At an infinite theta a heuristic has one fitted scale, which gives it probabilities.
    for name in ("tallying", "take_the_best"):
        models[name] = model(name, theta=np.inf)
        if paired:
            on_signs = models[name].set_params(standardize=False)
            models[name] = make_pipeline(FunctionTransformer(np.sign), on_signs)
    return models | {BASELINE: model("zero"), "unpenalized": model("zero", theta=0)}


def rivals(model: Any, columns: Collection[Any] = ()) -> dict[str, Any]:
    """Return any score that a model updates, its curved or straight twin, ridge and a constant."""
    settings = {k: v for k, v in model.get_params(deep=False).items() if k in _SHARED_SETTINGS}
    plain = partial(estimator_for(family_of(model)), **settings)
    baselines = {BASELINE: plain("zero"), NO_PREDICTORS: plain("zero", theta=np.inf)}
    twin = clone(model) if hasattr(model, "smooth") else plain()
    curved = is_on(twin.smooth) or is_on(twin.interactions)
    twin.set_params(smooth=not curved, interactions=not curved)
    return (
        _earlier_scores(plain, model.prior, columns)
        | {STRAIGHT if curved else CURVED: twin}
        | baselines
    )


def published_model(score: Fixed, data: Data) -> Any:
    """Return a score as a fitted model. The rows lend it their encoding and fill its gaps."""
    is_dense = isinstance(data.X, np.ndarray)
    if is_dense and (empty := np.isnan(data.X).all(axis=0)).any():
        raise InputError(f"The score needs {data.columns.names[empty.argmax()]!r}, which is empty.")
    model = partial(estimator_for(data.outcome.family), missing="impute" if is_dense else "error")
    with trying_out():
        return refit(_earlier_scores(model, score)[PUBLISHED], data.settled())


def is_complete(score: Fixed, family: str) -> bool:
    """Tell whether a score gives predictions, and not only their order."""
    return score.intercept is not None and family not in {"cox", "ordinal"}


def given_coefficients(prior: Any, columns: Collection[Any] = ()) -> Fixed | None:
    """Return the earlier score among the candidate priors, if there is exactly one."""
    given = list(filter(None, (as_score(each, columns) for each in listed_priors(prior))))
    return given[0] if len(given) == 1 else None


def _earlier_scores(
    model: Callable[..., Any], prior: Any, columns: Collection[Any] = ()
) -> dict[str, Any]:
    """Return given coefficients as they stand, and with a new intercept and overall scale."""
    given = given_coefficients(prior, columns)
    if given is None:
        return {}
    published = model(given, theta=np.inf)
    if is_complete(given, family_of(published)):
        published = _WithIntercept(published, given.intercept)
    return {PUBLISHED: published, RECALIBRATED: model(replace(given, rescale=True), theta=np.inf)}
