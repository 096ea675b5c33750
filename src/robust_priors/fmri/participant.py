"""A participant's runs, from their scans to one result.

Runs stream through. A first pass keeps a sample of each one's voxels, on which everything is
chosen, and a last pass applies it. Shapes by voxel take one more between them.
"""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robust_priors._messages import check_choice
from robust_priors._typing import Floats
from robust_priors.fmri.estimation import (
    RunModel,
    check_settings,
    map_blocks,
)
from robust_priors.fmri.fitting import (
    Choices,
    RunFit,
    Units,
    run_fits,
    share_the_mean,
    without_negligible,
)
from robust_priors.fmri.hrf_choice import UNCHECKED, choose_hrf, is_named
from robust_priors.fmri.passes import Passes
from robust_priors.fmri.result import TrialBetas
from robust_priors.fmri.run import Preparation, Run
from robust_priors.fmri.scaling import Scaling, rebase
from robust_priors.fmri.sources import Source, with_one_mask
from robust_priors.fmri.veto import Verdict, verdict_of_labels
from robust_priors.fmri.voxel_shapes import Library


def participant_betas(
    sources: Sequence[Source], preparation: Preparation, choices: Choices, *, listed: bool,
    n_jobs: int | None,
) -> TrialBetas:  # fmt: skip
    """Estimate all runs' trials. If they were `listed`, the result numbers the runs."""
    check_settings(choices.method, choices.theta, choices.noise)
    check_choice("scaling", preparation.scaling, get_args(Scaling))
    check_choice("units", choices.units, get_args(Units))
    passes = Passes(with_one_mask(sources), preparation, listed)
    runs, notices = passes.runs, list(passes.notices)
    hrf, models, hrf_setting, told = choose_hrf(runs, choices.hrf)
    fits, weights = run_fits(runs, models, [hrf], choices), None
    library = None
    if is_named(choices.hrf, "voxel"):
        library, sample_weights = Library.learn(hrf, runs, models)
        mixed = run_fits(runs, models, library.hrfs, choices)
        proposed = [fit.sample_betas(without_negligible(sample_weights)) for fit in mixed]
        verdict = verdict_of_labels(runs, [fit.sample_betas() for fit in fits], proposed)
        if verdict is Verdict.UNKNOWN and UNCHECKED not in told:
            told.append(UNCHECKED)
        if verdict is Verdict.LOSES:
            library = None
            told.append("All voxels keep one HRF: with their own, conditions decode less well.")
        else:
            fits, weights = mixed, _voxel_weights(passes, library, models, n_jobs)

    tables = [run.trial_table(model) for run, model in zip(runs, models, strict=True)]
    unpenalised = choices.method == "lsa" or choices.theta == 0
    for number, (run, table) in enumerate(zip(runs, tables, strict=True), 1):
        prefix = run.source.prefix(number) * listed
        notices += [prefix + notice for notice in run.notices(table, unpenalised=unpenalised)]
    if choices.method == "mean_prior" and len(runs) == 1:
        told.append(
            "mean_prior keeps all the noise of this run's mean. To decode across runs, estimate "
            "them together."
        )
    betas = _betas(passes, fits, weights, choices, n_jobs)
    return TrialBetas(
        betas, _joined(runs, tables) if listed else tables[0],
        _settings(fits, choices, hrf_setting, listed), notices + told, passes.voxels.mask, hrf,
        fits, passes.voxels, weights, library.warps[:, 0] if library else np.zeros(1),
    )  # fmt: skip


def _voxel_weights(
    passes: Passes, library: Library, models: Sequence[RunModel], n_jobs: int | None
) -> Floats:
    total = np.zeros((library.log_prior.size, passes.voxels.n_used), "f4")
    for position, series in passes.each("Learning each voxel's HRF"):
        run = passes.runs[position]
        judge = library.judge(run, models[position])

        def added(block: Floats, where: slice, run: Run = run, judge: Any = judge) -> Floats:
            rebase(block, run.kept, "none")
            return total[:, where] + judge.deviances(block)

        map_blocks(added, series, total, n_jobs)
        del series
    return without_negligible(library.posterior(total))


def _betas(
    passes: Passes, fits: Sequence[RunFit], weights: Floats | None, choices: Choices,
    n_jobs: int | None,
) -> NDArray[np.floating]:  # fmt: skip
    counts = [len(fit.model.usable) for fit in fits]
    betas = np.empty((sum(counts), passes.voxels.n_used), passes.dtype)
    by_run = np.split(betas, np.cumsum(counts)[:-1])
    for position, series in passes.each("Estimating trials"):
        fit = fits[position]

        def estimate(block: Floats, where: slice, fit: RunFit = fit) -> Floats:
            return fit.masked(fit.betas(block, None if weights is None else weights[:, where]))

        map_blocks(estimate, series, by_run[position], n_jobs)
        del series
    if choices.method == "mean_prior" and len(fits) > 1 and choices.theta != 0:
        share_the_mean(fits, by_run)
    return betas


def _joined(runs: Sequence[Run], tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    renamed = [table.rename(columns={"run": "run_in_events"}) for table in tables]
    for run, table in zip(runs, renamed, strict=True):
        if run.source.path:
            table["beta_source"] = run.source.path.name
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
