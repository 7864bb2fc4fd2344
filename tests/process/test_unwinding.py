"""Users' functions are rewritten around each call that can refuse, whatever their shape.

`parse_memory` stands for every public function: it refuses 0, returns other sizes, and is small.
"""

import numba
import numpy as np
import pytest
from numba import literal_unroll, njit, objmode, prange
from numba.experimental import jitclass
from numba.extending import overload, register_jitable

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
