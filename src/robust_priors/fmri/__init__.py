"""Single-trial fMRI responses: least squares, shrunk toward the LSS estimate."""

from robust_priors.fmri.estimation import estimate_trials
from robust_priors.fmri.interface import trial_betas
from robust_priors.fmri.quality import split_half_reliability
from robust_priors.fmri.result import TrialBetas
from robust_priors.fmri.simulation import SimulatedRun, simulate

__all__ = [
    "SimulatedRun",
    "TrialBetas",
    "estimate_trials",
    "simulate",
    "split_half_reliability",
    "trial_betas",
]
