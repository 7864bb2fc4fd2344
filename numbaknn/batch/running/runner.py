"""Running a list of tasks, here or on a cluster."""

import operator
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from numbaknn.batch.errors import BatchError
from numbaknn.batch.running.progress import showing_progress
from numbaknn.batch.running.seals import seal_of
from numbaknn.batch.running.task import Report, Task
from numbaknn.batch.settings import Settings

_MOST_UNSAVED_SECONDS = 1.0


class Runner:
    """Runs tasks where the settings say.

    Bulky work is saved once it is a second old, so a job that ends sooner does not pay for it.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._unsaved: list[tuple[float, Task]] = []  # each with the time at which it began
        if settings.threads is not None and settings.threads < 1:
            raise BatchError(f"threads must be at least 1, not {settings.threads}")
        if settings.threads is not None and settings.client is not None:
            raise BatchError("threads is for one machine; a cluster runs a task a worker thread")

    @property
    def num_slots(self) -> int:
        """How many tasks can run at once."""
        if self._settings.client is None:
            return 1
        from numbaknn.batch.running.cluster import count_slots

        return count_slots(self._settings.client)

    def run(self, title: str, tasks: Sequence[Task]) -> None:
        """Run the tasks. Each verifies its own saved work, so a cluster shares that reading."""
        if not tasks:
            return
        tally = _Tally(tasks)
        with showing_progress(title, tally.fraction, self._settings.progress) as show:

            def report(number: int, fraction: float) -> None:
                show(tally.advance(number, fraction))
                self._save_older_than(_MOST_UNSAVED_SECONDS)

            if self._settings.client is None:
                for number, task in enumerate(tasks):
                    self._run_here(task, partial(report, number))
                    report(number, 1)
            else:
                from numbaknn.batch.running.cluster import run_on_cluster

                run_on_cluster(self._settings.client, tasks, report)

    @contextmanager
    def saving_on_failure(self) -> Iterator[None]:
        """If the job stops, save all the work that is finished."""
        try:
            yield
        except BaseException:
            with suppress(OSError):  # the disk may be what failed
                self._save_older_than(0)
            raise

    def _run_here(self, task: Task, report: Report) -> None:
        began = time.monotonic()
        if not task.run(report, self._settings.threads):
            return
        if task.is_bulky:
            self._unsaved.append((began, task))
        else:
            task.save()

    def _save_older_than(self, seconds: float) -> None:
        while self._unsaved and time.monotonic() - self._unsaved[0][0] >= seconds:
            self._unsaved.pop(0)[1].save()


class _Tally:
    """The fraction done of all the tasks together."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        total = sum(task.size for task in tasks) or 1
        self._shares = [task.size / total for task in tasks]
        self._done = [float(seal_of(task.product).exists()) for task in tasks]
        self.fraction = sum(map(operator.mul, self._shares, self._done))

    def advance(self, number: int, fraction: float) -> float:
        """Note how far a task is. A retried task may report less than it did before."""
        gain = max(fraction - self._done[number], 0)
        self._done[number] += gain
        self.fraction += gain * self._shares[number]
        return self.fraction
