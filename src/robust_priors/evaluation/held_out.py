"""How well models predict rows that they have not seen.

Each model is fitted afresh on the other folds, so that its own choice of prior and theta, and its
imputation, are tested along with its coefficients.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robust_priors._messages import InputError
from robust_priors._progress import with_progress
from robust_priors._typing import Floats, Indices
from robust_priors.estimators.data import Data
from robust_priors.estimators.splitting import resolve_folds
from robust_priors.evaluation import refitting
from robust_priors.evaluation.validation import Validation, assess
from robust_priors.outcomes.base import weighted_mean
from robust_priors.outcomes.precision import standard_error
from robust_priors.selection.folds import Split

# Further folds would add time but hardly any precision.
_ENOUGH_ROWS = 20_000
# A training set must leave a model something to cross-validate on.
_FEWEST_ROWS, _FEWEST_GROUPS, _FEWEST_OBJECTS = 4, 2, 4


def hold_out(
    model: Any,
    X: Any,
    y: Any,
    groups: Any = None,
    horizon: float | None = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
) -> Validation:
    """Cross-validate the whole of a fit, and measure its predictions as `validate` does.

    Parameters
    ----------
    model : estimator
        It gives the settings and the roles, and is left as it is. Its `random_state` seeds the
        folds, of which there are 10.
    X, y
        As for `fit`. Of over 20,000 rows, only some folds are held out, unless they have groups.
    groups : array-like of shape (n_rows,) or str, optional
        Rows with the same label are held out together, and get a row of `by_group`.
    horizon : float, optional
        For survival, the time by which risks are judged. By default, the median time of the events.
    sample_weight, offset, strata : optional
        As for `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from robust_priors import PriorRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> result = hold_out(PriorRegressor(), X, y, groups=np.arange(442) % 3)
    >>> result.metrics.loc["r2", "value"].round(1).item(), len(result.by_group)
    (0.5, 3)
    """
    model = getattr(model, "best_estimator_", model)
    refitting.check_probabilities(model)
    roles = {"groups": groups, "sample_weight": sample_weight, "offset": offset, "strata": strata}
    data = refitting.reviewed(model, refitting.read_study(model, X, y, roles))
    held_out = cross_predict(
        {"model": model}, data, getattr(model, "random_state", 0) or 0, horizon
    )
    if held_out is None:
        raise InputError("The rows or groups are too few to hold out some, and fit the others.")
    return held_out.validation("model")


@dataclass(frozen=True)
class HeldOut:
    """The rows that were held out, and what each model predicted for them."""

    data: Data
    folds: Indices  # (rows,)
    predictions: dict[str, Floats]

    def validation(self, name: str) -> Validation:
        """Judge a model."""
        return assess(self.data, self.predictions[name], self.folds)

    def losses(self, name: str) -> Floats:
        """Return each row's deviance or squared error or, for a classifier, its log loss."""
        return self.data.outcome.losses(self.predictions[name], self.data.weights, self.folds)

    def scores(self, name: str) -> dict[str, float]:
        """Return a model's scores, by metric."""
        outcome, predicted = self.data.outcome, self.predictions[name]
        scores = outcome.scores(predicted, self.data.weights, self.folds)
        if "log_loss" not in scores:
            return scores
        sampling = self.data.sampling._replace(has_intervals=False)
        found = outcome.measure(predicted, sampling, self.folds)
        return scores | {key: found[key].value for key in ("brier", "auc")}

    def gain(self, name: str, rival: str) -> tuple[float, float]:
        """Return the share of a rival's loss that a model saves, and its standard error."""
        saved, weights = self.losses(rival) - self.losses(name), self.data.weights
        mean, whole = weighted_mean(saved, weights), weighted_mean(self.losses(rival), weights)
        error = standard_error(saved - mean, self.data.sampling)[0]
        return mean / (whole or 1.0), error / (whole or 1.0)


def cross_predict(
    models: Mapping[str, Any], data: Data, random_state: Any = 0, horizon: float | None = None
) -> HeldOut | None:
    """Cross-validate all models on the same folds. Return None if the rows are too few."""
    data = data.settled()
    if not _can_train(data, np.arange(len(data))):
        return None
    folds = resolve_folds(data, data.units, None, random_state)
    if folds.rows is not None and folds.shares is not None:
        data = data.take(folds.rows)
        data = replace(data, weights=np.rint(data.weights * folds.shares))
    if not (splits := list(_usable_splits(data, folds.splits))):
        return None
    data = replace(data, outcome=data.outcome.held_out_at(horizon, [train for train, _ in splits]))
    parts: dict[str, list[Floats]] = {name: [] for name in models}
    for train, test in with_progress(splits, len(splits), "Testing on held-out rows"):
        training, unseen = data.take(train), data.take(test)
        with refitting.trying_out():
            for name, model in models.items():
                parts[name].append(refitting.predicted(refitting.refit(model, training), unseen))
    tests = [test for _, test in splits]
    return HeldOut(
        data.take(np.concatenate(tests)),
        np.repeat(np.arange(len(tests)), [len(test) for test in tests]),
        {name: np.concatenate(part) for name, part in parts.items()},
    )


def _usable_splits(data: Data, splits: Sequence[Split]) -> Iterator[Split]:
    n_tested = 0
    for train, test in splits:
        # Every group is to have its own figures.
        if (n_tested < _ENOUGH_ROWS or data.groups is not None) and _can_train(data, train):
            n_tested += len(test)
            yield train, test


def _can_train(data: Data, train: Indices) -> bool:
    fewest = _FEWEST_OBJECTS if data.n_objects else _FEWEST_GROUPS
    if data.clusters is not None and len(np.unique(data.clusters[train])) < fewest:
        return False
    counts = data.sampling.counts[train]
    return counts.sum() >= _FEWEST_ROWS and data.outcome.take(train).is_trainable(counts)
