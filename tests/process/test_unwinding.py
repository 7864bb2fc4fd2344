"""Users' functions are rewritten around each call that can refuse, whatever their shape.

`parse_memory` stands for every public function: it refuses 0, returns other sizes, and is small.
"""

import numba
import numpy as np
import pytest
from numba import literal_unroll, njit, objmode, prange
from numba.core.runtime import _nrt_python, rtsys
from numba.experimental import jitclass
from numba.extending import overload, register_jitable

from numbaknn._runtime.compat import launches_threads
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.memory import parse_memory as checked

parallel = njit(parallel=True)


@njit(inline="always")
def inlined(size):
    return checked(size)


@njit
def each_of(sizes):
    for size in sizes:
        yield checked(size)


@njit
def recursive(sizes, place):
    return 0 if place == len(sizes) else checked(sizes[place]) + recursive(sizes, place + 1)


@register_jitable
def jitable(size):
    return checked(size) if size < 1000 else None


def overloaded(size): ...


overload(overloaded)(lambda size: lambda size: np.full(2, checked(size)))


@njit
def in_a_generator_and_a_recursion(sizes, out):
    for place, size in enumerate([checked(size) for size in each_of(sizes)]):
        out[place] = size
    return recursive(sizes, 0)


@njit(debug=True)
def unrolled_and_starred(sizes, out):
    total = 0
    for place in range(len(sizes)):
        for scale in literal_unroll((1, 1.0)):
            out[place] = checked(*(sizes[place] * scale,))
        total += inlined(sizes[place])
    return total


@parallel
def in_two_loops_with_sums(sizes, out):
    total, other = 0, 0
    for place in prange(len(sizes)):
        out[place] = inlined(sizes[place])
    for place in prange(len(sizes)):
        other += overloaded(sizes[place])[0]
        total += jitable(sizes[place])
    return (total + other) // 2


@parallel
def before_and_deep_inside_a_loop(sizes, out):
    for place in numba.pndindex((checked(len(sizes)), 1)):
        turns = 0
        while turns < 2:
            out[place[0]] = overloaded(sizes[place[0]]).sum() // 2
            turns += 1
    return out.sum()


@pytest.mark.parametrize(
    "function",
    [
        in_a_generator_and_a_recursion,
        unrolled_and_starred,
        in_two_loops_with_sums,
        before_and_deep_inside_a_loop,
    ],
)
def test_good_calls_are_unchanged_and_a_bad_one_is_raised(function):
    sizes, out = np.arange(1, 21), np.zeros(20, int)
    assert function(sizes, out) == sizes.sum()
    assert out.tolist() == sizes.tolist()
    sizes[[3, 13]], out[:] = 0, 0
    with pytest.raises(InputError, match="at least 1 byte"):
        function(sizes, out)
    if function.targetoptions.get("parallel"):
        assert out.tolist() == sizes.tolist()


def test_a_method_of_a_jitclass_in_a_loop():
    @jitclass([])
    class Checker:
        def __init__(self):
            pass

        def check(self, size):
            return checked(size)

    @parallel
    def fill(checker, out):
        for place in prange(len(out)):
            out[place] = checker.check(abs(place - 13.0))

    out = np.zeros(20, int)
    with pytest.raises(InputError):
        fill(Checker(), out)
    assert out.tolist() == abs(np.arange(20) - 13).tolist()


def test_an_error_from_the_interpreter_passes_through():
    @njit
    def share(size, parts):
        with objmode(each="int64"):
            each = int(size) // int(parts)
        return checked(each)

    caller = njit(lambda size, parts: share(size, parts) + 1)
    assert caller(6, 2) == 4
    with pytest.raises(ZeroDivisionError):
        caller(6, 0)


@jitclass([("size", numba.int64)])
class Box:
    def __init__(self, size):
        self.size = checked(size)

    @property
    def again(self):
        return checked(self.size)

    @again.setter
    def again(self, size):
        self.size = checked(size)

    def __getitem__(self, size):
        return checked(size)


@njit(inline="always")
def by_constructor(size):
    return Box(size).size


@njit(inline="always")
def by_getter(size):
    box = Box(1)
    box.size = size
    return box.again


@njit(inline="always")
def by_setter(size):
    box = Box(1)
    box.again = size
    return box.size


@njit(inline="always")
def by_subscript(size):
    return Box(1)[size]


@njit(inline="always")
def by_generator(size):
    total = 0
    for each in each_of(np.full(1, size)):
        total += each
    return total


@pytest.mark.parametrize("way", [by_constructor, by_getter, by_setter, by_subscript, by_generator])
def test_a_refusal_in_a_loop_that_comes_with_no_call_by_name(way):
    @parallel
    def fill(sizes, out):
        for place in prange(len(out)):
            out[place] = way(sizes[place])

    sizes, out = abs(np.arange(20) - 13), np.zeros(20, int)
    with pytest.raises(InputError):
        fill(sizes, out)
    assert out.tolist() == sizes.tolist()


def test_an_outer_iteration_does_not_go_on_with_what_an_inner_loop_left_unfilled():
    @parallel
    def add_up(sizes, out):
        for row in prange(len(sizes)):
            parts = np.full(3, -1)
            for place in prange(3):
                parts[place] = checked(sizes[row, place])
            out[row] = parts[0] + parts[1] + parts[2]

    sizes, out = np.ones((4, 3), int), np.zeros(4, int)
    sizes[2, 1] = 0
    with pytest.raises(InputError):
        add_up(sizes, out)
    assert out.tolist() == [3, 3, 0, 3]


def test_a_comprehension_stays_parallel():
    @parallel
    def all_checked(sizes):
        return np.array([checked(sizes[place]) for place in range(len(sizes))])

    assert all_checked(np.arange(1, 9)).tolist() == list(range(1, 9))
    assert launches_threads(*all_checked.overloads.values())
    with pytest.raises(InputError):
        all_checked(np.arange(8)[::-1].copy())


def test_a_handler_takes_only_the_refusals_in_its_own_block():
    @njit
    def fill(sizes, out):
        for place in range(len(out)):
            try:
                out[place] = checked(sizes[place]) + inlined(sizes[place])
            except Exception:
                out[place] = -1
        return checked(sizes[1])

    out = np.zeros(3, int)
    assert fill(np.array([0, 5, 0]), out) == 5
    assert out.tolist() == [-1, 10, -1]
    with pytest.raises(InputError):
        fill(np.array([1, 0, 1]), out)


def test_the_errors_that_a_loop_drops_are_freed():
    @parallel
    def fill(sizes, out):
        for place in prange(len(out)):
            out[place] = checked(sizes[place])

    def held_after(size):
        np.testing.assert_raises(InputError, fill, np.zeros(size, int), np.zeros(size, int))
        counts = rtsys.get_allocation_stats()
        return counts.alloc - counts.free

    fill(np.ones(1, int), np.zeros(1, int))
    _nrt_python.memsys_enable_stats()
    try:
        assert held_after(1) == held_after(100)
    finally:
        _nrt_python.memsys_disable_stats()
