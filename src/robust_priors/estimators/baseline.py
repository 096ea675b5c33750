"""The baseline hazards of a survival model, and the risks that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.losses.spans import keys

# A stratum of more steps than this has them summed in blocks, over which no cause's cumulative
# hazard grows by more than that share. Each row would otherwise have to visit every event.
_MOST_EXACT_STEPS, _BLOCK_GROWTH = 1000, 0.015
# Rows times blocks that are worked on at once, so that they stay in cache.
_CHUNK_ENTRIES = 2**15
# A cumulative hazard of e to this power leaves no survivor, and its square is still finite.
_LARGEST_LOG_HAZARD = 300.0


class Jumps(NamedTuple):
    """What one cause's baseline hazard gains at each time when a stratum has such events."""

    strata: Indices
    times: Floats
    log_hazards: Floats


@dataclass(frozen=True)
class Baseline:
    """Cumulative hazards of a row whose linear predictors are 0, as step functions of time.

    Attributes
    ----------
    starts : ndarray of shape (n_strata + 1,)
        Stratum `s` has the steps from `starts[s]` up to but not including `starts[s + 1]`.
    times : ndarray of shape (n_steps,)
        The times at which a stratum had an event of any kind, rising within each stratum.
    log_hazards : ndarray of shape (n_causes, n_steps)
        The logarithm of each cause's cumulative hazard from that time on, the event's first. It is
        minus infinity before the stratum's first such event.
    last_times : ndarray of shape (n_strata,)
        The end of each stratum's follow-up.
    """

    starts: Indices
    times: Floats
    log_hazards: Floats
    last_times: Floats

    @classmethod
    def of(cls, causes: Sequence[Jumps], last_times: Floats) -> "Baseline":
        """Accumulate the jumps of all causes on one set of steps."""
        own = [keys(jumps.strata, jumps.times) for jumps in causes]
        steps = np.unique(np.concatenate(own))
        sums = np.full((len(causes), len(steps)), -np.inf)
        for row, places, jumps in zip(sums, own, causes, strict=True):
            row[steps.searchsorted(places)] = jumps.log_hazards
        starts = steps.real.searchsorted(np.arange(len(last_times) + 1))
        return cls(starts, steps.imag.copy(), _accumulated(sums, steps.real), last_times)

    def log_hazards_at(self, strata: Indices, times: Floats) -> Floats:
        """Return each cause's log cumulative hazard; the two arguments are broadcast together."""
        return self._padded[:, self._places(strata, times)]

    def survival(self, eta: Floats, strata: Indices, times: Floats, entry: Floats | None) -> Floats:
        """Return the chance of no event of any kind after `entry`: (rows, times).

        `eta` is (causes, rows), and `times` (rows, times).
        """
        return np.exp(-self._hazards(eta, strata, times, entry).sum(axis=0))

    def risk(self, eta: Floats, strata: Indices, times: Floats, entry: Floats | None) -> Floats:
        """Return the cumulative incidence of the first cause, likewise."""
        of_any_kind = -np.expm1(-self._hazards(eta, strata, times, entry).sum(axis=0))
        if len(eta) == 1 or not times.size:
            return of_any_kind
        begins = self._heads[strata] if entry is None else self._places(strata, entry)
        ends = np.maximum(self._places(strata[:, None], times), begins[:, None])
        is_bound = self._block_bounds()
        is_bound[ends] = True
        bounds, curves = np.flatnonzero(is_bound), _Curves.of(self)
        firsts = bounds.searchsorted(begins, side="right") - 1
        widths = bounds.searchsorted(ends.max(axis=1), side="right") - firsts
        strides = np.empty(0, np.intp) if entry is None else self._strides()
        rates = np.exp(np.minimum(eta + curves.log_units[:, strata], _LARGEST_LOG_HAZARD))
        risks, length = np.empty(times.shape), _CHUNK_ENTRIES // (widths.max() + len(strides)) + 1
        for rows in (slice(start, start + length) for start in range(0, len(risks), length)):
            places = bounds.take(firsts[rows, None] + np.arange(widths[rows].max()), mode="clip")
            if strides.size:
                places = np.sort(np.hstack([places, begins[rows, None] + strides]), axis=1)
            places = places.clip(begins[rows, None], ends[rows].max(axis=1, keepdims=True))
            incidence = curves.incidence(rates[:, rows, None], places)
            # Lifting each row above the one before lets a single search serve them all.
            lifts = np.arange(len(places))[:, None] * len(is_bound)
            risks[rows] = incidence.take((places + lifts).ravel().searchsorted(ends[rows] + lifts))
        return risks.clip(0, of_any_kind)

    @property
    def _heads(self) -> Indices:
        """Where each stratum begins in `_padded`."""
        return self.starts[:-1] + np.arange(len(self.last_times))

    @property
    def _padded(self) -> Floats:
        """The log hazards, with one more step before each stratum for when it has none yet."""
        return np.insert(self.log_hazards, self.starts[:-1], -np.inf, axis=1)

    def _places(self, strata: Indices, times: Floats) -> Indices:
        """Return the steps of `_padded` that hold at some times."""
        own = keys(np.arange(len(self.last_times)).repeat(np.diff(self.starts)), self.times)
        return own.searchsorted(keys(strata, times), side="right") + strata

    def _hazards(self, eta: Floats, strata: Indices, times: Floats, entry: Floats | None) -> Floats:
        """Return the cumulative hazards since `entry`: (causes, rows, times)."""
        logs = self.log_hazards_at(strata[:, None], times)
        if entry is not None:
            before = self.log_hazards_at(strata, entry)[..., None]
            with np.errstate(all="ignore"):
                logs = np.where(logs > before, logs + np.log(-np.expm1(before - logs)), -np.inf)
        return np.exp(np.minimum(eta[..., None] + logs, _LARGEST_LOG_HAZARD))

    def _strides(self) -> Indices:
        """Return the numbers of steps after a row's entry at which its blocks are cut further.

        A row of high risk has its event soon after it enters, so blocks grow with the steps since.
        """
        if (n_steps := np.diff(self.starts).max()) <= _MOST_EXACT_STEPS:
            return np.empty(0, np.intp)
        return np.unique(np.exp(np.arange(0, np.log(n_steps), _BLOCK_GROWTH)).astype(np.intp))

    def _block_bounds(self) -> Flags:
        """Mark the steps of `_padded` at which a block ends."""
        levels, sizes = np.floor(self._padded / _BLOCK_GROWTH), np.diff(self.starts)
        is_bound = np.append((levels[:, 1:] != levels[:, :-1]).any(axis=0), True)
        return is_bound | np.roll(is_bound, 1) | (sizes <= _MOST_EXACT_STEPS).repeat(sizes + 1)


class _Curves(NamedTuple):
    """A baseline's padded cumulative hazards, as shares of each stratum's last."""

    log_units: Floats  # (causes, strata): those last ones
    hazards: Floats  # (causes, steps)
    areas: Floats  # (causes - 1, steps): each competitor's hazard, integrated over the event's

    @classmethod
    def of(cls, baseline: Baseline) -> "_Curves":
        sizes, padded = np.diff(baseline.starts), baseline._padded
        units = np.nan_to_num(padded[:, baseline._heads + sizes], neginf=0.0)
        hazards = np.exp(padded - units.repeat(sizes + 1, axis=1))
        strips = (hazards[1:, 1:] + hazards[1:, :-1]) / 2 * np.diff(hazards[0])
        return cls(units, hazards, np.pad(strips.cumsum(axis=1), [(0, 0), (1, 0)]))

    def incidence(self, rates: Floats, places: Indices) -> Floats:
        """Return the incidence from the first of each row's `places` up to each of them.

        Within a block the causes share the fall in survival as they share the hazard. Where it
        holds several steps, their order adds a term in the area between their path and its chord.
        """
        hazards = self.hazards.take(places, axis=1)
        gains, sums = np.diff(hazards), (rates * (hazards - hazards[..., :1])).sum(axis=0)
        own, total = rates[0] * gains[0], np.diff(sums)
        surviving, falls = np.exp(-sums), -np.expm1(-total)
        parts = surviving[:, :-1] * falls * own / np.maximum(total, np.finfo(float).tiny)
        if (is_block := np.diff(places) > 1).any():
            chords = (hazards[1:, :, 1:] + hazards[1:, :, :-1]) / 2 * gains[0]
            excess = (rates[1:] * (np.diff(self.areas.take(places, axis=1)) - chords)).sum(axis=0)
            parts -= is_block * np.sqrt(surviving[:, 1:] * surviving[:, :-1]) * rates[0] * excess
        return np.pad(parts.cumsum(axis=1), [(0, 0), (1, 0)])


def _accumulated(logs: Floats, strata: Floats) -> Floats:
    """Return the logarithms of running sums within strata, by doubling the reach of each sum."""
    if strata[0] == strata[-1]:
        return np.logaddexp.accumulate(logs, axis=1)
    reach = 1
    while (steps := np.flatnonzero(strata[reach:] == strata[:-reach])).size:
        logs[:, steps + reach] = np.logaddexp(logs[:, steps + reach], logs[:, steps])
        reach *= 2
    return logs
