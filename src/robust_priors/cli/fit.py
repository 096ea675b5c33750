"""robust-priors fit."""

import json as json_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robust_priors._progress import progress_bar
from robust_priors.cli.options import Question, Reading, Switch, TablePath
from robust_priors.cli.terminal import say, show_table
from robust_priors.cli.tuning import Tuning

if TYPE_CHECKING:
    from robust_priors.cli.training import Training
    from robust_priors.evaluation.rows import Rows

# Testing takes ten more fits, which on a larger table are no longer done at once.
_MOST_CELLS_TO_TEST = 20_000


def fit(
    table: TablePath,
    /,
    *,
    question: Question,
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
    out
        Save the model to this file, for predict or as a later prior.
    report
        Write an HTML page that explains the model and tests it on held-out rows.
    json
        Print the result as JSON.
    """
    from robust_priors.cli.outcome import report_overdispersion
    from robust_priors.cli.training import prepare
    from robust_priors.io.atomic import check_outputs, write_text

    check_outputs([out, report], [table, *question.prior_files])
    training = prepare(table, question, reading, tuning.named)
    # Imported here so that a table is read, and perhaps refused, before scikit-learn loads.
    from robust_priors.evaluation.rows import trying_out

    rows = training.rows
    with progress_bar("Fitting"):
        model = rows.fit(tuning.estimator(training))
    if training.target.classes is not None:
        model.classes_ = training.target.classes[model.classes_]
    if training.strata:
        model.strata_name_ = training.strata
    if training.target.family == "poisson":
        with trying_out():
            report_overdispersion(rows.y, model.predict(rows.X), rows.weights)
    # The slow report comes first, so that an interruption leaves both earlier files as a pair.
    if report:
        from robust_priors.report.fit_page import fit_page

        write_text(report, fit_page(model, rows, training.provenance))
    if out:
        from robust_priors.io.models import save

        save(model, out)
    if json:
        print(json_module.dumps(_record(model, training), indent=2))
    else:
        _describe(model, training)


def _record(model: Any, training: "Training") -> dict[str, Any]:
    classes = training.target.classes
    many = model.coef_.size > training.X.shape[1]

    def by_class(values: Any) -> Any:
        if many:
            return dict(zip(map(str, model.classes_), values.tolist(), strict=True))
        return values.item()

    def by_column(values: Any) -> dict[str, Any]:
        columns = values.reshape(-1, training.X.shape[1]).T
        return dict(zip(training.X.encoding.feature_names, map(by_class, columns), strict=True))

    record = {
        "target": training.target.name,
        "task": training.task,
        "classes": None if classes is None else model.classes_.tolist(),
        "n_rows": len(training.X),
        "intercept": by_class(model.intercept_),
        "coef": by_column(model.coef_),
        "prior_coef": by_column(model.prior_coef_),
    }
    if getattr(model, "dispersion_", None) is not None:
        record["dispersion"] = model.dispersion_
    if getattr(model, "thresholds_", None) is not None:
        record["thresholds"] = model.thresholds_.tolist()
    if not hasattr(model, "posterior_"):
        record["prior_weights"] = model.prior_weights_
        if model.curves_:
            record |= {"bend_sizes": by_column(model.bend_sizes_), "pair_sizes": model.pair_sizes_}
        return record
    summary = model.summary().iloc[: training.X.shape[1]]
    return record | {key: by_column(summary[key].to_numpy()) for key in ("sd", "lower", "upper")}


def _describe(model: Any, training: "Training") -> None:
    from robust_priors.report import wording

    classes = getattr(model, "classes_", ())
    rows = training.rows.counted(len(classes) > 0)
    events = f", with {rows.y[:, 1].sum():,.0f} events" if training.task == "survival" else ""
    task = "Cox regression" if events else training.task.capitalize()
    say(f"{task} of {training.target.name!r} on {len(training.X):,} rows{events}.")
    if len(classes):
        say(wording.sample_summary(rows.as_read_by(model), classes))
    for sentence in _performance(model, rows):
        say(sentence)
    say()
    say(wording.coefficient_meaning(model))
    table = wording.model_table(model)
    show_table([*table.index.names, *table], table.reset_index().values, table.index.nlevels)
    say()
    for coding in training.provenance.codings:
        say(coding)
    for sentence in [*wording.dispersion_summary(model), *wording.curve_summary(model)]:
        say(sentence)
    if shares := wording.prior_shares(model):
        say("Coefficients were pulled toward these priors, each with its share:")
        for share in shares:
            say(f"  {share}")
    if learned := wording.learned_priors(model):
        say(learned)


def _performance(model: Any, rows: "Rows") -> list[str]:
    from robust_priors.evaluation.held_out import hold_out
    from robust_priors.report import performance

    if len(rows.y) * model.coef_.size > _MOST_CELLS_TO_TEST:
        return ["Add --report to test the model on rows that it has not seen."]
    if (held_out := hold_out({"model": model}, rows, model.random_state)) is None:
        return ["The rows or groups are too few to test the model on some that it has not seen."]
    found = held_out.validation("model", getattr(model, "classes_", ()))
    return [
        "On rows that it had not seen, in cross-validation:",
        *(f"  {sentence}" for sentence in performance.headline(found)),
        *performance.too_few_events(found, model.coef_.size),
    ]
