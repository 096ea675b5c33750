"""From the flags about a table to the rows and columns that a command fits."""

from pathlib import Path

from robust_priors._messages import notify
from robust_priors.cli.options import Question, Reading
from robust_priors.tables.cells import Cells
from robust_priors.tables.conventions import Conventions
from robust_priors.tables.learning import Mentions
from robust_priors.tables.usable import ColumnUse, Selection, usable_part


def read_cells(path: Path, question: Question, reading: Reading) -> Cells:
    """Read the table that holds the target."""
    stated = Conventions(categorical=question.categorical or (), **vars(reading))
    return stated.read(path, [question.target])


def select(cells: Cells, question: Question, mentions: Mentions) -> Selection:
    """Leave out, aloud, what cannot be used. A column that a flag or prior names always stays."""
    roles = question.event, question.strata, question.offset, question.exposure
    use = ColumnUse(
        target=question.target,
        required=list(filter(None, roles)),
        sample_weight=question.sample_weight,
        groups=question.groups,
        drop=question.drop or (),
        keep=[*mentions.levels(list(cells.table.cells.columns)), *(question.categorical or ())],
        missing=question.missing,
    )
    selection = usable_part(cells, use)
    if selection.groups and not question.groups:
        notify(
            f"Left out column {selection.groups!r}, which looks like an identifier. Its "
            "values are the groups: each one's rows are held out together."
        )
    return selection
