"""Learning the priors on one set of rows, and fitting a path toward each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from robust_priors._caching import cached_property
from robust_priors._messages import InputError
from robust_priors._typing import Floats, Indices
from robust_priors.priors import Anchor, Prior, TrainingData, learns_together
from robust_priors.rules import RULES
from robust_priors.solvers.basis import MatrixPenalty
from robust_priors.solvers.design import column_squares
from robust_priors.solvers.least_squares import LeastSquares
from robust_priors.solvers.path import Enough, Path, Stopping
from robust_priors.solvers.penalty import Penalty
from robust_priors.solvers.poser import Poser
from robust_priors.solvers.problem import Problem
from robust_priors.solvers.ridge import Ridge
from robust_priors.solvers.sample import Sample

if TYPE_CHECKING:
    from robust_priors.solvers.likelihood import Likelihood
    from robust_priors.solvers.working_sets import WorkingSets

# A fit and its dispersion are improved in turn: to convergence at a single theta, and roughly when
# the dispersion is to serve a whole grid.
_MOST_ROUNDS, _PILOT_ROUNDS = 50, 2


@dataclass(frozen=True)
class Plan:
    """Everything about a fit that no fold changes."""

    priors: Sequence[Prior]
    directions: Floats  # (predictors, columns)
    penalty_factor: Floats | MatrixPenalty
    l1_ratio: float
    bounds: tuple[Floats, Floats] | None  # each (predictors, columns)
    standardize: bool
    stopping: Stopping
    only_theta: float | None = None  # if there is a single one

    @property
    def is_ridge(self) -> bool:
        """Whether there is neither an L1 term nor a bound."""
        return not (self.l1_ratio or self.bounds)

    @property
    def penalises_every_column(self) -> bool:
        """Whether each column has a penalty of its own, and none is free of it."""
        return isinstance(self.penalty_factor, np.ndarray) and bool(self.penalty_factor.all())

    @property
    def prior_names(self) -> list[str]:
        """The priors' names, with a number added to each repeat."""
        seen: Counter[str] = Counter()
        names = []
        for prior in self.priors:
            seen[prior.name] += 1
            names.append(prior.name + (f"_{seen[prior.name]}" if seen[prior.name] > 1 else ""))
        return names

    def widened(self, width: int) -> "Plan":
        """Return the plan for further columns, of which the user has said nothing."""
        bounds = self.bounds
        if bounds is not None:
            bounds = padded(bounds[0], width, -np.inf), padded(bounds[1], width, np.inf)
        return replace(
            self,
            directions=padded(self.directions, width, 0.0),
            penalty_factor=padded(cast(Floats, self.penalty_factor), width, 1.0),
            bounds=bounds,
        )


def padded(values: Floats, width: int, value: float) -> Floats:
    """Lengthen the last axis to `width`."""
    wider = np.full((*values.shape[:-1], width), value)
    wider[..., : values.shape[-1]] = values
    return wider


def with_one_dispersion(sample: Sample, plan: Plan) -> Sample:
    """Give the loss the dispersion of all rows, since only deviances at one can be compared."""
    if sample.loss.first_dispersion is None:
        return sample
    whole = Training.of(plan, Poser(sample), np.arange(len(sample.weights)))
    return replace(sample, loss=whole.likelihood.loss)


class Training:
    """The rows `index` of a sample, with everything that is learned from them.

    The priors' `anchors` are learned when they are first needed, unless they are given.
    """

    def __init__(
        self, plan: Plan, sample: Sample, index: Indices, problem: Problem,
        anchors: Sequence[Anchor] = (),
    ) -> None:  # fmt: skip
        self.plan, self.sample, self.index = plan, sample, index
        self.problem, self.design = problem, problem.design
        self.scale = self.design.sd if plan.standardize else np.ones_like(self.design.sd)
        self._given, self.anchors = anchors, dict(enumerate(anchors))

    @classmethod
    def of(cls, plan: Plan, poser: Poser, index: Indices) -> "Training":
        """Pose the problem of the rows `index`."""
        return cls(plan, poser.sample, index, poser.problem(index)).with_dispersion()

    def with_dispersion(self) -> "Training":
        """Learn any dispersion that the loss depends on."""
        if self.sample.loss.first_dispersion is None:
            return self
        training = self
        for _ in range(_PILOT_ROUNDS if self.plan.only_theta is None else _MOST_ROUNDS):
            before = training.likelihood
            problem = before.with_dispersion_of(training._pilot_fit())
            training = Training(self.plan, self.sample, self.index, problem, self._given)
            if abs(np.log(problem.loss.extras / before.loss.extras)) <= self.plan.stopping.tol:
                break
        return training

    @property
    def least_squares(self) -> LeastSquares:
        """The problem, if it is Gaussian."""
        return cast(LeastSquares, self.problem)

    @property
    def likelihood(self) -> "Likelihood":
        """The problem, if it is of any other family."""
        return cast("Likelihood", self.problem)

    def loosen(self, factor: float, *, collinear: bool) -> None:
        """Let the paths stop sooner; see `Stopping`."""
        if factor > 1 or not collinear:
            stopping = replace(self.plan.stopping.loosened(factor), collinear=collinear)
            self.plan = replace(self.plan, stopping=stopping)

    def anchor(self, prior: int) -> Anchor:
        """Return a prior's centre and slack, each (predictors, columns)."""
        if prior not in self.anchors:
            self.anchors[prior] = self._learn(self.plan.priors[prior])
        return self.anchors[prior]

    def paths(self, grids: Sequence[Floats]) -> Path:
        """Return the paths over the priors' grids, one after another."""
        return Path.joined([self.path(i, grid) for i, grid in enumerate(grids) if len(grid)])

    def path(self, prior: int, thetas: Floats, enough: Enough | None = None) -> Path:
        """Fit one prior at thetas in any order. With `enough`, they fall and stay above 0."""
        anchor = self.anchor(prior)
        if (thetas[1:] > thetas[:-1]).any():
            order = np.argsort(-thetas)
            return self.path(prior, thetas[order]).take(order.argsort())
        n_penalised, parts = np.count_nonzero(thetas), []
        if n_penalised:
            parts.append(self._penalised_path(anchor, thetas[:n_penalised], enough))
        if n_penalised < len(thetas):
            parts += [self._unpenalised_fit(anchor)] * (len(thetas) - n_penalised)
        return Path.joined(parts)

    def largest_theta(self, prior: int) -> float:
        """Return the theta below which an L1 term first lets a coefficient leave the prior."""
        return self._elastic_net(self.anchor(prior), self.plan.l1_ratio).largest_theta

    def column_sizes(self, slack: Floats | None) -> Floats:
        """Return each penalised column's sum of squares, in the units that the penalty uses.

        A column that stands alone is shrunk halfway when theta equals its size.
        """
        factor = self.plan.penalty_factor
        if isinstance(factor, MatrixPenalty):
            squares = column_squares(self.design.rows @ factor.rotation)
            variance = factor.prior_scale**2
        else:
            squares = self.design.squares
            variance = np.square(self.prior_scale(slack))
            variance = variance.mean(axis=0) if variance.ndim > 1 else variance
        penalised = (squares > 0) & np.isfinite(variance)
        return squares[penalised] * variance[penalised]

    def ridge(self, slack: Floats | None) -> Ridge:
        """Return the ridge of one slack."""
        if slack is None or isinstance(self.plan.penalty_factor, MatrixPenalty):
            return self._even_ridge
        return Ridge(self.design, self.prior_scale(slack), self._even_ridge)

    @cached_property
    def _even_ridge(self) -> Ridge:
        factor = self.plan.penalty_factor
        return Ridge(
            self.design, factor if isinstance(factor, MatrixPenalty) else self.prior_scale(None)
        )

    def prior_scale(self, slack: Floats | None) -> Floats:
        """Return how far each coefficient may stray at a theta of 1, in the units of X."""
        return self._even_scale if slack is None else slack * self._even_scale

    @cached_property
    def _even_scale(self) -> Floats:
        with np.errstate(divide="ignore"):
            return 1 / (self.scale * np.sqrt(cast(Floats, self.plan.penalty_factor)))

    def _pilot_fit(self) -> Path:
        """Fit the first prior at the only theta, or else by ridge at the median of the belief."""
        if self.plan.only_theta is not None:
            share = self.design.total_weight / self.sample.total_weight
            return self.path(0, np.array([share * self.plan.only_theta]))
        total = self.column_sizes(None).sum() * self.likelihood.loss.theta_unit or 1.0
        theta = np.array([RULES.median_theta * total / self.sample.n_observations])
        centre = self.anchor(0).centre
        path = self.problem.ridge_path([self.ridge(None)], centre, theta, self.plan.stopping)
        return path.about(centre)

    def _data_of(self, response: int | slice) -> TrainingData:
        return TrainingData(
            self.problem, self.sample, self.index, response, self.scale, self.plan.directions
        )

    @cached_property
    def _data(self) -> TrainingData:
        return self._data_of(slice(None))

    def _learn(self, prior: Prior) -> Anchor:
        if learns_together(prior):
            return prior.learn(self._data)
        data = map(self._data_of, range(len(self.plan.directions)))
        return Anchor.stacked([_checked(prior, rows) for rows in data])

    def _elastic_net(self, anchor: Anchor, l1_ratio: float) -> "WorkingSets":
        plan, (centre, slack) = self.plan, anchor
        unit = self.scale / (np.ones_like(centre) if slack is None else slack)
        weight, (lower, upper) = (
            cast(Floats, plan.penalty_factor) * unit,
            plan.bounds or (-np.inf, np.inf),
        )
        penalty = Penalty(
            l1_ratio * weight, (1 - l1_ratio) * weight * unit, lower - centre, upper - centre
        )
        return self.problem.elastic_net(centre, penalty, plan.stopping)

    def _elastic_net_path(self, anchor: Anchor, l1_ratio: float, thetas: Floats) -> Path:
        path = self._elastic_net(anchor, l1_ratio).path(thetas)
        # Adding the centre can miss a bound by a rounding error, on either side.
        stops = [(path.coef == bound - anchor.centre, bound) for bound in self.plan.bounds or ()]
        path.about(anchor.centre)
        for reached, bound in stops:
            np.copyto(path.coef, bound, where=reached)
        return path

    def _penalised_path(self, anchor: Anchor, thetas: Floats, enough: Enough | None) -> Path:
        if not self.plan.is_ridge:
            return self._elastic_net_path(anchor, self.plan.l1_ratio, thetas)
        centre, slack = anchor
        if slack is None or (slack == slack[0]).all():
            ridges = [self.ridge(None if slack is None else slack[0])] * len(centre)
        else:
            ridges = [self.ridge(row) for row in slack]
        watch = enough and partial(_watch_about, centre, enough)
        return self.problem.ridge_path(ridges, centre, thetas, self.plan.stopping, watch).about(
            centre
        )

    def _unpenalised_fit(self, anchor: Anchor) -> Path:
        """Fit at theta 0, where no part of the penalty may sway what the data cannot tell."""
        if self.plan.bounds:
            return self._elastic_net_path(anchor, 0.0, np.zeros(1))
        ridges, centre = [Ridge(self.design, 1 / self.scale)] * len(anchor.centre), anchor.centre
        return self.problem.ridge_path(ridges, centre, np.zeros(1), self.plan.stopping).about(
            centre
        )


def _watch_about(centre: Floats, enough: Enough, distances: Path) -> bool:
    return enough(distances._replace(coef=distances.coef + centre))


def _checked(prior: Prior, data: TrainingData) -> Anchor:
    """Learn a user's own prior, and check what it returns."""
    centre, slack = prior.learn(data)
    centre = np.asarray(centre, dtype=float)
    if centre.shape != data.scale.shape or not np.isfinite(centre).all():
        raise InputError(
            f"The prior {prior.name!r} must return a centre of {len(data.scale)} finite numbers."
        )
    if slack is not None:
        slack = np.asarray(slack, dtype=float)
        if slack.shape != centre.shape or not ((slack > 0) & (slack < np.inf)).all():
            raise InputError(
                f"The prior {prior.name!r} must return a slack of {len(centre)} positive, "
                "finite numbers."
            )
    return Anchor(centre, slack)
