"""robust-priors betas."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from robust_priors._messages import InputError, notify
from robust_priors.batch.modelling import Modelling
from robust_priors.cli.options import ModellingFlags
from robust_priors.cli.terminal import say


def betas(
    bold: Path,
    events: Path,
    /,
    *more: Path,
    out: Path,
    mask: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    confounds: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    report: bool = True,
    n_jobs: int | None = None,
    modelling: ModellingFlags = Modelling(),
) -> None:
    """Estimate one fMRI response for each trial of a run, or of a participant's runs.

    Example: `robust-priors betas bold.nii.gz events.tsv --mask mask.nii.gz --out betas`

    Parameters
    ----------
    bold
        NIfTI, GIFTI, CIFTI, or a table with one row for each scan.
    events
        A table with the columns onset and duration, in seconds.
    more
        Further runs, each as its BOLD and its EVENTS.
    out
        The folder for the betas, trials.tsv, settings.json and report.html.
    mask
        Estimate only the voxels where all of these images are not 0.
    confounds
        For each run, a table with one row for each scan, such as fMRIPrep's.
    report
        Write the quality report.
    n_jobs
        Threads for the voxels.
    """
    from robust_priors.batch.runs import Processor
    from robust_priors.fmri.sources import Source
    from robust_priors.io.betas import RunFiles

    if out.exists() and not out.is_dir():
        raise NotADirectoryError(f"{out} is a file. --out names a folder.")
    if len(more) % 2:
        raise InputError(
            f"Each run needs its BOLD and then its EVENTS, but {more[-1]} is left over."
        )
    runs, files = [(bold, events), *zip(more[::2], more[1::2], strict=True)], RunFiles.plain(out)
    if confounds and len(confounds) != len(runs):
        raise InputError(f"--confounds names {len(confounds)} file(s) for {len(runs)} run(s).")
    sources = [Source(*run, confounds and confounds[k]) for k, run in enumerate(runs)]
    processor = Processor(modelling, report, n_jobs)
    result = processor.process(sources, mask or (), files, listed=bool(more))
    for notice in result.notices:
        notify(notice)
    penalty = "" if result.theta is None else f" at theta {result.theta:.3g}"
    say(
        f"Estimated {result.trials['beta_estimated'].sum()} of {len(result.trials)} trials in "
        f"{result.betas.shape[1]:,} voxels by {result.settings['method']}{penalty}."
    )
    for number, run in enumerate(result.settings.get("runs", [result.settings]), 1):
        say(
            f"Run {number}: "
            * bool(more)
            + f"TR {run['t_r']:g} s (from the {run['t_r_source']}); scaling "
            f"{result.settings['scaling']}; {len(run['confound_columns'])} confounds; "
            f"{len(run['censored_scans'])} scans censored."
        )
    say(f"Wrote {files.betas(result.space.suffix)}.")
