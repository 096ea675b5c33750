"""From the flags about a table to the rows and columns that a command fits."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from robust_priors._messages import notify
from robust_priors.cli.options import Question, Reading
from robust_priors.tables.cells import Cells
from robust_priors.tables.conventions import Conventions
from robust_priors.tables.survival import Recording, SurvivalOptions, read_recording
from robust_priors.tables.usable import ColumnUse, Selection, usable_part


def read_cells(path: Path, question: Question, reading: Reading) -> Cells:
    """Read the table that holds the target."""
    stated = Conventions(categorical=question.categorical or (), **vars(reading))
    return stated.read(path, [question.target])


def column_use(question: Question, keep: Sequence[str]) -> ColumnUse:
    """Say what the flags have the columns do. Those to `keep` predict, whatever they look like."""
    return ColumnUse(
        target=question.target,
        required=list(filter(None, [question.strata, question.offset, question.exposure])),
        sample_weight=question.sample_weight,
        groups=question.groups,
        drop=question.drop or (),
        keep=[*keep, *(question.categorical or ())],
        missing=question.missing,
    )


def with_recording(
    cells: Cells, question: Question, use: ColumnUse, earlier: Mapping[str, Any] | None = None
) -> tuple[Cells, Recording | None, ColumnUse]:
    """Settle how any follow-up is recorded. An `earlier` model answers what the flags leave."""
    if not question.event:
        return cells, None, use
    stated = SurvivalOptions(
        event=question.event,
        entry=question.entry,
        since=question.since,
        positive=question.positive,
        censored=question.censored or (),
    )
    return read_recording(cells, stated.continuing(earlier or {}, cells, question.target), use)


def select(cells: Cells, use: ColumnUse) -> Selection:
    """Leave out, aloud, what cannot be used."""
    selection = usable_part(cells, use)
    if selection.groups and not use.groups:
        notify(
            f"Left out column {selection.groups!r}, which looks like an identifier. Its "
            "values are the groups: each one's rows are held out together."
        )
    return selection
