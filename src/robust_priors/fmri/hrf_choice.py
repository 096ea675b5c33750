"""From the argument `hrf` to a participant's HRF, and what to tell of it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from robust_priors.fmri.design import Hrf
from robust_priors.fmri.estimation import RunModel
from robust_priors.fmri.fitting import Choices, run_fits
from robust_priors.fmri.run import Run
from robust_priors.fmri.shapes import HrfShape, fit_shape
from robust_priors.fmri.timing import suspect_delay
from robust_priors.fmri.veto import Verdict, verdict_of_labels

UNCHECKED = (
    "No conditions could be decoded, so nothing checked the fitted HRF. It follows the strongest "
    "response, which may be to a cue: compare the measured response with the one that you expect."
)


class ChosenHrf(NamedTuple):
    """An HRF, its model of each run, how to record it, and any notices."""

    hrf: Hrf
    models: list[RunModel]
    setting: Any
    notices: list[str]


def is_named(hrf: Any, *names: str) -> bool:
    """Tell whether the argument is one of some names."""
    return isinstance(hrf, str) and hrf in names


def choose_hrf(runs: Sequence[Run], asked: Any) -> ChosenHrf:
    """Take the HRF that was asked for, or fit one."""
    if is_named(asked, "fit", "voxel"):
        return _fitted(runs)
    if is_named(asked, "auto") and len(runs) > 1 and all(run.labels for run in runs):
        shape, verdict = _proposal(runs)
        if verdict is Verdict.GAINS:
            return _of_shape(
                runs, shape,
                f"Fitted the HRF, under which the conditions decode better: {shape.base}, moved by "
                f"{shape.delay:+g} s and {shape.width:g} times as wide.",
            )  # fmt: skip
    return _given(runs, "glover" if is_named(asked, "auto") else asked)


def _given(runs: Sequence[Run], asked: Any) -> ChosenHrf:
    hrf = runs[0].clock.hrf(asked)
    setting: Any
    if isinstance(asked, str):
        models, setting = _of_shape(runs, HrfShape(asked)).models, asked
    else:
        models, setting = [run.model(hrf) for run in runs], _sampled(asked, hrf, runs[0].clock.t_r)
    delay = suspect_delay(runs, models, hrf)
    if not delay or (verdict := _verdict(runs, models, hrf.warped(delay, 1.0))) is Verdict.LOSES:
        return ChosenHrf(hrf, models, setting, [])
    remedy = (
        ', or use the hrf "fit".' if verdict is Verdict.GAINS else ". A cue can cause this too."
    )
    notice = (
        f"The timing looks off: responses come about {abs(delay):g} s "
        f"{'later' if delay > 0 else 'earlier'} than modelled. Check the onsets, the TR and the "
        f"slice timing{remedy}"
    )
    return ChosenHrf(hrf, models, setting, [notice])


def _fitted(runs: Sequence[Run]) -> ChosenHrf:
    shape, verdict = _proposal(runs)
    if verdict is Verdict.LOSES:
        return _of_shape(
            runs, HrfShape(),
            "Kept the canonical HRF. The strongest response has another shape, but under that the "
            "conditions decode less well. If each trial has a cue, add it to the events.",
        )  # fmt: skip
    return _of_shape(runs, shape, *[UNCHECKED] * (verdict is Verdict.UNKNOWN))


def _proposal(runs: Sequence[Run]) -> tuple[HrfShape, Verdict]:
    shape, canonical = fit_shape(runs), [run.canonical for run in runs]
    if not shape.n_departures:
        return shape, Verdict.LEVEL
    return shape, _verdict(runs, canonical, shape.on(runs[0].clock))


def _of_shape(runs: Sequence[Run], shape: HrfShape, *notices: str) -> ChosenHrf:
    models = [
        run.model(shape.on(run.clock)) if shape.n_departures else run.canonical for run in runs
    ]
    return ChosenHrf(shape.on(runs[0].clock), models, asdict(shape), list(notices))


def _verdict(runs: Sequence[Run], models: Sequence[RunModel], proposed: Hrf) -> Verdict:
    """Judge an HRF by the betas of the default method, which reads no label."""
    others = [run.model(proposed, model.variances) for run, model in zip(runs, models, strict=True)]
    default = Choices("lss_prior", None, "auto", None, "nilearn")
    usual, changed = (run_fits(runs, each, [proposed], default) for each in (models, others))
    return verdict_of_labels(
        runs, [fit.sample_betas() for fit in usual], [fit.sample_betas() for fit in changed]
    )


def _sampled(asked: Any, hrf: Hrf, t_r: float) -> list[float]:
    if not isinstance(asked, Hrf):
        return np.asarray(asked).tolist()
    return np.interp(np.arange(0, hrf.times[-1], t_r), *hrf.curve).tolist()
