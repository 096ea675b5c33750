"""What `trial_betas` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
from numpy.typing import NDArray

from robust_priors._messages import check_choice
from robust_priors._typing import Flags, Floats
from robust_priors.fmri.design import Hrf
from robust_priors.fmri.estimation import map_blocks
from robust_priors.fmri.fitting import RunFit
from robust_priors.fmri.images import Layout, Space, file_positions
from robust_priors.fmri.quality import noise_ceiling
from robust_priors.solvers.design import column_squares


class Voxels(NamedTuple):
    """The voxels that are estimated, among those that are read."""

    mask: Flags
    space: Space
    used: Flags

    @classmethod
    def of(cls, layout: Layout, used: Flags) -> "Voxels":
        """Narrow the mask that the runs were read with."""
        mask = layout.mask.copy()
        mask[mask] = used
        return cls(mask, layout.space, used)

    @property
    def n_used(self) -> int:
        """How many are estimated."""
        return int(np.count_nonzero(self.used))

    def take(self, series: NDArray[Any]) -> NDArray[Any]:
        """Return their columns of a run's series."""
        return series if self.used.all() else series[:, self.used]


@dataclass(frozen=True)
class TrialBetas:
    """The responses of one run, or of a participant's runs.

    Attributes
    ----------
    betas : ndarray of shape (n_trials, n_voxels)
        In the order of the runs and their events' rows, and of ``image[mask]``. NaN for a trial
        that could not be estimated, and for a voxel that holds NaN.
    trials : DataFrame
        The trials' rows of the events, with three more columns: `beta_estimated`, `beta_note`
        (why not, or what to beware of) and `beta_vif` (how many times overlap with other
        trials multiplies the variance of the trial's LSA estimate). A list of runs adds `run`,
        which counts from 1, and the scans' file as `beta_source`.
    settings : dict
        Everything that was given or chosen, such as `theta`, `t_r` and `scaling`. For a list of
        runs, `runs` has what may differ between them.
    notices : list of str
        What a reader of these betas should know.
    mask : ndarray of bool
        The voxels that were estimated.
    hrf : object
        The participant's HRF, to pass as `hrf` for other runs. Its `curve` is times and values.
    """

    betas: NDArray[np.floating]
    trials: pd.DataFrame
    settings: dict[str, Any]
    notices: list[str]
    mask: Flags = field(repr=False)
    hrf: Hrf = field(repr=False)
    fits: Sequence[RunFit] = field(repr=False)
    voxels: Voxels = field(repr=False)
    shape_weights: Floats | None = field(repr=False)  # (shapes, voxels)
    delays: Floats = field(repr=False)  # (shapes,)

    @property
    def design(self) -> NDArray[np.float64]:
        """The trials' regressors, in the units of the betas: (all runs' scans, n_trials)."""
        return scipy.linalg.block_diag(*(fit.designs[0] for fit in self.fits))

    @property
    def space(self) -> Space:
        """Where the voxels lie, and the kind of file that holds them."""
        return self.voxels.space

    @property
    def labels(self) -> list[str] | None:
        """Each trial's condition, if all runs' events name them."""
        by_run = [fit.run.labels for fit in self.fits]
        return [label for labels in by_run for label in labels or ()] if all(by_run) else None

    @property
    def run_of_trial(self) -> NDArray[np.intp]:
        """Each trial's run, counting from 0."""
        return np.repeat(np.arange(len(self.fits)), [len(fit.model.usable) for fit in self.fits])

    @property
    def voxel_delays(self) -> Floats | None:
        """With ``hrf="voxel"``, the seconds by which each voxel's response trails `hrf`."""
        return None if self.shape_weights is None else self.delays @ self.shape_weights

    @cached_property
    def noise_ceiling(self) -> Floats | None:
        """The share of each voxel's variance over trials that repeats with their `trial_type`.

        No model of the conditions can explain more of single trials. None, if none repeats.
        """
        return noise_ceiling(self.betas, self.labels, self.run_of_trial)

    @cached_property
    def r2(self) -> Floats:
        """The share of each voxel's variance, beyond the nuisance, that the trials explain.

        It is measured on the scans that were fitted, so noise gets some too. Like `residuals`, it
        reads the scans again.
        """
        totals = np.zeros((2, self.betas.shape[1]))
        for position in range(len(self.fits)):
            totals += self._by_blocks(position, 2, lambda parts: list(map(column_squares, parts)))
        return 1 - np.divide(
            totals[1], totals[0], out=np.ones(len(totals[0])), where=totals[0] != 0
        )

    def residuals(self, run: int | None = None) -> NDArray[np.floating]:
        """Return what the trials and the nuisance leave, scaled as the betas: (scans, n_voxels).

        All runs are stacked, unless `run` names one, counting from 1. A censored scan is 0. The
        scans are read again, so their files or arrays must be as they were.
        """
        check_choice("run", run, [None, *range(1, len(self.fits) + 1)])
        return np.vstack(
            [
                self._by_blocks(
                    position, self.fits[position].run.clock.n_scans, lambda parts: parts[1]
                )
                for position in (range(len(self.fits)) if run is None else [run - 1])
            ]
        )

    def _by_blocks(self, position: int, n_rows: int, reduce: Any) -> NDArray[Any]:
        fit, betas, weights = (
            self.fits[position],
            self.betas[self.run_of_trial == position],
            self.shape_weights,
        )

        def reduced(block: Floats, where: slice) -> Floats:
            shares = None if weights is None else weights[:, where]
            return reduce(fit.residuals(block, betas[:, where], shares))

        out = np.empty((n_rows, betas.shape[1]), betas.dtype)
        return map_blocks(reduced, self.voxels.take(fit.run.read()), out, None)

    @property
    def theta(self) -> float | None:
        """The penalty's strength, if the method has one; of several runs, their median."""
        return self.settings["theta"]

    def to_image(self, values: Any = None) -> Any:
        """Return one map for each trial, of the input's kind, with 0 outside the mask.

        Or map other `values` by voxel, such as `r2`. A table or array gives a DataFrame.
        """
        maps = self.betas if values is None else np.atleast_2d(values).astype(self.betas.dtype)
        return self.space.wrap(self.unmasked(maps))

    def unmasked(self, values: NDArray[Any], outside: float = 0.0) -> NDArray[Any]:
        """Spread (n_maps, n_voxels) over the whole space: (n_maps, *mask.shape)."""
        # Each map's first axis runs fastest, as in a file, so that saving copies nothing.
        maps = np.full((len(values), self.mask.size), outside, values.dtype)
        positions = file_positions(self.mask)
        for whole, inside in zip(maps, values, strict=True):
            whole[positions] = inside
        return np.moveaxis(maps.T.reshape(*self.mask.shape, -1, order="F"), -1, 0)
