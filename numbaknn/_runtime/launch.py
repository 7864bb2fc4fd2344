"""Run a task over many items on Numba's threads.

A task is a kernel `task(job, item, worker) -> int` that neither raises nor allocates, because
`prange` would swallow the error. It returns nonzero to report a bad value in its input. Workers
take items one by one, so uneven items leave no thread idle.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import int64, prange, typeof
from numba.core import types
from numba.extending import intrinsic

from numbaknn._runtime.crowding import (
    SHORT_SECONDS,
    THREAD,
    WALL,
    is_crowded,
    nanoseconds,
    note_launch,
)
from numbaknn._runtime.gate import available_threads, enter_pool, leave_pool
from numbaknn._runtime.indirect import emit_call_at, emit_kernel_address, kernel_address
from numbaknn._runtime.jit import driver, entry_kernel, kernel, parallel_kernel, twin
from numbaknn._runtime.pointers import (
    INT64,
    Reference,
    address_in,
    atomic_add,
    atomic_swap,
    refer,
    stack_cell,
)
from numbaknn._runtime.progress import Bar, advance

Task = Callable[[Any, int, int], int]

_SLICE_SECONDS = 0.25  # How long Ctrl-C and the progress bar may have to wait.
_CYCLES_PER_SECOND = 3e9
_GROWTH = 4  # A slice is at most this many times the last. The first trusts its estimate as little.
_FAULT, _RAISED = -1, -(2**63)
_CYCLES_PER_THREAD = 100_000  # Less work than this is not worth waking a thread for.


class Work(NamedTuple):
    """The size of one launch."""

    items: int
    workers: int
    cycles: float  # A rough estimate for all the items.
    pairs: int  # What the progress bar gains from all the items.


@entry_kernel
def _threads_now(is_short: bool) -> int:
    return 1 if is_short and is_crowded() else available_threads()


@driver
def threads_for(cycles: float) -> int:
    """How many threads to put on this much work."""
    if cycles < 2 * _CYCLES_PER_THREAD:
        return 1
    threads = _threads_now(bool(cycles < SHORT_SECONDS * _CYCLES_PER_SECOND))
    return min(threads, int(min(cycles / _CYCLES_PER_THREAD, 1e6)))


@intrinsic
def _call(_: Any, task: Any, job: Any, item: Any, worker: Any) -> Any:
    """What a task returns, or _RAISED."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        status, result = emit_call_at(context, builder, values[0], types.int64, values[1:])
        return builder.select(status.is_error, INT64(_RAISED), result)

    return types.int64(*[types.int64] * 4), build


@kernel
def _take_items(task: int, job: int, cursor: int, stop: int, outcome: int, worker: int) -> None:
    item = atomic_add(cursor, 1)
    while item < stop:
        result = _call(task, job, item, worker)
        if result:
            atomic_swap(outcome, _RAISED if result == _RAISED else _FAULT)
        item = atomic_add(cursor, 1)


@parallel_kernel
def _take_in_pool(task: int, job: int, cursor: int, stop: int, outcome: int, workers: int) -> None:
    began, worked = nanoseconds(WALL), stack_cell(0)
    for worker in prange(workers):
        before = nanoseconds(THREAD)
        _take_items(task, job, cursor, stop, outcome, int64(worker))
        atomic_add(worked, nanoseconds(THREAD) - before)
    note_launch(began, atomic_add(worked, 0))


@kernel
def _run_slice(task: int, job: int, start: int, items: int, rounds: int, workers: int) -> int:
    """Run `rounds` items for each thread that can be had. Return the next item, or a failure."""
    cursor, outcome = stack_cell(start), stack_cell(0)
    if workers > 1 and enter_pool():
        stop = min(items, start + rounds * workers)
        _take_in_pool(task, job, cursor, stop, outcome, workers)
        leave_pool()
    else:
        stop = min(items, start + rounds)
        _take_items(task, job, cursor, stop, outcome, 0)
    return atomic_add(outcome, 0) or stop


@entry_kernel
def _launch(task: int, job: Any, start: int, items: int, rounds: int, workers: int) -> int:
    """The only part that is compiled again for each type of job."""
    stop = _run_slice(task, address_in(refer(job)), start, items, rounds, workers)
    if stop == _RAISED:
        raise AssertionError("a task raised an error, and left its item unfinished")
    return stop


def _arguments_of(task: Any, job_type: Any) -> tuple[Any, ...]:
    arguments = Reference(job_type), types.int64, types.int64
    result = task.link(arguments).return_type
    if not isinstance(result, types.Integer | types.Boolean):
        raise TypeError(f"the task {task.name} must return an integer, not {result}")
    return arguments


_entries: dict[Task, tuple[Callable[..., int], int]] = {}


def run(task: Task, job: Any, work: Work, bar: Bar = None) -> bool:
    """Run `task` on each item, and tell whether all the values that it read were good."""
    if task not in _entries:
        # A task's jobs must keep their types, since inspecting each would slow small calls.
        job_type = typeof(job)
        entry = _launch.compile((types.int64, job_type, *[types.int64] * 4))  # type: ignore[attr-defined]
        _entries[task] = entry, kernel_address(task, _arguments_of(task, job_type))
    entry, address = _entries[task]
    items, workers = work.items, min(work.workers, work.items)
    assert not hasattr(job, "arenas") or workers <= len(job.arenas), "each worker needs an arena"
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
    arguments = _arguments_of(task.dispatcher, job)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_kernel_address(context, builder, task.dispatcher, arguments)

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
