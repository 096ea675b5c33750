"""From some rows of a sample to their problem."""

from robust_priors._typing import Indices
from robust_priors.solvers.design import Design, weighted_design
from robust_priors.solvers.gram_totals import GramTotals
from robust_priors.solvers.least_squares import LeastSquares
from robust_priors.solvers.problem import Problem
from robust_priors.solvers.sample import Sample


class Poser:
    """Poses a sample's problem on subsets of its rows, sharing the work that they share.

    If it is given `designs`, it keeps each one there, uncompressed, for other responses to use.
    """

    def __init__(
        self, sample: Sample, n_folds: int = 0, n_jobs: int | None = None,
        designs: dict[bytes, Design] | None = None,
    ) -> None:  # fmt: skip
        self.sample, self._designs = sample, designs
        subtracting = (
            designs is None and sample.loss.is_quadratic and GramTotals.pays_for(sample, n_folds)
        )
        self._totals = GramTotals(sample, n_jobs) if subtracting else None

    def problem(self, index: Indices) -> Problem:
        """Return the problem on the rows `index`."""
        if self._totals and (compressed := self._totals.problem(index)):
            return compressed
        if self._designs is None:
            return uncompressed_problem(self.sample, index)
        problem = uncompressed_problem(self.sample, index, self._designs.get(index.tobytes()))
        self._designs[index.tobytes()] = problem.design
        return problem


def uncompressed_problem(sample: Sample, index: Indices, design: Design | None = None) -> Problem:
    """Return the problem whose design has a row for each of `index`."""
    design = design or weighted_design(
        sample.X,
        index,
        sample.weights[index],
        centred=sample.fit_intercept,
        by_column=not sample.loss.is_quadratic,
    )
    if sample.loss.is_quadratic:
        return LeastSquares.of(design, sample, index)
    # Importing numba takes longer than most Gaussian fits do.
    from robust_priors.solvers.likelihood import Likelihood

    return Likelihood.of(design, sample, index)
