"""robust-priors reproduce."""

from pathlib import Path
from typing import Literal

from robust_priors._messages import check_positive
from robust_priors.cli.options import Seed
from robust_priors.cli.terminal import say


def reproduce(
    study: Literal["decisions", "cancer", "fmri", "admissions", "all"],
    /,
    *,
    out: Path,
    data: Path | None = None,
    repeats: int = 1000,
    n_jobs: int = -1,
    random_state: Seed = 0,
) -> None:
    """Rerun the published experiments, and set each claim beside what comes out.

    Example: `robust-priors reproduce fmri --repeats 50 --out results`

    Parameters
    ----------
    study
        The experiment to run.
    out
        The folder for the tables, the figures and the page.
    data
        A folder that holds the published files, at any depth. Others are downloaded.
    repeats
        Random splits or simulations. The default is the published number.
    n_jobs
        Processes; -1 is one for each core. The results do not depend on it.
    random_state
        Seeds the splits and simulations.
    """
    from robust_priors.studies.repetition import Repetition
    from robust_priors.studies.suite import run_studies

    check_positive("--repeats", repeats, whole=True)
    findings, page = run_studies(study, data, Repetition(repeats, random_state, n_jobs), out)
    for finding in findings:
        say(finding.title)
        for claim in finding.claims:
            say(f"  {claim.verdict}: {claim.published} {claim.found}")
    say(f"Wrote {page}, with the tables and figures beside it.")
