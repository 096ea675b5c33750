"""The forms that a curved model averages, each a candidate that is linear in its own columns.

| Form | Design | Slack |
|---|---|---|
| straight | the straight parts | the priors' own |
| squashed | those, each turned wholly into its asinh | the priors' own |
| bent | those turned halfway, and their bends | learned in each fold |
| interacting | the same, and products of pairs | learned in each fold |

Bends add no average slope, so priors, directions and bounds mean the same in every form.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.curves import screening
from robust_priors.curves.basis import N_COSINES, Basis
from robust_priors.curves.earlier import earlier_curves, inherited, with_their_columns
from robust_priors.curves.terms import Curves, Terms
from robust_priors.priors import Anchor, Cautious
from robust_priors.rules import RULES
from robust_priors.selection.candidates import Candidate
from robust_priors.selection.strategy import Strategy
from robust_priors.selection.training import Plan, Training, padded
from robust_priors.selection.variances import Blocks, Variances, dense_posterior, learn_variances
from robust_priors.solvers.design import Design
from robust_priors.solvers.poser import Poser, uncompressed_problem
from robust_priors.solvers.sample import Sample

_KINDS = _SLOPE, _BEND, _PRODUCT = range(3)
_NO_PAIRS = np.empty((2, 0), np.intp)


@dataclass(frozen=True)
class Request:
    """Which columns a user lets bend, and which pairs interact."""

    smooth: Flags  # (columns,)
    pairs: Indices | None  # (2, products); None for all that the rows support
    # (columns,): the levels of one column of the table share a number, and -1 joins no pair.
    owners: Indices

    @property
    def interacts(self) -> bool:
        """Whether there may be products."""
        return self.pairs is None or self.pairs.size > 0


def curved_candidates(
    sample: Sample, plan: Plan, strategy: Strategy, request: Request
) -> list[Candidate]:
    """Return the forms. Without folds to weigh them by, only the richest."""
    X, earlier = sample.given, None
    basis = Basis.of(X, sample.weights, request.smooth)
    if found := earlier_curves(plan):
        earlier = found.placed_in(basis)
        added = earlier.linear_predictor(np.zeros_like(earlier.squash), X).T
        straight_ones = np.zeros(added.shape[1], bool)
        X, plan = np.hstack([X, added]), with_their_columns(plan, added.shape[1])
        basis = earlier.basis.followed_by(Basis.of(added, sample.weights, straight_ones))
        owners = np.append(request.owners, [-1] * added.shape[1])
        request = Request(np.append(request.smooth, straight_ones), request.pairs, owners)
    table = _Table(X, basis, request, earlier)
    straight = _Straight(replace(sample, X=basis.held(X), with_gaps=None), plan, strategy, table)
    forms: list[Candidate] = [straight]
    if table.bendable.size:
        additive = table._replace(request=replace(request, pairs=_NO_PAIRS))
        forms += [_Squashed(straight), _Bent("bent", straight, additive)]
    if request.interacts:
        forms += [_Bent("interacting", straight, table)]
    return forms if strategy.folds.splits else forms[-1:]


class _Table(NamedTuple):
    """What all forms are made from."""

    X: Floats  # with its gaps
    basis: Basis
    request: Request
    earlier: Curves | None  # a prior's, whose effects are the last columns of X

    @property
    def bendable(self) -> Indices:
        return np.flatnonzero(self.basis.bendable & self.request.smooth)


class _Straight(Candidate):
    is_curved = True

    def __init__(self, sample: Sample, plan: Plan, strategy: Strategy, table: _Table) -> None:
        super().__init__(sample, plan, strategy)
        self.table = table

    def curves(self, coef: Floats) -> Curves:
        own, earlier = self._own_curves(coef), self.table.earlier
        return own if earlier is None else inherited(own, earlier, coef)

    def _own_curves(self, coef: Floats) -> Curves:
        return Curves.straight(self.table.basis, len(coef))


class _Squashed(_Straight):
    name = "squashed"

    def __init__(self, straight: _Straight) -> None:
        table, X = straight.table, straight.sample.X.copy()
        X[:, table.bendable] += table.basis.bends(table.X, table.bendable, 0)[0]
        super().__init__(replace(straight.sample, X=X), straight.plan, straight.strategy, table)

    def _own_curves(self, coef: Floats) -> Curves:
        curves = super()._own_curves(coef)
        curves.squash[:, self.table.bendable] = coef[:, self.table.bendable]
        return curves


class _Bent(_Straight):
    """Chooses its terms, and learns how far each may stray, on each fold's own rows."""

    def __init__(self, name: str, straight: _Straight, table: _Table) -> None:
        # Learned slacks do the cautious heuristics' job.
        plain = [prior for prior in straight.plan.priors if not isinstance(prior, Cautious)]
        plan = replace(straight.plan, priors=plain or straight.plan.priors[:1])
        super().__init__(straight.sample, plan, straight.strategy, table)
        self.name, self.learned_theta = name, table.X.shape[1]
        self.belief = 1.0 if self.sample.loss.is_quantity else RULES.belief_in_bends_of_classes
        self._X, self._basis, self._straight = table.X, table.basis, straight.poser
        # Where no term is screened out, all folds share one design.
        self._last: tuple[bytes, Poser, Blocks] | None = None

    def learn(self, train: Indices) -> Training:
        return self._learn(self._terms(train), train)

    def learn_whole(self) -> Training:
        rows = np.arange(len(self._X))
        self._whole_terms = self._terms(rows)
        return self._learn(self._whole_terms, rows)

    def _own_curves(self, coef: Floats) -> Curves:
        terms, n_columns = self._whole_terms, self._X.shape[1]
        bends = coef[:, n_columns:][:, : terms.n_bends].reshape(len(coef), 1 + N_COSINES, -1)
        squash = np.zeros((len(coef), n_columns))
        squash[:, terms.bent] = RULES.squash_start * coef[:, terms.bent] + bends[:, 0]
        products = coef[:, n_columns + terms.n_bends :]
        return Curves(self._basis, squash, terms.bent, bends[:, 1:], terms.pairs, products)

    def _learn(self, terms: Terms, train: Indices) -> Training:
        key, last = terms.bent.tobytes() + b"|" + terms.pairs.tobytes(), self._last
        if last is None or last[0] != key:
            poser = Poser(replace(self.sample, X=self._design(terms, slice(None))))
            last = self._last = key, poser, self._blocks(terms)
        _, poser, blocks = last
        n_columns, width = self._X.shape[1], len(blocks.variances)
        problem, anchors = poser.problem(train), []
        straight = Training.of(self.plan, self._straight, train)
        for prior in range(len(self.plan.priors)):
            line, slack = straight.anchor(prior)
            centre = padded(line, width, 0.0)
            # The first bends turn the centre back, so that it is the prior's straight line.
            centre[:, n_columns:][:, : len(terms.bent)] = -RULES.squash_start * line[:, terms.bent]
            variances = [
                self._variances(problem.design, residual, blocks).of_coefficients
                for residual in problem.residual_about(centre)
            ]
            sd = np.sqrt(np.array(variances) * n_columns)
            anchors.append(Anchor(centre, sd if slack is None else sd * padded(slack, width, 1.0)))
        plan = replace(self.plan.widened(width), standardize=False)
        return Training(plan, poser.sample, train, problem, anchors).with_dispersion()

    def _design(self, terms: Terms, rows: Indices | slice) -> Floats:
        design = np.hstack([self.sample.X[rows], terms.design(self._basis, self._X[rows])])
        first_bends = design[:, self._X.shape[1] :][:, : len(terms.bent)]
        design[:, terms.bent] += RULES.squash_start * first_bends
        return design

    def _terms(self, train: Indices) -> Terms:
        basis, request = self._basis, self.table.request
        bent = screening.bent_columns(basis, self.table.bendable, self._X, self.sample, train)
        if request.pairs is not None:
            return Terms(bent, request.pairs)
        usable = np.flatnonzero((basis.high > basis.low) & (request.owners >= 0))
        if len(usable) <= RULES.most_interacting:
            return Terms(bent, screening.all_pairs(usable, request.owners))
        rows, additive = screening.some_rows(train), Terms(bent, _NO_PAIRS)
        some = replace(self.sample.take(rows), X=self._design(additive, rows))
        problem, blocks = uncompressed_problem(some, np.arange(len(rows))), self._blocks(additive)
        importance, residuals = np.zeros(len(basis.sd)), []
        for residual in problem.residual:
            learned = self._variances(problem.design, residual, blocks)
            importance += learned.factors[len(_KINDS) :][: len(importance)]
            residuals.append(
                (residual - problem.design.rows @ learned.coef) * np.sqrt(some.weights)
            )
        ranked = usable[np.argsort(-importance[usable], kind="stable")]
        pairs = screening.likely_pairs(basis, self._X[rows], ranked, residuals, request.owners)
        return Terms(bent, pairs)

    def _variances(self, design: Design, residual: Floats, blocks: Blocks) -> Variances:
        unit = np.sqrt(self.sample.observations_per_weight)
        posterior = dense_posterior(
            design.rows * unit, residual * unit, design.total_weight * unit**2
        )
        return learn_variances(posterior, blocks)

    def _blocks(self, terms: Terms) -> Blocks:
        """Put a term in the block of its kind, of each of its columns, and of its own.

        So a column that matters may bend further, and two that matter may interact. The slopes
        start with a variance of 1 in all, as much as the noise has.
        """
        n_columns, n_pairs = len(self._basis.sd), terms.pairs.shape[1]
        columns, bent = np.arange(n_columns), np.tile(terms.bent, 1 + N_COSINES)
        slopes = 1 / (n_columns * np.square(self._basis.sd))
        cosines = np.arange(2.0, 2 + N_COSINES) ** -RULES.roughness
        cosines *= RULES.bend_share / cosines.sum() / n_columns
        variances = [
            slopes,
            RULES.squash_variance * slopes[terms.bent],
            np.repeat(cosines, len(terms.bent)),
            np.full(n_pairs, RULES.product_share / max(n_pairs, 1)),
        ]
        first_column, none = len(_KINDS), np.full(n_columns + len(bent), -1)
        own = np.concatenate([columns, n_columns + bent, 2 * n_columns + np.arange(n_pairs)])
        members = [
            np.repeat([_SLOPE, _BEND, _PRODUCT], [n_columns, len(bent), n_pairs]),
            first_column + np.concatenate([columns, bent, terms.pairs[0]]),
            np.concatenate([none, first_column + terms.pairs[1]]),
            first_column + n_columns + own,
        ]
        return Blocks(np.concatenate(variances), np.array(members))
