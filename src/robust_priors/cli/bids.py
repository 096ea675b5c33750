"""robust-priors bids."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from robust_priors import __version__
from robust_priors._messages import InputError, MissingExtraError, require
from robust_priors.cli.options import Names, Switch
from robust_priors.cli.runs import Modelling, process_run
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
    task: str | None = None,
    space: str | None = None,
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
    task
        The task to process. By default, all.
    space
        By default MNI152NLin2009cAsym, or else the only one. native is a run's own.
    skip_existing
        Pass over runs that are already finished.
    report
        Write a quality report for each run.
    n_jobs
        Processes for the runs.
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
        bids_dir.resolve(), source, participants=participant_label or (), task=task, space=space
    )
    _describe_dataset(out_dir, {bids_dir.resolve(), source})
    finished = [run for run in runs if skip_existing and _files(out_dir, run).settings.exists()]
    resting = [run for run in runs if run.events is None and "_task-rest" in run.stem]
    due = [run for run in runs if run not in finished and run not in resting]

    n_failed = 0
    with _cluster(scheduler) if scheduler else nullcontext():
        attempt = partial(_attempt, out_dir, modelling, report)
        outcomes = parallel_map(attempt, due, -1 if scheduler else n_jobs, workers="processes")
        for run, (failed, notices) in zip(
            due, with_progress(outcomes, len(due), "Runs"), strict=True
        ):
            n_failed += failed
            for notice in notices:
                _log.warning("%s: %s", printable(run.stem), printable(notice))
    say(
        f"{len(due) - n_failed} run(s) done, {n_failed} failed, {len(finished)} already finished, "
        f"{len(resting)} at rest."
    )
    return _SOME_RUNS_FAILED if n_failed else 0


def _files(out_dir: Path, run: "BidsRun") -> "RunFiles":
    from robust_priors.io.betas import RunFiles

    return RunFiles.bids(out_dir / run.folder, run.stem)


def _attempt(
    out_dir: Path, modelling: Modelling, report: bool, run: "BidsRun"
) -> tuple[bool, list[str]]:
    """Process a run, perhaps on another machine. Return whether it failed, and what to tell."""
    if run.events is None:
        return True, ["Failed: the raw data set has no events file for it."]
    # Its notices are told by the parent, with the run's name.
    quiet = logging.getLogger("robust_priors.fmri")
    quiet.setLevel(logging.ERROR)
    inputs = {"bold": run.bold, "events": run.events, "mask": run.mask, "confounds": run.confounds}
    try:
        notices = process_run(inputs, modelling, _files(out_dir, run), report=report).notices
    except MissingExtraError:
        raise
    except Exception as error:  # Whatever spoils one run must not stop the others.
        return True, [f"Failed: {str(error) or type(error).__name__}"]
    finally:
        quiet.setLevel(logging.NOTSET)
    return False, notices + ["It has no confounds table."] * (run.confounds is None)


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    from joblib import parallel_config

    with require("distributed", "cluster").Client(address), parallel_config(backend="dask"):
        yield


def _describe_dataset(out_dir: Path, inputs: set[Path]) -> None:
    from robust_priors.io.atomic import write_text

    path = out_dir / "dataset_description.json"
    if out_dir in inputs or (path.exists() and f'"{_NAME}"'.encode() not in path.read_bytes()):
        raise InputError(f"{out_dir} holds another data set. Choose a folder of its own.")
    out_dir.mkdir(parents=True, exist_ok=True)
    description = {
        "Name": "Single-trial betas",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": _NAME, "Version": __version__}],
    }
    if not path.exists():
        write_text(path, json.dumps(description, indent=2) + "\n")
