"""Running a list of tasks, here or on a cluster."""

import operator
from collections.abc import Sequence
from functools import partial

from numbaknn.batch.errors import BatchError
from numbaknn.batch.running.progress import showing_progress
from numbaknn.batch.running.seals import seal_of
from numbaknn.batch.running.task import Task
from numbaknn.batch.settings import Settings


class Runner:
    """Runs tasks where the settings say."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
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

            if self._settings.client is None:
                for number, task in enumerate(tasks):
                    task.run(partial(report, number), self._settings.threads)
                    report(number, 1)
            else:
                from numbaknn.batch.running.cluster import run_on_cluster

                run_on_cluster(self._settings.client, tasks, report)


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
