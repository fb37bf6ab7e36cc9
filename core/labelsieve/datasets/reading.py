"""Opening a data set, whatever its format."""

from collections.abc import Sequence

from labelsieve.datasets.dataset import Dataset, Origin
from labelsieve.datasets.finder import Finder
from labelsieve.datasets.formats import FORMATS, PATH_RULES
from labelsieve.datasets.probe import Probe, read_as
from labelsieve.datasets.storage import Storage, locate, portable, printable
from labelsieve.errors import NotFoundError


def open_dataset(
    source: Origin, *, roots: Sequence[str] | None = None, labelled: bool = True
) -> Dataset:
    """List the rows of a folder or a label file. No image is read until `Dataset.read`.

    With `roots`, nothing outside those folders is read, wherever paths and links lead. Unless
    `labelled`, no label column is looked for. Raises `InputError` naming the cause and the fix.
    """
    storage, data = Storage(roots), locate(source.data)
    images = locate(source.images) if source.images else None
    if images and not storage.is_folder(images):
        raise NotFoundError(f"--images: {printable(images)} is not a folder")
    source = source.model_copy(
        update={"data": portable(data), "images": images and portable(images)}
    )
    probe = Probe(source, data, Finder(storage, PATH_RULES), storage.is_folder(data), labelled)
    return read_as(next(form for form in FORMATS if form.detect(probe)), probe)
