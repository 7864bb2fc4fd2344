"""An `Index` that changes."""

import numpy as np

from .harness.availability import require
from .harness.data import gaussian
from .harness.index_cases import grown
from .harness.timed import Timed


class IndexChanges(Timed):
    """Rows come one at a time, and a third of them then go in batches."""

    params = ((3, 384),)
    param_names = ("width",)

    def prepare(self, width):
        require("numbaknn.Index.add")
        rows = gaussian(1, 10_000, width).train

        def change():
            index = grown(rows)
            for numbers in np.array_split(np.arange(0, len(rows), 3), 30):
                index.remove(numbers)

        return change
