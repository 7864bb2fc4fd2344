"""Kernels built as for a wheel serve every CPU of their level, and no other CPU or release."""

import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
from process.running import TESTS, run
from process.test_startup import ORIGIN, POINT, measure_a_pair, upgrade

import numbaknn as nk
from numbaknn._runtime import cpu
from numbaknn._simd.targets import TARGETS


def measure():
    nk.distance(ORIGIN, POINT, "manhattan")


def build(folder):
    """Build by running for this CPU's level, and without running for another."""
    sys.path.append(str(TESTS.parent))
    from scripts.compile_kernels import build_level, compile_only

    built = build_level(cpu.FEATURES, [measure], Path(folder))
    build_level(frozenset(), [partial(compile_only, list(built))], Path(folder))


@pytest.mark.skipif(not cpu.FEATURES, reason="this CPU has no level but the lowest")
def test_shipped_kernels_are_used_only_where_they_match(install, tmp_path):
    def measure_with(**environment):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        options = {"first_on_path": install.parent, "NUMBA_CACHE_DIR": tmp_path / "cache"}
        return run(measure_a_pair, **options, **environment)

    run(build, str(install / "_kernels"), first_on_path=install.parent)
    assert measure_with() == "7.0 loaded"  # They were built for a generic model, not for this one.
    assert measure_with(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == "7.0 loaded"
    assert measure_with(NUMBA_OPT=1) == "7.0 compiled"
    upgrade(install)
    assert measure_with() == "7.0 compiled"


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_each_vector_path_is_chosen_by_some_level(target):
    levels = *cpu._X86_LEVELS, *cpu._ARM_LEVELS, frozenset()
    assert target in (next(row for row in TARGETS if row.features <= level) for level in levels)


def test_features_beyond_a_level_do_not_change_it():
    for level in cpu.LEVELS:
        assert cpu.level_of(level | {"sha", "crc"}) == level
        assert cpu.level_of(level - {min(level)}) < level
