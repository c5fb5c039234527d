"""Parallel execution. BLAS is limited to one thread, so that `n_jobs` never changes a result."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Literal
from uuid import UUID, uuid4

import joblib
import scipy.linalg  # noqa: F401  The kernels call SciPy's BLAS, which must be loaded to be limited.
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from rnacov._core.log import create_progress_bar

_core_count: ContextVar[int] = ContextVar("cores", default=1)
# Within a task, the `map_tasks` call that it belongs to.
_enclosing_call: ContextVar[UUID | None] = ContextVar("enclosing_call", default=None)
# Calls that ended early, as on Ctrl-C. Threads cannot be killed, so their tasks poll this set.
_cancelled_calls: set[UUID] = set()


@cache
def _get_blas_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _count_usable_cores() -> int:
    return int(joblib.cpu_count())


@contextmanager
def use_cores(n_jobs: int | None) -> Iterator[None]:
    """Set how many cores the enclosed work may use. -1 means all and -2 all but one.

    `None` means what `joblib.parallel_config` says, or else all.
    """
    with joblib.parallel_config(prefer=None, require=None):  # With those, joblib would default to one job.
        requested = n_jobs or get_active_backend()[1] or -1
    token = _core_count.set(requested if requested > 0 else max(1, _count_usable_cores() + 1 + requested))
    try:
        with _limit_blas_threads():
            yield
    finally:
        _core_count.reset(token)


def _limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. Some builds keep the limit per thread, so each worker must enter this."""
    # A task that outlives its call must not "restore" the one thread that it found.
    is_limited = all(pool.num_threads == 1 for pool in _get_blas_pools().lib_controllers)
    return nullcontext() if is_limited else _get_blas_pools().limit(limits=1)


def split_range(work: Callable[[int, int], object], size: int) -> None:
    """Call `work(start, stop)` on one slice of `range(size)` per core. `work` should release the GIL."""
    parts = min(_core_count.get(), size)
    if parts <= 1:
        work(0, size)
        return
    edges = [size * part // parts for part in range(parts + 1)]

    def run_limited(start: int, stop: int) -> None:
        with _limit_blas_threads():
            work(start, stop)

    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(run_limited, edges[:-1], edges[1:]))


def map_parts[Result](work: Callable[[int], Result], part_count: int) -> list[Result]:
    """Return `work(index)` for each index below `part_count`, in order, computed on the cores in use."""
    results: dict[int, Result] = {}
    split_range(
        lambda start, stop: results.update({part: work(part) for part in range(start, stop)}), part_count
    )
    return [results[part] for part in range(part_count)]


def map_tasks[Item, Result](
    task: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    label: str,
    prefer: Literal["threads", "processes"] = "threads",
) -> Iterator[Result]:
    """Yield `task(item)` for each of `items`, in order, through joblib, with a progress bar named `label`."""
    if len(items) == 1 or _enclosing_call.get():
        for item in items:
            if _enclosing_call.get() in _cancelled_calls:
                raise CancelledError
            yield task(item)
        return
    call = uuid4()
    # joblib's multiprocessing backend can neither yield results nor send closures. loky is its successor.
    backend = None if get_active_backend()[0].supports_return_generator else "loky"
    parallel = joblib.Parallel(_count_joblib_workers(), backend, prefer=prefer, return_as="generator")
    results = parallel(joblib.delayed(_run_on_one_core)(task, item, call) for item in items)
    try:
        yield from create_progress_bar(results, desc=label, total=len(items))
    except BaseException:
        _cancelled_calls.add(call)
        raise


def _count_joblib_workers() -> int:
    # One worker would keep joblib from using a cluster that has more cores than this machine.
    return -1 if _core_count.get() == _count_usable_cores() else _core_count.get()


def _run_on_one_core[Item, Result](task: Callable[[Item], Result], item: Item, call: UUID) -> Result:
    token = _enclosing_call.set(call)
    try:
        with use_cores(1):
            return task(item)
    finally:
        _enclosing_call.reset(token)
