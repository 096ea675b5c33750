"""How each row's follow-up ended: in the event, in a competing event, or in censoring."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robust_priors._messages import InputError, argument, listing, suggestion
from robust_priors.tables.cells import Cells
from robust_priors.tables.labels import answer_key, level_matcher
from robust_priors.tables.names import name_words

# These patterns are searched in `name_words`.
_EVENT = r"event|dea(d|th)|died|deceased|fail(ed|ure)|relapsed?|recur\w*|progress\w*"
_NO_EVENT = (
    r"(?<!not )\b(right )?(cens|censor\w*|cnsr|alive|living|survived|survivor|ltfu|lost to \w+"
    r"|\w+ free|diseasefree|withdr[ae]wn?|end of (study|follow)|zensiert|lebt)\b"
    rf"|^(lost|none|ongoing)$|^(\d+ )?(no|not|non) ({_EVENT})$"
)
_NEGATED = rf"\w+ free|\b(no|not|non|without) (\w+ )?({_EVENT})"
_INVERTED = r"cens(?!us)|cnsr|\b(alive|living|survived|survivors?|lost|ltfu|event free$)\b"
_EXPLAINED = (
    rf"\b(0|no|false) (if |for |is )?({_NO_EVENT})|\b(1|yes|true) (if |for |is )?({_EVENT})"
)
# With this share of a status column empty, the gaps may be the rows to which nothing happened.
_MANY_GAPS = 0.1


@dataclass(frozen=True)
class StatusColumn:
    """What the values of a status column mean."""

    column: str
    event: str
    censored: list[str]
    competing: list[str]

    @property
    def sentence(self) -> str:
        """Which value was the event, which were censored and which competed."""
        parts = [f"the event is {self.event!r}"]
        parts += [f"{_are(self.censored)} censored" if self.censored else "no row is censored"]
        if self.competing:
            noun = "competing events" if self.competing[1:] else "a competing event"
            parts.append(f"{_are(self.competing)} {noun}")
        return f"In {self.column!r}, {'; '.join(parts)}."

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that tell a Cox model the meaning of the `values`."""
        if not self._keeps_spellings:
            return {}
        # With the plain mark among them, the model also reads the `plain_values` of `read_table`.
        plain = [self._plain_mark] * bool(self.competing)
        censored = list(dict.fromkeys([*map(self._typed, self.censored), *plain]))
        return {"event": self._typed(self.event), "censored": censored}

    def values(self, cells: Cells) -> NDArray[Any]:
        """Return each row's status for a Cox model that has the `settings`."""
        if not self._keeps_spellings:
            return self.plain_values(cells)
        rows, labels = cells.labels(self.column).factorize()
        return np.array(list(map(self._typed, labels)))[rows]

    def plain_values(self, cells: Cells) -> NDArray[Any]:
        """Return 1 for the event and 0 for censoring. Events that compete keep their own values.

        Where the column's name or its own codes would say the opposite, the values are words.
        """
        labels = cells.labels(self.column)
        if not self.competing:
            if self._is_inverted or speaks_of_censoring(self.column):
                return np.where(labels == self.event, "event", "censored")
            return (labels == self.event).to_numpy(int)
        return np.where(labels.isin(self.censored), self._plain_mark, self.values(cells))

    @property
    def _is_inverted(self) -> bool:
        return answer_key(self.event) in {"0", "no"}

    @property
    def _keeps_spellings(self) -> bool:
        """Whether 1 and 0 would lose a cause, or teach the model another meaning of a number."""
        is_other_number = self.event.isdecimal() and self.event != "1"
        return bool(self.competing) or is_other_number or self._is_inverted

    @property
    def _are_numbers(self) -> bool:
        """Whether all statuses are whole numbers, and 0 is free to mean censoring."""
        labels = [self.event, *self.censored, *self.competing]
        is_zero_taken = self.competing and "0" in {self.event, *self.competing}
        return not is_zero_taken and all(re.fullmatch(r"0|-?[1-9]\d{0,8}", s) for s in labels)

    @property
    def _plain_mark(self) -> int | str:
        return 0 if self._are_numbers else "censored"

    def _typed(self, label: str) -> int | str:
        return int(label) if self._are_numbers else label


def read_status_column(
    cells: Cells, name: str, positive: str | None, censored: Sequence[str]
) -> StatusColumn:
    """Tell the event from censoring and from its competitors, or ask which is which."""
    labels = cells.in_code_order(name, cells.labels(name).dropna().unique())
    cells.report_respellings(name)
    event = None if positive is None else _named(cells, name, labels, positive, "event")
    ended = list(dict.fromkeys(_named(cells, name, labels, c, "censored row") for c in censored))
    if event in ended:
        raise InputError(f"{event!r} cannot be both the event and censored.")
    holds = f"{name!r} holds {listing(labels)}"
    if not ended:
        check_unambiguous([label for label in labels if label != event])
        ended = [label for label in _plainly_censored(cells, name, labels) if label != event]
        if event is None and may_be_inverted(cells, name):
            raise InputError(
                f"{name!r} may mark the censored rows rather than the events. Name the value that "
                f"marks an event with {argument('positive')}."
            )
    if not ended and (gaps := cells.gaps(name)).mean() >= _MANY_GAPS:
        raise InputError(
            f"{holds}, and is empty in {gaps.sum():,} rows. If those are censored, fill them with "
            f"0. If they are unknown, name the censored value with {argument('censored')}."
        )
    causes = [label for label in labels if label not in ended]
    if not causes:
        raise InputError(f"{name!r} marks no event: every row is censored.")
    if event is None and len(causes) == 1 and (ended or answer_key(causes[0]) in {"1", "yes"}):
        event = causes[0]
    if event is None:
        rest = f" Those that are not in {argument('censored')} then compete with it."
        raise InputError(
            f"{holds}. Name the value that marks the event with {argument('positive')}."
            + rest * (len(labels) > 2)
        )
    others = [label for label in causes if label != event]
    if ended or len(others) < 2:
        return (
            StatusColumn(name, event, ended, others)
            if ended
            else StatusColumn(name, event, others, [])
        )
    raise InputError(
        f"{holds}. Name the values that mark censoring with {argument('censored')}; the others "
        f"then compete with {event!r}."
    )


def says_no_event(label: object) -> bool:
    """Tell words such as "censored", "alive" or "no relapse"."""
    return bool(re.search(_NO_EVENT, name_words(label)))


def check_unambiguous(statuses: Sequence[object]) -> None:
    """Ask about a status that speaks of both, as "died, relapse-free" does."""
    for status in statuses:
        if says_no_event(status) and re.search(_EVENT, re.sub(_NEGATED, "", name_words(status))):
            raise InputError(
                f"The status {status!r} may be censoring or an event. List all that are censoring "
                f"in {argument('censored')}."
            )


def speaks_of_censoring(name: object) -> bool:
    """Tell the name of a flag whose 1 may well mean that nothing happened."""
    words = name_words(name)
    return bool(re.search(_INVERTED, words) and not re.search(_EXPLAINED, words))


def find_status(cells: Cells, name: str, value: str) -> str | None:
    """Return the label of a status that is given as its label or its code, if a row holds it."""
    labels, codes = list(cells.labels(name).dropna().unique()), cells.codes(name)
    position = level_matcher(labels)(value)
    position = level_matcher(labels)(codes.get(value, value)) if position is None else position
    return None if position is None else labels[position]


def _named(cells: Cells, name: str, labels: list[str], value: str, meaning: str) -> str:
    if (label := find_status(cells, name, value)) is None:
        raise InputError(
            f"{name!r} has no {value!r}, and so no such {meaning}. {suggestion(value, labels)}"
        )
    return label


def _plainly_censored(cells: Cells, name: str, labels: list[str]) -> list[str]:
    """Return the labels that say that nothing happened, and 0 unless something says otherwise."""
    said = [label for label in labels if says_no_event(label)]
    zeros = [label for label in labels if answer_key(label) in {"0", "no"}]
    # The code 0 under another label is censoring only if no label says what is.
    coded = cells.codes(name).get("0")
    if not said and coded in labels and not re.search(_EVENT, name_words(coded)):
        zeros.append(coded)
    return [label for label in labels if label in {*said, *zeros}]


def may_be_inverted(cells: Cells, name: str) -> bool:
    """Tell a flag whose name or label speaks of censoring, and whose values do not settle it."""
    if any(map(says_no_event, cells.labels(name).cat.categories)):
        return False
    texts = [name_words(text) for text in (name, cells.table.column_labels.get(name) or "")]
    is_explained = any(re.search(_EXPLAINED, text) for text in texts)
    return not is_explained and any(map(speaks_of_censoring, texts))


def _are(labels: Sequence[str]) -> str:
    return f"{listing(labels)} {'are' if labels[1:] else 'is'}"
