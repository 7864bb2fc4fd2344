import itertools

import pytest

from numbaknn import batch
from numbaknn.batch.budget import Budget
from numbaknn.batch.jobs.inputs import Opener
from numbaknn.batch.readers.locations import locate
from numbaknn.batch.running.runner import Runner


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def open_dataset(tmp_path_factory):
    """Opens an input as a job would, decoding it in small pieces."""

    def open_files(files, memory=1 << 18, **options):
        opener = Opener(tmp_path_factory.mktemp("copies"), Budget(memory), Runner(batch.Settings()))
        return opener.open({"train": locate(files)}, batch.TableOptions(**options))["train"]

    return open_files


@pytest.fixture
def read(open_dataset):
    """Reads a whole input."""

    def read_files(files, **options):
        dataset = open_dataset(files, **options)
        return dataset.read(dataset.rows).values

    return read_files


@pytest.fixture
def spy(monkeypatch):
    """Records the calls to a module's function, and can press Ctrl-C at one of them."""

    def watch(module, name, interrupt_at=None):
        function, calls, counter = getattr(module, name), [], itertools.count(1)

        def watched(*args, **kwargs):
            if next(counter) == interrupt_at:
                raise KeyboardInterrupt
            calls.append(args)
            return function(*args, **kwargs)

        monkeypatch.setattr(module, name, watched)
        return calls

    return watch
