"""A form of the table, with the priors that are fitted to it. Each fold learns both anew."""

from dataclasses import replace
from typing import Any

import numpy as np

from robust_priors._caching import cached_property
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.selection.folds import Split
from robust_priors.selection.held_out import HeldOutRows
from robust_priors.selection.strategy import Strategy
from robust_priors.selection.training import Plan, Training
from robust_priors.solvers.poser import Poser
from robust_priors.solvers.sample import Sample, filled, observed_means


class Candidate:
    """The columns as they are, with any gaps filled. Subclasses transform them further.

    A transform keeps the table's columns first, and may add others after them.
    """

    name = ""  # it goes before the names of the priors
    is_curved = False
    belief = 1.0  # beside other candidates
    # If the slacks are learned standard deviations, the theta at which they hold; see `grid_of`.
    learned_theta: float | None = None

    def __init__(self, sample: Sample, plan: Plan, strategy: Strategy) -> None:
        self.sample, self.plan, self.strategy = sample, plan, strategy

    def learn(self, train: Indices) -> Training:
        """Learn the transform on the rows `train`. The result learns each centre and slack."""
        poser, sample = self.poser, self.sample
        if sample.with_gaps is not None and len(train) < len(sample.weights):
            means = observed_means(sample.with_gaps[train], sample.weights[train])
            poser = Poser(replace(sample, X=filled(sample.with_gaps, means)))
        return Training.of(self.plan, poser, train)

    def learn_whole(self) -> Training:
        """Learn on all rows."""
        return self.learn(np.arange(len(self.sample.weights)))

    def hold_out(self, split: Split, scored: Flags) -> HeldOutRows:
        """Learn on a split's training rows, ready to score the others."""
        return HeldOutRows(self.learn(split[0]), split[1], scored)

    def curves(self, coef: Floats) -> Any:
        """Return what some coefficients of the fit on all rows add to the straight lines."""
        raise NotImplementedError

    @cached_property
    def poser(self) -> Poser:
        """It shares what it can between the folds."""
        strategy = self.strategy
        if strategy.route == "batch":
            return Poser(self.sample, designs={})
        return Poser(self.sample, len(strategy.folds.splits), strategy.wishes.n_jobs)
