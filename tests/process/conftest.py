import shutil
from pathlib import Path

import pytest

import numbaknn as nk


@pytest.fixture
def install(tmp_path):
    """A private copy of the package, with no compiled kernels."""
    ignored = shutil.ignore_patterns("__pycache__", "_kernels")
    return shutil.copytree(Path(nk.__file__).parent, tmp_path / "site/numbaknn", ignore=ignored)
