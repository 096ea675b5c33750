"""Checking a model that came from a file: every value must have the type and shape of a fit's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from robust_priors._messages import InputError
from robust_priors.curves.basis import Basis
from robust_priors.curves.terms import Curves
from robust_priors.estimators.baseline import Baseline
from robust_priors.estimators.predictors import feature_names
from robust_priors.estimators.roles import ROLES
from robust_priors.tables.encoding import Encoding
from robust_priors.tables.features import Column


@dataclass(frozen=True)
class _Array:
    """Stands for an array, or for a number if the shape is empty. None is any shape or length."""

    shape: tuple[int | None, ...] | None
    holds: Literal["finite numbers", "positive numbers", "numbers", "labels"] = "finite numbers"

    def admits(self, value: Any) -> bool:
        if not isinstance(value, np.ndarray | float | int) or isinstance(value, bool):
            return False
        array = np.asarray(value)
        shape = array.shape if self.shape is None else self.shape
        if len(shape) != array.ndim or any(
            n not in {None, m} for n, m in zip(shape, array.shape, strict=True)
        ):
            return False
        if self.holds == "labels":
            labels = array.tolist()
            kinds = {isinstance(label, str) for label in labels}
            is_plain = all(
                isinstance(label, str | int | float) and label == label for label in labels
            )
            return is_plain and len(kinds) == 1 and len(set(labels)) == len(labels)
        if array.dtype.kind not in "fiu":
            return False
        least = 0 if self.holds == "positive numbers" else -np.inf
        return bool(
            (
                ~np.isnan(array)
                if self.holds == "numbers"
                else np.isfinite(array) & (array >= least)
            ).all()
        )


def check_model(model: Any) -> None:
    """Raise for the first argument, attribute or part of the encoding that no fit could give."""
    model._check_settings()
    if model.encoding_ is not None:
        _check("reading", model.encoding_, Encoding)
    for name, expected in _attributes(model).items():
        if name in vars(model):
            _check(name, getattr(model, name), expected)
    if not model.roles_.keys() <= ROLES.keys() or ("strata" in model.roles_) != _has(
        model, "strata_"
    ):
        raise InputError("roles_ are not those of such a model")
    if _has(model, "order_") and sorted(model.order_) != model.classes_.tolist():
        raise InputError("order_ should list the classes")
    if _has(model, "curves_"):
        slopes = np.atleast_2d(model.coef_)
        trial = model.curves_.linear_predictor(slopes, model.training_range_)
        _check("the curves' predictions", trial, _Array((len(slopes), 2)))
    if hasattr(model, "baseline_"):
        _check_survival(model)
    if hasattr(model, "posterior_"):
        _check_posterior(model)


def _attributes(model: Any) -> dict[str, Any]:
    """Return what each fitted attribute may be: a type, an `_Array`, or a tuple of choices."""
    n_classes, n_features = np.size(getattr(model, "classes_", ())), len(feature_names(model))
    is_ordinal = getattr(model, "family", None) == "ordinal"
    rows = np.shape(getattr(model, "theta_", 0))
    if hasattr(model, "classes_"):
        rows = (n_classes if n_classes > 2 and not is_ordinal else 1,)
    coef, columns = _Array((*rows, n_features)), _Array((n_features,))
    has_dispersion = getattr(model, "family", None) in {"negative_binomial", "gamma"}
    return {
        "n_features_in_": int,
        "feature_names_in_": _Array((model.n_features_in_,), "labels"),
        "roles_": Mapping[str, str | None],
        "notices_": Sequence[str],
        "classes_": _Array((max(n_classes, 2),), "labels"),
        "order_": _Array((n_classes,), "labels") if is_ordinal else NoneType,
        "thresholds_": _Array((n_classes - 1,)) if is_ordinal else NoneType,
        "one_vs_rest_": bool,
        **dict.fromkeys(["coef_", "prior_coef_"], coef),
        **dict.fromkeys(["validities_", "directions_"], columns),
        "intercept_": _Array(rows),
        "fill_values_": (columns, NoneType),
        # A column without any value has no range.
        "training_range_": (np.ndarray if _is_range(model, n_features) else NoneType),
        "prior_weights_": Mapping[str, float | np.ndarray],
        "theta_": _Array(None, "numbers"),
        "n_iter_": int,
        "cv_results_": Mapping[str, np.ndarray] | None,
        "coef_path_": (_Array((None, *rows, n_features), "numbers"), NoneType),
        "intercept_path_": (_Array((None, *rows), "numbers"), NoneType),
        "weight_kind_": Literal["counts", "relative", None],
        "curves_": Curves | None,
        "bend_sizes_": coef if _has(model, "curves_") else NoneType,
        "pair_sizes_": Mapping[str, float] if _has(model, "curves_") else NoneType,
        "dispersion_": _Array((), "positive numbers") if has_dispersion else NoneType,
        "residual_quantiles_": (_Array((2, None)), NoneType),
        "strata_": (_Array((None,), "labels"), NoneType),
        "event_": int | str,
        **dict.fromkeys(["censored_", "competing_"], Sequence[int | str]),
        "competing_coef_": _Array((np.size(getattr(model, "competing_", ())), n_features)),
        "competing_curves_": Sequence[Curves | None],
        "baseline_": Baseline,
    }


def _check(name: str, value: Any, expected: Any) -> None:
    if not _conforms(value, expected):
        shape = (
            f": {expected.holds} of shape {expected.shape}" if isinstance(expected, _Array) else ""
        )
        raise InputError(f"{name} is not what a fit gives{shape}")


def _conforms(value: Any, expected: Any) -> bool:
    """Tell whether a value is of a type, which may be generic or one of this package's records."""
    origin, parts = get_origin(expected), get_args(expected)
    if isinstance(expected, _Array):
        return expected.admits(value)
    if isinstance(expected, tuple) or origin in {Union, UnionType}:
        return any(_conforms(value, choice) for choice in parts or expected)
    if origin is Literal:
        return isinstance(value, str | None) and value in parts
    if origin is Sequence:
        return isinstance(value, list | tuple) and all(_conforms(v, parts[0]) for v in value)
    if origin is Mapping:
        return isinstance(value, dict) and all(
            _conforms(key, parts[0]) and _conforms(item, parts[1]) for key, item in value.items()
        )
    if expected in {Encoding, Column, Curves, Basis}:
        hints = get_type_hints(expected).items()
        return isinstance(value, expected) and all(
            _conforms(getattr(value, k), t) for k, t in hints
        )
    if expected is float:
        return isinstance(value, int | float) and math.isfinite(value)
    return isinstance(value, np.ndarray if parts or origin else expected)


def _has(model: Any, name: str) -> bool:
    return getattr(model, name, None) is not None


def _is_range(model: Any, n_features: int) -> bool:
    ends = getattr(model, "training_range_", None)
    return isinstance(ends, np.ndarray) and ends.shape == (2, n_features) and ends.dtype == float


def _check_survival(model: Any) -> None:
    baseline, n_strata = model.baseline_, len(model.strata_) if _has(model, "strata_") else 1
    starts, n_steps = baseline.starts, np.size(baseline.times)
    expected = {
        "starts": _Array((n_strata + 1,), "positive numbers"),
        "times": _Array((n_steps,), "positive numbers"),
        # Before a stratum's first event, the logarithm is minus infinity.
        "log_hazards": _Array((1 + len(model.competing_), n_steps), "numbers"),
        "last_times": _Array((n_strata,), "positive numbers"),
    }
    for name, array in expected.items():
        _check(f"the baseline's {name}", getattr(baseline, name), array)
    is_split = starts.dtype.kind == "i" and (starts[0], starts[-1]) == (0, n_steps)
    restarts = np.flatnonzero(np.diff(baseline.times) <= 0) + 1
    if not (is_split and (np.diff(starts) >= 0).all() and np.isin(restarts, starts).all()):
        raise InputError("the baseline's times should rise within each stratum")
    if len(model.competing_curves_) != len(model.competing_):
        raise InputError("competing_curves_ should have an entry for each competing event")
    if model.competing_:
        trial = np.array(model._competing_predictors(np.zeros((1, len(model.coef_)))))
        _check("the competing events' predictions", trial, _Array((len(model.competing_), 1)))


def _check_posterior(model: Any) -> None:
    needed = {"coef", "intercept", "tau"} | (set() if hasattr(model, "classes_") else {"sigma"})
    n_chains, n_draws = np.shape(model.posterior_["tau"])
    for name in needed | model.posterior_.keys():
        each = (len(feature_names(model)),) if name == "coef" else ()
        _check(f"the draws of {name}", model.posterior_[name], _Array((n_chains, n_draws, *each)))
        _check(f"the moments of {name}", model.moments_[name], _Array((2, *each)))
