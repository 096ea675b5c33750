"""The default folds: shuffled, of even size, and stratified for classes."""

from typing import NamedTuple, TypeAlias

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.selection.ranges import Outliers
from robust_priors.solvers.sample import Sample

Split: TypeAlias = tuple[Indices, Indices]  # training rows, held-out rows

# NumPy draws without replacement from fewer than a billion.
_MOST_DEALT = 10**8


class Folds(NamedTuple):
    """Splits of the rows or, if `rows` is given, of the parts into which their counts are cut."""

    splits: list[Split]
    rows: Indices | None = None  # (parts,): the row that each part is of
    shares: Floats | None = None  # (parts,): of that row's weight
    dealt: bool = False  # whether each row is held out once, and trained on in every other split
    random: bool = False  # whether any row could as well be held out alone

    @property
    def longest(self) -> int:
        """The most rows that a split holds out."""
        return max(len(test) for _, test in self.splits)

    def cut(self, sample: Sample, outliers: list[Outliers]) -> tuple[Sample, list[Outliers]]:
        """Return the sample whose rows the splits number, and where the outliers lie in it."""
        if self.rows is None or self.shares is None:
            return sample, outliers
        moved = []
        for each in outliers:
            parts = np.flatnonzero(np.isin(self.rows, each.rows))
            values = each.values[each.rows.searchsorted(self.rows[parts])]
            moved.append(each._replace(rows=parts, values=values))
        return sample.take(self.rows, self.shares), moved


def shuffled_folds(order: Indices, n_folds: int, classes: Indices | None) -> Folds:
    """Deal the rows, taken in the random `order`, into at most `n_folds` folds."""
    fold_of_row = _dealt(order, n_folds, classes)
    return Folds(_splits(fold_of_row, fold_of_row.max() + 1), dealt=True, random=True)


def grouped_folds(
    groups: Indices, n_folds: int, classes: Indices | None, rng: np.random.Generator
) -> Folds:
    """Deal whole groups, numbered from 0, stratified by the rarest class that each holds."""
    sizes = np.bincount(groups)
    order = rng.permutation(len(sizes))
    # Dealt from the largest down, groups give folds of about even size.
    order = order[np.argsort(-sizes[order], kind="stable")]
    strata = None
    if classes is not None:
        rarity = np.bincount(classes).argsort().argsort()[classes]
        strata = np.full(len(sizes), rarity.max())
        np.minimum.at(strata, groups, rarity)
    fold_of_group = _dealt(order, n_folds, strata)
    if fold_of_group.max() < 1:
        fold_of_group = _dealt(order, n_folds, None)
    return Folds(_splits(fold_of_group[groups], fold_of_group.max() + 1), dealt=True)


def counted_folds(
    counts: Indices, n_folds: int, classes: Indices | None, rng: np.random.Generator
) -> Folds:
    """Deal the observations that rows count, as `shuffled_folds` would if each had its own row."""
    dealt = -(-counts // (counts.sum() // _MOST_DEALT + 1))
    left, n_folds = dealt.copy(), min(n_folds, int(dealt.sum()))
    # The last place is for the only observation of a class.
    parts, n_dealt = np.zeros((n_folds + 1, len(counts)), np.intp), 0
    strata = np.zeros(len(counts), np.intp) if classes is None else classes
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        total = int(dealt[rows].sum())
        if total == 1 and classes is not None:
            parts[-1, rows] = 1
            continue
        for turn in range(n_folds):
            drawn = rng.multivariate_hypergeometric(left[rows], len(range(turn, total, n_folds)))
            parts[(n_dealt + turn) % n_folds, rows] = drawn
            left[rows] -= drawn
        n_dealt += total
    fold_of_part, rows = parts.nonzero()
    return Folds(_splits(fold_of_part, n_folds), rows, parts[fold_of_part, rows] / dealt[rows])


def _dealt(order: Indices, n_folds: int, classes: Indices | None) -> Indices:
    """Return each item's fold, or -1 for the only item of a class.

    That one is never held out: a fit that lacks its class could not score it.
    """
    fold_of_item = np.full(len(order), -1)
    if classes is not None:
        order = order[np.bincount(classes)[classes[order]] > 1]
        order = order[np.argsort(classes[order], kind="stable")]
    fold_of_item[order] = np.arange(len(order)) % n_folds
    return fold_of_item


def _splits(fold_of_row: Indices, n_folds: int) -> list[Split]:
    held_out = fold_of_row == np.arange(n_folds)[:, None]
    return [
        (train.nonzero()[0], test.nonzero()[0])
        for train, test in zip(~held_out, held_out, strict=True)
    ]
