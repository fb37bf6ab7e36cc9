"""Fetches a run's images from where they were scanned, and notices what has changed since."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labelsieve.artifacts.relocation import nearby_origins
from labelsieve.artifacts.run import Run
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.reading import reopen_dataset
from labelsieve.datasets.storage import Storage, attempt, locate
from labelsieve.domain.items import WHOLE, Box, content_key, id_key
from labelsieve.errors import InputError, OutageError, PreconditionError
from labelsieve.images.decode import thumbnail

_DECODED_AT_ONCE = 8
_COMPARED = 20


class RunImages:
    """The images of a run's input rows. Without a `dataset`, it is opened on first use.

    With `roots`, nothing outside those folders is read.
    """

    def __init__(
        self, run: Run, dataset: Dataset | None = None, *, roots: Sequence[str] | None = None
    ) -> None:
        self.run, self._dataset, self._roots = run, dataset, roots

    @cached_property
    def dataset(self) -> Dataset:
        """The data set as it is now: beside the run if it came along, or else where it was scanned.

        Raises `PreconditionError` if it cannot be opened.
        """
        if self._dataset is not None:
            return self._dataset
        if self.run.origin is None:
            raise PreconditionError(
                "this run was made from data in memory, so its images cannot be read again: "
                "save the data set to files and scan those into the same run folder"
            )
        for origin in nearby_origins(self.run):
            with suppress(InputError, OSError):
                nearby = reopen_dataset(origin, roots=self._roots)
                if RunImages(self.run, nearby)._is_the_same_data():
                    return nearby
        try:
            return reopen_dataset(self.run.origin, roots=self._roots)
        except (InputError, OSError) as error:
            raise PreconditionError(
                f"the scanned data set cannot be read any more ({error}): put it back, or scan "
                "it from its new place into the same run folder, which keeps the answers"
            ) from None

    @cached_property
    def places(self) -> NDArray[np.int32]:
        """For each input row of the run, the row of `dataset` with its id, or -1 if it has gone."""
        if self.dataset.ids == self.run.ids:
            return np.arange(len(self.run.ids), dtype=np.int32)
        places: defaultdict[str, list[int]] = defaultdict(list)
        for row in reversed(range(len(self.dataset))):
            places[self.dataset.ids[row]].append(row)
        return np.array([places[i].pop() if places[i] else -1 for i in self.run.ids], np.int32)

    def changes(self) -> str:
        """How the data set's rows and labels differ from the scan's, or "". No image is read."""
        rows, labels = self.places.tolist(), self.dataset.labels
        gone = rows.count(-1)
        counts = {
            "added": len(self.dataset) - len(rows) + gone,
            "removed": gone,
            "relabelled": sum(
                row >= 0 and labels[row] != label
                for row, label in zip(rows, self.run.labels, strict=True)
            ),
        }
        return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)

    def read(self, rows: Sequence[int]) -> Iterator[bytes | InputError]:
        """The bytes that were scanned for each input row, in order, or why they are not to be had.

        A row that the scan could not read gives whatever its file holds now.
        """
        places = self.places[list(rows)].tolist()
        found = self.dataset.read([place for place in places if place >= 0])
        for row, place in zip(rows, places, strict=True):
            image = next(found) if place >= 0 else InputError("it has gone since the scan")
            if isinstance(image, bytes) and not self._is_as_scanned(row, image):
                image = InputError("the image has changed since the scan")
            yield image

    def thumbnails(self, rows: Sequence[int], side: int) -> Iterator[bytes | InputError]:
        """As `read`, but each is a `thumbnail`. A page can do without those an outage keeps."""
        left = len(rows)
        try:
            for image in self._thumbnails(rows, side):
                yield image
                left -= 1
        except OutageError:
            yield from repeat(InputError("the object store does not answer"), left)

    def _thumbnails(self, rows: Sequence[int], side: int) -> Iterator[bytes | InputError]:
        def directly(row: int) -> bytes | InputError | None:
            image = self._at_its_id(row)
            return attempt(partial(thumbnail, side=side), image) if image else None

        def shrink(row: int, image: bytes | InputError) -> bytes | InputError:
            return attempt(lambda data: thumbnail(data, side, self._region(row)), image)

        with ThreadPoolExecutor(_DECODED_AT_ONCE) as pool:
            unopened = self._dataset is None and "dataset" not in vars(self)
            found = dict(zip(rows, pool.map(directly, rows), strict=True)) if unopened else {}
            rest = [row for row in rows if found.get(row) is None]
            images = zip(rest, self.read(rest), strict=True)
            batches = iter(lambda: list(islice(images, _DECODED_AT_ONCE)), [])
            others = chain.from_iterable(pool.map(shrink, *zip(*b, strict=True)) for b in batches)
            yield from (found.get(row) or next(others) for row in rows)

    def has_picture(self, row: int) -> bool:
        """False for a row that was scored by the user's own evidence, with no image to show."""
        return row in self.run.errors or self._key(row) != id_key(self.run.ids[row])

    @staticmethod
    def is_unreadable(image: bytes | InputError) -> bool:
        """Whether what `read` gave is no picture."""
        return isinstance(attempt(lambda data: thumbnail(data, 32), image), InputError)

    def _at_its_id(self, row: int) -> bytes | None:
        """A row's image, if its id is the path of a local file that has the scanned bytes.

        That spares a few pictures the reading of a large data set's every row.
        """
        if not (origin := self.run.origin) or self._roots is not None or row in self.run.errors:
            return None
        data = Path(locate(origin.images or origin.data))
        for path in (data / self.run.ids[row], data.parent / self.run.ids[row]):
            with suppress(InputError, OSError, ValueError):
                image = Storage().read_image(str(path)) if path.is_file() else b""
                if content_key(image) == self._key(row):
                    return image
        return None

    def _is_the_same_data(self) -> bool:
        """By a sample of the images, of which half must be there if the place is only a guess."""
        rows = self.run.scored[:: max(1, len(self.run.scored) // _COMPARED)].tolist()
        same = sum(isinstance(image, bytes) for image in self.read(rows))
        return same >= (len(rows) / 2 if self.run.relative_paths is None else 1)

    def _is_as_scanned(self, row: int, image: bytes) -> bool:
        if row in self.run.errors:
            return True
        return content_key(image, self._region(row)) == self._key(row) or not self.has_picture(row)

    def _region(self, row: int) -> Box:
        regions = self.dataset.regions
        return regions[int(self.places[row])] if regions else WHOLE

    def _key(self, row: int) -> int:
        return int(self.run.evidence.keys[np.searchsorted(self.run.scored, np.int32(row))])
