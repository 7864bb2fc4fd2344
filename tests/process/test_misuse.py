"""Mistakes with the decorators and arenas, each of which would otherwise crash or corrupt."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numba import njit

from numbaknn._runtime import cache
from numbaknn._runtime.arenas import allocate_arenas, carve, cursor_at
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.launch import Work, run, run_once


@pytest.fixture(autouse=True)
def no_disk_cache(monkeypatch):
    """The cache would not notice an edit to the kernels in this file."""
    monkeypatch.setattr(cache, "folders", list)


class Job(NamedTuple):
    arenas: np.ndarray


def add_one(value):
    return value + 1


@pytest.mark.parametrize("decorator", [inline, kernel])
def test_python_cannot_call_what_has_no_wrapper(decorator):
    with pytest.raises(TypeError, match="Python cannot call add_one"):
        decorator(add_one)(1)


def test_closures_cannot_share_a_name_in_the_cache():
    with pytest.raises(TypeError, match="__qualname__ of its own"):
        kernel(lambda value: value)


@formula
def first_half(values):
    return (values[: len(values) // 2],)


def test_a_formula_may_return_part_of_an_array_that_its_caller_owns():
    half_of_new = njit(lambda size: first_half(np.arange(size))[0])
    halves = [half_of_new(size) for size in (8, 6)]
    assert [half.tolist() for half in halves] == [[0, 1, 2, 3], [0, 1, 2]]
    assert halves[0].base.refcount == 1


@kernel
def raises(job, item, worker):
    if item == 0:
        raise IndexError
    return 0


@kernel
def returns_nothing(job, item, worker):
    pass


def test_a_task_that_breaks_the_rules_is_reported():
    job = Job(allocate_arenas(1, 64))
    with pytest.raises(AssertionError, match="a task raised"):
        run_once(raises, job)
    with pytest.raises(TypeError, match="must return an integer"):
        run_once(returns_nothing, job)
    with pytest.raises(AssertionError, match="each worker needs an arena"):
        run(raises, job, Work(2, 2, 0.0, 0))


def test_a_negative_extent_cannot_be_carved():
    with pytest.raises(AssertionError, match="negative extent"):
        carve(cursor_at(0), (4, -1), np.int16)


def test_only_one_module_imports_numbas_private_interfaces():
    public = r"import numba$|from numba(\.extending)? import |from numba\.core import ([\w, ]+)$"
    for path in Path(cache.__file__).parents[1].rglob("*.py"):
        for line in re.findall(r"^\s*((?:from|import) numba\b.*)", path.read_text("utf-8"), re.M):
            match = re.match(public, line)
            names = set(match[2].split(", ")) if match and match[2] else set()
            is_public = match and names <= {"cgutils", "errors", "types"}
            assert is_public or path.name == "compat.py", f"{path.name}: {line}"
