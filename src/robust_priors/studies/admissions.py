"""Haines's comparison of frequentist and Bayesian ridge and lasso on graduate admissions."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from robust_priors._typing import Floats
from robust_priors.estimators.bayesian import BayesianRegressor
from robust_priors.estimators.regressor import PriorRegressor
from robust_priors.report.page import new_figure
from robust_priors.report.posterior_plots import plot_predictive
from robust_priors.studies.datasets import read_admissions
from robust_priors.studies.findings import Claim, Findings
from robust_priors.studies.repetition import Repetition

_N_TRAIN = 20
# The article's lambdas for glmnet, as thetas.
_THETAS = _N_TRAIN * np.geomspace(1e3, 1e-2, 51)
# The test correlations in the article, which gives two digits.
_PUBLISHED = {
    "least squares": 0.76, "ridge": 0.89, "lasso": 0.89,
    "Bayesian ridge": 0.88, "Bayesian lasso": 0.89,
}  # fmt: skip
_MARGIN = 0.01
_LEVEL = 0.95


def admissions(path: Path, repetition: Repetition) -> Findings:
    """Train on the first 20 applicants, and test on the rest."""
    table = read_admissions(path)
    scaled = ((table - table[:_N_TRAIN].mean()) / table[:_N_TRAIN].std()).to_numpy()
    train, test = np.split(scaled, [_N_TRAIN])
    X, y = test[:, :-1], test[:, -1]
    models = _models(repetition.random_state, X.shape[1])
    for model in models.values():
        model.fit(train[:, :-1], train[:, -1])
    results = pd.DataFrame(
        [{"model": name} | _scores(name, model, X, y) for name, model in models.items()]
    )
    bayesian = {name: model for name, model in models.items() if name.startswith("Bayesian")}
    draws = pd.DataFrame(
        {name: _correlation_draws(model, X, y) for name, model in bayesian.items()}
    )
    figures = {
        "admissions": (
            _predictions_figure(models, X, y, draws),
            "Predictions for the test rows, in the training rows' standard deviations, and the "
            "test correlation of each posterior draw of the coefficients.",
        ),
        "admissions_intervals": (_intervals_figure(bayesian, X, y), "Predictive intervals."),
    }
    method = (
        f"What is an applicant's chance of admission? Seven predictors, {_N_TRAIN} training rows "
        f"and {len(y)} test rows. Ridge and lasso choose theta by cross-validation."
    )
    tables = {"admissions": results, "admissions_correlation_draws": draws}
    claims = _claims(results.set_index("model"), len(y))
    return Findings("Graduate admissions", method, claims, results, tables, figures)


def _models(seed: int, n_columns: int) -> dict[str, Any]:
    plain: dict[str, Any] = {"fit_intercept": False, "random_state": seed}
    tuned: dict[str, Any] = plain | {"theta": _THETAS, "select": "min"}
    return {
        "least squares": PriorRegressor("zero", theta=0, **plain),
        "ridge": PriorRegressor("zero", **tuned),
        "lasso": PriorRegressor("zero", l1_ratio=1.0, **tuned),
        "Bayesian ridge": BayesianRegressor(standardize=False, **plain),
        "Bayesian lasso": BayesianRegressor(shrinkage="lasso", standardize=False, **plain),
        "equal weights": PriorRegressor(np.full(n_columns, 1 / n_columns), theta=np.inf, **plain),
        "default": PriorRegressor(random_state=seed),
    }


def _scores(name: str, model: Any, X: Floats, y: Floats) -> dict[str, float]:
    predicted = model.predict(X)
    scores = {
        "correlation": np.corrcoef(predicted, y)[0, 1],
        "published": _PUBLISHED.get(name, np.nan),
        "rmse": np.sqrt(np.mean(np.square(predicted - y))),
    }
    if hasattr(model, "posterior_"):
        lower, upper = model.predict_interval(X, _LEVEL).T
        scores["coverage"] = np.mean((lower < y) & (y < upper))
    return scores


def _correlation_draws(model: Any, X: Floats, y: Floats) -> Floats:
    predicted = model.posterior_["coef"].reshape(-1, X.shape[1]) @ (X - X.mean(axis=0)).T
    return predicted @ (y - y.mean()) / (len(y) * predicted.std(axis=1) * y.std())


def _claims(results: pd.DataFrame, n_test: int) -> list[Claim]:
    found, coverage = results["correlation"], results["coverage"].max()
    penalised = found[list(_PUBLISHED)[1:]]
    return [
        *(
            Claim(
                f"The test correlation of {name} is {value:.2f}.",
                f"It is {found[name]:.3f}.",
                abs(found[name] - value) <= _MARGIN,
            )
            for name, value in _PUBLISHED.items()
        ),
        Claim(
            "With so few rows, every penalised model predicts better than least squares.",
            f"The worst has {penalised.min():.3f} against {found['least squares']:.3f}. Equal "
            f"weights, with no fitting at all, have {found['equal weights']:.3f}.",
            penalised.min() > found["least squares"],
        ),
        Claim(
            "The Bayesian predictive intervals cover the test rows.",
            f"The 95% intervals cover {round(coverage * n_test)} of {n_test}. More than 95% means "
            "that they are too wide, not that they are calibrated.",
            coverage >= _LEVEL,
        ),
    ]


def _predictions_figure(
    models: dict[str, Any], X: Floats, y: Floats, draws: pd.DataFrame
) -> Figure:
    figure = new_figure(9.6, 5.2)
    *panels, last = figure.subplots(2, 4).flat
    for ax, (name, model) in zip(panels, models.items(), strict=True):
        predicted = model.predict(X)
        ax.sharex(panels[0])
        ax.sharey(panels[0])
        ax.axline((0, 0), slope=1, color="0.6", lw=0.8)
        ax.plot(predicted, y, ".", ms=2.5, color="#0072B2")
        ax.set_title(f"{name}, r = {np.corrcoef(predicted, y)[0, 1]:.2f}", fontsize=10)
        ax.set(xlabel="predicted", ylabel="observed")
    edges = np.linspace(draws.quantile(0.005).min(), draws.max(axis=None), 40)
    for (name, values), colour in zip(draws.items(), ("#0072B2", "#D55E00"), strict=True):
        last.hist(values, edges, histtype="step", color=colour, label=str(name).split()[1])
    last.set(xlabel="test correlation", ylabel="draws")
    last.set_title("posterior of r", fontsize=10)
    last.legend(frameon=False, loc="upper left")
    return figure


def _intervals_figure(models: dict[str, Any], X: Floats, y: Floats) -> Figure:
    figure = new_figure(9.6, 3.8)
    for ax, (name, model) in zip(figure.subplots(1, 2, sharey=True), models.items(), strict=True):
        plot_predictive(model, X, y, ax, level=_LEVEL).text(
            0.02, 0.92, name, transform=ax.transAxes
        )
    return figure
