"""The manual's pages on learning, and the example that they point to."""

import gzip
import re
import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from click.testing import CliRunner
from learning import ballots
from sklearn.preprocessing import StandardScaler

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")


@pytest.mark.parametrize("page", ["tutorial.md", "sklearn.md"])
def test_the_examples_print_what_the_page_says(page, capsys):
    blocks = re.findall(
        r"^```python\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.S | re.M
    )
    code = "".join(blocks)
    exec(code, {})
    printed = capsys.readouterr().out.splitlines()
    assert printed
    assert printed == re.findall(r"^# (.*)", code, re.M)


def test_the_fashion_mnist_example_on_files_of_its_format():
    rng = np.random.default_rng(0)
    images, labels = (
        rng.integers(256, size=(90, 784), dtype="u1"),
        rng.integers(3, size=90, dtype="u1"),
    )
    for part, rows in ("t10k", slice(30)), ("train", slice(30, None)):
        for name, header, values in ("images-idx3", 16, images), ("labels-idx1", 8, labels):
            content = bytes(header) + values[rows].tobytes()
            Path(f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(content))

    main = runpy.run_path(str(ROOT / "examples" / "fashion_mnist.py"))["main"]
    printed = CliRunner().invoke(main, [".", "--plot", "k.png"], catch_exceptions=False).stdout

    X = StandardScaler().fit(images[30:]).transform(images)
    table = re.findall(r"^(\w+) +(\d) +(\w+) +(\S+)", printed, re.M)
    assert len(table) == 10
    for metric, k, weights, accuracy in table:
        predicted = ballots.classify(X[:30], X[30:], labels[30:], int(k), metric, weights)
        assert accuracy == f"{np.mean(predicted == labels[:30]):.4f}"
    assert Path("k.png").read_bytes().startswith(b"\x89PNG")
