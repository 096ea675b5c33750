"""The whole search: score each candidate, and combine them into one model."""

from collections.abc import Sequence
from contextlib import nullcontext

from robust_priors._parallel import one_blas_thread
from robust_priors.selection.candidates import Candidate
from robust_priors.selection.fit import Fit
from robust_priors.selection.ranges import Outliers, scored_rows
from robust_priors.selection.scoring import score
from robust_priors.selection.targets import fit_targets
from robust_priors.selection.weighing import combine
from robust_priors.solvers.sample import Sample


def search(candidates: Sequence[Candidate], sample: Sample, outliers: Sequence[Outliers]) -> Fit:
    """Return the model. `outliers` are those of X. Without folds, there must be a single theta."""
    if sample.loss.is_quantity and len(sample.y) > 1:
        return fit_targets(candidates[0], outliers)
    strategy = candidates[0].strategy
    scored = scored_rows(sample, outliers if strategy.folds.splits else None)
    with one_blas_thread() if strategy.one_blas_thread else nullcontext():
        return combine([score(each, scored) for each in candidates], sample, outliers)
