"""`bids_betas`: every run of a study that fMRIPrep has preprocessed."""

import json
import logging
import os
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from joblib import parallel_config

from robust_priors import __version__
from robust_priors._messages import (
    InputError,
    MissingExtraError,
    argument,
    notify,
    require,
    suggestion,
)
from robust_priors._parallel import parallel_map
from robust_priors._progress import with_progress
from robust_priors.batch.modelling import Modelling
from robust_priors.batch.runs import Processor
from robust_priors.fmri.bids import BidsRun, common_stem, find_runs
from robust_priors.fmri.estimation import check_settings
from robust_priors.fmri.images import shared_mask
from robust_priors.fmri.sources import Source
from robust_priors.io.atomic import make_folder, write_text
from robust_priors.io.betas import RunFiles
from robust_priors.tables.conventions import as_words

_NAME = "robust-priors"


@dataclass(frozen=True)
class BidsResult:
    """What became of each run, by the path of its preprocessed scans.

    Attributes
    ----------
    done : dict
        The file that holds the run's betas.
    failed : dict
        Why the run has none.
    skipped : dict
        Why it was passed over: "finished" or "rest".
    notices : list of str
        All that was logged about the runs.
    """

    done: dict[Path, Path] = field(default_factory=dict)
    failed: dict[Path, str] = field(default_factory=dict)
    skipped: dict[Path, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def bids_betas(
    bids_dir: str | os.PathLike[str],
    out_dir: str | os.PathLike[str],
    *,
    derivatives: str | os.PathLike[str] | None = None,
    participant_label: str | Sequence[str] | None = None,
    session_label: str | Sequence[str] | None = None,
    task: str | None = None,
    space: str | None = None,
    mask: str | os.PathLike[str] | None = None,
    merge: bool = False,
    skip_existing: bool = False,
    report: bool = True,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    **modelling: Any,
) -> BidsResult:
    """Write single-trial betas for a BIDS study. A run that fails does not stop the others.

    Parameters
    ----------
    bids_dir, out_dir : str or path
        The raw data set, which holds the events; and the folder for the betas.
    derivatives : str or path, optional
        fMRIPrep's output. By default, derivatives/fmriprep in the data set.
    participant_label, session_label : str or list of str, optional
        The participants and sessions to process. By default, all.
    task, space : str, optional
        By default all tasks, in MNI152NLin2009cAsym or else the only space.
    mask : str or path, optional
        A mask for all runs. By default, the voxels that a participant's masks of a task share.
    merge : bool, default False
        Estimate a participant's runs of a task together, into one file.
    skip_existing : bool, default False
        Pass over runs that are already finished.
    report : bool, default True
        Write a quality report beside each file of betas.
    n_jobs : int, optional
        Processes for the runs or, with `merge`, the participants.
    scheduler : str, optional
        The address of a Dask cluster whose workers see the same files.
    **modelling
        For every run, as in `trial_betas`: `method`, `theta`, `noise`, `hrf`, `units`, `trials`
        (by their values), `confound_columns`, `censor`, `max_displacement`, `t_r`,
        `slice_time_ref`, `high_pass` and `scaling`.

    Returns
    -------
    BidsResult

    Examples
    --------
    >>> import tempfile, nibabel, numpy as np
    >>> from robust_priors.fmri import simulate
    >>> run = simulate(hrf="double_gamma")[0]
    >>> image = nibabel.Nifti1Image((1000 + run.data).T.reshape(7, 7, 7, -1), np.eye(4))
    >>> with tempfile.TemporaryDirectory() as study:
    ...     folder = Path(study, "derivatives/fmriprep/sub-01/func")
    ...     folder.mkdir(parents=True)
    ...     image.to_filename(folder / "sub-01_task-faces_desc-preproc_bold.nii")
    ...     run.events.to_csv(Path(study, "task-faces_events.tsv"), sep=chr(9), index=False)
    ...     result = bids_betas(study, Path(study, "betas"), t_r=run.t_r, report=False)
    >>> [path.name for path in result.done.values()], result.failed
    (['sub-01_task-faces_betaseries.nii.gz'], {})
    """
    processor = Processor(_checked(modelling), report)
    require("nilearn", "fmri")
    # Workers may have another working directory.
    raw, out = Path(bids_dir).resolve(), Path(out_dir).resolve()
    prepared = Path(derivatives or raw / "derivatives/fmriprep").resolve()
    runs = find_runs(
        raw,
        prepared,
        participants=as_words(participant_label),
        sessions=as_words(session_label),
        task=task,
        space=space,
    )
    _describe_dataset(out, {raw, prepared})
    result = BidsResult(skipped={run.bold: "rest" for run in runs if run.is_rest})
    active = [run for run in runs if run.bold not in result.skipped]
    if merge and any(run.is_in_own_space for run in active):
        raise InputError(
            f"{argument('merge', True)} needs runs that are aligned. Choose a space, such as "
            f"{argument('space', 'T1w')}."
        )
    due = []
    for job in _jobs(active, out, Path(mask).resolve(strict=True) if mask else None, merge=merge):
        if skip_existing and job.files.settings.exists():
            result.skipped.update({run.bold: "finished" for run in job.runs})
        else:
            due.append(job)
    with _cluster(scheduler) if scheduler else nullcontext():
        attempt = partial(_attempt, processor)
        attempts = parallel_map(attempt, due, -1 if scheduler else n_jobs, workers="processes")
        for job, outcome in zip(due, with_progress(attempts, len(due), "Runs"), strict=True):
            _record(result, job, outcome)
    return result


def _checked(settings: dict[str, Any]) -> Modelling:
    known = vars(Modelling())
    if unknown := [name for name in settings if name not in known]:
        raise TypeError(f"bids_betas takes no {unknown[0]!r}. {suggestion(unknown[0], known)}")
    modelling = Modelling(**settings)
    check_settings(modelling.method, modelling.theta, modelling.noise)
    return modelling


class _Job(NamedTuple):
    """Runs that become one file."""

    runs: list[BidsRun]
    masks: list[Path]
    stem: str
    files: RunFiles
    merged: bool


def _jobs(runs: list[BidsRun], out_dir: Path, mask: Path | None, *, merge: bool) -> list[_Job]:
    tasks: dict[object, list[BidsRun]] = defaultdict(list)
    for run in runs:
        tasks[run.bold if run.is_in_own_space else run.series].append(run)
    jobs = []
    for task in tasks.values():
        masks = [mask] if mask else [run.mask for run in task if run.mask]
        for together in [task] if merge else [[run] for run in task]:
            stem, folder = common_stem(together, merged=merge), together[0].folder
            folder = folder if "_ses-" in stem else Path(folder.parts[0], folder.name)
            jobs.append(_Job(together, masks, stem, RunFiles.bids(out_dir / folder, stem), merge))
    return jobs


class _Attempt(NamedTuple):
    """What a job came to."""

    betas: Path | None  # None if it failed
    notices: list[str]


def _attempt(processor: Processor, job: _Job) -> _Attempt:
    """Do a job, perhaps on another machine, whose log nobody reads."""
    sources, notices = [], []
    try:
        for run in job.runs:
            name = run.stem if job.merged else "it"
            if run.events is None:
                raise InputError(f"the raw data set has no events file for {name}.")
            timing, told = run.inherited_timing()
            sources.append(Source(run.bold, run.events, run.confounds, metadata=timing))
            notices += told * (processor.modelling.slice_time_ref is None)
            notices += [f"There is no confounds table for {name}."] * (run.confounds is None)
        masks = job.masks if job.merged else _fitting_masks(job.runs[0].mask, job.masks)
        result = processor.process(sources, masks, job.files, listed=job.merged)
    except MissingExtraError:
        raise
    except (InputError, OSError, MemoryError) as error:
        return _Attempt(None, [f"Failed: {str(error) or type(error).__name__}"])
    except Exception:  # A fault of ours in one run must not stop the others either.
        lines = traceback.format_exc().splitlines()
        return _Attempt(None, ["Failed, by a fault of robust-priors:", *lines])
    betas = job.files.betas(result.space.suffix)
    return _Attempt(betas, [*result.notices, *dict.fromkeys(notices)])


def _record(result: BidsResult, job: _Job, attempt: _Attempt) -> None:
    for run in job.runs:
        if attempt.betas:
            result.done[run.bold] = attempt.betas
        else:
            result.failed[run.bold] = "\n".join(attempt.notices)
    for notice in attempt.notices:
        result.notices.append(f"{job.stem}: {notice}")
        notify(result.notices[-1])


def _fitting_masks(own: Path | None, masks: list[Path]) -> list[Path]:
    """Pass over the other runs' masks that are damaged or on another grid than a run's `own`."""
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
    with require("distributed", "cluster").Client(address) as client:
        if not client.nthreads():
            notify("Waiting for the cluster's first worker.", logging.INFO)
            client.wait_for_workers(1)
        with parallel_config(backend="dask"):
            yield


def _describe_dataset(out_dir: Path, inputs: set[Path]) -> None:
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
