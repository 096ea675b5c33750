"""Writing outputs so that neither an input nor an earlier output can be lost."""

import glob
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from robust_priors._messages import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block completes."""
    if path.is_char_device() or path.is_fifo():
        yield path
        return
    _check_place(path)
    path = path.resolve()
    # The name ends as the real one does, since some writers choose the format by it.
    scratch = path.with_name(f".{secrets.token_hex(4)}-{path.name}")
    try:
        yield scratch
        if path.exists():
            scratch.chmod(path.stat().st_mode)
        scratch.replace(path)
    except OSError as error:
        if error.filename in {None, str(scratch), scratch}:
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing_together(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Do the same for a set of files, whose last one is there only if the set is whole.

    Scratch files that a killed process left for these paths are removed.
    """
    with ExitStack() as stack:
        for path in paths:
            for left in path.parent.glob(f".{'[0-9a-f]' * 8}-{glob.escape(path.name)}"):
                left.unlink()
        # The stack puts the first that it entered in place last.
        yield [stack.enter_context(replacing(path)) for path in paths[::-1]][::-1]
        paths[-1].resolve().unlink(missing_ok=True)


def make_folder(path: Path) -> None:
    """Create a folder for outputs, unless it is there."""
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"{path} is a file, but a folder is needed.")
    path.mkdir(parents=True, exist_ok=True)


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
    if path.is_char_device() or path.is_fifo():
        return
    for place in (path, path.resolve().parent):
        # A rename would replace a read-only file, and the administrator may write anywhere.
        if place.exists() and not (place.stat().st_mode & 0o222 and os.access(place, os.W_OK)):
            raise PermissionError(f"Cannot write {path}: {place} is read-only.")
