"""Hatchling, with compiled kernels in each wheel. An editable install has none.

NUMBAKNN_BUILD_KERNELS is "native" (the default), "release" or "none".
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling import build
from hatchling.build import *  # noqa: F403  (The other steps are Hatchling's own.)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def _wanted() -> str:
    wanted = os.environ.get("NUMBAKNN_BUILD_KERNELS", "native")
    if wanted not in ("native", "release", "none"):
        raise ValueError(f"NUMBAKNN_BUILD_KERNELS must be native, release or none, not {wanted!r}")
    return wanted


def _installed_compiler() -> list[str]:
    """Pins for the Numba that the wheel will be installed beside, if there is one already.

    pip hides that environment from a build through PYTHONPATH, which `-E` ignores.
    """
    names = "numba", "llvmlite"
    code = f"import importlib.metadata as m; print(*(n + '==' + m.version(n) for n in {names}))"
    found = subprocess.run([sys.executable, "-E", "-c", code], capture_output=True, text=True)
    pins = found.stdout.split()
    # A development or vendor build is on no index, and pip will replace a Numba that is too old.
    releases = [pin.partition("==")[2].split(".") for pin in pins]
    is_public = pins and all(part.isdecimal() for release in releases for part in release)
    return pins if is_public and _is_supported(pins[0]) else []


def _is_supported(pin: str) -> bool:
    from packaging.requirements import Requirement  # It comes with Hatchling.

    numba = next(need for need in map(Requirement, _dependencies()) if need.name == "numba")
    return pin.partition("==")[2] in numba.specifier


def _dependencies() -> list[str]:
    return tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]["dependencies"]


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    for_kernels = [] if _wanted() == "none" else _dependencies() + _installed_compiler()
    return build.get_requires_for_build_wheel(config_settings) + for_kernels


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable" or _wanted() == "none":
            return
        self._folder = TemporaryDirectory()
        is_release = _wanted() == "release"
        command = [sys.executable, "-m", "scripts.compile_kernels", self._folder.name]
        done = subprocess.run(command + ["--release"] * is_release, cwd=self.root, check=is_release)
        if done.returncode:
            self.app.display_warning("Kernels could not be built, and will compile on first use")
            return
        build_data["force_include"][self._folder.name] = "numbaknn/_kernels"
        build_data.update(pure_python=False, infer_tag=True)
