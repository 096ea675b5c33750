"""The curves of an earlier model, as part of a prior.

What they add to the earlier model's straight lines becomes one more column for each linear
predictor. The prior gives it a coefficient of 1, which the rows can move like any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from robust_priors._messages import InputError
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.curves.basis import Basis
from robust_priors.curves.terms import Curves
from robust_priors.priors import Fixed, Prior, with_each_score
from robust_priors.selection.training import Plan, padded


@dataclass(frozen=True)
class EarlierCurves:
    """A saved model's curves, with the names of its columns."""

    curves: Curves
    names: list[str]
    positions: Indices | None = None  # of those in a new table; -1 for one that it lacks

    @property
    def is_needed(self) -> Flags:
        """Mark the columns without which the curves cannot be worked out."""
        needed = np.count_nonzero(self.curves.squash, axis=0) > 0
        needed[self.curves.bent] = needed[self.curves.pairs.ravel()] = True
        return needed

    def among(self, names: Sequence[str]) -> "EarlierCurves":
        """Find the columns among those of a new table."""
        known = {name: position for position, name in enumerate(names)}
        positions = np.array([known.get(name, -1) for name in self.names])
        if (lacking := self.is_needed & (positions < 0)).any():
            raise InputError(
                f"The prior's curves need the column {self.names[lacking.argmax()]!r}. Spell it as "
                "in the prior's own table, and keep that table's reference levels."
            )
        return replace(self, positions=positions)

    def placed_in(self, basis: Basis) -> Curves:
        """Return the curves on a new table's basis, whose columns keep their earlier functions."""
        assert self.positions is not None
        old, positions = self.curves, self.positions
        kept = np.flatnonzero((self.is_needed | old.basis.smooth) & (positions >= 0))
        if (stuck := kept[basis.bendable[positions[kept]] & ~old.basis.smooth[kept]]).size:
            raise InputError(
                f"The prior multiplies {self.names[stuck[0]]!r} as it is with another column, so "
                "it cannot get a curve now. Leave it out of the smooth columns."
            )
        arrays = {field.name: getattr(basis, field.name).copy() for field in fields(Basis)}
        for name, values in arrays.items():
            values[..., positions[kept]] = getattr(old.basis, name)[..., kept]
        squash = np.zeros((len(old.squash), len(basis.sd)))
        squash[:, positions[kept]] = old.squash[:, kept]
        pairs = np.sort(positions[old.pairs], axis=0)
        return Curves(
            Basis(**arrays), squash, positions[old.bent], old.cosines, pairs, old.products
        )


def earlier_curves(plan: Plan) -> EarlierCurves | None:
    """Return the curves that the priors bring along, if any do."""
    found = [p.curves for p in plan.priors if isinstance(p, Fixed) and p.curves is not None]
    if any(each.curves is not found[0].curves for each in found):
        raise InputError("Only one of the priors can be a model with curves.")
    return found[0] if found else None


def with_their_columns(plan: Plan, n_added: int) -> Plan:
    """Return the plan for a table that ends in the earlier curves' columns."""
    width = plan.directions.shape[1] + n_added

    def widened(score: Fixed) -> Prior:
        added = np.eye(n_added) * (score.curves is not None)
        se = None if score.se is None else padded(score.se, width, np.nan)
        return replace(score, coef=np.hstack([score.coef, added]), se=se)

    priors = [with_each_score(prior, widened) for prior in plan.priors]
    return replace(plan.widened(width), priors=priors)


def inherited(own: Curves, earlier: Curves, coef: Floats) -> Curves:
    """Add to a fit's `own` curves the multiples of the `earlier` ones that its `coef` end in."""
    n_columns = len(earlier.basis.sd)
    multiples = coef[:, n_columns : n_columns + len(coef)]
    return replace(own, basis=earlier.basis, squash=own.squash[:, :n_columns]) + earlier.mixed(
        multiples
    )
