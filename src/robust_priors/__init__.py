"""Regression that shrinks toward a sensible prior instead of zero.

Names load on first use, so importing the package costs almost nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robust_priors import plots as plots
    from robust_priors import priors as priors
    from robust_priors._messages import InputError as InputError
    from robust_priors._messages import RangeWarning as RangeWarning
    from robust_priors.batch.bids import bids_betas as bids_betas
    from robust_priors.estimators.base import SeparationWarning as SeparationWarning
    from robust_priors.estimators.bayesian import BayesianClassifier as BayesianClassifier
    from robust_priors.estimators.bayesian import BayesianRegressor as BayesianRegressor
    from robust_priors.estimators.bayesian_base import MixingWarning as MixingWarning
    from robust_priors.estimators.classifier import PriorClassifier as PriorClassifier
    from robust_priors.estimators.heuristics import MedianSplit as MedianSplit
    from robust_priors.estimators.heuristics import TakeTheBestClassifier as TakeTheBestClassifier
    from robust_priors.estimators.heuristics import TallyingClassifier as TallyingClassifier
    from robust_priors.estimators.proportionality import (
        proportional_hazards as proportional_hazards,
    )
    from robust_priors.estimators.regressor import PriorRegressor as PriorRegressor
    from robust_priors.estimators.splitting import ObjectKFold as ObjectKFold
    from robust_priors.estimators.survival import PriorCox as PriorCox
    from robust_priors.evaluation.entropy import normalized_entropy as normalized_entropy
    from robust_priors.evaluation.held_out import hold_out as hold_out
    from robust_priors.evaluation.learning_curves import compare as compare
    from robust_priors.evaluation.pairs import paired_comparisons as paired_comparisons
    from robust_priors.evaluation.stability import stability as stability
    from robust_priors.evaluation.summary import summarize as summarize
    from robust_priors.evaluation.summary import verdict as verdict
    from robust_priors.evaluation.validation import validate as validate
    from robust_priors.io.models import load as load
    from robust_priors.io.models import save as save
    from robust_priors.report.calculator import calculator as calculator
    from robust_priors.report.fit_page import fit_report as fit_report
    from robust_priors.tables.interface import read_table as read_table

__version__ = "0.2.0"

_SUBMODULES = ("plots", "priors")
_HOMES = {
    "BayesianClassifier": "estimators.bayesian",
    "BayesianRegressor": "estimators.bayesian",
    "InputError": "_messages",
    "MedianSplit": "estimators.heuristics",
    "MixingWarning": "estimators.bayesian_base",
    "ObjectKFold": "estimators.splitting",
    "PriorClassifier": "estimators.classifier",
    "PriorCox": "estimators.survival",
    "PriorRegressor": "estimators.regressor",
    "RangeWarning": "_messages",
    "SeparationWarning": "estimators.base",
    "TakeTheBestClassifier": "estimators.heuristics",
    "TallyingClassifier": "estimators.heuristics",
    "bids_betas": "batch.bids",
    "calculator": "report.calculator",
    "compare": "evaluation.learning_curves",
    "fit_report": "report.fit_page",
    "hold_out": "evaluation.held_out",
    "load": "io.models",
    "normalized_entropy": "evaluation.entropy",
    "paired_comparisons": "evaluation.pairs",
    "proportional_hazards": "estimators.proportionality",
    "read_table": "tables.interface",
    "save": "io.models",
    "stability": "evaluation.stability",
    "summarize": "evaluation.summary",
    "validate": "evaluation.validation",
    "verdict": "evaluation.summary",
}
__all__ = sorted([*_HOMES, *_SUBMODULES])  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
