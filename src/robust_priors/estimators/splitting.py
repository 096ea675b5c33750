"""Splitters, and turning the `cv` argument into pairs of row numbers."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import check_random_state

from robust_priors._messages import InputError, argument
from robust_priors._typing import Flags, Indices
from robust_priors.estimators.data import Data
from robust_priors.selection.folds import (
    Folds,
    Split,
    counted_folds,
    grouped_folds,
    shuffled_folds,
)
from robust_priors.selection.strategy import default_fold_count
from robust_priors.selection.units import Units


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


def resolve_folds(
    data: Data, units: Units, cv: Any, random_state: Any, *, averaging: bool = False
) -> Folds:
    """Return the folds that `cv` asks for, of rows that stand for `units`."""
    if not isinstance(cv, Integral | None):
        folds = _given_folds(data, cv)
    elif data.n_objects:
        n_folds = min(5, data.n_objects // 2) if cv is None else int(cv)
        splitter = ObjectKFold(n_folds, random_state=random_state)
        folds = Folds(list(splitter.split(data.X, groups=data.clusters)))
    else:
        n_folds = default_fold_count(data.X.shape, averaging=averaging) if cv is None else int(cv)
        if n_folds < 2:
            raise InputError(f"{argument('cv')} must be at least 2 folds, not {cv}.")
        together = data.clusters if units.copies is None else units.copies
        classes, rng = data.outcome.balanced, _generator(random_state)
        if together is not None:
            if not together.any():
                raise InputError(
                    f"{argument('groups')} holds a single group, so none can be held out."
                )
            folds = grouped_folds(together, n_folds, classes, rng)
        elif units.counts is not None:
            folds = counted_folds(units.counts, n_folds, classes, rng)
        else:
            folds = shuffled_folds(rng.permutation(len(data)), n_folds, classes)
    splits = [(train, test) for train, test in folds.splits if len(train) and len(test)]
    if not splits:
        raise InputError(
            f"Cross-validation has no rows to hold out (n_samples={len(data)}). "
            "Give more rows, or one prior and one theta."
        )
    return folds._replace(splits=splits)


def _given_folds(data: Data, cv: Any) -> Folds:
    """Let a user's splitter see the rows as they were given, and leave out those of no weight."""
    groups = data.copies if data.groups is None else data.groups
    X, outcome, groups, kept = data.all_rows or (data.X, data.outcome, groups, data.weights > 0)
    splits, position = check_cv(cv).split(X, outcome.splitter_labels, groups), kept.cumsum() - 1
    return Folds(
        [
            (_positions(train, kept, position), _positions(test, kept, position))
            for train, test in splits
        ]
    )


def _generator(random_state: Any) -> np.random.Generator:
    # Seeding a RandomState takes as long as fitting two small folds.
    if isinstance(random_state, Integral | np.random.Generator):
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    return np.random.default_rng(check_random_state(random_state).randint(2**31))


def _positions(rows: Any, kept: Flags, position: Indices) -> Indices:
    try:
        return position[rows][kept[rows]] if len(rows) else position[:0]
    except IndexError as error:
        raise InputError(f"cv must give row numbers of X: {error}.") from error
