"""From data in the user's units to a posterior in the same units, by the method that suits."""

from dataclasses import dataclass

import numpy as np

from robust_priors._messages import InputError
from robust_priors._typing import Floats
from robust_priors.bayes.model import Belief, Schedule, Shrinkage
from robust_priors.bayes.quadrature import ScaleGrid
from robust_priors.bayes.ridge import ridge_draws, ridge_moments
from robust_priors.bayes.spectrum import Spectrum
from robust_priors.solvers.design import column_squares, weighted_design

# A mean below this share of the root mean square is what centring leaves in a text file.
_CENTRED = 1e-6


@dataclass(frozen=True)
class Posterior:
    """Draws and moments by name: coef, intercept, tau, and sigma and k where they exist."""

    draws: dict[str, Floats]  # (chains, draws, ...)
    moments: dict[str, Floats]  # (2, ...): the mean and the standard deviation
    centre: Floats  # (columns,): the posterior mean of what the coefficients shrink toward
    independent: bool  # whether the draws are, so that their mixing needs no check


@dataclass(frozen=True)
class _Scaled:
    """Columns on the scale to which the priors apply: `(values - origin) / unit`."""

    values: Floats  # (rows, columns)
    origin: Floats
    unit: Floats

    @classmethod
    def of(cls, values: Floats, fit_intercept: bool, standardize: bool) -> "_Scaled":
        every_row = np.arange(len(values))
        design = weighted_design(values, every_row, np.ones(len(values)), centred=fit_intercept)
        unit = design.sd if standardize else np.ones_like(design.sd)
        return cls(design.rows / unit, design.origin, unit)


def gaussian_posterior(
    X: Floats, y: Floats, belief: Belief, schedule: Schedule,
    *, fit_intercept: bool, standardize: bool,
) -> Posterior:  # fmt: skip
    """Return the posterior of a linear regression, whose intercept has a flat prior."""
    columns = _Scaled.of(X, fit_intercept, standardize)
    response = _Scaled.of(y[:, None], fit_intercept, standardize)
    units = {"coef": response.unit / columns.unit, "sigma": response.unit[0]}
    target = response.values[:, 0] - columns.values @ (belief.centre / units["coef"])
    spectrum = Spectrum.of(columns.values, target, centred=fit_intercept)
    if not fit_intercept:
        _refuse_improper(np.column_stack([columns.values, target]), len(spectrum.singular))

    if belief.shrinkage is Shrinkage.RIDGE and not belief.has_k:
        grid = ScaleGrid.of(spectrum)
        draws, exact = ridge_draws(grid, schedule), ridge_moments(grid)
    else:
        # Imported here, so that ridge never waits for numba.
        from robust_priors.bayes.gibbs.chains import sample_gaussian

        draws, exact = sample_gaussian(spectrum, _rescaled(belief, units["coef"]), schedule), {}
    draws["intercept"] = np.zeros_like(draws["tau"])
    if fit_intercept:
        noise = np.random.default_rng([schedule.seed, 1]).standard_normal(draws["tau"].shape)
        draws["intercept"] = noise * draws["sigma"] * units["sigma"] / np.sqrt(len(y))
        draws["intercept"] += response.origin[0]
    posterior = _in_user_units(draws, exact, units, belief.centre, columns.origin)
    moments = posterior.moments
    moments["intercept"][0] = response.origin[0] - moments["coef"][0] @ columns.origin
    return posterior


def logistic_posterior(
    X: Floats, y: Floats, belief: Belief, schedule: Schedule,
    *, fit_intercept: bool, standardize: bool,
) -> Posterior:  # fmt: skip
    """Return the posterior of a logistic regression of `y`, which holds 0 and 1."""
    from robust_priors.bayes.gibbs.chains import sample_logistic

    columns = _Scaled.of(X, fit_intercept, standardize)
    units = {"coef": 1 / columns.unit}
    belief_there = _rescaled(belief, units["coef"])
    draws = sample_logistic(columns.values, y, belief_there, schedule, fit_intercept=fit_intercept)
    return _in_user_units(draws, {}, units, belief.centre, columns.origin)


def _rescaled(belief: Belief, unit: Floats) -> Belief:
    """Return the belief about `coef / unit`."""
    pattern = belief.pattern if belief.tallied else belief.pattern / unit
    return Belief(belief.shrinkage, belief.centre / unit, pattern, False, belief.unsigned)


def _in_user_units(
    draws: dict[str, Floats], exact: dict[str, Floats], units: dict[str, Floats],
    centre: Floats, origin: Floats,
) -> Posterior:  # fmt: skip
    """Convert, in place, results whose `coef` leaves out `centre` and intercept is at `origin`."""
    sampled_centre = draws.pop("centre", 0.0) * units["coef"]
    for results in (draws, exact):
        for name in results.keys() & units.keys():
            results[name] *= units[name]
    draws["coef"] += centre
    draws["intercept"] -= draws["coef"] @ origin
    if exact:
        exact["coef"][0] += centre
    moments = {
        name: exact[name] if name in exact else np.array([values.mean((0, 1)), values.std((0, 1))])
        for name, values in draws.items()
    }
    return Posterior(draws, moments, centre + sampled_centre, independent=bool(exact))


def _refuse_improper(table: Floats, rank: int) -> None:
    """Raise if centring has left a row that only sigma = 0 explains."""
    n_rows = len(table)
    centred = np.abs(table.mean(axis=0)) <= _CENTRED * np.sqrt(column_squares(table) / n_rows)
    if centred.all() and rank >= n_rows - 1:
        raise InputError(
            f"X and y are centred and X has rank {n_rows - 1} in {n_rows} rows, so without an "
            "intercept the fit is exact and the posterior is improper. Pass fit_intercept=True, "
            "which integrates the intercept out."
        )
