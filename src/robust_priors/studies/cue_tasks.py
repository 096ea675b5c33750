"""One split of Application I or II: logistic paths and heuristics on ternary cues."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robust_priors import priors
from robust_priors._typing import Floats, Indices
from robust_priors.estimators.classifier import PriorClassifier
from robust_priors.estimators.heuristics import TakeTheBestClassifier, TallyingClassifier
from robust_priors.evaluation.entropy import normalized_entropy
from robust_priors.losses.binomial import Binomial, log_expit
from robust_priors.selection.training import Plan, Training
from robust_priors.solvers.path import Stopping
from robust_priors.solvers.poser import Poser
from robust_priors.solvers.sample import Sample

_EVEN_STRETCHES = ((1e-5, 0.1), (0.2, 1), (2, 10), (20, 100), (200, 1000))
THETAS = np.concatenate(
    [
        [0],
        *(np.linspace(low, high, 5) for low, high in _EVEN_STRETCHES),
        *(np.geomspace(low, high, 5) for low, high in ((2e3, 1e6), (2e6, 1e12))),
        [1e15, 1e18, 1e21],
    ]
)
# Few rows are often separable, and then 0 has no solution. Each path's limit stands in for it.
_SOLVED_AT = np.maximum(THETAS, 1e-10)
PATHS = ("zero_prior", "tallying_prior", "take_the_best_prior", "permuted_ols_prior")
HEURISTICS = ("tallying", "take_the_best")
SCORES = (
    *("accuracy", "accuracy_by_sign", "log_loss", "entropy"),
    *("agrees_with_unpenalised", "agrees_with_tallying", "agrees_with_take_the_best"),
)
# The authors take a probability within 1e-8 of one half for a guess. In log odds, that is:
_GUESS = 4e-8
# Far finer than any score can tell.
_STOPPING = Stopping(tol=1e-4)


@dataclass(frozen=True)
class CueTask:
    """Rows of ternary cues and their outcomes, 0 or 1.

    If `balanced`, each split first thins the larger class to the size of the smaller.
    """

    cues: Floats
    outcome: Floats
    n_train: int
    balanced: bool = False

    def score_paths(self, rng: np.random.Generator) -> Floats:
        """Return the `SCORES` of each of `PATHS` at all `THETAS`, and then of the `HEURISTICS`."""
        train, counts = self._split(rng)
        n_cues = self.cues.shape[1]
        permuted = priors.PermutedOLS(int(rng.integers(2**31)))
        plan = Plan(
            priors=[priors.Zero(), priors.Tallying(), priors.TakeTheBest(), permuted],
            directions=np.zeros((1, n_cues)), penalty_factor=np.ones(n_cues), l1_ratio=0.0,
            bounds=None, standardize=False, stopping=_STOPPING,
        )  # fmt: skip
        coef = Training.of(plan, self._poser, train).paths([_SOLVED_AT] * len(PATHS)).coef[:, 0]
        patterns, rows = self._patterns[0], (self.cues[train], self.outcome[train] > 0)
        votes = [
            heuristic.fit(*rows).predict_proba(patterns)[:, 1] - 0.5
            for heuristic in (TallyingClassifier(), TakeTheBestClassifier())
        ]
        # Single precision halves the time, and holds every sign and more digits than are shown.
        eta: Any = np.vstack([coef @ patterns.T, votes], dtype=np.float32)
        choices = _choices(eta)
        agreement = [(choices == choices[model]) @ counts.sum(axis=0) for model in (0, -2, -1)]
        entropy = np.append(normalized_entropy(coef), [np.nan] * len(votes))
        scores = np.column_stack([*_held_out_scores(eta, choices, counts), entropy, *agreement])
        # A heuristic gives no probabilities.
        scores[-len(votes) :, SCORES.index("log_loss")] = np.nan
        return scores

    def score_default(self, rng: np.random.Generator) -> Floats:
        """Return the first three `SCORES` of the package's default, on the same split."""
        train, counts = self._split(rng)
        model = PriorClassifier(fit_intercept=False).fit(self.cues[train], self.outcome[train] > 0)
        eta = model.coef_ @ self._patterns[0].T
        return np.concatenate(_held_out_scores(eta, _choices(eta), counts))

    def _split(self, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Return the training rows, and the test rows' shares by outcome and pattern."""
        _, cells, totals = self._patterns
        rows, unused = np.arange(len(cells)), np.arange(0)
        if self.balanced:
            smaller, larger = sorted((rows[self.outcome == k] for k in (0, 1)), key=len)
            kept, unused = np.split(rng.permutation(larger), [len(smaller)])
            rows = np.append(smaller, kept)
        train = rng.choice(rows, self.n_train, replace=False)
        counts = totals - np.bincount(cells[np.append(train, unused)], minlength=len(totals))
        return train, (counts / counts.sum()).reshape(2, -1).astype(np.float32)

    @cached_property
    def _patterns(self) -> tuple[Floats, Indices, Indices]:
        """The distinct rows; each row's cell of outcome by pattern; and the cells' counts.

        Without an intercept a row and its mirror image score alike, so they share a pattern.
        """
        leading = self.cues[np.arange(len(self.cues)), (self.cues != 0).argmax(axis=1)]
        flipped = leading < 0
        upright = np.where(flipped[:, None], 0 - self.cues, self.cues)
        keys = (upright + 1) @ 3.0 ** np.arange(upright.shape[1])
        _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
        cells = ((self.outcome > 0) != flipped) * len(first) + pattern
        return upright[first], cells, np.bincount(cells, minlength=2 * len(first))

    @cached_property
    def _poser(self) -> Poser:
        n_rows = len(self.cues)
        return Poser(
            Sample(
                self.cues, Binomial(self.outcome[None], np.ones(n_rows)), np.zeros((1, n_rows)),
                fit_intercept=False, n_observations=n_rows,
            )
        )  # fmt: skip


def _choices(eta: Floats) -> np.ndarray:
    """Return -1, +1, or 0 for a guess, by the authors' rule."""
    return (eta > _GUESS).view(np.int8) - (eta < -_GUESS).view(np.int8)


def _held_out_scores(eta: Floats, choices: np.ndarray, counts: Floats) -> list[Floats]:
    negative, positive = counts
    lead = (positive - negative) / 2
    # A positive outcome's deviance exceeds a negative one's by -2 eta.
    log_loss = -log_expit(-eta) @ (negative + positive) - eta @ positive
    return [0.5 + choices @ lead, 0.5 + np.sign(eta) @ lead, log_loss]
