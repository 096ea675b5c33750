"""Running independent pieces of work on threads, or on joblib's processes and clusters."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Literal, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import ThreadpoolController

from robust_priors._messages import InputError, keeping_flags

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def check_n_jobs(n_jobs: int | None) -> None:
    """Raise unless it is a number of workers as joblib counts them."""
    if n_jobs == 0:
        raise InputError("n_jobs cannot be 0. Give a number of workers, or -1 for all cores.")


def parallel_map(
    function: Callable[[_Item], _Result],
    items: Iterable[_Item],
    n_jobs: int | None,
    workers: Literal["threads", "processes"] = "threads",
) -> Iterator[_Result]:
    """Yield `function(item)` for each item, in order."""
    check_n_jobs(n_jobs)
    # Work for threads may share memory, so it stays here even inside a cluster's worker.
    n_workers = 1 if n_jobs is None and workers == "threads" else effective_n_jobs(n_jobs)
    if n_workers == 1:
        yield from map(function, items)
        return
    function = keeping_flags(function)
    # The workers already fill the cores, so BLAS threads below them would only compete.
    with one_blas_thread():
        if workers == "processes":
            try:
                yield from Parallel(n_jobs, return_as="generator")(map(delayed(function), items))
            except BrokenExecutor as error:
                raise ChildProcessError(
                    "A worker process was killed, most likely for lack of memory. Use fewer jobs."
                ) from error
            return
        # joblib looks for results only every 10 ms, which is much of a fold's time.
        pool = ThreadPoolExecutor(n_workers)
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def one_blas_thread() -> AbstractContextManager[object]:
    """Return a context in which BLAS starts no threads, so that it also always rounds alike."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    """Find the BLAS libraries once: the search takes longer than a small fit."""
    return ThreadpoolController()
