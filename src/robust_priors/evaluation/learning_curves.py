"""How well models predict held-out rows as their training sets grow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier

from robust_priors._messages import InputError, check_choice, check_positive
from robust_priors._parallel import parallel_map
from robust_priors._progress import with_progress
from robust_priors.estimators.arguments import mentions_of
from robust_priors.estimators.data import Data, family_of, final_step, read_data
from robust_priors.estimators.predictors import as_frame, is_ours, reads_tables
from robust_priors.estimators.regressor import PriorRegressor
from robust_priors.estimators.roles import memory_of, role_columns
from robust_priors.evaluation import refitting
from robust_priors.evaluation.lineup import CURVED, GIVEN, Task, named_statuses, standard_models
from robust_priors.evaluation.sampling import Sampler
from robust_priors.evaluation.summary import METRIC_NAMES
from robust_priors.outcomes.quantity import Quantity
from robust_priors.outcomes.survival import Survival
from robust_priors.selection.units import WeightKind

_FAMILY_OF_TASK = {"regression": "gaussian", "classification": "nominal", "survival": "cox"}


def compare(
    X: Any,
    y: Any,
    models: Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    train_sizes: Sequence[int] | None = None,
    repeats: int = 100,
    paired: bool = False,
    task: Task | None = None,
    family: str | None = None,
    groups: Any = None,
    strata: Any = None,
    event: Any = None,
    censored: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    weight_kind: WeightKind = "auto",
    missing: str = "error",
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Train models on small random samples of a table, and score them on its other rows.

    Every model sees the same samples, and tunes itself on its training rows alone.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_rows, n_columns)
        For this package's models, text and dates are encoded once, with the levels of all rows.
        Other models get the table as it is, as a pandas DataFrame.
    y : array-like of shape (n_rows,)
        Or times and events, as `PriorCox` takes them.
    models : dict of name to estimator, or list of estimators, optional
        By default: the default model, its curved form, each prior, both heuristics, zero-prior
        ridge and the unpenalised fit.
    train_sizes : sequence of int, optional
        Numbers of training rows (objects, if `paired`). By default 10, 20, 40, 80 and 160,
        as far as they leave a quarter of the table to test on.
    repeats : int, default 100
        Random samples of each size.
    paired : bool, default False
        Take the rows as objects and `y` as their criterion, and predict which of two objects
        scores higher. Training and test pairs share no object.
    task : {"regression", "classification", "survival"}, optional
        By default, what the given models do; without models, classification if `y` is text
        or has two values.
    family : str, optional
        That of the default models, as in `PriorRegressor` and `PriorClassifier`.
    groups : array-like of shape (n_rows,) or str, optional
        Rows with the same label, such as one patient's, are never both trained and tested on.
        Without it, that holds for rows that are too alike for chance.
    strata : array-like of shape (n_rows,) or str, optional
        For survival. Rows are compared within their stratum.
    event, censored : optional
        For survival, as in `PriorCox`. By default, those of the first of the `models`.
    sample_weight : array-like of shape (n_rows,) or str, optional
        Counts are drawn as their rows would be. Relative weights go to the models and the scores.
    offset : array-like of shape (n_rows,) or str, optional
        As for `fit`. Roles that any of the `models` took from columns of X hold for them all.
    weight_kind : {"auto", "counts", "relative"}, default "auto"
        As in `PriorRegressor`.
    missing : {"error", "impute"}, default "error"
        What the default models do with empty cells.
    n_jobs : int, optional
        Processes over which the repeats are spread. The results do not depend on it.
    random_state : int, default 0

    Returns
    -------
    DataFrame
        With the columns `model`, `train_size`, `repeat`, `metric` and `value`. The metric is
        "mse" for regression, beside the "deviance" of any family but the Gaussian; "log_loss" and
        "accuracy" for classes; and the partial likelihood's "deviance" and "c_index" for survival.

    See Also
    --------
    summarize, verdict : Means with standard errors, and the result in one line.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> results = compare(*load_diabetes(return_X_y=True), train_sizes=[20], repeats=5)
    >>> error = results.groupby("model")["value"].mean()
    >>> bool(error["default"] < error["unpenalized"])
    True
    """
    check_positive("repeats", repeats, whole=True)
    check_choice("task", task, [None, "regression", "classification", "survival", "paired"])
    X, paired = as_frame(X), paired or task == "paired"
    if models is None:
        family = family or _FAMILY_OF_TASK.get(task or "") or _default_family(y)
        models = standard_models(family, paired=paired, missing=missing)
        if issparse(X):
            models.pop(CURVED, None)
    elif not isinstance(models, Mapping):
        models = {repr(model): model for model in models}
    roles = {"groups": groups, "strata": strata, "sample_weight": sample_weight, "offset": offset}
    leader = PriorRegressor(missing="impute") if paired else _leader(models)
    if statuses := named_statuses(family_of(leader), event, censored):
        leader = clone(leader)
        final_step(leader).set_params(**statuses)
    forms = _forms(X, y, models, roles | {"weight_kind": weight_kind}, leader, paired=paired)
    data = forms[0][0]
    if paired:
        # Only the order of a criterion matters, so no other family could suit it better.
        data = replace(data, outcome=Quantity(data.outcome.y, "gaussian", is_chosen=True))
    data = refitting.reviewed(leader if paired else models.get(GIVEN, leader), data)
    if paired and data.roles.keys() - {"groups"}:
        raise InputError("Paired comparisons take no weights, offset or strata.")
    root = np.random.SeedSequence(random_state)
    sampler = Sampler.of(
        refitting.with_dispersion(leader, data), paired, np.random.default_rng(root)
    )
    lineups = [(sampler.over(form), some) for form, some in forms]
    run = partial(_run, lineups, sampler.sizes(train_sizes))
    runs = parallel_map(run, enumerate(root.spawn(repeats)), n_jobs, workers="processes")
    return pd.DataFrame(
        [record for records in with_progress(runs, repeats, "Comparing") for record in records],
        columns=["model", "train_size", "repeat", "metric", "value"],
    )


def _default_family(y: Any) -> str:
    if Survival.describes(y):
        return "cox"
    values = pd.Series(np.ravel(y)).infer_objects()
    is_numeric = pd.api.types.is_any_real_numeric_dtype(values)
    return "gaussian" if is_numeric and values.nunique() != 2 else "nominal"


def _leader(models: Mapping[str, Any]) -> Any:
    """Return the model whose family scores all: the first that has no default family."""
    estimators = [model for model in models.values() if hasattr(model, "fit")]
    kinds = {
        (is_classifier(model), family_of(model) == "cox") for model in estimators if is_ours(model)
    }
    if len(kinds) > 1 or len(set(map(is_classifier, estimators))) != 1:
        raise InputError("models must all be classifiers, regressors or survival models.")
    special = (model for model in estimators if family_of(model) not in {"gaussian", "nominal"})
    return next(special, estimators[0])


def _forms(
    X: Any, y: Any, models: Mapping[str, Any], given: dict[str, Any], leader: Any, *, paired: bool
) -> list[tuple[Data, dict[str, Any]]]:
    """Return each reading of the table that models need, with those models; ours come first."""
    if isinstance(X, Data):
        return [(X, dict(models))]
    if isinstance(X, pd.DataFrame):
        stated = {role: value for role, value in given.items() if value is not None}
        stated.pop("weight_kind")
        for model in models.values():
            given = given | role_columns(list(map(str, X)), stated, memory_of(model))
    elif paired and issparse(X):
        X = X.toarray()
    forms: list[tuple[Any, Data, dict[str, Any]]] = []
    for name, model in models.items():
        reader = leader if paired and not reads_tables(model) else model
        key = is_ours(reader), mentions_of(reader), getattr(reader, "missing", None)
        if key not in [form[0] for form in forms]:
            forms.append((key, read_data(reader, X, y, given, "refit", leader), {}))
            forms[-1][1].outcome.check_judgeable()
        next(form for form in forms if form[0] == key)[2][name] = model
    return [(data, some) for _, data, some in sorted(forms, key=lambda form: not form[0][0])]


def _run(
    lineups: Sequence[tuple[Sampler, Mapping[str, Any]]],
    sizes: Sequence[int],
    job: tuple[int, np.random.SeedSequence],
) -> list[tuple[str, int, int, str, float]]:
    """Score every model at every size, on one random order of the rows."""
    repeat, seed = job
    with refitting.trying_out():
        return [
            (name, size, repeat, metric, value)
            for sampler, models in lineups
            for size, (train, test) in zip(
                sizes, sampler.draw(sizes, np.random.default_rng(seed)), strict=True
            )
            for name, model in models.items()
            for metric, value in _scores(refitting.refit(model, train), test).items()
        ]


def _scores(model: Any, test: Data) -> dict[str, float]:
    predicted = refitting.predicted(model, test)
    scores = test.outcome.scores(predicted, test.weights, np.zeros(len(test), np.intp))
    if not hasattr(model, "predict_proba"):
        scores.pop("log_loss", None)
    return {metric: value for metric, value in scores.items() if metric in METRIC_NAMES}
