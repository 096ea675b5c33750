"""Regressors from event times, on nilearn's conventions. All times are in seconds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from robust_priors._messages import InputError, require, suggestion
from robust_priors._typing import Flags, Floats

# As in nilearn, events snap to a grid of this many points a scan, which starts this early.
_OVERSAMPLING = 50
_EARLIEST_ONSET = -24.0
# No response lasts this long, so a kernel that seems to is sampled on the fine grid.
_LONGEST_RESPONSE = 128.0


@dataclass(frozen=True)
class Hrf:
    """A haemodynamic response, as its running integral, which ends at 1."""

    times: Floats
    integral: Floats

    @property
    def curve(self) -> tuple[Floats, Floats]:
        """Times, and the response to an impulse at them."""
        return self.times[1:], np.diff(self.integral) / np.diff(self.times)

    @property
    def peak(self) -> float:
        """The time of the greatest response."""
        times, values = self.curve
        return float(times[values.argmax()])

    def height(self, duration: float) -> float:
        """Return the peak of the response to a stimulus that lasts `duration`."""
        lags = np.append(self.times, self.times + duration)
        return float(self.response(lags, np.array(duration)).max())

    def warped(self, delay: float, width: float) -> "Hrf":
        """Return this response, `width` times as wide about a peak that comes `delay` later."""
        peak = self.peak
        return replace(self, times=peak + delay + width * (self.times - peak))

    def response(self, lags: Floats, durations: Floats) -> Floats:
        """Return the response, `lags` after the onsets, to stimuli that last `durations`."""
        started = np.interp(lags, self.times, self.integral)
        return started - np.interp(lags - durations, self.times, self.integral)


@dataclass(frozen=True)
class ScanClock:
    """When the scans were taken."""

    n_scans: int
    t_r: float
    slice_time_ref: float  # the share of a scan that has passed at the moment it stands for

    @cached_property
    def times(self) -> Floats:
        """The time of each scan."""
        start = self.slice_time_ref * self.t_r
        return np.linspace(start, (self.n_scans - 1 + self.slice_time_ref) * self.t_r, self.n_scans)

    @cached_property
    def grid(self) -> Floats:
        """The fine grid of nilearn's `compute_regressor`."""
        first, last = self.times[[0, -1]]
        start, end = first + _EARLIEST_ONSET, last * (1 + 1.0 / (self.n_scans - 1))
        n_steps = (self.n_scans - 1) / (last - first) * ((end - start) * _OVERSAMPLING)
        return np.linspace(start, end, round(n_steps + 1))

    @property
    def tick(self) -> float:
        """The fine grid's spacing."""
        return float(self.grid[1] - self.grid[0])

    def snapped(self, times: Floats) -> Floats:
        """Move times up to the fine grid; those beyond its ends stay where they are."""
        positions = np.minimum(self.grid.searchsorted(times), len(self.grid) - 1)
        return np.where(
            (self.grid[0] < times) & (times < self.grid[-1]), self.grid[positions], times
        )

    def hrf(self, hrf: Any) -> Hrf:
        """Return a named response of nilearn's, one that is sampled from time 0, or an `Hrf`."""
        if isinstance(hrf, Hrf):
            return hrf
        if not isinstance(hrf, str):
            if np.asarray(hrf).dtype.kind not in "fiu":
                raise InputError("hrf must be a name, an earlier result's hrf, or numbers.")
            kernel = self._fine_kernel(np.asarray(hrf, dtype=float))
        elif hrf in {"glover", "spm"}:
            kernel = getattr(_nilearn(), f"{hrf}_hrf")(np.diff(self.times).min(), _OVERSAMPLING)
        else:
            hint = suggestion(hrf, ["glover", "spm", "fit", "voxel"])
            raise InputError(f"There is no hrf named {hrf!r}. {hint}")
        return Hrf(
            np.arange(-1.0, len(kernel), dtype=np.float64) * self.tick,
            np.append(0.0, kernel.cumsum()),
        )

    def drift(self, high_pass: float | None) -> Floats:
        """Return the cosines slower than `high_pass` hertz, and a constant."""
        if not 0 <= (high_pass or 0) * self.t_r < 0.5:
            raise InputError(
                f"high_pass is in hertz, and must be from 0 to below {0.5 / self.t_r:.3g} at a TR "
                f"of {self.t_r:g} s, not {high_pass!r}."
            )
        matrix = _nilearn().make_first_level_design_matrix(self.times, high_pass=high_pass or 0)
        return matrix.to_numpy()

    def _fine_kernel(self, samples: Floats) -> Floats:
        if samples.ndim != 1 or len(samples) < 2 or not 0 < samples.sum() < np.inf:
            raise InputError(
                "A sampled hrf must be two or more finite numbers with a positive sum."
            )
        if len(samples) * self.t_r <= _LONGEST_RESPONSE:
            fine = np.arange(_OVERSAMPLING * (len(samples) - 1) + 1) / _OVERSAMPLING
            samples = CubicSpline(np.arange(len(samples)), samples, bc_type="clamped")(fine)
        return samples / samples.sum()


@dataclass(frozen=True)
class Stimuli:
    """Events as boxcars on the fine grid."""

    clock: ScanClock
    onsets: Floats
    durations: Floats  # at least one tick
    heights: Floats

    @classmethod
    def of(cls, clock: ScanClock, onsets: Floats, durations: Floats) -> "Stimuli":
        """Snap the events. Among lasting ones, an instant one peaks as high as their median."""
        starts = clock.snapped(onsets)
        lengths = np.maximum(clock.snapped(onsets + durations) - starts, clock.tick)
        heights = np.ones(len(onsets))
        if durations.any() and not durations.all():
            hrf = clock.hrf("glover")
            lasting = hrf.height(float(np.median(lengths[durations > 0])))
            heights[durations == 0] = lasting / hrf.height(clock.tick)
        return cls(clock, starts, lengths, heights)

    def regressors(self, hrf: Hrf, scans: slice = slice(None)) -> Floats:
        """Return the response to each event: (scans, events)."""
        lags = self.clock.times[scans, None] - self.onsets
        return self.heights * hrf.response(lags, self.durations)

    def take(self, events: Flags) -> "Stimuli":
        """Return some of the events."""
        return Stimuli(
            self.clock, self.onsets[events], self.durations[events], self.heights[events]
        )

    def whole_squares(self, hrf: Hrf) -> Floats:
        """Return each regressor's sum of squares, had scanning covered all of its response."""
        clock = self.clock
        longest = min(self.durations.max(), clock.n_scans * clock.t_r)
        lags = np.arange(hrf.times[0], hrf.times[-1] + longest, clock.t_r)
        return np.square(self.heights * hrf.response(lags[:, None], self.durations)).sum(axis=0)


def _nilearn() -> Any:
    return require("nilearn.glm.first_level", "fmri")
