"""A participant's runs, from their scans to one result.

Runs stream through. A first pass keeps a sample of each one's voxels, on which everything is
chosen, and a last pass applies it. Shapes by voxel take one more between them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robust_priors._messages import InputError, check_choice
from robust_priors._progress import with_progress
from robust_priors._typing import Floats
from robust_priors.fmri import timing
from robust_priors.fmri.design import Hrf
from robust_priors.fmri.estimation import (
    Method,
    Noise,
    RunModel,
    best_relative_theta,
    check_settings,
    map_blocks,
    result_type,
)
from robust_priors.fmri.fitting import RunFit, share_the_mean, without_negligible
from robust_priors.fmri.images import read_scans, share_a_grid
from robust_priors.fmri.result import TrialBetas, Voxels
from robust_priors.fmri.run import Preparation, Run
from robust_priors.fmri.scaling import Scaling, rebase
from robust_priors.fmri.shapes import HrfShape, fit_shape
from robust_priors.fmri.sources import Source, with_one_mask
from robust_priors.fmri.veto import is_vetoed
from robust_priors.fmri.voxel_shapes import Library

Units: TypeAlias = Literal["peak", "nilearn"]


@dataclass(frozen=True)
class Choices:
    """The arguments of `trial_betas` that choose the estimator."""

    method: Method
    theta: float | None
    noise: Noise
    hrf: Any
    units: Units


def participant_betas(
    sources: Sequence[Source], preparation: Preparation, choices: Choices, *, listed: bool,
    n_jobs: int | None,
) -> TrialBetas:  # fmt: skip
    """Estimate all runs' trials. If they were `listed`, the result numbers the runs."""
    check_settings(choices.method, choices.theta, choices.noise)
    check_choice("scaling", preparation.scaling, get_args(Scaling))
    check_choice("units", choices.units, get_args(Units))
    scans = _Scans(with_one_mask(sources), preparation, listed)
    runs, notices = scans.runs, list(scans.notices)
    hrf, models, hrf_setting, told = _choose_hrf(runs, choices.hrf)
    fits, weights = _fits(runs, models, [hrf], choices), None
    library = None
    if _is(choices.hrf, "voxel"):
        library, sample_weights = Library.learn(hrf, runs, models)
        mixed = _fits(runs, models, library.hrfs, choices)
        proposed = [fit.sample_betas(without_negligible(sample_weights)) for fit in mixed]
        if is_vetoed(runs, [fit.sample_betas() for fit in fits], proposed):
            library = None
            told.append("All voxels keep one HRF: with their own, conditions repeated less well.")
        else:
            fits, weights = mixed, _voxel_weights(scans, library, models, n_jobs)

    tables = [run.trial_table(model) for run, model in zip(runs, models, strict=True)]
    unpenalised = choices.method == "lsa" or choices.theta == 0
    for number, (run, table) in enumerate(zip(runs, tables, strict=True), 1):
        prefix = f"Run {number}: " * listed
        notices += [prefix + notice for notice in run.notices(table, unpenalised=unpenalised)]
    if choices.method == "mean_prior" and len(runs) == 1:
        told.append(
            "mean_prior keeps all the noise of this run's mean. To decode across runs, estimate "
            "them together."
        )
    betas = _betas(scans, fits, weights, choices, n_jobs)
    return TrialBetas(
        betas, _joined(tables) if listed else tables[0],
        _settings(fits, choices, hrf_setting, listed), notices + told, scans.voxels.mask, hrf,
        fits, scans.voxels, weights, library.warps[:, 0] if library else np.zeros(1),
    )  # fmt: skip


class _Scans:
    """The runs after their first pass. The last one's scans are still held."""

    def __init__(self, sources: Sequence[Source], preparation: Preparation, listed: bool) -> None:
        self.runs: list[Run] = []
        self.notices: list[str] = []
        self.dtype = "f4"
        self._last: NDArray[Any] | None = None
        for number, source in enumerate(with_progress(sources, len(sources), "Reading runs"), 1):
            self._last = None
            with _naming(f"Run {number}: " * listed) as prefix:
                self._add(source, preparation, len(sources))
                run = self.runs[-1]
                unit_notices = timing.check_unit(run, run.clock.hrf("glover"))
            self.notices += [prefix + notice for notice in unit_notices]
        empty = np.array([run.empty for run in self.runs])
        partly: Any = empty.any(axis=0) & ~empty.all(axis=0)
        if partly.any():
            self.notices.append(f"Left out {partly.sum():,} voxels that only some runs cover.")
        self.voxels = Voxels.of(self.runs[0].layout, ~partly)

    def each(self, description: str) -> Iterator[tuple[int, NDArray[Any]]]:
        """Yield each run's position and series. A single run is never read again."""
        for position in with_progress(range(len(self.runs))[::-1], len(self.runs), description):
            held = [self.runs[position].read() if self._last is None else self._last]
            self._last = self._last if len(self.runs) == 1 else None
            yield position, self.voxels.take(held.pop())

    def _add(self, source: Source, preparation: Preparation, n_runs: int) -> None:
        scans, first = read_scans(source.bold, source.mask), next(iter(self.runs), None)
        if first and not share_a_grid(first.layout, scans.layout):
            raise InputError("Its voxels are not those of run 1. Resample the runs to one grid.")
        run = Run.of(source, scans, preparation, first.sampled_voxels if first else None, n_runs)
        if first and run.scaling != first.scaling:
            raise InputError("Of it and run 1, one has a baseline and the other is centred.")
        self.runs.append(run)
        self.dtype = max(self.dtype, result_type(scans.series))
        self._last = scans.series


@contextmanager
def _naming(prefix: str) -> Iterator[str]:
    try:
        yield prefix
    except InputError as error:
        raise InputError(f"{prefix}{error}") from error.__cause__


def _is(hrf: Any, *names: str) -> bool:
    return isinstance(hrf, str) and hrf in names


def _choose_hrf(runs: Sequence[Run], asked: Any) -> tuple[Hrf, list[RunModel], Any, list[str]]:
    """Return the HRF, its model of each run, how to record it, and any notices."""
    clock = runs[0].clock
    if unasked := _is(asked, "auto"):
        # Only conditions that repeat across runs can veto a shape that follows the wrong response.
        counts = Counter(label for run in runs for label in set(run.labels or ()))
        guarded = all(run.labels for run in runs) and sum(n > 1 for n in counts.values()) > 1
        asked = "fit" if guarded else "glover"
    if not _is(asked, "fit", "voxel"):
        hrf = clock.hrf(asked)
        models = [
            r.canonical if _is(asked, "glover") else r.model(r.clock.hrf(asked)) for r in runs
        ]
        setting = asked if isinstance(asked, str) else _sampled(asked, hrf, clock.t_r)
        return hrf, models, setting, _timing_notices(runs, models, hrf)
    shape, notices = fit_shape(runs), []
    if shape.n_departures and _loses(runs, [run.canonical for run in runs], shape.on(clock)):
        shape = HrfShape()
        notices.append(
            "Kept the canonical HRF. The strongest response has another shape, but under that the "
            "conditions repeated less well. If each trial has a cue, add it to the events."
        )
    elif shape.n_departures and unasked:
        notices.append(
            f"Fitted the HRF: {shape.base}, moved by {shape.delay:+g} s and {shape.width:g} times "
            "as wide."
        )
    models = [r.model(shape.on(r.clock)) if shape.n_departures else r.canonical for r in runs]
    return shape.on(clock), models, asdict(shape), notices


def _sampled(asked: Any, hrf: Hrf, t_r: float) -> list[float]:
    if not isinstance(asked, Hrf):
        return np.asarray(asked).tolist()
    return np.interp(np.arange(0, hrf.times[-1], t_r), *hrf.curve).tolist()


def _timing_notices(runs: Sequence[Run], models: Sequence[RunModel], hrf: Hrf) -> list[str]:
    delay = timing.suspect_delay(runs, models, hrf)
    if not delay or _loses(runs, models, hrf.warped(delay, 1.0)):
        return []
    return [
        f"The timing looks off: responses come about {abs(delay):g} s "
        f"{'later' if delay > 0 else 'earlier'} than modelled. Check the onsets, the TR "
        'and the slice timing, or use the hrf "fit".'
    ]


def _loses(runs: Sequence[Run], models: Sequence[RunModel], proposed: Hrf) -> bool:
    """Tell whether labels veto an HRF. The default method judges, since it reads no label."""
    others = [run.model(proposed, model.variances) for run, model in zip(runs, models, strict=True)]
    default = Choices("lss_prior", None, "auto", None, "nilearn")
    return is_vetoed(
        runs,
        *(
            [fit.sample_betas() for fit in _fits(runs, each, [proposed], default)]
            for each in (models, others)
        ),
    )


def _fits(
    runs: Sequence[Run], models: Sequence[RunModel], hrfs: Sequence[Hrf], choices: Choices
) -> list[RunFit]:
    """Build each run's estimators. The `models` are those of the first of the `hrfs`."""
    method, theta, noise = choices.method, choices.theta, choices.noise
    relative = best_relative_theta(models, method, noise) if theta is None else None
    heights = np.ones(len(hrfs))
    if choices.units == "peak":
        heights = np.array([hrf.height(_median_duration(runs)) for hrf in hrfs])
    fits = []
    for run, model in zip(runs, models, strict=True):
        estimators, designs = [], []
        for shape, hrf in enumerate(hrfs):
            own = run.model(hrf, model.variances) if shape else model
            estimators.append(
                own.estimator(method, theta, noise, run.labels, relative_theta=relative)
            )
            designs.append(own.design / heights[shape])
        operators = [
            each.operator * height for each, height in zip(estimators, heights, strict=True)
        ]
        fits.append(RunFit(run, model, estimators[0], operators, designs))
    return fits


def _median_duration(runs: Sequence[Run]) -> float:
    """Return it for the trials that last, to which instant ones are scaled."""
    durations = np.concatenate([run.trials.durations for run in runs])
    lasting = np.concatenate([run.events.durations[run.events.is_trial] > 0 for run in runs])
    return float(np.median(durations[lasting] if lasting.any() else durations))


def _voxel_weights(
    scans: _Scans, library: Library, models: Sequence[RunModel], n_jobs: int | None
) -> Floats:
    total = np.zeros((library.log_prior.size, scans.voxels.n_used), "f4")
    for position, series in scans.each("Learning each voxel's HRF"):
        run = scans.runs[position]
        judge = library.judge(run, models[position])

        def added(block: Floats, where: slice, run: Run = run, judge: Any = judge) -> Floats:
            rebase(block, run.kept, "none")
            return total[:, where] + judge.deviances(block)

        map_blocks(added, series, total, n_jobs)
        del series
    return without_negligible(library.posterior(total))


def _betas(
    scans: _Scans, fits: Sequence[RunFit], weights: Floats | None, choices: Choices,
    n_jobs: int | None,
) -> NDArray[np.floating]:  # fmt: skip
    counts = [len(fit.model.usable) for fit in fits]
    betas = np.empty((sum(counts), scans.voxels.n_used), scans.dtype)
    by_run = np.split(betas, np.cumsum(counts)[:-1])
    for position, series in scans.each("Estimating trials"):
        fit = fits[position]

        def estimate(block: Floats, where: slice, fit: RunFit = fit) -> Floats:
            return fit.masked(fit.betas(block, None if weights is None else weights[:, where]))

        map_blocks(estimate, series, by_run[position], n_jobs)
        del series
    if choices.method == "mean_prior" and len(fits) > 1 and choices.theta != 0:
        share_the_mean(fits, by_run)
    return betas


def _joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    renamed = [table.rename(columns={"run": "run_in_events"}) for table in tables]
    joined = pd.concat(renamed, keys=range(1, len(tables) + 1), names=["run"])
    return joined.reset_index(0).reset_index(drop=True)


def _settings(fits: Sequence[RunFit], choices: Choices, hrf: Any, listed: bool) -> dict[str, Any]:
    by_run = [fit.run.settings | {"theta": fit.estimator.theta} for fit in fits]
    first = fits[0]
    settings = {
        "method": choices.method,
        **{
            key: _typical([getattr(fit.estimator, key) for fit in fits])
            for key in ("theta", "relative_theta")
        },
        "noise": first.estimator.noise,
        "hrf": hrf,
        "hrf_by_voxel": len(first.operators) > 1,
        "units": choices.units,
        "high_pass": float(first.run.high_pass or 0),
        "scaling": first.run.scaling,
    }
    shared = {
        key: value for key, value in by_run[0].items() if all(r[key] == value for r in by_run)
    }
    return settings | shared | ({"runs": by_run} if listed else {})


def _typical(values: Sequence[Any]) -> float | None:
    return None if values[0] is None else float(np.median(values))
