"""Every call that the manual offers in place of another library's."""

import re
from pathlib import Path


def test_the_calls_in_the_tables_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text("utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    cells = re.findall(r"^\|.*?\|(.*)\|$", page, re.M)
    calls = [call for cell in cells for call in re.findall(r"`(.*?)`", cell) if "(" in call]
    assert len(calls) > 30
    for call in calls:
        eval(call, names)
