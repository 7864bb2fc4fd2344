"""What the dashboard shows. The results here are made up."""

import json

from asv_bench import dashboard


def test_only_measured_benchmarks_stay_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(dashboard, "RESULTS", tmp_path)
    listing, machine = tmp_path / "benchmarks.json", tmp_path / "laptop"
    listing.write_text(json.dumps({"version": 2, "ran": {}, "never_ran": {}}))
    machine.mkdir()
    (machine / "machine.json").write_text(json.dumps({"cpu": "some CPU"}))
    (machine / "0123abcd-env.json").write_text(json.dumps({"results": {"ran": [[0.1]]}}))
    dashboard.hide_unmeasured()
    assert json.loads(listing.read_text()) == {"version": 2, "ran": {}}
