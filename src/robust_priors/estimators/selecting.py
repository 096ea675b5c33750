"""From a sample and a plan to one model."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from robust_priors._parallel import one_blas_thread
from robust_priors.curves.forms import Request
from robust_priors.curves.search import search_curves
from robust_priors.estimators.arguments import distinct_names
from robust_priors.selection.fit import Fit, HeldOutPredictions, Paths
from robust_priors.selection.ranges import Extremes
from robust_priors.selection.search import search
from robust_priors.selection.targets import TargetFits, search_targets
from robust_priors.selection.training import Plan, Training
from robust_priors.selection.weighing import weighted_mean
from robust_priors.solvers.poser import Poser
from robust_priors.solvers.sample import Sample

_THREADED_CELLS = 500_000


def fit_sample(
    sample: Sample, plan: Plan, request: Request | None, extremes: Extremes, **settings: Any
) -> Fit:
    """Score and combine the candidates. `settings` are thetas, folds, select and n_jobs."""
    if sample.loss.first_dispersion is not None:
        # Folds learn their own, but only deviances at one dispersion can be compared.
        whole: Any = Training.of(plan, Poser(sample), np.arange(len(sample.weights)))
        sample = replace(sample, loss=whole.problem.loss)
    names, curves, result, paths, held_out = distinct_names(plan.priors), None, None, None, None
    if sample.loss.is_quantity and len(sample.y) > 1:
        fits = search_targets(sample, plan, extremes=extremes, **settings)
    elif request is None:
        result = search(sample, plan, extremes=extremes, **settings)
    else:
        # Its many small factorisations run several times slower on BLAS threads.
        with one_blas_thread() if sample.X.size < _THREADED_CELLS else nullcontext():
            result, curves, priors = search_curves(sample, plan, request, **settings)
        names = [f"{form} {names[prior]}".strip() for form, prior in priors]
    if result is not None:
        fits, candidates = TargetFits.of(result), result.candidates
        results = {
            "prior": np.array(names)[candidates.prior_of],
            "theta": candidates.thetas,
            "mean_loss": result.losses.mean,
            "se_loss": result.losses.standard_error,
            "weight": result.weights,
            "gap": candidates.gap,
        }
        paths = Paths(results, candidates.coef, candidates.intercept)
        if (predictions := result.losses.predictions) is not None:
            held_out = HeldOutPredictions(
                settings["folds"].cut(sample).loss.take(predictions.rows),
                weighted_mean(result.weights, predictions.eta)[None],
            )
    return Fit(
        fits.coef, fits.intercept, fits.centre, dict(zip(names, fits.shares.T, strict=True)),
        fits.theta, int(fits.n_iter.max()), bool(fits.separated.any()), bool(fits.converged.all()),
        curves, paths, held_out,
    )  # fmt: skip
