"""Run one function over many items, on this computer's cores or on a Dask cluster."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice
from operator import length_hint
from typing import Any, TypeVar, cast

from cytorule import face
from cytorule.errors import CytoruleError
from cytorule.progress import Progress, announce, stop_if_cancelled

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

ITEMS_AHEAD = 3  # for each thread: enough to keep it busy while the caller takes an earlier outcome
LEAST_BATCHES = 64  # for each thread: enough for steady progress, and for all threads to end together

_in_worker = ContextVar("in_worker", default=False)
_on_one_thread = ContextVar("on_one_thread", default=False)


def threads() -> int:
    """Return the number of threads to use: CYTORULE_THREADS, or every core this process may run on."""
    if _in_worker.get() or _on_one_thread.get():
        return 1
    if setting := os.environ.get("CYTORULE_THREADS"):
        if not setting.strip().isdecimal():
            raise CytoruleError(
                f"CYTORULE_THREADS is '{setting}', and a whole number is needed.", code="invalid_threads"
            )
        return max(1, int(setting))
    return _cores()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def run(
    function: Callable[[Item], Outcome], items: Sequence[Item], *, client: Any = None, label: str = ""
) -> list[Outcome]:
    """Return `function` of each item, in order.

    Work is split by item and never by thread, so results do not depend on where they were computed.
    Calls made from inside `function` run serially. With a Dask `client`, `function` must be a module-level
    function or a `functools.partial` of one. A `label` marks a long step, whose progress is announced.
    """
    outcomes = _in_batches(function, items) if client is None else _on_cluster(function, items, client)
    with _without_blas_threads() if label and len(items) > 1 else nullcontext():
        return list(_watched(outcomes, len(items), label))


def stream(
    function: Callable[[Item], Outcome], items: Iterable[Item], *, label: str = ""
) -> Iterator[Outcome]:
    """Yield `function` of each item, in order, working only a few items ahead so that memory stays flat."""
    return _watched(_on_threads(function, items), length_hint(items), label)


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """Do all work inside this block on the caller's thread, if that is `wanted`.

    Only one thread runs Python at a time, and each of NumPy's steps hands over to another. Work that is made of
    many short steps spends longer on that than it gains.
    """
    token = _on_one_thread.set(wanted or _on_one_thread.get())
    try:
        yield
    finally:
        _on_one_thread.reset(token)


def _without_blas_threads() -> AbstractContextManager[Any]:
    """Hold BLAS to one thread, since its threads would only compete with ours for the same cores."""
    if _in_worker.get() or os.environ.get("OPENBLAS_NUM_THREADS") == "1":
        return nullcontext()
    from threadpoolctl import threadpool_limits

    return cast(AbstractContextManager[Any], threadpool_limits(1, "blas"))


def _watched(outcomes: Generator[Outcome, None, None], total: int, label: str) -> Iterator[Outcome]:
    """Pass the outcomes on, announcing each and stopping the rest of the work if it is cancelled."""
    announced = bool(label) and total > 0 and not _in_worker.get()
    with closing(outcomes):
        stop_if_cancelled()
        if announced:
            announce(Progress(label, 0, total))
        for done, outcome in enumerate(outcomes, 1):
            if announced:
                announce(Progress(label, done, total))
            stop_if_cancelled()
            yield outcome


@cache
def _keep_freed_memory() -> None:
    """Spare each item the cost of getting its working arrays anew from the system, which can double its time.

    Linux's allocator hands memory back once twice as much is free as the largest array that it has seen freed,
    counting only those under 32 MiB. So we show it such an array. Its pages are never touched.
    """
    bytes(2**25 - 2**16)


def _in_batches(function: Callable[[Item], Outcome], items: Sequence[Item]) -> Generator[Outcome, None, None]:
    """Hand thousands of items to the threads several at a time, since each hand-over holds all of them up."""
    size = max(1, len(items) // (LEAST_BATCHES * threads()))

    def of_batch(start: int) -> list[Outcome]:
        outcomes = []
        for item in items[start : start + size]:
            stop_if_cancelled()
            outcomes.append(function(item))
        return outcomes

    with closing(_on_threads(of_batch, range(0, len(items), size))) as batches:
        for batch in batches:
            yield from batch


def _workers_for(items: int) -> int:
    """Return the number of threads for so many items.

    Three long items would leave one of two cores idle for half of the time. So where there are under two for each
    core, all start at once and share the cores, unless CYTORULE_THREADS keeps some cores for other work.
    """
    workers = threads()
    return items if workers == _cores() < items < 2 * workers else workers


def _on_threads(function: Callable[[Item], Outcome], items: Iterable[Item]) -> Generator[Outcome, None, None]:
    _keep_freed_memory()
    workers, rest = _workers_for(length_hint(items)), iter(items)
    first_two = list(islice(rest, 2))
    items = chain(first_two, rest)
    if len(first_two) < 2 or workers < 2:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers)
    try:
        pending: deque[Future[Outcome]] = deque()
        for item in items:
            # A copy of the context carries the caller's request to cancel into the thread.
            pending.append(pool.submit(copy_context().run, _as_worker, item, function, face.current()))
            if len(pending) > ITEMS_AHEAD * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _on_cluster(
    function: Callable[[Item], Outcome], items: Sequence[Item], client: Any
) -> Generator[Outcome, None, None]:
    futures = client.map(_as_worker, items, task=function, callers_face=face.current(), pure=False)
    try:
        for future in futures:
            yield future.result()
    finally:
        client.cancel(futures)


def _as_worker(item: Item, task: Callable[[Item], Outcome], callers_face: face.Face) -> Outcome:
    token = _in_worker.set(True)
    try:
        with face.using(callers_face):
            return task(item)
    finally:
        _in_worker.reset(token)
