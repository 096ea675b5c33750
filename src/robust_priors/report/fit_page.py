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
from robust_priors.report.held_out_plots import calibration_bins, plot_agreement, plot_calibration
from robust_priors.report.model_plots import plot_weights
from robust_priors.report.provenance import Provenance

_OURS = "fitted"
# A page with more classes than this plots the first ones only.
_MOST_CLASSES = 6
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
    "deviance": ("Deviance", "The misfit by this kind of model's own measure. Lower is better."),
    "c_index": (
        "C-index",
        "How often, of two rows of the same part, the one with the earlier event has the higher "
        "risk. 0.5 is chance and 1 is perfect.",
    ),
    "mse": ("Squared error", "The mean of the squared misses. Lower is better."),
    "rmse": ("Typical error", "The square root of that, in the units of the target."),
    "mae": ("Average miss", "The mean distance between prediction and truth. Lower is better."),
    "log_loss": ("Log loss", "A penalty that grows fast for confident mistakes. Lower is better."),
    "brier": ("Brier score", "The mean squared miss of the probabilities. Lower is better."),
    "auc": (
        "AUC",
        "How often a row with the outcome ranks above a row of the same part without it. "
        "0.5 is chance and 1 is perfect.",
    ),
    "accuracy": ("Accuracy", "The share of rows whose most probable class was the true one."),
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
        settings=_changed_settings(model),
        shares=wording.prior_shares(model),
        meaning=wording.coefficient_meaning(model),
        coefficients=_coefficients(model),
        weight_plots=_weight_plots(model, rows.X),
        ratio=wording.ratio_name(model),
        dispersion=wording.dispersion_summary(model),
        survival=rows.y.ndim > 1,
        curves=wording.curve_summary(model),
        effect_plots=_effect_plots(model, rows.X) if getattr(model, "curves_", None) else [],
        given=given,
        side_by_side=given and _side_by_side(model, others, rows, names),
        test=held_out and _test_results(held_out, names, classes),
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
    table = wording.coefficient_table(model).rename(columns={"difference": "moved by"})
    table = wording.with_ratios(table, model)
    return page.grid(table.reset_index().rename(columns=str.capitalize))


def _side_by_side(
    model: Any, others: Mapping[str, Any], rows: Rows, names: Mapping[str, str]
) -> page.Grid:
    models = {key: rows.fit(others[key]) for key in (PUBLISHED, RECALIBRATED)} | {_OURS: model}
    columns = {names[k]: wording.coefficient_table(m)["fitted"].values for k, m in models.items()}
    index = wording.coefficient_table(model).index
    table = pd.DataFrame(columns, index.set_names([name.capitalize() for name in index.names]))
    return page.grid(table.reset_index())


def _plotted_classes(model: Any) -> list[Any]:
    return list(model.classes_[:_MOST_CLASSES]) if len(np.atleast_2d(model.coef_)) > 1 else [None]


def _weight_plots(model: Any, X: Any) -> list[page.Picture]:
    pictures = []
    for label in _plotted_classes(model):
        figure = page.new_figure(5.6, 1.2 + 0.28 * min(X.shape[1], MOST_BARS))
        plot_weights(model, figure.subplots(), class_label=label, X=X)
        if label is not None:
            figure.suptitle(short_label(label))
        pictures.append(page.picture(figure, "Each column's prior and fitted coefficient"))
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


def _test_results(held_out: HeldOut, names: dict[str, str], classes: list[str]) -> dict[str, Any]:
    order = [key for key in (PUBLISHED, RECALIBRATED) if key in held_out.predictions] + [_OURS]
    scored = order + [key for key in held_out.predictions if key not in order]
    scores = pd.DataFrame({names[key]: held_out.scores(key) for key in scored})
    metrics = {key: _METRICS[key] for key in _METRICS if key in scores.index}
    table = scores.loc[list(metrics)].rename(lambda key: metrics[key][0]).T
    rows, loss = held_out.rows, "error (log loss)" if classes else "squared error"
    loss = "error (deviance)" if "deviance" in metrics else loss
    return {
        "n_rows": int(rows.weights.sum()) if rows.weight_kind == "counts" else len(rows.y),
        "grouped": rows.groups is not None,
        "n_folds": held_out.folds.max() + 1,
        "scores": page.grid(table.reset_index(names="Model")),
        "metrics": metrics.values(),
        "verdicts": [_verdict(held_out, key, loss) for key in held_out.predictions if key != _OURS],
        "plots": [
            plot for key in order for plot in _prediction_plots(held_out, key, names[key], classes)
        ],
    }


def _verdict(held_out: HeldOut, rival: str, loss: str) -> str:
    gain, error = held_out.gain(_OURS, rival)
    judgement = "Not clearly different from"
    if abs(gain) > _CLEAR * error:
        judgement = "Better than" if gain > 0 else "Worse than"
    remedy = " Fit again with --smooth --interactions."
    remedy *= rival == CURVED and judgement == "Worse than"
    return (
        f"{judgement} {_RIVAL_PHRASES[rival]}: its {loss} is {abs(gain):.0%} "
        f"{'lower' if gain >= 0 else 'higher'}, give or take {_CLEAR * error:.0%}.{remedy}"
    )


def _prediction_plots(
    held_out: HeldOut, key: str, name: str, classes: list[str]
) -> list[page.Picture]:
    predicted, rows = held_out.predictions[key], held_out.rows
    if rows.y.ndim > 1:
        return []
    shown = list(enumerate(classes))[1:] if len(classes) == 2 else list(enumerate(classes))
    pictures = []
    for position, label in shown[:_MOST_CLASSES] or [(0, "")]:
        figure = page.new_figure(2.7, 2.8)
        ax = figure.subplots()
        if classes:
            chance, happened = predicted[:, position], 1.0 * (rows.y == position)
            counted = rows.weight_kind == "counts"
            plot_calibration(ax, calibration_bins(chance, happened, rows.weights, counted=counted))
        else:
            plot_agreement(ax, predicted, rows.y)
        title = f"{name}: {label}" if len(classes) > 2 else name
        ax.set_title(short_label(title))
        pictures.append(page.picture(figure, f"{title}: what was observed against predictions"))
    return pictures
