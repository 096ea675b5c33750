"""One run's events, nuisance and sample of voxels, from which any HRF's model follows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robust_priors._messages import InputError, listing
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.fmri.artefacts import spoiled_scans
from robust_priors.fmri.clock import scan_clock
from robust_priors.fmri.confounds import Confounds, read_confounds
from robust_priors.fmri.design import Hrf, ScanClock, Stimuli
from robust_priors.fmri.estimation import RunModel, check_size, pooled_voxels, sampled
from robust_priors.fmri.events import Events, check_overrun, read_events
from robust_priors.fmri.images import Layout, Scans, read_scans
from robust_priors.fmri.noise import Variances
from robust_priors.fmri.scaling import Scaling, bright_voxels, resolve_scaling
from robust_priors.fmri.sources import Source

# With less than this share of its response's sum of squares in the kept scans, a trial's beta is
# over four times as noisy as it would have been.
_LEAST_COVERAGE = 0.05


@dataclass(frozen=True)
class Preparation:
    """The arguments of `trial_betas` that tell how to read every run."""

    confound_columns: Any
    max_displacement: float | None
    high_pass: float | None
    slice_time_ref: float | None
    scaling: Scaling


@dataclass(frozen=True)
class Run:
    """What is kept of a run once its scans are let go."""

    source: Source
    layout: Layout
    events: Events
    clock: ScanClock
    t_r_source: str
    confounds: Confounds
    high_pass: float | None
    scaling: Scaling
    sampled_voxels: Indices  # positions in the mask
    sample: Floats  # (scans, those voxels)
    empty: Flags  # the voxels that are 0 or NaN throughout, as outside an earlier mask

    @classmethod
    def of(
        cls, source: Source, scans: Scans, how: Preparation, voxels: Indices | None, n_runs: int
    ) -> "Run":
        """Read what goes with the scans. A later run samples the first one's `voxels`."""
        series, events = scans.series, read_events(source.events, source.trials)
        check_size(len(series), len(events.onsets))
        clock, t_r_source = scan_clock(scans, source.t_r, how.slice_time_ref, source.sidecar())
        check_overrun(events, clock, t_r_source)
        confounds = read_confounds(
            source.confounds, len(series), columns=how.confound_columns, censor=source.censor,
            max_displacement=how.max_displacement, spoiled=spoiled_scans(series),
        )  # fmt: skip
        kept = confounds.kept
        if voxels is None:
            tissue = np.arange(series.shape[1])
            if source.mask is None and scans.layout.mask.ndim == 3:
                tissue = bright_voxels(series, kept)
            voxels = pooled_voxels(series, tissue, kept, n_runs)
        sample = sampled(series, voxels, kept)
        empty = (np.nan_to_num(series[kept.argmax()]) == 0) & (n_runs > 1)
        empty[empty] = ~np.nan_to_num(series[:, empty]).any(axis=0, where=kept[:, None])
        if empty.all():
            raise InputError("Every voxel is 0 or NaN throughout.")
        return cls(
            source, scans.layout, events, clock, t_r_source, confounds, how.high_pass,
            resolve_scaling(how.scaling, sample[kept]), voxels, sample, empty,
        )  # fmt: skip

    def read(self) -> NDArray[Any]:
        """Read the scans again."""
        return read_scans(self.source.bold, self.source.mask).series

    @property
    def kept(self) -> Flags:
        """The scans that are not censored."""
        return self.confounds.kept

    @cached_property
    def trials(self) -> Stimuli:
        """The trials' boxcars."""
        return self._stimuli(self.events.is_trial)

    @property
    def lasting(self) -> Flags:
        """The trials that have a duration."""
        return self.events.durations[self.events.is_trial] > 0

    @cached_property
    def labels(self) -> list[str] | None:
        """Each trial's condition, if the events name any."""
        labels = self.events.labels
        return labels and [labels[row] for row in np.flatnonzero(self.events.is_trial)]

    @cached_property
    def canonical(self) -> RunModel:
        """The model of Glover's response."""
        return self.model(self.clock.hrf("glover"))

    @property
    def settings(self) -> dict[str, Any]:
        """What was given or chosen for this run alone."""
        return {
            "t_r": self.clock.t_r,
            "t_r_source": self.t_r_source,
            "slice_time_ref": self.clock.slice_time_ref,
            "confound_columns": self.confounds.names,
            "censored_scans": np.flatnonzero(~self.kept).tolist(),
            "n_scans": self.clock.n_scans,
        }

    def model(self, hrf: Hrf, variances: Variances | None = None) -> RunModel:
        """Return the model in which every event evokes `hrf`."""
        design = self.trials.regressors(hrf)
        coverage = np.square(design[self.kept]).sum(axis=0) / self.trials.whole_squares(hrf)
        nuisance = np.hstack([self._nuisance, self._other_events(hrf)])
        return RunModel(design, nuisance, self.sample, coverage >= _LEAST_COVERAGE, variances)

    def trial_table(self, model: RunModel) -> pd.DataFrame:
        """Return the trials' rows, with how well each can be estimated."""
        events, is_trial = self.events, self.events.is_trial
        squares = np.square(model.design)
        inflation = model.unwhitened.variance_inflation()
        reasons = {
            "its onset is unknown": np.isnan(events.onsets[is_trial]),
            "most of its response is censored": (
                ~model.wanted & (2 * squares[self.kept].sum(axis=0) < squares.sum(axis=0))
            ),
            "most of its response falls outside the scans": ~model.wanted,
            "its regressor is nearly zero once the nuisance is removed": ~model.usable,
            "other trials can account for its response": np.isinf(inflation),
            "its duration is unknown, and counts as 0": np.isnan(events.durations[is_trial]),
        }
        return (
            events.table[is_trial]
            .reset_index(drop=True)
            .assign(
                beta_estimated=model.usable,
                beta_note=np.select(list(reasons.values()), list(reasons), ""),
                beta_vif=np.where(model.usable, inflation, np.nan),
            )
        )

    def notices(self, table: pd.DataFrame, *, unpenalised: bool) -> list[str]:
        """Return what the user should be told of the run and its `trial_table`."""
        notices = [*self.events.notices, *self.confounds.notices]
        if (numbers := np.flatnonzero(~table["beta_estimated"]) + 1).size:
            notices.append(
                f"{len(numbers)} of {len(table)} trials could not be estimated, and their "
                f"betas are NaN: trial {listing(numbers, quoted=False)}. beta_note says why."
            )
        if unpenalised and (count := np.isinf(table["beta_vif"]).sum()):
            notices.append(
                f"Least squares cannot tell {count} of the {len(table)} trials from the others, so "
                "their betas may be far off. beta_note marks them. The default method copes better."
            )
        return notices

    @cached_property
    def _nuisance(self) -> Floats:
        # A regressor of its own takes a scan out exactly, under any model of the noise.
        spikes = np.arange(self.clock.n_scans)[:, None] == np.flatnonzero(~self.kept)
        return np.hstack([self.clock.drift(self.high_pass), self.confounds.values, spikes])

    def _stimuli(self, rows: Flags) -> Stimuli:
        # An event of unknown onset is put where no scan can see it.
        onsets = np.nan_to_num(self.events.onsets[rows], nan=2 * self.clock.grid[-1] + 100)
        return Stimuli.of(self.clock, onsets, np.nan_to_num(self.events.durations[rows]))

    def _other_events(self, hrf: Hrf) -> Floats:
        others = ~self.events.is_trial
        labels = np.array(self.events.labels or [""] * len(others))[others]
        return self._stimuli(others).regressors(hrf) @ (labels[:, None] == np.unique(labels))
