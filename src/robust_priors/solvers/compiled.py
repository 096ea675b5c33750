"""The one way in which inner loops are compiled."""

import contextlib
import functools
import gc
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.extending import overload_method, register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Serial kernels without the GIL: threads run above them, and a fork stays safe.
# Sums may be reordered, so that they vectorise, but infinities keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "_nrt": True,  # or a kernel would inherit the opposite from a subroutine that calls it
}
# An entry point for Python would take longer to compile than most steps themselves. And code that
# may not allocate counts no references to its arrays, which would dominate a small problem's time.
_LEAN: dict[str, Any] = _OPTIONS | {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
# The folders whose code ends up in kernels.
_COMPILED_FOLDERS = ("losses", "solvers", "bayes/gibbs")


class _Compilation(event.Listener):
    """Says once why the first fit after an installation is slow, and makes it less so.

    The compiler creates millions of objects. Searching them for garbage takes a tenth of its time.
    """

    def __init__(self) -> None:
        self._told, self._depth, self._was_collecting = False, 0, False

    def on_start(self, started: Any) -> None:
        if _is_ours(started):
            self._depth += 1
            if self._depth == 1:
                self._was_collecting = gc.isenabled()
                gc.disable()
            if not self._told:
                self._told = True
                logging.getLogger(__name__).info(
                    "Compiling for this machine, which is needed only once."
                )

    def on_end(self, ended: Any) -> None:
        if _is_ours(ended):
            self._depth -= 1
            if not self._depth and self._was_collecting:
                gc.enable()


def _is_ours(compilation: Any) -> bool:
    # A listener hears everyone's functions, and a generated one may have no module.
    return (compilation.data["dispatcher"].py_func.__module__ or "").startswith("robust_priors.")


event.register("numba:compile", _Compilation())


class _ForgivingCache(caching.FunctionCache):
    """A damaged file or a full disk costs a compilation, and not the fit."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def kernel(function: _Function) -> _Function:
    """Compile `function` on its first call, and cache it on disk if a folder is writable."""
    return _cached(function, _OPTIONS)


def lean_kernel(function: _Function) -> _Function:
    """Compile a kernel that allocates nothing, so that it counts no references to its arrays."""
    return _cached(function, _OPTIONS | {"_nrt": False, "no_cfunc_wrapper": True})


def _cached(function: _Function, options: dict[str, Any]) -> _Function:
    # numba sees a change only in a kernel's own file, and names the cache after the kernel.
    function.__qualname__ += f"_{_source_digest()}"
    dispatcher = numba.njit(**options)(function)
    # It raises if no folder is writable.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _ForgivingCache(function)
    return cast(_Function, dispatcher)


@functools.cache
def _source_digest() -> str:
    package = Path(__file__).parents[1]
    files = sorted(path for name in _COMPILED_FOLDERS for path in (package / name).glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


def subroutine(function: _Function) -> _Function:
    """Compile `function` for kernels alone to call; it is cached as part of them."""
    return cast(_Function, numba.njit(**_LEAN)(function))


def inlined(function: _Function) -> _Function:
    """Compile `function` as part of its caller, which spares the compiler a level of calls."""
    return cast(_Function, numba.njit(inline="always", **_OPTIONS)(function))


def allow_function(function: Callable[..., Any]) -> None:
    """Let kernels call a plain function."""
    register_jitable(**_LEAN)(function)


def allow_method(declaration: _Function) -> _Function:
    """Let kernels call the method of this name and signature on any named tuple that has one.

    The call is resolved at compile time, so each class gets a kernel of its own.
    """
    options: dict[str, Any] = {"jit_options": _LEAN, "strict": False}

    @overload_method(numba.types.BaseNamedTuple, declaration.__name__, **options)
    @functools.wraps(declaration)
    def implementation(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, declaration.__name__, None)

    return declaration
