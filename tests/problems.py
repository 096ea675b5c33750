"""Random problems, and slow solutions of them that share no code with the package."""

from functools import partial

import numpy as np
from scipy.special import expit

from robust_priors import PriorClassifier, PriorRegressor, losses
from robust_priors.solvers.objective import nuisance

ESTIMATORS = {
    "gaussian": PriorRegressor,
    "binomial": PriorClassifier,
    "poisson": partial(PriorRegressor, family="poisson"),
}
FAMILIES = ["gaussian", "binomial"]
MEANS = {"gaussian": lambda eta: eta, "binomial": expit, "poisson": np.exp}


def make(family="gaussian", n=60, p=5, seed=0):
    """Return correlated columns of unequal scales and means, and a response to them."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    eta = Z @ rng.standard_normal(p) / np.sqrt(p)
    X = (Z + rng.standard_normal(p)) * rng.uniform(0.5, 3, p)
    if family == "gaussian":
        return X, eta + rng.standard_normal(n) + 2
    if family == "poisson":
        y = rng.poisson(np.exp(0.5 + 0.7 * eta))
        y[0] += 1
        return X, y
    y = (eta + rng.logistic(size=n) > 0).astype(int)
    y[:4] = 0, 1, 0, 1
    return X, y


LOSSES = [*losses.REGRESSION_FAMILIES, "logistic", "multinomial", "ordinal", "efron", "breslow"]
LOSSES += ["late efron", "late breslow"]


def random_loss(name, n, rng, signal=0.0):
    """Return weighted responses of one family, whose linear predictor is about `signal`."""
    weights, latent = rng.uniform(0.5, 2, n), signal + rng.logistic(size=n)
    thirds = latent.argsort().argsort() * 3 // n
    if name == "multinomial":
        return losses.Multinomial(np.eye(3)[:, thirds].copy(), weights)
    if name == "logistic":
        return losses.Binomial(1.0 * (thirds[None] > 0), weights)
    if name == "ordinal":
        return losses.Ordinal.of(latent.argsort().argsort() * 4 // n, weights)
    if name in {"efron", "breslow"}:
        time, event = np.ceil(3 * np.exp(-latent / 2)), 1.0 * (rng.random(n) < 0.7)
        return losses.Cox.of(time, event, weights, np.arange(n) % 2, efron=name == "efron")
    if name.startswith("late"):
        time, event = np.ceil(3 * np.exp(-latent / 2)), 1.0 * (rng.random(n) < 0.7)
        rule = {"efron": name == "late efron", "entry": np.floor(time * rng.random(n) ** 2)}
        return losses.LateCox.of(time, event, weights, np.arange(n) % 2, **rule)
    amounts = {"gaussian": latent, "gamma": np.exp(latent / 3), "binomial": expit(latent).round(1)}
    y = amounts.get(name, 1.0 * rng.poisson(np.exp(latent / 3)))
    family = losses.REGRESSION_FAMILIES[name]
    return family(y[None], weights, family.first_dispersion)


def total_deviance(loss, eta):
    """Return the weighted sum for each of some candidates, an ordinal's at its best thresholds."""
    if not isinstance(loss, losses.Ordinal):
        return loss.deviance(eta) @ loss.weights
    rows = np.arange(len(loss.weights))
    return loss.held_out_deviance(eta, rows, rows, loss, nuisance(loss, eta)) @ loss.weights


def ternary(n=50, p=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, (n, p)).astype(float)
    return X, np.where(X @ rng.standard_normal(p) + rng.logistic(size=n) > 0, 1, -1)


def linear_predictor(model, X, **arguments):
    return getattr(model, "decision_function", model.predict)(X, **arguments)


def weighted_sd(X, weights=None):
    centred = X - np.average(X, axis=0, weights=weights)
    return np.sqrt(np.average(centred**2, axis=0, weights=weights))


def solve(family, X, y, penalty, centre, weights=None, offset=0.0, fit_intercept=True):
    """Minimise deviance / 2 + (w - centre)' penalty (w - centre) / 2 by damped Newton steps."""
    weights = np.ones(len(y)) if weights is None else weights
    A = np.column_stack([np.ones(len(y)), X])
    P = np.pad(penalty, (1, 0))
    free = slice(0 if fit_intercept else 1, None)
    step_from_centre = np.zeros(A.shape[1])
    for _ in range(300):
        eta = A @ step_from_centre + X @ centre + offset
        mean = eta if family == "gaussian" else expit(eta)
        variance = 1.0 if family == "gaussian" else mean * (1 - mean)
        gradient = A.T @ (weights * (mean - y)) + P @ step_from_centre
        hessian = (A.T * weights * variance) @ A + P
        step = np.linalg.solve(hessian[free, free], gradient[free])
        move = np.abs(A[:, free] @ step).max()
        step_from_centre[free] -= step / (1 if family == "gaussian" else max(1, move))
        if move < 1e-11:
            break
    return step_from_centre[0], step_from_centre[1:] + centre


def deviance(family, y, eta):
    return (y - eta) ** 2 if family == "gaussian" else 2 * np.logaddexp(0, (1 - 2 * y) * eta)


def cohort(n, seed=0, *, late=True):
    """Return X, and the entry, time and status (0, 1 or 2) of those who lived to enter.

    The first column triples the event's hazard, and the second that of its competitor.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((10 * n, 2))
    times, entry = rng.exponential(3.0**-X / 0.4), late * rng.uniform(0, 1, 10 * n)
    first, end = times.min(axis=1), entry + rng.uniform(0.2, 5, 10 * n)
    y = np.column_stack([entry, np.minimum(first, end), (first < end) * (1 + times.argmin(axis=1))])
    return X[first > entry][:n], y[first > entry][:n]


def split_intervals(X, y):
    """Cut each row's follow-up in two, and also return the patients' numbers."""
    halves, middle = y.repeat(2, axis=0), y[:, :2].mean(axis=1)
    halves[::2, 1], halves[::2, 2], halves[1::2, 0] = middle, 0, middle
    return X.repeat(2, axis=0), halves, np.arange(len(y)).repeat(2)
