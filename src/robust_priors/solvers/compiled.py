"""The one way in which inner loops are compiled."""

import logging
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from robust_priors._typing import Floats

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Serial kernels without the GIL: threads run above them, and a fork stays safe.
# Sums may be reordered, so that they vectorise, but infinities keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "_nrt": True,  # or a kernel would inherit the opposite from a subroutine that calls it
}


class _CompilationNotice(event.Listener):
    """Says once why the first fit after an installation is slow."""

    told = False

    def on_start(self, started: Any) -> None:
        # This hears everyone's functions, and a generated one may have no module.
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("robust_priors.") and not self.told:
            self.told = True
            logging.getLogger(__name__).info(
                "Compiling for this machine, which is needed only once."
            )

    def on_end(self, ended: Any) -> None:
        """Say nothing."""


event.register("numba:compile", _CompilationNotice())


def kernel(function: _Function) -> _Function:
    """Compile `function` on its first call, and cache it on disk if a folder is writable."""
    return _cached(function, _OPTIONS)


def lean_kernel(function: _Function) -> _Function:
    """Compile a kernel that allocates nothing, so that it counts no references to its arrays."""
    return _cached(function, _OPTIONS | {"_nrt": False, "no_cfunc_wrapper": True})


def _cached(function: _Function, options: dict[str, Any]) -> _Function:
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        return cast(_Function, numba.njit(**options)(function))


def subroutine(function: _Function) -> _Function:
    """Compile `function` for kernels alone to call; it is cached as part of them.

    An entry point for Python would take longer to compile than most steps themselves. And since
    it may not allocate, it counts no references, which would dominate a small problem's time.
    """
    lean: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(_Function, numba.njit(**_OPTIONS | lean)(function))


def inlined(function: _Function) -> _Function:
    """Compile `function` as part of its caller, which spares the compiler a level of calls."""
    return cast(_Function, numba.njit(inline="always", **_OPTIONS)(function))


@subroutine
def inner(left: Floats, right: Floats) -> float:
    """Return the inner product over the length of `left`."""
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@subroutine
def weighted_norm(values: Floats, weights: Floats) -> float:
    """Return the root of the weighted sum of squares, over the length of `weights`."""
    total = 0.0
    for k in range(len(weights)):
        total += weights[k] * values[k] ** 2
    return math.sqrt(total)


@subroutine
def add_scaled(values: Floats, step: Floats, share: float) -> None:
    """Add `share * step` to `values`, over the length of `values`."""
    for k in range(len(values)):
        values[k] += share * step[k]


@subroutine
def assign(values: Floats, source: Floats) -> None:
    """Copy `source` into `values`. A slice assignment would take seconds to compile."""
    for k in range(len(values)):
        values[k] = source[k]


@kernel
def multiply(left: Floats, right: Floats, product: Floats) -> None:
    """Write `left @ right` into `product`. A subroutine cannot call BLAS itself."""
    np.dot(left, right, product)
