"""What the rows of a table stand for: counts of observations, or copies of one another.

Folds must split independent observations, and keep together whatever is really one. So a row
with a count is split as the rows that it counts would be, unless those would be copies.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from robust_priors._typing import Floats, Indices

WeightKind: TypeAlias = Literal["auto", "counts", "relative"]

# Survey weights are mostly larger than this. Counts that large show this share of the further
# responses that chance would give their cells, and list this share of the combinations as often
# as each other.
_LARGE_COUNT, _SHOWN_SHARE, _EVENLY_LISTED = 20, 0.4, 0.8
# Copies matter once they add this share to the distinct rows, of which folds need this many.
_FEWEST_COPIES, _FEWEST_DISTINCT = 0.1, 10
# Alike rows are copies if chance would give a row a twin less often than this, and they leave
# less than this share of the response's variance between them.
_CHANCE_OF_A_TWIN, _VARIANCE_WITHIN = 0.1, 0.1
# Rows that are compared with the others, and the most cells that those others hold.
_PROBES, _COMPARED_CELLS = 15, 200_000
# Rows that tell the size of a column, and whether it has many values.
_GLANCE_ROWS = 64
# Near copies are this many times closer to each other than to the next row.
_ISOLATION = 1.7
# They are told by columns of at least so many values; of those it takes a few, and uses no more
# than the most. With more rows to a column than the last, a linear model cannot memorise rows.
_MANY_VALUES, _FEWEST_COLUMNS, _MOST_COLUMNS, _MOST_ROWS_PER_COLUMN = 8, 4, 64, 50
_LINKED_ROWS = 500


@dataclass(frozen=True)
class Units:
    """How rows add up to independent observations."""

    weight_kind: Literal["counts", "relative"]
    n_observations: float
    counts: Indices | None = None  # (rows,), if some row counts several observations
    copies: Indices | None = None  # (rows,): equal for copies, and for their groups

    @classmethod
    def of(
        cls, X: Any, y: Floats, weights: Floats, kind: WeightKind, *, groups: Indices | None,
        search: bool,
    ) -> "Units":  # fmt: skip
        """Read positive `weights`, for the responses `y` (responses, rows).

        The rows of a group count once if they agree in their response. `search` looks for
        other rows that do, and that are too alike for chance.
        """
        weighted = bool(np.count_nonzero(weights != 1))
        counted = kind != "relative"
        if kind == "auto" and weighted:
            counted = _look_like_counts(X, y, weights)
        several = counted and weighted
        if not (several and kind == "counts"):
            counts = weights if counted else np.ones(len(weights))
            if groups is not None and _agree(y, groups, counts):
                return cls("relative", _effective_size(np.bincount(groups, weights)))
            if search and (labels := _copies(X, y, counts)) is not None:
                shared = _joined(labels, groups) if labels.max() + 1 < len(labels) else None
                return cls("relative", _effective_size(np.bincount(labels, weights)), copies=shared)
        if not counted:
            return cls("relative", _effective_size(weights))
        return cls("counts", float(weights.sum()), weights.astype(np.intp) if several else None)


def are_whole(weights: Floats) -> bool:
    """Tell whether weights can be counts."""
    return bool((weights == np.rint(weights)).all() and weights.sum() < 2**53)


def _effective_size(weights: NDArray[Any]) -> float:
    """Return Kish's effective sample size."""
    relative = weights / weights.max()
    return float(relative.sum() ** 2 / (relative @ relative))


def _look_like_counts(X: Any, y: Floats, weights: Floats) -> bool:
    """Accept whole numbers; if most are large, only in what looks like a cross-table.

    So many observations would have shown most responses at each set of predictors, and a
    cross-table lists each of those combinations equally often.
    """
    if not are_whole(weights):
        return False
    if np.median(weights) < _LARGE_COUNT:
        return True
    cells, responses = _equal_rows(X), _equal_rows(y.T)
    listings = np.unique(cells * (responses.max() + 1) + responses, return_counts=True)[1]
    totals, shares = np.bincount(cells, weights), np.bincount(responses, weights) / weights.sum()
    some_totals, some_shares = (v[:: len(v) // 1000 + 1] for v in (totals, shares))
    shown = 1 - np.power.outer(1 - some_shares, some_totals).mean()
    expected = len(totals) * (len(shares) * shown - 1)
    varied = len(listings) <= 4 or len(listings) - len(totals) >= _SHOWN_SHARE * expected
    return bool(varied and np.bincount(listings).max() >= _EVENLY_LISTED * len(listings))


def _joined(copies: Indices, groups: Indices | None) -> Indices:
    """Merge the groups that share copies, unless that leaves a single one."""
    if groups is None:
        return copies
    links = scipy.sparse.csr_array((np.ones(len(groups)), (groups, copies)))
    merged = scipy.sparse.csgraph.connected_components(links @ links.T, directed=False)[1]
    return merged[groups] if merged.any() else copies


def _copies(X: Any, y: Floats, counts: Floats) -> Indices | None:
    """Label the sets of rows that are too alike for chance; None if there are hardly any."""
    labels = _near_rows(X)
    if labels is None:
        labels = _equal_rows(X)
    # Classes that lie far apart are not sets of copies.
    n_classes = len(y) if (y.sum(axis=0) == 1).all() else 1
    if labels.max() + 1 < max(_FEWEST_DISTINCT, 3 * n_classes) or not _agree(y, labels, counts):
        return None
    sizes = np.bincount(labels, counts)
    first = np.unique(labels, return_index=True)[1]
    # A response is evidence of copying only where it too is repeated exactly.
    evidence = y if np.array_equal(y, y[:, first[labels]]) else y[:0]
    return (
        labels
        if _twins_by_chance(X, evidence, first, first[sizes > 1]) < _CHANCE_OF_A_TWIN
        else None
    )


def _agree(y: Floats, labels: Indices, counts: Floats) -> bool:
    """Tell whether many observations share their label, and then nearly their response too."""
    n_distinct = labels.max() + 1
    n_copies = counts.sum() - n_distinct
    if n_copies < _FEWEST_COPIES * n_distinct:
        return False
    centred = y - (y @ counts / counts.sum())[:, None]
    sums = np.array([np.bincount(labels, counts * values) for values in centred])
    means = sums / np.bincount(labels, counts)
    within = np.square(centred - means[:, labels]).sum(axis=0) @ counts / n_copies
    return bool(within < _VARIANCE_WITHIN * np.square(centred).sum(axis=0) @ counts / counts.sum())


def _twins_by_chance(X: Any, y: Floats, distinct: Indices, repeated: Indices) -> float:
    """Count the twins that a typical repeated row would have if columns were independent."""
    others = _spaced(distinct, max(_COMPARED_CELLS // X.shape[1], _PROBES))
    table, chances = _dense(X[others]), []
    for row in _spaced(repeated, _PROBES):
        shares = np.maximum((table == _dense(X[[row]])).sum(axis=0), 1) / len(others)
        same_response = (y[:, distinct] == y[:, [row]]).all(axis=0).mean()
        chances.append(min(shares.prod() * len(distinct), 1.0) * same_response)
    return float(np.median(chances))


def _equal_rows(X: Any) -> Indices:
    """Label the distinct rows, by one combination of their cells."""
    size = abs(X[:: X.shape[0] // _GLANCE_ROWS + 1]).sum(axis=0)
    # No sum of whole multiples of these sines is zero, so distinct rows get distinct keys.
    mixture = (2 + np.sin(np.arange(X.shape[1]))) / np.where(size > 0, size, 1)
    # Unlike a matrix product, this rounds alike in every row.
    keys = np.vecdot(X, mixture) if isinstance(X, np.ndarray) else X @ mixture
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return np.arange(len(keys))
    return np.unique(keys, return_inverse=True)[1]


def _near_rows(X: Any) -> Indices | None:
    """Label the tight clusters of rows, such as one patient's visits, if most rows are in one."""
    n_rows, n_columns = X.shape
    if not 2 * _FEWEST_DISTINCT <= n_rows <= _MOST_ROWS_PER_COLUMN * n_columns:
        return None
    step = n_columns // (4 * _MOST_COLUMNS) + 1
    glance = np.sort(_dense(X[:: n_rows // _GLANCE_ROWS + 1, ::step]), axis=0)
    columns = step * np.flatnonzero((glance[1:] != glance[:-1]).sum(axis=0) + 1 >= _MANY_VALUES)
    if len(columns) < _FEWEST_COLUMNS:
        return None
    Z = _dense(X[:, _spaced(columns, _MOST_COLUMNS)])
    Z -= Z.sum(axis=0) / n_rows
    Z /= np.sqrt(np.einsum("ij,ij->j", Z, Z) / n_rows)
    squares = np.einsum("ij,ij->i", Z, Z)

    def squared_distances(some: slice) -> Floats:
        return squares[some, None] + squares - 2 * Z[some] @ Z.T

    # The first is each probe's distance from itself. The floor lies above rounding error.
    distances = np.sort(squared_distances(slice(None, None, n_rows // _PROBES)))
    nearest = np.maximum(distances[:, 1 : 2 + n_rows // _FEWEST_DISTINCT], 1e-6)
    jumps = nearest[:, 1:] / nearest[:, :-1]
    if 2 * np.count_nonzero(jumps.max(axis=1) >= _ISOLATION**2) <= len(jumps):
        return None
    # Rows are linked within a distance that lies inside a typical probe's jump.
    before = nearest[np.arange(len(jumps)), jumps.argmax(axis=1)]
    beyond = np.median(before * jumps.max(axis=1))
    reach = min(np.sqrt(np.median(before) * beyond), beyond / _ISOLATION**2)
    links = [
        scipy.sparse.csr_array(squared_distances(slice(start, start + _LINKED_ROWS)) <= reach)
        for start in range(0, n_rows, _LINKED_ROWS)
    ]
    labels = scipy.sparse.csgraph.connected_components(scipy.sparse.vstack(links), directed=False)[
        1
    ]
    # The crowded end of skewed columns makes one large cluster, and leaves many rows alone.
    sizes = np.bincount(labels)
    even = sizes.max() <= 2 * n_rows / _FEWEST_DISTINCT and 4 * np.sum(sizes == 1) <= n_rows
    return labels if even else None


def _spaced(positions: Indices, most: int) -> Indices:
    return positions[:: -(-len(positions) // most)]


def _dense(X: Any) -> Floats:
    return X if isinstance(X, np.ndarray) else X.toarray()
