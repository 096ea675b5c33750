"""Which confounds to regress out, and which scans to censor."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, argument, listing, suggestion
from robust_priors._typing import Flags, Floats
from robust_priors.fmri.matrices import read_matrix

# Names are compared in lower case without underscores, which also covers most of those that
# fMRIPrep used before version 1.2.
_MOTION = ("transx", "transy", "transz", "rotx", "roty", "rotz")
_OLD_NAMES = {"x": "transx", "y": "transy", "z": "transz"}
_DISPLACEMENT, _NON_STEADY = "framewisedisplacement", "nonsteadystateoutlier"
_WRITTEN_BY_FMRIPREP = re.compile(f"{_DISPLACEMENT}|(std)?dvars|{_NON_STEADY}|motionoutlier")
# A share of the scans.
_MANY_CONFOUNDS = 1 / 3


@dataclass(frozen=True)
class Confounds:
    """The chosen columns, and the scans to keep."""

    values: Floats  # (scans, columns)
    names: list[str]
    kept: Flags  # (scans,)
    notices: list[str]


def read_confounds(
    confounds: Any,
    n_scans: int,
    *,
    columns: Sequence[str] | None,
    censor: Any,
    max_displacement: float | None,
    spoiled: Flags,
) -> Confounds:
    """Read a path, DataFrame or array. `columns` may hold wildcards, such as `a_comp_cor_0*`."""
    if isinstance(confounds, str | os.PathLike):
        confounds = read_matrix(Path(confounds))
    table = pd.DataFrame(np.empty((n_scans, 0)) if confounds is None else confounds)
    if len(table) != n_scans:
        raise InputError(f"The confounds have {len(table)} rows, but there are {n_scans} scans.")
    keys = [_key(name) for name in table.columns]
    values = _numbers(table)

    kept = ~_censored(censor, n_scans)
    kept &= ~(values[:, [key.startswith(_NON_STEADY) for key in keys]] > 0).any(axis=1)
    if max_displacement is not None:
        if _DISPLACEMENT not in keys:
            raise InputError("Censoring by motion needs confounds with framewise_displacement.")
        kept &= ~(values[:, keys.index(_DISPLACEMENT)] > max_displacement)
    notices, found = [], np.flatnonzero(spoiled & kept)
    if found.size:
        kept &= ~spoiled
        notices.append(
            f"Censored {len(found)} scan(s) that are blank, or far too bright or dark: "
            f"{listing(found, quoted=False)}, counting from 0."
        )
    if np.count_nonzero(kept) < 2:
        raise InputError(f"Censoring leaves {np.count_nonzero(kept)} of the {n_scans} scans.")

    chosen = _chosen(list(map(str, table.columns)), keys, columns)
    names = [str(table.columns[position]) for position in chosen]
    if len(names) > _MANY_CONFOUNDS * np.count_nonzero(kept):
        notices.append(
            f"{len(names)} confounds use up much of the {np.count_nonzero(kept)} scans, "
            f"so the betas are noisy. Give {argument('confound_columns')} fewer."
        )
    return Confounds(_filled(values[:, chosen], names, kept), names, kept, notices)


def _key(name: object) -> str:
    """Drop case and separators, but not the dash of a wildcard such as [0-5]."""
    key = re.sub(r"(\[[^]]*])|[\s_-]", r"\1", str(name).lower())
    return _OLD_NAMES.get(key, key)


def _numbers(table: pd.DataFrame) -> Floats:
    try:
        return table.to_numpy(dtype=float, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise InputError(f"The confounds must be numbers: {error}.") from error


def _censored(censor: Any, n_scans: int) -> Flags:
    given = np.ravel([] if censor is None else censor)
    if given.dtype == bool and len(given) == n_scans:
        return given
    if len(given) == n_scans and np.isin(given, [0, 1]).all():
        raise InputError(
            "censor has a 0 or 1 for each scan, and programs differ on which means to keep it. "
            "Give the numbers of the scans to leave out, or True for each of them."
        )
    if given.dtype == bool or not np.isin(given, np.arange(n_scans)).all():
        raise InputError(
            f"censor must be scan numbers from 0 to {n_scans - 1}, or True or False for each of "
            f"the {n_scans} scans; it has {len(given)} entries, up to {max(given, default=0)}."
        )
    return np.isin(np.arange(n_scans), given)


def _chosen(names: list[str], keys: list[str], patterns: Sequence[str] | None) -> list[int]:
    if patterns is None:
        from_fmriprep = set(_MOTION) <= set(keys) and any(map(_WRITTEN_BY_FMRIPREP.match, keys))
        return [j for j, key in enumerate(keys) if key in _MOTION or not from_fmriprep]
    chosen = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matches = {j for j, key in enumerate(keys) if fnmatchcase(key, _key(pattern))}
        if not matches and _key(pattern) != "none":
            hint = suggestion(pattern, names) if names else "No confounds were given."
            raise InputError(f"The confounds have no column {pattern!r}. {hint}")
        chosen |= matches
    return sorted(chosen)


def _filled(values: Floats, names: list[str], kept: Flags) -> Floats:
    """Centre the columns, with 0 where a derivative has no first value or a scan is censored."""
    known = np.isfinite(values)
    gaps = ~known & kept[:, None] & known.any(axis=0)
    gaps[0] = False
    if gaps.any():
        scan, column = np.argwhere(gaps)[0]
        raise InputError(
            f"The confound {names[column]!r} has no value for scan {scan}, counting from 0. "
            "Fill it in, or censor that scan."
        )
    means = np.where(known, values, 0.0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    return np.where(known, values - means, 0.0)
