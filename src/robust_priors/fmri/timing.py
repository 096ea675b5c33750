"""Telling from a run's mean response whether its events are timed as the scans are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robust_priors._messages import InputError
from robust_priors._typing import Floats
from robust_priors.fmri.design import Hrf
from robust_priors.fmri.estimation import RunModel
from robust_priors.fmri.events import other_units
from robust_priors.fmri.run import Run
from robust_priors.fmri.shapes import DELAYS
from robust_priors.solvers.design import column_squares

# The timing looks off if a delay of this many seconds or more gains, in the most responsive
# share of voxels, a deviance that one series of noise would seldom give.
_NOTABLE_DELAY = 2.0
_RESPONSIVE_SHARE = 0.1
_NOTABLE_GAIN = 10.0
# Events that end before this share of the run get a notice, even if the data cannot tell why.
_EARLY_END = 0.55


def suspect_delay(runs: Sequence[Run], models: Sequence[RunModel], hrf: Hrf) -> float | None:
    """Return by how many seconds the mean response trails the model, if it clearly differs."""
    shifted = [hrf.warped(delay, 1.0) for delay in DELAYS]
    gain = np.mean(
        [
            _gains(model, [run.trials.regressors(each).sum(axis=1) for each in shifted])
            for run, model in zip(runs, models, strict=True)
        ],
        axis=0,
    )
    delay = DELAYS[gain.argmax()]
    notable = abs(delay) >= _NOTABLE_DELAY and gain.max() > gain[DELAYS.index(0)] + _NOTABLE_GAIN
    return delay if notable else None


def check_unit(run: Run, hrf: Hrf) -> list[str]:
    """Raise if the scans clearly follow the events in another unit of time. Return any notice."""
    units, trials = other_units(run.events, run.clock), run.trials
    if not units:
        return []
    # The durations may or may not be in the onsets' unit.
    readings = [trials] + [
        replace(trials, onsets=trials.onsets * seconds, durations=trials.durations * factor)
        for seconds in units.values()
        for factor in (seconds, 1.0)
    ]
    as_given, *gains = _gains(run.canonical, [r.regressors(hrf).sum(axis=1) for r in readings])
    unit, last = list(units)[np.argmax(gains) // 2], np.nanmax(run.events.onsets)
    length = run.clock.n_scans * run.clock.t_r
    fact = f"The last event starts at {last:g} s, in a run of {length:g} s"
    if max(gains) > 2 * as_given + _NOTABLE_GAIN:
        raise InputError(
            f"{fact}, and the scans follow the events far better if those are in {unit}. Give "
            "onsets and durations in seconds, and check the TR."
        )
    doubtful = last < _EARLY_END * length and as_given < 2 * max(gains) + _NOTABLE_GAIN
    return [f"{fact}. Check that onsets are in seconds, and not in {unit}."] * int(doubtful)


def _gains(model: RunModel, regressors: Sequence[Floats]) -> Floats:
    """Return the deviance that each regressor gains in the voxels that respond most to any."""
    if not model.voxels.size:
        return np.zeros(len(regressors))
    design = model.whitened("mixture")
    voxels, responses = design.clean(model.voxels), design.clean(np.column_stack(regressors))
    scale = np.outer(column_squares(responses), column_squares(voxels))
    explained = np.square(responses.T @ voxels) / np.maximum(scale, np.finfo(float).tiny)
    gains = -design.n_free * np.log(np.maximum(1 - explained, 1e-12))  # (regressors, voxels)
    peaks = gains.max(axis=0)
    return gains[:, peaks >= np.quantile(peaks, 1 - _RESPONSIVE_SHARE)].mean(axis=1)
