"""The report of `compare`: learning curves, and the scores behind them."""

import pandas as pd

from robust_priors.evaluation.summary import HIGHER_IS_BETTER, METRIC_NAMES, verdict
from robust_priors.report import page, wording
from robust_priors.report.model_plots import plot_learning_curves
from robust_priors.report.provenance import Provenance


def compare_page(results: pd.DataFrame, provenance: Provenance, *, paired: bool) -> str:
    """Return the page for what `compare` found."""
    sections = [
        {
            "metric": metric,
            "name": METRIC_NAMES[metric],
            "plot": _curves(results, metric),
            "scores": page.grid(table.rename(columns=str.capitalize), n_labels=1),
        }
        for metric, table in wording.score_tables(results, paired=paired).items()
    ]
    return page.render(
        "compare.html",
        higher_is_better=HIGHER_IS_BETTER,
        data=provenance,
        paired=paired,
        repeats=results["repeat"].nunique(),
        verdict=verdict(results),
        sections=sections,
        models={name: wording.MODELS[name] for name in results["model"].unique()},
    )


def _curves(results: pd.DataFrame, metric: str) -> page.Picture:
    figure = page.new_figure(7, 4.2)
    plot_learning_curves(results, figure.subplots(), metric=metric)
    return page.picture(figure, f"Each model's {METRIC_NAMES[metric]} by training size")
