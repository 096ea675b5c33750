"""A survival table's outcome, from the columns that the user names and those that it shows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import pandas as pd

from robust_priors._messages import InputError, argument, in_command, listing, notify, quietly
from robust_priors._typing import Floats
from robust_priors.tables import survival_layouts as layouts
from robust_priors.tables.cells import Cells
from robust_priors.tables.durations import elapsed, holds_durations
from robust_priors.tables.features import ColumnNames
from robust_priors.tables.names import name_key
from robust_priors.tables.status_column import (
    StatusColumn,
    find_status,
    may_be_inverted,
    read_status_column,
)
from robust_priors.tables.subjects import may_name_subjects
from robust_priors.tables.usable import ColumnUse, without_rows


@dataclass(frozen=True)
class Recording:
    """How a table records its follow-up."""

    time: str
    statuses: StatusColumn
    entry: str | None = None
    since: str | None = None  # the column of dates from which the others count
    in_days: bool = False  # whether the cells showed their unit
    subject: str | None = None  # the identifier within which intervals chain

    def times(self, cells: Cells) -> dict[str, Floats]:
        """Return any entry and then the time, by column."""
        names = filter(None, [self.entry, self.time])
        return {name: elapsed(cells, name, self.since) for name in names}

    @property
    def sentences(self) -> list[str]:
        """What the statuses, the times and any entries were taken for."""
        sentences = [self.statuses.sentence]
        if self.in_days:
            origin = f" from {self.since!r}" if self.since else ""
            sentences.append(f"Times count in days{origin}.")
        if self.entry:
            sentences.append(f"Each row is at risk only after its entry, in {self.entry!r}.")
        return sentences

    @property
    def record(self) -> dict[str, Any]:
        """The columns and the meanings of the statuses, as a model remembers them."""
        return asdict(self.statuses) | {"entry": self.entry, "since": self.since}


@dataclass(frozen=True, kw_only=True)
class SurvivalOptions:
    """What the user says of a table's follow-up. `read_table` describes each."""

    event: str
    entry: str | None = None
    since: str | None = None
    positive: str | None = None
    censored: Sequence[str] = ()

    def continuing(self, earlier: Mapping[str, Any], cells: Cells, time: str) -> "SurvivalOptions":
        """Take over, aloud, as much of a saved model's `Recording.record` as fits this table."""
        find, has = cells.table.find, ColumnNames(list(cells.table.cells.columns)).position
        wanted = ["entry", "since"] if cells.kind(find(time)) == "date" else ["entry"]
        taken: dict[str, Any] = {
            key: name
            for key in wanted
            if not getattr(self, key) and (name := earlier.get(key)) and has(name) is not None
        }
        if not (self.positive or self.censored):
            taken |= _earlier_meanings(cells, find(self.event), earlier)
        if taken:
            shown = (argument(key, value) for key, value in taken.items() if value)
            notify(f"As in the model's own fit: {' '.join(shown)}.")
        return replace(self, **taken)


def _earlier_meanings(cells: Cells, name: str, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Return a model's event and censoring, unless this column is another or is coded otherwise."""
    if not earlier.get("event") or name_key(earlier.get("column", name)) != name_key(name):
        return {}
    event, censored, competing = (
        [label for value in values if (label := find_status(cells, name, value))]
        for values in ([earlier["event"]], earlier["censored"], earlier["competing"])
    )
    if (event, censored, competing) == (["1"], ["0"], []) and not may_be_inverted(cells, name):
        return {}
    is_alike = cells.labels(name).nunique() == len({*event, *censored, *competing})
    return {"positive": event[0], "censored": censored} if event and is_alike else {}


def check_needs_event(event: str | None, **options: Any) -> None:
    """Raise if one of survival's options is given for another kind of outcome."""
    for name, value in options.items():
        if value is not None and not event:
            raise InputError(f"{argument(name)} is for survival, and needs {argument('event')}.")


def read_recording(
    cells: Cells, stated: SurvivalOptions, use: ColumnUse
) -> tuple[Cells, Recording, ColumnUse]:
    """Settle the layout. Return the rows that have time at risk, and what their columns are for."""
    find = cells.table.find
    time, status = find(use.target or ""), find(stated.event)
    entry, since = (find(name) if name else None for name in (stated.entry, stated.since))
    named = list(filter(None, [time, status, entry, since]))
    if twice := [name for name in named if named.count(name) > 1]:
        raise InputError(
            f"{twice[0]!r} is named for two parts of the outcome. Each needs a column of its own."
        )
    layouts.check_times_are_kept(cells, time, status)
    for name in (time, since) if since else ():
        if cells.kind(name) != "date":
            raise InputError(
                f"{argument('since')} counts the days between two columns of dates, but {name!r} "
                "holds no dates."
            )
    # How the dates were read is said once, when the rows that stay are read.
    with quietly():
        times = elapsed(cells, time, since)
    too_early = f"is before its {since!r}" if since else "is negative, and so no time"
    cells.require(time, ~(times < 0), too_early)
    statuses = read_status_column(cells, status, stated.positive, stated.censored)

    taken = {*named, *map(find, filter(None, [*use.required, use.sample_weight]))}
    others = [name for name in cells.table.cells.columns if name not in taken]
    if not statuses.competing:
        censored = cells.labels(status).isin(statuses.censored).to_numpy()
        layouts.report_deaths_apart(cells, others, censored)
    recording = Recording(time, statuses, entry, since, bool(since) or holds_durations(cells, time))
    entry, subject = _entry_and_subject(cells, recording, times, others, use)
    if entry:
        with quietly():
            entries = elapsed(cells, entry, since)
        layouts.check_entries_are_kept(entry, entries, times)
        cells.require(entry, ~(entries < 0), too_early)
        cells.require(entry, ~(entries > times), f"is after its {time!r}, and so no entry")
        instant = pd.Series(entries == times, cells.table.cells.index)
        cells = without_rows(cells, instant, f"no time between {entry!r} and {time!r}")
    required = [*use.required, *filter(None, [status, entry, since])]
    recording = replace(recording, entry=entry, subject=subject)
    return cells, recording, replace(use, required=required, subject=subject)


def _entry_and_subject(
    cells: Cells, recording: Recording, times: Floats, others: list[str], use: ColumnUse
) -> tuple[str | None, str | None]:
    """Return the column of entry times, and the identifier within which its intervals chain."""
    find, stated = cells.table.find, recording.entry
    found = {name: _as_time(cells, name, recording) for name in ([stated] if stated else others)}
    starts = {
        name: values
        for name, values in found.items()
        if values is not None and layouts.lies_below(values, times)
    }
    subjects = [find(use.groups)] if use.groups else []
    if starts or recording.since:
        subjects += [name for name in others if may_name_subjects(cells, name)]
    if recording.since and not stated:
        layouts.report_restarted_clocks(cells, recording.since, recording.time, subjects)
    successions = {name: layouts.Successions(cells.column(name), times) for name in subjects}
    chains = (
        (name, subject)
        for subject, rows in successions.items()
        for name, values in starts.items()
        if name != subject and rows.chain(values)
    )
    entry, subject = next(chains, (stated, None))
    otherwise = set(map(find, [*use.drop, *use.keep]))
    for name, rows in product([] if subject else starts.keys() - otherwise, successions.values()):
        layouts.check_exclusive(rows, name, starts[name])
    if stated:
        return stated, subject
    named = [
        name
        for name, values in starts.items()
        if layouts.is_named_as_entry(name, recording.time) and not layouts.is_flag(values)
    ]
    free = [name for name in named if name not in otherwise]
    if not entry and len(free) > 1:
        raise InputError(
            f"{listing(free)} all look like entry times. Name the one in {argument('entry')}."
        )
    if not (entry := entry or next(iter(free + named), None)):
        return None, None
    sign = f"{entry!r} lies below {recording.time!r} and is named as an entry"
    if subject:
        sign = f"The intervals from {entry!r} to {recording.time!r} chain within {subject!r}"
    if entry in otherwise:
        notify(
            f"{sign}, but as asked every row counts as at risk from time 0. If it holds entry "
            f"times, that biases the model: say {argument('entry', entry)}."
        )
        return None, subject
    notify(
        f"{sign}, so it is taken as {argument('entry', entry)}. If it is no time of entry, leave "
        f"it out with {argument('drop')}, or keep it as a predictor with "
        f"{in_command('--direction') or 'keep'}."
    )
    return entry, subject


def _as_time(cells: Cells, name: str, recording: Recording) -> Floats | None:
    """Return a column as times, if it can be. A flaw in it is named where it is put to use."""
    if cells.kind(name) == "text" and not recording.in_days:
        return None
    try:
        with quietly():
            return elapsed(cells, name, recording.since)
    except InputError:
        return None
