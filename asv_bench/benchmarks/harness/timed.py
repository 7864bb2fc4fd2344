"""The base of the asv benchmarks that time one call."""

import abc
import hashlib
import inspect
from functools import partial

from .availability import require


def call_of(name, *arguments, **keywords):
    """A call of `numbaknn.<name>`. A commit that lacks the name skips the benchmark."""
    return partial(require(f"numbaknn.{name}"), *arguments, **keywords)


class Timed(abc.ABC):
    """Times the call that `prepare` returns. Being abstract hides this class from asv."""

    repeat = (5, 20, 0.5)  # at least 5 samples a round, and up to 20 within half a second
    _prepared_for = None

    @abc.abstractmethod
    def prepare(self, *parameters):
        """Build the inputs and return the call to time."""

    @property
    def version(self):
        """asv drops old results when this changes; by default it would not see `prepare`."""
        return hashlib.sha256(inspect.getsource(self.prepare).encode()).hexdigest()

    def setup(self, *parameters):
        if parameters != self._prepared_for:  # asv sets up again before every sample
            self.call = self.prepare(*parameters)
            self.call()  # compiles
            self._prepared_for = parameters

    def time_call(self, *parameters):
        self.call()
