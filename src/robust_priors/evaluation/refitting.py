"""What every tool does with a model: read rows for it, fit a copy to some, and predict others."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from robust_priors._messages import InputError, RangeWarning, quietly
from robust_priors._typing import Floats
from robust_priors.estimators import notices
from robust_priors.estimators.base import PriorModel, SeparationWarning
from robust_priors.estimators.data import Data, Purpose, final_step, read_data
from robust_priors.estimators.outliers import suspects
from robust_priors.estimators.predictors import is_ours, reads_tables


def read_study(
    model: Any,
    X: Any,
    y: Any,
    given: Mapping[str, Any],
    purpose: Purpose = "refit",
    leader: Any = None,
) -> Data:
    """Read the rows on which a tool tests a model. A `leader` reads y in its place."""
    if reads_tables(model):
        model._check_settings()
    data = read_data(model, X, y, given, purpose, leader)
    data.outcome.check_judgeable()
    return data


def reviewed(model: Any, data: Data) -> Data:
    """Settle what the rows stand for. Say once what every refit would, unless its fit has."""
    if data.is_settled:
        return data
    if hasattr(model, "prior") and reads_tables(model) and not hasattr(model, "notices_"):
        notices.review(model, data, data.units, suspects(data.X, data.extent))
    else:
        known = getattr(model, "notices_", ())
        notices.said([s for s in notices.describe_units(data, data.units) if s not in known])
    return data.settled()


def check_probabilities(model: Any) -> None:
    """Raise for a classifier that only chooses."""
    if is_classifier(model) and not hasattr(model, "predict_proba"):
        raise InputError(f"A {type(model).__name__} gives no probabilities to validate.")


def with_dispersion(model: Any, data: Data) -> Data:
    """Return rows that are scored at the dispersion of a model of them all, if it has one."""
    with trying_out():
        outcome = data.outcome.with_dispersion(lambda: final_step(refit(model, data)))
    return replace(data, outcome=outcome)


def refit(model: Any, data: Data) -> Any:
    """Return a copy of any model, fitted to these rows."""
    if is_ours(model):
        return model._fitted_to(data)
    model, arguments = clone(model), data.outcome.fit_arguments | _offset(model, data)
    last = final_step(model)
    if "sample_weight" in data.roles:
        arguments["sample_weight"] = data.weights
        if hasattr(last, "weight_kind"):
            last.set_params(weight_kind=data.weight_kind)
    if data.clusters is not None and has_fit_parameter(last, "groups"):
        arguments["groups"] = data.clusters
    prefix = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
    arguments = {prefix + name: value for name, value in arguments.items()}
    return model.fit(data.table, data.outcome.labels, **arguments)


def predicted(model: Any, data: Data) -> Floats:
    """Return what any fitted model expects of these rows, in their outcome's form."""
    table, offset = data.table, _offset(model, data)
    if is_ours(model):
        return data.outcome.predict(model, data)
    if isinstance(model, Pipeline):
        model, table = model[-1], model[:-1].transform(table) if len(model) > 1 else table
    return data.outcome.predict(model, table, **offset)


@contextmanager
def trying_out() -> Iterator[None]:
    """Fit and predict only to score. What separation or a far cell costs is part of the score."""
    with quietly(), warnings.catch_warnings(action="ignore", category=SeparationWarning):
        warnings.simplefilter("ignore", RangeWarning)
        # A tool offers its groups to any splitter of the user's, whether or not that takes them.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        yield


def _offset(model: Any, data: Data) -> dict[str, Any]:
    if data.offset is None:
        return {}
    if not (isinstance(last := final_step(model), PriorModel) or has_fit_parameter(last, "offset")):
        raise InputError(f"A {type(last).__name__} cannot take an offset.")
    return {"offset": data.offset}
