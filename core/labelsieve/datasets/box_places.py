"""Where each box is on its upright image. That can take a header, so it is found on demand."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from labelsieve.datasets import box_geometry as geometry
from labelsieve.datasets.box_frames import Frame, Header, frame_of, header_of, read_header
from labelsieve.datasets.box_set import BoxImage, BoxSet, Convention, Size
from labelsieve.datasets.stamps import Stamps
from labelsieve.datasets.storage import attempt, attempts, is_remote
from labelsieve.domain.items import WHOLE, Box
from labelsieve.errors import InputError

_HEADERS_AT_ONCE = 32
_ALMOST_ONE = 1 - 1e-9
"""Where a box that fills its image ends, as a row whose region is `WHOLE` is no box."""


class Place(NamedTuple):
    """What geometry says of one box."""

    region: Box = WHOLE
    flaw: str = ""
    problem: str = ""
    """Why it cannot be cropped, as in `Entry.problem`."""


class Places:
    """Those of a set's rows. Each image's are worked out once."""

    def __init__(self, boxes: BoxSet) -> None:
        self._boxes = boxes
        counts = [len(image.entries) for image in boxes.images]
        self.image_of: list[int] = np.repeat(np.arange(len(counts)), counts).tolist()
        self._firsts: list[int] = np.cumsum([0, *counts]).tolist()
        self._known: dict[int, list[Place]] = {}

    def of(self, row: int) -> Place:
        """The place of one row. From an object store, the next images' headers come along."""
        at = self.image_of[row]
        if at not in self._known:
            images, location = self._boxes.images, self._boxes.images[at].location
            is_far = isinstance(location, str) and is_remote(location)
            wanted = range(at, min(at + (_HEADERS_AT_ONCE if is_far else 1), len(images)))
            new = [one for one in wanted if one not in self._known and images[one].entries]
            for one, header in zip(new, self._headers(new, is_far), strict=True):
                self._known[one] = places_on(images[one], self._boxes.convention, header)
        return self._known[at][row % len(self.image_of) - self._firsts[at]]

    def given(self, row: int, header: Header | InputError) -> Place:
        """As `of`, for whoever has the header of the row's image. Nothing is read."""
        if (at := self.image_of[row]) not in self._known:
            convention = self._boxes.convention
            own = header if convention.in_pixels else None
            self._known[at] = places_on(self._boxes.images[at], convention, own)
        return self.of(row)

    def stamps(self, rows: Sequence[int]) -> Stamps:
        """For each row, that of its whole image."""
        images, places = np.unique([self.image_of[row] for row in rows], return_inverse=True)
        reader = self._boxes.storage.reader(lambda at: self._boxes.images[at].location)
        return reader.stamps(images.tolist())[places]

    def read(self, rows: Sequence[int]) -> Iterator[bytes | InputError]:
        """An `ImageReader`, which reads a file once for consecutive rows of it."""
        boxes = self._boxes
        runs = [(at, list(own)) for at, own in groupby(rows, self.image_of.__getitem__)]
        locations = (boxes.images[at].location for at, _ in runs)
        files = attempts(boxes.storage.read_image, locations, is_remote)
        for (at, own), data in zip(runs, files, strict=True):
            image = boxes.images[at]
            if at not in self._known and isinstance(data, bytes):
                self.given(own[0], attempt(header_of, data))
            for row in own:
                if isinstance(data, bytes) and (problem := self.of(row).problem):
                    where = boxes.where(image, image.entries[row - self._firsts[at]])
                    yield InputError(f"{where}: the box {problem}")
                else:
                    yield data

    def _headers(self, images: list[int], is_far: bool) -> Iterator[Header | InputError | None]:
        if not self._boxes.convention.in_pixels:
            return (None for _ in images)
        read = partial(read_header, self._boxes.storage)
        locations = (self._boxes.images[at].location for at in images)
        if is_far:
            return attempts(read, locations, is_remote)
        return (attempt(read, location) for location in locations)


class Regions(Sequence[Box]):
    """`Dataset.regions`. A box that cannot be cropped has `WHOLE`, and fails when it is read."""

    def __init__(self, places: Places) -> None:
        self.places, self.place = places, places.of

    def __len__(self) -> int:
        return len(self.places.image_of)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[one] for one in range(len(self))[row]]
        return self.place(row).region


class Flaws(Mapping[int, str]):
    """`Dataset.flaws`. Asking for one row looks at its image alone."""

    def __init__(self, places: Places) -> None:
        self._places = places

    def __getitem__(self, row: int) -> str:
        if 0 <= row < len(self._places.image_of) and (flaw := self._places.of(row).flaw):
            return flaw
        raise KeyError(row)

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def _rows(self) -> list[int]:
        return [row for row in range(len(self._places.image_of)) if self._places.of(row).flaw]


@np.errstate(all="ignore")
def places_on(
    image: BoxImage, convention: Convention, header: Header | InputError | None
) -> list[Place]:
    """The place of each box of one image. Boxes in fractions need no header."""
    numbers = np.array([entry.numbers for entry in image.entries], np.float64)
    boxes = geometry.corners(numbers, convention.notation)
    are_numbers = np.isfinite(boxes).all(axis=1)

    def fits(size: Size) -> bool:
        return not geometry.outside(boxes[are_numbers], np.array(size), convention).any()

    if isinstance(header, Header):
        frame = attempt(lambda found: frame_of(found, image.size, fits), header)
    elif header is None or image.size:  # An image that cannot be read fails for that.
        frame = Frame(image.size or (1, 1))
    else:
        frame = InputError(f"is on an image that cannot be read: {header}")
    size = np.array(frame.size if isinstance(frame, Frame) else (np.inf, np.inf))
    regions = geometry.fractions(boxes, size, convention)
    sides = (boxes[:, 2:] - boxes[:, :2]).min(axis=1)
    wanted, found = ("pixels", "fractions")[:: 1 if convention.in_pixels else -1]
    failures = [
        (~are_numbers, "", "does not have four finite numbers"),
        (
            geometry.in_wrong_units(numbers, convention),
            geometry.UNITS,
            f"is in {found}, where {convention.name} has {wanted}",
        ),
        (sides < 0, geometry.INVERTED, "is inverted: it ends before it starts"),
        (sides == 0, geometry.EMPTY, "is empty: it has no width or no height"),
        (np.full(len(boxes), not isinstance(frame, Frame)), "", str(frame)),
        ((regions[:, 2:] <= regions[:, :2]).any(axis=1), geometry.OUTSIDE, "is outside its image"),
    ]
    failed = {
        at: Place(WHOLE, flaw, problem)
        for marked, flaw, problem in reversed(failures)
        for at in marked.nonzero()[0].tolist()
    }
    for at, entry in enumerate(image.entries):
        if entry.problem:
            failed[at] = failed.get(at, Place())._replace(problem=entry.problem)
    flaws = np.where(geometry.outside(boxes, size, convention), geometry.OUTSIDE, "").tolist()
    sound = [at for at in range(len(boxes)) if at not in failed]
    repeated = geometry.repeats(regions[sound], [image.entries[at].label for at in sound])
    for at in repeated.nonzero()[0].tolist():
        flaws[sound[at]] = geometry.REPEATED
    if isinstance(frame, Frame) and frame.orientation != 1:
        regions = geometry.turned(regions, frame.orientation)
    regions[(regions == WHOLE).all(axis=1), 2:] = _ALMOST_ONE
    return [
        failed.get(at) or Place(tuple(region), flaws[at])
        for at, region in enumerate(regions.tolist())
    ]
