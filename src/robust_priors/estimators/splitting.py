"""Splitters, and turning the `cv` argument into pairs of row numbers."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import check_random_state

from robust_priors._messages import InputError
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.selection.folds import (
    Folds,
    Split,
    counted_folds,
    grouped_folds,
    shuffled_folds,
)
from robust_priors.selection.strategy import default_fold_count
from robust_priors.selection.units import Units, WeightKind


class ObjectKFold(BaseCrossValidator):
    """Folds of paired comparisons in which no object is both trained and tested on.

    The objects are dealt into folds. A pair is tested when both of its objects are in the
    fold, and trained on when neither is. Pass each pair's two objects as ``groups``.

    Parameters
    ----------
    n_splits : int, default 5
    random_state : int, default 0
        Seeds the shuffling of the objects.

    Examples
    --------
    >>> from robust_priors import paired_comparisons
    >>> differences, outcome, objects = paired_comparisons(np.eye(6), range(6))
    >>> train, test = next(ObjectKFold(3).split(differences, outcome, objects))
    >>> len(train), len(test), set(objects[train].flat) & set(objects[test].flat)
    (12, 2, set())
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, n_splits: int = 5, *, random_state: Any = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the row numbers of the training pairs and of the test pairs."""
        if np.shape(groups) != (np.shape(X)[0], 2):
            raise InputError(
                "ObjectKFold needs groups of shape (n_pairs, 2): the objects of each pair, "
                "as paired_comparisons returns them."
            )
        objects, members = np.unique(groups, return_inverse=True)
        if not 2 <= self.n_splits <= len(objects) // 2:
            raise InputError(
                f"ObjectKFold needs at least 2 folds of 2 objects each, but n_splits is "
                f"{self.n_splits} and there are {len(objects)} objects."
            )
        fold_of_object = _generator(self.random_state).permutation(len(objects)) % self.n_splits
        folds = fold_of_object[members].reshape(-1, 2)
        for fold in range(self.n_splits):
            held_out = np.count_nonzero(folds == fold, axis=1)
            yield np.flatnonzero(held_out == 0), np.flatnonzero(held_out == 2)


def count_objects(groups: Any) -> int | None:
    """Count the objects if `groups` names two for each row, as it does for paired comparisons."""
    return len(np.unique(groups)) if np.shape(groups)[1:] == (2,) else None


def resolve_units(
    X: Any, y: Floats, weights: Floats, kind: WeightKind, groups: Any, *, own_folds: bool
) -> Units:
    """Tell what rows of positive weight stand for. A user's splitter is trusted to know copies."""
    if groups is None:
        return Units.of(X, y, weights, kind, groups=None, search=own_folds)
    n_objects = count_objects(groups)
    numbers = None if n_objects else group_numbers(groups)
    units = Units.of(X, y, weights, kind, groups=numbers, search=own_folds and not n_objects)
    # All the pairs of some objects tell little more than the objects themselves do.
    return replace(units, n_observations=min(units.n_observations, n_objects or np.inf))


def resolve_folds(
    cv: Any, X: Any, y: Any, *, units: Units, classes: Indices | None, groups: Any, kept: Flags,
    random_state: Any, averaging: bool = False,
) -> Folds:  # fmt: skip
    """Return the folds of the `kept` rows: those that have weight, and that `units` describes."""
    if cv is None and (n_objects := count_objects(groups)):
        cv = ObjectKFold(min(5, n_objects // 2), random_state=random_state)
    elif isinstance(cv, Integral) and count_objects(groups):
        cv = ObjectKFold(int(cv), random_state=random_state)
    if cv is None or isinstance(cv, Integral):
        n_folds = default_fold_count(X.shape, averaging=averaging) if cv is None else int(cv)
        if n_folds < 2:
            raise InputError(f"cv must be at least 2 folds, not {cv}.")
        classes = None if classes is None else classes[kept]
        together = (
            units.copies
            if groups is None or units.copies is not None
            else group_numbers(groups[kept])
        )
        rng = _generator(random_state)
        if together is not None:
            if not together.any():
                raise InputError("groups holds a single group, so none can be held out.")
            folds = grouped_folds(together, n_folds, classes, rng)
        elif units.counts is not None:
            folds = counted_folds(units.counts, n_folds, classes, rng)
        else:
            folds = shuffled_folds(rng.permutation(np.count_nonzero(kept)), n_folds, classes)
    else:
        position = kept.cumsum() - 1
        folds = Folds(
            [
                (_positions(train, kept, position), _positions(test, kept, position))
                for train, test in check_cv(cv).split(X, y, groups)
            ]
        )
    splits = [(train, test) for train, test in folds.splits if len(train) and len(test)]
    if not splits:
        raise InputError(
            f"Cross-validation has no rows to hold out (n_samples={np.count_nonzero(kept)}). "
            "Give more rows, or one prior and one theta."
        )
    return folds._replace(splits=splits)


def _generator(random_state: Any) -> np.random.Generator:
    # Seeding a RandomState takes as long as fitting two small folds.
    if isinstance(random_state, Integral | np.random.Generator):
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    return np.random.default_rng(check_random_state(random_state).randint(2**31))


def checked_groups(groups: Any, n_rows: int) -> Any:
    """Return one label for each row, or the two objects of each pair."""
    if groups is None:
        return None
    labels = np.asarray(groups)
    if len(labels) != n_rows:
        raise InputError(f"X has {n_rows} rows, but groups has {len(labels)}.")
    if (gaps := pd.isna(labels)).any():
        raise InputError(f"groups names no group in row {np.argwhere(gaps)[0, 0]}.")
    return labels


def group_numbers(groups: NDArray[Any]) -> Indices:
    """Return each row's group as a number from 0."""
    return np.unique(groups, return_inverse=True)[1].ravel()


def _positions(rows: Any, kept: Flags, position: Indices) -> Indices:
    try:
        return position[rows][kept[rows]] if len(rows) else position[:0]
    except IndexError as error:
        raise InputError(f"cv must give row numbers of X: {error}.") from error
