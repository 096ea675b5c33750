"""Single-trial betas from a design matrix and data, as arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal, TypeAlias, cast, get_args

import numpy as np
from numpy.typing import NDArray

from robust_priors._messages import InputError, check_choice
from robust_priors._parallel import parallel_map
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.fmri.noise import Variances, fit_variances, standardised
from robust_priors.fmri.operators import Centre, CleanDesign

Method: TypeAlias = Literal["lss_prior", "lsa", "lss", "ridge", "mean_prior", "lss_by_condition"]
Noise: TypeAlias = Literal["auto", "white", "ar1", "mixture"]

MAX_SCANS = 20_000
MAX_TRIALS = 5_000
_CENTRES: dict[str, Centre] = {"lss_prior": "lss", "ridge": "zero", "mean_prior": "mean"}
# The thetas to choose from, over the design's mean diagonal.
_RELATIVE_THETAS = np.geomspace(1e-5, 1e3, 81)
# A wrong HRF passes the trials' differences off as noise. Held to this relative theta, a
# centre that all trials share cannot erase them.
_MOST_TOWARD_ONE_VALUE = 10.0
# More voxels than this would hardly sharpen what is pooled over them.
_POOLED_VOXELS = 2000
# Entries of the data handled at a time: few enough to stay in cache.
_BLOCK_ENTRIES = 2**17


def estimate_trials(
    design: Any,
    data: Any,
    *,
    method: Method = "lss_prior",
    theta: float | None = None,
    noise: Noise = "auto",
    nuisance: Any = None,
    conditions: Any = None,
    n_jobs: int | None = None,
) -> NDArray[np.floating]:
    """Estimate one response for each trial and voxel. Nothing is scaled or added.

    Parameters
    ----------
    design : array-like of shape (n_scans, n_trials)
    data : array-like of shape (n_scans, n_voxels)
    method : str, default "lss_prior"
        "lsa" fits all trials at once, and "lss" each beside the sum of the others.
        "lss_prior" shrinks LSA toward LSS, "ridge" toward zero, and "mean_prior" toward a
        response that all trials share. "lss_by_condition" sums the others by condition, so it
        alone reads labels, and its betas must not be used to decode them.
    theta : float, optional
        The penalty's strength, after whitening and nuisance removal. By default, the one of
        least expected error, judged from the data.
    noise : {"auto", "white", "ar1", "mixture"}, default "auto"
        The model to whiten by, one for all voxels. "auto" is "mixture" for "mean_prior", and
        otherwise "white", which suffers least from a wrong HRF.
    nuisance : array-like of shape (n_scans, n_columns), optional
        Fitted without a penalty. Include a constant unless the data have no baseline.
    conditions : array-like of shape (n_trials,), optional
        The labels for "lss_by_condition".
    n_jobs : int, optional
        Threads over which the voxels are spread.

    Returns
    -------
    ndarray of shape (n_trials, n_voxels)
        NaN for a voxel that holds NaN, and for a trial whose regressor is nearly zero once
        the nuisance is removed.

    Examples
    --------
    >>> from robust_priors.fmri import simulate
    >>> run = simulate()[0]
    >>> def error(method):
    ...     return np.std(estimate_trials(run.design, run.data, method=method) - run.betas)
    >>> bool(error("mean_prior") < error("lss_prior") < error("lss") < error("lsa"))
    True
    """
    series = np.asarray(data)
    if series.ndim == 1:
        return estimate_trials(
            design, series[:, None], method=method, theta=theta, noise=noise, nuisance=nuisance,
            conditions=conditions,
        )[:, 0]  # fmt: skip
    series = checked_series(series)
    design = _checked_columns("design", design, len(series))
    nuisance = _checked_columns("nuisance", nuisance, len(series))
    sample = sampled(series, pooled_voxels(series, np.arange(series.shape[1])))
    model = RunModel(design, nuisance, sample)
    estimator = model.estimator(method, theta, noise, conditions)
    betas = np.empty((design.shape[1], series.shape[1]), result_type(series))
    return map_blocks(lambda block, _: estimator.apply(block), series, betas, n_jobs)


@dataclass(frozen=True)
class TrialEstimator:
    """One method, with everything that it chose."""

    operator: Floats  # (trials, scans)
    usable: Flags  # (trials,)
    noise: Noise
    theta: float | None = None
    relative_theta: float | None = None  # over the design's mean diagonal

    def apply(self, series: Floats) -> Floats:
        """Return the betas of `series` (scans, voxels)."""
        with np.errstate(invalid="ignore"):
            betas = self.operator @ series
        betas[~np.isfinite(betas)] = np.nan
        betas[~self.usable] = np.nan
        return betas


class RunModel:
    """A run's design and nuisance, from which any method's estimator follows.

    `sample` (scans, voxels) stands for the data. Trials that are not `wanted`
    stay in the model, but get no beta and sway no choice. `variances` spares fitting them again.
    """

    def __init__(
        self,
        design: Floats,
        nuisance: Floats,
        sample: Floats,
        wanted: Flags | None = None,
        variances: Variances | None = None,
    ) -> None:
        check_size(*design.shape)
        self.design, self.nuisance, self._sample = design, nuisance, sample
        self._variances = variances
        self._whitened: dict[Noise, CleanDesign] = {}
        self.unwhitened = CleanDesign(design, nuisance)
        self.wanted = np.ones(design.shape[1], bool) if wanted is None else wanted
        self.usable = self.unwhitened.measurable & self.wanted
        if not self.usable.any():
            raise InputError(
                f"None of the {design.shape[1]} trials can be estimated: their responses lie "
                f"outside the {len(design)} scans, or the nuisance columns explain them."
            )

    @cached_property
    def voxels(self) -> Floats:
        """The sample of the data, free of the nuisance and at unit variance."""
        return standardised(self._sample, self.nuisance)

    @cached_property
    def variances(self) -> Variances:
        """How much the noise and the trials vary."""
        return self._variances or fit_variances(self.design, self.nuisance, self.voxels)

    def whitened(self, noise: Noise) -> CleanDesign:
        """Return the design, whitened by the given model of the noise."""
        if noise == "white":
            return self.unwhitened
        if noise not in self._whitened:
            autocorrelation = self.variances.autocorrelation
            if noise == "ar1":
                autocorrelation = autocorrelation[1] ** np.arange(len(autocorrelation))
            self._whitened[noise] = CleanDesign(self.design, self.nuisance, autocorrelation)
        return self._whitened[noise]

    def estimator(
        self, method: Method, theta: float | None, noise: Noise, conditions: Any = None, *,
        relative_theta: float | None = None,
    ) -> TrialEstimator:  # fmt: skip
        """Build one method's estimator, choosing whatever was left open."""
        check_settings(method, theta, noise)
        noise = _resolved(noise, method)
        design = self.whitened(noise)
        if method not in _CENTRES:
            codes = self._codes(conditions) if method == "lss_by_condition" else None
            operator = design.lsa() if method == "lsa" else design.lss(codes)
            return TrialEstimator(design.on_raw_scans(operator), self.usable, noise)

        if theta is None:
            relative_theta = relative_theta or best_relative_theta([self], method, noise)
            theta = cast(float, relative_theta) * design.mean_diagonal
        else:
            relative_theta = float(theta) / design.mean_diagonal
        operator = design.on_raw_scans(design.shrinkage(_CENTRES[method]).operator(theta))
        return TrialEstimator(operator, self.usable, noise, float(theta), relative_theta)

    def _codes(self, conditions: Any) -> Indices:
        if conditions is None or np.shape(conditions) != self.usable.shape:
            raise InputError(
                f"lss_by_condition needs a condition for each of the {len(self.usable)} trials: "
                "a trial_type column in the events, or the argument conditions."
            )
        return np.unique([str(label) for label in conditions], return_inverse=True)[1]


def best_relative_theta(models: Sequence[RunModel], method: Method, noise: Noise) -> float | None:
    """Return the one of least expected error over all runs, if the method has a theta."""
    if method not in _CENTRES:
        return None
    most = np.inf if method == "lss_prior" else _MOST_TOWARD_ONE_VALUE
    relative, errors = np.minimum(_RELATIVE_THETAS, most), np.zeros(len(_RELATIVE_THETAS))
    for model in models:
        design = model.whitened(_resolved(noise, method))
        errors += design.shrinkage(_CENTRES[method]).expected_errors(
            relative * design.mean_diagonal, model.variances, model.usable
        )
    return float(relative[errors.argmin()])


def _resolved(noise: Noise, method: Method) -> Noise:
    if noise != "auto":
        return noise
    return "mixture" if method == "mean_prior" else "white"


def check_settings(method: Method, theta: float | None, noise: Noise) -> None:
    """Raise unless the three arguments make sense together."""
    check_choice("method", method, get_args(Method))
    check_choice("noise", noise, get_args(Noise))
    if theta is not None and method not in _CENTRES:
        raise InputError(f"The method {method!r} has no penalty, so it takes no theta.")
    if theta is not None and not (isinstance(theta, Real) and theta >= 0):
        raise InputError(f"theta must be a number from 0 to inf, or None, not {theta!r}.")


def check_size(n_scans: int, n_trials: int) -> None:
    """Raise for a run that is empty or past the limits."""
    if not (2 <= n_scans <= MAX_SCANS and 1 <= n_trials <= MAX_TRIALS):
        raise InputError(
            f"A run needs 2 to {MAX_SCANS:,} scans and 1 to {MAX_TRIALS:,} trials, "
            f"but this one has {n_scans:,} and {n_trials:,}."
        )


def checked_series(data: NDArray[Any]) -> NDArray[Any]:
    """Return `data` if it is a matrix of numbers."""
    if data.ndim != 2 or data.dtype.kind not in "fiub" or not data.size:
        raise InputError(
            f"The data must be numbers, scans by voxels, not {data.dtype} of shape {data.shape}."
        )
    return data


def pooled_voxels(
    series: NDArray[Any], candidates: Indices, scans: Flags | bool = True, n_runs: int = 1
) -> Indices:
    """Return an even sample of the `candidates`. Several runs need fewer from each."""
    count = _POOLED_VOXELS // min(n_runs, 2)
    # Voxels that do not change are mostly outside the brain, and may be most of an image.
    probes = series[np.flatnonzero(np.broadcast_to(scans, len(series)))[[0, -1]]][:, candidates]
    changing = candidates[np.isfinite(probes).all(axis=0) & (probes[0] != probes[1])]
    if len(changing) >= count:
        candidates = changing
    step = max(len(candidates) / count, 1)
    return candidates[np.arange(0, len(candidates) - step / 2, step).astype(int)]


def sampled(series: NDArray[Any], voxels: Indices, scans: Flags | bool = True) -> Floats:
    """Return some voxels' series, with 0 in a voxel that is not finite in the chosen `scans`.

    The other scans repeat the first of those.
    """
    sample = series[:, voxels].astype(float)
    sample = np.where(np.reshape(scans, (-1, 1)), sample, sample[np.argmax(scans)])
    sample[:, ~np.isfinite(sample).all(axis=0)] = 0
    return sample


def map_blocks(
    function: Callable[[Floats, slice], Floats], series: NDArray[Any], out: NDArray[Any],
    n_jobs: int | None,
) -> NDArray[Any]:  # fmt: skip
    """Fill `out` (rows, voxels) with `function` of a copy of each block, and of where it lies."""
    width = max(_BLOCK_ENTRIES // len(series), 256)

    def fill(start: int) -> None:
        block = slice(start, start + width)
        out[:, block] = function(series[:, block].astype(float), block)

    list(parallel_map(fill, range(0, series.shape[1], width), n_jobs))
    return out


def result_type(series: NDArray[Any]) -> str:
    """Return the type of what is computed from some data: float32 only if they are."""
    return "f4" if series.dtype == "f4" else "f8"


def _checked_columns(name: str, values: Any, n_scans: int) -> Floats:
    if values is None:
        return np.empty((n_scans, 0))
    columns = np.asarray(values, dtype=float)
    if columns.ndim not in {1, 2} or len(columns) != n_scans:
        raise InputError(f"The data have {n_scans} scans, but {name} has shape {columns.shape}.")
    columns = columns.reshape(n_scans, -1)
    if not np.isfinite(columns).all():
        scan, column = np.argwhere(~np.isfinite(columns))[0]
        raise InputError(f"{name} is not finite in column {column}, scan {scan}.")
    return columns
