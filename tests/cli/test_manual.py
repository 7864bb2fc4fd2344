import re
import shlex
from pathlib import Path

from click.testing import CliRunner

from numbaknn.cli import main

MANUAL = Path(__file__).parents[2] / "docs" / "batch.md"


def test_the_manuals_examples_run_and_print_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", MANUAL.read_text("utf-8"), re.S | re.M)
    for language, code in blocks:
        if language == "python":
            exec(code, names)
            continue
        for command, printed in re.findall(r"^numbaknn (.*)\n(?:# (.*\n))?", code, re.M):
            result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
            assert result.exit_code == 0, result.output
            assert printed in result.stdout
    assert Path("dask.npz").read_bytes() == Path("exact.npz").read_bytes()
