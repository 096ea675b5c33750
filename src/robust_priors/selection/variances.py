"""The one learner of prior variances: how far each block of coefficients may stray.

A coefficient's prior variance, over that of the noise, is a starting value times one factor for
each block that it is in. Blocks may overlap. MacKay's empirical Bayes update moves each factor
toward what its coefficients show, and a prior holds it near 1.

The learner sees the rows only through a `Posterior`, so a design with structure can bring its own
linear algebra.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from robust_priors._typing import Floats, Indices
from robust_priors.rules import RULES


class Blocks(NamedTuple):
    """What the variances of some coefficients share."""

    variances: Floats  # (coefficients,): the starting values
    members: Indices  # (layers, coefficients): its block in each layer, or -1 for none


class Moments(NamedTuple):
    """A posterior, as far as the update needs it."""

    coef: Floats  # the means
    determined: Floats  # the share of each coefficient that the rows settle, and not its prior
    noise: float  # the variance of a row


class Variances(NamedTuple):
    """What the rows made of some blocks."""

    of_coefficients: Floats
    factors: Floats  # (blocks,)
    coef: Floats  # the posterior means of the last step


Posterior: TypeAlias = Callable[[Floats], Moments]  # of the coefficients' prior variances


def learn_variances(posterior: Posterior, blocks: Blocks) -> Variances:
    """Return the variances that the rows and the blocks' priors favour together."""
    members, count = blocks.members + 1, RULES.variance_prior_count
    flat, layers = members.ravel(), np.ones((len(members), 1))
    factors, variances = np.ones(flat.max() + 1), blocks.variances
    for _ in range(RULES.variance_steps):
        coef, determined, noise = posterior(variances)
        seen = np.bincount(flat, (layers * (np.square(coef) / variances / noise)).ravel())
        counted = np.bincount(flat, (layers * determined).ravel())
        # The factors of all layers move at once, so each goes halfway.
        factors = np.sqrt(factors * (factors * seen + count) / (counted + count))
        factors[0] = 1.0
        variances = blocks.variances * factors[members].prod(axis=0)
    return Variances(variances, factors[1:], coef)


def dense_posterior(rows: Floats, response: Floats, n_observations: float) -> Posterior:
    """Return that of least squares on centred `rows`, weighted to have `n_observations` in all."""
    gram = rows.T @ rows if len(rows) > rows.shape[1] else None
    scores, total = response @ rows, float(response @ response)

    def moments(variances: Floats) -> Moments:
        if gram is None:
            whitening = _inverse_root((rows * variances) @ rows.T)
            whitened = whitening @ rows
            determined = variances * np.einsum("ij,ij->j", whitened, whitened)
            coef = variances * ((whitening @ response) @ whitened)
        else:
            sd = np.sqrt(variances)
            root = _inverse_root(gram * sd * sd[:, None])
            coef = sd * ((root @ (sd * scores)) @ root)
            determined = np.maximum(1 - np.einsum("ij,ij->j", root, root), 0)
        noise = (total - float(coef @ scores)) / max(n_observations - 1, 1)
        return Moments(coef, determined, max(noise, 1e-12 * total) or 1.0)

    return moments


def _inverse_root(matrix: Floats) -> Floats:
    """Return the inverse of the Cholesky factor of `matrix` plus the identity."""
    # The second term keeps a matrix positive whose rounding error exceeds 1.
    matrix.flat[:: len(matrix) + 1] += 1 + 1e-12 * matrix.diagonal()
    return dtrtri(dpotrf(matrix, lower=True, overwrite_a=True)[0], lower=True, overwrite_c=True)[0]
