"""Small image files and data sets, made on the spot."""

import io
import json
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from labelsieve.datasets.dataset import Origin
from labelsieve.datasets.reading import open_dataset


def encode(image, form="PNG", **options):
    out = io.BytesIO()
    image.save(out, form, **options)
    return out.getvalue()


def picture(name):
    """A small PNG of noise that is different for each name."""
    rng = np.random.default_rng(zlib.crc32(ascii(name).encode()))
    return encode(Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_pictures(folder, *paths):
    """Put `picture(path)` at each path below the folder."""
    for path in paths:
        write(folder / path, picture(path))
    return folder


def write_hugging_face_parquet(path, images, labels, names, **options):
    """`images` are (bytes, path) pairs, and `labels` positions in `names`."""
    features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
    table = pa.table(
        {"image": [{"bytes": data, "path": name} for data, name in images], "label": labels},
        schema=pa.schema(
            {"image": pa.struct({"bytes": pa.binary(), "path": pa.string()}), "label": pa.int64()},
            {"huggingface": json.dumps({"info": {"features": features}})},
        ),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)
    return path


def label_studio_task(image, *choices, cancelled=None):
    """A task with one annotation for each choice, after a cancelled one if that is given."""

    def annotation(choice, was_cancelled):
        result = {"from_name": "kind", "type": "choices", "value": {"choices": [choice]}}
        return {"was_cancelled": was_cancelled, "result": [result]}

    annotations = [annotation(cancelled, True)] if cancelled else []
    annotations += [annotation(choice, False) for choice in choices]
    return {"id": 41, "data": {"image": image}, "annotations": annotations}


def opened(data, *, roots=None, **options):
    options = {name: str(value) for name, value in options.items()}
    return open_dataset(Origin(data=str(data), **options), roots=roots)


def images_of(dataset):
    return list(dataset.read(range(len(dataset))))


def rows_of(dataset):
    return list(zip(dataset.ids, dataset.labels, strict=True))
