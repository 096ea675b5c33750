"""Model files: JSON with a format version. docs/formats.md describes them."""

import json
import os
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from robust_priors._messages import InputError, listing
from robust_priors.estimators.baseline import Baseline
from robust_priors.estimators.bayesian import BayesianClassifier, BayesianRegressor
from robust_priors.estimators.classifier import PriorClassifier
from robust_priors.estimators.heuristics import TakeTheBestClassifier, TallyingClassifier
from robust_priors.estimators.predictors import encoding_of, feature_names
from robust_priors.estimators.regressor import PriorRegressor
from robust_priors.estimators.roles import OFFSETS
from robust_priors.estimators.survival import PriorCox
from robust_priors.io.atomic import write_text
from robust_priors.io.json_values import Packed, from_json, to_json
from robust_priors.io.soundness import check_model
from robust_priors.tables.encoding import Encoding
from robust_priors.tables.features import Column

FORMAT, FORMAT_VERSION = "robust-priors model", 3
# What a file may list under "needs" for this release to open it.
_ABILITIES = frozenset({"curves"})

_SHARED = frozenset({"n_features_in_", "roles_", "notices_"})
_LINEAR = _SHARED | {"coef_", "intercept_", "prior_coef_", "fill_values_", "training_range_"}
_SHRUNK = (
    _LINEAR
    | {"prior_weights_", "theta_", "n_iter_", "cv_results_", "coef_path_", "intercept_path_"}
    | {"weight_kind_", "curves_", "bend_sizes_", "pair_sizes_"}
)
_SURVIVAL = frozenset(
    {"baseline_", "strata_", "event_", "censored_"}
    | {"competing_", "competing_coef_", "competing_curves_"}
)
_BAYESIAN = _LINEAR | {"posterior_", "moments_"}
_HEURISTIC = _SHARED | {"classes_", "validities_", "directions_"}
# What each estimator has learned. `feature_names_in_` joins these if X had names.
_FITTED: dict[type, frozenset[str]] = {
    PriorRegressor: _SHRUNK | {"dispersion_", "residual_quantiles_"},
    PriorCox: _SHRUNK | _SURVIVAL,
    PriorClassifier: _SHRUNK | {"classes_", "order_", "one_vs_rest_", "thresholds_"},
    BayesianRegressor: _BAYESIAN,
    BayesianClassifier: _BAYESIAN | {"classes_"},
    TallyingClassifier: _HEURISTIC,
    TakeTheBestClassifier: _HEURISTIC,
}
_READING = [field.name for field in fields(Encoding) if field.name not in {"columns", "target"}]
_ESTIMATORS = {estimator.__name__: estimator for estimator in _FITTED}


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
    keys = _FITTED[type(model)] | ({"feature_names_in_"} & vars(model).keys())
    fitted = {key: getattr(model, key) for key in sorted(keys)}
    if "posterior_" in fitted:
        fitted["posterior_"] = {name: Packed(draws) for name, draws in model.posterior_.items()}
    encoding = encoding_of(model)
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "needs": ["curves"]
        if fitted.get("curves_") or any(fitted.get("competing_curves_", ()))
        else [],
        "estimator": type(model).__name__,
        "target": encoding.target,
        "columns": [
            {key: value for key, value in column._asdict().items() if value is not None}
            for column in encoding.columns
        ],
        "reading": model.encoding_ and {key: getattr(encoding, key) for key in _READING},
        "parameters": {key: to_json(value) for key, value in model.get_params(deep=False).items()},
        "fitted": {key: to_json(value) for key, value in fitted.items()},
    }
    write_text(Path(path), json.dumps(document, allow_nan=False) + "\n")


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or ``robust-priors fit`` wrote. No code in the file can run."""
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, cut short or not a model file: {error}.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a robust-priors model file.")
    try:
        lacking = _lacking(document)
        model = None if lacking else _from_document(_migrated(document))
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is a damaged model file: {cause}.") from error
    if lacking:
        raise InputError(
            f"{path} needs {lacking}, which this release lacks. Upgrade robust-priors."
        )
    return model


def _lacking(document: dict[str, Any]) -> str:
    """Say what a file needs that only a later release has."""
    if (version := document["format_version"]) > FORMAT_VERSION:
        return f"format version {version}"
    return listing(sorted(set(document.get("needs", ())) - _ABILITIES))


def _migrated(document: dict[str, Any]) -> dict[str, Any]:
    """Bring a document of an earlier format up to date."""
    if document["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{document['format_version']!r} is not a format version")
    for upgrade in (_from_format_1, _from_format_2)[int(document["format_version"]) - 1 :]:
        upgrade(document)
    return document


def _from_format_1(document: dict[str, Any]) -> None:
    columns, fitted = document["columns"], document["fitted"]
    fitted |= dict.fromkeys(["weight_kind_", "training_range_", "curves_", "bend_sizes_"])
    fitted |= dict.fromkeys(["pair_sizes_", "dispersion_", "thresholds_", "residual_quantiles_"])
    fitted["one_vs_rest_"] = True
    # Such a model met a workbook's 76% as 0.76, and two-digit years from 1977 on.
    document["reading"] = {"percent_unit": 0.01}
    # Only the command named a target, and only its models have a table of their own.
    if document["target"] is not None:
        features = [name for column in columns for name in Column(**column).features]
        if features != from_json(fitted["feature_names_in_"]).tolist():
            raise InputError("its columns do not match its coefficients")
        fitted["feature_names_in_"] = {"objects": [column["name"] for column in columns]}
        fitted["n_features_in_"] = len(columns)
        for column in columns:
            column["century"] = 1977 if column["kind"] == "date" else None


def _from_format_2(document: dict[str, Any]) -> None:
    fitted, reading = document["fitted"], document["reading"] or {}
    roles = {role: name for role in OFFSETS if (name := reading.pop(role, None)) is not None}
    if fitted.get("needs_offset_") and not roles:
        roles["offset"] = None
    if fitted.get("strata_") is not None:
        roles["strata"] = fitted["strata_name_"]
    fitted |= {"roles_": to_json(roles), "notices_": [], "order_": None}
    if "log_baseline_" in fitted:
        fitted |= {key: to_json(value) for key, value in _survival_of_format_2(fitted).items()}
    if fitted.get("thresholds_") is not None:
        # An ordinal model's classes ran from the lowest to the highest.
        fitted["order_"] = fitted["classes_"]
        fitted["classes_"] = to_json(np.sort(from_json(fitted["order_"])))


def _survival_of_format_2(fitted: dict[str, Any]) -> dict[str, Any]:
    """Keep the steps of a table of all strata by all times. It knew only the longest follow-up."""
    times, table = from_json(fitted["event_times_"]), from_json(fitted["log_baseline_"])
    if table.shape[1:] != times.shape:
        raise InputError("log_baseline_ is not what a fit gives")
    strata, steps = np.nonzero(table != np.insert(table, 0, -np.inf, axis=1)[:, :-1])
    starts = strata.searchsorted(np.arange(len(table) + 1))
    last_times = np.full(len(table), float(fitted["last_time_"]))
    return {
        "baseline_": Baseline(starts, times[steps], table[None, strata, steps], last_times),
        "event_": 1,
        "censored_": [0],
        "competing_": [],
        "competing_coef_": np.empty((0, np.size(from_json(fitted["coef_"])))),
        "competing_curves_": [],
    }


def _from_document(document: dict[str, Any]) -> Any:
    estimator = _ESTIMATORS[document["estimator"]]
    model = estimator(**{key: from_json(value) for key, value in document["parameters"].items()})
    for key in _FITTED[estimator] | ({"feature_names_in_"} & document["fitted"].keys()):
        setattr(model, key, from_json(document["fitted"][key]))
    columns, reading = [Column(**column) for column in document["columns"]], document["reading"]
    model.encoding_ = None
    if [column.name for column in columns] != feature_names(model):
        raise InputError("its columns do not match its coefficients")
    if reading is not None:
        model.encoding_ = Encoding(columns, document["target"], **reading)
    check_model(model)
    return model
