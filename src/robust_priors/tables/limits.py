"""How large a table may be. Each limit is checked before the memory that it guards is taken."""

from robust_priors._messages import InputError

MAX_BYTES = 2**30
MAX_COLUMNS = 100_000
MAX_CELLS = 200_000_000
MAX_LEVELS = 1_000


def check_bytes(n_bytes: int, source: str) -> None:
    """Refuse a file, or its unpacked contents, past `MAX_BYTES`."""
    if n_bytes > MAX_BYTES:
        raise InputError(f"{source} holds more than the limit of {MAX_BYTES >> 30} GiB of data.")


def check_shape(n_rows: int, n_columns: int, source: str) -> None:
    """Refuse a table with too many columns or cells."""
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{source} has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"{source} comes to {n_rows:,} rows by {n_columns:,} columns; "
            f"the limit is {MAX_CELLS:,} cells."
        )


def check_levels(n_levels: int, column: str) -> None:
    """Refuse a text column with too many levels."""
    if n_levels > MAX_LEVELS:
        raise InputError(
            f"Column {column!r} has {n_levels:,} levels; the limit is {MAX_LEVELS:,}. "
            "Drop the column, or merge its rare levels."
        )
