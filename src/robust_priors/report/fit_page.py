"""The report of `fit`: the model, its rows, and how well it predicts beside its rivals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, argument, check_choice, in_command
from robust_priors.estimators.data import Data
from robust_priors.estimators.predictors import encoding_of, feature_names, reads_tables
from robust_priors.evaluation.held_out import HeldOut, cross_predict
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
from robust_priors.evaluation.refitting import read_study, refit, trying_out, with_dispersion
from robust_priors.evaluation.validation import Validation
from robust_priors.report import page, wording
from robust_priors.report.axes import MOST_BARS, short_label
from robust_priors.report.effect_plots import plot_effects
from robust_priors.report.held_out_plots import MOST_CLASSES
from robust_priors.report.model_plots import plot_weights
from robust_priors.report.provenance import Provenance
from robust_priors.report.validation_page import performance_section

_OURS = "fitted"
_EARLIER_VERSIONS = (PUBLISHED, RECALIBRATED)
# A difference of more standard errors than this is unlikely to be chance.
_CLEAR = 2
# With more rows, trying curves unasked would take many times as long as the rest of the page. A
# row of a Cox model costs about four times as much as another's.
_MOST_ROWS_TO_CURVE, _MOST_SURVIVAL_ROWS_TO_CURVE = 100_000, 25_000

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


def fit_report(model: Any, X: Any, y: Any, horizon: float | None = None, **roles: Any) -> str:
    """Return the HTML page of ``fit --report``: a model, and its test on held-out rows.

    Parameters
    ----------
    model : estimator of this package that has coefficients
        If it is not fitted yet, a copy is.
    X, y
        The rows of its fit.
    horizon : float, optional
        For survival, the time by which risks are judged. By default, the median time of the events.
    **roles
        Any `sample_weight`, `offset`, `groups` or `strata` that `fit` was given as arrays.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from robust_priors import PriorRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> "R-squared is" in fit_report(PriorRegressor().fit(X[:40], y[:40]), X[:40], y[:40])
    True
    """
    if not (reads_tables(model) and hasattr(model, "prior")):
        raise InputError(
            f"fit_report takes one of our linear models, not a {type(model).__name__}."
        )
    for role in roles:
        check_choice("A role", role, ["sample_weight", "offset", "groups", "strata"])
    data = read_study(model, X, y, roles)
    if not hasattr(model, "coef_"):
        model = refit(model, data)
    elif data.columns.names != feature_names(model):
        raise InputError("X has other columns or levels than the model. Give the rows of its fit.")
    name = encoding_of(model).target or getattr(y, "name", None) or "y"
    said = wording.follow_up_summary(data.outcome)
    source = Provenance("the given table", str(name), len(data), model.notices_, (), said, False)
    return fit_page(model, data, source, horizon)[0]


@dataclass(frozen=True)
class _EventAlone:
    """A recipe for a rival of which only the hazards are scored, so it needs no competing cause."""

    model: Any

    def _fitted_to(self, data: Any) -> Any:
        return refit(self.model, replace(data, outcome=data.outcome.of_cause(1)))


def fit_page(
    model: Any, data: Data, provenance: Provenance, horizon: float | None = None
) -> tuple[str, Validation | None]:
    """Return the page for a model that was fitted to `data`, and its test on held-out rows."""
    header, competing = data.columns.table_names, bool(getattr(model, "competing_", None))
    data, others = with_dispersion(model, data.settled()), rivals(model, header)
    most = _MOST_SURVIVAL_ROWS_TO_CURVE if data.outcome.task == "survival" else _MOST_ROWS_TO_CURVE
    if len(data) > most or not isinstance(data.X, np.ndarray):
        others.pop(CURVED, None)
    if competing:
        others |= {k: _EventAlone(v) for k, v in others.items() if k not in _EARLIER_VERSIONS}
    held_out = cross_predict({_OURS: model} | others, data, model.random_state, horizon)
    found = {key: held_out.validation(key) for key in _versions(held_out)} if held_out else {}
    given = given_coefficients(model.prior, header)
    names = {_OURS: "Updated" if given else "This model"} | _RIVAL_NAMES
    # What the page says in a place of its own is not repeated among the notices.
    cautions = wording.hazard_cautions(model, data)
    notices = [
        each for each in provenance.notices if each not in {*cautions, *provenance.follow_up}
    ]
    text = page.render(
        "fit.html",
        data=replace(provenance, notices=notices),
        cautions=cautions,
        competing=competing,
        outcome=data.outcome,
        is_horizon_given=horizon is not None,
        weighted="sample_weight" in data.roles,
        sample=data.outcome.summary(data.sampling.counts),
        roles=wording.role_summary(model),
        codings=encoding_of(model).codings,
        learned=wording.learned_priors(model),
        settings=_changed_settings(model),
        shares=wording.prior_shares(model),
        meaning=wording.coefficient_meaning(model),
        coefficients=_coefficients(model),
        weight_plots=_weight_plots(model, data, with_prior=bool(given)),
        ratio=wording.ratio_name(model),
        dispersion=wording.dispersion_summary(model),
        curves=wording.curve_summary(model),
        effect_plots=_effect_plots(model, data) if getattr(model, "curves_", None) else [],
        given=given,
        side_by_side=given and _side_by_side(model, others, data, names),
        test=held_out and _test_results(held_out, names),
        judged=found
        and performance_section(
            found[_OURS], {names[key]: each for key, each in found.items()}, model.coef_.size
        ),
    )
    return text, found.get(_OURS)


def _changed_settings(model: Any) -> dict[str, Any]:
    """Return the arguments that differ from their defaults and that the page tells nowhere else."""
    defaults = type(model)().get_params(deep=False)
    return {
        name: value
        for name, value in model.get_params(deep=False).items()
        if name not in {"prior", "missing", "n_jobs", "event", "censored"}
        and repr(value) != repr(defaults[name])
    }


def _coefficients(model: Any) -> page.Grid:
    table = wording.model_table(model)
    named = table.reset_index().rename(columns=str.capitalize)
    return page.grid(named, n_labels=table.index.nlevels)


def _side_by_side(
    model: Any, others: Mapping[str, Any], data: Data, names: Mapping[str, str]
) -> page.Grid:
    with trying_out():
        models = {key: refit(others[key], data) for key in _EARLIER_VERSIONS}
    models[_OURS] = model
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
        figure = page.new_figure(5.6, 1.2 + 0.28 * min(X.columns.count, MOST_BARS))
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
    return [key for key in _EARLIER_VERSIONS if key in held_out.predictions] + [_OURS]


def _test_results(held_out: HeldOut, names: dict[str, str]) -> dict[str, Any]:
    scored = dict.fromkeys([*_versions(held_out), *held_out.predictions])
    scores = pd.DataFrame({names[key]: held_out.scores(key) for key in scored})
    table = scores.loc[[key for key in _METRICS if key in scores.index]].rename(_METRICS).T
    return {
        "n_rows": round(held_out.data.sampling.counts.sum()),
        "grouped": held_out.data.clusters is not None,
        "n_folds": held_out.folds.max() + 1,
        "scores": page.grid(table.reset_index(names="Model")),
        "verdicts": [_verdict(held_out, key) for key in held_out.predictions if key != _OURS],
    }


def _verdict(held_out: HeldOut, rival: str) -> str:
    gain, error = held_out.gain(_OURS, rival)
    judgement = "Not clearly different from"
    if abs(gain) > _CLEAR * error:
        judgement = "Better than" if gain > 0 else "Worse than"
    curves = (in_command(" ") or ", ").join(argument(n, True) for n in ("smooth", "interactions"))
    remedy = f" Fit again with {curves}."
    remedy *= rival == CURVED and judgement == "Worse than"
    best, worst = _change(gain + _CLEAR * error), _change(gain - _CLEAR * error)
    return (
        f"{judgement} {_RIVAL_PHRASES[rival]}: its prediction error was {_change(gain)}, and could "
        f"be anywhere from {best} to {worst}.{remedy}"
    )


def _change(gain: float) -> str:
    return f"{abs(min(gain, 1)):.0%} {'lower' if gain >= 0 else 'higher'}"
