"""A run's repetition time and slice timing: from the argument, the sidecar, or the header."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from robust_priors._messages import InputError, argument
from robust_priors.fmri.design import ScanClock
from robust_priors.fmri.images import Scans

# No fMRI run has a TR outside this range, in seconds. Above it, a header means milliseconds.
_SHORTEST_T_R, _LONGEST_T_R = 0.01, 60.0
# Scans count as evenly spaced if their steps differ by less than this share.
_EVEN = 0.01


def scan_clock(
    scans: Scans,
    t_r: float | None,
    slice_time_ref: float | None,
    sidecar: Mapping[str, Any],
) -> tuple[ScanClock, str]:
    """Return the clock, and the name of the source that gave its TR."""
    n_scans, header_t_r = len(scans.series), scans.header_t_r
    remedy = f"Give {argument('t_r')} the TR in seconds."
    if t_r is None and "VolumeTiming" in sidecar:
        sidecar = _evenly_timed(sidecar)
    if header_t_r and header_t_r > _LONGEST_T_R:
        header_t_r /= 1000
    offers = {
        "argument": t_r,
        "sidecar": sidecar.get("RepetitionTime"),
        "header": header_t_r or None,
    }
    source = next((name for name, offer in offers.items() if offer is not None), None)
    if source is None:
        raise InputError(f"No sidecar or header tells the TR. {remedy}")
    seconds: Any = offers[source]
    if not (isinstance(seconds, Real) and _SHORTEST_T_R <= float(seconds) <= _LONGEST_T_R):
        raise InputError(f"The {source} gives a TR of {seconds!r}. {remedy}")

    if slice_time_ref is None:
        # Releases of fMRIPrep that write no StartTime also align slices to the scan's middle.
        usual = seconds / 2 if sidecar.get("SliceTimingCorrected") else 0.0
        start = sidecar.get("StartTime", usual)
        if not isinstance(start, Real):
            raise InputError(f"The sidecar's StartTime must be in seconds, not {start!r}.")
        slice_time_ref = float(start) / float(seconds)
    if not 0 <= slice_time_ref <= 1:
        raise InputError(
            "slice_time_ref, or the sidecar's StartTime over the TR, must be from 0 to 1, "
            f"not {slice_time_ref:g}."
        )
    return ScanClock(n_scans, float(seconds), float(slice_time_ref)), source


def _evenly_timed(sidecar: Mapping[str, Any]) -> dict[str, Any]:
    """Restate `VolumeTiming` as a TR, which noise and drift are modelled by."""
    times = sidecar["VolumeTiming"]
    numbers = isinstance(times, list) and all(isinstance(time, Real) for time in times)
    steps = np.diff(times) if numbers and len(times) > 1 else np.full(1, np.nan)
    if not np.ptp(steps) < _EVEN * steps.mean():
        raise InputError(
            "The sidecar's VolumeTiming lists scans at uneven times, which cannot be modelled."
        )
    start = times[0] + sidecar.get(
        "StartTime", steps.mean() / 2 * bool(sidecar.get("SliceTimingCorrected"))
    )
    return {"RepetitionTime": round(float(steps.mean()), 9), "StartTime": start}
