"""Splitters, and turning the `cv` argument into pairs of row numbers."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils import check_random_state

from robust_priors._typing import Flags, Indices
from robust_priors.selection.folds import Split, default_fold_count, shuffled_folds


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
            raise ValueError(
                "ObjectKFold needs groups of shape (n_pairs, 2): the objects of each pair, "
                "as paired_comparisons returns them."
            )
        objects, members = np.unique(groups, return_inverse=True)
        if not 2 <= self.n_splits <= len(objects) // 2:
            raise ValueError(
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


def resolve_splits(
    cv: Any,
    X: Any,
    y: Any,
    *,
    classes: Indices | None,
    groups: Any,
    kept: Flags,
    random_state: Any,
    averaging: bool = False,
) -> list[Split]:
    """Return the splits, as positions among the `kept` rows: those that have weight."""
    if groups is not None and len(groups) != len(kept):
        raise ValueError(f"X has {len(kept)} rows, but groups has {len(groups)}.")
    if cv is None and (n_objects := count_objects(groups)):
        cv = ObjectKFold(min(5, n_objects // 2), random_state=random_state)
    elif isinstance(cv, Integral) and count_objects(groups):
        cv = ObjectKFold(int(cv), random_state=random_state)
    if cv is None or isinstance(cv, Integral):
        usual = default_fold_count(X.shape, averaging=averaging, classifying=classes is not None)
        n_folds = usual if cv is None else int(cv)
        if n_folds < 2:
            raise ValueError(f"cv must be at least 2 folds, not {cv}.")
        classes = None if classes is None else classes[kept]
        if groups is None:
            order = _generator(random_state).permutation(np.count_nonzero(kept))
            splits = shuffled_folds(order, n_folds, classes)
        else:
            splits = _grouped(np.asarray(groups)[kept], n_folds, classes, random_state)
    else:
        position = kept.cumsum() - 1
        splits = [
            (_positions(train, kept, position), _positions(test, kept, position))
            for train, test in check_cv(cv).split(X, y, groups)
        ]
    splits = [(train, test) for train, test in splits if len(train) and len(test)]
    if not splits:
        raise ValueError(
            f"Cross-validation has no rows to hold out (n_samples={np.count_nonzero(kept)}). "
            "Give more rows, or one prior and one theta."
        )
    return splits


def _generator(random_state: Any) -> np.random.Generator | np.random.RandomState:
    # Seeding a RandomState takes as long as fitting two small folds.
    if isinstance(random_state, Integral | np.random.Generator):
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    return check_random_state(random_state)


def _grouped(groups: Any, n_folds: int, classes: Indices | None, random_state: Any) -> list[Split]:
    n_folds = min(n_folds, len(np.unique(groups)))
    if n_folds < 2:
        raise ValueError("groups holds a single group, so none can be held out.")
    stratifiable = classes is not None and np.bincount(classes).min() >= n_folds
    splitter = StratifiedGroupKFold if stratifiable else GroupKFold
    seed = int(_generator(random_state).choice(2**31))
    return list(splitter(n_folds, shuffle=True, random_state=seed).split(groups, classes, groups))


def _positions(rows: Any, kept: Flags, position: Indices) -> Indices:
    try:
        return position[rows][kept[rows]] if len(rows) else position[:0]
    except IndexError as error:
        raise ValueError(f"cv must give row numbers of X: {error}.") from error
