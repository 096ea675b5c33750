"""robust-priors compare."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from robust_priors._messages import InputError, recorded_notices
from robust_priors.cli.options import Question, Reading, Seed, Switch, TablePath
from robust_priors.cli.terminal import say, show_table

if TYPE_CHECKING:
    import pandas as pd


def compare(
    table: TablePath,
    /,
    *,
    question: Question,
    paired: Switch = False,
    train_sizes: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
    repeats: int = 100,
    out: Path | None = None,
    report: Path | None = None,
    n_jobs: int = -1,
    random_state: Seed = 0,
    reading: Reading = Reading(),
) -> None:
    """Show how well each model predicts a table from a few of its rows.

    Example: `robust-priors compare patients.csv --target outcome --train-sizes 20 40`

    Parameters
    ----------
    table
        A CSV, TSV, xlsx, Parquet, SPSS, Stata or SAS file, or - for standard input.
    paired
        Predict which of two rows has the higher target. Training and test pairs share no row.
    train_sizes
        Numbers of training rows. By default 10, 20, 40, 80 and 160, as far as the table allows.
    repeats
        Random splits at each size.
    out
        Write every score to this CSV file.
    report
        Write an HTML page with the learning curves.
    n_jobs
        Processes for the repeats; -1 is one for each core.
    random_state
        Seeds the splits.
    """
    from robust_priors.cli.training import prepare
    from robust_priors.evaluation import learning_curves
    from robust_priors.evaluation.lineup import standard_models
    from robust_priors.io.atomic import check_outputs, write_text
    from robust_priors.io.results import csv_text

    check_outputs([out, report], [table, *question.prior_files])
    if paired and (question.offset or question.exposure or question.event):
        raise InputError("--paired takes no --offset, --exposure or --event.")
    question = replace(question, family="gaussian") if paired else question
    with recorded_notices() as notices:
        training = prepare(table, question, reading)
        family = training.data.outcome.family
        results = learning_curves.compare(
            training.data,
            None,
            standard_models(family, training.prior, paired=paired, **training.settings),
            train_sizes=train_sizes,
            repeats=repeats,
            paired=paired,
            n_jobs=n_jobs,
            random_state=random_state,
        )
    if report:
        from robust_priors.report.compare_page import compare_page

        provenance = replace(training.provenance, notices=notices)
        write_text(report, compare_page(results, provenance, paired=paired))
    if out:
        write_text(out, csv_text(results))
    for sentence in training.provenance.follow_up:
        say(sentence)
    _describe(results, paired)


def _describe(results: "pd.DataFrame", paired: bool) -> None:
    from robust_priors.evaluation.summary import HIGHER_IS_BETTER, METRIC_NAMES, verdict
    from robust_priors.report.wording import score_tables

    for metric, table in score_tables(results, paired=paired).items():
        better = "higher" if metric in HIGHER_IS_BETTER else "lower"
        say(f"Held-out {METRIC_NAMES[metric]} (standard error); {better} is better:")
        say()
        show_table(list(table.columns), table.values)
        say()
    say(verdict(results))
