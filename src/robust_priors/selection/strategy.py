"""How one fit goes about its work. This is chosen once, and no later stage tests a size again."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from robust_priors._typing import Floats
from robust_priors.rules import RULES
from robust_priors.selection.folds import Folds
from robust_priors.selection.training import Plan
from robust_priors.solvers.sample import Sample

Select: TypeAlias = Literal["min", "1se", "average"]
Route: TypeAlias = Literal["folds", "race", "batch"]

# Stored cells from which a fit takes long enough to show its progress.
_LONG_FIT = 3_000_000
# Below this many cells, the many small factorisations of curves are slower on BLAS's threads.
_THREADED_CELLS = 500_000
# The forms that bend have about this many columns for each of the table's.
_CURVED_WIDTH = 10
# From this many rows to a column, a large table's folds are quicker to get from Gram matrices.
_TALL = 20
# A held-out loss is uncertain in its second or third digit, so costly folds need not give seven.
# A last Newton step gains another digit, but coordinate descent takes none. And a measurement's
# noise can be a small share of its spread, to which the gap is relative.
_LOOSER, _LOOSER_DESCENT, _LOOSER_GAUSSIAN = 1000.0, 100.0, 10.0


class Wishes(NamedTuple):
    """What the user asks of the search."""

    thetas: Floats | None  # None gives each prior a grid scaled to the data
    select: Select
    n_jobs: int | None = None


@dataclass(frozen=True)
class Strategy:
    """The folds, the user's wishes, and what follows from those and the table's shape."""

    folds: Folds
    wishes: Wishes
    route: Route
    fold_looseness: float  # by how much a fold's tolerance exceeds that of the fit on all rows
    shows_progress: bool
    one_blas_thread: bool

    @classmethod
    def of(
        cls, sample: Sample, plan: Plan, folds: Folds, wishes: Wishes, *, curved: bool
    ) -> "Strategy":
        """Choose it. Only an average over the default grids takes any shortcut."""
        (n_rows, n_columns), loss = sample.X.shape, sample.loss
        cells, gaussian = n_rows * n_columns, loss.is_quadratic
        large = cells * (_CURVED_WIDTH if curved else 1) >= RULES.large_table
        usual = wishes.thetas is None and wishes.select == "average" and plan.is_ridge
        costly = usual and cells * (1 if gaussian else len(loss.y)) >= RULES.large_table
        route: Route = "folds"
        if usual and not curved and _has_closed_form(sample, plan):
            whole = folds.dealt and folds.longest <= RULES.rows_left_out_together
            if whole or (folds.random and not (large and n_rows >= _TALL * n_columns)):
                route = "batch"
        elif costly and folds.random and not curved:
            # A race pays where each theta takes a solve of its own.
            route = "folds" if gaussian and not sample.is_sparse else "race"
        looseness = _LOOSER_DESCENT if sample.is_sparse and not plan.is_ridge else _LOOSER
        looseness = _LOOSER_GAUSSIAN if gaussian and plan.is_ridge else looseness
        return cls(
            folds,
            wishes,
            route,
            fold_looseness=looseness if large else 1.0,
            shows_progress=sample.X.size >= _LONG_FIT,
            one_blas_thread=curved and cells < _THREADED_CELLS,
        )


def default_fold_count(shape: tuple[int, int], *, averaging: bool) -> int:
    """Return the number of folds for a table of this shape."""
    if not averaging or shape[0] * shape[1] < RULES.large_table:
        return RULES.folds
    return RULES.folds_of_many_rows if shape[0] >= RULES.many_rows else RULES.folds_of_a_large_table


def _has_closed_form(sample: Sample, plan: Plan) -> bool:
    """Tell whether one factorisation of all rows gives every fold's predictions."""
    # Filling gaps from all rows would allow it too, but predicts up to 9% worse from 20 rows.
    complete = sample.fit_intercept and not sample.is_sparse and sample.with_gaps is None
    return sample.loss.is_quadratic and complete and plan.penalises_every_column
