"""Reading a participant's runs one at a time, so that only one is ever held."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robust_priors._messages import InputError
from robust_priors._progress import with_progress
from robust_priors.fmri import timing
from robust_priors.fmri.estimation import (
    result_type,
)
from robust_priors.fmri.images import read_scans, share_a_grid
from robust_priors.fmri.result import Voxels
from robust_priors.fmri.run import Preparation, Run
from robust_priors.fmri.sources import Source


class Passes:
    """Makes the first pass, which checks the runs and samples their voxels, and any later ones."""

    def __init__(self, sources: Sequence[Source], preparation: Preparation, listed: bool) -> None:
        self.runs: list[Run] = []
        self.notices: list[str] = []
        self.dtype = "f4"
        self._last: NDArray[Any] | None = None
        for number, source in enumerate(with_progress(sources, len(sources), "Reading runs"), 1):
            self._last = None
            with _naming(source.prefix(number) * listed) as prefix:
                self._add(source, preparation, len(sources))
                run = self.runs[-1]
                unit_notices = timing.check_unit(run, run.clock.hrf("glover"))
            self.notices += [prefix + notice for notice in unit_notices]
        empty = np.array([run.empty for run in self.runs])
        partly: Any = empty.any(axis=0) & ~empty.all(axis=0)
        if partly.all():
            raise InputError("No voxel has data in every run.")
        if partly.any():
            self.notices.append(f"Left out {partly.sum():,} voxels that only some runs cover.")
        self.voxels = Voxels.of(self.runs[0].layout, ~partly)

    def each(self, description: str) -> Iterator[tuple[int, NDArray[Any]]]:
        """Yield each run's position and series. A single run is never read again."""
        for position in with_progress(range(len(self.runs))[::-1], len(self.runs), description):
            held = [self.runs[position].read() if self._last is None else self._last]
            self._last = self._last if len(self.runs) == 1 else None
            yield position, self.voxels.take(held.pop())

    def _add(self, source: Source, preparation: Preparation, n_runs: int) -> None:
        scans, first = read_scans(source.bold, source.mask), next(iter(self.runs), None)
        if first and not share_a_grid(first.layout, scans.layout):
            raise InputError("Its voxels are not those of run 1. Resample the runs to one grid.")
        run = Run.of(source, scans, preparation, first.sampled_voxels if first else None, n_runs)
        if first and run.scaling != first.scaling:
            raise InputError("Of it and run 1, one has a baseline and the other is centred.")
        self.runs.append(run)
        self.dtype = max(self.dtype, result_type(scans.series))
        self._last = scans.series


@contextmanager
def _naming(prefix: str) -> Iterator[str]:
    try:
        yield prefix
    except InputError as error:
        raise InputError(f"{prefix}{error}") from error.__cause__
