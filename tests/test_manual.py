"""The Python examples of the README, the manual and `examples/` run as written."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Other tests run these, except for benchmarks.md, whose example is part of a benchmark file.
NOT_RUN_HERE = {"batch.md", "sklearn.md", "tutorial.md", "fashion_mnist.py", "benchmarks.md"}


def python_blocks(page):
    """Each block of code, after as many blank lines as give it the page's line numbers."""
    text = page.read_text("utf-8")
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.S | re.M):
        yield "\n" * text.count("\n", 0, block.start(1)) + block[1]


def own(paths):
    chosen = [path for path in sorted(paths) if path.name not in NOT_RUN_HERE]
    return pytest.mark.parametrize("path", chosen, ids=lambda path: path.name)


@own(page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if any(python_blocks(page)))
def test_the_examples_of_a_page_run_in_order(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code in python_blocks(path):
        exec(compile(code, path, "exec"), names)


@own(ROOT.glob("examples/*.py"))
def test_an_example_runs_and_prints_a_result(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out
