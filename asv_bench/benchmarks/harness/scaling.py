"""Estimate the speed-up on many cores, from the time of each task on one.

The search is planned for the given number of cores. Its items then run one by one, and are dealt
to imaginary workers as the launcher would deal them, slice by slice. Shared caches and memory
bandwidth are left out, so a real machine will do worse.
"""

import heapq
import time
from typing import NamedTuple
from unittest import mock

from .availability import require

LAUNCH_SECONDS = 20e-6  # waking the pool and waiting for it


class Estimate(NamedTuple):
    serial_share: float  # of the time on one core
    speedup: float


def _makespan(seconds, workers):
    ends = [0.0] * workers
    for item in seconds:
        heapq.heapreplace(ends, ends[0] + item)
    return max(ends) + LAUNCH_SECONDS


class _TimedEntries(dict):
    """Stands in for the launcher's table of compiled entries, and for its clock."""

    def __init__(self):
        self.launches, self.seconds_inside, self.imagined_seconds = [], 0.0, 0.0

    def perf_counter(self):
        return self.imagined_seconds

    def __setitem__(self, task, compiled):
        entry, address = compiled

        def one_by_one(address, job, start, items, rounds, workers):
            def seconds_for(first, last):
                before = time.thread_time()
                entry(address, job, first, last, 1, 1)
                return time.thread_time() - before

            began, stop = time.thread_time(), min(items, start + rounds * workers)
            call = min(seconds_for(0, 0) for _ in range(3))  # a real launch pays this only once
            seconds = [max(seconds_for(item, item + 1) - call, 0) for item in range(start, stop)]
            self.launches.append((seconds, workers))
            self.imagined_seconds += _makespan(*self.launches[-1])
            self.seconds_inside += time.thread_time() - began
            return stop

        super().__setitem__(task, (one_by_one, address))


def _record(search, cores):
    """The seconds outside all tasks, and each launch's items and workers."""
    launch, entries = require("numbaknn._runtime.launch"), _TimedEntries()
    budget = require("numbaknn._runtime.memory.default_memory_for")(cores)
    stand_ins = {"_entries": entries, "time": entries, "_threads_now": lambda is_short: cores}
    with mock.patch.multiple(launch, **stand_ins):
        search(memory=budget)  # compiles, and touches its memory
        entries.__init__()
        began = time.thread_time()
        search(memory=budget)
        return time.thread_time() - began - entries.seconds_inside, entries.launches


def estimate(search, cores):
    """`search` takes the keyword `memory`."""
    outside, launches = _record(search, 1)
    on_one = outside + sum(sum(seconds) for seconds, _ in launches)
    outside, launches = _record(search, cores)
    serial = outside + sum(sum(seconds) for seconds, workers in launches if workers == 1)
    on_many = outside + sum(_makespan(*launch) for launch in launches)
    return Estimate(serial / on_one, on_one / on_many)
