"""Repeating an experiment so that a seed gives the same numbers on any number of workers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from robust_priors._parallel import one_blas_thread, parallel_map
from robust_priors._progress import with_progress
from robust_priors._typing import Floats

Trial: TypeAlias = Callable[[np.random.Generator], Floats]

_BATCH = 50


@dataclass(frozen=True)
class Repetition:
    """How often, from which seed and on how many processes an experiment is repeated."""

    repeats: int
    random_state: int
    n_jobs: int | None

    def thinned(self, factor: int) -> "Repetition":
        """Return the first of every `factor` repeats, for what takes that much longer."""
        return Repetition(-(-self.repeats // factor), self.random_state, self.n_jobs)

    def means(self, trials: Mapping[Any, Trial], description: str) -> dict[Any, Floats]:
        """Return the mean of each trial's scores, over the repeats in which they are defined."""
        batches = [
            (position, trial, range(start, min(start + _BATCH, self.repeats)))
            for position, trial in enumerate(trials.values())
            for start in range(0, self.repeats, _BATCH)
        ]
        run = partial(_run_batch, self.random_state)
        results = parallel_map(run, batches, self.n_jobs, workers="processes")
        sums = np.array(list(with_progress(results, len(batches), description)))
        totals = sums.reshape(len(trials), -1, *sums.shape[1:]).sum(axis=1)
        with np.errstate(invalid="ignore"):
            return dict(zip(trials, totals[:, 0] / totals[:, 1], strict=True))


def _run_batch(seed: int, batch: tuple[int, Trial, range]) -> Floats:
    position, trial, repeats = batch
    with one_blas_thread():
        scores = np.array([trial(np.random.default_rng([seed, position, i])) for i in repeats])
    return np.array([np.nansum(scores, axis=0), np.sum(~np.isnan(scores), axis=0)])
