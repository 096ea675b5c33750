"""How well models predict held-out rows as their training sets grow."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier

from robust_priors._messages import InputError, check_choice, check_positive
from robust_priors._parallel import parallel_map
from robust_priors._progress import with_progress
from robust_priors.estimators import inputs
from robust_priors.estimators.arguments import mentions_of
from robust_priors.estimators.predictors import encoded, learn_predictors
from robust_priors.estimators.splitting import checked_groups, group_numbers
from robust_priors.evaluation.lineup import Task, standard_models
from robust_priors.evaluation.metrics import log_losses
from robust_priors.evaluation.rows import Rows, trying_out
from robust_priors.evaluation.sampling import Sampler
from robust_priors.evaluation.scoring import Scorer, concordance_of, family_of, leading_model
from robust_priors.selection.units import WeightKind
from robust_priors.tables.encoding import Encoded
from robust_priors.tables.frames import as_pandas, is_frame
from robust_priors.tables.learning import Mentions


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
    sample_weight: Any = None,
    weight_kind: WeightKind = "auto",
    missing: str = "error",
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Train models on small random samples of a table, and score them on its other rows.

    Every model sees the same samples, and tunes itself on its training rows alone.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_columns)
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
    groups : array-like of shape (n_rows,), optional
        Rows with the same label, such as one patient's, are never both trained and tested on.
        Without it, that holds for rows that are too alike for chance.
    strata : array-like of shape (n_rows,), optional
        For survival. Rows are compared within their stratum.
    sample_weight : array-like of shape (n_rows,), optional
        Counts are drawn as their rows would be. Relative weights go to the models and the scores.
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
    check_choice("weight_kind", weight_kind, ["auto", "counts", "relative"])
    X = as_pandas(X) if is_frame(X) else X if isinstance(X, Encoded) else np.asarray(X)
    order = inputs.ordered_classes(y)
    y = (inputs.checked_survival if inputs.is_survival(y) else inputs.checked_target)(y, len(X))
    if models is not None and not isinstance(models, Mapping):
        models = {repr(model): model for model in models}
    task = "paired" if paired else task or _infer_task(y, models, family)
    if (task == "survival") != (y.ndim > 1):
        raise InputError("Survival models, and no others, take a y of two columns: time and event.")
    if models is None:
        models = standard_models(task, missing=missing, **({"family": family} if family else {}))
    leader = leading_model(models.values())
    numbers, tables = _tables(X, models, task)
    if task == "classification":
        inputs.encoded_classes(y, np.ones(len(y), bool))
        if order is not None and family_of(leader) == "ordinal":
            y = pd.Index(order).get_indexer(y)
    else:
        y = inputs.checked_numbers("y", y, len(y))
    trials = family_of(leader) == "binomial" and weight_kind == "auto"
    rows = _rows(numbers, y, sample_weight, groups, strata, "relative" if trials else weight_kind)
    if task == "paired" and sample_weight is not None:
        raise InputError("Paired comparisons take no weights.")
    root = np.random.SeedSequence(random_state)
    sampler = Sampler.of(rows, task, np.random.default_rng(root))
    lineups = [(sampler if X is numbers else sampler.over(X), some) for X, some in tables]
    run = partial(_run, lineups, Scorer.of(leader, rows), sampler.sizes(train_sizes))
    runs = parallel_map(run, enumerate(root.spawn(repeats)), n_jobs, workers="processes")
    return pd.DataFrame(
        [record for records in with_progress(runs, repeats, "Comparing") for record in records],
        columns=["model", "train_size", "repeat", "metric", "value"],
    )


def _rows(X: Any, y: Any, weights: Any, groups: Any, strata: Any, weight_kind: WeightKind) -> Rows:
    if weights is not None:
        weights = inputs.checked_weights(weights, len(y), counts=weight_kind == "counts")
    if groups is not None:
        groups = group_numbers(checked_groups(groups, len(y)))
    if strata is not None:
        inputs.check_length("strata", strata := np.asarray(strata), len(y))
    return Rows(X, y, weights, groups, weight_kind, strata)


def _tables(
    X: Any, models: Mapping[str, Any], task: Task
) -> tuple[Any, list[tuple[Any, dict[str, Any]]]]:
    """Return X as numbers, and each form of it that models need, with those models."""
    forms: list[tuple[Mentions | None, Any, dict[str, Any]]] = []
    for name, model in models.items():
        ours = hasattr(model, "reference") or task == "paired"
        mentions = mentions_of(model) if ours else None
        if mentions not in [form[0] for form in forms]:
            forms.append((mentions, encoded(model, X) if ours else X, {}))
        _, table, sharing = next(form for form in forms if form[0] == mentions)
        if not sharing and getattr(model, "missing", None) == "error":
            # Checked here, a bad cell is reported by its row in the whole table.
            learn_predictors(clone(model), table)
        sharing[name] = model
    numbers = next((table for mentions, table, _ in forms if mentions), None)
    if numbers is None:
        numbers = _comparable(X)
    return numbers, [(table, sharing) for _, table, sharing in forms]


def _comparable(X: Any) -> Any:
    """Return numbers that are equal where the cells of any table are, to find copies by."""
    if isinstance(X, Encoded):
        return X
    columns = [column for _, column in pd.DataFrame(X).infer_objects().items()]
    return np.column_stack(
        [c.astype(float) if c.dtype.kind in "fiub" else c.factorize()[0] for c in columns]
    )


def _run(
    lineups: Sequence[tuple[Sampler, Mapping[str, Any]]], scorer: Scorer, sizes: Sequence[int],
    job: tuple[int, np.random.SeedSequence],
) -> list[tuple[str, int, int, str, float]]:  # fmt: skip
    """Score every model at every size, on one random order of the rows."""
    repeat, seed = job
    with trying_out():
        return [
            (name, size, repeat, metric, value)
            for sampler, models in lineups
            for size, (train, test) in zip(
                sizes, sampler.draw(sizes, np.random.default_rng(seed)), strict=True
            )
            for name, model in models.items()
            for metric, value in _scores(train.fit(model), test, sampler.task, scorer)
        ]


def _scores(model: Any, test: Rows, task: Task, scorer: Scorer) -> Iterator[tuple[str, float]]:
    """Yield each metric, with its value."""
    if task == "survival":
        risks = model.predict(test.X)
        right, pairs = concordance_of(test, risks)
        yield "deviance", float(np.average(scorer.losses(test, risks), weights=test.sample_weight))
        yield "c_index", right / pairs if pairs else np.nan
        return
    for metric, values in _row_scores(model, test, task, scorer):
        yield metric, float(np.average(values, weights=test.sample_weight))


def _row_scores(
    model: Any, test: Rows, task: Task, scorer: Scorer
) -> Iterator[tuple[str, NDArray[Any]]]:
    if task == "regression":
        predicted = model.predict(test.X)
        if scorer.family != "gaussian":
            yield "deviance", scorer.losses(test, predicted)
        yield "mse", np.square(predicted - test.y)
    elif not hasattr(model, "predict_proba"):
        yield "accuracy", model.predict(test.X) == test.y
    else:
        probabilities = model.predict_proba(test.X)
        truth = test.y[:, None] == model.classes_
        yield "log_loss", log_losses((probabilities * truth).sum(axis=1))
        # A tie scores what a guess among the tied classes would.
        best = probabilities == probabilities.max(axis=1, keepdims=True)
        yield "accuracy", (best & truth).sum(axis=1) / best.sum(axis=1)


def _infer_task(y: NDArray[Any], models: Mapping[str, Any] | None, family: str | None) -> Task:
    if y.ndim > 1:
        return "survival"
    if models is None and family:
        return "classification" if family in {"nominal", "ordinal"} else "regression"
    if models is None:
        classifying = not pd.api.types.is_any_real_numeric_dtype(pd.Series(y).infer_objects())
        return "classification" if classifying or len(pd.unique(y)) == 2 else "regression"
    kinds = {is_classifier(model) for model in models.values()}
    if len(kinds) != 1:
        raise InputError("models must hold one or more classifiers, or one or more regressors.")
    return "classification" if kinds.pop() else "regression"
