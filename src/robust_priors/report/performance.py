"""How well a model predicts, in the words of a clinical paper, for the terminal and the pages."""

from typing import Any

import numpy as np
import pandas as pd

from robust_priors._messages import number
from robust_priors.evaluation.validation import Validation

# Each metric's name, and how to read it.
METRICS = {
    "auc": (
        "C-statistic",
        "How often a row with the outcome gets a higher risk than one without it; also called the "
        "AUC. 0.5 is chance and 1 is perfect.",
    ),
    "c_index": (
        "Harrell's C",
        "How often, of two rows, the one with the earlier event gets the higher risk. 0.5 is "
        "chance and 1 is perfect.",
    ),
    "r2": ("R-squared", "The share of the outcome's variance that is explained. 1 is perfect."),
    "rmse": ("Typical error", "The root of the mean squared miss, in the outcome's units."),
    "calibration_slope": (
        "Calibration slope",
        "1 is ideal. Below 1 the predictions are too extreme, and above 1 too cautious.",
    ),
    "calibration_intercept": (
        "Calibration intercept",
        "0 is ideal. Below 0 the predictions are too high on average, and above 0 too low.",
    ),
    "observed_over_expected": (
        "Observed over expected",
        "What happened in all, divided by what was predicted. 1 is ideal.",
    ),
    "brier": ("Brier score", "The mean squared miss of the probabilities. Lower is better."),
    "log_loss": ("Log loss", "A penalty that grows fast for confident mistakes. Lower is better."),
}
_HEADLINE = ("auc", "c_index", "r2", "calibration_slope", "observed_over_expected")
# The usual least numbers: to judge a model (Collins et al. 2016), and to fit each coefficient.
_EVENTS_TO_JUDGE, _EVENTS_PER_COEFFICIENT = 100, 10


def metric_table(found: Validation) -> pd.DataFrame:
    """Return each metric's name, value and interval, as text."""
    cells = [
        (_name(key, found), _figure(key, row["value"]), _interval(key, row))
        for key in METRICS
        if key in found.metrics.index
        for row in [found.metrics.loc[key]]
    ]
    return pd.DataFrame(cells, columns=["Measure", "Value", "95% interval"])


def explanations(found: Validation) -> list[tuple[str, str]]:
    """Return each metric's name, and how to read it."""
    return [(_name(key, found), METRICS[key][1]) for key in METRICS if key in found.metrics.index]


def headline(found: Validation) -> list[str]:
    """Give discrimination and calibration, a sentence each."""
    metrics, sentences = found.metrics.dropna(subset="value"), []
    for key in _HEADLINE:
        if key in metrics.index and not (key == "auc" and "c_index" in metrics.index):
            row = metrics.loc[key]
            interval = f" (95% interval {text})" if (text := _interval(key, row)) else ""
            sentence = f"{_name(key, found)} is {_figure(key, row['value'])}{interval}"
            sentences.append(f"{sentence}{_judgement(key, row)}.")
    return sentences


def too_few_events(found: Validation, n_coefficients: int = 0) -> list[str]:
    """Say if the rarer outcome is too rare to judge a model, or to fit `n_coefficients`."""
    if found.n_events is None:
        return []
    count, kind = found.n_events, "events"
    if "c_index" not in found.metrics.index and found.n_rows - count < count:
        count, kind = found.n_rows - count, "rows without the event"
    sentences = []
    judged, when = count, ""
    if found.n_events_by_horizon is not None:
        judged, when = found.n_events_by_horizon, f" by time {found.horizon:g}"
    if judged < _EVENTS_TO_JUDGE:
        sentences.append(
            f"With {judged} {kind}{when}, these figures are imprecise: about {_EVENTS_TO_JUDGE} "
            "are needed to judge a model."
        )
    if count < _EVENTS_PER_COEFFICIENT * n_coefficients:
        sentences.append(
            f"{count} {kind} are too few to estimate {n_coefficients} coefficients freely, which "
            f"takes about {_EVENTS_PER_COEFFICIENT * n_coefficients}. So they are shrunk, and can "
            "be far from the true effects."
        )
    return sentences


def _name(key: str, found: Validation) -> str:
    by_horizon = found.horizon is not None and key not in {"c_index", "calibration_slope"}
    return METRICS[key][0] + (f" by time {found.horizon:g}" if by_horizon else "")


def _figure(key: str, value: float) -> str:
    if np.isnan(value):
        return "not estimable"
    return number(value) if key in {"rmse", "brier", "log_loss"} else f"{value:.2f}"


def _interval(key: str, row: Any) -> str:
    ends = row[["lower", "upper"]]
    return "" if ends.isna().any() else " to ".join(_figure(key, end) for end in ends)


def _judgement(key: str, row: Any) -> str:
    """Interpret an interval that leaves no doubt, or that leaves all of it."""
    chance = {"auc": 0.5, "c_index": 0.5, "r2": 0.0}.get(key)
    if chance is not None:
        return ": not clearly better than chance" if row["lower"] <= chance else ""
    low, high = ("extreme", "cautious") if key == "calibration_slope" else ("high", "low")
    if row["upper"] < 1 or row["lower"] > 1:
        return f": the predictions are too {low if row['upper'] < 1 else high}"
    return ", where 1 is ideal"
