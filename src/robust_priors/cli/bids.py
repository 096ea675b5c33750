"""robust-priors bids."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from robust_priors.batch.modelling import Modelling
from robust_priors.cli.options import ModellingFlags, Names, Switch
from robust_priors.cli.terminal import say

_SOME_RUNS_FAILED = 1


def bids(
    bids_dir: Path,
    out_dir: Path,
    level: Literal["participant"],
    /,
    *,
    derivatives: Path | None = None,
    participant_label: Annotated[Names, Parameter(alias="--participant_label")] = None,
    session_label: Annotated[Names, Parameter(alias="--session_label")] = None,
    task: str | None = None,
    space: str | None = None,
    mask: Path | None = None,
    merge: Switch = False,
    skip_existing: Switch = False,
    report: bool = True,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    modelling: ModellingFlags = Modelling(),
) -> int:
    """Estimate single-trial responses for the runs that fMRIPrep has preprocessed.

    Example: `robust-priors bids study study/derivatives/betas participant --n-jobs 4`

    Parameters
    ----------
    bids_dir
        The raw data set, which holds the events.
    out_dir
        The folder for the derivatives.
    level
        The level of analysis.
    derivatives
        fMRIPrep's output. By default, derivatives/fmriprep in the data set.
    participant_label
        The participants to process. By default, all.
    session_label
        The sessions to process. By default, all.
    task
        The task to process. By default, all.
    space
        By default MNI152NLin2009cAsym, or else the only one. native is a run's own. A resolution
        may follow, as in MNI152NLin2009cAsym:res-2.
    mask
        A mask for all runs. By default, the voxels that a participant's masks of a task share.
    merge
        Estimate a participant's runs of a task together, into one file.
    skip_existing
        Pass over runs that are already finished.
    report
        Write a quality report for each run.
    n_jobs
        Processes for the runs or, with --merge, the participants.
    scheduler
        The address of a Dask cluster whose workers see the same files.
    """
    from robust_priors.batch.bids import bids_betas

    result = bids_betas(
        bids_dir,
        out_dir,
        derivatives=derivatives,
        participant_label=participant_label,
        session_label=session_label,
        task=task,
        space=space,
        mask=mask,
        merge=merge,
        skip_existing=skip_existing,
        report=report,
        n_jobs=n_jobs,
        scheduler=scheduler,
        **vars(modelling),
    )
    skipped = Counter(result.skipped.values())
    say(
        f"{len(result.done)} run(s) done, {len(result.failed)} failed, {skipped['finished']} "
        f"already finished, {skipped['rest']} at rest."
    )
    return _SOME_RUNS_FAILED if result.failed else 0
