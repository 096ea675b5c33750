"""robust-priors validate."""

import json as json_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from robust_priors.cli.options import Names, Question, Reading, Switch, TablePath
from robust_priors.cli.terminal import say, show_table

if TYPE_CHECKING:
    from robust_priors.evaluation.validation import Validation


def validate(
    model: Path,
    table: TablePath,
    /,
    *,
    target: str,
    event: str | None = None,
    censored: Names = None,
    entry: str | None = None,
    since: str | None = None,
    horizon: float | None = None,
    positive: str | None = None,
    family: Literal["gaussian", "poisson", "gamma", "binomial"] | None = None,
    strata: str | None = None,
    groups: str | None = None,
    sample_weight: str | None = None,
    weight_kind: Literal["auto", "counts", "relative"] = "auto",
    offset: str | None = None,
    exposure: str | None = None,
    report: Path | None = None,
    json: Switch = False,
    reading: Reading = Reading(),
) -> None:
    """Test a saved model or a published score on a table that it has not seen.

    Example: `robust-priors validate score.csv patients.csv --target outcome --report test.html`

    Parameters
    ----------
    model
        A file that fit --out wrote, or a table of published coefficients or ratios.
    table
        A table with the model's columns and the outcome, or - for standard input.
    target
        The column that the model predicts.
    event
        For survival, the column that says how the follow-up ended, whose time is the target.
    censored
        The values of --event that are no event. By default the model's, or 0, or words such as
        alive. All others compete with the one in --positive.
    entry
        For survival, the column of the times after which rows are at risk.
    since
        If the target is a date, the column of the dates from which its days count.
    horizon
        For survival, the time by which risks are judged.
    positive
        The class that a published score predicts, or the value of --event that marks an event.
    family
        The family of a published score, if it is not the one that fit would choose.
    strata
        For survival, the column of strata, if it is not the one that the model was fitted with.
    sample_weight
        A column of row weights.
    weight_kind
        Whether the weights count observations, or are only relative, as a survey's are.
    groups
        A column whose equal values, such as one patient's, count as one in the intervals. By
        default, an identifier that repeats.
    offset
        The column that holds the offset, if it is not the one that the model was fitted with.
    exposure
        Likewise, the column that holds the exposure.
    report
        Write an HTML page with the calibration curve and the net benefit.
    json
        Print the result as JSON.
    """
    from robust_priors.cli.judging import judge
    from robust_priors.io.atomic import check_outputs, write_text
    from robust_priors.report import performance

    check_outputs([report], [model, table])
    question = Question(
        target=target, event=event, positive=positive, family=family, groups=groups, offset=offset,
        exposure=exposure, strata=strata, sample_weight=sample_weight, weight_kind=weight_kind,
        censored=censored, entry=entry, since=since,
    )  # fmt: skip
    found, provenance, sample, recording = judge(model, table, question, reading, horizon)
    if report:
        from robust_priors.report.validation_page import validation_page

        write_text(report, validation_page(found, provenance, sample))
    if json:
        record = {key: getattr(found, key) for key in ("n_rows", "n_events", "horizon")}
        record["metrics"] = metric_record(found)
        if recording:
            record["survival"] = recording.record
        if found.net_benefit is not None:
            record["net_benefit"] = found.net_benefit.reset_index().to_dict("records")
        print(json_module.dumps(record, indent=2))
        return
    say(f"Validation of {model.name} on {provenance.source}. {sample}")
    figures = performance.metric_table(found)
    show_table(list(figures), figures.values)
    for sentence in performance.too_few_events(found):
        say(sentence)


def metric_record(found: "Validation") -> dict[str, Any]:
    """Return each metric's value and interval for JSON, in which NaN is null."""
    return json_module.loads(found.metrics.to_json(orient="index", double_precision=15))
