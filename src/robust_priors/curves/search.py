"""Fitting every form of a curved model, and weighing all their candidates together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from robust_priors._typing import Floats, Indices
from robust_priors.curves.basis import N_COSINES, Basis
from robust_priors.curves.forms import HALFWAY, Forms, Request
from robust_priors.curves.terms import Curves, Terms
from robust_priors.selection.cross_validation import Losses
from robust_priors.selection.folds import Folds
from robust_priors.selection.search import Candidates, Scored, Search, score, weigh
from robust_priors.selection.training import Plan
from robust_priors.selection.weighing import Select, log_evidence
from robust_priors.solvers.poser import Poser
from robust_priors.solvers.sample import Sample

# A form whose log evidence lies this far below the best has no weight to speak of.
_HOPELESS = 300.0
# A class tells less about a shape than a measurement does, so forms that bend start behind.
_BENDS_OF_CLASSES = 0.5


class CurvedSearch(NamedTuple):
    """A search whose candidates show their average slopes, and the curves that go with its mean."""

    search: Search
    curves: Curves
    names: list[tuple[str, int]]  # each prior's form, and its position in the plan


class _Fitted(NamedTuple):
    """One form's candidates."""

    name: str
    scored: Scored
    priors: Sequence[int]
    terms: Terms | None = None


def search_curves(
    sample: Sample, plan: Plan, request: Request, *, thetas: Floats | None, folds: Folds,
    select: Select, n_jobs: int | None,
) -> CurvedSearch:  # fmt: skip
    """Fit as `search` does. Without splits, the one candidate is of the richest form."""
    X = sample.given
    basis = Basis.of(X, sample.weights, request.smooth)
    forms = Forms(folds.cut(replace(sample, X=X, with_gaps=None)), plan, basis, request)
    scoring: Any = partial(
        score, thetas=thetas, splits=folds.splits, averaging=select == "average", n_jobs=n_jobs
    )
    bending, every_prior = basis.bendable.any(), range(len(plan.priors))
    fitted = []
    if folds.splits or not (bending or request.interacts):
        posed = plan, Poser(forms.straight, len(folds.splits), n_jobs)
        fitted.append(_Fitted("", scoring(posed), every_prior))
    if folds.splits and bending:
        posed = plan, Poser(forms.squashed(), len(folds.splits), n_jobs)
        fitted.append(_Fitted("squashed", scoring(posed), every_prior))
    richer = ["bent"] * int(bending) + ["interacting"] * int(request.interacts)
    for name in richer if folds.splits else richer[-1:]:
        fitted.append(_fit_bending(forms, name, scoring))
    search = weigh(_pooled(fitted, forms.sample), forms.sample, select)
    ends = np.cumsum([len(form.scored.beliefs) for form in fitted])
    curves = _curves(basis, fitted, np.split(search.weights, ends[:-1]))
    return CurvedSearch(search, curves, [(form.name, i) for form in fitted for i in form.priors])


def _fit_bending(forms: Forms, name: str, scoring: Callable[..., Scored]) -> _Fitted:
    def repose(train: Indices) -> tuple[Plan, Poser]:
        return forms.pose(train, interacting=name == "interacting")[:2]

    whole = forms.pose(np.arange(len(forms.sample.weights)), interacting=name == "interacting")
    scored = scoring(whole[:2], repose=repose, tuned=len(forms.basis.sd))
    return _Fitted(name, scored, forms.lead_priors, whole.terms)


def _beliefs(fitted: Sequence[_Fitted], sample: Sample) -> Floats:
    """Return beliefs under which a form's total weight follows the cube root of its evidence.

    Forms err in different ways, so an even mixture of good ones beats the best.
    """
    beliefs = [form.scored.beliefs / form.scored.beliefs.sum() for form in fitted]
    if len(fitted) == 1:
        return beliefs[0]
    losses = np.concatenate([form.scored.losses.mean for form in fitted])
    evidence = log_evidence(losses, sample)
    parts = np.split(evidence, np.cumsum(list(map(len, beliefs)))[:-1])
    for form, belief, part in zip(fitted, beliefs, parts, strict=True):
        belief *= np.exp(-max(logsumexp(part, b=belief), -_HOPELESS) * 2 / 3)
        if form.terms is not None and not sample.loss.is_quantity:
            belief *= _BENDS_OF_CLASSES
    return np.concatenate(beliefs)


def _pooled(fitted: Sequence[_Fitted], sample: Sample) -> Scored:
    """Join the forms' candidates, with their slopes alone."""
    n_columns = sample.X.shape[1]
    parts = [form.scored for form in fitted]
    candidates = [part.candidates for part in parts]
    firsts = np.cumsum([0, *(len(each.centres) for each in candidates)])

    def joined(records: Sequence[Any], name: str) -> Any:
        return np.concatenate([getattr(record, name) for record in records])

    losses = [part.losses for part in parts]
    predictions = losses[0].predictions and losses[0].predictions._replace(
        eta=joined([each.predictions for each in losses], "eta")
    )
    return Scored(
        Candidates(
            prior_of=np.concatenate(
                [c.prior_of + first for c, first in zip(candidates, firsts, strict=False)]
            ),
            coef=np.concatenate([each.coef[..., :n_columns] for each in candidates]),
            centres=np.concatenate([each.centres[..., :n_columns] for each in candidates]),
            **{
                name: joined(candidates, name)
                for name in ("thetas", "intercept", "n_iter", "gap", "status")
            },
        ),
        Losses(
            **{
                name: joined(losses, name)
                for name in ("mean", "standard_error", "hit_iteration_limit")
            },
            predictions=predictions,
        ),
        _beliefs(fitted, sample),
        parts[0].gridded,
    )


def _curves(basis: Basis, fitted: Sequence[_Fitted], weights: Sequence[Floats]) -> Curves:
    """Average what the candidates have beyond their slopes."""
    terms = fitted[-1].terms or Terms(np.empty(0, np.intp), np.empty((2, 0), np.intp))
    n_responses, n_columns = fitted[0].scored.candidates.coef.shape[1], len(basis.sd)
    squash = np.zeros((n_responses, n_columns))
    # Every form that bends has the same bends, and only the last has products.
    added = np.zeros((n_responses, terms.n_bends + terms.pairs.shape[1]))
    for form, shares in zip(fitted, weights, strict=True):
        coef = np.tensordot(shares[shares > 0], form.scored.candidates.coef[shares > 0], 1)
        if form.name == "squashed":
            squash += coef[:, :n_columns] * basis.bendable
        elif form.terms is not None:
            squash[:, terms.bent] += HALFWAY * coef[:, terms.bent]
        added[:, : coef.shape[1] - n_columns] += coef[:, n_columns:]
    bends = added[:, : terms.n_bends].reshape(n_responses, 1 + N_COSINES, len(terms.bent))
    squash[:, terms.bent] += bends[:, 0]
    return Curves(basis, squash, terms.bent, bends[:, 1:], terms.pairs, added[:, terms.n_bends :])
