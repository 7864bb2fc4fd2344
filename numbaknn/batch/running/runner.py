"""Running a list of tasks, here or on a cluster."""

from collections.abc import Sequence
from functools import partial

from numbaknn.batch.errors import BatchError
from numbaknn.batch.running.progress import showing_progress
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
        """Run the tasks that are not done yet."""
        pending = [task for task in tasks if not task.product.exists()]
        if not pending:
            return
        tally = _Tally(tasks, pending)
        with showing_progress(title, tally.fraction, self._settings.progress) as show:

            def report(number: int, fraction: float) -> None:
                show(tally.advance(number, fraction))

            if self._settings.client is None:
                for number, task in enumerate(pending):
                    task.run(partial(report, number), self._settings.threads)
                    report(number, 1)
            else:
                from numbaknn.batch.running.cluster import run_on_cluster

                run_on_cluster(self._settings.client, pending, report)


class _Tally:
    """The fraction done of all the tasks together."""

    def __init__(self, tasks: Sequence[Task], pending: Sequence[Task]) -> None:
        total = sum(task.size for task in tasks) or 1
        self._shares = [task.size / total for task in pending]
        self._done = [0.0] * len(pending)
        self.fraction = 1 - sum(self._shares)

    def advance(self, number: int, fraction: float) -> float:
        """Note how far a task is. A retried task may report less than it did before."""
        gain = max(fraction - self._done[number], 0)
        self._done[number] += gain
        self.fraction += gain * self._shares[number]
        return self.fraction
