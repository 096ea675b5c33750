"""Reading y as times and statuses, and telling which status is the event."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robust_priors._messages import InputError, argument, listing
from robust_priors._typing import Floats, Indices
from robust_priors.outcomes.inputs import check_length, checked_numbers, in_days
from robust_priors.tables.frames import as_pandas, is_frame
from robust_priors.tables.labels import label_key, level_matcher
from robust_priors.tables.status_column import check_unambiguous, says_no_event, speaks_of_censoring

# A column of more values than this holds times or measurements.
_MOST_STATUSES = 20
_LAYOUT = "y must have two columns, the time and the status, or three: entry, time and status"


class Statuses(NamedTuple):
    """What each value of a status column means."""

    event: Any = 1
    censored: tuple[Any, ...] = (0,)
    competing: tuple[Any, ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether 1 or True is the event, and 0 or False the only other value."""
        return self.event == 1 and self.censored in {(), (0,)} and not self.competing

    @property
    def sentence(self) -> str:
        """All of it, in words."""
        parts = [f"{str(self.event)!r} as the event"]
        for values, meaning in ((self.censored, "censored"), (self.competing, "competing with it")):
            parts += [f"{listing(values)} as {meaning}"] * bool(values)
        return f"Read the status {'; '.join(parts)}."


class Columns(NamedTuple):
    """The columns of y."""

    entry: Floats | None
    time: Floats
    status: pd.Series


def is_table_of_times(y: Any) -> bool:
    """Tell times and statuses from a single column."""
    if getattr(getattr(y, "dtype", None), "names", None) or _is_tuple_of_columns(y):
        return True
    return np.shape(y)[1:] in {(2,), (3,)}


def read_columns(y: Any, n_rows: int) -> Columns:
    """Split y, and check its times. Durations count in days."""
    if not is_table_of_times(y) or len(columns := _split(y)) not in {2, 3}:
        raise InputError(f"{_LAYOUT}.")
    names = [str(column.name).lower() for column in columns]
    # scikit-survival has the status first.
    if columns[0].dtype.kind == "b" or (names[0] in {"event", "status"} and names[-1] == "time"):
        columns = [*columns[1:], columns[0]]
    check_length("y", columns[-1].to_numpy(), n_rows)
    *entries, time = (checked_numbers("y", in_days("y", each), n_rows) for each in columns[:-1])
    for values in (time, *entries):
        if (row := np.argmax(values < 0)) or values[0] < 0:
            raise InputError(f"A time cannot be negative, but it is {values[row]:g} in row {row}.")
    if entries and (early := time <= entries[0]).any():
        row = early.argmax()
        raise InputError(
            f"A row's time must come after its entry, but row {row} enters at {entries[0][row]:g} "
            f"and ends at {time[row]:g}. {_LAYOUT}."
        )
    return Columns(entries[0] if entries else None, time, columns[-1])


def read_statuses(
    status: pd.Series, event: Any = None, censored: Any = None, earlier: Statuses | None = None
) -> tuple[Indices, Statuses]:
    """Return 0 for a censored row, 1 for the event and 2 and up for those that compete.

    Where `event` and `censored` leave it open, the values mean what they did in an `earlier` fit,
    if they are coded alike.
    """
    codes, found = pd.factorize(status.to_numpy(), sort=True)
    if (codes < 0).any():
        raise InputError(f"y has no status (NaN, NaT or None) in row {codes.argmin()}.")
    if len(found) > _MOST_STATUSES:
        raise InputError(f"{_LAYOUT}. But its last column has {len(found):,} different values.")
    values = [_plain(value) for value in found]
    if event is None and censored is None:
        _check_name(str(status.name), values)
    if earlier and not _are_coded_alike(earlier, values):
        earlier = None
    if earlier and event is None and _among([earlier.event], values):
        event = earlier.event
    statuses = _meanings(values, event, censored, earlier)
    causes = [statuses.event, *statuses.competing]
    numbers = [causes.index(value) + 1 if value in causes else 0 for value in values]
    return np.array(numbers, np.intp)[codes], statuses


def _meanings(values: list[Any], event: Any, censored: Any, earlier: Statuses | None) -> Statuses:
    events = [] if event is None else _among([event], values)
    if event is not None and not events:
        raise InputError(
            f"y holds no event: {argument('event')} is {event!r}, but the statuses are "
            f"{listing(values)}."
        )
    plain = [v for v in values if label_key(v) in {"0", "no"} or says_no_event(v)]
    plain = [value for value in plain if value not in events]
    if censored is None:
        check_unambiguous(plain)
        known = _among(earlier.censored if earlier else (), values)
        none = [v for v in values if v in plain or (v in known and v not in events)]
    else:
        named = list(censored) if pd.api.types.is_list_like(censored) else [censored]
        if not (none := _among(named, values)) and named and plain:
            raise InputError(
                f"{argument('censored')} is {censored!r}, but the statuses are {listing(values)}."
            )
        if events and events[0] in none:
            raise InputError(f"The status {event!r} cannot be both the event and censored.")
    others = [value for value in values if value not in none and value not in events]
    if not events and not others:
        raise InputError(
            "y holds no event: every row is censored. A Cox model needs at least one event."
        )
    if not events and len(others) > 1:
        raise InputError(
            f"The statuses are {listing(values)}, and not just 1 for an event and 0 for a censored "
            f"row. Name the one of interest in {argument('event')}, and any that are no event in "
            f"{argument('censored')}. The others compete."
        )
    if not events:
        return Statuses(others[0], tuple(none))
    if censored is None and not none and not (earlier and _among(earlier.competing, others)):
        if len(others) > 1:
            raise InputError(
                f"Beside the event, the statuses are {listing(others)}. Name those that are no "
                f"event in {argument('censored')}. The others compete."
            )
        none, others = others, []
    return Statuses(events[0], tuple(none), tuple(others))


def _are_coded_alike(earlier: Statuses, values: list[Any]) -> bool:
    """Allow new statuses only beside the earlier event and censoring: 1 and 2 are not 0 and 1."""
    event, censored, competing = (
        _among(named, values) for named in ([earlier.event], earlier.censored, earlier.competing)
    )
    return bool(event and censored) or len({*event, *censored, *competing}) == len(values)


def _check_name(name: str, values: list[Any]) -> None:
    """Ask about a flag that is named for censoring, since tables code those both ways."""
    is_flag = {label_key(value) for value in values} <= {"0", "1", "no", "yes"}
    if is_flag and speaks_of_censoring(name):
        raise InputError(
            f"By its name, {name!r} may mark the rows that had no event. Say which of "
            f"{listing(values)} is the event in {argument('event')}."
        )


def _among(named: Any, values: list[Any]) -> list[Any]:
    """Return the values that are named, in any spelling."""
    match = level_matcher(list(map(str, values)))
    places = {values.index(each) if each in values else match(each) for each in named}
    return [value for place, value in enumerate(values) if place in places]


def _plain(value: Any) -> Any:
    """Return a status as a whole number, a boolean or text, which a model file can hold."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not value.is_integer():
        raise InputError(f"{_LAYOUT}. But its last column holds {value:g}, which is no status.")
    return (
        int(value) if isinstance(value, float) else value if isinstance(value, int) else str(value)
    )


def _is_tuple_of_columns(y: Any) -> bool:
    return isinstance(y, tuple) and len(y) in {2, 3} and np.size(y[0]) > 3


def _split(y: Any) -> list[pd.Series]:
    if is_frame(y):
        return [column for _, column in as_pandas(y).items()]
    if names := getattr(getattr(y, "dtype", None), "names", None):
        return [pd.Series(y[name], name=name) for name in names]
    if _is_tuple_of_columns(y):
        return [each if isinstance(each, pd.Series) else pd.Series(np.asarray(each)) for each in y]
    table = y if isinstance(y, np.ndarray) else np.asarray(y, dtype=object)
    return [pd.Series(column, copy=False) for column in np.asarray(table).T]
