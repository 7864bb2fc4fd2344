"""Check the structure of sparse rows, and give each row its columns once and in order."""

import numpy as np

from numbaknn._rows.container import with_parts
from numbaknn._rows.rows import Rows, column_of, first_entry
from numbaknn._rows.sparse import SparseRows
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, entry_kernel, inline
from numbaknn._runtime.memory import Array, allocate, keep_alive
from numbaknn._runtime.pointers import refer, stack_buffer, view
from numbaknn._simd.vectors import count_bits, load, splat, store
from numbaknn._simd.widen import LANES

Parts = tuple[Array, Array, Array]

_BAD_OFFSETS, _BAD_COLUMNS = -1, -2
_RUN = 256  # Entries that are ordered by counting, whose ranks fit a byte.
MALFORMED = "{} is a malformed sparse matrix: {}"


@entry_kernel
def _longest_unordered(rows: Rows, entries: int) -> int:
    """The length of the longest row whose columns do not strictly increase, or a fault."""
    table, start, longest = refer(rows), 0, 0
    if first_entry(table, 0) != 0:
        return _BAD_OFFSETS
    for row in range(rows.size):
        stop, last, is_ordered = first_entry(table, row + 1), -1, True
        if not start <= stop <= entries:
            return _BAD_OFFSETS
        for entry in range(start, stop):
            column = column_of(table, entry)
            if not 0 <= column < rows.width:
                return _BAD_COLUMNS
            is_ordered, last = is_ordered & (column > last), column
        start, longest = stop, longest if is_ordered else max(longest, stop - start)
    return longest


@driver
def check_structure(rows: SparseRows, name: str) -> int:
    """Refuse arrays that would be read out of bounds. Return the longest unordered row's length."""
    data, indices, indptr, shape = rows.parts
    if min(shape) < 0 or len(indptr) != (shape[0] if len(shape) == 2 else 1) + 1:
        raise InputError(MALFORMED, name, "the length of indptr does not match its shape")
    if len(data) != len(indices):
        raise InputError(MALFORMED, name, "data and indices differ in length")
    longest = _longest_unordered(rows.describe(), len(data))
    keep_alive(rows)
    if longest == _BAD_OFFSETS:
        raise InputError(MALFORMED, name, "indptr must rise from 0 to at most the length of data")
    if longest == _BAD_COLUMNS:
        raise InputError(MALFORMED, name, "indices holds a value outside its shape")
    return longest


@inline
def _order_run(indices: Array, first: int, count: int, order: Array, keys: Array) -> None:
    """List some entries in order of their columns, by counting the columns before each."""
    repeats = view(stack_buffer(_RUN), (_RUN,), np.uint8)
    store(keys, count & -LANES, splat(keys.dtype.type(np.iinfo(keys.dtype).max), LANES))
    for place in range(count):
        keys[place], repeats[place] = indices[np.uint64(first + place)], 0
    for place in range(count):
        rank, key = 0, keys[place]
        for start in range(0, count, LANES):
            rank += count_bits(load(keys, start, LANES) < key)
        cell = np.uint64(rank)  # Unsigned indices are not tested for < 0.
        order[cell + repeats[cell]] = first + place
        repeats[cell] += 1


@inline
def _merge_runs(indices: Array, source: Array, target: Array, run: int, count: int) -> None:
    """Merge runs of entries in pairs. Entries of one column keep their order."""
    for start in range(0, count, 2 * run):
        left, middle, stop = start, min(start + run, count), min(start + 2 * run, count)
        right = middle
        while left < middle and right < stop:
            first, second = source[left], source[right]
            is_swap = indices[second] < indices[first]
            target[left + right - middle] = second if is_swap else first
            left, right = left + 1 - is_swap, right + is_swap
        rest = left if left < middle else right
        for place in range(left + right - middle, stop):
            target[place], rest = source[rest], rest + 1


@inline
def _order_row(indices: Array, first: int, count: int, orders: Array, keys: Array) -> int:
    """Return the row of `orders` that then lists the entries in order."""
    for start in range(0, count, _RUN):
        _order_run(indices, first + start, min(_RUN, count - start), orders[0, start:], keys)
    side, run = 0, _RUN
    while run < count:
        _merge_runs(indices, orders[side], orders[1 - side], run, count)
        side, run = 1 - side, 2 * run
    return side


@entry_kernel
def _write_ordered(given: Parts, ordered: Parts, orders: Array, keys: Array) -> None:
    """Repeated columns add up in the order and type in which they are stored, as in `toarray`."""
    (data, indices, indptr), (values, columns, offsets), size = given, ordered, 0
    for row in range(len(indptr) - 1):
        offsets[row], count, last = size, indptr[row + 1] - indptr[row], -1
        is_short = count <= orders.shape[1]  # Longer rows are in order already.
        order = orders[_order_row(indices, indptr[row], count if is_short else 0, orders, keys)]
        for place in range(count):
            entry, cell = (
                order[place] if is_short else np.uint64(indptr[row] + place),
                np.uint64(size),
            )
            if indices[entry] == last:
                values[size - 1] += data[entry]
            else:
                values[cell], columns[cell] = data[entry], indices[entry]
                size, last = size + 1, indices[entry]
    offsets[-1] = size


@driver
def canonical(rows: SparseRows, name: str) -> SparseRows:
    """Rows that kernels can read. They are a copy only if some row's columns were out of order."""
    longest = check_structure(rows, name)
    data, indices, indptr, shape = rows.parts
    if longest:
        ordered = np.empty_like(data), np.empty_like(indices), np.empty_like(indptr)
        orders, keys = allocate((2, longest), np.uint64), np.empty(_RUN + LANES, indices.dtype)
        _write_ordered((data, indices, indptr), ordered, orders, keys)
        data, indices, indptr = ordered
    return with_parts(rows, (data[: indptr[-1]], indices[: indptr[-1]], indptr, shape))
