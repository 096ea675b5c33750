"""The robust-priors command. Its modules import the library only when a command runs."""

import logging
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields

from cyclopts import App, CycloptsError, Parameter

from robust_priors import __version__
from robust_priors._messages import InputError, MissingExtraError, RangeWarning, as_flags
from robust_priors.batch.modelling import Modelling
from robust_priors.cli.betas import betas
from robust_priors.cli.bids import bids
from robust_priors.cli.compare import compare
from robust_priors.cli.export import export
from robust_priors.cli.fit import fit
from robust_priors.cli.options import Question, Reading
from robust_priors.cli.predict import predict
from robust_priors.cli.reproduce import reproduce
from robust_priors.cli.terminal import printable
from robust_priors.cli.tuning import Tuning
from robust_priors.cli.validate import validate

_USER_MISTAKE = 2
INTERRUPTED = 130
# The flag that messages name in the place of each argument of the library.
_FLAGS = {
    name: "--" + name.replace("_", "-")
    for name in [f.name for flags in (Question, Reading, Tuning, Modelling) for f in fields(flags)]
    + ["horizon", "level", "paired", "repeats", "train_sizes", "derivatives", "space", "merge"]
} | {"directions": "--direction"}

app = App(
    name="robust-priors",
    help="Regression that shrinks toward a sensible prior instead of zero.",
    version=__version__,
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
)
for command in (fit, predict, validate, export, compare, betas, bids, reproduce):
    app.command(command)


class _StandardError(logging.Handler):
    """Looks the stream up for each line, since a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            print(printable(record.getMessage()), file=sys.stderr, flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    notices = logging.getLogger("robust_priors")
    handler = _StandardError()
    notices.addHandler(handler)
    notices.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(), as_flags(_FLAGS):
            warnings.simplefilter("always", RangeWarning)
            warnings.showwarning = lambda message, *_: notices.warning("Warning: %s", message)
            run, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
            status = run(*bound.args, **bound.kwargs) or 0
            sys.stdout.flush()
            return status
    except BrokenPipeError:
        return 0
    except (CycloptsError, InputError, OSError, MemoryError, MissingExtraError) as error:
        notices.error("Error: %s", _explain(error))
        return _USER_MISTAKE
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        notices.removeHandler(handler)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"This needs more memory than there is. {error}"
    return str(error)
