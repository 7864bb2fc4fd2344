"""Resident memory, for inputs or results ten times the budget."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from batch.samples import save_columns, save_vecs

import numbaknn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can reset the peak")

BUDGET = 24 * 10**6
ARROWS_OWN = 50 * 10**6  # its allocator's pools, which do not grow with the data
# The job runs first on a little of the data, so that loading code is not counted.
MEASURE = """
import re
from pathlib import Path
from numbaknn import batch

def status(name):
    return 1024 * int(re.search(name + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

with_ids = batch.TableOptions(id_column="id")
for size in ("small", "large"):
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    batch.{call}, memory={budget})
print(status("VmHWM") - before)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    numbaknn.precompile()  # or the compiler's memory might be counted
    folder, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    large = rng.random((10 * BUDGET // (4 * 64), 64), np.float32)
    np.save(folder / "few.npy", large[:100])
    for size, X in {"small": large[:3000], "large": large}.items():
        save_vecs(folder / f"{size}.fvecs", X)
        save_columns(folder / f"{size}-columns.parquet", X)
        columns = pa.table(list(X.T), [f"f{number}" for number in range(64)])
        pq.write_table(columns, folder / f"{size}-groups.parquet", 2 * BUDGET // (5 * 4 * 64))
        lists = pa.FixedSizeListArray.from_arrays(X.ravel(), 64)
        pq.write_table(pa.table({"v": lists}), folder / f"{size}-lists.parquet")
        ids = pa.array(np.arange(min(len(X), 40_000)) + 10**18).cast(pa.string())
        narrow = pa.FixedSizeListArray.from_arrays(X[: len(ids), :3].ravel(), 3)
        pq.write_table(pa.table({"id": ids, "v": narrow}), folder / f"{size}-ids.parquet")
        np.save(folder / f"{size}-points.npy", X[:300_000, :2])
        np.save(folder / f"{size}-labels.npy", np.arange(len(X[:300_000])).astype(str))
        np.save(folder / f"{size}-same.npy", np.ones((len(X) // 200, 4), np.float32))
        (folder / f"{size}.csv").write_text((",".join(["0.123456789"] * 64) + "\n") * (len(X) // 3))
    return folder


@pytest.mark.parametrize(
    "call",
    [
        "search('few.npy', f'{size}.fvecs', k=100, output='out.npz'",
        "search('few.npy', f'{size}-lists.parquet', k=10, output='out.npz'",
        "search('few.npy', f'{size}-columns.parquet', k=10, output='out.npz'",
        "search('few.npy', f'{size}-groups.parquet', k=10, output='out.npz'",
        "search('few.npy', f'{size}.csv', k=10, output='out.npz'",
        "search(f'{size}.fvecs', 'few.npy', k=5, output='out.parquet'",
        "search(f'{size}-ids.parquet', k=50, output='out.parquet', table=with_ids",
        "classify(f'{size}-points.npy', train_labels=f'{size}-labels.npy', k=1, output='out.npy'",
        "distances('few.npy', f'{size}.fvecs', output='out.npy'",
        "duplicates(f'{size}-points.npy', radius=0.001, output='out.npz'",
        "duplicates(f'{size}-same.npy', radius=0, output='out.npz'",
    ],
)
def test_a_job_stays_within_its_budget(folder, call):
    script = MEASURE.format(call=call, budget=BUDGET)
    growth = subprocess.check_output([sys.executable, "-c", script], cwd=folder)
    uses_arrow = ".parquet" in call or ".csv" in call
    assert int(growth) <= BUDGET + uses_arrow * ARROWS_OWN
