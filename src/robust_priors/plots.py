"""Plots. Each draws on the matplotlib axes that it is given, or on new ones, and returns them."""

from robust_priors.report.effect_plots import plot_effects
from robust_priors.report.model_plots import (
    plot_learning_curves,
    plot_loss,
    plot_path,
    plot_weights,
)
from robust_priors.report.posterior_plots import plot_posterior, plot_predictive

__all__ = [
    "plot_effects",
    "plot_learning_curves",
    "plot_loss",
    "plot_path",
    "plot_posterior",
    "plot_predictive",
    "plot_weights",
]
