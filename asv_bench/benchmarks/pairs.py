"""The pairs within one set."""

from .harness import data
from .harness.pairs_cases import particles
from .harness.timed import Timed, call_of


class RadiusPairs(Timed):
    params = ([2, 20, 200],)
    param_names = ("neighbors",)

    def prepare(self, neighbors):
        return call_of("radius_pairs", *particles(50_000, neighbors))


class DuplicateGroups(Timed):
    params = ([1, 1000],)
    param_names = ("copies",)

    def prepare(self, copies):
        rows = data.gaussian(1, 20_000 // copies, 64).train.repeat(copies, axis=0)
        return call_of("duplicate_groups", rows, 0.1)


class Condensed(Timed):
    def prepare(self):
        return call_of("condensed_distances", data.gaussian(1, 4000, 128).train)
