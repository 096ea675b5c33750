"""Writing outputs so that neither an input nor an earlier output can be lost."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from robust_priors._messages import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block completes."""
    if path.is_char_device() or path.is_fifo():
        yield path
        return
    path = path.resolve()
    _check_place(path)
    # The name ends as the real one does, since some writers choose the format by it.
    scratch = path.with_name(f".{secrets.token_hex(4)}-{path.name}")
    try:
        yield scratch
        if path.exists():
            scratch.chmod(path.stat().st_mode)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` as UTF-8, all of it or nothing."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Raise, before any work is done, if an output has no folder or would replace another file."""
    sources = [path for path in inputs if path is not None and path.is_file()]
    taken: set[Path] = set()
    for output in filter(None, outputs):
        _check_place(output)
        if output.exists() and any(output.samefile(source) for source in sources):
            raise InputError(f"{output} is an input. Choose another name for the output.")
        if output.resolve() in taken:
            raise InputError(f"Two outputs are both named {output}.")
        taken.add(output.resolve())


def _check_place(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
