"""The forms that a curved model averages, each posed as a linear problem for the solvers.

| Form | Design | Slack |
|---|---|---|
| straight | the straight parts | the priors' own |
| squashed | those, each turned wholly into its asinh | the priors' own |
| bent | those turned halfway, and their bends | learned in each fold |
| interacting | the same, and products of pairs | learned in each fold |

Bends add no average slope, so priors, directions and bounds mean the same in every form.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from robust_priors._caching import cached_property
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.curves import screening
from robust_priors.curves.basis import N_COSINES, Basis
from robust_priors.curves.relevance import Hierarchy, Relevance, learn_relevance
from robust_priors.curves.terms import Terms
from robust_priors.priors import Anchor, Cautious, TrainingData
from robust_priors.selection.training import Plan, Training
from robust_priors.solvers.design import Design
from robust_priors.solvers.poser import Poser, uncompressed_problem
from robust_priors.solvers.sample import Sample

# Before the rows are seen, all bends together and all products together are expected to explain
# these shares of what the slopes do.
_BEND_SHARE, _PRODUCT_SHARE = 0.3, 0.5
# A cosine's variance falls with this power of its number of turns.
_ROUGHNESS = 3.0
# How much of the way toward its asinh a slope is turned in the forms that bend, and the variance
# of the first bend over the slope's.
HALFWAY, _SQUASH_VARIANCE = 0.5, 0.25

_KINDS = _SLOPE, _BEND, _PRODUCT = range(3)
_NO_PAIRS = np.empty((2, 0), np.intp)


@dataclass(frozen=True)
class Request:
    """Which columns a user lets bend, and which pairs interact."""

    smooth: Flags  # (columns,)
    pairs: Indices | None  # (2, products); None for all that the rows support
    owners: Indices  # (columns,): the levels of one column of the table share a number

    @property
    def interacts(self) -> bool:
        """Whether there may be products."""
        return self.pairs is None or self.pairs.size > 0


class Posed(NamedTuple):
    """A form on one fold."""

    plan: Plan
    poser: Poser
    terms: Terms


@dataclass(frozen=True)
class Forms:
    """A sample whose X is the user's, gaps included, and what all its forms share."""

    sample: Sample
    plan: Plan
    basis: Basis
    request: Request

    @cached_property
    def straight(self) -> Sample:
        """The sample of the straight parts."""
        return replace(self.sample, X=self.basis.held(self.sample.X))

    def squashed(self) -> Sample:
        """Return the sample with each straight part turned into its asinh."""
        X, columns = self.straight.X.copy(), np.flatnonzero(self.basis.bendable)
        X[:, columns] += self.basis.bends(self.sample.X, columns, 0)[0]
        return replace(self.sample, X=X)

    @cached_property
    def lead_priors(self) -> list[int]:
        """The priors of the bending forms. Learned slacks do the cautious heuristics' job."""
        plain = [i for i, prior in enumerate(self.plan.priors) if not isinstance(prior, Cautious)]
        return plain or [0]

    def pose(self, train: Indices, *, interacting: bool) -> Posed:
        """Choose the terms and learn their slacks on the rows `train`."""
        plan = replace(self.plan, priors=[self.plan.priors[i] for i in self.lead_priors])
        straight = Training.of(plan, Poser(self.straight), train)
        terms = Terms(screening.bent_columns(self.basis, self.sample, train), _NO_PAIRS)
        if interacting:
            terms = terms._replace(pairs=self._pairs(terms, train))
        poser = self._poser(terms)
        n_added = poser.sample.X.shape[1] - len(self.basis.sd)

        def padded(values: Floats, value: float) -> Floats:
            return np.concatenate([values, np.full((*values.shape[:-1], n_added), value)], axis=-1)

        problem, hierarchy, learned = poser.problem(train), self._hierarchy(terms), []
        for position, prior in enumerate(plan.priors):
            centre, slack = straight.anchor(position)
            # The first bends turn the centre back, so that it is the prior's straight line.
            turned = -HALFWAY * centre[:, terms.bent]
            centre = padded(centre, 0.0)
            centre[:, len(self.basis.sd) :][:, : len(terms.bent)] = turned
            variances = [
                self._relevance(problem.design, residual, hierarchy).variances
                for residual in problem.residual_about(centre)
            ]
            sd = np.sqrt(np.array(variances) * len(self.basis.sd))
            learned.append(
                _Known(prior.name, centre, sd if slack is None else sd * padded(slack, 1.0))
            )
        bounds = plan.bounds and (padded(plan.bounds[0], -np.inf), padded(plan.bounds[1], np.inf))
        plan = replace(
            plan, priors=learned, directions=padded(plan.directions, 0.0), bounds=bounds,
            penalty_factor=padded(cast(Floats, plan.penalty_factor), 1.0), standardize=False,
        )  # fmt: skip
        return Posed(plan, poser, terms)

    @cached_property
    def _last_poser(self) -> dict[bytes, Poser]:
        return {}

    def _poser(self, terms: Terms) -> Poser:
        """Return the design of some terms. Where none are screened out, all folds share one."""
        key = terms.bent.tobytes() + b"|" + terms.pairs.tobytes()
        if (poser := self._last_poser.get(key)) is None:
            poser = Poser(replace(self.sample, X=self._design(terms, self.sample.X)))
            self._last_poser.clear()
            self._last_poser[key] = poser
        return poser

    def _design(self, terms: Terms, X: Floats) -> Floats:
        design = np.hstack([self.basis.held(X), terms.design(self.basis, X)])
        design[:, terms.bent] += HALFWAY * design[:, X.shape[1] :][:, : len(terms.bent)]
        return design

    def _pairs(self, additive: Terms, train: Indices) -> Indices:
        if self.request.pairs is not None:
            return self.request.pairs
        usable = np.flatnonzero(self.basis.high > self.basis.low)
        if len(usable) <= screening.MOST_INTERACTING:
            return screening.all_pairs(usable, self.request.owners)
        rows = screening.some_rows(train)
        X = self.sample.X[rows]
        some = replace(self.sample.take(rows), X=self._design(additive, X))
        hierarchy, importance, residuals = self._hierarchy(additive), np.zeros(X.shape[1]), []
        problem = uncompressed_problem(some, np.arange(len(rows)))
        for residual in problem.residual:
            relevance = self._relevance(problem.design, residual, hierarchy)
            importance += relevance.factors[len(_KINDS) :][: X.shape[1]]
            residuals.append(relevance.residual * np.sqrt(some.weights))
        usable = usable[np.argsort(-importance[usable], kind="stable")]
        return screening.likely_pairs(self.basis, X, usable, residuals, self.request.owners)

    def _relevance(self, design: Design, residual: Floats, hierarchy: Hierarchy) -> Relevance:
        unit = np.sqrt(self.sample.observations_per_weight)
        return learn_relevance(
            design.rows * unit, residual * unit, design.total_weight * unit**2, hierarchy
        )

    def _hierarchy(self, terms: Terms) -> Hierarchy:
        """Give the slopes a variance of 1 in all, as much as the noise has."""
        n_columns, n_pairs = len(self.basis.sd), terms.pairs.shape[1]
        columns, bent = np.arange(n_columns), np.tile(terms.bent, 1 + N_COSINES)
        slopes = 1 / (n_columns * np.square(self.basis.sd))
        cosines = np.arange(2.0, 2 + N_COSINES) ** -_ROUGHNESS
        cosines *= _BEND_SHARE / cosines.sum() / n_columns
        variances = [
            slopes,
            _SQUASH_VARIANCE * slopes[terms.bent],
            np.repeat(cosines, len(terms.bent)),
            np.full(n_pairs, _PRODUCT_SHARE / max(n_pairs, 1)),
        ]
        # Factors are numbered by kind, then by column, then by term.
        first_column, none = len(_KINDS), np.full(n_columns + len(bent), -1)
        own = np.concatenate([columns, n_columns + bent, 2 * n_columns + np.arange(n_pairs)])
        factors = [
            np.repeat([_SLOPE, _BEND, _PRODUCT], [n_columns, len(bent), n_pairs]),
            first_column + np.concatenate([columns, bent, terms.pairs[0]]),
            np.concatenate([none, first_column + terms.pairs[1]]),
            first_column + n_columns + own,
        ]
        return Hierarchy(np.concatenate(variances), np.array(factors))


@dataclass(frozen=True)
class _Known:
    """A prior that has been learned on its fold already."""

    name: str
    centre: Floats  # (predictors, columns)
    slack: Floats

    def learn(self, data: TrainingData) -> Anchor:
        return Anchor(self.centre[data.response], self.slack[data.response])
