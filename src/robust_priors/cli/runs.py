"""What `betas` and `bids` share: the flags of the model, and processing some runs together."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from robust_priors import __version__
from robust_priors.cli.options import Names

if TYPE_CHECKING:
    from robust_priors.fmri import TrialBetas
    from robust_priors.fmri.sources import Source
    from robust_priors.io.betas import RunFiles


@Parameter(name="*", group=Group("The model", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Modelling:
    """The arguments of `trial_betas` that every run can share.

    Parameters
    ----------
    method
        lss_by_condition alone reads trial_type, so its betas must not be used to decode it.
    theta
        The penalty's strength. By default, chosen from the data.
    noise
        The model to whiten by. auto is mixture for mean_prior, and otherwise white.
    hrf
        fit learns its delay, width and undershoot, and voxel lets each voxel's differ from that.
        auto is fit for several runs if their conditions then decode better, and otherwise glover.
    units
        With peak, a response that peaks at 1 has a beta of 1. With nilearn, a beta multiplies
        nilearn's regressor.
    trials
        The events that are trials, as values of trial_type or as COLUMN=VALUE. The others
        become nuisance. By default, all.
    confound_columns
        The confounds to use, wildcards allowed, or none. By default the six motion columns of an
        fMRIPrep table, or all columns of any other.
    censor
        Scans to leave out, counted from 0, in every run.
    max_displacement
        Censor scans whose framewise_displacement exceeds this many millimetres.
    t_r
        The repetition time in seconds. By default the sidecar's, or else the header's.
    slice_time_ref
        The share of each scan that had passed at the moment it stands for. By default from the
        sidecar's StartTime, or else 0.
    high_pass
        Remove drift below this many hertz.
    scaling
        auto is percent signal change, unless the data are already centred.
    """

    method: Literal["lss_prior", "lsa", "lss", "ridge", "mean_prior", "lss_by_condition"] = (
        "lss_prior"
    )
    theta: float | None = None
    noise: Literal["auto", "white", "ar1", "mixture"] = "auto"
    hrf: Literal["auto", "glover", "spm", "fit", "voxel"] = "auto"
    units: Literal["peak", "nilearn"] = "peak"
    trials: Names = None
    confound_columns: Names = None
    censor: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None
    max_displacement: float | None = None
    t_r: float | None = None
    slice_time_ref: float | None = None
    high_pass: float = 0.01
    scaling: Literal["auto", "percent", "none"] = "auto"

    def source(self, bold: Path, events: Path | None, **others: Any) -> "Source":
        """Return one run's inputs, with the flags that hold for each."""
        from robust_priors.fmri.sources import Source

        chosen: dict[str, list[str]] = {}
        for entry in self.trials or ():
            column, value = entry.split("=", 1) if "=" in entry else ("trial_type", entry)
            chosen.setdefault(column, []).append(value)
        return Source(
            bold, events, censor=self.censor, trials=chosen or None, t_r=self.t_r, **others
        )


def process_runs(
    sources: Sequence["Source"], modelling: Modelling, files: "RunFiles", *, listed: bool,
    report: bool, masks: Sequence[Path], n_jobs: int | None = None,
) -> "TrialBetas":  # fmt: skip
    """Estimate some runs together, in the voxels that all `masks` have, and write the result."""
    from robust_priors.fmri.fitting import Choices
    from robust_priors.fmri.images import shared_mask
    from robust_priors.fmri.participant import participant_betas
    from robust_priors.fmri.run import Preparation
    from robust_priors.io.atomic import check_outputs, make_folder
    from robust_priors.io.betas import write_run

    inputs = {key: [getattr(s, key) for s in sources] for key in ("bold", "events", "confounds")}
    inputs["mask"], mask = list(masks) or [None], shared_mask(masks) if masks else None
    paths = [path for each in inputs.values() for path in each]
    outputs = [files.trials, files.settings, files.report]
    check_outputs(outputs if files.settings.parent.is_dir() else [], paths)
    flags = vars(modelling)
    result = participant_betas(
        [replace(source, mask=mask) for source in sources],
        Preparation(*(flags[field.name] for field in fields(Preparation))),
        Choices(*(flags[field.name] for field in fields(Choices))),
        listed=listed, n_jobs=n_jobs,
    )  # fmt: skip
    make_folder(files.settings.parent)
    check_outputs([files.betas(result.space.suffix)], paths)
    names = {key: [path and path.name for path in each] for key, each in inputs.items()}
    page = None
    if report:
        from robust_priors.report.run_quality import run_page

        more = f" and {len(sources) - 1} more" * (len(sources) > 1)
        page = run_page(result, names["bold"][0] + more)
    stem = files.betas_stem
    earlier = {*stem.parent.glob(f"{glob.escape(stem.name)}.*"), *[files.report] * (not report)}
    for path in sorted(earlier - {files.betas(result.space.suffix), files.settings, *paths}):
        if path.exists():
            result.notices.append(f"{path} is left as it was, so it describes earlier betas.")
    recorded = {key: each if listed or len(each) > 1 else each[0] for key, each in names.items()}
    write_run(
        result,
        files,
        {"trials": modelling.trials, "sources": recorded, "version": __version__},
        page,
    )
    return result
