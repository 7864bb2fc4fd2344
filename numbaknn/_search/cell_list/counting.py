"""A stable counting sort on all threads.

Pieces of the list are first dealt into buckets, each of a range of keys. A bucket is then sorted by
one thread, within its cache.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import driver, entry_kernel, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._simd.widen import LANES

_PLACES_PER_BUCKET, _MOST_BUCKETS = 1 << 14, 256
_CYCLES_PER_PASS = 6.0
_GAP = 16  # Cells that keep two pieces' cursors out of one cache line.


class _Job(NamedTuple):
    keys: Array
    shift: int  # A key without so many low bits is its bucket.
    cursors: Array  # For each piece and bucket, a count, and then where its next entry goes.
    entries: Array  # By bucket. Each has a key in its high half, and a place in its low half.
    starts: Array
    order: Array


@inline
def _piece(job: _Job, item: int) -> range:
    size, pieces = job.keys.size, len(job.cursors)
    return range(size * item // pieces, size * (item + 1) // pieces)


@kernel
def _count_piece(job: _Job, item: int, worker: int) -> int:
    keys, shift, counts = job.keys, job.shift, job.cursors[item]
    for place in _piece(job, item):
        counts[np.uint64(keys[np.uint64(place)] >> shift)] += 1
    return 0


@entry_kernel
def _start_cursors(cursors: Array) -> None:
    total = 0
    for bucket in range(cursors.shape[1]):
        for piece in range(len(cursors)):
            cursors[piece, bucket], total = total, total + cursors[piece, bucket]


@kernel
def _deal_piece(job: _Job, item: int, worker: int) -> int:
    keys, shift, cursors, entries = job.keys, job.shift, job.cursors[item], job.entries
    for place in _piece(job, item):
        key = np.int64(keys[np.uint64(place)])
        bucket = np.uint64(key >> shift)
        entries[np.uint32(cursors[bucket])] = key << 32 | place
        cursors[bucket] += 1
    return 0


@kernel
def _sort_bucket(job: _Job, item: int, worker: int) -> int:
    starts, order, ends = job.starts, job.order, job.cursors[len(job.cursors) - 1]
    total = np.int64(ends[item - 1] if item else 0)
    entries = job.entries[total : ends[item]]
    for entry in entries:
        starts[np.uint64(entry >> 32)] += 1
    for key in range(item << job.shift, min(item + 1 << job.shift, starts.size)):
        total += starts[np.uint64(key)]
        starts[np.uint64(key)] = total
    for entry in entries[::-1]:
        starts[np.uint64(entry >> 32)] -= 1
        order[np.uint32(starts[np.uint64(entry >> 32)])] = entry & 0xFFFFFFFF
    return 0


@driver
def sort_by_key(keys: Array, count: int) -> tuple[Array, Array]:
    """Where each of `count` keys starts, and the places in order of key, then a spare vector."""
    most, shift = min(ceil_div(keys.size, _PLACES_PER_BUCKET), _MOST_BUCKETS), 0
    while count > most << shift:
        shift += 1
    buckets, cycles = ceil_div(count, 1 << shift), _CYCLES_PER_PASS * keys.size
    workers, cursors = threads_for(cycles), np.zeros((most, buckets + _GAP), np.int32)
    starts, order = np.zeros(count, np.int32), np.zeros(keys.size + LANES, np.int32)
    job = _Job(keys, shift, cursors, allocate((keys.size,), np.int64), starts, order)
    run(_count_piece, job, Work(most, workers, cycles, 0), None)
    _start_cursors(cursors)
    run(_deal_piece, job, Work(most, workers, cycles, 0), None)
    run(_sort_bucket, job, Work(buckets, workers, cycles, 0), None)
    return starts, order
