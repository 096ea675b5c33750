"""The fMRI simulation of Bobadilla-Suarez, Jones and Love, for its task-sensitive voxels."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.special import gammainc

from robust_priors._messages import InputError, check_choice, check_positive
from robust_priors._typing import Floats, Indices

SimulatedHrf: TypeAlias = Literal["gamma", "double_gamma"]

# Each response is a sum of gamma densities (weight, shape, scale, delay), cut off at a length.
# Times are in seconds.
_RESPONSES = {
    "gamma": ([(1.0, 3, 2.5, 2.5)], 20.0),
    "double_gamma": ([(1.0, 6, 1.0, 0.0), (-1 / 6, 16, 1.0, 0.0)], 32.0),
}
_VOXEL_MM = (3.0, 3.0, 3.75)
_FWHM_PER_SD = np.sqrt(8 * np.log(2))
_KERNEL_SDS = 4


@dataclass(frozen=True)
class SimulatedRun:
    """One run with known responses.

    Attributes
    ----------
    design : ndarray of shape (n_scans, n_trials)
    data : ndarray of shape (n_scans, n_voxels)
        Without a baseline.
    betas : ndarray of shape (n_trials, n_voxels)
        The truth.
    events : DataFrame
        `onset`, `duration` and `trial_type` of each trial.
    t_r : float
    """

    design: Floats
    data: Floats
    betas: Floats
    events: pd.DataFrame
    t_r: float


def simulate(
    isi: float = 3,
    signal_variance: float = 15,
    *,
    hrf: SimulatedHrf = "gamma",
    n_runs: int = 2,
    n_conditions: int = 2,
    n_repetitions: int = 20,
    duration: float = 1.5,
    t_r: float = 1.0,
    cube_side: int = 7,
    voxel_correlation: float = 0.7,
    noise_variance: float = 10_000,
    spatial_fwhm: float = 4.0,
    temporal_fwhm: float = 4.5,
    random_state: Any = 0,
) -> list[SimulatedRun]:
    """Simulate the runs of a rapid event-related experiment. The defaults are the paper's.

    Parameters
    ----------
    isi : float, default 3
        Seconds from one stimulus's end to the next slot. A quarter of the slots stay empty.
    signal_variance : float, default 15
        The variance, over voxels, of each condition's mean response.
    hrf : {"gamma", "double_gamma"}, default "gamma"
        The single gamma of the authors' code, or the double gamma of their text. Either is
        convolved with the stimulus and scaled to a peak of 1.
    n_runs, n_conditions, n_repetitions : int
        Each run shows each condition `n_repetitions` times. Runs share the conditions' means.
    duration, t_r : float
        The stimulus's length and the repetition time, in seconds.
    cube_side : int, default 7
        The voxels form a cube with this many to a side.
    voxel_correlation : float, default 0.7
        How alike the voxels' fluctuations from trial to trial are. Their variance is about 1.
    noise_variance : float, default 10000
        Before smoothing, which leaves a standard deviation near 18.
    spatial_fwhm, temporal_fwhm : float
        The noise's smoothing, in millimetres and seconds.
    random_state : int or Generator, default 0

    Returns
    -------
    list of SimulatedRun

    Examples
    --------
    >>> first, second = simulate(isi=2)
    >>> first.design.shape, first.betas.shape
    ((209, 40), (40, 343))
    """
    check_choice("hrf", hrf, get_args(SimulatedHrf))
    counts = {"n_runs": n_runs, "n_conditions": n_conditions, "n_repetitions": n_repetitions}
    for name, count in (counts | {"cube_side": cube_side}).items():
        check_positive(name, count, whole=True)
    for name, value in {"duration": duration, "t_r": t_r}.items():
        check_positive(name, value)
    sizes = [isi, signal_variance, noise_variance, spatial_fwhm, temporal_fwhm]
    if not (all(0 <= size < np.inf for size in sizes) and 0 <= voxel_correlation <= 1):
        raise InputError(
            "isi, the variances and the widths must be finite and at least 0, "
            "and voxel_correlation from 0 to 1."
        )
    rng = np.random.default_rng(random_state)
    n_voxels, n_trials = cube_side**3, n_conditions * n_repetitions
    means = np.sqrt(signal_variance) * rng.standard_normal((n_conditions, n_voxels))
    mixing = _wishart_root(n_voxels, voxel_correlation, rng)
    n_slots = n_trials + -(-n_trials // 3)
    times = np.arange(0, n_slots * (duration + isi) + _RESPONSES[hrf][1], t_r)
    widths = (temporal_fwhm / t_r, *(spatial_fwhm / size for size in _VOXEL_MM))

    runs = []
    for _ in range(n_runs):
        onsets = np.sort(rng.permutation(n_slots)[:n_trials]) * (duration + isi)
        conditions: Indices = rng.permutation(n_trials) % n_conditions
        design = np.interp(times[:, None] - onsets, *_response(hrf, duration), left=0, right=0)
        betas = means[conditions] + rng.standard_normal((n_trials, n_voxels)) @ mixing
        data = _smooth_noise((len(times), *[cube_side] * 3), widths, rng)
        data *= np.sqrt(noise_variance)
        data += design @ betas
        events = pd.DataFrame({"onset": onsets, "duration": duration, "trial_type": conditions})
        runs.append(SimulatedRun(design, data, betas, events, t_r))
    return runs


@cache
def _response(hrf: SimulatedHrf, duration: float) -> tuple[Floats, Floats]:
    """Return times, and the response to one stimulus at them."""
    gammas, length = _RESPONSES[hrf]
    times = np.linspace(0, length, round(100 * length) + 1)
    values = np.zeros_like(times)
    for weight, shape, scale, delay in gammas:
        for sign, start in ((1, delay), (-1, delay + duration)):
            values += sign * weight * gammainc(shape, np.maximum(times - start, 0) / scale)
    return times, values / values.max()


def _wishart_root(size: int, correlation: float, rng: np.random.Generator) -> Floats:
    """Return `root` for which `root.T @ root` is a Wishart draw over its degrees of freedom."""
    own, common = rng.standard_normal((size, size)), rng.standard_normal((size, 1))
    return (np.sqrt(1 - correlation) * own + np.sqrt(correlation) * common) / np.sqrt(size)


def _smooth_noise(
    shape: tuple[int, ...], widths: tuple[float, ...], rng: np.random.Generator
) -> Floats:
    """Return (scans, voxels) of a white field without edges, smoothed along each axis."""
    noise = rng.standard_normal(shape)
    for size, width in zip(shape, widths, strict=True):
        # Each pass smooths the first axis and moves it last.
        noise = noise.reshape(size, -1).T @ _covariance_root(size, width)
    return noise.reshape(shape[0], -1)


@cache
def _covariance_root(size: int, fwhm: float) -> Floats:
    """Return the symmetric root of the covariance that a unit-sum Gaussian kernel makes."""
    sd = max(fwhm / _FWHM_PER_SD, 1e-3)
    reach = int(np.ceil(_KERNEL_SDS * sd))
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sd) ** 2)
    kernel /= kernel.sum()
    by_lag = np.pad(np.correlate(kernel, kernel, "full")[2 * reach :], (0, size))[:size]
    values, vectors = np.linalg.eigh(scipy.linalg.toeplitz(by_lag))
    return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
