"""scikit-learn's installed tests of neighbours, outliers and the imputer, run on our classes."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

MODULES = [
    "sklearn.neighbors.tests.test_neighbors",
    "sklearn.neighbors.tests.test_graph",
    "sklearn.neighbors.tests.test_lof",
    "sklearn.neighbors.tests.test_neighbors_pipeline",
    "sklearn.impute.tests.test_knn",
]
EXPECTED_FAILURES = {
    "test_auto_algorithm": "reads which of scikit-learn's trees was built",
    "test_neighbors_metrics": "wants kd_tree to refuse metrics that work here",
    "test_predict_sparse_ball_kd_tree": "wants the trees to refuse sparse queries, which work here",
    "test_neighbors_validate_parameters": "wants haversine to refuse sparse rows, which work here",
    "test_radius_neighbors_sort_results": "wants sorting without distances to be refused",
    "test_k_and_radius_neighbors_train_is_not_query": "wants the rows within a radius unsorted",
    "test_k_and_radius_neighbors_duplicates": "wants the rows within a radius unsorted",
    "test_kneighbors_brute_backend": "passes mahalanobis an indefinite VI, which is refused",
    "test_radius_neighbors_brute_backend": "passes mahalanobis an indefinite VI, which is refused",
    "test_KNeighborsClassifier_raise_on_all_zero_weights": "the refusal is in other words",
}


def test_at_least_95_percent_pass_and_the_rest_are_explained(tmp_path):
    report, paths = tmp_path / "report.xml", [str(Path(__file__).parents[1]), *sys.path]
    options = ["-q", "--tb=line", "-p", "learning.standing_in", f"--junitxml={report}"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--pyargs", *MODULES],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )
    assert run.returncode in (0, 1), run.stdout + run.stderr
    ran = [case for case in ElementTree.parse(report).iter("testcase") if not has(case, "skipped")]
    failed = Counter(
        case.get("name").partition("[")[0]
        for case in ran
        if has(case, "failure") or has(case, "error")
    )
    print(f"{len(ran) - failed.total()} of {len(ran)} passed; failed: {dict(failed)}")
    assert failed.keys() <= EXPECTED_FAILURES.keys(), run.stdout
    assert "test_auto_algorithm" in failed  # Or else their classes were tested.
    assert len(ran) > 500
    assert failed.total() <= 0.05 * len(ran)


def has(case, outcome):
    return case.find(outcome) is not None
