"""The models that `compare` and the reports set side by side."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from robust_priors._messages import InputError
from robust_priors.estimators.arguments import is_named
from robust_priors.estimators.classifier import PriorClassifier
from robust_priors.estimators.predictors import feature_names, new_predictors
from robust_priors.estimators.regressor import PriorRegressor
from robust_priors.estimators.shapes import is_on
from robust_priors.estimators.survival import PriorCox
from robust_priors.evaluation.rows import Rows, trying_out
from robust_priors.evaluation.scoring import family_of
from robust_priors.priors import Fixed
from robust_priors.tables.frames import columns_of

Task: TypeAlias = Literal["regression", "classification", "survival", "paired"]

DEFAULT, BASELINE, NO_PREDICTORS = "default", "ridge", "no_predictors"
CURVED, STRAIGHT = "curved", "straight"
PUBLISHED, RECALIBRATED, GIVEN = "given_published", "given_recalibrated", "given_prior"

# The arguments that describe the data or the folds, and so hold for a model's rivals too.
_SHARED_SETTINGS = frozenset(
    {"family", "ties", "reference", "missing", "class_weight", "fit_intercept", "standardize"}
    | {"cv", "n_jobs", "random_state"}
)


class _WithIntercept(BaseEstimator):
    """A recipe whose `fit` returns the fitted `model` itself, with its intercept replaced."""

    def __init__(self, model: Any, intercept: Any) -> None:
        self.model = model
        self.intercept = intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Any:
        fitted = clone(self.model).fit(X, y, sample_weight, offset)
        coef, intercept = self.model.prior.coef, self.intercept
        if fitted.encoding_ and is_named(coef):
            # What the score gives to these rows' reference levels joins its intercept.
            named = {str(name): value for name, value in columns_of(coef).items()}
            intercept = intercept + fitted.encoding_.features.restated("The prior", named)[1]
        fitted.intercept_ = np.full_like(fitted.intercept_, intercept)
        return fitted


def standard_models(task: Task, prior: Any = None, **settings: Any) -> dict[str, Any]:
    """Return the default, its curved form, each prior, both heuristics, ridge and no penalty.

    A `prior` of the user's joins them, and `settings` go to every model.
    """
    if task == "paired":
        settings["fit_intercept"] = False
    estimator: Any = {"regression": PriorRegressor, "survival": PriorCox}.get(task, PriorClassifier)
    model = partial(estimator, **settings)
    models: dict[str, Any] = {DEFAULT: model()}
    if task != "paired":
        models[CURVED] = model(smooth=True, interactions=True)
    if prior is not None:
        models[GIVEN] = model(prior)
    models |= _earlier_scores(model, prior)
    if task == "paired":
        # Coefficients for the criterion are not on the scale of a pair's log odds.
        models.pop(PUBLISHED, None)
    for name in ("tallying", "take_the_best", "correlation"):
        models[f"{name}_prior"] = model(name)
    # At an infinite theta a heuristic has one fitted scale, which gives it probabilities.
    for name in ("tallying", "take_the_best"):
        models[name] = model(name, theta=np.inf)
        if task == "paired":
            on_signs = models[name].set_params(standardize=False)
            models[name] = make_pipeline(FunctionTransformer(np.sign), on_signs)
    return models | {BASELINE: model("zero"), "unpenalized": model("zero", theta=0)}


def rivals(model: Any) -> dict[str, Any]:
    """Return any score that a model updates, its curved or straight twin, ridge and a constant."""
    estimator: Any = PriorClassifier if is_classifier(model) else PriorRegressor
    estimator = PriorCox if isinstance(model, PriorCox) else estimator
    settings = {k: v for k, v in model.get_params(deep=False).items() if k in _SHARED_SETTINGS}
    plain = partial(estimator, **settings)
    baselines = {BASELINE: plain("zero"), NO_PREDICTORS: plain("zero", theta=np.inf)}
    twin = clone(model) if hasattr(model, "smooth") else plain()
    curved = is_on(twin.smooth) or is_on(twin.interactions)
    twin.set_params(smooth=not curved, interactions=not curved)
    return _earlier_scores(plain, model.prior) | {STRAIGHT if curved else CURVED: twin} | baselines


def published_model(score: Fixed, family: str, rows: Rows) -> Any:
    """Return a score as a fitted model. The rows lend it their encoding and fill its gaps."""
    estimator: Any = {"cox": PriorCox, "nominal": PriorClassifier, "ordinal": PriorClassifier}.get(
        family, PriorRegressor
    )
    settings = {"missing": "impute"} | ({} if family == "cox" else {"family": family})
    model = rows.fit(_earlier_scores(partial(estimator, **settings), score)[PUBLISHED])
    with trying_out():
        empty = np.isnan(new_predictors(model, rows.X, allow_nan=True)).all(axis=0)
    if empty.any():
        raise InputError(
            f"The score needs {feature_names(model)[empty.argmax()]!r}, which is empty."
        )
    return model


def is_complete(score: Fixed, family: str) -> bool:
    """Tell whether a score gives predictions, and not only their order."""
    return score.intercept is not None and family not in {"cox", "ordinal"}


def given_coefficients(prior: Any) -> Fixed | None:
    """Return the `Fixed` among the candidate priors, if there is exactly one."""
    candidates = prior if isinstance(prior, list) else [prior]
    given = [candidate for candidate in candidates if isinstance(candidate, Fixed)]
    return given[0] if len(given) == 1 else None


def _earlier_scores(model: Callable[..., Any], prior: Any) -> dict[str, Any]:
    """Return given coefficients as they stand, and with a new intercept and overall scale."""
    given = given_coefficients(prior)
    if given is None:
        return {}
    published = model(given, theta=np.inf)
    if is_complete(given, family_of(published)):
        published = _WithIntercept(published, given.intercept)
    return {PUBLISHED: published, RECALIBRATED: model(replace(given, rescale=True), theta=np.inf)}
