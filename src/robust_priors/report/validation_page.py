"""The report of `validate`, and the part on performance that the report of `fit` shares."""

from collections.abc import Mapping
from typing import Any

from robust_priors.evaluation.validation import Validation
from robust_priors.report import page, performance
from robust_priors.report.held_out_plots import calibration_pictures, decision_picture
from robust_priors.report.provenance import Provenance


def validation_page(found: Validation, provenance: Provenance, sample: str) -> str:
    """Return the page. `sample` is a sentence about the rows."""
    return page.render(
        "validation.html",
        data=provenance,
        sample=sample,
        judged=performance_section(found, {"This model": found}),
    )


def performance_section(
    found: Validation, plotted: Mapping[str, Validation], n_coefficients: int = 0
) -> dict[str, Any]:
    """Return what the templates `headline.html` and `performance.html` show as `judged`."""
    return {
        "headline": performance.headline(found),
        "cautions": performance.too_few_events(found, n_coefficients),
        "table": page.grid(performance.metric_table(found), n_labels=1),
        "explanations": performance.explanations(found),
        "horizon": found.horizon,
        "of_risks": found.calibration is not None and "lower" in found.calibration,
        "calibration": [
            p for name, each in plotted.items() for p in calibration_pictures(each, name)
        ],
        "decisions": decision_picture(found),
    }
