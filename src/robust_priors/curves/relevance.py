"""How far each term may stray from the straight line, learned by empirical Bayes.

A coefficient's prior variance, over that of the noise, is a starting value times factors: one for
its kind (slope, bend or product), one for each column that it involves, and one for its own term.
MacKay's update moves each factor toward what its coefficients show, and a prior holds it near 1.
So a column that matters may bend further, and two that matter may interact.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from robust_priors._typing import Floats, Indices

# Each factor's prior is worth this many well-determined coefficients.
_PRIOR_COUNT = 2.0
# More steps fit the rows better, and predict no better.
_STEPS = 5


class Hierarchy(NamedTuple):
    """What the variances of some coefficients share."""

    variances: Floats  # (coefficients,): the starting values
    factors: Indices  # (4, coefficients): of the kind, both columns and the term; -1 for none


class Relevance(NamedTuple):
    """What the rows made of a hierarchy."""

    variances: Floats  # (coefficients,)
    factors: Floats
    residual: Floats  # (rows,): what the last step's fit left


def learn_relevance(
    rows: Floats, response: Floats, n_observations: float, hierarchy: Hierarchy
) -> Relevance:
    """Fit to centred `rows` (rows, coefficients), weighted to have `n_observations` in all."""
    members = hierarchy.factors + 1
    factors, variances = np.ones(members.max() + 1), hierarchy.variances
    gram = rows.T @ rows if len(rows) > rows.shape[1] else None
    residual, scores = response, response @ rows
    for _ in range(_STEPS if response.any() else 0):
        coef, determined = _posterior(rows, gram, response, variances)
        noise = (response @ response - coef @ scores) / max(n_observations - 1, 1)
        sizes = np.square(coef) / variances / max(noise, 1e-12 * (response @ response))
        seen, counted = (
            np.bincount(members.ravel(), np.tile(values, len(members)))
            for values in (sizes, determined)
        )
        # All factors move at once, so each goes halfway.
        factors = np.sqrt(factors * (factors * seen + _PRIOR_COUNT) / (counted + _PRIOR_COUNT))
        factors[0] = 1.0
        variances = hierarchy.variances * factors[members].prod(axis=0)
        residual = response - rows @ coef
    return Relevance(variances, factors[1:], residual)


def _posterior(
    rows: Floats, gram: Floats | None, response: Floats, variances: Floats
) -> tuple[Floats, Floats]:
    """Return the posterior means, and the share of each coefficient that the rows determine."""
    if gram is None:
        whitening = _inverse_root((rows * variances) @ rows.T)
        whitened = whitening @ rows
        determined = variances * np.einsum("ij,ij->j", whitened, whitened)
        return variances * ((whitening @ response) @ whitened), determined
    sd = np.sqrt(variances)
    root = _inverse_root(gram * sd * sd[:, None])
    coef = sd * ((root @ (sd * (response @ rows))) @ root)
    return coef, np.maximum(1 - np.einsum("ij,ij->j", root, root), 0)


def _inverse_root(matrix: Floats) -> Floats:
    """Return the inverse of the Cholesky factor of `matrix` plus the identity."""
    # The second term keeps a matrix positive whose rounding error exceeds 1.
    matrix.flat[:: len(matrix) + 1] += 1 + 1e-12 * matrix.diagonal()
    return dtrtri(dpotrf(matrix, lower=True, overwrite_a=True)[0], lower=True, overwrite_c=True)[0]
