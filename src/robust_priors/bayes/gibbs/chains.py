"""Choosing a sweep for the data's shape, and running chains of it on threads."""

import gc
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.linalg

from robust_priors._parallel import parallel_map
from robust_priors._progress import with_progress
from robust_priors._typing import Floats
from robust_priors.bayes.gibbs import gaussian, logistic
from robust_priors.bayes.gibbs.block import Workspace
from robust_priors.bayes.gibbs.state import SIGMA, TAU, K, Prior, State, Trace
from robust_priors.bayes.model import INTERCEPT_SPREAD, Belief, Schedule, Shrinkage
from robust_priors.bayes.spectrum import Spectrum

# Draws to discard. Where rows abound, a chain finds the posterior within a few dozen.
_WARM_UP, _WARM_UP_TALL = 200, 100
# Multiply-adds between returns to Python, where Ctrl-C is heard: a few tenths of a second.
_CHUNK_COST = 3e9
_CHUNKS_WITHOUT_BAR = 4
# Where mixing can be slow, sweeps are repeated up to this cost between draws.
_DRAW_COST = 4e5
# Rows to a column, from which sigma mixes without the coefficients integrated out...
_TALL_GAUSSIAN = 2
# ...and from which a classifier's principal axes are as good as independent.
_TALL_LOGISTIC = 10
# Up to this many columns, a Gram matrix costs less than the augmentation does.
_FEW_COLUMNS = 16
# Down to this ratio of singular values, one row can be moved without disturbing the others.
_INDEPENDENT_ROWS = 1e-8


@dataclass(frozen=True)
class _Chain:
    rng: np.random.Generator
    state: State
    work: Workspace


@dataclass(frozen=True)
class _Sampler:
    """A compiled sweep, with what all of its chains share."""

    sweep: Callable[..., None]
    data: gaussian.GaussianData | logistic.LogisticData
    belief: Belief
    gram_size: int

    def start(self, rng: np.random.Generator, response: Floats, sigma: float) -> _Chain:
        """Start at scales that differ between chains, so that R-hat can show a failure to meet."""
        columns, n_shrunk = self.data.columns, len(self.belief.pattern)
        pattern = np.zeros(len(columns))
        pattern[:n_shrunk] = self.belief.pattern
        pattern[:n_shrunk][self.belief.unsigned & (rng.random(n_shrunk) < 0.5)] *= -1
        # Coefficients of this size move the linear predictor by about sigma.
        squares = np.square(columns[:n_shrunk]).sum()
        size = sigma * np.sqrt(len(response) / squares) if squares else 1.0
        scales = np.exp(rng.uniform(-1, 1, 3)) * [size, sigma, size * self.belief.has_k]
        spread = np.where(np.arange(len(columns)) < n_shrunk, scales[TAU], INTERCEPT_SPREAD)
        weights = np.full(len(response), scales[SIGMA] ** -2)
        residual = response - scales[K] * pattern @ columns
        state = State(scales, np.zeros(len(columns)), spread, pattern, weights, residual)
        return _Chain(rng, state, Workspace.blank(self.gram_size, len(response), len(columns)))

    def advance(self, n_draws: int, chain: _Chain) -> Trace:
        """Run one chain on, in place."""
        belief = self.belief
        prior = Prior(int(belief.shrinkage), len(belief.pattern), belief.has_k)
        unsigned = None if self.plain else belief.unsigned
        trace = Trace.blank(n_draws * self.thinning, len(self.data.columns))
        self.sweep(chain.rng, self.data, prior, unsigned, chain.state, chain.work, trace)
        return trace

    def compile(self, chain: _Chain) -> None:
        """Compile the sweep, or load it. Collecting numba's garbage meanwhile would slow that."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            self.advance(0, chain)
        finally:
            if collecting:
                gc.enable()

    @property
    def plain(self) -> bool:
        """Whether the model has neither a sampled centre nor a horseshoe."""
        return not self.belief.has_k and self.belief.shrinkage is not Shrinkage.HORSESHOE

    @property
    def cost(self) -> int:
        """Roughly the multiply-adds of one sweep, a random draw counting as several hundred."""
        n_columns, n_rows = self.data.columns.shape
        return n_rows * n_columns * (self.gram_size + 20) + 1000 * (n_rows + n_columns + 20)

    @property
    def thinning(self) -> int:
        """The number of sweeps to a draw."""
        if self.plain and self.sweep is gaussian.sweep_tall:
            return 1
        return max(int(_DRAW_COST / self.cost), 1)


def sample_gaussian(spectrum: Spectrum, belief: Belief, schedule: Schedule) -> dict[str, Floats]:
    """Return draws of `coef` less the fixed centre and of the scales, and the mean `centre`."""
    rows = np.ascontiguousarray(spectrum.singular[:, None] * spectrum.axes)
    data = gaussian.GaussianData(
        rows.T.copy(), rows, spectrum.leftover_squares, float(spectrum.count)
    )
    tall = spectrum.count >= _TALL_GAUSSIAN * rows.shape[1]
    sweep = gaussian.sweep_tall if tall else gaussian.sweep_wide
    sampler = _Sampler(sweep, data, belief, rows.shape[tall])
    squares = spectrum.response @ spectrum.response + spectrum.leftover_squares
    sigma = float(np.sqrt(squares / spectrum.count))
    chains = [sampler.start(rng, spectrum.response, sigma) for rng in _generators(schedule)]
    for chain in chains if tall else ():
        chain.work.gram[:] = rows.T @ rows
    return _run(sampler, chains, schedule)


def sample_logistic(
    X: Floats, y: Floats, belief: Belief, schedule: Schedule, *, fit_intercept: bool
) -> dict[str, Floats]:
    """Return what `sample_gaussian` does, with `intercept` in place of sigma."""
    sampler = _logistic_sampler(X, y, belief, fit_intercept)
    chains = [sampler.start(rng, np.zeros(len(y)), 1.0) for rng in _generators(schedule)]
    draws, n_shrunk = _run(sampler, chains, schedule), X.shape[1]
    del draws["sigma"]
    return draws | {
        "intercept": draws["coef"][:, :, n_shrunk:].sum(axis=2),
        "coef": draws["coef"][:, :, :n_shrunk].copy(),
        "centre": draws["centre"][:n_shrunk],
    }


def _logistic_sampler(X: Floats, y: Floats, belief: Belief, fit_intercept: bool) -> _Sampler:
    rows = np.ascontiguousarray(np.column_stack([X, np.ones((len(X), int(fit_intercept)))]))
    n_rows, n_columns = rows.shape
    data = partial(logistic.LogisticData, rows.T.copy(), rows, 2 * y - 1, X @ belief.centre)
    no_lines, no_images = np.empty((0, n_columns)), np.empty((0, n_rows))
    # The horseshoe pins some coefficients so tightly that no fixed direction could move.
    mobile = belief.shrinkage is not Shrinkage.HORSESHOE
    if n_rows <= n_columns:
        inverse, rank = scipy.linalg.pinv(rows, rtol=_INDEPENDENT_ROWS, return_rank=True)
        lines = inverse.T.copy() if mobile and rank == n_rows else no_lines
        return _Sampler(logistic.sweep_wide, data(lines, no_images), belief, n_rows)
    if mobile and _FEW_COLUMNS < n_columns <= n_rows / _TALL_LOGISTIC:
        axes = np.eye(n_columns)
        axes[: X.shape[1], : X.shape[1]] = np.linalg.eigh(X.T @ X)[1].T
        return _Sampler(logistic.sweep_tall, data(axes, axes @ rows.T), belief, 0)
    return _Sampler(logistic.sweep_block, data(no_lines, no_images), belief, n_columns)


def _generators(schedule: Schedule) -> list[np.random.Generator]:
    return np.random.default_rng(schedule.seed).spawn(schedule.chains)


def _run(sampler: _Sampler, chains: list[_Chain], schedule: Schedule) -> dict[str, Floats]:
    """Warm the chains up and collect their draws, a chunk at a time."""
    n_columns = len(sampler.data.columns)
    scales = np.empty((schedule.chains, schedule.draws, 3))
    coef, centre = np.empty((schedule.chains, schedule.draws, n_columns)), np.zeros(n_columns)
    sampler.compile(chains[0])
    length = int(_CHUNK_COST / (sampler.cost * sampler.thinning * schedule.chains))
    warm_up = _WARM_UP_TALL if sampler.sweep is logistic.sweep_tall else _WARM_UP
    for chunk in _chunks(warm_up, schedule.draws, max(length, 1)):
        traces = parallel_map(partial(sampler.advance, len(chunk)), chains, schedule.n_jobs)
        for index, trace in enumerate(traces):
            if chunk.start >= 0:
                scales[index, chunk.start : chunk.stop] = trace.scales[:: sampler.thinning]
                coef[index, chunk.start : chunk.stop] = trace.coef[:: sampler.thinning]
                centre += trace.centre_total / (schedule.chains * schedule.draws * sampler.thinning)
    named = {"sigma": SIGMA, "tau": TAU} | ({"k": K} if sampler.belief.has_k else {})
    draws = {name: scales[:, :, position].copy() for name, position in named.items()}
    return draws | {"coef": coef, "centre": centre}


def _chunks(warm_up: int, n_draws: int, length: int) -> Iterable[range]:
    """Split the draws into runs of at most `length`. Those of the warm-up count up to 0."""
    chunks = [
        phase[start : start + length]
        for phase in (range(-warm_up, 0), range(n_draws))
        for start in range(0, len(phase), length)
    ]
    if len(chunks) <= _CHUNKS_WITHOUT_BAR:
        return chunks
    return with_progress(chunks, len(chunks), "Sampling")
