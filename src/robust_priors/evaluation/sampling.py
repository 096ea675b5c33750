"""Drawing the small training sets of a learning curve, and the rows to test them on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, argument
from robust_priors._typing import Indices
from robust_priors.estimators.data import Data
from robust_priors.evaluation.pairs import paired_comparisons
from robust_priors.outcomes.classes import Classes
from robust_priors.outcomes.metrics import rows_by_number

_DEFAULT_SIZES = (10, 20, 40, 80, 160)
# More test rows, pairs or counted observations would add time but hardly any precision.
_MOST_TEST_ROWS, _MOST_PAIRS, _MOST_OBSERVATIONS = 1000, 2000, 200_000
# Two rows of a class, or two groups, leave one to train on when the other is held out.
_FEWEST_OF_A_KIND = 2


@dataclass(frozen=True)
class Sampler:
    """Draws from rows that are each one observation. No group is both trained and tested on."""

    data: Data
    paired: bool
    positions: Indices  # (rows,): among the rows that were read

    @classmethod
    def of(cls, data: Data, paired: bool, rng: np.random.Generator) -> "Sampler":
        """Give each counted observation of settled `data` a row of its own."""
        if data.n_objects:
            raise InputError(
                "compare draws the objects of pairs itself. Give it the objects and their "
                f"criterion, with {argument('paired', True)}."
            )
        positions = np.arange(len(data))
        if (counts := data.units.counts) is not None:
            if counts.sum() > _MOST_OBSERVATIONS:
                counts = rng.multinomial(_MOST_OBSERVATIONS, counts / counts.sum())
            positions = positions.repeat(counts)
            roles = {role: name for role, name in data.roles.items() if role != "sample_weight"}
            data = replace(data.take(positions), weights=np.ones(len(positions)), roles=roles)
        return cls(data, paired, positions)

    def over(self, other: Data) -> "Sampler":
        """Return a sampler that makes the same draws from another reading of the table."""
        other = other.take(self.positions)
        data = replace(self.data, X=other.X, columns=other.columns, table=other.table)
        return replace(self, data=data)

    @property
    def classes(self) -> Indices | None:
        """What every training set must have each of: the classes, or the events."""
        return self.data.outcome.balanced

    def sizes(self, train_sizes: Sequence[int] | None) -> list[int]:
        """Check the numbers of training rows, or choose them."""
        n_rows, groups = len(self.data), self.data.clusters
        fewest = 4 if self.classes is None else _FEWEST_OF_A_KIND * (int(self.classes.max()) + 1)
        untrained = 1 if groups is None else int(np.bincount(groups).max())
        most = n_rows - max(untrained, 2 if self.paired else 1)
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
                f"{argument('train_sizes')} must be whole numbers from {fewest} to {most} for "
                f"this table of {n_rows} rows, not {train_sizes!r}."
            )
        return sizes

    def draw(self, sizes: Sequence[int], rng: np.random.Generator) -> Iterator[tuple[Data, Data]]:
        """Yield the training and test rows at each size, from one random order."""
        order, groups = self._order(rng), self.data.clusters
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
        y, groups = self.data.outcome.y, self.data.clusters
        order = rng.permutation(len(y))
        if groups is not None:
            order = _by_group(order, rng.permutation(groups.max() + 1)[groups])
        if groups is not None or self.classes is not None:
            return self._varied_first(order)
        if self.paired:
            for end, neighbour in ((0, 1), (-1, -2)):
                others = np.flatnonzero(y[order[2:-2]] != y[order[end]]) + 2
                if y[order[end]] == y[order[neighbour]] and others.size:
                    order[[neighbour, others[end]]] = order[[others[end], neighbour]]
        return order

    def _varied_first(self, order: Indices) -> Indices:
        """Start with rows of each class from two groups, and go on with those groups."""
        groups = np.arange(len(order)) if self.data.clusters is None else self.data.clusters
        classes = np.zeros(len(order), np.intp) if self.classes is None else self.classes
        # Each class's first row in each group, and then the first few of those in each class.
        pairs = classes[order] * (groups.max() + 1) + groups[order]
        leaders, first = np.sort(np.unique(pairs, return_index=True)[1]), np.zeros(len(order), bool)
        for rows in rows_by_number(classes[order][leaders]):
            first[leaders[rows[:_FEWEST_OF_A_KIND]]] = True
        return np.append(
            order[first], _by_group(order[~first], ~np.isin(groups, groups[order[first]]))
        )

    def _take(self, index: Indices, rng: np.random.Generator) -> Data:
        data = self.data.take(index)
        if not self.paired:
            return data
        pairs = paired_comparisons(data.X, data.outcome.y, max_pairs=_MOST_PAIRS, random_state=rng)
        table, count = pairs.differences, len(pairs.outcome)
        if data.columns.labels is not None:
            table = pd.DataFrame(table, columns=data.columns.labels, copy=False)
        outcome = Classes((pairs.outcome > 0).astype(np.intp), "nominal", np.array([-1, 1]))
        differences = Data(
            pairs.differences, data.columns, np.arange(count), outcome, np.ones(count), {}
        )
        return replace(differences, groups=pairs.objects, is_settled=True, table=table)


def _by_group(order: Indices, rank_of_row: np.ndarray) -> Indices:
    return order[np.argsort(rank_of_row[order], kind="stable")]
