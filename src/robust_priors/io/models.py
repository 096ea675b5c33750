"""Model files: JSON with a format version. docs/formats.md describes them."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from robust_priors._messages import listing
from robust_priors.estimators.bayesian import BayesianClassifier, BayesianRegressor
from robust_priors.estimators.classifier import PriorClassifier
from robust_priors.estimators.heuristics import TakeTheBestClassifier, TallyingClassifier
from robust_priors.estimators.inputs import feature_names
from robust_priors.estimators.regressor import PriorRegressor
from robust_priors.io.atomic import write_text
from robust_priors.io.encoding import Column
from robust_priors.io.json_values import Packed, from_json, to_json

FORMAT, FORMAT_VERSION = "robust-priors model", 1

_LINEAR = frozenset(
    {"n_features_in_", "coef_", "intercept_", "prior_coef_", "prior_weights_", "theta_", "n_iter_"}
    | {"cv_results_", "coef_path_", "intercept_path_", "fill_values_", "needs_offset_"}
)
_BAYESIAN = frozenset(
    {"n_features_in_", "coef_", "intercept_", "prior_coef_", "fill_values_"}
    | {"posterior_", "moments_"}
)
_HEURISTIC = frozenset({"n_features_in_", "classes_", "validities_", "directions_"})
# What each estimator has learned. `feature_names_in_` joins these if X had names.
_FITTED: dict[type, frozenset[str]] = {
    PriorRegressor: _LINEAR,
    PriorClassifier: _LINEAR | {"classes_"},
    BayesianRegressor: _BAYESIAN,
    BayesianClassifier: _BAYESIAN | {"classes_"},
    TallyingClassifier: _HEURISTIC,
    TakeTheBestClassifier: _HEURISTIC,
}
_ESTIMATORS = {estimator.__name__: estimator for estimator in _FITTED}


@dataclass(frozen=True)
class ModelFile:
    """A fitted estimator, and how a table's columns become its X."""

    estimator: Any
    columns: Sequence[Column]
    target: str | None = None


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as JSON. `load` returns one that predicts exactly the same.

    A splitter or a prior of your own is code, and is recorded by name only: set it again
    before you refit the loaded model.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> model = PriorRegressor("zero", theta=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> with TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.json")
    ...     load(f"{folder}/model.json").predict([[3]])
    array([7.])
    """
    if type(model) not in _FITTED:
        raise TypeError(f"save takes one of {listing(_ESTIMATORS)}, not {type(model).__name__}.")
    check_is_fitted(model)
    columns = [Column(name, "number") for name in feature_names(model)]
    write_model_file(ModelFile(model, columns), Path(path))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or ``robust-priors fit`` wrote. No code in the file can run."""
    return read_model_file(Path(path)).estimator


def write_model_file(file: ModelFile, path: Path) -> None:
    """Write the file, all of it or nothing."""
    model = file.estimator
    keys = _FITTED[type(model)] | ({"feature_names_in_", "weight_kind_"} & vars(model).keys())
    fitted = {key: getattr(model, key) for key in sorted(keys)}
    if "posterior_" in fitted:
        fitted["posterior_"] = {name: Packed(draws) for name, draws in model.posterior_.items()}
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "estimator": type(model).__name__,
        "target": file.target,
        "columns": [asdict(column) for column in file.columns],
        "parameters": {key: to_json(value) for key, value in model.get_params(deep=False).items()},
        "fitted": {key: to_json(value) for key, value in fitted.items()},
    }
    write_text(path, json.dumps(document, allow_nan=False) + "\n")


def read_model_file(path: Path) -> ModelFile:
    """Read and check a model file."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, cut short or not a model file: {error}.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a robust-priors model file.")
    version = document.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
            "release reads. Upgrade robust-priors."
        )
    try:
        return _from_document(document)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is a damaged model file: {cause}.") from error


def _from_document(document: dict[str, Any]) -> ModelFile:
    if document["format_version"] != FORMAT_VERSION:
        raise ValueError(f"{document['format_version']!r} is not a format version")
    estimator = _ESTIMATORS[document["estimator"]]
    model = estimator(**{key: from_json(value) for key, value in document["parameters"].items()})
    for key in _FITTED[estimator] | (
        {"feature_names_in_", "weight_kind_"} & document["fitted"].keys()
    ):
        setattr(model, key, from_json(document["fitted"][key]))
    columns = [Column(**column) for column in document["columns"]]
    _check_shapes(model)
    if [feature for column in columns for feature in column.features] != feature_names(model):
        raise ValueError("its columns do not match its coefficients")
    return ModelFile(model, columns, document["target"])


def _check_shapes(model: Any) -> None:
    """Check everything that a prediction uses."""
    per_class: tuple[int, ...] = ()
    if isinstance(model, PriorClassifier | BayesianClassifier):
        per_class = (1 if len(model.classes_) == 2 else len(model.classes_),)
    per_column = (model.n_features_in_,)
    shapes = {"coef_": per_class + per_column, "intercept_": per_class}
    shapes |= dict.fromkeys(["validities_", "directions_"], per_column)
    if getattr(model, "fill_values_", None) is not None:
        shapes["fill_values_"] = per_column
    for key in shapes.keys() & vars(model).keys():
        _check_array(key, getattr(model, key), shapes[key])
    if hasattr(model, "posterior_"):
        _check_posterior(model)


def _check_posterior(model: Any) -> None:
    needed = {"coef", "intercept", "tau"} | (set() if hasattr(model, "classes_") else {"sigma"})
    n_chains, n_draws = np.shape(model.posterior_["tau"])
    for name in needed | model.posterior_.keys():
        each = (model.n_features_in_,) if name == "coef" else ()
        _check_array(f"the draws of {name}", model.posterior_[name], (n_chains, n_draws, *each))
        _check_array(f"the moments of {name}", model.moments_[name], (2, *each))


def _check_array(name: str, value: Any, shape: tuple[int, ...]) -> None:
    if np.shape(value) != shape or not np.isfinite(value).all():
        raise ValueError(f"{name} should be finite numbers of shape {shape}")
