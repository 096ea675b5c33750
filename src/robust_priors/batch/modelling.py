"""The settings that runs share. The command shows them as flags, so this imports no arrays."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Modelling:
    """The arguments of `trial_betas` that every run can share.

    Parameters
    ----------
    method
        lss_by_condition alone reads trial_type, so its betas must not be used to decode it.
    theta
        The penalty's strength. By default, chosen from the data.
    noise
        The model to whiten by. auto is mixture for mean_prior, and otherwise white.
    hrf
        fit learns its delay, width and undershoot, and voxel lets each voxel's differ from that.
        auto is fit for several runs if their conditions then decode better, and otherwise glover.
    units
        With peak, a response that peaks at 1 has a beta of 1. With nilearn, a beta multiplies
        nilearn's regressor.
    trials
        The events that are trials, as values of trial_type or as COLUMN=VALUE. The others
        become nuisance. By default, all.
    confound_columns
        The confounds to use, wildcards allowed, or none. By default the six motion columns of an
        fMRIPrep table, or all columns of any other.
    censor
        Scans to leave out, counted from 0, in every run.
    max_displacement
        Censor scans whose framewise_displacement exceeds this many millimetres.
    t_r
        The repetition time in seconds. By default the sidecar's, or else the header's.
    slice_time_ref
        The share of each scan that had passed at the moment it stands for. By default from the
        sidecar's StartTime, or else 0.
    high_pass
        Remove drift below this many hertz.
    scaling
        auto is percent signal change, unless the data are already centred.
    """

    method: Literal["lss_prior", "lsa", "lss", "ridge", "mean_prior", "lss_by_condition"] = (
        "lss_prior"
    )
    theta: float | None = None
    noise: Literal["auto", "white", "ar1", "mixture"] = "auto"
    hrf: Literal["auto", "glover", "spm", "fit", "voxel"] = "auto"
    units: Literal["peak", "nilearn"] = "peak"
    trials: list[str] | None = None
    confound_columns: list[str] | None = None
    censor: list[int] | None = None
    max_displacement: float | None = None
    t_r: float | None = None
    slice_time_ref: float | None = None
    high_pass: float = 0.01
    scaling: Literal["auto", "percent", "none"] = "auto"
