"""Drawing the small training sets of a learning curve, and the rows to test them on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from robust_priors._messages import InputError
from robust_priors._typing import Indices
from robust_priors.evaluation.lineup import Task
from robust_priors.evaluation.pairs import paired_comparisons
from robust_priors.evaluation.rows import Rows, rows_of

_DEFAULT_SIZES = (10, 20, 40, 80, 160)
# More test rows, pairs or counted observations would add time but hardly any precision.
_MOST_TEST_ROWS, _MOST_PAIRS, _MOST_OBSERVATIONS = 1000, 2000, 200_000
# Two rows of a class, or two groups, leave one to train on when the other is held out.
_FEWEST_OF_A_KIND = 2


@dataclass(frozen=True)
class Sampler:
    """Draws from rows that are each one observation. No group is both trained and tested on."""

    rows: Rows
    task: Task
    classes: Indices | None  # (rows,), the classes, or the events
    positions: Indices  # (rows,): in the table that was given

    @classmethod
    def of(cls, rows: Rows, task: Task, rng: np.random.Generator) -> "Sampler":
        """Give each counted observation a row of its own, and make groups of copies."""
        classifying = task == "classification"
        positions, rows = np.flatnonzero(rows.weights), rows.counted(classifying=False)
        units = rows.units(classifying)
        rows = replace(rows, weight_kind=units.weight_kind)
        if units.copies is not None:
            rows = replace(rows, groups=units.copies)
        if (counts := units.counts) is not None:
            if counts.sum() > _MOST_OBSERVATIONS:
                counts = rng.multinomial(_MOST_OBSERVATIONS, counts / counts.sum())
            repeated = np.repeat(np.arange(len(counts)), counts)
            positions, rows = positions[repeated], replace(rows.take(repeated), sample_weight=None)
        return cls(rows, task, rows.classes(classifying), positions)

    def over(self, X: Any) -> "Sampler":
        """Return a sampler that makes the same draws from another form of the table."""
        return replace(self, rows=replace(self.rows, X=rows_of(X, self.positions)))

    def sizes(self, train_sizes: Sequence[int] | None) -> list[int]:
        """Check the numbers of training rows, or choose them."""
        n_rows, groups = len(self.rows.y), self.rows.groups
        fewest = 4 if self.classes is None else _FEWEST_OF_A_KIND * (int(self.classes.max()) + 1)
        untrained = 1 if groups is None else int(np.bincount(groups).max())
        most = n_rows - max(untrained, 2 if self.task == "paired" else 1)
        if most < fewest:
            raise InputError(f"The table has {n_rows} rows, too few to train on {fewest} and test.")
        if train_sizes is None:
            usual = min(int(0.75 * n_rows), most)
            return [size for size in _DEFAULT_SIZES if fewest <= size <= usual] or [
                max(fewest, usual)
            ]
        sizes = sorted(set(np.ravel(train_sizes).tolist()))
        if not sizes or not all(
            isinstance(n, Integral) and fewest <= int(n) <= most for n in sizes
        ):
            raise InputError(
                f"train_sizes must be whole numbers from {fewest} to {most} for this table of "
                f"{n_rows} rows, not {train_sizes!r}."
            )
        return sizes

    def draw(self, sizes: Sequence[int], rng: np.random.Generator) -> Iterator[tuple[Rows, Rows]]:
        """Yield the training and test rows at each size, from one random order."""
        order, groups = self._order(rng), self.rows.groups
        for size in sizes:
            train, test = order[:size], order[size:]
            if groups is not None:
                test = test[~np.isin(groups[test], groups[train])]
                if not test.size:
                    raise InputError(
                        f"The table has {groups.max() + 1} groups, too few to train on {size} "
                        "rows and test on another group."
                    )
            yield self._take(train, rng), self._take(test[-_MOST_TEST_ROWS:], rng)

    def _order(self, rng: np.random.Generator) -> Indices:
        """Shuffle the rows so that every training set, and every set of objects, has variety."""
        y, groups = self.rows.y, self.rows.groups
        order = rng.permutation(len(y))
        if groups is not None:
            order = _by_group(order, rng.permutation(groups.max() + 1)[groups])
        if groups is not None or self.classes is not None:
            return self._varied_first(order)
        if self.task == "paired":
            for end, neighbour in ((0, 1), (-1, -2)):
                others = np.flatnonzero(y[order[2:-2]] != y[order[end]]) + 2
                if y[order[end]] == y[order[neighbour]] and others.size:
                    order[[neighbour, others[end]]] = order[[others[end], neighbour]]
        return order

    def _varied_first(self, order: Indices) -> Indices:
        """Start with rows of each class from two groups, and go on with those groups."""
        groups = np.arange(len(order)) if self.rows.groups is None else self.rows.groups
        classes = np.zeros(len(order), np.intp) if self.classes is None else self.classes
        table = pd.DataFrame({"class": classes[order], "group": groups[order]})
        first = np.zeros(len(order), bool)
        first[table.drop_duplicates().groupby("class").head(_FEWEST_OF_A_KIND).index] = True
        return np.append(
            order[first], _by_group(order[~first], ~np.isin(groups, groups[order[first]]))
        )

    def _take(self, index: Indices, rng: np.random.Generator) -> Rows:
        rows = self.rows.take(index)
        if self.task != "paired":
            return rows
        pairs = paired_comparisons(rows.X, rows.y, max_pairs=_MOST_PAIRS, random_state=rng)
        return Rows(pairs.differences, pairs.outcome, groups=pairs.objects)


def _by_group(order: Indices, rank_of_row: np.ndarray) -> Indices:
    return order[np.argsort(rank_of_row[order], kind="stable")]
