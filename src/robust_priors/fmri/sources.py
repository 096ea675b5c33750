"""A participant's runs as the user gave them, and the one mask that they share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robust_priors._messages import InputError
from robust_priors.fmri import bids
from robust_priors.fmri.images import shared_mask

MAX_RUNS = 1000


@dataclass(frozen=True)
class Source:
    """One run's arguments of `trial_betas`."""

    bold: Any
    events: Any
    confounds: Any = None
    censor: Any = None
    trials: Any = None
    t_r: float | None = None
    mask: Any = None
    # What the raw data set and the preprocessing tell of the run. Its own sidecar overrules it.
    metadata: Mapping[str, Any] = field(default_factory=dict)

    @property
    def path(self) -> Path | None:
        """The file of the scans, if they have one."""
        path = self.bold.get_filename() if hasattr(self.bold, "get_filename") else self.bold
        return Path(path) if isinstance(path, str | os.PathLike) else None

    def prefix(self, number: int) -> str:
        """Return how a message about this run starts."""
        return f"Run {number} ({self.path.name}): " if self.path else f"Run {number}: "

    def sidecar(self) -> dict[str, Any]:
        """Return all that is known of the run's timing."""
        return {**self.metadata, **(bids.sidecar(self.path) if self.path else {})}


def lists_runs(bold: Any) -> bool:
    """Tell a list of runs from one run's numbers, scan by scan."""
    if not isinstance(bold, list | tuple):
        return False
    return not bold or not isinstance(bold[0], list | tuple | np.ndarray) or np.ndim(bold[0]) > 1


def lists_tables(value: Any) -> bool:
    """Tell a list of tables or their files from one table's rows."""
    tables = str | os.PathLike | pd.DataFrame
    return isinstance(value, list | tuple) and any(isinstance(entry, tables) for entry in value)


def split_runs(bold: Sequence[Any], **arguments: Any) -> list[Source]:
    """Pair each run with its entry of every argument that lists one for each, and with the rest."""
    if not 1 <= len(bold) <= MAX_RUNS:
        raise InputError(f"bold must list from 1 to {MAX_RUNS} runs, not {len(bold)}.")
    columns = {}
    for name, value in arguments.items():
        by_run = isinstance(value, list | tuple)
        if by_run and name in {"censor", "trials", "mask"}:
            # A plain list of scans, of conditions or of flags is one run's value.
            by_run = bool(value) and not all(
                np.isscalar(entry) and (name != "mask" or not isinstance(entry, str))
                for entry in value
            )
        if by_run and len(value) != len(bold):
            raise InputError(f"bold lists {len(bold)} runs, but {name} lists {len(value)}.")
        if not by_run and name in {"events", "confounds"} and value is not None and len(bold) > 1:
            raise InputError(f"bold lists {len(bold)} runs, so {name} needs a list of as many.")
        columns[name] = value if by_run else [value] * len(bold)
    return [
        Source(scans, **{name: values[run] for name, values in columns.items()})
        for run, scans in enumerate(bold)
    ]


def with_one_mask(sources: Sequence[Source]) -> list[Source]:
    """Give every run the voxels that all their masks have."""
    masks = list({id(s.mask): s.mask for s in sources if s.mask is not None}.values())
    mask = shared_mask(masks) if masks else None
    return [replace(source, mask=mask) for source in sources]
