"""Which rows are one patient's successive intervals."""

from typing import Any

import numpy as np

from robust_priors._typing import Flags, Floats, Indices

# Neighbouring rows plainly chain if so many do, and that share of all the rows that enter late.
_FEWEST_LINKS, _LINKED_SHARE = 3, 0.5


def neighbours_chain(entry: Floats, time: Floats) -> Flags | None:
    """Mark the rows that start where the row above ended, if too many do for chance."""
    links = np.append(False, entry[1:] == time[:-1])
    enough = max(_FEWEST_LINKS, _LINKED_SHARE * np.count_nonzero(entry > entry.min()))
    return links if links.sum() >= enough else None


def spells_of(entry: Floats, time: Floats, ended: Flags, groups: Any) -> Indices | None:
    """Label the runs of intervals that follow one another up to an event, if there are any.

    A group whose intervals do not overlap is one patient. In other groups, such as centres, and
    without groups, only the order of the table can tell.
    """
    neighbours = neighbours_chain(entry, time)
    order = np.arange(len(time))
    links = np.zeros(len(time), bool) if neighbours is None else neighbours
    if groups is not None:
        numbers = np.unique(groups, return_inverse=True)[1]
        by_entry = np.lexsort([entry, numbers])
        same = np.diff(numbers[by_entry]) == 0
        gaps = entry[by_entry][1:] - time[by_entry][:-1]
        overlaps = np.isin(numbers, numbers[by_entry][1:][same & (gaps < 0)])
        order = np.lexsort([np.where(overlaps, order, entry), numbers])
        follows = (np.diff(numbers[order]) == 0) & (entry[order][1:] == time[order][:-1])
        links = np.append(False, follows) & (links | ~overlaps)[order]
    links = links & ~np.roll(ended[order], 1)
    return (~links).cumsum()[order.argsort()] - 1 if links.any() else None


def ends_of(spells: Indices, time: Floats) -> tuple[Indices, Indices]:
    """Return the first and the last row of each spell."""
    order = np.lexsort([time, spells])
    starts = np.flatnonzero(np.diff(spells[order], prepend=-1))
    return order[starts], order[np.append(starts[1:], len(order)) - 1]
