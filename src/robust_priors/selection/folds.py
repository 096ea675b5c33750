"""The default folds: shuffled, of even size, and stratified for classes."""

from typing import TypeAlias

import numpy as np

from robust_priors._typing import Indices

Split: TypeAlias = tuple[Indices, Indices]  # training rows, held-out rows

# Cells of X from which cross-validation takes long enough to be worth economies.
LARGE_TABLE = 50_000
_MANY_ROWS = 10_000


def default_fold_count(shape: tuple[int, int], *, averaging: bool, classifying: bool) -> int:
    """Return 10, or fewer for a large table, where an average hardly depends on the count.

    With many rows there are four costly jobs, which suits two threads: a classifier's fit on all
    rows is one of them, while a tall Gaussian one costs nothing.
    """
    if not averaging or shape[0] * shape[1] < LARGE_TABLE:
        return 10
    if shape[0] < _MANY_ROWS:
        return 5
    return 3 if classifying else 4


def shuffled_folds(order: Indices, n_folds: int, classes: Indices | None) -> list[Split]:
    """Deal the rows, taken in the random `order`, into at most `n_folds` folds.

    The only row of a class is never held out: a fit that lacks its class could not score it.
    """
    fold_of_row = np.full(len(order), -1)
    if classes is not None:
        order = order[np.bincount(classes)[classes[order]] > 1]
        order = order[np.argsort(classes[order], kind="stable")]
    n_folds = min(n_folds, len(order))
    fold_of_row[order] = np.arange(len(order)) % max(n_folds, 1)
    return [
        ((fold_of_row != fold).nonzero()[0], (fold_of_row == fold).nonzero()[0])
        for fold in range(n_folds)
    ]
