"""Learning the priors on one set of rows, and fitting a path toward each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from robust_priors._typing import Floats, Indices
from robust_priors.priors import Anchor, Prior, TrainingData
from robust_priors.solvers.basis import MatrixPenalty
from robust_priors.solvers.design import column_squares
from robust_priors.solvers.families import Family
from robust_priors.solvers.path import Path, Stopping
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.problem import Poser
from robust_priors.solvers.ridge import Ridge
from robust_priors.solvers.sample import Sample

if TYPE_CHECKING:
    from robust_priors.solvers.elastic_net import ElasticNet


@dataclass(frozen=True)
class Plan:
    """Everything about a fit that no fold changes."""

    priors: Sequence[Prior]
    directions: Floats  # (responses, columns)
    penalty_factor: Floats | MatrixPenalty
    l1_ratio: float
    bounds: tuple[Floats, Floats] | None  # each (responses, columns)
    standardize: bool
    stopping: Stopping

    def is_dense_ridge(self, sample: Sample) -> bool:
        """Tell whether every fit is in closed form, or by Newton's method for ridge."""
        return not (self.l1_ratio or self.bounds or sample.is_sparse)


class Fold:
    """The rows `index` of a sample, with everything that is learned from them."""

    def __init__(self, plan: Plan, poser: Poser, index: Indices) -> None:
        self._plan = plan
        self._problems = poser.problems(index)
        self.design = self._problems[0].design
        self._scale = self.design.sd if plan.standardize else np.ones_like(self.design.sd)
        data = [
            TrainingData(problem, poser.sample, index, response, self._scale, known)
            for response, (problem, known) in enumerate(
                zip(self._problems, plan.directions, strict=True)
            )
        ]
        # One anchor for each prior and response.
        self.anchors = [[_learn(prior, rows) for rows in data] for prior in plan.priors]
        # Only a Gaussian problem gains from keeping the factorisation without a slack.
        self._keeps_even_ridge = poser.sample.family is Family.GAUSSIAN
        self._last_ridge: tuple[Floats | None, Ridge] | None = None

    def paths(self, grids: Sequence[Floats]) -> list[Path]:
        """Return, for each response, the paths over the priors' grids, one after another."""
        # Priors without a slack come first, so that all can share their factorisation.
        order = sorted(range(len(grids)), key=lambda i: self.anchors[i][0].slack is not None)
        paths = {
            i: [self._path(k, anchor, grids[i]) for k, anchor in enumerate(self.anchors[i])]
            for i in order
        }
        by_prior = [paths[i] for i in range(len(grids))]
        return [Path.joined(parts) for parts in zip(*by_prior, strict=True)]

    def largest_theta(self, prior: int) -> float:
        """Return the theta below which an L1 term first lets a coefficient leave the prior."""
        anchors = enumerate(self.anchors[prior])
        ratio = self._plan.l1_ratio
        return max(self._elastic_net(k, anchor, ratio).largest_theta for k, anchor in anchors)

    def column_sizes(self, prior: int) -> Floats:
        """Return each penalised column's sum of squares, in the units that the penalty uses.

        A column that stands alone is shrunk halfway when theta equals its size.
        """
        factor = self._plan.penalty_factor
        if isinstance(factor, MatrixPenalty):
            squares = column_squares(self.design.rows @ factor.rotation)
            variance = factor.spread**2
        else:
            squares = self.design.squares
            spreads = [self._spread(factor, anchor.slack) for anchor in self.anchors[prior]]
            variance = np.square(spreads).mean(axis=0)
        penalised = (squares > 0) & np.isfinite(variance)
        return squares[penalised] * variance[penalised]

    def _elastic_net(self, response: int, anchor: Anchor, l1_ratio: float) -> "ElasticNet":
        plan, centre = self._plan, anchor.centre
        factor = cast(Floats, plan.penalty_factor)
        unit = self._scale if anchor.slack is None else self._scale / anchor.slack
        lower, upper = (
            (-np.inf, np.inf) if plan.bounds is None else (b[response] for b in plan.bounds)
        )
        l1, l2 = l1_ratio * factor * unit, (1 - l1_ratio) * factor * unit**2
        penalty = Penalty(l1, l2, lower - centre, upper - centre)
        return self._problems[response].elastic_net(centre, penalty, plan.stopping)

    def _elastic_net_path(self, response: int, anchor: Anchor, thetas: Floats) -> Path:
        l1_ratio = self._plan.l1_ratio if thetas.any() else 0.0
        path = self._elastic_net(response, anchor, l1_ratio).path(thetas)
        coef, centre = path.coef, anchor.centre
        # The sum below can miss a bound by a rounding error, on either side.
        bounds = [side[response] for side in self._plan.bounds or ()]
        stops = [(coef == bound - centre, bound) for bound in bounds]
        path.about(centre)
        for reached, bound in stops:
            np.copyto(coef, bound, where=reached)
        return path

    def _path(self, response: int, anchor: Anchor, thetas: Floats) -> Path:
        if thetas.all():
            return self._penalised_path(response, anchor, thetas)
        penalised = thetas > 0
        parts = [self._unpenalised_fit(response, anchor)]
        if penalised.any():
            parts.append(self._penalised_path(response, anchor, thetas[penalised]))
        return Path.joined(parts).take(penalised.cumsum() * penalised)

    def _penalised_path(self, response: int, anchor: Anchor, thetas: Floats) -> Path:
        if self._plan.l1_ratio or self._plan.bounds:
            return self._elastic_net_path(response, anchor, thetas)
        return self._ridge_path(response, anchor, self._ridge(anchor.slack), thetas)

    def _unpenalised_fit(self, response: int, anchor: Anchor) -> Path:
        """Fit at theta 0, where no part of the penalty may sway what the data cannot tell."""
        if self._plan.bounds:
            return self._elastic_net_path(response, anchor, np.zeros(1))
        return self._ridge_path(response, anchor, Ridge(self.design, 1 / self._scale), np.zeros(1))

    def _ridge_path(self, response: int, anchor: Anchor, ridge: Ridge, thetas: Floats) -> Path:
        problem = self._problems[response]
        return problem.ridge_path(ridge, anchor.centre, thetas, self._plan.stopping)

    def _ridge(self, slack: Floats | None) -> Ridge:
        """Return the last ridge if it serves. No more are kept: a basis can be as large as X."""
        factor = self._plan.penalty_factor
        if isinstance(factor, MatrixPenalty):
            slack = None
        last = self._last_ridge
        if last is None or not _same(last[0], slack):
            spread = factor if isinstance(factor, MatrixPenalty) else self._spread(factor, slack)
            even = last[1] if last and last[0] is None and self._keeps_even_ridge else None
            last = self._last_ridge = slack, Ridge(self.design, spread, even)
        return last[1]

    def _spread(self, factor: Floats, slack: Floats | None) -> Floats:
        with np.errstate(divide="ignore"):
            return (1.0 if slack is None else slack) / (self._scale * np.sqrt(factor))


def _same(slack: Floats | None, other: Floats | None) -> bool:
    return slack is other or np.array_equal(slack, other)  # type: ignore[arg-type]


def _learn(prior: Prior, data: TrainingData) -> Anchor:
    """Learn a prior, which may be a user's own, and check what it returns."""
    centre, slack = prior.learn(data)
    centre = np.asarray(centre, dtype=float)
    if centre.shape != data.scale.shape or not np.isfinite(centre).all():
        raise ValueError(
            f"The prior {prior.name!r} must return a centre of {len(data.scale)} finite numbers."
        )
    if slack is not None:
        slack = np.asarray(slack, dtype=float)
        if slack.shape != centre.shape or not ((slack > 0) & (slack < np.inf)).all():
            raise ValueError(
                f"The prior {prior.name!r} must return a slack of {len(centre)} positive, "
                "finite numbers."
            )
    return Anchor(centre, slack)
