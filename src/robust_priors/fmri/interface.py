"""`trial_betas`: from scans and events to single-trial betas."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

from robust_priors._messages import InputError, notify
from robust_priors.fmri.estimation import Method, Noise
from robust_priors.fmri.fitting import Choices, Units
from robust_priors.fmri.participant import participant_betas
from robust_priors.fmri.result import TrialBetas
from robust_priors.fmri.run import Preparation
from robust_priors.fmri.scaling import Scaling
from robust_priors.fmri.sources import Source, lists_runs, lists_tables, split_runs


def trial_betas(
    bold: Any,
    events: Any,
    *,
    t_r: Any = None,
    method: Method = "lss_prior",
    theta: float | None = None,
    noise: Noise = "auto",
    hrf: Any = "auto",
    confounds: Any = None,
    confound_columns: Sequence[str] | None = None,
    censor: Any = None,
    max_displacement: float | None = None,
    trials: Any = None,
    mask: Any = None,
    high_pass: float | None = 0.01,
    slice_time_ref: float | None = None,
    scaling: Scaling = "auto",
    units: Units = "peak",
    n_jobs: int | None = None,
) -> TrialBetas:
    """Estimate one response for each trial and voxel, of a run or of a participant's runs.

    Parameters
    ----------
    bold : path, image, DataFrame or array of shape (n_scans, n_voxels)
        NIfTI, GIFTI, CIFTI, or a table with one row for each scan. A list of runs gives one
        result, with one mask, HRF and relative theta. `events` and `confounds` are then lists too,
        as `t_r`, `censor`, `trials` and `mask` may be.
    events : path or DataFrame
        With the columns `onset` and `duration`, in seconds. An unknown duration counts as 0.
    t_r : float, optional
        In seconds. By default the sidecar's, or else the header's.
    method, theta, noise
        As in `estimate_trials`.
    hrf : {"auto", "glover", "spm", "fit", "voxel"}, a result's `hrf`, or array-like
        "fit" learns the response's delay, width and undershoot, and keeps Glover's unless the
        evidence is clear. "voxel" also lets each voxel's shape differ from that. "auto", the
        default, is "fit" for several runs if their conditions then decode better, else "glover".
        An array is the response at 0, `t_r`, 2 `t_r` and so on, or 50 times as finely, as
        nilearn's functions return it.
    confounds : path, DataFrame or array with one row for each scan, optional
        Of an fMRIPrep table, the six motion columns are used and non-steady-state scans are
        censored. Of any other, all columns are used.
    confound_columns : sequence of str, optional
        The columns to use instead, with wildcards if you like; or "none".
    censor : array-like, optional
        The scans to leave out: their numbers from 0, or a flag for every scan.
    max_displacement : float, optional
        Also censor scans whose `framewise_displacement` exceeds this many millimetres.
    trials : list, dict or array-like of bool, optional
        The rows that are trials: values of `trial_type`, a dict of column to values, or a flag
        for every row. The others become one nuisance regressor for each `trial_type`.
    mask : path, image or array, optional
        The voxels to estimate: those that are not 0. By default, all. Of a list of masks, those
        that all of them have.
    high_pass : float, default 0.01
        Cosines slower than this many hertz are removed, along with the baseline.
    slice_time_ref : float, optional
        The share of each scan that had passed at the moment it stands for. By default the
        sidecar's `StartTime` over the TR, or else 0.
    scaling : {"auto", "percent", "none"}, default "auto"
        "auto" gives percent of each voxel's mean, unless the data are already centred.
    units : {"peak", "nilearn"}, default "peak"
        With "peak", a trial of the median duration whose response peaks at 1 has a beta of 1.
        With "nilearn", a beta multiplies nilearn's regressor. `theta` is always on nilearn's scale.
    n_jobs : int, optional
        Threads over which the voxels are spread.

    Returns
    -------
    TrialBetas

    Examples
    --------
    >>> from robust_priors.fmri import simulate
    >>> run = simulate(hrf="double_gamma")[0]
    >>> result = trial_betas(1000 + run.data, run.events, t_r=run.t_r, hrf="spm")
    >>> result.betas.shape, result.settings["scaling"]
    ((40, 343), 'percent')
    """
    own = {"events": events, "confounds": confounds, "censor": censor, "trials": trials}
    own |= {"t_r": t_r, "mask": mask}
    listed = lists_runs(bold)
    if not listed and any(map(lists_tables, (events, confounds))):
        raise InputError("events or confounds is a list of runs, so bold must be one too.")
    if not isinstance(slice_time_ref, Real | None):
        raise InputError("slice_time_ref must be one number for all runs.")
    result = participant_betas(
        split_runs(bold, **own) if listed else [Source(bold, **own)],
        Preparation(confound_columns, max_displacement, high_pass, slice_time_ref, scaling),
        Choices(method, theta, noise, hrf, units),
        listed=listed, n_jobs=n_jobs,
    )  # fmt: skip
    for notice in result.notices:
        notify(notice)
    return result
