"""How evenly a model spreads its weight over the columns."""

from typing import Any

import numpy as np
from scipy.special import entr

from robust_priors._messages import InputError


def normalized_entropy(coef: Any) -> Any:
    """Return the entropy of the absolute coefficients, over the most that it can be.

    Equal weights, as in tallying, give 1, and a single non-zero weight gives 0.

    Parameters
    ----------
    coef : array-like of shape (..., n_columns)

    Returns
    -------
    float, or ndarray with one value for each of several rows
        NaN where every coefficient is 0.

    Examples
    --------
    >>> normalized_entropy([2, -2, 0, 0])
    0.5
    """
    sizes = np.abs(np.asarray(coef, dtype=float))
    if not sizes.ndim or not sizes.size or not np.isfinite(sizes).all():
        raise InputError("coef must be a non-empty array of finite numbers.")
    with np.errstate(invalid="ignore"):
        shares = sizes / sizes.sum(axis=-1, keepdims=True)
    entropy = entr(shares).sum(axis=-1) / np.log(max(sizes.shape[-1], 2))
    return entropy.item() if sizes.shape[:-1] in {(), (1,)} else entropy
