"""A checksum that keeps up with memory, so that checking a file costs less than reading it would.

It finds damage, not forgery. Each block has two sums of its words, modulo 2^64. The plain sum
changes whenever one word does. The other multiplies the halves of each word after mixing in its
place, as xxHash's inner loop does, so it also sees words that have moved or that cancel out.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, address_of, ceil_div
from numbaknn._runtime.pointers import view

_BLOCK_WORDS = 1 << 17
_STEP = 0x9E3779B97F4A7C15


class _Job(NamedTuple):
    address: int
    words: int
    sums: Array


@kernel
def _sum_block(job: _Job, block: int, worker: int) -> int:
    first = block * _BLOCK_WORDS
    words = view(job.address + 8 * first, (min(_BLOCK_WORDS, job.words - first),), np.uint64)
    plain = products = key = np.uint64(0)
    for place in range(words.size):
        key += np.uint64(_STEP)
        mixed = words[place] ^ key
        plain += words[place]
        products += (mixed & np.uint64(0xFFFFFFFF)) * (mixed >> np.uint64(32))
    job.sums[block, 0], job.sums[block, 1] = plain, products
    return 0


def checksum(data: Array) -> bytes:
    """32 bytes that stand for contiguous bytes, whose number is a multiple of 8."""
    words = data.size // 8
    sums = np.empty((ceil_div(words, _BLOCK_WORDS), 2), np.uint64)
    work = Work(len(sums), threads_for(3.0 * words), 3.0 * words, 0)
    run(_sum_block, _Job(address_of(data), words, sums), work, None)
    return hashlib.sha256(sums.tobytes()).digest()
