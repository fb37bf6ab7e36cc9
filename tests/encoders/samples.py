"""Image files for the tests of this folder."""

import functools
import io

from PIL import Image

from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.encoders.probes import photos

CLASSES = ClassList(
    classes=(
        ClassSpec(label="cat"),
        ClassSpec(label="7", name="dog", descriptions=("a wet nose", "floppy ears")),
    )
)
_photos = functools.cache(photos)


def photo(width=100, height=75, which=0):
    return _photos()[which].resize((width, height))


def encoded(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def files(count=5):
    return [encoded(photo(40 + 7 * n, 90 - 3 * (n % 9), n % 2)) for n in range(count)]


def opened(data):
    return Image.open(io.BytesIO(data))
