"""robust-priors bids."""

import json
import logging
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from cyclopts import Parameter

from robust_priors import __version__
from robust_priors._messages import InputError, MissingExtraError, require
from robust_priors.cli.options import Names, Switch
from robust_priors.cli.runs import Modelling, process_runs
from robust_priors.cli.terminal import printable, say

if TYPE_CHECKING:
    from robust_priors.fmri.bids import BidsRun
    from robust_priors.io.betas import RunFiles

_SOME_RUNS_FAILED = 1
_NAME = "robust-priors"

_log = logging.getLogger(__name__)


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
    modelling: Modelling = Modelling(),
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
    from robust_priors._parallel import parallel_map
    from robust_priors._progress import with_progress
    from robust_priors.fmri.bids import find_runs
    from robust_priors.fmri.estimation import check_settings

    check_settings(modelling.method, modelling.theta, modelling.noise)
    require("nilearn", "fmri")
    # Workers may have another working directory.
    out_dir, source = (
        out_dir.resolve(),
        (derivatives or bids_dir / "derivatives/fmriprep").resolve(),
    )
    runs = find_runs(
        bids_dir.resolve(), source, participants=participant_label or (),
        sessions=session_label or (), task=task, space=space,
    )  # fmt: skip
    _describe_dataset(out_dir, {bids_dir.resolve(), source})
    active = [run for run in runs if not run.is_rest]
    jobs = _jobs(active, out_dir, mask and mask.resolve(strict=True), merge=merge)
    due = [job for job in jobs if not (skip_existing and job.files.settings.exists())]

    n_done = n_failed = 0
    with _cluster(scheduler) if scheduler else nullcontext():
        attempt = partial(_attempt, modelling, report)
        outcomes = parallel_map(attempt, due, -1 if scheduler else n_jobs, workers="processes")
        for job, (failed, notices) in zip(
            due, with_progress(outcomes, len(due), "Runs"), strict=True
        ):
            n_done, n_failed = (
                n_done + len(job.runs) * (not failed),
                n_failed + len(job.runs) * failed,
            )
            for notice in notices:
                _log.warning("%s: %s", printable(job.stem), printable(notice))
    say(
        f"{n_done} run(s) done, {n_failed} failed, {len(active) - n_done - n_failed} already "
        f"finished, {len(runs) - len(active)} at rest."
    )
    return _SOME_RUNS_FAILED if n_failed else 0


class _Job(NamedTuple):
    """Runs that become one file."""

    runs: list["BidsRun"]
    masks: list[Path]
    stem: str
    files: "RunFiles"
    merged: bool


def _jobs(runs: list["BidsRun"], out_dir: Path, mask: Path | None, *, merge: bool) -> list[_Job]:
    from robust_priors.fmri.bids import common_stem
    from robust_priors.io.betas import RunFiles

    tasks: dict[object, list[BidsRun]] = defaultdict(list)
    for run in runs:
        if merge and run.is_in_own_space:
            raise InputError("--merge needs runs that are aligned. Choose a --space, such as T1w.")
        tasks[run.bold if run.is_in_own_space else run.series].append(run)
    jobs = []
    for task in tasks.values():
        masks = [mask] if mask else [run.mask for run in task if run.mask]
        for together in [task] if merge else [[run] for run in task]:
            stem, folder = common_stem(together, merged=merge), together[0].folder
            folder = folder if "_ses-" in stem else Path(folder.parts[0], folder.name)
            jobs.append(_Job(together, masks, stem, RunFiles.bids(out_dir / folder, stem), merge))
    return jobs


def _attempt(modelling: Modelling, report: bool, job: _Job) -> tuple[bool, list[str]]:
    """Do a job, perhaps on another machine. Return whether it failed, and what to tell."""
    sources, notices = [], []
    try:
        for run in job.runs:
            name = run.stem if job.merged else "it"
            if run.events is None:
                raise InputError(f"the raw data set has no events file for {name}.")
            timing, told = run.inherited_timing()
            sources.append(
                modelling.source(run.bold, run.events, confounds=run.confounds, metadata=timing)
            )
            notices += told * (modelling.slice_time_ref is None)
            notices += [f"There is no confounds table for {name}."] * (run.confounds is None)
        masks = job.masks if job.merged else _fitting_masks(job.runs[0].mask, job.masks)
        result = process_runs(
            sources, modelling, job.files, listed=job.merged, report=report, masks=masks
        )
    except MissingExtraError:
        raise
    except (InputError, OSError, MemoryError) as error:
        return True, [f"Failed: {str(error) or type(error).__name__}"]
    except Exception:  # A fault of ours in one run must not stop the others either.
        return True, ["Failed, by a fault of robust-priors:", *traceback.format_exc().splitlines()]
    return False, [*result.notices, *dict.fromkeys(notices)]


def _fitting_masks(own: Path | None, masks: list[Path]) -> list[Path]:
    """Pass over the other runs' masks that are damaged or on another grid than a run's `own`."""
    from robust_priors.fmri.images import shared_mask

    if own not in masks:
        return masks
    fitting = [own]
    for mask in masks:
        with suppress(InputError, OSError):
            if mask != own and shared_mask([own, mask]) is not None:
                fitting.append(mask)
    return fitting


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    from joblib import parallel_config

    with require("distributed", "cluster").Client(address) as client:
        if not client.nthreads():
            _log.info("Waiting for the cluster's first worker.")
            client.wait_for_workers(1)
        with parallel_config(backend="dask"):
            yield


def _describe_dataset(out_dir: Path, inputs: set[Path]) -> None:
    from robust_priors.io.atomic import make_folder, write_text

    path = out_dir / "dataset_description.json"
    if out_dir in inputs or (path.exists() and f'"{_NAME}"'.encode() not in path.read_bytes()):
        raise InputError(f"{out_dir} holds another data set. Choose a folder of its own.")
    make_folder(out_dir)
    description = {
        "Name": "Single-trial betas",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": _NAME, "Version": __version__}],
    }
    if not path.exists():
        write_text(path, json.dumps(description, indent=2) + "\n")
    # BIDS has no names for these files yet.
    if not (ignored := out_dir / ".bidsignore").exists():
        write_text(ignored, "*_betaseries.*\n*_trials.tsv\n*_report.html\n")
