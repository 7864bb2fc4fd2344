"""Writing a whole comparison into the docs."""

import contextlib
import importlib.metadata
import os
import platform
import subprocess
from pathlib import Path

import llvmlite.binding
import numba

import numbaknn as nk

from . import chart, wording

DOCS = Path(__file__).parents[2] / "docs"
BEGIN = "<!-- Written by `python -m asv_bench.compare --write`: begin -->"
END = "<!-- Written by `python -m asv_bench.compare --write`: end -->"
PACKAGES = (
    "numba", "numpy", "faiss-cpu", "scikit-learn-intelex", "scikit-learn", "scipy", "pykdtree",
    "FPSim2", "rdkit", "sp-matmul-rs",
)  # fmt: skip


def _processor():
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()


def _hardware():
    info = nk.runtime_info()
    core = llvmlite.binding.get_host_cpu_name()
    return f"{_processor()} ({core}), {info.threads} threads, vector path {info.vector_path}"


def _version(package):
    try:
        return f"{package} {importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:
        return f"{package} not installed"


def _commit():
    command = ["git", "describe", "--always", "--dirty"]
    return subprocess.run(command, cwd=DOCS, capture_output=True, text=True).stdout.strip()


def _setting():
    numba.get_num_threads()  # the layer is only named once it has started
    return (
        f"- Hardware: {_hardware()}; {os.cpu_count()} logical CPUs.\n"
        f"- System: {platform.system()} {platform.machine()}, Python {platform.python_version()}, "
        f"Numba's {numba.threading_layer()} threading layer.\n"
        f"- Versions: numbaknn at `{_commit()}`, {', '.join(map(_version, PACKAGES))}."
    )


def figures(results):
    measured = [result for result in results if not result.skipped]
    verdicts = [result.meets_target for result in measured if result.meets_target is not None]
    summary = [f"{sum(verdicts)} of {len(verdicts)} targets are met."]
    summary += wording.group_means(measured)
    summary += [f"`{r.name}` was skipped: it {r.skipped}." for r in results if r.skipped]
    return "\n\n".join([" ".join(summary), wording.markdown_table(measured)])


def between_markers(page, text):
    before, rest = page.split(BEGIN)
    return f"{before}{BEGIN}\n\n{text}\n\n{END}{rest.split(END)[1]}"


def write(results):
    page = DOCS / "performance.md"
    text = f"{_setting()}\n\n{figures(results)}"
    page.write_text(between_markers(page.read_text("utf-8"), text), "utf-8")
    chart.draw(results, _hardware(), DOCS / "images" / "speed.svg")
