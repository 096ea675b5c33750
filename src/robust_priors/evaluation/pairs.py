"""Turning objects into pairs, of which one scores higher."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from robust_priors._messages import InputError
from robust_priors._typing import Floats, Indices
from robust_priors.estimators.predictors import as_frame, encoded
from robust_priors.outcomes.inputs import checked_numbers
from robust_priors.tables.encoding import Encoded
from robust_priors.tables.limits import MAX_CELLS


class Pairs(NamedTuple):
    """Paired comparisons, one to a row."""

    differences: Any  # (pairs, cues): the first object's cues less the second's
    outcome: Indices  # (pairs,): +1 if the first object's criterion is higher, else -1
    objects: Indices  # (pairs, 2): the two objects' row numbers


def paired_comparisons(
    X: Any, criterion: Any, *, max_pairs: int | None = None, random_state: Any = 0
) -> Pairs:
    """Compare every two objects whose criterion differs, in both orders.

    Parameters
    ----------
    X : array-like or data frame of shape (n_objects, n_cues)
        A data frame's column names are kept, and its text and dates encoded as in a model.
    criterion : array-like of shape (n_objects,)
    max_pairs : int, optional
        Return at most this many rows, drawn at random without building the rest.
    random_state : int or Generator, default 0
        Seeds that draw.

    Returns
    -------
    differences : ndarray or DataFrame of shape (n_pairs, n_cues)
    outcome : ndarray of shape (n_pairs,)
        +1 where the first object scores higher, else -1.
    objects : ndarray of shape (n_pairs, 2)
        The row numbers of the two objects. Pass them to ``fit`` as ``groups``.

    Examples
    --------
    >>> differences, outcome, objects = paired_comparisons([[1, 0], [0, 0]], [7.0, 3.0])
    >>> differences.tolist(), outcome.tolist(), objects.tolist()
    ([[1.0, 0.0], [-1.0, 0.0]], [1, -1], [[0, 1], [1, 0]])
    """
    if isinstance(X := as_frame(X), pd.DataFrame) and isinstance(X := encoded(None, X), Encoded):
        X = pd.DataFrame(X.values, columns=X.encoding.feature_names, copy=False)
    cues = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", input_name="X")
    scores = checked_numbers("criterion", criterion, len(cues)).reshape(len(cues))
    higher, lower = _unequal_pairs(scores, cues.shape[1], max_pairs, random_state)
    first, second = np.append(higher, lower), np.append(lower, higher)
    order = np.lexsort([second, first])
    first, second = first[order], second[order]
    differences = cues[first] - cues[second]
    if isinstance(X, pd.DataFrame):
        differences = pd.DataFrame(differences, columns=X.columns, copy=False)
    outcome = np.where(scores[first] > scores[second], 1, -1)
    return Pairs(differences, outcome, np.column_stack([first, second]))


def _unequal_pairs(
    scores: Floats, n_cues: int, max_pairs: int | None, random_state: Any
) -> tuple[Indices, Indices]:
    """Return the higher and the lower object of all pairs, or of a sample of them."""
    ascending = np.argsort(scores)
    # Pairs are numbered by their higher object, which beats the first `n_below` in order.
    n_below = scores[ascending].searchsorted(scores)
    ends = n_below.cumsum()
    total = int(ends[-1])
    if not total:
        raise InputError("No two objects differ in their criterion, so there is no pair.")
    count = total if max_pairs is None else min(total, max(max_pairs // 2, 1))
    if 2 * count * n_cues > MAX_CELLS:
        raise InputError(
            f"{len(scores):,} objects make {2 * count:,} pairs of {n_cues} cues, past the limit "
            f"of {MAX_CELLS:,} cells. Pass a smaller max_pairs."
        )
    numbers = np.arange(count)
    if count < total:
        numbers = np.random.default_rng(random_state).choice(total, count, replace=False)
    higher = ends.searchsorted(numbers, side="right")
    return higher, ascending[ends[higher] - 1 - numbers]
