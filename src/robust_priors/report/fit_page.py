"""The report of `fit`: the model, its rows, and how well it predicts beside its rivals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robust_priors.evaluation.held_out import HeldOut, hold_out
from robust_priors.evaluation.lineup import (
    BASELINE,
    CURVED,
    NO_PREDICTORS,
    PUBLISHED,
    RECALIBRATED,
    STRAIGHT,
    given_coefficients,
    rivals,
)
from robust_priors.evaluation.rows import Rows, trying_out
from robust_priors.report import page, wording
from robust_priors.report.axes import MOST_BARS, short_label
from robust_priors.report.effect_plots import plot_effects
from robust_priors.report.held_out_plots import MOST_CLASSES
from robust_priors.report.model_plots import plot_weights
from robust_priors.report.provenance import Provenance
from robust_priors.report.validation_page import performance_section

_OURS = "fitted"
# A difference of more standard errors than this is unlikely to be chance.
_CLEAR = 2
# With more rows, trying curves unasked would take many times as long as the rest of the page.
_MOST_ROWS_TO_CURVE = 100_000

_RIVAL_NAMES = {
    PUBLISHED: "Published",
    RECALIBRATED: "Recalibrated",
    CURVED: "With curves",
    STRAIGHT: "Without curves",
    BASELINE: "Ridge",
    NO_PREDICTORS: "No predictors",
}
_RIVAL_PHRASES = {
    PUBLISHED: "the published score",
    RECALIBRATED: "the recalibrated score",
    CURVED: "the same model with curves and interactions",
    STRAIGHT: "the same model with straight lines only",
    BASELINE: "ordinary ridge regression",
    NO_PREDICTORS: "using no predictors",
}
_METRICS = {
    "auc": "C-statistic",
    "c_index": "Harrell's C",
    "deviance": "Error (deviance)",
    "mse": "Squared error",
    "rmse": "Typical error",
    "mae": "Average miss",
    "log_loss": "Error (log loss)",
    "brier": "Brier score",
    "accuracy": "Accuracy",
}


def fit_page(model: Any, rows: Rows, provenance: Provenance) -> str:
    """Return the page for a model that was fitted to `rows`, which it tests anew."""
    classes = [str(label) for label in getattr(model, "classes_", ())]
    rows, others = rows.counted(bool(classes)), rivals(model)
    if len(rows.y) > _MOST_ROWS_TO_CURVE:
        others.pop(CURVED, None)
    held_out = hold_out({_OURS: model} | others, rows, model.random_state)
    given = given_coefficients(model.prior)
    names = {_OURS: "Updated" if given else "This model"} | _RIVAL_NAMES
    return page.render(
        "fit.html",
        data=provenance,
        rows=rows,
        classes=dict(zip(classes, np.bincount(rows.y), strict=True)) if classes else {},
        sample=wording.sample_summary(rows.as_read_by(model), classes),
        learned=wording.learned_priors(model),
        settings=_changed_settings(model),
        shares=wording.prior_shares(model),
        meaning=wording.coefficient_meaning(model),
        coefficients=_coefficients(model),
        weight_plots=_weight_plots(model, rows.X, with_prior=bool(given)),
        ratio=wording.ratio_name(model),
        dispersion=wording.dispersion_summary(model),
        survival=rows.y.ndim > 1,
        curves=wording.curve_summary(model),
        effect_plots=_effect_plots(model, rows.X) if getattr(model, "curves_", None) else [],
        given=given,
        side_by_side=given and _side_by_side(model, others, rows, names),
        test=held_out and _test_results(held_out, names),
        judged=held_out and _performance(held_out, names, classes, model.coef_.size),
    )


def _changed_settings(model: Any) -> dict[str, Any]:
    """Return the arguments that differ from their defaults and that the page tells nowhere else."""
    defaults = type(model)().get_params(deep=False)
    return {
        name: value
        for name, value in model.get_params(deep=False).items()
        if name not in {"prior", "missing", "n_jobs"} and value != defaults[name]
    }


def _coefficients(model: Any) -> page.Grid:
    table = wording.model_table(model)
    named = table.reset_index().rename(columns=str.capitalize)
    return page.grid(named, n_labels=table.index.nlevels)


def _side_by_side(
    model: Any, others: Mapping[str, Any], rows: Rows, names: Mapping[str, str]
) -> page.Grid:
    models = {key: rows.fit(others[key]) for key in (PUBLISHED, RECALIBRATED)} | {_OURS: model}
    columns = {
        names[key]: wording.coefficient_table(each)["fitted"].values for key, each in models.items()
    }
    index = wording.coefficient_table(model).index
    table = pd.DataFrame(columns, index.set_names([name.capitalize() for name in index.names]))
    return page.grid(table.reset_index())


def _plotted_classes(model: Any) -> list[Any]:
    return list(model.classes_[:MOST_CLASSES]) if len(np.atleast_2d(model.coef_)) > 1 else [None]


def _weight_plots(model: Any, X: Any, *, with_prior: bool) -> list[page.Picture]:
    pictures = []
    for label in _plotted_classes(model):
        figure = page.new_figure(5.6, 1.2 + 0.28 * min(X.shape[1], MOST_BARS))
        plot_weights(model, figure.subplots(), class_label=label, X=X, with_prior=with_prior)
        if label is not None:
            figure.suptitle(short_label(label))
        pictures.append(page.picture(figure, "Each column's coefficient"))
    return pictures


def _effect_plots(model: Any, X: Any) -> list[page.Picture]:
    pictures = []
    for label in _plotted_classes(model):
        with trying_out():
            axes = plot_effects(model, X, page.new_figure(), class_label=label)
        figure: Any = axes[0].figure
        if label is not None:
            figure.suptitle(short_label(label))
        pictures.append(page.picture(figure, "Each column's effect, in its own units"))
    return pictures


def _versions(held_out: HeldOut) -> list[str]:
    return [key for key in (PUBLISHED, RECALIBRATED) if key in held_out.predictions] + [_OURS]


def _performance(
    held_out: HeldOut, names: dict[str, str], classes: list[str], n_coefficients: int
) -> dict[str, Any]:
    found = {names[key]: held_out.validation(key, classes) for key in _versions(held_out)}
    return performance_section(found[names[_OURS]], found, n_coefficients)


def _test_results(held_out: HeldOut, names: dict[str, str]) -> dict[str, Any]:
    scored = dict.fromkeys([*_versions(held_out), *held_out.predictions])
    scores = pd.DataFrame({names[key]: held_out.scores(key) for key in scored})
    table = scores.loc[[key for key in _METRICS if key in scores.index]].rename(_METRICS).T
    rows = held_out.rows
    return {
        "n_rows": int(rows.weights.sum()) if rows.weight_kind == "counts" else len(rows.y),
        "grouped": rows.groups is not None,
        "n_folds": held_out.folds.max() + 1,
        "scores": page.grid(table.reset_index(names="Model")),
        "verdicts": [_verdict(held_out, key) for key in held_out.predictions if key != _OURS],
    }


def _verdict(held_out: HeldOut, rival: str) -> str:
    gain, error = held_out.gain(_OURS, rival)
    judgement = "Not clearly different from"
    if abs(gain) > _CLEAR * error:
        judgement = "Better than" if gain > 0 else "Worse than"
    remedy = " Fit again with --smooth --interactions."
    remedy *= rival == CURVED and judgement == "Worse than"
    best, worst = _change(gain + _CLEAR * error), _change(gain - _CLEAR * error)
    return (
        f"{judgement} {_RIVAL_PHRASES[rival]}: its prediction error was {_change(gain)}, and could "
        f"be anywhere from {best} to {worst}.{remedy}"
    )


def _change(gain: float) -> str:
    return f"{abs(min(gain, 1)):.0%} {'lower' if gain >= 0 else 'higher'}"
