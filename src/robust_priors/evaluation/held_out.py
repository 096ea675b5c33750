"""How well models predict rows that they have not seen.

Each model is fitted afresh on the other folds, so that its own choice of prior and theta, and its
imputation, are tested along with its coefficients.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.metrics import roc_auc_score

from robust_priors._progress import with_progress
from robust_priors._typing import Floats, Indices
from robust_priors.estimators.splitting import resolve_folds
from robust_priors.evaluation.metrics import log_losses
from robust_priors.evaluation.precision import standard_error
from robust_priors.evaluation.rows import Rows, trying_out
from robust_priors.evaluation.scoring import Scorer, concordance_of, leading_model
from robust_priors.evaluation.validation import Validation, assess
from robust_priors.selection.folds import Split

# Further folds would add time but hardly any precision.
_ENOUGH_ROWS = 20_000
# A training set must leave a model something to cross-validate on.
_FEWEST_ROWS, _FEWEST_GROUPS, _FEWEST_EVENTS = 4, 2, 2
_ROWS_FOR_A_BASELINE = 10


@dataclass(frozen=True)
class HeldOut:
    """The rows that were held out, and what each model predicted for them."""

    rows: Rows
    folds: Indices  # (rows,)
    predictions: dict[str, Floats]  # (rows,), or a classifier's probabilities (rows, classes)
    scorer: Scorer
    # For survival: the median time of the events, and each model's risks by then.
    horizon: float | None = None
    risks: dict[str, Floats] = field(default_factory=dict)

    def validation(self, name: str, classes: Sequence[Any]) -> Validation:
        """Judge a model. Rows are ranked within their fold, since folds' intercepts differ."""
        strata = self.rows.stratum_numbers
        return assess(
            self.rows, self.scorer.family, self.predictions[name],
            self.folds * (strata.max() + 1) + strata, classes=classes, risk=self.risks.get(name),
            horizon=self.horizon, risk_parts=self.folds,
        )  # fmt: skip

    def losses(self, name: str) -> Floats:
        """Return each row's deviance or squared error or, for a classifier, its log loss."""
        predicted, y = self.predictions[name], self.rows.y
        if predicted.ndim == 1:
            losses = np.empty(len(y))
            for part in self._parts():
                losses[part] = self.scorer.losses(self.rows.take(part), predicted[part])
            return losses
        return log_losses(predicted[np.arange(len(y)), y])

    def scores(self, name: str) -> dict[str, float]:
        """Return a model's scores, by metric."""
        predicted, y = self.predictions[name], self.rows.y
        loss = self._mean(self.losses(name))
        if self.scorer.family == "cox":
            right, pairs = np.sum(
                [concordance_of(self.rows.take(i), predicted[i]) for i in self._parts()], axis=0
            )
            return {"deviance": loss, "c_index": right / pairs if pairs else np.nan}
        if predicted.ndim == 1:
            mse = self._mean(np.square(predicted - y))
            errors = {"mse": mse, "rmse": mse**0.5, "mae": self._mean(np.abs(predicted - y))}
            return errors if self.scorer.family == "gaussian" else {"deviance": loss} | errors
        scores = {"log_loss": loss, "accuracy": self._mean(predicted.argmax(axis=1) == y)}
        if predicted.shape[1] == 2:
            chance = predicted[:, 1]
            scores |= {"brier": self._mean(np.square(chance - y)), "auc": self._auc(chance)}
        return scores

    def gain(self, name: str, rival: str) -> tuple[float, float]:
        """Return the share of a rival's loss that a model saves, and its standard error."""
        saved = self.losses(rival) - self.losses(name)
        mean = self._mean(saved)
        error = standard_error(saved - mean, self.rows)[0]
        whole = self._mean(self.losses(rival)) or 1.0
        return mean / whole, float(error / whole)

    def _parts(self) -> list[Indices]:
        return [np.flatnonzero(self.folds == fold) for fold in np.unique(self.folds)]

    def _mean(self, values: NDArray[Any]) -> float:
        return float(np.average(values, weights=self.rows.weights))

    def _auc(self, chance: Floats) -> float:
        """Rank pairs within each fold: across folds, differing intercepts would bias it down."""
        right = total = 0.0
        for inside in self._parts():
            y, weights = self.rows.y[inside], self.rows.weights[inside]
            if pairs := (weights @ y) * (weights @ (1 - y)):
                right += pairs * roc_auc_score(y, chance[inside], sample_weight=weights)
                total += pairs
        return right / total if total else np.nan


def hold_out(models: Mapping[str, Any], rows: Rows, random_state: int = 0) -> HeldOut | None:
    """Cross-validate all models on the same folds. Return None if the rows are too few."""
    classifying = any(map(is_classifier, models.values()))
    rows = rows.counted(classifying)
    units = rows.units(classifying)
    rows = replace(rows, weight_kind=units.weight_kind)
    if not _can_train(rows, classifying):
        return None
    folds = resolve_folds(
        None, rows.X, rows.y, units=units, classes=rows.classes(classifying),
        groups=rows.groups, kept=rows.weights > 0, random_state=random_state,
    )  # fmt: skip
    if folds.rows is not None and folds.shares is not None:
        rows = rows.take(folds.rows)
        rows = replace(rows, sample_weight=np.rint(rows.weights * folds.shares))
    splits = list(_usable_splits(rows, folds.splits, classifying))
    if not splits:
        return None
    parts: dict[str, list[Floats]] = {name: [] for name in models}
    horizon = _horizon(rows, splits)
    risks: dict[str, list[Floats]] = {name: [] for name in models if horizon is not None}
    for train, test in with_progress(splits, len(splits), "Testing on held-out rows"):
        training, unseen = rows.take(train), rows.take(test)
        for name, model in models.items():
            with trying_out():
                fitted = training.fit(model)
                predict = fitted.predict_proba if classifying else fitted.predict
                parts[name].append(predict(unseen.X))
                if horizon is not None:
                    time = min(horizon, fitted.last_time_)
                    risks[name].append(
                        1 - fitted.predict_survival(unseen.X, time, strata=unseen.strata)[:, 0]
                    )
    tests = [test for _, test in splits]
    if units.copies is not None:
        rows = replace(rows, groups=units.copies)
    return HeldOut(
        rows.take(np.concatenate(tests)),
        np.repeat(np.arange(len(tests)), [len(test) for test in tests]),
        {name: np.concatenate(part) for name, part in parts.items()},
        Scorer.of(leading_model(models.values()), rows),
        horizon,
        {name: np.concatenate(part) for name, part in risks.items()},
    )


def _horizon(rows: Rows, splits: Sequence[Split]) -> float | None:
    """Return the median time of the events, if every fold can estimate each baseline hazard."""
    if rows.y.ndim == 1:
        return None
    strata = rows.stratum_numbers
    fewest = min(
        np.bincount(strata[train], minlength=strata.max() + 1).min() for train, _ in splits
    )
    return (
        float(np.median(rows.y[rows.y[:, 1] == 1, 0])) if fewest >= _ROWS_FOR_A_BASELINE else None
    )


def _usable_splits(rows: Rows, splits: Sequence[Split], classifying: bool) -> Iterator[Split]:
    n_tested = 0
    for train, test in splits:
        if n_tested < _ENOUGH_ROWS and _can_train(rows, classifying, train):
            n_tested += len(test)
            yield train, test


def _can_train(rows: Rows, classifying: bool, train: Indices | slice = slice(None)) -> bool:
    if rows.groups is not None and len(np.unique(rows.groups[train])) < _FEWEST_GROUPS:
        return False
    counts = (rows.weights if rows.weight_kind == "counts" else np.ones(len(rows.y)))[train]
    if rows.y.ndim > 1 and counts @ rows.y[train, 1] < _FEWEST_EVENTS:
        return False
    if classifying:
        of_class = np.bincount(rows.y[train], counts, minlength=rows.y.max() + 1)
        if of_class.min() == 0 or of_class.max() < 2:
            return False
    return bool(counts.sum() >= _FEWEST_ROWS)
