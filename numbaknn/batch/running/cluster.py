"""Running tasks on Dask distributed. Only descriptions of tasks and progress cross the network."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import TypeAlias

import distributed

from numbaknn.batch.errors import BatchError
from numbaknn.batch.running.task import Task

_News: TypeAlias = SimpleQueue[tuple[int, float | None]]  # a task and its progress; None at its end
_LOG = logging.getLogger("numbaknn")
_TASKS_IN_FLIGHT_A_SLOT = 4  # a job may have more tasks than the scheduler should hold at once


def count_slots(client: distributed.Client) -> int:
    """How many tasks the workers can run at once. Waits for the first worker."""
    if not client.nthreads():
        _LOG.info("waiting for a worker to join the cluster")
        client.wait_for_workers(1)
    return max(sum(client.nthreads().values()), 1)


def run_on_cluster(
    client: distributed.Client, tasks: Sequence[Task], report: Callable[[int, float], None]
) -> None:
    """Run the tasks, calling `report` with a task's number and its fraction done."""
    waiting = enumerate(tasks)
    running: dict[int, distributed.Future] = {}
    news: _News = SimpleQueue()
    with _listening(client, news) as topic:
        try:
            while True:
                room = _TASKS_IN_FLIGHT_A_SLOT * count_slots(client) - len(running)
                for number, task in islice(waiting, max(room, 0)):
                    running[number] = _submit(client, _Parcel(task, topic, number), news)
                if not running:
                    return
                with suppress(Empty):  # on Windows, Ctrl-C cannot end a wait without a timeout
                    number, fraction = news.get(timeout=1)
                    if fraction is None:
                        _raise_any_failure(running.pop(number))
                    report(number, 1 if fraction is None else fraction)
        finally:
            with suppress(OSError, RuntimeError):  # the scheduler may be what failed
                client.cancel(list(running.values()))


class _Parcel:
    """Hides a task from Dask, which would otherwise search through its tuples and lists."""

    def __init__(self, task: Task, topic: str, number: int) -> None:
        self.task, self.topic, self.number = task, topic, number


def _submit(client: distributed.Client, parcel: _Parcel, news: _News) -> distributed.Future:
    future = client.submit(_run_task, parcel, pure=False)
    future.add_done_callback(lambda _: news.put((parcel.number, None)))
    return future


def _run_task(parcel: _Parcel) -> None:
    worker, task = distributed.get_worker(), parcel.task
    if not (folder := task.product.parent).is_dir():
        raise BatchError(f"{folder}: worker {worker.address} cannot see it; use shared storage")
    # Dask runs a task on each of a worker's threads, so more Numba threads would oversubscribe.
    if task.run(lambda done: worker.log_event(parcel.topic, (parcel.number, done)), threads=1):
        task.save()


def _raise_any_failure(future: distributed.Future) -> None:
    try:
        future.result()
    except (distributed.KilledWorker, CancelledError) as error:
        raise BatchError(
            "the cluster lost its scheduler, or one task's workers kept dying; "
            "check that each worker thread has the memory that the job was given"
        ) from error


@contextmanager
def _listening(client: distributed.Client, news: _News) -> Iterator[str]:
    topic = f"numbaknn-{uuid.uuid4().hex}"
    client.subscribe_topic(topic, lambda event: news.put(event[1]))
    try:
        yield topic
    finally:
        with suppress(Exception):  # distributed raises a bare Exception once it is closed
            client.unsubscribe_topic(topic)
