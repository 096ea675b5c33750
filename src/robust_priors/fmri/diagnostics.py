"""What a report shows of a participant's data, from the sample of voxels."""

from typing import Any, NamedTuple

import numpy as np

from robust_priors._typing import Floats
from robust_priors.fmri.quality import split_half_reliability
from robust_priors.fmri.result import TrialBetas
from robust_priors.solvers.design import column_squares

# Seconds before a trial's onset and after its end, and the most knots between them.
_BEFORE, _AFTER, _MOST_KNOTS = 8.0, 22.0, 30
_RESPONSIVE_SHARE = 0.1


class Response(NamedTuple):
    """The mean response to a trial, each curve at a length of 1."""

    lags: Floats
    measured: Floats
    assumed: Floats


def reliabilities(result: TrialBetas) -> dict[str, float]:
    """Score the method, LSA and LSS: odd against even runs, or one run's early and late trials."""
    if result.labels is None:
        return {}
    first, method = result.run_of_trial % 2 == 0, result.settings["method"]
    if len(result.fits) == 1:
        onsets = result.fits[0].run.trials.onsets
        first = onsets <= np.median(onsets[result.fits[0].model.usable])
    scores = {}
    name: Any
    for name in dict.fromkeys([method, "lsa", "lss"]):
        estimators = [
            fit.estimator if name == method else fit.model.estimator(name, None, "white")
            for fit in result.fits
        ]
        betas = [e.apply(fit.run.sample) for e, fit in zip(estimators, result.fits, strict=True)]
        scores[name] = split_half_reliability(np.vstack(betas), result.labels, first)
    return {} if np.isnan(list(scores.values())).any() else scores


def mean_response(result: TrialBetas) -> Response:
    """Fit a free curve to the voxels that follow the trials most, and the same way to the model."""
    runs = [fit.run for fit in result.fits]
    duration = np.median(np.concatenate([run.trials.durations for run in runs]))
    step = max(runs[0].clock.t_r, (_BEFORE + duration + _AFTER) / _MOST_KNOTS)
    lags = step * np.arange(-np.ceil(_BEFORE / step), (duration + _AFTER) / step)
    tents, series = [], []
    for fit in result.fits:
        since, clean = (
            fit.run.clock.times[:, None] - fit.run.trials.onsets,
            fit.model.unwhitened.clean,
        )
        tents.append(
            clean(
                np.column_stack([np.maximum(1 - abs(since - lag) / step, 0).sum(1) for lag in lags])
            )
        )
        series.append(clean(np.column_stack([fit.designs[0].sum(axis=1), fit.run.sample])))
    design, values = np.vstack(tents), np.vstack(series)
    gram = design.T @ design
    # Evenly spaced trials leave some curves undetermined, which a slight ridge settles.
    curves = np.linalg.solve(
        gram + (1e-3 * gram.diagonal().mean() or 1.0) * np.eye(len(lags)), design.T @ values
    )
    curves /= np.sqrt(np.maximum(column_squares(values), np.finfo(float).tiny))
    assumed, voxels = curves[:, 0], curves[:, 1:]
    explained = column_squares(design @ voxels)
    strongest = voxels[:, explained >= np.quantile(explained, 1 - _RESPONSIVE_SHARE)]
    measured = np.linalg.svd(strongest, full_matrices=False)[0][:, 0]
    measured *= np.sign(np.sum(measured @ strongest)) or 1.0
    return Response(lags, measured, assumed / (np.linalg.norm(assumed) or 1.0))
