"""A run's repetition time and slice timing: from the argument, the sidecar, or the header."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from robust_priors._messages import InputError
from robust_priors.fmri.design import ScanClock

# No fMRI run has a TR outside this range, in seconds. Above it, a header means milliseconds.
_SHORTEST_T_R, _LONGEST_T_R = 0.01, 60.0


def scan_clock(
    n_scans: int,
    t_r: float | None,
    slice_time_ref: float | None,
    sidecar: Mapping[str, Any],
    header_t_r: float | None,
) -> tuple[ScanClock, str]:
    """Return the clock, and the name of the source that gave its TR."""
    if header_t_r and header_t_r > _LONGEST_T_R:
        header_t_r /= 1000
    offers = {
        "argument": t_r,
        "sidecar": sidecar.get("RepetitionTime"),
        "header": header_t_r or None,
    }
    source = next((name for name, offer in offers.items() if offer is not None), None)
    if source is None:
        raise InputError("No sidecar or header tells the TR. Give t_r (--t-r), in seconds.")
    seconds: Any = offers[source]
    if not (isinstance(seconds, Real) and _SHORTEST_T_R <= float(seconds) <= _LONGEST_T_R):
        raise InputError(f"The {source} gives a TR of {seconds!r}. Give t_r (--t-r), in seconds.")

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
