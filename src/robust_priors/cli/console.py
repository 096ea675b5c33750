"""The command as a process: its standard output, and how it ends when it is told to."""

import gc
import io
import os
import signal
import socket
import sys
import threading
import time

from robust_priors.cli import INTERRUPTED, main

# Seconds that the command gets to tidy up after Ctrl-C.
_GRACE = 1.2
_OBJECTS_PER_COLLECTION = 100_000
_SHOW_CURSOR = b"\x1b[?25h"


def run() -> int:
    """Run `main`, and return its exit status."""
    # Python's unbuffered output drops, in silence, what a nearly full disk does not take.
    sys.stdout = open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False)  # noqa: SIM115
    # A scheduler's request to stop also leaves no scratch file behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _end_soon_after_a_signal()
    # The imports create objects by the hundred thousand, and no garbage to search them for.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    status = main()
    gc.freeze()
    # Whatever could not be written has been reported, or had no reader.
    try:
        sys.stdout.flush()
    except OSError:
        sys.stdout = io.StringIO()
    return status


def _end_soon_after_a_signal() -> None:
    """Python hears of a signal only between two calls, and a factorisation can take minutes."""
    listening, told = socket.socketpair()
    told.setblocking(False)
    signal.set_wakeup_fd(told.detach())

    def watch() -> None:
        while listening.recv(1)[0] not in {signal.SIGINT, signal.SIGTERM}:
            pass
        time.sleep(_GRACE)
        if sys.stderr.isatty():
            os.write(sys.stderr.fileno(), _SHOW_CURSOR)
        os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
