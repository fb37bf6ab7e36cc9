"""The images that the page shows. It can name them only by key, and so only those of the run."""

import threading
from collections import OrderedDict
from collections.abc import Collection

import numpy as np

from labelsieve.artifacts.answers import rows_with
from labelsieve.artifacts.run import Run
from labelsieve.errors import InputError
from labelsieve.pipeline.run_images import RunImages

SIDE = 900
_KEPT = 512


class Pictures:
    """A run's images as JPEGs. The most recent are kept, and so is the reason for each failure."""

    def __init__(self, run: Run) -> None:
        self.images = RunImages(run)
        self.failures: dict[int, str] = {}
        self._kept: OrderedDict[int, bytes] = OrderedDict()
        self._reading = threading.Lock()

    def get(self, key: int) -> bytes | None:
        """The image with this key, if the run has one and it can be read."""
        if key not in self._kept:
            self.fetch([key])
        return self._kept.get(key)

    def fetch(self, keys: Collection[int]) -> None:
        """Read those not at hand together, which is far quicker from a Parquet file or a bucket."""
        with self._reading:
            for key in self._kept.keys() & set(keys):
                self._kept.move_to_end(key)
            all_keys = self.images.run.evidence.keys
            rows = rows_with(all_keys, set(keys) - self._kept.keys() - self.failures.keys())
            rows = np.sort(rows[np.unique(all_keys[rows], return_index=True)[1]])
            found = self.images.thumbnails(self.images.run.scored[rows].tolist(), SIDE)
            for key, image in zip(all_keys[rows].tolist(), found, strict=True):
                if isinstance(image, InputError):
                    self.failures[key] = str(image)
                else:
                    self._kept[key] = image
            while len(self._kept) > _KEPT:
                self._kept.popitem(last=False)
