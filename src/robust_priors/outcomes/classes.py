"""Classes, and grades: classes that have an order."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import narwhals
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from robust_priors._messages import InputError, argument, in_command, listing
from robust_priors._typing import Floats, Indices
from robust_priors.losses import Loss
from robust_priors.losses.binomial import Binomial
from robust_priors.losses.multinomial import Multinomial
from robust_priors.losses.ordinal import Ordinal
from robust_priors.outcomes.base import Outcome, counted_rows, weighted_mean
from robust_priors.outcomes.follow_up import FollowUp
from robust_priors.outcomes.inputs import checked_numbers, checked_target
from robust_priors.outcomes.metrics import Metrics, class_metrics, log_losses, risk_metrics
from robust_priors.outcomes.precision import Sampling
from robust_priors.outcomes.risk_curves import calibration_curve, risk_curves
from robust_priors.tables.frames import is_frame

# Standard errors by which a grade's rows must score below those of the grade beneath it.
_OUT_OF_ORDER = 3.0


@dataclass(frozen=True)
class Classes(Outcome):
    """Each row's position in `classes`. Of two, the second is the event."""

    classes: NDArray[Any]

    task = "classification"

    @classmethod
    def read(cls, y: Any, weights: Floats, earlier: Any = None) -> Self:
        """Check y as the user gave it. Classes are sorted, or keep an `earlier` fit's order."""
        classes, positions = _sorted_classes(_as_in(y, len(weights), earlier), weights)
        return cls._in_order("nominal", classes, positions, _ranks(classes, earlier))

    @classmethod
    def among(cls, y: Any, n_rows: int, classes: NDArray[Any]) -> Self:
        """Read new rows of the classes that a model knows."""
        labels = _as_in(y, n_rows, classes)
        positions = _positions(labels, classes)
        if (positions < 0).any():
            row = positions.argmin()
            raise InputError(
                f"y is {str(labels[row])!r} in row {row}, but the model's classes are "
                f"{listing(classes)}."
            )
        return cls(positions, "nominal", classes)

    @classmethod
    def _in_order(
        cls, family: str, classes: NDArray[Any], positions: Indices, ranks: Indices | None
    ) -> Self:
        if ranks is None:
            return cls(positions, family, classes)
        return cls(ranks.argsort().argsort()[positions], family, classes[ranks.argsort()])

    def loss(self, weights: Floats) -> Loss:
        return (Binomial if len(self.classes) == 2 else Multinomial)(self.observed, weights)

    @property
    def labels(self) -> Any:
        return self.classes[self.y]

    @property
    def observed(self) -> Floats:
        first = int(len(self.classes) == 2)
        return (self.y == np.arange(first, len(self.classes))[:, None]).astype(float)

    @property
    def balanced(self) -> Indices:
        return self.y

    def is_trainable(self, counts: Floats) -> bool:
        sizes = np.bincount(self.y, counts, len(self.classes))
        return bool(sizes.min() > 0 and sizes.max() >= 2)

    def signal(self, weights: Floats) -> Floats | None:
        return self.observed[0] if len(self.observed) == 1 else None

    def other_class(self, subject: str) -> list[str]:
        if len(self.classes) > 2:
            return []
        negative, positive = map(str, self.classes)
        remedy = in_command("name that class with --positive") or "reverse the signs"
        return [
            f"{subject} lower scores to rows with {positive!r}. If it predicts {negative!r}, "
            f"{remedy}."
        ]

    def check_judgeable(self) -> None:
        if not np.ptp(self.y):
            label = str(self.classes[self.y[0]])
            raise InputError(f"y is {label!r} in every row. Validation needs two classes.")

    def predict(self, model: Any, X: Any, **arguments: Any) -> Floats:
        """Return the chances (rows, classes). A model without any is sure of its choice."""
        if not hasattr(model, "predict_proba"):
            return 1.0 * (np.asarray(model.predict(X, **arguments))[:, None] == self.classes)
        chances = model.predict_proba(X, **arguments)
        if model.classes_ is self.classes:
            return chances
        return chances @ (_positions(model.classes_, self.classes)[:, None] == self._numbers)

    def followed(self, predicted: Floats, fitted: Floats) -> Floats:
        columns = 1 if len(self.classes) == 2 else fitted.argmax(axis=1)
        return predicted[np.arange(len(predicted)), columns]

    def losses(self, predicted: Floats, weights: Floats, folds: Indices) -> Floats:
        return log_losses(predicted[np.arange(len(self.y)), self.y])

    def scores(self, predicted: Floats, weights: Floats, folds: Indices) -> dict[str, float]:
        # A tie scores what a guess among the tied classes would.
        best = predicted == predicted.max(axis=1, keepdims=True)
        hits = best[np.arange(len(self.y)), self.y] / best.sum(axis=1)
        return {
            "log_loss": weighted_mean(self.losses(predicted, weights, folds), weights),
            "accuracy": weighted_mean(hits, weights),
        }

    def measure(self, predicted: Floats, sampling: Sampling, folds: Indices) -> Metrics:
        if len(self.classes) > 2:
            return class_metrics(self.y, predicted, sampling, folds)
        return risk_metrics(self._follow_up(1, sampling), predicted[:, 1], sampling, folds)

    def curves(self, predicted: Floats, sampling: Sampling) -> dict[str, pd.DataFrame]:
        if len(self.classes) == 2:
            return risk_curves(predicted[:, 1], self._follow_up(1, sampling), sampling)
        curves = [
            calibration_curve(chance, self._follow_up(k, sampling), counted=sampling.counted)
            for k, chance in enumerate(predicted.T)
        ]
        return {"calibration": pd.concat(curves, keys=self.classes, names=["class"]).reset_index(0)}

    def events(self, counts: Floats) -> dict[str, Any]:
        return {"n_events": round(counts @ self.y)} if len(self.classes) == 2 else {}

    def heading(self, name: str, counts: Floats) -> list[str]:
        return [f"Classification of {name!r} on {len(self.y):,} rows.", self.summary(counts)]

    def aim(self, name: str) -> str:
        if len(self.classes) == 2:
            return f"the probability that {name} is {self.classes[1]}"
        return f"which of {len(self.classes)} classes of {name} a row is in"

    def summary(self, counts: Floats) -> str:
        sizes, total = np.bincount(self.y, counts, len(self.classes)), counted_rows(counts)
        if len(sizes) == 2:
            label, share = str(self.classes[1]), sizes[1] / sizes.sum()
            return f"Number of events ({label!r}): {sizes[1]:,.0f} in {total} ({share:.0%})."
        label = str(self.classes[sizes.argmin()])
        return f"Of {total}, {sizes.min():,.0f} are in the rarest class, {label!r}."

    def census(self, name: str) -> str:
        sizes = zip(self.classes, np.bincount(self.y, None, len(self.classes)), strict=True)
        return f"By {name}: {', '.join(f'{label} in {size:,}' for label, size in sizes)}."

    @property
    def _numbers(self) -> Indices:
        return np.arange(len(self.classes))

    def _follow_up(self, position: int, sampling: Sampling) -> FollowUp:
        return FollowUp.complete(1.0 * (self.y == position), sampling.weights)


@dataclass(frozen=True)
class Grades(Classes):
    """Classes that run from the lowest to the highest."""

    # Whether y may be words that scikit-learn has replaced by their places in the alphabet, as
    # `cross_val_predict` does.
    may_be_places: bool = False
    inference: str | None = None  # how an order was found that neither y nor `order` states

    @classmethod
    def read(cls, y: Any, weights: Floats, earlier: Any = None, order: Any = None) -> Self:
        """Rank the classes by `order`, else by y's type, an `earlier` fit, or their values."""
        declared = _declared_order(y) if order is None else order
        classes, positions = _sorted_classes(checked_target(y, len(weights)), weights)
        ranks, inference = _ranks(classes, earlier if declared is None else declared), None
        may_be_places = (
            isinstance(y, np.ndarray)
            and classes.tolist() == list(range(len(classes)))
            and (declared is None or ranks is None)
        )
        if ranks is None and declared is not None:
            if not may_be_places or len(classes) != len(declared):
                raise InputError(
                    f"order lists {listing(declared)}, but the classes are {listing(classes)}."
                )
            ranks = np.argsort(declared)
            inference = (
                f"The classes {listing(classes)} are read as {listing(sorted(declared))}, which is "
                "how scikit-learn numbers words. If they are in order already, leave out order."
            )
        elif declared is None and ranks is not None and (np.diff(ranks) < 0).any():
            inference = f"The classes keep the order of the earlier fit: {listing(earlier)}."
        if ranks is None and not all(isinstance(label, Real) for label in classes.tolist()):
            raise InputError(
                f"The classes {listing(classes)} have no order of their own. List them from the "
                f"lowest up in {argument('order')}, or make y an ordered Categorical."
            )
        grades = cls._in_order("ordinal", classes, positions, ranks)
        return replace(grades, may_be_places=may_be_places, inference=inference)

    def loss(self, weights: Floats) -> Loss:
        return Ordinal.of(self.y, weights)

    @property
    def labels(self) -> Any:
        return pd.Categorical.from_codes(self.y, pd.Index(self.classes), ordered=True)

    @property
    def observed(self) -> Floats:
        return self.y[None].astype(float)

    def other_class(self, subject: str) -> list[str]:
        return []

    def review(self, eta: Floats, weights: Floats) -> list[str]:
        """Say how the order was inferred, and if the linear predictor `eta` contradicts it."""
        said = [self.inference] if self.inference else []
        sizes = np.bincount(self.y)
        means = np.bincount(self.y, weights * eta) / np.bincount(self.y, weights)
        errors = (eta - means[self.y]).std() * np.sqrt(1 / sizes[1:] + 1 / sizes[:-1])
        if not (wrong := (np.diff(means) < -_OUT_OF_ORDER * errors) & (errors > 0)).any():
            return said
        low, high = map(str, self.classes[wrong.argmax() :][:2])
        doubt = (
            f"The rows of class {high!r} look clearly lower than those of {low!r}. Check the "
            f"order of the classes, and state it in {argument('order')}."
        )
        if self.may_be_places:
            raise InputError(" ".join([doubt, *said]))
        return [*said, doubt]


def _as_in(y: Any, n_rows: int, classes: Any) -> NDArray[Any]:
    """Return y's labels. A model of one class against the rest calls those "not" that class."""
    labels = checked_target(y, n_rows)
    if classes is None or len(classes) != 2 or str(classes[0]) != f"not {classes[1]}":
        return labels
    texts = labels.astype(str)
    is_raw = str(classes[1]) in texts and str(classes[0]) not in texts and pd.notna(labels).all()
    return np.where(texts == str(classes[1]), classes[1], classes[0]) if is_raw else labels


def _sorted_classes(y: NDArray[Any], weights: Floats) -> tuple[NDArray[Any], Indices]:
    """Return the classes of the rows that have weight, and each row's position among them.

    If those rows have one class, as a bootstrap sample may, the others' classes join it.
    """
    if y.dtype.kind == "f":
        checked_numbers("y", y, len(y))
    elif y.dtype.kind == "O":
        for row, label in enumerate(y):
            if label is None or str(label) in {"nan", "<NA>"}:
                raise InputError(f"y contains NaN or None in row {row}.")
    if y.dtype.kind not in "iub":
        check_classification_targets(y)
    classes = np.unique(y[weights > 0])
    if len(classes) < 2:
        classes = np.unique(y)
    if len(classes) < 2:
        raise InputError(
            f"A classifier needs at least two classes, but y has one class: "
            f"{listing(classes)} in all {len(y)} rows."
        )
    return classes, np.minimum(classes.searchsorted(y), len(classes) - 1)


def _positions(labels: NDArray[Any], classes: Any) -> Indices:
    """Return where each label stands among the classes, or -1."""
    known = {label: k for k, label in enumerate(np.asarray(classes, object).tolist())}
    return np.array([known.get(label, -1) for label in np.asarray(labels).tolist()], np.intp)


def _ranks(classes: NDArray[Any], order: Any) -> Indices | None:
    """Return each class's place in an order, if that lists them all."""
    if order is None or ((ranks := _positions(classes, order)) < 0).any():
        return None
    return ranks


def _declared_order(y: Any) -> list[Any] | None:
    """Return the categories of an ordered type of pandas, polars or pyarrow, from the lowest."""
    if is_frame(y) and len(columns := list(narwhals.from_native(y).iter_columns())) == 1:
        y = columns[0].to_native()
    if isinstance(dtype := getattr(y, "dtype", None), pd.ArrowDtype):
        y = y.array.__arrow_array__()
    if getattr(getattr(y, "type", None), "ordered", False):
        dtype = y.to_pandas().dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return dtype.categories.tolist() if dtype.ordered else None
    if narwhals.dependencies.is_polars_series(y):
        kind = narwhals.from_native(y, series_only=True).dtype
        return list(kind.categories) if isinstance(kind, narwhals.Enum) else None
    return None
