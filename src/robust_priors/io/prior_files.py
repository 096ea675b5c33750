"""Earlier coefficients, from a saved model or from a published table."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robust_priors._messages import InputError, listing
from robust_priors.curves.earlier import EarlierCurves
from robust_priors.tables.cells import Cells
from robust_priors.tables.conventions import as_words
from robust_priors.tables.encoding import Encoding
from robust_priors.tables.labels import level_matcher
from robust_priors.tables.published import Published, read_published
from robust_priors.tables.reader import read_file
from robust_priors.tables.target import Target


def is_model_file(path: Path) -> bool:
    """Tell a saved model, which is JSON, from a table."""
    with path.open("rb") as file:
        return file.read(1) == b"{"


def read_prior_file(path: Path) -> Published:
    """Read a saved model or a table."""
    if is_model_file(path):
        return _from_model(path)
    return read_published(Cells(read_file(path, ["name", "coef"], has_options=False)))


def restated_score(score: Published, encoding: Encoding, target: Target) -> Published:
    """Restate a score for a table's reference levels and positive class."""
    score.check_link(target.family or ("gaussian" if target.classes is None else "nominal"))
    sign = _sign(score, target)
    coef, baseline = encoding.features.restated("The prior", score.coef)
    return replace(
        score,
        coef={feature: (sign * np.asarray(value)).tolist() for feature, value in coef.items()},
        intercept=None if score.intercept is None else float(sign * (score.intercept + baseline)),
        se=encoding.features.restated("The prior", score.se, np.hypot)[0],
        classes=None,
        survival=None,
        curves=score.curves and _signed(score.curves, sign),
    )


def survival_record(model: Any) -> Mapping[str, Any] | None:
    """Return how a model's follow-up was read. Python's arguments tell only its statuses."""
    if model.encoding_ and model.encoding_.survival:
        return model.encoding_.survival
    if not hasattr(model, "event_") or (model.event_ == 1 and not model.competing_):
        return None
    censored, competing = as_words(model.censored_), as_words(model.competing_)
    return {"event": str(model.event_), "censored": censored, "competing": competing}


def _signed(earlier: EarlierCurves, sign: int) -> EarlierCurves:
    return replace(earlier, curves=earlier.curves.mixed(sign * np.eye(len(earlier.curves.squash))))


def _sign(score: Published, target: Target) -> int:
    """Return -1 if a saved classifier's two classes come in the other order, else 1."""
    if score.classes is None:
        return 1
    match = level_matcher(score.classes)
    present = [] if target.classes is None else list(map(match, target.classes))
    if present == [1, 0] and len(score.classes) == 2:
        return -1
    if present != list(range(len(score.classes))):
        raise InputError(
            f"The prior was fitted to the classes {listing(score.classes)}, "
            f"which are not those of {target.name!r}."
        )
    return 1


def _from_model(path: Path) -> Published:
    # Imported here so that a table is read, and perhaps refused, before scikit-learn loads.
    from robust_priors.estimators.data import family_of
    from robust_priors.estimators.predictors import feature_names
    from robust_priors.estimators.roles import memory_of
    from robust_priors.io.models import load

    model = load(path)
    if not hasattr(model, "coef_"):
        raise InputError(f"{path} holds a {type(model).__name__}, which has no coefficients.")
    by_column, classes = np.atleast_2d(model.coef_).T, memory_of(model).classes
    single, curves = by_column.shape[1] == 1, getattr(model, "curves_", None)
    values = (by_column[:, 0] if single else by_column).tolist()
    return Published(
        dict(zip(feature_names(model), values, strict=True)),
        np.asarray(model.intercept_).item() if single else None,
        classes=None if classes is None else list(map(str, classes)),
        family=family_of(model),
        roles=model.roles_,
        survival=survival_record(model),
        curves=curves and EarlierCurves(curves, feature_names(model)),
    )
