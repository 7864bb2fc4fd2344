"""The versions of our own stored formats. Each has a sample in tests/batch/stored."""

from pathlib import Path

from numbaknn.batch.errors import BatchError

RESULT_VERSION = 1  # of .npz and Parquet results
CHECKPOINT_VERSION = 2
# How the header of our .npy matrix ends. Spaces are the one mark that any reader of .npy allows.
NPY_MARK = b"),    }"


def check_result_version(path: Path, version: bytes | None) -> None:
    """Refuse a result in a layout that we do not know. Other tools' files record no version."""
    if version not in (None, b"%d" % RESULT_VERSION):
        raise BatchError(f"{path}: is from a later numbaknn; upgrade to read it")
