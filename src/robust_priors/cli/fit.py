"""robust-priors fit."""

import json as json_module
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robust_priors._messages import recorded_notices
from robust_priors._progress import progress_bar
from robust_priors.cli.options import Question, Reading, Switch, TablePath
from robust_priors.cli.terminal import say, show_table
from robust_priors.cli.tuning import Tuning
from robust_priors.cli.validate import metric_record

if TYPE_CHECKING:
    from robust_priors.cli.training import PreparedTable
    from robust_priors.estimators.data import Data
    from robust_priors.evaluation.validation import Validation

# Testing takes ten more fits, which on a larger table are no longer done at once, unless
# --horizon asks for it.
_MOST_CELLS_TO_TEST = 20_000
_UNTESTED = "Add --report to test the model on rows that it has not seen."


def fit(
    table: TablePath,
    /,
    *,
    question: Question,
    horizon: float | None = None,
    out: Path | None = None,
    report: Path | None = None,
    json: Switch = False,
    tuning: Tuning = Tuning(),
    reading: Reading = Reading(),
) -> None:
    """Fit a model to a table, and print it.

    Example: `robust-priors fit patients.csv --target outcome --out model.json --report fit.html`

    Parameters
    ----------
    table
        A CSV, TSV, xlsx, Parquet, SPSS, Stata or SAS file, or - for standard input.
    horizon
        For survival, the time by which risks are judged. By default, the median time of the events.
    out
        Save the model to this file, for predict or as a later prior.
    report
        Write an HTML page that explains the model and tests it on held-out rows.
    json
        Print the result as JSON.
    """
    from robust_priors.cli.training import ROLE_FLAGS, prepare
    from robust_priors.io.atomic import check_outputs, write_text
    from robust_priors.tables.survival import check_needs_event

    check_outputs([out, report], [table, *question.prior_files])
    check_needs_event(question.event, horizon=horizon)
    with recorded_notices() as notices:
        training = prepare(table, question, reading, tuning.named)
        # A horizon past the follow-up is refused before the fit is waited for.
        training.data.outcome.at(horizon)
        model = tuning.estimator(training, [flag for flag in ROLE_FLAGS if getattr(question, flag)])
        with progress_bar("Fitting"):
            model.fit(training.data, None)
    data = training.data
    is_quick = not json and len(data) * model.coef_.size <= _MOST_CELLS_TO_TEST
    is_tested, found = bool(report) or is_quick or horizon is not None, None
    # The slow report comes first, so that an interruption leaves both earlier files as a pair.
    if report:
        from robust_priors.report.fit_page import fit_page

        text, found = fit_page(model, data, replace(training.provenance, notices=notices), horizon)
        write_text(report, text)
    if out:
        from robust_priors.io.models import save

        save(model, out)
    if is_tested and not report:
        found = _held_out(model, data, horizon)
    if json:
        record = _record(model, training)
        if found and horizon is not None:
            record |= {"horizon": horizon, "metrics": metric_record(found)}
        print(json_module.dumps(record, indent=2))
    else:
        _describe(model, training, _performance(model, found) if is_tested else [_UNTESTED])


def _record(model: Any, training: "PreparedTable") -> dict[str, Any]:
    outcome, names = training.data.outcome, training.encoding.feature_names
    classes, many = getattr(outcome, "classes", None), model.coef_.size > len(names)

    def by_class(values: Any) -> Any:
        if many:
            return dict(zip(map(str, model.classes_), values.tolist(), strict=True))
        return values.item()

    def by_column(values: Any) -> dict[str, Any]:
        columns = values.reshape(-1, len(names)).T
        return dict(zip(names, map(by_class, columns), strict=True))

    record = {
        "target": training.provenance.target,
        "task": outcome.task,
        "classes": None if classes is None else classes.tolist(),
        "n_rows": len(training.data),
        "intercept": by_class(model.intercept_),
        "coef": by_column(model.coef_),
        "prior_coef": by_column(model.prior_coef_),
    }
    if training.encoding.survival:
        record["survival"] = training.encoding.survival
    if getattr(model, "dispersion_", None) is not None:
        record["dispersion"] = model.dispersion_
    if getattr(model, "thresholds_", None) is not None:
        record["thresholds"] = model.thresholds_.tolist()
    if not hasattr(model, "posterior_"):
        record["prior_weights"] = model.prior_weights_
        if model.curves_:
            record |= {"bend_sizes": by_column(model.bend_sizes_), "pair_sizes": model.pair_sizes_}
        return record
    summary = model.summary().iloc[: len(names)]
    return record | {key: by_column(summary[key].to_numpy()) for key in ("sd", "lower", "upper")}


def _describe(model: Any, training: "PreparedTable", performance: list[str]) -> None:
    from robust_priors.report import wording

    data = training.data.settled()
    heading = data.outcome.heading(training.provenance.target, data.sampling.counts)
    heading += [*training.provenance.follow_up, *wording.role_summary(model)]
    for sentence in [*heading, *performance]:
        say(sentence)
    say()
    say(wording.coefficient_meaning(model))
    table = wording.model_table(model)
    show_table([*table.index.names, *table], table.reset_index().values, table.index.nlevels)
    say()
    for coding in training.encoding.codings:
        say(coding)
    for sentence in [
        *wording.dispersion_summary(model),
        *wording.curve_summary(model),
        *wording.hazard_cautions(model, data),
    ]:
        say(sentence)
    if shares := wording.prior_shares(model):
        say("Coefficients were pulled toward these priors, each with its share:")
        for share in shares:
            say(f"  {share}")
    if learned := wording.learned_priors(model):
        say(learned)


def _held_out(model: Any, data: "Data", horizon: float | None) -> "Validation | None":
    from robust_priors.evaluation.held_out import cross_predict

    held_out = cross_predict({"model": model}, data, model.random_state, horizon)
    return None if held_out is None else held_out.validation("model")


def _performance(model: Any, found: "Validation | None") -> list[str]:
    from robust_priors.report import performance

    if found is None:
        return ["The rows or groups are too few to test the model on some that it has not seen."]
    return [
        "On rows that it had not seen, in cross-validation:",
        *(f"  {sentence}" for sentence in performance.headline(found)),
        *performance.too_few_events(found, model.coef_.size),
    ]
