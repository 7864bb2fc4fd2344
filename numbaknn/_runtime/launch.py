"""Run a task over many items on Numba's threads.

A task is a kernel `task(job, item, worker) -> int` that neither raises nor allocates, because
`prange` would swallow the error. It returns nonzero to report a bad value in its input. Workers
take items one by one, so uneven items leave no thread idle.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import prange, typeof
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._runtime.gate import available_threads, enter_pool, leave_pool
from numbaknn._runtime.jit import driver, entry_kernel, inline, parallel_kernel, twin
from numbaknn._runtime.pointers import INT64, Reference, address_in, atomic_add, refer, stack_cell
from numbaknn._runtime.progress import Bar, advance

Task = Callable[[Any, int, int], int]

_SLICE_SECONDS = 0.25  # How long Ctrl-C and the progress bar may have to wait.
_CYCLES_PER_SECOND = 3e9
_GROWTH = 4  # A slice is at most this many times the last. The first trusts its estimate as little.
_FAULT = -1
_CYCLES_PER_THREAD = 100_000  # Less work than this is not worth waking a thread for.


class Work(NamedTuple):
    """The size of one launch."""

    items: int
    workers: int
    cycles: float  # A rough estimate for all the items.
    pairs: int  # What the progress bar gains from all the items.


@driver
def threads_for(cycles: float) -> int:
    """How many threads to put on this much work."""
    if cycles < 2 * _CYCLES_PER_THREAD:
        return 1
    return min(available_threads(), int(min(cycles / _CYCLES_PER_THREAD, 1e6)))


@intrinsic
def _call(_: Any, task: Any, job: Any, item: Any, worker: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = (types.voidptr, types.int64, types.int64)
        prototype = context.call_conv.get_function_type(types.int64, arguments)
        function = builder.inttoptr(values[0], prototype.as_pointer())
        values = [builder.inttoptr(values[1], cgutils.voidptr_t), *values[2:]]
        return context.call_conv.call_function(builder, function, types.int64, arguments, values)[1]

    return types.int64(*[types.int64] * 4), build


@inline
def _take_items(task: int, job: int, cursor: int, stop: int, faults: int, worker: int) -> None:
    item = atomic_add(cursor, 1)
    while item < stop:
        if _call(task, job, item, worker):
            atomic_add(faults, 1)
        item = atomic_add(cursor, 1)


@parallel_kernel
def _take_in_pool(task: int, job: int, cursor: int, stop: int, faults: int, workers: int) -> None:
    for worker in prange(workers):
        _take_items(task, job, cursor, stop, faults, worker)


@entry_kernel
def _launch(task: int, job: Any, start: int, items: int, rounds: int, workers: int) -> int:
    """Run `rounds` items for each thread that can be had. Return the next item, or _FAULT."""
    address, cursor, faults = address_in(refer(job)), stack_cell(start), stack_cell(0)
    if workers > 1 and enter_pool():
        stop = min(items, start + rounds * workers)
        _take_in_pool(task, address, cursor, stop, faults, workers)
        leave_pool()
    else:
        stop = min(items, start + rounds)
        _take_items(task, address, cursor, stop, faults, 0)
    return _FAULT if atomic_add(faults, 0) else stop


def _link(task: Any, job_type: Any) -> Any:
    return task.link((Reference(job_type), types.int64, types.int64))


_entries: dict[Task, tuple[Callable[..., int], int]] = {}


def run(task: Task, job: Any, work: Work, bar: Bar = None) -> bool:
    """Run `task` on each item, and tell whether all the values that it read were good."""
    if task not in _entries:
        # Jobs keep their types, so Numba's slow inspection of nested tuples is needed only once.
        job_type = typeof(job)
        entry = _launch.compile((types.int64, job_type, *[types.int64] * 4))  # type: ignore[attr-defined]
        _entries[task] = entry, _link(task, job_type).address
    entry, address = _entries[task]
    items, workers = work.items, min(work.workers, work.items)
    seconds_each = _GROWTH * work.cycles / _CYCLES_PER_SECOND / max(items, 1)
    start = 0
    while start < items:
        rounds, began = max(1, int(_SLICE_SECONDS / (seconds_each + 1e-9))), time.perf_counter()
        stop = entry(address, job, start, items, rounds, workers)
        if stop == _FAULT:
            return False
        seconds_each = max((time.perf_counter() - began) / rounds, seconds_each / _GROWTH)
        advance(bar, work.pairs * stop // items - work.pairs * start // items)
        start = stop
    return True


@intrinsic
def _task_address(_: Any, task: Any, job: Any) -> Any:
    link = _link(task.dispatcher, job)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(link.declare(context, builder), INT64)

    return types.int64(task, job), build


@twin(run)
def _run_compiled(task: Any, job: Any, work: Any, bar: Any = None) -> Any:
    def run_whole(task: Any, job: Any, work: Work, bar: Bar = None) -> bool:
        items, workers = work.items, min(work.workers, work.items)
        return _launch(_task_address(task, job), job, 0, items, items, workers) != _FAULT

    return run_whole


@driver
def run_once(task: Task, job: Any) -> bool:
    """Run a task as a single item, on this thread."""
    return run(task, job, Work(1, 1, 0.0, 0), None)
