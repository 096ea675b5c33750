"""Data frames of pandas, polars and pyarrow, as tables."""

import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd

from robust_priors._messages import InputError
from robust_priors.tables.table import Table, as_text, typed_or_text


def is_frame(value: Any) -> bool:
    """Tell a data frame of any library from an array, list or dict."""
    if type(value).__name__ in {"LazyFrame", "RecordBatch"}:
        return True
    return hasattr(value, "columns") and nw.dependencies.is_into_dataframe(value)


def columns_of(frame: Any) -> Mapping[Any, Any]:
    """Return the cells of a data frame, column by column."""
    return frame if hasattr(frame, "items") else _eager(frame).to_dict(as_series=False)


def as_pandas(frame: Any) -> pd.DataFrame:
    """Convert a data frame. The libraries' own converters would need pyarrow."""
    if isinstance(frame, pd.DataFrame):
        return frame
    columns = _eager(frame).iter_columns()
    return pd.DataFrame({column.name: _values(column) for column in columns}, copy=False)


def frame_table(frame: pd.DataFrame, source: str = "X", rows: Any = None) -> Table:
    """Return a data frame's cells, numbered as `rows` or from 0. A `category` holds levels."""
    names = list(map(str, frame.columns))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source} has two columns named {repeated[0]!r}. Rename one.")
    frame = frame.set_axis(names, axis=1).set_axis(range(len(frame)) if rows is None else rows)
    cells = pd.DataFrame(
        {name: typed_or_text(column) for name, column in frame.items()}, copy=False
    )
    return Table(source, cells, verbatim=declared_levels(frame), has_options=False)


def declared_levels(frame: pd.DataFrame) -> dict[str, list[str]]:
    """Return the levels of the columns whose type is a set of them."""
    return {
        str(name): as_text(pd.Series(getattr(dtype, "categories", ()))).dropna().unique().tolist()
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) or str(dtype).startswith("dictionary")
    }


def _eager(frame: Any) -> Any:
    if type(frame).__name__ == "RecordBatch":
        frame = sys.modules["pyarrow"].Table.from_batches([frame])
    frame = nw.from_native(frame)
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def _values(column: "nw.Series[Any]") -> Any:
    dtype = column.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(column.to_list(), dtype.categories)
    if dtype == nw.Categorical:
        return pd.Categorical(column.to_list())
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return column.to_numpy()
