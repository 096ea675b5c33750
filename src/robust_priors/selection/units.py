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
from robust_priors.rules import RULES

WeightKind: TypeAlias = Literal["auto", "counts", "relative"]

# Rows that are compared with the others, and the most cells that those others hold.
_PROBES, _COMPARED_CELLS = 15, 200_000
# Rows that tell the size of a column, and whether it has many values.
_GLANCE_ROWS = 64
# Columns that a search for alike rows compares, and rows that it links at a time.
_MOST_COLUMNS, _LINKED_ROWS = 100, 500
# Matching a row with gaps takes a pass over all rows, so it stops after this many cells.
_MATCHED_CELLS = 50_000_000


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
        search: bool, with_gaps: Any = None,
    ) -> "Units":  # fmt: skip
        """Read positive `weights`, for the responses `y` (responses, rows).

        The rows of a group count once if they agree in their response. `search` looks for
        other rows that are too alike for chance. Those stay together, and count once on the same
        condition. If X had gaps, `with_gaps` is X before they were filled.
        """
        weighted = bool(np.count_nonzero(weights != 1))
        counted = kind != "relative"
        if kind == "auto" and weighted:
            counted = _look_like_counts(X, y, weights)
        several = counted and weighted
        shared = None
        if not (several and kind == "counts"):
            counts = weights if counted else np.ones(len(weights))
            if groups is not None and _agree(y, groups, counts):
                return cls("relative", _effective_size(np.bincount(groups, weights)))
            given, grouped = X if with_gaps is None else with_gaps, groups is not None
            if search and (found := _alike_rows(X, given, y, counts, grouped=grouped)):
                labels, agree = found
                shared = _joined(labels, groups) if labels.max() + 1 < len(labels) else None
                if agree:
                    size = _effective_size(np.bincount(labels, weights))
                    return cls("relative", size, copies=shared)
        if not counted:
            return cls("relative", _effective_size(weights), copies=shared)
        whole = weights.astype(np.intp) if several else None
        return cls("counts", float(weights.sum()), whole, shared)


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
    if np.median(weights) < RULES.large_count:
        return True
    cells, responses = _equal_rows(X), _equal_rows(y.T)
    listings = np.unique(cells * (responses.max() + 1) + responses, return_counts=True)[1]
    totals, shares = np.bincount(cells, weights), np.bincount(responses, weights) / weights.sum()
    some_totals, some_shares = (v[:: len(v) // 1000 + 1] for v in (totals, shares))
    shown = 1 - np.power.outer(1 - some_shares, some_totals).mean()
    expected = len(totals) * (len(shares) * shown - 1)
    varied = len(listings) <= 4 or len(listings) - len(totals) >= RULES.responses_shown * expected
    return bool(varied and np.bincount(listings).max() >= RULES.evenly_listed * len(listings))


def _joined(copies: Indices, groups: Indices | None) -> Indices:
    """Merge the groups that share copies, unless that leaves a single one."""
    if groups is None:
        return copies
    links = scipy.sparse.csr_array((np.ones(len(groups)), (groups, copies)))
    merged = scipy.sparse.csgraph.connected_components(links @ links.T, directed=False)[1]
    return merged[groups] if merged.any() else copies


def _alike_rows(
    X: Any, given: Any, y: Floats, counts: Floats, *, grouped: bool
) -> tuple[Indices, bool] | None:
    """Label the sets of rows that are too alike for chance, and tell if their responses agree."""
    n_rows, n_columns = X.shape
    # Classes that lie far apart are not sets of copies.
    n_classes = len(y) if len(y) > 1 and (y.sum(axis=0) == 1).all() else 1
    fewest = max(RULES.fewest_distinct, 3 * n_classes)
    if 2 * RULES.fewest_distinct <= n_rows <= RULES.most_rows_per_column * n_columns:
        compared = slice(None, None, n_columns // _MOST_COLUMNS + 1)
        some = _dense(X[:, compared])
        gappy = given[:, compared] if isinstance(given, np.ndarray) else some
        for find, cells in ((_visits, gappy), (_near_rows, some)):
            labels, columns = find(cells) or (None, None)
            if labels is None or labels.max() + 1 < fewest:
                continue
            # Groups are the user's own account of whose visits the rows are.
            if (agree := _agree(y, labels, counts)) or not grouped:
                limit = RULES.chance_of_a_twin if agree else RULES.chance_of_a_visit
                if _twins_by_chance(some[:, columns], y, labels, counts) < limit:
                    return labels, agree
    labels = _equal_rows(X)
    if labels.max() + 1 < fewest or not _agree(y, labels, counts):
        return None
    return (
        (labels, True) if _twins_by_chance(X, y, labels, counts) < RULES.chance_of_a_twin else None
    )


def _agree(y: Floats, labels: Indices, counts: Floats) -> bool:
    """Tell whether many observations share their label, and then nearly their response too."""
    n_distinct = labels.max() + 1
    n_copies = counts.sum() - n_distinct
    if n_copies < RULES.fewest_copies * n_distinct:
        return False
    centred = y - (y @ counts / counts.sum())[:, None]
    sums = np.array([np.bincount(labels, counts * values) for values in centred])
    means = sums / np.bincount(labels, counts)
    within = np.square(centred - means[:, labels]).sum(axis=0) @ counts / n_copies
    return bool(
        within
        < RULES.variance_within_copies * np.square(centred).sum(axis=0) @ counts / counts.sum()
    )


def _twins_by_chance(X: Any, y: Floats, labels: Indices, counts: Floats) -> float:
    """Count the twins that a typical repeated row would have if columns were independent."""
    distinct = np.unique(labels, return_index=True)[1]
    repeated = distinct[np.bincount(labels, counts) > 1]
    # A response is evidence of copying only where it too is repeated exactly.
    y = y if np.array_equal(y, y[:, distinct[labels]]) else y[:0]
    others = _spaced(distinct, max(_COMPARED_CELLS // X.shape[1], _PROBES))
    table, chances = _dense(X[others]), []
    # Columns that put the rows in one order, as the powers of a dose do, are one piece of evidence.
    columns = np.unique(
        _equal_rows(1.0 * table.argsort(axis=0, kind="stable").T), return_index=True
    )[1]
    table, X = table[:, columns], X[:, columns]
    for row in _spaced(repeated, _PROBES):
        shares = np.maximum((table == _dense(X[[row]])).sum(axis=0), 1) / len(others)
        same_response = (y[:, distinct] == y[:, [row]]).all(axis=0).mean()
        chances.append(min(shares.prod() * len(distinct), 1.0) * same_response)
    return float(np.median(chances))


def _equal_rows(X: Any) -> Indices:
    """Label the distinct rows in the order of their first appearance, by one sum of their cells."""
    size = abs(X[:: X.shape[0] // _GLANCE_ROWS + 1]).sum(axis=0)
    # No sum of whole multiples of these sines is zero, so distinct rows get distinct keys.
    mixture = (2 + np.sin(np.arange(X.shape[1]))) / np.where(size > 0, size, 1)
    # Unlike a matrix product, this rounds alike in every row.
    keys = np.vecdot(X, mixture) if isinstance(X, np.ndarray) else X @ mixture
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return np.arange(len(keys))
    _, first, labels = np.unique(keys, return_index=True, return_inverse=True)
    return first.argsort().argsort()[labels]


def _visits(X: Floats) -> tuple[Indices, Indices] | None:
    """Label the rows that are equal in several columns, if most have such twins. Also list those.

    One subject's visits are so, whatever the columns that change between them. X may hold NaN.
    """
    n_rows = len(X)
    for n_probes in (3, _PROBES):
        probes = np.arange(n_probes) * n_rows // n_probes
        equal = X[probes, None] == X  # (probes, rows, columns)
        equal[np.arange(n_probes), probes] = False
        if not equal.any():
            return None
        nearest = equal[np.arange(n_probes), equal.sum(axis=2).argmax(axis=1)]
        columns = (nearest.mean(axis=0) >= RULES.share_repeating).nonzero()[0]
        if len(columns) < RULES.fewest_telling_columns:
            return None
    labels = _equal_rows(_completed(X[:, columns]))
    return (labels, columns) if _are_even(labels) else None


def _completed(X: Floats) -> Floats:
    """Make each row with gaps a copy of the fullest row that agrees with it, in place."""
    gaps = np.isnan(X)
    fullest = gaps.sum(axis=1).argsort(kind="stable")
    for row in fullest[gaps[fullest].any(axis=1)][: _MATCHED_CELLS // X.size]:
        agrees = ((X[row] == X) | gaps[row] | gaps).all(axis=1)
        X[row] = X[fullest[agrees[fullest].argmax()]]
    return np.nan_to_num(X, copy=False)


def _near_rows(X: Floats) -> tuple[Indices, Indices] | None:
    """Label the tight clusters of rows, if most rows are in one. Also list the columns compared."""
    n_rows = len(X)
    glance = np.sort(X[:: n_rows // _GLANCE_ROWS + 1], axis=0)
    columns = ((glance[1:] != glance[:-1]).sum(axis=0) + 1 >= RULES.many_values).nonzero()[0]
    if len(columns) < RULES.fewest_telling_columns:
        return None
    Z = X[:, columns]
    Z -= Z.sum(axis=0) / n_rows
    Z /= np.sqrt(np.einsum("ij,ij->j", Z, Z) / n_rows)
    squares = np.einsum("ij,ij->i", Z, Z)

    def squared_distances(some: slice) -> Floats:
        return squares[some, None] + squares - 2 * Z[some] @ Z.T

    # The first is each probe's distance from itself. The floor lies above rounding error.
    distances = np.sort(squared_distances(slice(None, None, n_rows // _PROBES)))
    nearest = np.maximum(distances[:, 1 : 2 + n_rows // RULES.fewest_distinct], 1e-6)
    jumps = nearest[:, 1:] / nearest[:, :-1]
    if 2 * np.count_nonzero(jumps.max(axis=1) >= RULES.isolation**2) <= len(jumps):
        return None
    # Rows are linked within a distance that lies inside a typical probe's jump.
    before = nearest[np.arange(len(jumps)), jumps.argmax(axis=1)]
    beyond = np.median(before * jumps.max(axis=1))
    reach = min(np.sqrt(np.median(before) * beyond), beyond / RULES.isolation**2)
    links = [
        scipy.sparse.csr_array(squared_distances(slice(start, start + _LINKED_ROWS)) <= reach)
        for start in range(0, n_rows, _LINKED_ROWS)
    ]
    _, labels = scipy.sparse.csgraph.connected_components(
        scipy.sparse.vstack(links), directed=False
    )
    return (labels, columns) if _are_even(labels) else None


def _are_even(labels: Indices) -> bool:
    """Tell subjects from the crowded end of skewed columns: one large set, and many lone rows."""
    sizes = np.bincount(labels)
    small = sizes.max() <= 2 * len(labels) / RULES.fewest_distinct
    return bool(small and np.sum(sizes == 1) <= RULES.most_lone_rows * len(labels))


def _spaced(positions: Indices, most: int) -> Indices:
    return positions[:: -(-len(positions) // most)]


def _dense(X: Any) -> Floats:
    return X if isinstance(X, np.ndarray) else X.toarray()
