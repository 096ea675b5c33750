"""The thetas at which each prior is fitted."""

from dataclasses import dataclass, replace

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.priors import Fixed, Prior, Zero
from robust_priors.selection.folds import LARGE_TABLE
from robust_priors.selection.scales import (
    USUAL_COLLINEARITY,
    L1Scale,
    ThetaScale,
    TunedScale,
    belief,
)
from robust_priors.selection.training import Plan, Training
from robust_priors.solvers.sample import Sample

# A theta this far above both the median and the summed column sizes allows a departure from the
# prior that has little belief, and that no rows could tell from noise.
_ABOVE_MEDIAN, _ABOVE_TOTAL = 30.0, 0.1
# A thinned grid that a slack makes longer than this takes longer steps.
_LONG_GRID = 16
# A grid that ends too soon goes on to this share of its last theta.
_DEEPENING = 1e-4
# Given coefficients rest on other rows, so they count for several priors that rest on these. A
# share of that belief is that they hold as they are.
_GIVEN_SHARE, _RECALIBRATED_SHARE, _AS_GIVEN = 12.0, 1.0, 0.5


@dataclass(frozen=True)
class Grids:
    """Each prior's thetas. Default ones decrease from infinity."""

    thetas: list[Floats]
    medians: list[float]
    thinned: bool = False  # whether they are the sparing ones of a large table
    # Whether no direction is so faint that it could pay far below where the loss first turns.
    single_turn: bool = False

    @classmethod
    def of(
        cls, whole: Training, sample: Sample, given: Floats | None, *, averaging: bool,
        tuned: float | None = None,
    ) -> "Grids":  # fmt: skip
        """Scale the default grids to all rows, unless thetas are `given`.

        If the priors' slacks are fitted already, they hold at the theta `tuned` for rows of unit
        weight and curvature.
        """
        plan = whole.plan
        scales = [
            _scale(whole, prior, sample, tuned, gridded=given is None)
            for prior in range(len(plan.priors))
        ]
        medians = [scale.median for scale in scales]
        if given is not None:
            return cls([given] * len(scales), medians)
        thetas = [scale.grid(sample.loss.grid_depth, averaging=averaging) for scale in scales]
        n_predictors = 1 if sample.loss.is_quadratic else len(sample.y)
        large = n_predictors * sample.X.shape[0] * sample.X.shape[1] >= LARGE_TABLE
        if not (large and averaging and plan.is_ridge and tuned is None):
            return cls(thetas, medians)
        for prior, scale in enumerate(scales):
            assert isinstance(scale, ThetaScale)
            top = max(_ABOVE_MEDIAN * scale.median, _ABOVE_TOTAL * scale.total)
            finite = thetas[prior][thetas[prior] <= top * (1 + 1e-9)]
            # A slack frees its columns one after another, and a few at a time will do.
            stride = 1 if whole.anchor(prior).slack is None else len(finite) // _LONG_GRID + 1
            thetas[prior] = np.append(np.inf, finite[::stride])
        sizes = whole.column_sizes(None)
        unevenness = sizes.max() / sizes.min() if sizes.size else 1.0
        return cls(
            thetas, medians, True, whole.design.collinearity * unevenness <= USUAL_COLLINEARITY
        )

    @property
    def joined(self) -> Floats:
        """Every candidate's theta."""
        return np.concatenate(self.thetas)

    @property
    def prior_of(self) -> Indices:
        """Every candidate's prior."""
        return np.repeat(np.arange(len(self.thetas)), [len(grid) for grid in self.thetas])

    def beliefs(self, plan: Plan) -> list[Floats]:
        """Return the belief in each theta of each prior."""
        return [
            _belief(prior, grid, median, len(self.thetas))
            for prior, median, grid in zip(plan.priors, self.medians, self.thetas, strict=True)
        ]

    def ends(self, thetas: Floats, prior_of: Indices) -> Flags:
        """Mark those of some candidates that are the last of their grid."""
        return thetas == np.array([grid[-1] for grid in self.thetas])[prior_of]

    def deepened(self) -> "Grids":
        """Continue each default grid at its own spacing."""
        longer = []
        for grid in self.thetas:
            step = np.log(grid[-1] / grid[-2])
            count = round(np.log(_DEEPENING) / step)
            longer.append(np.append(grid, grid[-1] * np.exp(step * np.arange(1, count + 1))))
        return replace(self, thetas=longer)


def _belief(prior: Prior, thetas: Floats, median: float, n_priors: int) -> Floats:
    shares = belief(thetas, median, hedge=isinstance(prior, Zero) and n_priors > 2)
    if not isinstance(prior, Fixed):
        return shares
    trusted = (1 - _AS_GIVEN) * shares + _AS_GIVEN * (thetas == np.inf)
    return trusted * (_RECALIBRATED_SHARE if prior.rescale else _GIVEN_SHARE)


def _scale(
    whole: Training, prior: int, sample: Sample, tuned: float | None, *, gridded: bool
) -> ThetaScale | L1Scale | TunedScale:
    l1_ratio, n_observations = whole.plan.l1_ratio, sample.n_observations
    if tuned is not None and not l1_ratio:
        return TunedScale(tuned * sample.loss.information / sample.observations_per_weight)
    collinearity = whole.design.collinearity if gridded else 1.0
    # A slack that comes from standard errors tells how far to move, and not only which columns.
    absolute = isinstance(whole.plan.priors[prior], Fixed) and not l1_ratio
    sizes = whole.column_sizes(None if absolute else whole.anchor(prior).slack)
    sizes = sizes * sample.loss.theta_unit
    if l1_ratio:
        return L1Scale.of(whole.largest_theta(prior), sizes, collinearity, l1_ratio, n_observations)
    return ThetaScale.of(sizes, collinearity, n_observations)
