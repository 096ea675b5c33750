"""How well models predict held-out rows as their training sets grow."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from robust_priors._messages import check_choice, check_positive
from robust_priors._parallel import parallel_map
from robust_priors._progress import with_progress
from robust_priors._typing import Indices
from robust_priors.estimators import inputs
from robust_priors.estimators.base import PriorModel, SeparationWarning
from robust_priors.evaluation.held_out import log_losses
from robust_priors.evaluation.lineup import Task, standard_models
from robust_priors.evaluation.pairs import paired_comparisons

_DEFAULT_SIZES = (10, 20, 40, 80, 160)
# More test rows, or more pairs, would add time but hardly any precision.
_MOST_TEST_ROWS = 1000
_MOST_PAIRS = 2000
# Two rows of a class leave one to train on when the other is held out.
_FEWEST_OF_A_CLASS = 2


def compare(
    X: Any,
    y: Any,
    models: Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    train_sizes: Sequence[int] | None = None,
    repeats: int = 100,
    paired: bool = False,
    task: Task | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Train models on small random samples of a table, and score them on its other rows.

    Every model sees the same samples, and tunes itself on its training rows alone.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,)
    models : dict of name to estimator, or list of estimators, optional
        By default: the default model, each prior, both heuristics, zero-prior ridge and
        the unpenalised fit.
    train_sizes : sequence of int, optional
        Numbers of training rows (objects, if `paired`). By default 10, 20, 40, 80 and 160,
        as far as they leave a quarter of the table to test on.
    repeats : int, default 100
        Random samples of each size.
    paired : bool, default False
        Take the rows as objects and `y` as their criterion, and predict which of two objects
        scores higher. Training and test pairs share no object.
    task : {"regression", "classification"}, optional
        By default, what the given models do; without models, classification if `y` is text
        or has two values.
    n_jobs : int, optional
        Processes over which the repeats are spread. The results do not depend on it.
    random_state : int, default 0

    Returns
    -------
    DataFrame
        With the columns `model`, `train_size`, `repeat`, `metric` and `value`. The metric is
        "mse" for regression, and otherwise "log_loss" and "accuracy".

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
    check_choice("task", task, [None, "regression", "classification", "paired"])
    X = X if isinstance(X, pd.DataFrame) else np.asarray(X)
    y = inputs.checked_target(y, len(X))
    if models is not None and not isinstance(models, Mapping):
        models = {repr(model): model for model in models}
    task = "paired" if paired else task or _infer_task(y, models)
    if models is None:
        models = standard_models(task)
    for model in models.values():
        # Checked here, a bad cell is reported by its row in the whole table.
        if isinstance(model, PriorModel) and model.missing == "error":
            inputs.checked_features(clone(model), X, reset=True)
            break

    classes = None
    if task == "classification":
        classes = inputs.encoded_classes(y, np.ones(len(y), bool))[1]
    else:
        y = inputs.checked_numbers("y", y, len(y))
    experiment = _Experiment(
        X, y, classes, task, models, _sizes(train_sizes, len(y), classes, task)
    )
    seeds = enumerate(np.random.SeedSequence(random_state).spawn(repeats))
    runs = parallel_map(experiment.run, seeds, n_jobs, workers="processes")
    return pd.DataFrame(
        [record for run in with_progress(runs, repeats, "Comparing") for record in run],
        columns=["model", "train_size", "repeat", "metric", "value"],
    )


@dataclass(frozen=True)
class _Experiment:
    X: Any
    y: NDArray[Any]
    classes: Indices | None
    task: Task
    models: Mapping[str, Any]
    sizes: Sequence[int]

    def run(
        self, job: tuple[int, np.random.SeedSequence]
    ) -> list[tuple[str, int, int, str, float]]:
        """Score every model at every size, on one random order of the rows."""
        repeat, rng = job[0], np.random.default_rng(job[1])
        order = self._order(rng)
        records = []
        for size in self.sizes:
            X, y, objects = self._rows(order[:size], rng)
            test_X, test_y, _ = self._rows(order[size:][-_MOST_TEST_ROWS:], rng)
            for name, model in self.models.items():
                grouped = objects is not None and has_fit_parameter(model, "groups")
                with warnings.catch_warnings():
                    # What separation costs an unpenalised fit is part of the result.
                    warnings.simplefilter("ignore", SeparationWarning)
                    fitted = clone(model).fit(X, y, **({"groups": objects} if grouped else {}))
                scores = self._scores(fitted, test_X, test_y)
                records += [(name, size, repeat, metric, float(value)) for metric, value in scores]
        return records

    def _order(self, rng: np.random.Generator) -> Indices:
        """Shuffle the rows so that every training set, and every set of objects, has variety."""
        order = rng.permutation(len(self.y))
        if self.classes is not None:
            labels = self.classes[order]
            first = pd.Series(labels).groupby(labels).cumcount().to_numpy() < _FEWEST_OF_A_CLASS
            return np.append(order[first], order[~first])
        if self.task == "paired":
            for end, neighbour in ((0, 1), (-1, -2)):
                others = np.flatnonzero(self.y[order[2:-2]] != self.y[order[end]]) + 2
                if self.y[order[end]] == self.y[order[neighbour]] and others.size:
                    order[[neighbour, others[end]]] = order[[others[end], neighbour]]
        return order

    def _rows(self, index: Indices, rng: np.random.Generator) -> tuple[Any, Any, Indices | None]:
        X = self.X.iloc[index] if isinstance(self.X, pd.DataFrame) else self.X[index]
        if self.task == "paired":
            return paired_comparisons(X, self.y[index], max_pairs=_MOST_PAIRS, random_state=rng)
        return X, self.y[index], None

    def _scores(self, model: Any, X: Any, y: NDArray[Any]) -> Iterator[tuple[str, Any]]:
        if self.task == "regression":
            yield "mse", np.mean(np.square(model.predict(X) - y))
        elif not hasattr(model, "predict_proba"):
            yield "accuracy", np.mean(model.predict(X) == y)
        else:
            probabilities = model.predict_proba(X)
            truth = y[:, None] == model.classes_
            chance_of_truth = (probabilities * truth).sum(axis=1)
            yield "log_loss", log_losses(chance_of_truth).mean()
            # A tie scores what a guess among the tied classes would.
            best = probabilities == probabilities.max(axis=1, keepdims=True)
            yield "accuracy", np.mean((best & truth).sum(axis=1) / best.sum(axis=1))


def _infer_task(y: NDArray[Any], models: Mapping[str, Any] | None) -> Task:
    if models is None:
        classifying = not pd.api.types.is_any_real_numeric_dtype(pd.Series(y).infer_objects())
        return "classification" if classifying or len(pd.unique(y)) == 2 else "regression"
    kinds = {is_classifier(model) for model in models.values()}
    if len(kinds) != 1:
        raise ValueError("models must hold one or more classifiers, or one or more regressors.")
    return "classification" if kinds.pop() else "regression"


def _sizes(
    train_sizes: Sequence[int] | None, n_rows: int, classes: Indices | None, task: Task
) -> list[int]:
    fewest = 4 if classes is None else _FEWEST_OF_A_CLASS * (int(classes.max()) + 1)
    most = n_rows - (2 if task == "paired" else 1)
    if most < fewest:
        raise ValueError(f"The table has {n_rows} rows, too few to train on {fewest} and test.")
    if train_sizes is None:
        fitting = [size for size in _DEFAULT_SIZES if fewest <= size <= 0.75 * n_rows]
        return fitting or [min(max(fewest, int(0.75 * n_rows)), most)]
    sizes = sorted(set(np.ravel(train_sizes).tolist()))
    if not sizes or not all(isinstance(n, Integral) and fewest <= int(n) <= most for n in sizes):
        raise ValueError(
            f"train_sizes must be whole numbers from {fewest} to {most} for this table of "
            f"{n_rows} rows, not {train_sizes!r}."
        )
    return sizes
