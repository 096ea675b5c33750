"""What a page tells about the table behind it."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Provenance:
    """Where a model's rows came from, and what was done to them on the way."""

    source: str
    target: str
    n_rows: int
    notices: Sequence[str] = ()  # what was dropped, left out or imputed
    prior_files: Sequence[str] = ()
    follow_up: Sequence[str] = ()  # what the statuses, times and entries were taken for
    is_file: bool = True  # or else a table in Python, whose rows count from 0
