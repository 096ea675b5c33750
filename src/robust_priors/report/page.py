"""Self-contained HTML pages: one file, with no script and nothing to fetch.

A page is a template in `templates/` that extends `base.html`. Everything is escaped, so a user's
text stays text. Plots and tables reach a template as `Picture` and `Grid`, which the `picture`
and `grid` macros of `base.html` show.
"""

import base64
import io
import warnings
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from robust_priors._messages import number as number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Twice a screen's nominal 96, so that plots stay sharp on dense displays and on paper.
_DOTS_PER_INCH = 192


@dataclass(frozen=True)
class Picture:
    """An image inside the page, and what it shows for a reader who cannot see it."""

    uri: str
    alt: str
    width: int  # CSS pixels


@dataclass(frozen=True)
class Grid:
    """A table's text, and for each column whether it holds numbers."""

    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]


def render(template: str, **context: Any) -> str:
    """Fill in a template of `templates/`, in which the filter `number` is available."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    return environment.get_template(template).render(version=version("robust-priors"), **context)


def new_figure(width: float = 6.4, height: float = 4.0) -> "Figure":
    """Return a figure, sized in inches, that needs no display and keeps its labels in view."""
    # Imported here so that a page without plots does not wait for matplotlib.
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")


def picture(figure: "Figure", alt: str) -> Picture:
    """Embed a figure as PNG."""
    image = io.BytesIO()
    with warnings.catch_warnings():
        # The page's tables spell out any name for which the plot's font lacks letters.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    uri = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
    return Picture(uri, alt, round(figure.get_figwidth() * _DOTS_PER_INCH / 2))


def grid(frame: pd.DataFrame, digits: int = 3, n_labels: int | None = None) -> Grid:
    """Show a frame without its index, with floats to `digits` significant digits.

    Columns of numbers align right. Give `n_labels` if numbers come as text: all columns but
    the first `n_labels` then do.

    Examples
    --------
    >>> grid(pd.DataFrame({"name": ["a", "b"], "value": [0.12345, None]}))
    Grid(header=['name', 'value'], rows=[['a', '0.123'], ['b', '']], numeric=[False, True])
    """
    rows = [[_cell(value, digits) for value in row] for row in frame.itertuples(index=False)]
    numeric = [
        dtype.kind in "iuf" if n_labels is None else position >= n_labels
        for position, dtype in enumerate(frame.dtypes)
    ]
    return Grid([str(name) for name in frame.columns], rows, numeric)


def _cell(value: Any, digits: int) -> str:
    if pd.isna(value):
        return ""
    return number(value, digits) if isinstance(value, float) else str(value)
