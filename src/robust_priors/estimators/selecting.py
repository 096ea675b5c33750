"""From a sample and a plan to one model."""

from dataclasses import replace
from typing import Any

from robust_priors.curves.basis import Basis
from robust_priors.curves.forms import Request, curved_candidates
from robust_priors.selection.candidates import Candidate
from robust_priors.selection.fit import Fit
from robust_priors.selection.ranges import Extremes
from robust_priors.selection.search import search
from robust_priors.selection.strategy import Strategy, Tuning
from robust_priors.selection.training import Plan, with_one_dispersion
from robust_priors.solvers.sample import Sample


def fit_sample(
    sample: Sample, plan: Plan, request: Request | None, extremes: Extremes, **settings: Any
) -> Fit:
    """Score and combine the candidates. `settings` are thetas, folds, select and n_jobs."""
    folds = settings.pop("folds")
    if sample.is_sparse and sample.X.shape[0] * sample.X.shape[1] < 50000:
        sample = replace(sample, X=sample.X.toarray())
    basis = request and Basis.of(sample.given, sample.weights, request.smooth)
    sample, outliers = folds.cut(with_one_dispersion(sample, plan), extremes.outliers)
    strategy = Strategy.of(sample, plan, folds, Tuning(**settings), curved=request is not None)
    candidates = [Candidate(sample, plan, strategy)]
    if request is not None:
        candidates = curved_candidates(sample, plan, strategy, request, basis)
    return search(candidates, sample, outliers)
