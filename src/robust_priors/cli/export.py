"""robust-priors export."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from robust_priors.cli.terminal import say


def export(
    model: Path,
    /,
    *,
    out: Path,
    horizon: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
) -> None:
    """Write a saved model as a calculator: one HTML page that needs no network.

    Example: `robust-priors export model.json --out calculator.html`

    Parameters
    ----------
    model
        A file that fit --out wrote.
    out
        The page to write.
    horizon
        For a Cox model, the only times to offer. By default the user types any time, so the page
        holds the whole baseline hazard, which steps at the times of the training events.
    """
    from robust_priors.io.atomic import check_outputs, write_text
    from robust_priors.io.models import load
    from robust_priors.report.calculator import calculator

    check_outputs([out], [model])
    write_text(out, calculator(load(model), horizon))
    say(f"Wrote {out}.")
